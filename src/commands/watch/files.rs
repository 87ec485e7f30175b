//! Finding the batches whose files have appeared or changed.

use jiff::Timestamp;

use super::{Watcher, fresh_batch};
use crate::{
    commands::state,
    domain::{BatchId, Error, ErrorKind, Result},
    engine::{Job, Summary},
    history::position::Reset,
    lake::manifest::IngestManifest,
    source::{FileSource, Listed, Source},
};

/// How late a dated file may be, in a place that cannot be listed. After an outage the search goes back further.
const LATE_WINDOWS: i32 = 7;

/// A batch to look at, and its files.
struct Candidate {
    batch: BatchId,
    /// The path tells it from other batches.
    is_dated: bool,
    listed: Vec<Listed>,
}

impl Watcher<'_> {
    /// Oldest first.
    fn candidates(&self, job: &Job<'_>, source: &FileSource, now: Timestamp) -> Result<Vec<Candidate>> {
        let (schedule, newest) = (&self.pipeline.schedule, job.batch_of(self.pipeline, now)?);
        let request = job.extract_request(self.pipeline, &newest)?;
        let is_dated = !source.shows_only_present(&request)?;
        let candidate = |(batch, listed)| Candidate { batch, is_dated, listed };
        let batches = match request.window.filter(|_| is_dated && job.request.batch.is_none()) {
            None => vec![newest.clone()],
            Some(window) => {
                if let Some(found) = source.list_by_batch(&request)? {
                    return Ok(found.into_iter().map(candidate).collect());
                }
                let late = window.end.saturating_sub(schedule.every.saturating_mul(LATE_WINDOWS));
                let late = late.map_err(|cause| Error::other(cause.to_string()))?;
                schedule.batches(self.folder.latest_receipt()?.map_or(late, |last| last.reached().min(late)), now)?
            }
        };
        let list = |batch: BatchId| {
            source.list(&job.extract_request(self.pipeline, &batch)?).map(|listed| candidate((batch, listed)))
        };
        batches.into_iter().map(list).collect()
    }

    pub(super) fn take_files(
        &mut self,
        job: &Job<'_>,
        source: &FileSource,
        now: Timestamp,
        summary: &mut Summary,
    ) -> Result<()> {
        let epoch = self.folder.note::<Reset>()?.epoch;
        for Candidate { batch, is_dated, listed: seen } in self.candidates(job, source, now)? {
            let key = (epoch, is_dated.then(|| batch.clone()));
            let is_telling = seen.iter().all(|file| file.version.is_some());
            if seen.is_empty() || is_telling && self.handled.get(&key) == Some(&seen) {
                continue;
            }
            if self.has_news(job, &batch, is_dated, &seen)? {
                let request = job.extract_request(self.pipeline, &batch)?;
                // A batch of whole files waits for all of them; a drop takes those that are ready.
                let all_settled = source.have_settled(&request, &source.list(&request)?)?;
                if !all_settled && !source.new_files_only {
                    continue;
                }
                let batch = if is_dated || job.request.batch.is_some() { batch.clone() } else { fresh_batch()? };
                match self.begin(job, &batch, summary)? {
                    Some(ErrorKind::Transient) => return Ok(()),
                    Some(ErrorKind::NoData) if source.new_files_only && all_settled => {}
                    Some(ErrorKind::NoData) => continue,
                    _ if !all_settled => continue,
                    _ => {}
                }
            }
            self.handled.insert(key, seen);
        }
        Ok(())
    }

    /// Whether the source has something that is not in bronze.
    fn has_news(&self, job: &Job<'_>, batch: &BatchId, is_dated: bool, listed: &[Listed]) -> Result<bool> {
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
