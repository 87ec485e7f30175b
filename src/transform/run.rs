//! Building nodes and running tests in dependency order. A failure skips whatever depends on it.

use super::{
    Built, Graph, Node, Options, Selection, comments,
    data_test::{Severity, Test},
    model,
    node::Kind,
    past, schedule, silver,
};
use crate::{
    domain::{BatchId, Error, ErrorKind, Result, Schema, Slug, TableName},
    runtime::{
        activity::{Work, during},
        retry, shutdown,
    },
    target::{Login, Rehearsal, Session, SqlEngine},
};

#[derive(Clone)]
pub enum Outcome {
    Built(Built),
    /// An ephemeral model, or a test that found nothing.
    Passed,
    /// A test found rows. Only at severity `error` does that stop anything.
    Found {
        failures: u64,
        error: Error,
        severity: Severity,
    },
    Failed(Error),
    /// A table that it reads has never been made.
    LacksInput(Error),
    /// Not tried, because of this table or test.
    Skipped(String),
}

impl Outcome {
    fn lets_others_go_on(&self) -> bool {
        matches!(
            self,
            Self::Built(Built { failed_test: None, .. }) | Self::Passed | Self::Found { severity: Severity::Warn, .. }
        )
    }
}

pub struct Runner<'g, 'a> {
    pub graph: &'g Graph,
    pub warehouse: &'a dyn SqlEngine,
    /// The login for a client's work on the named model or test.
    pub login: &'a (dyn Fn(&Slug, String) -> Result<Login> + Sync),
    pub options: &'a Options<'a>,
    pub around_build: &'a AroundBuild<'a>,
}

/// Is given each node and its build, which it must call.
type AroundBuild<'a> = dyn Fn(&Node, &dyn Fn() -> Outcome) -> Outcome + Sync + 'a;

pub struct Outcomes<'g> {
    pub nodes: Vec<(&'g Node, Outcome)>,
    pub tests: Vec<(&'g Test, Outcome)>,
}

impl Outcomes<'_> {
    pub fn unusable(&self) -> Vec<TableName> {
        let unbuilt = self.nodes.iter().filter(|(_, outcome)| !outcome.lets_others_go_on());
        let unproven = self.tests.iter().filter(|(_, outcome)| !outcome.lets_others_go_on());
        unbuilt
            .flat_map(|(node, _)| node.outputs())
            .chain(unproven.flat_map(|(test, _)| test.subjects.clone()))
            .collect()
    }
}

