//! Where a pipeline's batches, attempts, manifests and receipts stand in the two lakes.

use std::{io::Read, marker::PhantomData};

use serde::{Serialize, de::DeserializeOwned};

use super::Attempt;
use crate::{
    domain::{AttemptId, BatchId, Error, Reason, Result, Slug},
    lake::manifest::{FORMAT_VERSION, IngestManifest, Receipt, StageManifest},
    runtime::activity::Meter,
    storage::Lake,
};

const MANIFEST: &str = "manifest.json";
pub(super) const RECEIPT: &str = "receipt.json";
/// No batch id starts with `_`, so this cannot clash with a batch's folder.
const LATEST_RECEIPT: &str = "_latest_receipt.json";

/// One pipeline's part of the ingest and stage lakes.
#[derive(Clone, Copy)]
pub struct PipelineFolder<'a> {
    pub ingest: &'a dyn Lake,
    pub stage: &'a dyn Lake,
    pub domain: &'a Slug,
    pub pipeline: &'a Slug,
    /// Its source remembers its position.
    pub is_incremental: bool,
}

impl<'a> PipelineFolder<'a> {
    /// Names in an attempt's folder that a received file may not take.
    pub const RESERVED_NAMES: [&'static str; 2] = [MANIFEST, RECEIPT];

    pub fn ingested(&self, batch: &BatchId) -> BatchFolder<'a, IngestManifest> {
        BatchFolder { lake: self.ingest, prefix: self.key(&format!("{batch}/")), manifest: PhantomData }
    }

    pub fn staged(&self, batch: &BatchId) -> BatchFolder<'a, StageManifest> {
        let refresh = self.refresh();
        BatchFolder { lake: self.stage, prefix: self.key(&format!("{refresh}/{batch}/")), manifest: PhantomData }
    }

    pub fn write_receipt(&self, receipt: &Receipt) -> Result<()> {
        let batch = self.ingested(&receipt.batch_id);
        for key in [batch.attempt(&receipt.ingest_attempt).key(RECEIPT), format!("{}{RECEIPT}", batch.prefix)] {
            advance(self.ingest, &key, receipt, |receipt| (receipt.ingest_attempt.clone(), receipt.loaded_at))?;
        }
        advance(self.ingest, &self.key(LATEST_RECEIPT), receipt, |receipt| (receipt.reached(), receipt.loaded_at))
    }

    /// The manifest of the batch's newest attempt that has loaded.
    pub fn last_loaded(&self, batch: &BatchId) -> Result<Option<IngestManifest>> {
        self.receipt(batch)?.map_or(Ok(None), |receipt| self.ingested(batch).manifest(&receipt.ingest_attempt))
    }

    /// The receipt of that attempt.
    pub fn receipt(&self, batch: &BatchId) -> Result<Option<Receipt>> {
        read(self.ingest, &format!("{}{RECEIPT}", self.ingested(batch).prefix))
    }

    /// The receipt of the last batch, in batch order, that has loaded.
    pub fn latest_receipt(&self) -> Result<Option<Receipt>> {
        read(self.ingest, &self.key(LATEST_RECEIPT))
    }

    pub(super) fn refresh(&self) -> &'static str {
        if self.is_incremental { "incremental" } else { "full_refresh" }
    }

    pub(super) fn key(&self, rest: &str) -> String {
        format!("{}/{}/{rest}", self.domain, self.pipeline)
    }
}

pub trait Manifest: Serialize + DeserializeOwned {
    fn attempt(&self) -> &AttemptId;
}

impl Manifest for IngestManifest {
    fn attempt(&self) -> &AttemptId {
        &self.attempt
    }
}

impl Manifest for StageManifest {
    fn attempt(&self) -> &AttemptId {
        &self.attempt
    }
}

/// One batch's folder in one lake.
pub struct BatchFolder<'a, M> {
    lake: &'a dyn Lake,
    prefix: String,
    manifest: PhantomData<M>,
}

impl<'a, M: Manifest> BatchFolder<'a, M> {
    pub fn url(&self) -> String {
        self.lake.url(&self.prefix)
    }

    /// The manifest of the newest attempt that finished.
    pub fn newest(&self) -> Result<Option<M>> {
        read(self.lake, &format!("{}{MANIFEST}", self.prefix))
    }

    pub fn manifest(&self, attempt: &AttemptId) -> Result<Option<M>> {
        read(self.lake, &self.attempt(attempt).key(MANIFEST))
    }

    pub fn attempt(&self, id: &AttemptId) -> Attempt<'a> {
        Attempt { lake: self.lake, id: id.clone(), prefix: format!("{}{id}/", self.prefix), meter: Meter::current() }
    }

    /// Finishes an attempt whose files are all written. The batch points to it unless a newer one finished first.
    pub fn publish(&self, manifest: &M) -> Result<()> {
        let order = |manifest: &M| manifest.attempt().clone();
        advance(self.lake, &self.attempt(manifest.attempt()).key(MANIFEST), manifest, order)?;
        advance(self.lake, &format!("{}{MANIFEST}", self.prefix), manifest, order)
    }
}

pub(super) fn read<T: DeserializeOwned>(lake: &dyn Lake, key: &str) -> Result<Option<T>> {
    let Some(mut source) = lake.open(key)? else { return Ok(None) };
    let mut bytes = Vec::new();
    source.read_to_end(&mut bytes).map_err(|cause| Error::io(format_args!("read {}", lake.url(key)), cause))?;
    decode(&bytes, &lake.url(key)).map(Some)
}

/// Writes `document` at `key`, unless what is there comes no earlier in `order`.
fn advance<T, O>(lake: &dyn Lake, key: &str, document: &T, order: impl Fn(&T) -> O) -> Result<()>
where
    T: Serialize + DeserializeOwned,
    O: Ord,
{
    let content = encode(document)?;
    lake.update(key, &mut |current| {
        let current = current.map(|bytes| decode::<T>(bytes, &lake.url(key))).transpose()?;
        Ok(current.is_none_or(|current| order(&current) < order(document)).then(|| content.clone()))
    })
}

pub(super) fn encode(document: &impl Serialize) -> Result<Vec<u8>> {
    let text = serde_json::to_string_pretty(document).map_err(|cause| Error::other(cause.to_string()))?;
    Ok((text + "\n").into_bytes())
}

pub(super) fn decode<T: DeserializeOwned>(bytes: &[u8], url: &str) -> Result<T> {
    #[derive(serde::Deserialize)]
    struct Versioned {
        format_version: u32,
    }
    let damaged = |cause: serde_json::Error| {
        Error::other(format!("{url} is damaged: {cause}"))
            .because(Reason::Damaged)
            .with_remedy("remove that file and run the batch again")
    };
    let Versioned { format_version } = serde_json::from_slice(bytes).map_err(damaged)?;
    if format_version > FORMAT_VERSION {
        let message =
            format!("{url} has format version {format_version}, and this release reads up to {FORMAT_VERSION}");
        return Err(Error::config(message).with_remedy("upgrade medalist on this machine"));
    }
    serde_json::from_slice(bytes).map_err(damaged)
}
