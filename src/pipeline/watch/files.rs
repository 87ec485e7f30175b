//! Finding the batches whose files have appeared or changed.

use jiff::{SignedDuration, Timestamp};

use super::Watcher;
use crate::{
    domain::{BatchId, Error, Result, manifest::IngestManifest},
    extract::{FileSource, Listed, Source},
    pipeline::{Job, state},
};

/// How late a dated file may be. After an outage the search goes back to the last load, however long ago.
const LATE: SignedDuration = SignedDuration::from_hours(7 * 24);
/// Each costs a listing at every poll, so short windows look back less far.
const LATE_WINDOWS: i32 = 48;

impl Watcher<'_> {
    /// The batches to look at, oldest first, and whether their path tells them apart.
    pub(super) fn candidates(
        &self,
        job: &Job<'_>,
        source: &FileSource,
        now: Timestamp,
    ) -> Result<(Vec<BatchId>, bool)> {
        let (schedule, newest) = (&self.pipeline.schedule, job.batch_of(self.pipeline, now)?);
        let is_dated = !source.shows_only_present(&job.extract_request(self.pipeline, &newest)?)?;
        let Some(window) = schedule.window(&newest)?.filter(|_| is_dated && job.request.batch.is_none()) else {
            return Ok((vec![newest], is_dated));
        };
        let late = window.end.saturating_sub(LATE.min(schedule.every.saturating_mul(LATE_WINDOWS)));
        let late = late.map_err(|cause| Error::other(cause.to_string()))?;
        let from = self.folder.latest_receipt()?.map_or(late, |last| last.reached().min(late));
        // A file for the window that is still open counts too: its being there says that it is complete.
        Ok((schedule.batches(from, now)?, true))
    }

    /// Whether the source has something that is not in bronze.
    pub(super) fn has_news(&self, job: &Job<'_>, batch: &BatchId, is_dated: bool, listed: &[Listed]) -> Result<bool> {
        if self.pipeline.source.remembers_position() {
            let memory = state::memory(job, self.client, self.pipeline, self.folder, batch.as_str())?;
            let latest = memory.positions.latest_files(memory.reset.epoch);
            return Ok(listed
                .iter()
                .any(|file| latest.get(&*file.origin).is_none_or(|last| !is_same(file, &last.version))));
        }
        let last = if is_dated { Some(batch.clone()) } else { self.folder.latest_receipt()?.map(|last| last.batch_id) };
        let loaded = last.map_or(Ok(None), |last| self.folder.last_loaded(&last))?.filter(|loaded| !loaded.sample);
        let holds = |loaded: &IngestManifest, file: &Listed| {
            // With no version to go by, a dated file is taken once.
            let is_alike = |version: &Option<String>| is_same(file, version) || is_dated && version.is_none();
            loaded.files.iter().any(|kept| kept.origin == file.origin && is_alike(&kept.version))
        };
        Ok(loaded.is_none_or(|loaded| !listed.iter().all(|file| holds(&loaded, file))))
    }
}

fn is_same(file: &Listed, version: &Option<String>) -> bool {
    file.version.is_some() && file.version == *version
}