impl<'g> Runner<'g, '_> {
    /// Builds the chosen nodes and runs `tests`. Nodes that depend on one of `stale` are skipped.
    pub fn run(&self, selection: &Selection, tests: &[&'g Test], stale: &[&TableName]) -> Outcomes<'g> {
        // The tasks are the graph's nodes, and then the tests.
        let nodes = &self.graph.nodes;
        let test_of = |task: usize| tests.get(task.checked_sub(nodes.len())?).copied();
        let tasks: Vec<usize> =
            (0..nodes.len() + tests.len()).filter(|task| selection.0.get(*task) != Some(&false)).collect();
        let work = |task: usize, inputs: Vec<(usize, Outcome)>| {
            if let Some((blocker, _)) = inputs.iter().find(|(_, outcome)| !outcome.lets_others_go_on()) {
                let label = |test: &Test| format!("the test {}", test.name);
                return Outcome::Skipped(test_of(*blocker).map_or_else(|| nodes[*blocker].table.full_label(), label));
            }
            match test_of(task) {
                Some(test) => self.test(test),
                None => match nodes[task].reads.iter().find(|table| stale.contains(table)) {
                    Some(table) => Outcome::Skipped(table.full_label()),
                    None => self.build(&nodes[task]),
                },
            }
        };
        let mut outcomes = schedule::run(&tasks, &self.waits(tests), self.warehouse.parallelism(), &work).into_iter();
        let nodes = nodes.iter().zip(outcomes.by_ref()).filter_map(|(node, outcome)| Some((node, outcome?))).collect();
        Outcomes { nodes, tests: tests.iter().copied().zip(outcomes.flatten()).collect() }
    }

    /// A test waits for what it reads. What depends on its subject waits for it, unless that would be a cycle.
    fn waits(&self, tests: &[&Test]) -> Vec<Vec<usize>> {
        let graph = self.graph;
        let mut waits = graph.parents.clone();
        waits.extend(tests.iter().map(|test| test.reads.iter().filter_map(|table| graph.writer(table)).collect()));
        for (task, test) in (graph.nodes.len()..).zip(tests) {
            let downstream = Selection::downstream_of(graph, &test.subjects.iter().collect::<Vec<_>>());
            for node in (0..graph.nodes.len()).filter(|node| downstream.0[*node]) {
                if !schedule::waits_for(&waits, task, node) {
                    waits[node].push(task);
                }
            }
        }
        waits
    }

    fn build(&self, node: &Node) -> Outcome {
        if node.is_ephemeral() {
            return Outcome::Passed;
        }
        let _span = tracing::info_span!("transform", client = %node.client, model = %node.name()).entered();
        let connect = || self.warehouse.connect(&(self.login)(&node.client, node.table.label())?);
        let work = |session: &mut dyn Session| {
            let built = build(session, &connect, node, self.options)?;
            tracing::info!("{} is {}", node.table.label(), built.change.as_str());
            Ok(Outcome::Built(built))
        };
        during(Work::Building, format!("{} {}", node.client, node.table.label()), || {
            (self.around_build)(node, &|| self.attempt(&connect, node.inputs.iter(), &work))
        })
    }

    fn test(&self, test: &Test) -> Outcome {
        let _span = tracing::info_span!("test", client = %test.client, test = %test.name).entered();
        let connect = || self.warehouse.connect(&(self.login)(&test.client, test.name.clone())?);
        let work = |session: &mut dyn Session| {
            Ok(test.run(session)?.map_or(Outcome::Passed, |found| Outcome::Found {
                failures: found.failures,
                error: found.error,
                severity: test.severity,
            }))
        };
        let subject = format!("{} {}", test.client, test.name);
        during(Work::Testing, subject, || self.attempt(&connect, test.reads.iter(), &work))
    }

    fn attempt<'t>(
        &self,
        connect: &Connect<'_>,
        reads: impl Iterator<Item = &'t TableName> + Clone,
        work: &dyn Fn(&mut dyn Session) -> Result<Outcome>,
    ) -> Outcome {
        let once = || {
            shutdown::check()?;
            let mut session = connect()?;
            work(&mut *session).or_else(|error| match error.kind() {
                ErrorKind::Other | ErrorKind::NoData => self.missing_input(&mut *session, reads.clone()).ok_or(error),
                _ => Err(error),
            })
        };
        retry::repeat(once).unwrap_or_else(Outcome::Failed)
    }

    /// Explains a failure better than the warehouse can, if its cause is a table that is not there.
    fn missing_input<'t>(
        &self,
        session: &mut dyn Session,
        reads: impl Iterator<Item = &'t TableName>,
    ) -> Option<Outcome> {
        let mut stored =
            reads.filter(|table| self.graph.writer(table).is_none_or(|node| !self.graph.nodes[node].is_ephemeral()));
        let missing = stored.find(|table| session.exists(table) == Ok(false))?;
        let message = format!("it reads {}, which does not exist", missing.full_label());
        Some(match missing.schema {
            _ if !self.graph.makes(missing) => Outcome::Failed(
                Error::config(message)
                    .with_remedy("no pipeline or model makes that table: correct the name, or create it"),
            ),
            Schema::Bronze => Outcome::LacksInput(past::never_loaded(missing)),
            _ => Outcome::LacksInput(
                Error::other(message)
                    .with_remedy("build that first, by running its client or by leaving out --client and --select"),
            ),
        })
    }
}

type Connect<'a> = dyn Fn() -> Result<Box<dyn Session>> + 'a;

fn build(session: &mut dyn Session, connect: &Connect<'_>, node: &Node, options: &Options<'_>) -> Result<Built> {
    let built = match &node.kind {
        Kind::Declared { spec, bronze } => silver::build(session, spec, &node.table, bronze, options),
        Kind::Model(model) => model::build(session, &mut *connect()?, node, model, options),
    }?;
    comments::apply(session, &node.table, &node.comments)?;
    Ok(built)
}

/// The statements of the node's first build, and those that find a later `batch`'s rows.
pub fn rehearse(
    node: &Node,
    batch: Option<&BatchId>,
    session: &mut Rehearsal,
    options: &Options<'_>,
) -> Result<(Vec<String>, Vec<String>)> {
    let second = session.clone();
    build(session, &|| Ok(Box::new(second.clone())), node, options)?;
    let first = session.take_statements();
    match (&node.kind, batch) {
        (Kind::Declared { spec, bronze }, Some(batch)) => {
            silver::rehearse_update(session, spec, &node.table, bronze, batch)?
        }
        (Kind::Declared { .. }, None) => {}
        (Kind::Model(model), _) => model.rehearse_increment(session, &node.table)?,
    }
    Ok((first, session.take_statements()))
}
