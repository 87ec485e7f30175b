//! Each batch of a pipeline's ledger, set against bronze, the quarantine and the batches before it.

use std::collections::HashMap;

use super::{Batch, Difference, Usual, facts::Facts};
use crate::{
    domain::{Result, TableName},
    lake::notes::Horizon,
    project::Pipeline,
    target::ops::holdings::{self, Holding},
};

/// A batch is unusual with under half the least or over twice the most rows of this many before it.
const COMPARED: usize = 14;
const FEWEST_COMPARED: usize = 3;

/// In batch order. `pruned` reads the lake, so it is asked only if nothing else explains an absent batch.
pub fn of(
    facts: &Facts,
    pipeline: &Pipeline,
    quarantine: Option<&TableName>,
    pruned: impl FnOnce() -> Result<Horizon>,
) -> Result<Vec<Batch>> {
    let bronze = &pipeline.table;
    let held = facts.rows_by(bronze, |tally| &tally.batch);
    let quarantined = quarantine.map(|table| facts.rows_by(table, |tally| &tally.batch)).unwrap_or_default();
    let changes = |number| facts.column_changes.get(&(bronze.table.as_str().to_owned(), number));
    // A rerun finds its columns already there, so every load of a batch counts.
    let mut added = HashMap::<&str, Vec<String>>::new();
    for load in facts.loads(bronze) {
        added.entry(&load.batch_id).or_default().extend(changes(load.number).iter().flat_map(|it| it.new.clone()));
    }
    let holdings = holdings::of(facts.loads(bronze));
    let rows_of = |holding: &Holding<'_>| held.get(&*holding.latest.batch_id).copied().unwrap_or(0);
    let is_absent = |holding: &Holding<'_>| rows_of(holding) == 0 && holding.rows() > 0 && !holding.is_truncated;
    let pruned = if holdings.iter().any(is_absent) { pruned()? } else { Horizon::default() };
    let batch = |holding: &Holding<'_>| {
        let (load, id) = (holding.latest, holding.latest.batch_id.as_str());
        let expected = if holding.is_truncated { 0 } else { holding.rows() };
        let in_bronze = rows_of(holding);
        let is_right = in_bronze == expected || in_bronze == 0 && holding.may_be_gone(pruned);
        Batch {
            batch_id: load.batch_id.clone(),
            order: load.batch_order,
            window: pipeline.schedule.window_of_loaded(id),
            rows: holding.rows(),
            quarantined: quarantined.get(id).copied().unwrap_or(0),
            differs: (!is_right).then_some(Difference { expected, in_bronze }),
            unusual: None,
            new_columns: added.get(id).cloned().unwrap_or_default(),
            vanished_columns: changes(load.number).map(|it| it.vanished.clone()).unwrap_or_default(),
        }
    };
    let mut batches: Vec<Batch> = holdings.iter().map(batch).collect();
    mark_unusual(&mut batches);
    keep_first_absences(&mut batches);
    Ok(batches)
}

fn mark_unusual(batches: &mut [Batch]) {
    let mut sizes = Vec::<u64>::new();
    for batch in batches {
        let before = || sizes.iter().rev().take(COMPARED).copied();
        if let (Some(least), Some(most), FEWEST_COMPARED..) = (before().min(), before().max(), sizes.len())
            && (batch.rows.saturating_mul(2) < least || batch.rows > most.saturating_mul(2))
        {
            batch.unusual = Some(Usual { least, most, batches: before().count() as u64 });
        }
        sizes.push(batch.rows);
    }
}

/// The ledger names a column with every load that lacks it. That is news only in the batch where it went, and not in
/// a backfilled one from before it came.
fn keep_first_absences(batches: &mut [Batch]) {
    let mut absent: Vec<String> = batches.iter().flat_map(|batch| batch.new_columns.clone()).collect();
    let mut yet_to_come = absent.clone();
    for batch in batches.iter_mut().filter(|batch| batch.rows > 0) {
        let lacking = batch.vanished_columns.clone();
        batch.vanished_columns.retain(|column| !absent.contains(column));
        yet_to_come.retain(|column| !batch.new_columns.contains(column));
        absent = [lacking, yet_to_come.clone()].concat();
    }
}
