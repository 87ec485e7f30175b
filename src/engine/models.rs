//! The transform and test steps.

use std::collections::BTreeSet;

use super::{Engine, ModelSummary, Status, Step, Summary, TestSummary};
use crate::{
    domain::{Slug, Subject, TableName},
    transform::{Built, Change, Node, Options, Outcome, Outcomes, Runner, Selection, Severity, Test},
};

/// Gives the tables that nothing may read, because their build or one of their tests did not get through.
pub fn run<'j>(
    engine: Engine<'j>,
    steps: &[Step],
    selection: &Selection,
    mut tests: Vec<&'j Test>,
    stale: &[&TableName],
    summary: &mut Summary,
) -> Vec<TableName> {
    let builds = steps.contains(&Step::Transform);
    tests.retain(|test| !(builds && test.is_run_by_build()));
    let to_build = if builds { selection.clone() } else { Selection::matching(engine.scope.graph(), |_| false) };
    let outcomes = execute(engine, &to_build, &tests, stale, (engine.options.full_refresh, engine.options.force));
    let unusable = outcomes.unusable();

    for (node, outcome) in outcomes.nodes.into_iter().filter(|(node, _)| !node.is_ephemeral()) {
        let mut report = ModelSummary::new(node);
        if let Outcome::Built(built) = &outcome {
            (report.change, report.rows, report.quarantined) =
                (Some(built.change.as_str()), built.rows, built.quarantined);
        }
        (report.status, report.error) = judge(engine, outcome, (subject_of(node), &node.origin), summary);
        summary.models.push(report);
    }
    for (test, outcome) in outcomes.tests {
        let failures = match &outcome {
            Outcome::Passed => Some(0),
            Outcome::Found { failures, .. } => Some(*failures),
            _ => None,
        };
        let subject = Subject::client(&test.client).and("test", &test.name);
        let (status, error) = judge(engine, outcome, (subject, &test.origin), summary);
        summary.tests.push(TestSummary {
            client: test.client.to_string(),
            test: test.name.clone(),
            status,
            failures,
            error,
        });
    }
    unusable
}

/// The status and message to report. A failure is added to `summary`.
fn judge(
    engine: Engine<'_>,
    outcome: Outcome,
    (subject, origin): (Subject, &str),
    summary: &mut Summary,
) -> (Status, Option<String>) {
    match outcome {
        Outcome::Passed | Outcome::Built(Built { failed_test: None, .. }) => (Status::Ok, None),
        Outcome::Skipped(blocker) => (Status::Skipped, Some(format!("waits for {blocker}"))),
        // The user asked for some pipelines only, so what needs the others is not yet due.
        Outcome::LacksInput(error) if !engine.scope.choice.pipelines.is_empty() => {
            (Status::Skipped, Some(error.message()))
        }
        Outcome::Found { error, severity: Severity::Warn, .. } => {
            tracing::warn!("{subject} ({origin}): {}", error.message());
            (Status::Warned, Some(error.message()))
        }
        Outcome::Built(Built { failed_test: Some(error), .. })
        | Outcome::Found { error, .. }
        | Outcome::LacksInput(error)
        | Outcome::Failed(error) => {
            let verdict = (Status::of(&error), Some(error.message()));
            summary.fail(error.of_defined(subject, origin));
            verdict
        }
    }
}

/// Lets `readers` take what bronze holds now. Whether that was enough is for the loader's guard to say.
pub fn catch_up(engine: Engine<'_>, readers: &[TableName], summary: &mut Summary) {
    let selection = Selection::matching(engine.scope.graph(), |node| readers.contains(&node.table))
        .with_ancestors(engine.scope.graph());
    for (node, outcome) in
        execute(engine, &selection.and(&engine.scope.of_chosen_clients()), &[], &[], (false, false)).nodes
    {
        match outcome {
            Outcome::Failed(error) => tracing::warn!("{} could not catch up: {error}", node.table.label()),
            // The coming load moves the tests on to its own batch, so this is the only time that anyone is told.
            Outcome::Built(Built { failed_test: Some(error), change, .. }) if change != Change::Unchanged => {
                summary.fail(error.of_defined(subject_of(node), &node.origin));
            }
            _ => {}
        }
    }
}

/// What `node` reads. A table for which `writer` gives a model is replaced by what that model reads, and so on.
pub fn reads_through<'g>(node: &'g Node, writer: impl Fn(&TableName) -> Option<&'g Node>) -> BTreeSet<&'g TableName> {
    let (mut seen, mut found, mut open) = (BTreeSet::new(), BTreeSet::new(), Vec::from_iter(&node.reads));
    while let Some(table) = open.pop() {
        match writer(table) {
            Some(writer) if seen.insert(table) => open.extend(&writer.reads),
            Some(_) => {}
            None => found.extend([table]),
        }
    }
    found
}

fn subject_of(node: &Node) -> Subject {
    Subject::client(&node.client).and("model", node.name())
}

fn execute<'j>(
    engine: Engine<'j>,
    selection: &Selection,
    tests: &[&'j Test],
    stale: &[&TableName],
    (full_refresh, force): (bool, bool),
) -> Outcomes<'j> {
    let (site, graph) = (engine.site, engine.scope.graph());
    let login = |client: &Slug, subject| {
        let mut login = site.project.client(client)?.login(site.run)?;
        login.tag.model = Some(subject);
        Ok(login)
    };
    let options = Options { run: site.run, full_refresh, force, archive: site };
    let observer = engine.observer;
    let around_build = |node: &Node, build: &dyn Fn() -> Outcome| observer.around_build(site, graph, node, build);
    Runner { graph, warehouse: &*site.sql, login: &login, options: &options, around_build: &around_build }
        .run(selection, tests, stale)
}
