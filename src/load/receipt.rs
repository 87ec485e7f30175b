//! The receipt that tells ingest of a committed load.

use jiff::Timestamp;

use super::{Strategy, position};
use crate::{
    domain::{Error, Result, RunId, Slug, TableName},
    history::position::Position,
    lake::{
        PipelineFolder,
        manifest::{FORMAT_VERSION, Receipt},
    },
    target::{
        Session,
        ops::{
            self, Lock,
            loads::{ColumnChanges, Ledger, Load},
        },
    },
};

pub fn of(load: &Load, stage_run_id: RunId, staged_at: Timestamp) -> Result<Receipt> {
    let (batch_id, ingest_attempt, stage_attempt) = load.ids()?;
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
        strategy: Some(load.strategy.clone()),
    })
}

/// Writes the receipt of a load whose process died just after its COMMIT.
pub fn complete(folder: PipelineFolder<'_>, load: &Load) -> Result<()> {
    let (batch, ingest_attempt, stage_attempt) = load.ids()?;
    if folder.has_receipt(&batch, &ingest_attempt)? || folder.ingested(&batch).manifest(&ingest_attempt)?.is_none() {
        return Ok(());
    }
    let run = match folder.staged(&batch).manifest(&stage_attempt)? {
        Some(staged) => staged.run_id,
        None => load.run_id.parse().map_err(Error::other)?,
    };
    folder.write_receipt(&of(load, run, load.staged_at)?)
}

/// Gives a rebuilt ledger the load of a batch whose ingest was pruned, so that its position is not forgotten.
pub fn record_pruned(
    session: &mut dyn Session,
    table: &TableName,
    (pipeline, strategy): (&Slug, Strategy),
    receipt: &Receipt,
    position: Option<&Position>,
) -> Result<()> {
    let (ledger, lock, batch) = (Ledger::of(table), Lock::of(table), receipt.batch_id.as_str());
    ops::prepare(session, &[ledger.table(), lock.table()], &[])?;
    // Nothing is truncated here, and a row that said so would write off the batches before it.
    let strategy = if strategy == Strategy::TruncateInsert { Strategy::BatchReplace } else { strategy };
    lock.transaction(session, |session| {
        let advance = |offered| position::so_far(session, table, batch, offered).map(|so_far| so_far.advanced(offered));
        let position = position.map(advance).transpose()?;
        let load = Load {
            number: ledger.newest(session)?.map_or(0, |load| load.number) + 1,
            id: uuid::Uuid::now_v7().to_string(),
            pipeline: pipeline.to_string(),
            batch_id: batch.to_owned(),
            batch_order: receipt.batch_order,
            strategy: strategy.as_str().to_owned(),
            ingest_attempt: receipt.ingest_attempt.to_string(),
            stage_attempt: receipt.stage_attempt.to_string(),
            rows_read: receipt.rows,
            rows_rejected: 0,
            rows_staged: receipt.rows,
            rows_loaded: 0,
            rows_deleted: 0,
            batch_rows: receipt.rows,
            content_digest: receipt.content_digest.clone(),
            run_id: receipt.stage_run_id.as_str().to_owned(),
            staged_at: receipt.staged_at,
            loaded_at: receipt.loaded_at,
        };
        ledger.record(session, &load, position.as_ref(), &ColumnChanges::default())
    })
}
