//! What lakes across a network share: time limits, and updates by conditional writes.

use std::{fmt::Display, time::Duration};

use bytes::Bytes;

use super::Change;
use crate::domain::{Error, Result};

/// How long a store may stay silent when it has little to do.
pub const PATIENCE: Duration = Duration::from_secs(30);
const SLOWEST_BYTES_PER_SECOND: u64 = 32 << 10;
const LONGEST_REQUEST: Duration = Duration::from_mins(30);
/// A lost race means that another writer won, so only a broken server uses these up.
const MOST_LOST_RACES: u32 = 100;

/// For a request that moves `bytes`.
pub fn time_limit(bytes: u64) -> Duration {
    (PATIENCE + Duration::from_secs(bytes / SLOWEST_BYTES_PER_SECOND)).min(LONGEST_REQUEST)
}

pub fn changed(url: &impl Display) -> Error {
    Error::transient(format!("{url} was replaced or deleted while it was being read"))
        .with_remedy("run the same command again once its writer has finished")
}

/// `read` gives the object's content and ETag. `replace` writes if the object still has that ETag, or still does not
/// exist, and says whether it did.
pub fn update(
    url: &impl Display,
    change: &mut Change<'_>,
    read: impl Fn() -> Result<Option<(Vec<u8>, String)>>,
    replace: impl Fn(&Bytes, Option<String>) -> Result<bool>,
) -> Result<()> {
    for _ in 0..MOST_LOST_RACES {
        let (current, etag) = read()?.unzip();
        let Some(content) = change(current.as_deref())? else { return Ok(()) };
        if replace(&content.into(), etag)? {
            return Ok(());
        }
        std::thread::sleep(Duration::from_millis(fastrand::u64(..50)));
    }
    Err(Error::transient(format!("cannot write {url}: other writers keep changing it")))
}
