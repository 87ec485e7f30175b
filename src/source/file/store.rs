//! What every place that holds files can do.

use std::io::Read;

use jiff::Timestamp;

use crate::{
    domain::Result,
    lake::{Attempt, manifest::StoredFile},
};

/// The files that one path or glob matches.
pub trait Store {
    /// In name order. A folder that is not there yet has none.
    fn list(&mut self) -> Result<Vec<Listed>>;

    /// Streams a file. A stream that is cut off must fail, never just end.
    fn open(&mut self, file: &Listed) -> Result<Box<dyn Read + '_>>;

    fn copy(&mut self, file: &Listed, into: &Attempt<'_>, name: &str) -> Result<StoredFile> {
        into.store(name, self.open(file)?, &file.origin)
    }

    fn writing(&self) -> Writing {
        Writing::Hidden
    }

    /// Asked after a file was read, of a store whose reads are not pinned to the listed version.
    fn has_changed(&mut self, _file: &Listed) -> Result<bool> {
        Ok(false)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Listed {
    /// Below the folder in front of the first wildcard.
    pub relative: String,
    /// The whole path or URL, with no secret in it.
    pub origin: String,
    pub size: Option<u64>,
    pub modified: Option<Timestamp>,
    /// Changes whenever the content may have, as an ETag does. With none, only the content can tell.
    pub version: Option<String>,
}

/// What a reader sees of a file that is still being written.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Writing {
    /// Nothing, as in a bucket.
    Hidden,
    /// Its start, dated by this machine's clock.
    Visible,
    /// Its start, dated by a clock that may be wrong.
    VisibleElsewhere,
}
