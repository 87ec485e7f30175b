//! What `replay` would change. It writes nothing.

use std::collections::HashSet;

use serde::Serialize;

use super::{ingest_of, is_pruned, nothing_to_replay, series};
use crate::{
    commands::verify::bronze,
    domain::{BatchId, Result, Slug},
    engine::{Job, Range},
    lake::manifest::Receipt,
    target::ops::holdings,
};

/// What a replay would do to one batch.
#[derive(Serialize)]
pub struct Change {
    pub client: Slug,
    pub pipeline: Slug,
    pub batch_id: BatchId,
    pub rows_now: u64,
    /// The rows that its latest load staged.
    pub rows_in_ingest: u64,
    /// `restore`, `repair`, `unchanged` or `pruned`.
    pub change: &'static str,
}

pub fn preview(job: &Job<'_>, range: &Range) -> Result<Vec<Change>> {
    let (lakes, mut changes) = (job.lakes()?, Vec::new());
    for &(client, pipeline) in &job.pipelines {
        let folder = lakes.folder(client, pipeline);
        let loads = job.loads(client, pipeline)?;
        let (holdings, pruned) = (holdings::of(&loads), folder.pruned()?);
        let receipts = series(job, pipeline, folder, range)?.concat();
        let batches: Vec<&str> = receipts.iter().map(|receipt| receipt.batch_id.as_str()).collect();
        let found = job.in_session(client, |session| bronze::survey(session, &pipeline.table, Some(&batches)))?;
        let mut shown = HashSet::new();
        let latest: Vec<&Receipt> = receipts.iter().rev().filter(|receipt| shown.insert(&receipt.batch_id)).collect();
        for receipt in latest.into_iter().rev() {
            let batch = receipt.batch_id.as_str();
            let holding = holdings.iter().find(|holding| holding.latest.batch_id == batch);
            let holding = holding.filter(|holding| holding.latest.ingest_attempt == receipt.ingest_attempt.as_str());
            let tally = found.tally(batch);
            let mut own = receipts.iter().filter(|each| each.batch_id == receipt.batch_id);
            let is_gone = |each: &Receipt| is_pruned(folder, &pruned, each, &ingest_of(folder, each)?);
            let change = match holding {
                _ if own.try_fold(false, |any, each| is_gone(each).map(|gone| any || gone))? => "pruned",
                // A truncated batch would be truncated again, whereas one pruned from bronze alone comes back.
                Some(holding) if tally.agrees_with(holding) || holding.is_truncated && tally.rows == 0 => "unchanged",
                _ if tally.rows == 0 => "restore",
                _ => "repair",
            };
            changes.push(Change {
                client: client.name.clone(),
                pipeline: pipeline.name.clone(),
                batch_id: receipt.batch_id.clone(),
                rows_now: tally.rows,
                rows_in_ingest: receipt.rows,
                change,
            });
        }
    }
    if changes.is_empty() { Err(nothing_to_replay()) } else { Ok(changes) }
}
