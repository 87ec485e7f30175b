//! The JSON documents in the lake. Later releases must open these, so a field is only ever added, with a default.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub use crate::format::{Detected, Reading, ReplyFormat, StagedColumn};
use crate::{
    domain::{AttemptId, BatchId, Checksum, Ident, RunId, Window, naming::METADATA},
    history::position::Position,
};

pub const FORMAT_VERSION: u32 = 1;

/// A file of an attempt.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StoredFile {
    /// Relative to the attempt's folder.
    pub name: String,
    pub size: u64,
    pub checksum: Checksum,
}

/// What one extract received.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct IngestManifest {
    pub format_version: u32,
    pub batch_id: BatchId,
    pub attempt: AttemptId,
    pub run_id: RunId,
    /// The files are the pipeline's sample, not its source's.
    pub sample: bool,
    pub extracted_at: Timestamp,
    pub window: Option<Window>,
    /// The batch's place among the others: the window's end, or when it was first extracted.
    pub batch_order: Timestamp,
    pub files: Vec<IngestFile>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub position: Option<Position>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct IngestFile {
    #[serde(flatten)]
    pub stored: StoredFile,
    /// Where it came from, as the user would recognise it.
    pub origin: String,
    #[serde(default, skip_serializing_if = "Reading::is_plain")]
    pub reading: Reading,
    /// The source's own mark of this content, such as an ETag.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
}

impl IngestFile {
    /// A file whose content says how to read it.
    pub fn plain(stored: StoredFile, origin: impl Into<String>) -> Self {
        Self { stored, origin: origin.into(), reading: Reading::default(), version: None }
    }
}

/// What one staging made of an ingest attempt.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StageManifest {
    pub format_version: u32,
    pub batch_id: BatchId,
    pub attempt: AttemptId,
    pub ingest_attempt: AttemptId,
    pub run_id: RunId,
    /// Every row's DATE_TO_WAREHOUSE.
    pub staged_at: Timestamp,
    pub window: Option<Window>,
    pub batch_order: Timestamp,
    pub rows: RowCounts,
    /// Equal for two batches with the same multiset of RECORD_HASH: the hashes' sum modulo 2^256, as big-endian hex.
    pub content_digest: String,
    /// The source columns of every part, in order. The metadata columns follow them.
    pub columns: Vec<StagedColumn>,
    pub compression: Compression,
    /// Empty when no row was staged.
    pub parts: Vec<Part>,
    pub rejects: Option<StoredFile>,
    /// How each file was read. API replies are left out, since ingest says how to read them.
    #[serde(default)]
    pub files: Vec<Detected>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub position: Option<Position>,
}

impl StageManifest {
    /// The header of every part.
    pub fn header(&self) -> Vec<Ident> {
        self.columns.iter().map(|column| column.name.clone()).chain(METADATA.map(Ident::exact)).collect()
    }
}

/// `read` is `staged` plus `rejected`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct RowCounts {
    pub read: u64,
    pub staged: u64,
    pub rejected: u64,
    /// Staged rows that were short and got NULLs.
    pub padded: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Part {
    #[serde(flatten)]
    pub stored: StoredFile,
    pub rows: u64,
    /// No line is longer than this many bytes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub line_bound: Option<usize>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Compression {
    #[default]
    Zstd,
    Gzip,
}

impl Compression {
    pub fn part_name(self, number: usize) -> String {
        format!("part-{number:05}.csv.{}", if self == Self::Zstd { "zst" } else { "gz" })
    }
}

/// Written to ingest after COMMIT: this attempt reached bronze.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Receipt {
    pub format_version: u32,
    pub batch_id: BatchId,
    pub batch_order: Timestamp,
    pub ingest_attempt: AttemptId,
    pub stage_attempt: AttemptId,
    /// The load's number in OPS.LOADS, which orders the receipts of one table.
    pub load_number: u64,
    pub loaded_at: Timestamp,
    /// The staging's run and time, so that a rebuild can give the rows their original metadata.
    pub stage_run_id: RunId,
    pub staged_at: Timestamp,
    pub rows: u64,
    pub content_digest: String,
    #[serde(default)]
    pub strategy: Option<String>,
}

impl Receipt {
    /// Its place in batch order, and when it loaded, as exactly as the ledger has that.
    pub fn age(&self) -> (Timestamp, Timestamp) {
        let cut = |time: Timestamp| Timestamp::from_microsecond(time.as_microsecond()).unwrap_or(time);
        (cut(self.batch_order), cut(self.loaded_at))
    }

    /// How far the pipeline had got. A batch dated in the future, as by a typing slip, counts from when it loaded.
    pub fn reached(&self) -> Timestamp {
        self.batch_order.min(self.loaded_at)
    }
}
