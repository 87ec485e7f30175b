//! Removing the records of runs that are past `retention.runs`, from ingest and from OPS.RUNS.

use jiff::Timestamp;

use super::{Options, Removal};
use crate::{domain::Result, engine::Site, project::Client, target::ops::runs::Runs};

/// The failures that stand are kept elsewhere, and stay.
pub fn prune(site: &Site<'_>, client: &Client, options: &Options) -> Result<Option<Removal>> {
    let first_kept = client.retention_of_runs.and_then(|kept| Timestamp::now().checked_sub(kept).ok());
    let Some(first_kept) = first_kept.filter(|time| *time > Timestamp::UNIX_EPOCH) else { return Ok(None) };
    let (log, table) = (site.run_log(client)?, Runs::of(&client.database));
    let records = log.before(first_kept)?;
    // The lake goes first, so that no other run can copy one of them afterwards.
    records.iter().filter(|_| options.removes).try_for_each(|record| log.ingest.delete(&record.key))?;
    let rows = match site.capabilities().has_runs_table {
        true => site.in_session(client, |session| table.prune(session, first_kept, options.removes))?,
        false => 0,
    };
    Ok((rows > 0 || !records.is_empty()).then(|| Removal {
        client: client.name.clone(),
        pipeline: String::new(),
        layer: "runs",
        batch_id: format!("before {}", first_kept.strftime("%Y-%m-%d")),
        attempt: None,
        rows: Some(rows),
        objects: Some(records.len() as u64),
        bytes: Some(records.iter().map(|record| record.size).sum()),
        kept: None,
    }))
}
