//! Finding what a pipeline has in the lake, for the commands that look at all of its history.

use std::collections::BTreeMap;

use super::{BatchFolder, PipelineFolder, manifest::StageManifest};
use crate::{
    domain::{AttemptId, BatchId, Result},
    history::Delivery,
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
    /// This, and the folder that the pipeline staged to before it gained or lost a position.
    pub fn with_either_refresh(self) -> [Self; 2] {
        [self, Self { is_incremental: !self.is_incremental, ..self }]
    }

    /// The stage from which a delivery last loaded, if its manifest is there.
    pub fn stage_of(self, delivery: &'a Delivery) -> Result<Option<(BatchFolder<'a, StageManifest>, StageManifest)>> {
        let found = |folder: Self| {
            let batch = folder.staged(delivery.batch());
            batch.manifest(&delivery.staged.stage_attempt).map(|found| Some((batch, found?))).transpose()
        };
        self.of(delivery).with_either_refresh().into_iter().find_map(found).transpose()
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
