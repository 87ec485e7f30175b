//! The first step: a source's bytes go to ingest as they are.

mod api;
mod bamboohr;
mod database;
mod extract;
mod file;
mod gladly;
mod google;
pub mod http;
mod medallia;
mod mongodb;
mod rest;
mod salesforce;
mod sprout;
mod watermark;

use std::path::Path;

pub use extract::extract;
pub use file::{FileSource, Listed};
use jiff::tz::TimeZone;
use watermark::{Tracker, Watermark};

use crate::{
    config::Fields,
    domain::{BatchId, Result, RunId, Window},
    history::SourceKind,
    lake::{Attempt, manifest::IngestFile},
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

    fn kind(&self, request: &Request<'_>) -> Result<SourceKind> {
        Ok(match (self.remembers_position(), self.watermark().is_some() || self.shows_only_present(request)?) {
            (true, is_timeless) => SourceKind::Cursor { is_dated: !is_timeless },
            (false, true) => SourceKind::Snapshot,
            (false, false) => SourceKind::Windowed,
        })
    }

    fn remembers_position(&self) -> bool {
        self.watermark().is_some() || self.as_files().is_some_and(|files| files.new_files_only)
    }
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
