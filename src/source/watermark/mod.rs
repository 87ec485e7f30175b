//! `watermark:` on a source, and where a batch starts reading.

mod tracker;

pub use tracker::Tracker;

use super::Memory;
use crate::{
    config::{Fields, FromNode, Node, Period, Place, Value},
    domain::{BatchId, Error, Result},
    history::{
        Mark,
        position::{Checkpoint, Stretch},
    },
};

#[derive(Clone)]
pub struct Watermark {
    /// As the source spells it.
    pub column: String,
    /// Where the first batch begins. Without it, that batch reads everything.
    pub start: Option<Mark>,
    pub overlap: Option<Overlap>,
    pub place: Place,
}

/// How far behind the watermark a batch starts, to catch rows that committed late.
#[derive(Clone, Copy)]
pub enum Overlap {
    Seconds(u64),
    Ids(u64),
    /// A second for times, and nothing for numbers.
    Least,
}

impl Watermark {
    pub fn read(fields: &mut Fields<'_>) -> Option<Self> {
        let about = "Read only the rows from this column's last value on";
        let node = fields.node("watermark")?;
        let place = node.place.clone();
        if matches!(node.value, Value::Text { .. }) {
            return Some(Self { column: fields.optional("watermark", about)?, start: None, overlap: None, place });
        }
        fields.section("watermark", about, |fields| {
            let start = fields.optional("start", "Where the first batch starts");
            let overlap =
                fields.optional("overlap", "How far behind the watermark each batch starts: a time, or a number");
            Some(Self {
                column: fields.required("column", "Holds numbers or times, and grows whenever a row changes")?,
                start,
                overlap,
                place,
            })
        })
    }

    /// For a server that may leave out the rows at the bound itself.
    #[must_use]
    pub fn allowing_exclusive_bound(self) -> Self {
        Self { overlap: self.overlap.or(Some(Overlap::Least)), ..self }
    }

    /// For records that all lack the column, so that the watermark could never move.
    pub fn absent(&self) -> Error {
        let error = self.place.error(format!("no record has the watermark's field `{}`", self.column));
        error.with_remedy("spell it as the source does, in the same case and with dots for a nested field")
    }

    /// A batch that replaces its own rows must read them all again, so it starts where it first did.
    pub(super) fn tracker(&self, memory: &Memory, batch: &BatchId, origin: &str) -> Result<Tracker> {
        let current = memory.positions.watermark(memory.reset.epoch);
        if let Some(other) = current.filter(|stretch| !stretch.column.eq_ignore_ascii_case(&self.column)) {
            let message =
                format!("the watermark is on `{}` now, but stands at a value of `{}`", self.column, other.column);
            return Err(self.place.error(message).with_remedy("start over with `medalist state --reset`"));
        }
        if let Some(other) = current.filter(|stretch| stretch.origin != origin) {
            tracing::warn!(
                "the watermark was reached in {}, and the source is now {origin}; if its earlier rows have not \
                 landed, use `medalist state --reset`",
                other.origin
            );
        }
        let beginning = |start: Checkpoint, continues, bound| Stretch {
            column: self.column.clone(),
            origin: origin.to_owned(),
            continues,
            bound,
            end: Checkpoint { mark: current.map_or(start.mark, |current| current.end.mark), rows: Vec::new() },
            start,
        };
        let chosen = memory.reset.to.or(self.start);
        // A reset takes a batch further back, but never forward.
        let is_earlier = |stretch: &Stretch| {
            stretch.bound.map(Mark::rank) <= chosen.map(Mark::rank) && stretch.column.eq_ignore_ascii_case(&self.column)
        };
        let own = memory.positions.of_batch(batch.as_str()).filter(|_| memory.replaces);
        let stretch = match (own.and_then(|own| Some((own.epoch, own.stretch()?))), current) {
            (Some((epoch, own)), _) if epoch >= memory.reset.epoch || is_earlier(own) => {
                beginning(own.start.clone(), own.continues, own.bound)
            }
            (None, Some(current)) => {
                beginning(current.end.clone(), true, current.end.mark.map(|mark| self.behind(mark)).transpose()?)
            }
            _ => beginning(Checkpoint { mark: chosen, rows: Vec::new() }, false, chosen),
        };
        Ok(Tracker::new(self.clone(), stretch))
    }

    fn behind(&self, mark: Mark) -> Result<Mark> {
        match (self.overlap, mark.is_time()) {
            (None, _) | (Some(Overlap::Least), false) => Ok(mark),
            (Some(Overlap::Least), true) => Ok(mark.back(1)),
            (Some(Overlap::Seconds(amount)), true) | (Some(Overlap::Ids(amount)), false) => Ok(mark.back(amount)),
            (_, true) => Err(self.misfit("times", "give it a unit, as in 10m")),
            (_, false) => Err(self.misfit("numbers", "give it in the column's own unit, as in 600")),
        }
    }

    fn misfit(&self, held: &str, remedy: &str) -> Error {
        self.place.error(format!("`overlap` does not fit `{}`, which holds {held}", self.column)).with_remedy(remedy)
    }
}

impl FromNode for Mark {
    fn from_node(node: &Node, key: &str) -> Result<Self> {
        node.parsed(key)
    }
}

impl FromNode for Overlap {
    fn from_node(node: &Node, key: &str) -> Result<Self> {
        let time = |_| node.parsed(key).map(|Period(length)| Self::Seconds(length.as_secs().unsigned_abs()));
        node.parsed(key).map(Self::Ids).or_else(time)
    }
}
