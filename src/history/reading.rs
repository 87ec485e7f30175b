//! What running a batch asks of its source.

use jiff::Timestamp;

use super::{Delivery, History, Rank, cursor::Fit, position::Position};
use crate::domain::{BatchId, Window};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SourceKind {
    /// It gives the rows of whichever batch is asked for.
    Windowed,
    /// It gives what it holds now.
    Snapshot,
    /// It gives what has come since a position. `is_dated` if it also keeps to the batch's window, as a file drop with
    /// the date in its path does.
    Cursor { is_dated: bool },
}

impl SourceKind {
    /// `is_dated` if what it gives depends on the batch.
    pub fn of(has_cursor: bool, is_dated: bool) -> Self {
        match (has_cursor, is_dated) {
            (true, _) => Self::Cursor { is_dated },
            (false, true) => Self::Windowed,
            (false, false) => Self::Snapshot,
        }
    }

    /// Whether it can be asked for an earlier batch.
    pub fn has_past(self) -> bool {
        matches!(self, Self::Windowed | Self::Cursor { is_dated: true })
    }
}

pub enum Reading<'a> {
    /// Read the source. The delivery ranks at this time, or with none after all that have loaded.
    Source { ranks_at: Option<Timestamp> },
    /// The source has moved on, so the batch keeps this delivery.
    Keep(&'a Delivery),
    /// The source has moved on to this batch, and only what was extracted before can stand for the earlier one.
    TooLate(&'a BatchId),
}

impl History {
    /// `batch_order` is the batch's date.
    pub fn reading(
        &self,
        kind: SourceKind,
        (batch, window): (&BatchId, Option<Window>),
        batch_order: Timestamp,
        now: Timestamp,
    ) -> Reading<'_> {
        if kind != SourceKind::Snapshot {
            return Reading::Source { ranks_at: kind.has_past().then_some(batch_order) };
        }
        let is_real = |delivery: &&Delivery| !delivery.staged.is_sample;
        let Some(latest) = self.latest().filter(is_real) else { return Reading::Source { ranks_at: Some(now) } };
        if latest.batch() != batch {
            if let Some(own) = self.of_batch(batch).filter(is_real).last() {
                return Reading::Keep(own);
            }
            // A batch that was read before its window ended shows the source only as it was then.
            let shown = latest.staged.batch_order.min(latest.rank.time());
            if latest.batch().has_window() && window.is_some_and(|window| window.end < shown) {
                return Reading::TooLate(latest.batch());
            }
        }
        // Another worker's clock may be ahead of this one's.
        Reading::Source { ranks_at: Some(Rank::at(now).max(latest.rank.next()).time()) }
    }

    /// Whether a delivery that was extracted and never loaded still goes on from the cursor. The source may no longer
    /// have its rows, so it loads before the source is read again.
    pub fn awaits(&self, position: &Position) -> bool {
        self.cursor().fit(position) == Fit::GoesOn
    }
}
