//! Rebuilding bronze, its ledger and its positions from ingest alone.

mod preview;

use std::collections::HashSet;

pub use preview::{Change, preview};

use crate::{
    domain::{Error, Result},
    engine::{
        Job, Range, Status, Step, Summary,
        batch::{Replayed, Run},
        dbt, migrations, place,
    },
    lake::{
        PipelineFolder,
        manifest::{IngestManifest, Receipt},
        notes::Pruned,
    },
    load::{self, Strategy},
    project::{Client, Pipeline},
};

pub fn replay(job: &Job<'_>, range: &Range, summary: &mut Summary) -> Result<()> {
    let (selection, lakes) = (job.selection()?, job.lakes()?);
    let (held, mut found) = (migrations::before_run(job, summary), false);
    for &(client, pipeline) in job.pipelines.iter().filter(|(client, _)| !held.contains(&&client.name)) {
        match replay_pipeline(job, (client, pipeline), lakes.folder(client, pipeline), range, summary) {
            Ok(any) => found |= any,
            Err(error) => summary.fail(error.of(place(client, pipeline))),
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
    let (series, pruned) = (series(job, pipeline, folder, range)?, folder.pruned()?);
    for receipts in &series {
        let Some(newest) = receipts.last() else { continue };
        let (batch, new_run) = (&newest.batch_id, || Run::new(job, client, pipeline, newest.batch_id.clone(), folder));
        let (mut runs, mut gone) = (Vec::new(), Vec::new());
        for receipt in receipts {
            let mut run = new_run();
            match ingest_of(folder, receipt)
                .and_then(|ingest| Ok((is_pruned(folder, &pruned, receipt, &ingest)?, ingest)))
            {
                Err(error) => run.fail(error, summary),
                Ok((true, ingest)) => {
                    gone.push((receipt, ingest));
                    continue;
                }
                Ok((false, ingest)) => {
                    let strategy = strategy_of(receipts, pipeline);
                    run.replayed =
                        Some(Replayed { receipt, ingest, strategy, is_first: runs.is_empty(), staged: None });
                }
            }
            runs.push(run);
        }
        let is_in_ledger = in_ledger.contains(batch.as_str());
        for (receipt, ingest) in gone.iter().filter(|_| !is_in_ledger) {
            folder.change_note(|pruned: &mut Pruned| pruned.bronze.reach(receipt.age()))?;
            let (table, owner) = (&pipeline.table, (&pipeline.name, strategy_of(receipts, pipeline)));
            job.in_session(client, |session| {
                load::record_pruned(session, table, owner, receipt, ingest.position.as_ref())
            })?;
        }
        if !gone.is_empty() {
            let (mut run, why) = (new_run(), format!("the ingest of batch {batch} of {} was pruned", pipeline.name));
            (run.report.status, run.report.error) = (Status::Skipped, Some("its ingest was pruned".to_owned()));
            match job.request.batch.as_ref() == Some(batch) {
                true => run.fail(Error::refused(why).with_remedy("read its source again with `medalist run`"), summary),
                false => tracing::warn!("{why}, so those rows cannot come back"),
            }
            summary.pipelines.push(run.report);
        }
        // The first load deletes the batch's rows, so all that it needs must be staged before.
        if gone.is_empty() || !is_in_ledger {
            runs.iter_mut().for_each(|run| run.take(Step::Stage, &Step::ALL, summary));
            match runs.iter().all(|run| run.report.status == Status::Ok) {
                true => _ = runs.into_iter().all(|run| run.load_in_series(summary)),
                false => summary
                    .pipelines
                    .extend(runs.into_iter().map(|run| run.report).filter(|run| run.status != Status::Ok)),
            }
        }
    }
    Ok(!series.is_empty())
}

/// The loads to do again, in the order in which they were done. Deliveries that add up to one batch stand together.
fn series(job: &Job<'_>, pipeline: &Pipeline, folder: PipelineFolder<'_>, range: &Range) -> Result<Vec<Vec<Receipt>>> {
    let is_chosen = range.chooser(&pipeline.schedule, job.request.batch.as_ref())?;
    let (all, truncates) = (folder.receipts()?, pipeline.load.strategy == Strategy::TruncateInsert);
    let order = |receipt: &Receipt| (receipt.loaded_at, receipt.load_number);
    let mut series = Vec::new();
    for newest in all.iter().filter(|receipt| is_chosen(receipt.batch_id.as_str(), receipt.batch_order)) {
        if truncates {
            // Silver keeps rows of a replaced attempt whose earlier versions bronze has lost.
            series.extend(folder.receipts_of(&newest.batch_id)?.into_iter().map(|receipt| vec![receipt]));
        } else if was_appended(newest, pipeline) {
            let mut deliveries = folder.receipts_of(&newest.batch_id)?;
            let last_replacement = deliveries.iter().rposition(|receipt| !was_appended(receipt, pipeline));
            series.push(deliveries.split_off(last_replacement.unwrap_or(0)));
        } else {
            series.push(vec![newest.clone()]);
        }
    }
    series.sort_by_key(|receipts| receipts.last().map(order));
    // A truncated table must end with the batch that it ended with.
    let ends_early =
        |last: &Receipt| series.last().is_some_and(|end| end.iter().all(|end| end.batch_id != last.batch_id));
    let ending = all.into_iter().max_by_key(order).filter(|last| truncates && ends_early(last));
    series.extend(ending.map(|last| vec![last]));
    Ok(series)
}

fn was_appended(receipt: &Receipt, pipeline: &Pipeline) -> bool {
    receipt.strategy.as_deref().unwrap_or(pipeline.load.strategy.as_str()) == Strategy::Append.as_str()
}

/// A batch comes back as it was loaded. Only today's config may truncate, since that removes other batches.
fn strategy_of(receipts: &[Receipt], pipeline: &Pipeline) -> Strategy {
    match pipeline.load.strategy {
        Strategy::TruncateInsert => Strategy::TruncateInsert,
        _ if receipts.iter().any(|receipt| was_appended(receipt, pipeline)) => Strategy::Append,
        _ => Strategy::BatchReplace,
    }
}

fn ingest_of(folder: PipelineFolder<'_>, receipt: &Receipt) -> Result<IngestManifest> {
    let batch = folder.ingested(&receipt.batch_id);
    batch.manifest(&receipt.ingest_attempt)?.ok_or_else(|| {
        Error::refused(format!("{}{} has loaded, but has no manifest", batch.url(), receipt.ingest_attempt))
            .with_remedy("restore it from the bucket's versions, or run the batch again from its source")
    })
}

fn is_pruned(folder: PipelineFolder<'_>, pruned: &Pruned, receipt: &Receipt, ingest: &IngestManifest) -> Result<bool> {
    let attempt = folder.ingested(&ingest.batch_id).attempt(&ingest.attempt);
    Ok(pruned.ingest.covers(receipt.age()) && attempt.lacks_any(ingest.files.iter().map(|file| &file.stored))?)
}
