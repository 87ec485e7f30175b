//! Finding what a pipeline has in the lake, for the commands that look at all of its history.

use std::collections::BTreeMap;

use super::{
    PipelineFolder,
    layout::{self, RECEIPT},
};
use crate::{
    domain::{AttemptId, BatchId, Result},
    lake::manifest::{Receipt, StageManifest},
    storage::{Entry, Lake},
};

/// The objects in one batch's folder.
#[derive(Default)]
pub struct BatchObjects {
    /// Those beside the attempts.
    pub pointers: Vec<Entry>,
    pub attempts: BTreeMap<AttemptId, Vec<Entry>>,
}

impl<'a> PipelineFolder<'a> {
    /// The receipt of each batch's newest attempt that has loaded.
    pub fn receipts(&self) -> Result<Vec<Receipt>> {
        self.receipts_where(|_| true)
    }

    /// The same, reading only those of the batches that are wanted.
    pub fn receipts_where(&self, is_wanted: impl Fn(&BatchId) -> bool) -> Result<Vec<Receipt>> {
        let batches = self.ingest.folders(&self.key(""))?.into_iter().filter_map(|name| name.parse().ok());
        batches.filter(is_wanted).filter_map(|batch| self.receipt(&batch).transpose()).collect()
    }

    /// Whether an attempt has its receipt, and its batch one that is no older.
    pub fn has_receipt(&self, batch: &BatchId, attempt: &AttemptId) -> Result<bool> {
        let own = || layout::read::<Receipt>(self.ingest, &self.ingested(batch).attempt(attempt).key(RECEIPT));
        Ok(self.receipt(batch)?.is_some_and(|newest| newest.ingest_attempt >= *attempt) && own()?.is_some())
    }

    /// The receipt of every attempt of a batch that has loaded.
    pub fn receipts_of(&self, batch: &BatchId) -> Result<Vec<Receipt>> {
        let names = self.ingest.folders(&self.key(batch.as_str()))?.into_iter();
        let key = |attempt| self.ingested(batch).attempt(&attempt).key(RECEIPT);
        let keys = names.filter_map(|name| AttemptId::try_from(name).ok()).map(key);
        keys.filter_map(|key| layout::read(self.ingest, &key).transpose()).collect()
    }

    /// This, and the folder that the pipeline staged to before it gained or lost a position.
    pub fn with_either_refresh(self) -> [Self; 2] {
        [self, Self { is_incremental: !self.is_incremental, ..self }]
    }

    /// A stage attempt's manifest, and the folder that has it.
    pub fn find_stage(self, batch: &BatchId, attempt: &AttemptId) -> Result<Option<(Self, StageManifest)>> {
        let found =
            |folder: Self| folder.staged(batch).manifest(attempt).map(|found| Some((folder, found?))).transpose();
        self.with_either_refresh().into_iter().find_map(found).transpose()
    }

    pub fn ingest_objects(&self) -> Result<BTreeMap<String, BatchObjects>> {
        by_batch(self.ingest, &self.key(""))
    }

    pub fn stage_objects(&self) -> Result<BTreeMap<String, BatchObjects>> {
        by_batch(self.stage, &self.key(&format!("{}/", self.refresh())))
    }
}

/// Whatever is not laid out as a batch is somebody else's, and is left out.
fn by_batch(lake: &dyn Lake, folder: &str) -> Result<BTreeMap<String, BatchObjects>> {
    let mut batches = BTreeMap::<String, BatchObjects>::new();
    for entry in lake.list(folder)? {
        let path = entry.key.strip_prefix(folder).unwrap_or_default().to_owned();
        let Some((batch, rest)) = path.split_once('/').filter(|(batch, _)| batch.parse::<BatchId>().is_ok()) else {
            continue;
        };
        let objects = batches.entry(batch.to_owned()).or_default();
        match rest.split_once('/').map(|(attempt, _)| AttemptId::try_from(attempt.to_owned())) {
            Some(Ok(attempt)) => objects.attempts.entry(attempt).or_default().push(entry),
            None if PipelineFolder::RESERVED_NAMES.contains(&rest) => objects.pointers.push(entry),
            _ => {}
        }
    }
    Ok(batches)
}
