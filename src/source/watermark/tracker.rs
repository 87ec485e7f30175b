//! Follows the watermark column through one extract.
//!
//! A batch reads from its start inclusively, so that a row with an equal value is never skipped. The rows at that edge
//! would then land in every batch, so their digests are remembered, and those that have not changed are left out.

use std::{
    cmp::Reverse,
    collections::{BinaryHeap, HashMap},
};

use jiff::{SignedDuration, Timestamp};
use sha2::{Digest, Sha256};

use super::Watermark;
use crate::{
    domain::{Error, Result, wording::count},
    history::{
        Mark,
        position::{Checkpoint, Stretch},
    },
};

/// Rows at the edge beyond this many land again, which silver absorbs. It bounds the size of a ledger row.
const REMEMBERED_ROWS: usize = 1000;
/// How far ahead of UTC a clock can be.
const EASTMOST_ZONE: SignedDuration = SignedDuration::from_hours(14);

type RowDigest = [u8; 8];

pub struct Tracker {
    settings: Watermark,
    stretch: Stretch,
    reached: Option<Mark>,
    began: Timestamp,
    /// How often each row of the edge has landed before.
    landed: HashMap<RowDigest, u32>,
    /// The highest rows by rank, the lowest of them on top.
    edge: BinaryHeap<Reverse<(i128, RowDigest)>>,
    unmarked: u64,
    unreadable: bool,
    any_readable: bool,
}

impl Tracker {
    /// The watermark will not end below the end that `stretch` has now.
    pub(super) fn new(settings: Watermark, stretch: Stretch) -> Self {
        let mut landed = HashMap::new();
        for digest in stretch.start.rows.iter().filter_map(|text| hex::decode(text).ok()?.try_into().ok()) {
            *landed.entry(digest).or_default() += 1;
        }
        Self {
            settings,
            reached: stretch.end.mark,
            stretch,
            began: Timestamp::now(),
            landed,
            edge: BinaryHeap::new(),
            unmarked: 0,
            unreadable: false,
            any_readable: false,
        }
    }

    /// The source must give every row at or above this, and every row with no value. It may give more.
    pub fn lower_bound(&self) -> Option<Mark> {
        self.stretch.bound
    }

    /// Moves the watermark by a row that is kept in any case, as in an API's reply.
    pub fn note(&mut self, value: Option<&str>) -> Result<()> {
        self.follow(value).map(drop)
    }

    /// Moves the watermark by a row, and says whether the batch needs it. Equal rows must have equal `content`.
    pub fn admit(&mut self, value: Option<&str>, content: &[u8]) -> Result<bool> {
        let rank = self.follow(value)?.map_or(i128::MAX, Mark::rank);
        if self.stretch.bound.is_some_and(|bound| rank < bound.rank()) {
            return Ok(false);
        }
        let is_high =
            self.edge.len() < REMEMBERED_ROWS || self.edge.peek().is_some_and(|Reverse((low, _))| rank > *low);
        if !is_high && self.landed.is_empty() {
            return Ok(true);
        }
        let digest = Sha256::digest(content).first_chunk().copied().unwrap_or_default();
        if is_high {
            self.edge.push(Reverse((rank, digest)));
            if self.edge.len() > REMEMBERED_ROWS {
                self.edge.pop();
            }
        }
        let copies_left = self.landed.get_mut(&digest).filter(|copies| **copies > 0);
        Ok(copies_left.map(|copies| *copies -= 1).is_none())
    }

    fn follow(&mut self, value: Option<&str>) -> Result<Option<Mark>> {
        let Some(mark) = value.and_then(|text| text.parse::<Mark>().ok()) else {
            self.unmarked += 1;
            self.unreadable |= value.is_some();
            return Ok(None);
        };
        self.any_readable = true;
        if let Some(other) = self.reached.or(self.stretch.bound).filter(|other| other.is_time() != mark.is_time()) {
            let message =
                format!("the watermark `{}` mixes numbers and times: {other} and {mark}", self.settings.column);
            let remedy =
                "correct `start` or the source; if the column has changed its type, use `medalist state --reset`";
            return Err(self.settings.place.error(message).with_remedy(remedy));
        }
        // One row dated next century, or changed while pages were being read, would hide every row up to it.
        let is_ahead = match mark {
            Mark::Number(_) => false,
            Mark::Instant(time) => time > self.began,
            Mark::Civil(time) => time.duration_since(self.began) > EASTMOST_ZONE,
        };
        if !is_ahead && self.reached.is_none_or(|reached| reached.rank() < mark.rank()) {
            self.reached = Some(mark);
        }
        Ok(Some(mark))
    }

    pub(in crate::source) fn finish(self) -> Result<Stretch> {
        let Self { settings, stretch, reached, .. } = self;
        if self.unreadable && !self.any_readable && reached.is_none() {
            return Err(unusable(&settings));
        }
        if self.unmarked > 0 {
            let rows = count(self.unmarked, "row");
            tracing::warn!("`{}` has no number or time in {rows}, which each batch looks at again", settings.column);
        }
        let next_bound = reached.map(|mark| settings.behind(mark)).transpose()?.map(Mark::rank);
        let met_again = self.edge.into_iter().filter(|Reverse((rank, _))| Some(*rank) >= next_bound);
        let end =
            Checkpoint { mark: reached, rows: met_again.map(|Reverse((_, digest))| hex::encode(digest)).collect() };
        Ok(Stretch { end, ..stretch })
    }
}

fn unusable(settings: &Watermark) -> Error {
    let error = settings.place.error(format!("no value of `{}` is a number or an ISO 8601 time", settings.column));
    error.with_remedy("choose a column that only grows, such as an id or the time of the last change")
}
