//! The receipt that tells ingest of a committed load.

use jiff::Timestamp;

use crate::{
    domain::{
        AttemptId, BatchId, Error, Result, RunId,
        manifest::{FORMAT_VERSION, Receipt},
    },
    lake::PipelineFolder,
    warehouse::ops::loads::Load,
};

pub fn of(load: &Load, stage_run_id: RunId, staged_at: Timestamp) -> Result<Receipt> {
    let (batch_id, ingest_attempt, stage_attempt) = ids(load)?;
    Ok(Receipt {
        format_version: FORMAT_VERSION,
        batch_id,
        batch_order: load.batch_order,
        ingest_attempt,
        stage_attempt,
        load_number: load.number,
        loaded_at: load.loaded_at,
        stage_run_id,
        staged_at,
        rows: load.rows_staged,
        content_digest: load.content_digest.clone(),
    })
}

/// Writes the receipt of a load whose process died just after its COMMIT.
pub fn complete(folder: PipelineFolder<'_>, load: &Load) -> Result<()> {
    let (batch, ingest_attempt, stage_attempt) = ids(load)?;
    let is_written = folder.receipt(&batch)?.is_some_and(|receipt| receipt.ingest_attempt >= ingest_attempt);
    if is_written || folder.ingested(&batch).manifest(&ingest_attempt)?.is_none() {
        return Ok(());
    }
    let run = match folder.staged(&batch).manifest(&stage_attempt)? {
        Some(staged) => staged.run_id,
        None => load.run_id.parse().map_err(Error::other)?,
    };
    folder.write_receipt(&of(load, run, load.staged_at)?)
}

fn ids(load: &Load) -> Result<(BatchId, AttemptId, AttemptId)> {
    let ids = || {
        Ok((load.batch_id.parse()?, load.ingest_attempt.clone().try_into()?, load.stage_attempt.clone().try_into()?))
    };
    ids().map_err(|why: String| Error::other(format!("load {} of OPS.LOADS is damaged: {why}", load.number)))
}
