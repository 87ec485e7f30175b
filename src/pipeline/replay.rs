//! Rebuilding bronze, its ledger and its positions from ingest alone.

use std::collections::HashSet;

use serde::Serialize;

use super::{
    Job, Range, Status, Step, Summary,
    batch::{Replayed, Run},
    dbt, migrations,
    verify::bronze,
};
use crate::{
    domain::{
        BatchId, Error, Result, Slug,
        manifest::{IngestManifest, Receipt},
    },
    lake::{PipelineFolder, notes::Pruned},
    load::{self, Strategy},
    project::{Client, Pipeline},
    warehouse::ops::holdings,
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

pub fn replay(job: &Job<'_>, range: &Range, summary: &mut Summary) -> Result<()> {
    let (selection, lakes) = (job.selection()?, job.lakes()?);
    let (held, mut found) = (migrations::before_run(job, summary), false);
    for &(client, pipeline) in job.pipelines.iter().filter(|(client, _)| !held.contains(&&client.name)) {
        match replay_pipeline(job, (client, pipeline), lakes.folder(client, pipeline), range, summary) {
            Ok(any) => found |= any,
            Err(error) => {
                summary.fail(error.within(format_args!("client {}, pipeline {}", client.name, pipeline.name)))
            }
        }
    }
    if found {
        // The rows keep their first DATE_TO_WAREHOUSE, so a test of freshness would say nothing of the replay.
        dbt::run_among_models(job, &[Step::Transform], &selection, &[], summary);
    }
    if found || !summary.errors.is_empty() { Ok(()) } else { Err(nothing_to_replay()) }
}

fn nothing_to_replay() -> Error {
    Error::no_data("ingest has no loaded batch that was asked for")
        .with_remedy("check --env and the range; a batch that never loaded needs `medalist run` or `backfill`")
}

/// Gives whether there was anything to replay.
fn replay_pipeline(
    job: &Job<'_>,
    (client, pipeline): (&Client, &Pipeline),
    folder: PipelineFolder<'_>,
    range: &Range,
    summary: &mut Summary,
) -> Result<bool> {
    let loads = job.loads_with_receipts(client, pipeline, folder)?;
    let in_ledger: HashSet<&str> = loads.iter().map(|load| load.batch_id.as_str()).collect();
    let (receipts, pruned, mut begun) = (receipts(job, pipeline, folder, range)?, folder.pruned()?, HashSet::new());
    for receipt in &receipts {
        let (batch, ingest) = (&receipt.batch_id, ingest_of(folder, receipt));
        let mut run = Run::new(job, client, pipeline, batch.clone(), folder);
        match ingest.and_then(|ingest| Ok((is_pruned(folder, &pruned, &ingest)?, ingest))) {
            Err(error) => run.fail(error, summary),
            Ok((true, ingest)) => {
                tracing::warn!(
                    "the ingest of batch {batch} of {} was pruned, so its rows cannot come back",
                    pipeline.name
                );
                if !in_ledger.contains(batch.as_str()) {
                    folder.change_note(|pruned: &mut Pruned| pruned.bronze.reach(receipt.batch_order))?;
                    let (table, strategy) = (&pipeline.table, pipeline.load.strategy);
                    job.in_session(client, |session| {
                        load::record_pruned(
                            session,
                            table,
                            (&pipeline.name, strategy),
                            receipt,
                            ingest.position.as_ref(),
                        )
                    })?;
                }
                (run.report.status, run.report.error) = (Status::Skipped, Some("its ingest was pruned".to_owned()));
            }
            Ok((false, ingest)) => {
                let is_first = !begun.contains(batch);
                run.replayed = Some(Replayed { receipt, ingest, is_first, staged: None });
                run.take(Step::Stage, &Step::ALL, summary);
            }
        }
        // A later delivery must not be added to rows that a failed first one has left in place.
        if run.load_in_series(summary) {
            begun.insert(batch);
        }
    }
    Ok(!receipts.is_empty())
}

/// The loads to do again, in the order in which they were done.
fn receipts(job: &Job<'_>, pipeline: &Pipeline, folder: PipelineFolder<'_>, range: &Range) -> Result<Vec<Receipt>> {
    let (is_chosen, strategy) =
        (range.chooser(&pipeline.schedule, job.request.batch.as_ref())?, pipeline.load.strategy);
    let mut all = folder.receipts()?;
    all.sort_by_key(|receipt| (receipt.loaded_at, receipt.load_number));
    let last = all.last().cloned();
    all.retain(|receipt| is_chosen(receipt.batch_id.as_str(), receipt.batch_order));
    let mut chosen = Vec::new();
    for newest in all {
        // Under the other strategies an earlier attempt leaves rows behind, in bronze or in silver.
        chosen.extend(if strategy != Strategy::BatchReplace { folder.receipts_of(&newest.batch_id)? } else { vec![newest] });
    }
    chosen.sort_by_key(|receipt| (receipt.loaded_at, receipt.load_number));
    // A truncated table must end with the batch that it ended with.
    let ends_early = |last: &Receipt| chosen.last().is_some_and(|end| end.batch_id != last.batch_id);
    let ending = last.filter(|last| strategy == Strategy::TruncateInsert && ends_early(last));
    chosen.extend(ending);
    Ok(chosen)
}

fn ingest_of(folder: PipelineFolder<'_>, receipt: &Receipt) -> Result<IngestManifest> {
    let batch = folder.ingested(&receipt.batch_id);
    batch.manifest(&receipt.ingest_attempt)?.ok_or_else(|| {
        Error::refused(format!("{}{} has loaded, but has no manifest", batch.url(), receipt.ingest_attempt))
            .with_remedy("restore it from the bucket's versions, or run the batch again from its source")
    })
}

fn is_pruned(folder: PipelineFolder<'_>, pruned: &Pruned, ingest: &IngestManifest) -> Result<bool> {
    let attempt = folder.ingested(&ingest.batch_id).attempt(&ingest.attempt);
    Ok(pruned.ingest.covers(ingest.batch_order) && attempt.lacks_any(ingest.files.iter().map(|file| &file.stored))?)
}

/// What `replay` would change. It writes nothing.
pub fn preview(job: &Job<'_>, range: &Range) -> Result<Vec<Change>> {
    let (lakes, mut changes) = (job.lakes()?, Vec::new());
    for &(client, pipeline) in &job.pipelines {
        let folder = lakes.folder(client, pipeline);
        let loads = job.loads(client, pipeline)?;
        let (holdings, pruned) = (holdings::of(&loads), folder.pruned()?);
        let receipts = receipts(job, pipeline, folder, range)?;
        let batches: Vec<&str> = receipts.iter().map(|receipt| receipt.batch_id.as_str()).collect();
        let found = job.in_session(client, |session| bronze::survey(session, &pipeline.table, Some(&batches)))?;
        let mut shown = HashSet::new();
        let latest: Vec<&Receipt> = receipts.iter().rev().filter(|receipt| shown.insert(&receipt.batch_id)).collect();
        for receipt in latest.into_iter().rev() {
            let batch = receipt.batch_id.as_str();
            let holding = holdings.iter().find(|holding| holding.latest.batch_id == batch);
            let holding = holding.filter(|holding| holding.latest.ingest_attempt == receipt.ingest_attempt.as_str());
            let tally = found.tally(batch);
            let change = match holding {
                _ if is_pruned(folder, &pruned, &ingest_of(folder, receipt)?)? => "pruned",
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
