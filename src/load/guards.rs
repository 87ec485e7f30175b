//! The reasons to refuse a load.

use std::collections::HashMap;

use super::{Request, Strategy};
use crate::{
    domain::{Error, Result, manifest::StageManifest, sql::literal, wording::count},
    warehouse::{
        CopiedFile, Session,
        ops::{
            self,
            builds::BuildLog,
            loads::{Ledger, Load},
        },
    },
};

/// Below this, a batch's size says too little for `max_shrink` to judge it.
const SHRINK_JUDGED_FROM: u64 = 1000;

/// The table and its ledger as a load finds them.
pub struct Found {
    /// Rows by batch: of this batch, and under `truncate_insert` of all.
    sizes: HashMap<String, u64>,
    /// The latest load of those batches, then the table's newest.
    loads: Vec<Load>,
}

impl Found {
    /// Deletes the batch's rows, whose count then saves a query. A refusal must roll that back.
    pub fn deleting(session: &mut dyn Session, request: &Request<'_>) -> Result<Self> {
        let batch = request.batch.as_str();
        let loads = Ledger::of(request.table).of_batches(session, &[batch])?;
        let delete = format!(r#"DELETE FROM {} WHERE "BATCH_ID" = {}"#, request.table, literal(batch));
        Ok(Self { loads, sizes: HashMap::from([(batch.to_owned(), session.execute(&delete)?.count()?)]) })
    }

    pub fn read(session: &mut dyn Session, request: &Request<'_>) -> Result<Self> {
        let this_batch = [request.batch.as_str()];
        let only = (request.settings.strategy != Strategy::TruncateInsert).then_some(&this_batch[..]);
        let sizes = ops::batch_sizes(session, request.table, only)?;
        let batches: Vec<&str> = sizes.keys().map(String::as_str).chain(this_batch).collect();
        Ok(Self { loads: Ledger::of(request.table).of_batches(session, &batches)?, sizes })
    }

    pub fn latest_load(&self, batch: &str) -> Option<&Load> {
        self.loads.iter().find(|load| load.batch_id == batch)
    }

    pub fn next_number(&self) -> u64 {
        self.loads.last().map_or(0, |load| load.number) + 1
    }

    /// The rows that the strategy would replace; under `append`, the batch's rows.
    pub fn rows(&self) -> u64 {
        self.sizes.values().sum()
    }

    pub fn admit(&self, session: &mut dyn Session, request: &Request<'_>, manifest: &StageManifest) -> Result<()> {
        if request.replay.is_none() || request.settings.strategy == Strategy::BatchReplace {
            self.refuse_older_attempt(manifest)?;
        }
        if request.replay.is_none() {
            self.refuse_lost_rows(request, manifest)?;
        }
        if request.settings.strategy == Strategy::TruncateInsert && !request.force {
            self.wait_for_silver(session, request)?;
        }
        Ok(())
    }

    pub fn warn_of_going_back(&self, request: &Request<'_>, manifest: &StageManifest) {
        let is_replaced =
            |load: &&Load| load.batch_id != request.batch.as_str() && self.sizes.contains_key(&load.batch_id);
        if let Some(later) = self.loads.iter().filter(is_replaced).find(|load| load.batch_order > manifest.batch_order)
        {
            tracing::warn!(
                "{} goes back in time: this batch replaces the later {}",
                request.table.label(),
                later.batch_id
            );
        }
    }

    fn refuse_older_attempt(&self, manifest: &StageManifest) -> Result<()> {
        let offered = (manifest.ingest_attempt.as_str(), manifest.attempt.as_str());
        match self.latest_load(manifest.batch_id.as_str()) {
            Some(load) if offered < (load.ingest_attempt.as_str(), load.stage_attempt.as_str()) => {
                let message = format!("attempt {} is older than {}, which has loaded", offered.1, load.stage_attempt);
                Err(Error::refused(message)
                    .with_remedy("the newer rows stand; to replace them, run the whole batch again"))
            }
            _ => Ok(()),
        }
    }

    fn refuse_lost_rows(&self, request: &Request<'_>, manifest: &StageManifest) -> Result<()> {
        let (settings, table, new) = (request.settings, request.table.label(), manifest.rows.staged);
        let old = if settings.strategy == Strategy::Append { 0 } else { self.rows() };
        if new == 0 {
            let newest = self.loads.last();
            let ends_snapshot = settings.feeds_snapshot
                && newest.is_some_and(|load| load.batch_rows > 0 && load.batch_order < manifest.batch_order);
            let effect = match (old, ends_snapshot) {
                _ if settings.allow_empty => return Ok(()),
                (0, false) => return Ok(()),
                (0, true) => format!("empty the silver snapshot of {table}"),
                _ => format!("remove {} from {table}", count(old, "row")),
            };
            let error = Error::refused(format!("the batch is empty, and loading it would {effect}"));
            return Err(error.with_remedy("check the source; if no rows is right, set `allow_empty: true`"));
        }
        let lost = old.saturating_sub(new) as f64;
        if old >= SHRINK_JUDGED_FROM && lost > old as f64 * settings.max_shrink && !request.force {
            let message = format!("the batch would replace {} of {table} by {}", count(old, "row"), count(new, "row"));
            let remedy = "check that the source sent everything; if it did, pass --force or raise `max_shrink`";
            return Err(Error::refused(message).with_remedy(remedy));
        }
        Ok(())
    }

    /// After a TRUNCATE, silver is the only table with the other batches' rows, so it must have them first.
    fn wait_for_silver(&self, session: &mut dyn Session, request: &Request<'_>) -> Result<()> {
        let others = self.sizes.keys().filter(|batch| *batch != request.batch.as_str());
        let numbered = others.map(|batch| (self.latest_load(batch).map_or(0, |load| load.number), batch));
        let Some((needed, batch)) = numbered.max() else { return Ok(()) };
        for reader in request.readers {
            if BuildLog::of(reader).through(session, request.table)? < needed.max(1) {
                let (table, reader) = (request.table.label(), reader.full_label());
                let message =
                    format!("truncating {table} would remove batch {batch}, which {reader} has not taken yet");
                let remedy = "run `medalist transform` first, or pass --force to let that batch go";
                return Err(Error::transient(message).with_remedy(remedy).without_retry());
            }
        }
        Ok(())
    }
}

/// Requires the warehouse to have loaded each part of the manifest whole, and nothing else.
pub fn check_counts(manifest: &StageManifest, copied: &[CopiedFile]) -> Result<()> {
    let mismatch = |detail: String| {
        Error::refused(format!("the load does not match what was staged, so it was rolled back: {detail}"))
            .with_remedy("check that the warehouse's stage points at the stage bucket, then run the batch again")
    };
    for part in &manifest.parts {
        let name = &part.stored.name;
        let file = copied.iter().find(|file| file.name == *name);
        let file = file.ok_or_else(|| mismatch(format!("COPY did not report {name}")))?;
        if file.problem.is_some() || (file.rows_parsed, file.rows_loaded) != (part.rows, part.rows) {
            let (parsed, loaded, problem) = (file.rows_parsed, file.rows_loaded, file.problem.as_deref().unwrap_or(""));
            let detail =
                format!("{name} has {}; COPY parsed {parsed} and loaded {loaded} {problem}", count(part.rows, "row"));
            return Err(mismatch(detail.trim_end().to_owned()));
        }
    }
    let loaded: u64 = copied.iter().map(|file| file.rows_loaded).sum();
    let rows = manifest.rows;
    if loaded != rows.staged || copied.len() != manifest.parts.len() || rows.read != rows.staged + rows.rejected {
        let (read, staged, rejected, files) = (rows.read, rows.staged, rows.rejected, copied.len());
        return Err(mismatch(format!(
            "read {read}, rejected {rejected}, staged {staged}, loaded {loaded} from {files} files"
        )));
    }
    Ok(())
}
