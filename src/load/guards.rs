//! The reasons to refuse a load.

use super::{Request, Strategy, found::Found};
use crate::{
    domain::{Error, Result, wording::count},
    lake::manifest::StageManifest,
    target::{
        Session,
        ops::{builds::BuildLog, loads::Load},
    },
};

/// Below this, a batch's size says too little for `max_shrink` to judge it.
const SHRINK_JUDGED_FROM: u64 = 1000;

pub fn admit(found: &Found, session: &mut dyn Session, request: &Request<'_>, manifest: &StageManifest) -> Result<()> {
    let strategy = request.settings.strategy;
    match request.replay {
        None => {
            refuse_older_attempt(found, manifest)?;
            refuse_lost_rows(found, request, manifest)?;
        }
        Some(_) if strategy == Strategy::BatchReplace => refuse_older_attempt(found, manifest)?,
        // Under the other strategies a replay goes through a batch's earlier attempts too.
        Some(_) => {}
    }
    if strategy == Strategy::TruncateInsert && !request.force {
        refuse_untaken_batch(found, session, request)?;
    }
    Ok(())
}

pub fn warn_of_going_back(found: &Found, request: &Request<'_>, manifest: &StageManifest) {
    let is_replaced =
        |load: &&Load| load.batch_id != request.batch.as_str() && found.sizes.contains_key(&load.batch_id);
    let later = found.loads.iter().filter(is_replaced).find(|load| load.batch_order > manifest.batch_order);
    if let (Some(later), None) = (later, request.replay) {
        tracing::warn!("{} goes back in time: this batch replaces the later {}", request.table.label(), later.batch_id);
    }
}

/// No later batch reads the rows behind a watermark, so those that a rerun no longer finds are gone from bronze.
pub fn warn_of_purged_rows(found: &Found, request: &Request<'_>, manifest: &StageManifest) {
    let has_watermark = manifest.position.as_ref().is_some_and(|position| position.stretch().is_some());
    let is_rerun = has_watermark && request.replay.is_none() && request.settings.strategy == Strategy::BatchReplace;
    if let (true, fewer @ 1..) = (is_rerun, found.rows().saturating_sub(manifest.rows.staged)) {
        tracing::warn!(
            "the source now gives {} fewer for this batch, and only ingest keeps those; \
             if it purges what has been read, set `strategy: append`",
            count(fewer, "row")
        );
    }
}

fn refuse_older_attempt(found: &Found, manifest: &StageManifest) -> Result<()> {
    let offered = (manifest.ingest_attempt.as_str(), manifest.attempt.as_str());
    match found.latest_load(manifest.batch_id.as_str()) {
        Some(load) if offered < (load.ingest_attempt.as_str(), load.stage_attempt.as_str()) => {
            let message = format!("attempt {} is older than {}, which has loaded", offered.1, load.stage_attempt);
            Err(Error::refused(message).with_remedy("the newer rows stand; to replace them, run the whole batch again"))
        }
        _ => Ok(()),
    }
}

fn refuse_lost_rows(found: &Found, request: &Request<'_>, manifest: &StageManifest) -> Result<()> {
    let (settings, table, new) = (request.settings, request.table.label(), manifest.rows.staged);
    let old = if settings.strategy == Strategy::Append { 0 } else { found.rows() };
    if new == 0 {
        let newest = found.loads.last();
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
fn refuse_untaken_batch(found: &Found, session: &mut dyn Session, request: &Request<'_>) -> Result<()> {
    let others = found.sizes.keys().filter(|batch| *batch != request.batch.as_str());
    let numbered = others.map(|batch| (found.latest_load(batch).map_or(0, |load| load.number), batch));
    let Some((needed, batch)) = numbered.max() else { return Ok(()) };
    for reader in request.readers {
        if BuildLog::of(reader).through(session, request.table)? < needed.max(1) {
            let (table, reader) = (request.table.label(), reader.full_label());
            let message = format!("truncating {table} would remove batch {batch}, which {reader} has not taken yet");
            let remedy = "run `medalist transform` first, or pass --force to let that batch go";
            return Err(Error::transient(message).with_remedy(remedy).without_retry());
        }
    }
    Ok(())
}
