//! Pruning the two lakes.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::{Pruner, Removal};
use crate::{
    domain::{AttemptId, BatchId, Error, Result},
    lake::{BatchObjects, PipelineFolder, notes::Pruned},
    storage::{Entry, Lake},
    target::ops::{self, holdings::Holding, loads::Load},
};

type Batches = BTreeMap<String, BatchObjects>;

impl Pruner<'_> {
    pub(super) fn prune_objects(&self, loads: &[Load], removals: &mut Vec<Removal>) -> Result<()> {
        self.prune_ingest(loads, removals)?;
        self.folder.with_either_refresh().into_iter().try_for_each(|folder| self.prune_stage(folder, removals))
    }

    /// Manifests and receipts stay, so that a replay still restores the ledger and the source's position.
    fn prune_ingest(&self, loads: &[Load], removals: &mut Vec<Removal>) -> Result<()> {
        let (lake, batches) = (self.folder.ingest, self.folder.ingest_objects()?);
        let loaded: HashSet<&str> = loads.iter().map(|load| load.ingest_attempt.as_str()).collect();
        let has_loaded = |id: &AttemptId, entries: &[Entry]| {
            loaded.contains(id.as_str())
                || entries.iter().any(|entry| entry.key.ends_with(&format!("{id}/receipt.json")))
        };
        let newest = |batch: &BatchId| Ok(self.folder.ingested(batch).newest()?.map(|manifest| manifest.attempt));
        self.clear_abandoned("ingest", lake, &batches, has_loaded, newest, removals)?;

        let table = &self.pipeline.table;
        let in_bronze = match self.lacks_silver().and(self.pipeline.retention.ingest) {
            Some(_) => self.job.in_session(self.client, |session| ops::batch_sizes_if_any(session, table))?,
            None => HashMap::new(),
        };
        for (holding, kept) in self.expired(self.pipeline.retention.ingest) {
            let load = holding.latest;
            let Some(objects) = batches.get(&load.batch_id) else { continue };
            // An attempt newer than the one that loaded is data that nothing has taken.
            let taken = objects
                .attempts
                .iter()
                .filter(|(id, entries)| id.as_str() <= &*load.ingest_attempt && has_loaded(id, entries));
            let files = taken.flat_map(|(id, entries)| entries.iter().filter(move |entry| !is_bookkeeping(id, entry)));
            let kept = kept.or_else(|| {
                self.lacks_silver().filter(|_| in_bronze.get(&load.batch_id).copied().unwrap_or(0) != holding.rows())
            });
            let note = || self.folder.change_note(|pruned: &mut Pruned| pruned.ingest.reach(load.age()));
            self.remove(lake, files.collect(), self.removal("ingest", &load.batch_id, kept), note, removals)?;
        }
        Ok(())
    }

    fn prune_stage(&self, folder: PipelineFolder<'_>, removals: &mut Vec<Removal>) -> Result<()> {
        let batches = folder.stage_objects()?;
        let in_bronze = self.holdings.iter().flat_map(Holding::loads);
        let in_use: HashSet<&str> = in_bronze.map(|load| load.stage_attempt.as_str()).collect();
        let newest = |batch: &BatchId| Ok(folder.staged(batch).newest()?.map(|manifest| manifest.attempt));
        self.clear_abandoned("stage", folder.stage, &batches, |id, _| in_use.contains(id.as_str()), newest, removals)?;

        for (holding, kept) in self.expired(self.pipeline.retention.stage) {
            let load = holding.latest;
            let Some(objects) = batches.get(&load.batch_id) else { continue };
            let is_restaged = objects.attempts.keys().any(|id| id.as_str() > &*load.stage_attempt);
            let loaded =
                objects.attempts.iter().filter(|(id, _)| in_use.contains(id.as_str())).flat_map(|(_, entries)| entries);
            // The pointer goes first, so that no load can find half a stage.
            let entries = objects.pointers.iter().filter(|_| !is_restaged).chain(loaded);
            let note = || folder.change_note(|pruned: &mut Pruned| pruned.stage.reach(load.age()));
            self.remove(folder.stage, entries.collect(), self.removal("stage", &load.batch_id, kept), note, removals)?;
        }
        Ok(())
    }

    /// Removes the attempts that are old, not in use, and not their batch's newest finished one.
    fn clear_abandoned(
        &self,
        layer: &'static str,
        lake: &dyn Lake,
        batches: &Batches,
        is_in_use: impl Fn(&AttemptId, &[Entry]) -> bool,
        newest: impl Fn(&BatchId) -> Result<Option<AttemptId>>,
        removals: &mut Vec<Removal>,
    ) -> Result<()> {
        for (batch, objects) in batches {
            for (id, entries) in objects.attempts.iter().filter(|(id, entries)| !is_in_use(id, entries)) {
                let last_write = entries.iter().filter_map(|entry| entry.modified).max().unwrap_or(self.now);
                let is_old = self.now.duration_since(last_write) >= self.options.abandoned_after;
                if is_old && newest(&batch.parse().map_err(Error::other)?)?.as_ref() != Some(id) {
                    let removal = Removal { attempt: Some(id.to_string()), ..self.removal(layer, batch, None) };
                    self.remove(lake, entries.iter().collect(), removal, || Ok(()), removals)?;
                }
            }
        }
        Ok(())
    }

    fn remove(
        &self,
        lake: &dyn Lake,
        entries: Vec<&Entry>,
        removal: Removal,
        note: impl FnOnce() -> Result<()>,
        removals: &mut Vec<Removal>,
    ) -> Result<()> {
        if entries.is_empty() {
            return Ok(());
        }
        if self.options.removes && removal.kept.is_none() {
            note()?;
            entries.iter().try_for_each(|entry| lake.delete(&entry.key))?;
        }
        let bytes = entries.iter().map(|entry| entry.size).sum();
        removals.push(Removal { objects: Some(entries.len() as u64), bytes: Some(bytes), ..removal });
        Ok(())
    }
}

fn is_bookkeeping(attempt: &AttemptId, entry: &Entry) -> bool {
    PipelineFolder::RESERVED_NAMES.iter().any(|name| entry.key.ends_with(&format!("{attempt}/{name}")))
}
