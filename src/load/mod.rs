//! The third step: a staged batch goes into bronze in one transaction, or not at all.

mod counts;
mod drift;
mod found;
mod guards;
mod position;
mod receipt;
mod settings;
mod transaction;

pub use drift::Drift;
pub use position::positions;
pub use receipt::{complete as complete_receipt, record_pruned};
pub use settings::{Settings, Strategy};

use crate::{
    domain::{BatchId, Error, Result, RunId, TableName},
    lake::{PipelineFolder, manifest::StageManifest},
    runtime::retry,
    target::{Login, Rehearsal, StagedBatch, Warehouse, ops::loads::Load},
};

pub struct Request<'a> {
    pub folder: PipelineFolder<'a>,
    pub batch: &'a BatchId,
    pub run: &'a RunId,
    pub table: &'a TableName,
    pub settings: &'a Settings,
    /// The silver models that read the table.
    pub readers: &'a [TableName],
    pub force: bool,
    pub replay: Option<Replay<'a>>,
}

/// A load that has passed the guards before. Its receipt stays as it is, since receipts give the order of a replay.
#[derive(Clone, Copy)]
pub struct Replay<'a> {
    pub manifest: &'a StageManifest,
    /// The batch's first delivery, which replaces its rows even under `append`.
    pub is_first: bool,
}

pub struct Loaded {
    pub entry: Load,
    pub drift: Drift,
}

pub fn load(warehouse: &dyn Warehouse, login: &Login, request: &Request<'_>) -> Result<Loaded> {
    let commit = |manifest: &StageManifest| {
        let attempt = request.folder.staged(request.batch).attempt(&manifest.attempt);
        let loader = transaction::Loader::new(request, StagedBatch { attempt, manifest });
        // A passing fault leaves the transaction in doubt, so each try has a session of its own.
        retry::repeat(|| loader.run(&mut *warehouse.connect(login)?))
    };
    if let Some(replay) = request.replay {
        return commit(replay.manifest);
    }
    let manifest = newest_stage(request)?;
    let loaded = commit(&manifest)?;
    request.folder.write_receipt(&receipt::of(&loaded.entry, manifest.run_id, manifest.staged_at)?).map_err(
        |error| error.within("the load committed, but its receipt was not written").with_remedy("run the load again"),
    )?;
    Ok(loaded)
}

/// Sends one load's statements to `session`, and touches no lake.
pub fn rehearse(session: &mut Rehearsal, request: &Request<'_>, batch: StagedBatch<'_>) -> Result<()> {
    transaction::Loader::new(request, batch).run(session).map(drop)
}

fn newest_stage(request: &Request<'_>) -> Result<StageManifest> {
    let staged = request.folder.staged(request.batch);
    let Some(manifest) = staged.newest()? else {
        let nothing = format!("nothing is staged at {}", staged.url());
        // Once the source has delivered, skipping the load would lose its rows.
        return Err(match request.folder.ingested(request.batch).newest()? {
            Some(_) => Error::refused(nothing).with_remedy("run `medalist stage` for this batch first"),
            None => Error::no_data(nothing).with_remedy("run `medalist extract` and `medalist stage` first"),
        });
    };
    if let Some(ingest) = request.folder.ingested(request.batch).newest()?
        && ingest.attempt > manifest.ingest_attempt
    {
        let (old, new) = (&manifest.ingest_attempt, &ingest.attempt);
        let error = Error::refused(format!("the stage is older than its ingest: it holds attempt {old}, not {new}"));
        return Err(error.with_remedy("run `medalist stage` for this batch first"));
    }
    Ok(manifest)
}
