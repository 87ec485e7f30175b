//! Telling finished files from those that are still being written.

use std::time::Duration;

use jiff::Timestamp;

use super::{Listed, Matched};
use crate::{domain::Result, runtime::sleep, storage::Writing};

/// A file that needs longer to settle is left for a later run.
const LONGEST_WAIT: Duration = Duration::from_secs(10);
/// What upload tools call a file until it is whole.
const UNFINISHED: [&str; 5] = [".part", ".partial", ".filepart", ".crdownload", ".tmp"];

pub fn has_unfinished_name(file: &Listed) -> bool {
    UNFINISHED.iter().any(|ending| file.relative.to_lowercase().ends_with(ending))
}

/// Those of `files` that have not changed for `quiet`.
pub fn settled(store: &Matched, mut files: Vec<Listed>, quiet: Duration) -> Result<Vec<Listed>> {
    let (writing, now) = (store.writing(), Timestamp::now());
    if writing == Writing::Hidden || files.is_empty() {
        return Ok(files);
    }
    let left = |file: &Listed| {
        let age = file.modified.and_then(|time| now.duration_since(time).try_into().ok());
        quiet.saturating_sub(age.unwrap_or_default())
    };
    let least = if writing == Writing::VisibleElsewhere { quiet.min(LONGEST_WAIT) } else { Duration::ZERO };
    let wait = files.iter().map(left).filter(|left| *left <= LONGEST_WAIT).fold(least, Duration::max);
    let later = if wait.is_zero() { None } else { Some(list_after(store, wait)?) };
    files.retain(|file| {
        let is_same = |later: &Vec<Listed>| {
            let found = later.binary_search_by(|other| other.relative.cmp(&file.relative));
            found.is_ok_and(|index| later.get(index) == Some(file))
        };
        let is_settled = left(file) <= wait && later.as_ref().is_none_or(is_same);
        if !is_settled {
            tracing::info!("{} is still being written, so it waits", file.origin);
        }
        is_settled
    });
    Ok(files)
}

fn list_after(store: &Matched, wait: Duration) -> Result<Vec<Listed>> {
    sleep(wait)?;
    let mut listed = store.list()?;
    listed.sort_by(|a, b| a.relative.cmp(&b.relative));
    Ok(listed)
}
