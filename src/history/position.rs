//! How far a source has been read. Manifests and the ledger hold these as JSON, so a field is only ever added.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Mark;
use crate::domain::Checksum;

/// What one extract read. It counts once the load that carries it has committed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Position {
    /// How many resets came before it.
    pub epoch: u64,
    /// The commit whose cursor it went on from, or 0.
    #[serde(default)]
    pub after: u64,
    pub read_at: Timestamp,
    #[serde(flatten)]
    pub progress: Progress,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Progress {
    Watermark(Stretch),
    /// Those of this delivery alone.
    Files(Vec<SeenFile>),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stretch {
    pub column: String,
    /// Earlier loads hold the rows before `start`. Otherwise it is where the user chose to begin.
    pub continues: bool,
    pub start: Checkpoint,
    /// The lowest value that it read: `start`, less the overlap.
    pub bound: Option<Mark>,
    /// The table, query or endpoint.
    pub origin: String,
    /// In the ledger, the furthest that any batch has come.
    pub end: Checkpoint,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Checkpoint {
    pub mark: Option<Mark>,
    /// Digests of loaded rows that the next read will meet again, and may leave out.
    pub rows: Vec<String>,
}

impl Checkpoint {
    pub fn rank(&self) -> Option<i128> {
        self.mark.map(Mark::rank)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SeenFile {
    pub origin: String,
    /// Changes whenever the content may have.
    pub version: Option<String>,
    /// Counts this origin's contents from 1, so that one which comes back is told from its first landing.
    pub revision: u64,
    pub size: u64,
    pub checksum: Checksum,
    /// False for a new version with the content of the last, which is noted so that it is not read again.
    pub landed: bool,
}

impl Position {
    pub fn has_late_rows(&self) -> bool {
        false
    }

    pub fn stretch(&self) -> Option<&Stretch> {
        match &self.progress {
            Progress::Watermark(stretch) => Some(stretch),
            Progress::Files(_) => None,
        }
    }
}
