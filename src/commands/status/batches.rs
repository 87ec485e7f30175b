//! Each batch of a pipeline's ledger, set against bronze, the quarantine and the batches before it.

use std::collections::HashMap;

use super::{Batch, Difference, Usual, facts::Facts};
use crate::{domain::TableName, history, project::Pipeline};

/// A batch is unusual with under half the least or over twice the most rows of this many before it.
const COMPARED: usize = 14;
const FEWEST_COMPARED: usize = 3;

/// By date. One whose rows could not come back is left out, so that it counts as missing.
pub fn of(facts: &Facts, pipeline: &Pipeline, quarantine: Option<&TableName>) -> Vec<Batch> {
    let (history, contents) = (facts.history(&pipeline.table), facts.contents(&pipeline.table));
    let quarantined = quarantine.map(|table| facts.rows_by(table, |tally| &tally.batch)).unwrap_or_default();
    // A rerun finds its columns already there, so every load of a batch counts.
    let mut added = HashMap::<_, Vec<String>>::new();
    for (_, load) in history.loads() {
        added.entry(&load.staged.batch).or_default().extend(load.staged.new_columns.clone());
    }
    let mut held = HashMap::<&str, u64>::new();
    for share in contents.shares().filter(|share| history.owner(&share.batch, share.attempt.as_ref()).is_some()) {
        *held.entry(&share.batch).or_default() += share.rows;
    }
    let batch = |batch: &history::Batch<'_>| {
        let id = batch.id().as_str();
        let (expected, in_bronze) = (batch.rows_due(), held.get(id).copied().unwrap_or(0));
        let with_rows = batch.deliveries.iter().rfind(|delivery| delivery.rows() > 0);
        Batch {
            batch_id: id.to_owned(),
            order: batch.order(),
            window: pipeline.schedule.window_of_loaded(id),
            rows: batch.rows(),
            quarantined: quarantined.get(id).copied().unwrap_or(0),
            differs: (in_bronze != expected).then_some(Difference { expected, in_bronze }),
            unusual: None,
            new_columns: added.get(batch.id()).cloned().unwrap_or_default(),
            vanished_columns: with_rows.map(|last| last.staged.vanished_columns.clone()).unwrap_or_default(),
        }
    };
    let mut batches: Vec<Batch> = history.batches().iter().filter(|it| !it.is_abandoned()).map(batch).collect();
    mark_unusual(&mut batches);
    keep_first_absences(&mut batches);
    batches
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
