//! Where each client's dbt project runs among the models that medalist builds.

use super::{HandOver, Offered, hand_overs};
use crate::{
    domain::{Error, Result, TableName},
    engine::{Engine, Step, Summary, models},
    transform::{Selection, Test},
};

/// A hand-over that has yet to run.
struct Waiting<'a> {
    hand_over: HandOver<'a>,
    reads: Vec<TableName>,
    offered: Result<Offered<'a>>,
}

/// Builds and tests whatever needs no dbt project, runs one project, and so on until none is left.
pub fn run_among_models(
    engine: Engine<'_>,
    steps: &[Step],
    selection: &Selection,
    stale: &[&TableName],
    summary: &mut Summary,
) {
    let (graph, builds) = (engine.scope.graph(), steps.contains(&Step::Transform));
    let counts_as_seen = builds && engine.scope.choice.select.is_empty();
    let mut waiting = Vec::new();
    for hand_over in hand_overs(engine) {
        let offered = if counts_as_seen { hand_over.offered() } else { Ok(Vec::new()) };
        waiting.push(Waiting { reads: hand_over.reads(), offered, hand_over });
    }
    let mut tests: Vec<&Test> = if steps.contains(&Step::Test) { engine.scope.tests(selection) } else { Vec::new() };
    let (mut left, mut stale) = (selection.clone(), stale.iter().copied().cloned().collect::<Vec<_>>());
    let mut matches_nothing = !engine.scope.choice.select.is_empty() && selection.nodes(graph).next().is_none();
    loop {
        let reads =
            graph.nodes.iter().flat_map(|node| &node.reads).chain(graph.tests.iter().flat_map(|test| &test.reads));
        let reads = reads.chain(waiting.iter().flat_map(|each| &each.reads));
        let awaited: Vec<TableName> =
            reads.filter(|table| waiting.iter().any(|each| each.hand_over.makes(table))).cloned().collect();
        let held = Selection::downstream_of(graph, &awaited.iter().collect::<Vec<_>>()).and(&left);
        let is_pending =
            |table: &TableName| awaited.contains(table) || held.nodes(graph).any(|node| node.table == *table);
        let (later, due): (Vec<_>, Vec<_>) = tests.into_iter().partition(|test| test.reads.iter().any(is_pending));
        stale.extend(models::run(engine, steps, &left.without(&held), due, &stale.iter().collect::<Vec<_>>(), summary));
        if waiting.is_empty() {
            break;
        }
        let is_ready =
            |each: &Waiting<'_>| each.reads.iter().all(|table| !is_pending(table) || each.hand_over.makes(table));
        let next = waiting.iter().position(is_ready);
        let Waiting { hand_over, reads, offered } = waiting.remove(next.unwrap_or(0));
        if next.is_none() {
            tracing::warn!(
                "client {}: dbt runs before some of what it reads, which waits for dbt",
                hand_over.client.name
            );
        }
        let blocker = reads.iter().find(|table| builds && stale.contains(table));
        let outcome = blocker.map_or_else(|| Ok(hand_over.run_as_asked(builds, offered, summary)), Err);
        matches_nothing &= matches!(outcome, Ok(Ok(Some(0))));
        if !hand_over.report(outcome, summary) {
            stale.extend(awaited.into_iter().filter(|table| hand_over.makes(table)));
        }
        (left, tests) = (held, later);
    }
    if matches_nothing {
        let error = Error::config(format!("--select {} matches nothing", engine.scope.choice.select.join(" ")));
        summary.fail(error.with_remedy("`dbt ls` shows what a selector matches"));
    }
}
