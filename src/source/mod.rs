//! The first step: a source's bytes go to ingest as they are.

mod api;
mod bamboohr;
mod database;
mod file;
mod gladly;
mod google;
pub mod http;
mod medallia;
mod mongodb;
mod rest;
mod reuse;
mod salesforce;
mod sprout;
mod watermark;

use std::path::Path;

pub use file::{FileSource, Listed};
use jiff::{Timestamp, tz::TimeZone};
use watermark::{Tracker, Watermark};

use crate::{
    config::Fields,
    domain::{AttemptId, BatchId, Error, Result, RunId, Window},
    history::position::{Position, Positions, Progress, Reset},
    lake::{
        Attempt, PipelineFolder,
        manifest::{FORMAT_VERSION, IngestFile, IngestManifest},
    },
    storage::{azure, s3},
};

/// Somewhere that a pipeline's data comes from.
pub trait Source: Send + Sync {
    /// True if it gives what it holds now whichever batch is asked for, as a sheet or a fixed path does.
    fn shows_only_present(&self, request: &Request<'_>) -> Result<bool>;

    /// Writes the batch's files into a new attempt: all of them, or an error. Having none yet is `Error::no_data`.
    fn fetch(&self, request: &Request<'_>, into: &Attempt<'_>) -> Result<Vec<IngestFile>>;

    /// What `fetch` would read, for a plan. It needs no secret and shows none.
    fn origin(&self, request: &Request<'_>) -> Result<String>;

    /// Those of the batch's files that are on this machine, relative to the project, for a plan to look at.
    fn local_files(&self, _request: &Request<'_>) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    /// The Cargo feature that it needs and this build lacks, as far as config and the variables at hand show.
    fn lacking_feature(&self) -> Option<&'static str> {
        None
    }

    /// The part of S3 that it reads, for an IAM policy.
    fn s3_folder(&self) -> Option<s3::Url> {
        None
    }

    /// With one, `fetch_since` is called in place of `fetch`.
    fn watermark(&self) -> Option<&Watermark> {
        None
    }

    /// As `fetch`, for the rows from the tracker's lower bound on. Each row's value must be shown to the tracker.
    fn fetch_since(&self, request: &Request<'_>, _: &mut Tracker, into: &Attempt<'_>) -> Result<Vec<IngestFile>> {
        self.fetch(request, into)
    }

    fn as_files(&self) -> Option<&FileSource> {
        None
    }

    /// True if it cannot be asked for an earlier batch.
    fn has_no_past(&self, request: &Request<'_>) -> Result<bool> {
        Ok(self.watermark().is_some() || self.shows_only_present(request)?)
    }

    fn remembers_position(&self) -> bool {
        self.watermark().is_some() || self.as_files().is_some_and(|files| files.new_files_only)
    }
}

/// Where a source that remembers its position has got to.
#[derive(Default)]
pub struct Memory {
    pub positions: Positions,
    pub reset: Reset,
    /// A batch's load deletes what its earlier loads added.
    pub replaces: bool,
}

pub struct Request<'a> {
    pub batch: &'a BatchId,
    pub window: Option<Window>,
    pub timezone: TimeZone,
    pub run: &'a RunId,
    pub is_sample: bool,
    pub project_root: &'a Path,
    pub s3: &'a s3::Settings,
    pub azure: &'a azure::Settings,
}

type ReadSource = fn(&mut Fields<'_>) -> Option<Box<dyn Source>>;

#[rustfmt::skip]
const SOURCES: &[(&str, ReadSource)] = &[
    ("bamboohr", bamboohr::read),
    ("database", database::read),
    ("file", file::read),
    ("gladly", gladly::read),
    ("gmail", google::gmail::read),
    ("google_sheets", google::sheets::read),
    ("medallia", medallia::read),
    ("mongodb", mongodb::read),
    ("rest", rest::read),
    ("salesforce", salesforce::read),
    ("sprout", sprout::read),
];

/// Reads a pipeline's `source:` block.
pub fn read_source(fields: &mut Fields<'_>) -> Option<Box<dyn Source>> {
    fields.by_type(SOURCES)?(fields)
}

pub struct Extracted {
    pub manifest: IngestManifest,
    /// The source was not read, because it has moved on since this batch.
    pub reused: bool,
}

pub fn extract(
    folder: PipelineFolder<'_>,
    source: &dyn Source,
    request: &Request<'_>,
    memory: &Memory,
) -> Result<Extracted> {
    let batch = folder.ingested(request.batch);
    let earlier = batch.newest()?;
    let extracted_at = Timestamp::now();
    let first_extracted = earlier.as_ref().map_or(extracted_at, |earlier| earlier.batch_order);
    let batch_order = request.window.map_or(first_extracted, |window| window.end);
    let attempt = batch.attempt(&AttemptId::after(earlier.as_ref().map(|earlier| &earlier.attempt)));
    let loaded = || Ok::<_, Error>(folder.last_loaded(request.batch)?.filter(|loaded| !loaded.sample));
    let reuse = |kept| reuse::restore(&batch, kept, &attempt).map(|manifest| Extracted { manifest, reused: true });

    if request.is_sample && loaded()?.is_some_and(|loaded| loaded.position.is_some()) {
        let message =
            "the sample would replace rows that the source has moved on from, and no batch would read them again";
        return Err(Error::config(message).with_remedy("give the sample a --batch-id of its own"));
    }
    // A batch whose window is still open is not the newest just because of that.
    let own = if source.remembers_position() { folder.receipt(request.batch)? } else { None };
    if !request.is_sample
        && source.has_no_past(request)?
        && let Some(later) = folder.latest_receipt()?
        && later.batch_id != *request.batch
    {
        let other = &later.batch_id;
        if later.reached() > own.map_or(batch_order, |own| own.reached()) {
            let unloaded = || earlier.filter(|kept| !kept.sample).map(|kept| reuse::without_landed_files(kept, memory));
            let kept = loaded()?.or_else(unloaded).ok_or_else(|| cannot_backfill(other))?;
            tracing::info!("batch {other} has loaded since, so this batch keeps what was extracted for it");
            return reuse(kept);
        } else if later.batch_order > batch_order {
            tracing::warn!(
                "batch {other} loaded before its window ended, and comes after this one in batch order: \
                 unless `latest_by` decides, silver prefers its older rows"
            );
        }
    }

    let (files, progress) = match (source.watermark(), source.as_files().filter(|files| files.new_files_only)) {
        (Some(watermark), _) => {
            let current = memory.positions.watermark(memory.reset.epoch);
            let mut tracker = watermark.tracker(current, memory.reset.to, &source.origin(request)?, folder.ingest)?;
            if current.is_some_and(|current| watermark.needs_replies_of(current))
                && let Some((last, _)) = memory.positions.0.last()
                && let Ok(last) = last.parse()
                && let Some(kept) = folder.last_loaded(&last)?
            {
                api::recall(&mut tracker, &kept.files, &folder.ingested(&last).attempt(&kept.attempt))?;
            }
            let files = source.fetch_since(request, &mut tracker, &attempt)?;
            (files, Some(Progress::Watermark(tracker.finish(&attempt)?)))
        }
        (None, Some(files)) => {
            let latest = memory.positions.latest_files(memory.reset.epoch);
            let mut arrivals = files.fetch_new(request, &latest, &attempt)?;
            match loaded()? {
                None if arrivals.files.is_empty() => return Err(files.nothing_new(request)?),
                Some(kept) if arrivals.files.is_empty() => {
                    tracing::info!("no file is new, so this batch keeps those that it has");
                    return reuse(kept);
                }
                Some(kept) if memory.replaces => {
                    arrivals.keep_earlier(&kept, &batch.attempt(&kept.attempt), &attempt)?
                }
                _ => {}
            }
            let seen = arrivals.seen(&latest);
            (arrivals.files, Some(Progress::Files(seen)))
        }
        (None, None) => (source.fetch(request, &attempt)?, None),
    };
    let manifest = IngestManifest {
        format_version: FORMAT_VERSION,
        files,
        batch_id: request.batch.clone(),
        attempt: attempt.id.clone(),
        run_id: request.run.clone(),
        sample: request.is_sample,
        extracted_at,
        window: request.window,
        batch_order,
        position: progress.map(|progress| Position { epoch: memory.reset.epoch, read_at: extracted_at, progress }),
    };
    batch.publish(&manifest)?;
    Ok(Extracted { manifest, reused: false })
}

fn cannot_backfill(later: &BatchId) -> Error {
    Error::config(format!(
        "this batch cannot be backfilled: the source shows only its present state, and the later batch {later} has loaded"
    ))
    .with_remedy(format!("run batch {later} or a later one; for dated files, put {{batch_id}} in the source's path"))
}
