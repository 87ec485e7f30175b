//! The JSON documents in the lake. Later releases must open these, so a field is only ever added, with a default.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{
    domain::{AttemptId, BatchId, Checksum, Ident, RecordSet, RunId, Window, naming::METADATA},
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

/// Where the rows are in an API's reply. It is kept with the file, so that ingest alone can be staged again.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Reading {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub format: Option<ReplyFormat>,
    /// The dotted path of the records in a JSON reply; `None` for the reply itself. An absent or null one is no rows,
    /// since the source has judged that already.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub records: Option<String>,
    /// Each record is the object under this key of its wrapper.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unwrap: Option<String>,
    /// An object with only this key, holding a list, stands for the list: for NULL if it is empty, and for its value
    /// if it has one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub collapse: Option<String>,
    /// Keys at any depth, or CSV headings, that are the protocol's and not the record's.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub drop: Vec<String>,
    /// Source names and values that every row gets, such as its parent's id.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub add: BTreeMap<String, String>,
    /// How many rows the source counted. Staging must find as many.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rows: Option<u64>,
    /// Those of them that an earlier batch has landed. Staging passes over them, and does not count them as read.
    #[serde(skip_serializing_if = "RecordSet::is_empty")]
    pub omit: RecordSet,
}

impl Reading {
    /// A JSON reply with `rows` records at the dotted path `records`, which is empty for the reply itself.
    pub fn json(records: &str, rows: u64) -> Self {
        let records = (!records.is_empty()).then(|| records.to_owned());
        Self { format: Some(ReplyFormat::Json), records, rows: Some(rows), ..Self::default() }
    }

    pub fn is_plain(&self) -> bool {
        *self == Self::default()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ReplyFormat {
    /// Comma-separated UTF-8 with a header, or nothing but white space.
    Csv,
    JsonLines,
    /// One document. Its records are an array of objects, or one object.
    Json,
    /// One JSON document whose records are arrays of cells, the first being the header. They may be ragged.
    Grid,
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

/// How a file was saved, as detected or configured.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Detected {
    pub origin: String,
    /// What the table was unpacked from, from the outside in: `zip`, `xlsx` and so on. The rest describes the result.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub containers: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sheet: Option<String>,
    pub format: ReplyFormat,
    pub encoding: String,
    pub encoding_is_guess: bool,
    pub delimiter: Option<char>,
    /// The header's line, from 1.
    pub header_row: Option<u64>,
    /// Titles, blank rows, repeats of the header and the footer of delimited text.
    pub skipped_lines: u64,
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

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StagedColumn {
    pub name: Ident,
    /// Each spelling that the batch's files gave it.
    pub source_names: Vec<String>,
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
