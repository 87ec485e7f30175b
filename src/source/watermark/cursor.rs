//! Any source that can be read from a watermark on is a cursor source.

use super::{Tracker, Watermark};
use crate::{
    domain::{Error, Result},
    history::{History, position::Progress},
    lake::{Attempt, PipelineFolder, manifest::IngestFile},
    source::{CursorSource, Request, Source, api},
};

pub trait Watermarked: Source {
    fn settings(&self) -> Option<&Watermark>;

    /// As `fetch`, for the rows from the tracker's lower bound on. Each row must be shown to the tracker.
    fn fetch_since(&self, request: &Request<'_>, tracker: &mut Tracker, into: &Attempt<'_>) -> Result<Vec<IngestFile>>;
}

impl<T: Watermarked> CursorSource for T {
    fn read_on(
        &self,
        request: &Request<'_>,
        (history, folder): (&History, PipelineFolder<'_>),
        into: &Attempt<'_>,
    ) -> Result<(Vec<IngestFile>, Progress)> {
        let watermark = self.settings().ok_or_else(|| Error::other("the source has no watermark"))?;
        let (cursor, current) = (history.cursor(), history.cursor().watermark.as_ref());
        let mut tracker = watermark.tracker(current, cursor.reset_to, &self.origin(request)?, folder.ingest)?;
        if let Some(last) = history.at_cursor().filter(|_| current.is_some_and(|it| watermark.needs_replies_of(it))) {
            let attempt = folder.of(last).ingested(last.batch()).attempt(&last.staged.ingest_attempt);
            api::recall(&mut tracker, &folder.ingest_of(last)?.files, &attempt)?;
        }
        let files = self.fetch_since(request, &mut tracker, into)?;
        Ok((files, Progress::Watermark(tracker.finish(into)?)))
    }

    fn watermark(&self) -> Option<&Watermark> {
        self.settings()
    }
}
