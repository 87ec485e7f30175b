//! `watermark:` on a source, and where a batch starts reading.

mod cursor;
mod digests;
mod origin;
mod overlap;
mod tracker;

pub use cursor::Watermarked;
pub use tracker::Tracker;

use self::{digests::Landed, overlap::Overlap};
use crate::{
    config::{Fields, FromNode, Node, Place, Value},
    domain::{Error, Result},
    history::{
        Mark,
        position::{Checkpoint, Stretch},
    },
    storage::Lake,
};

#[derive(Clone)]
pub struct Watermark {
    /// As the source spells it.
    pub column: String,
    /// Where the first batch begins. Without it, that batch reads everything.
    pub start: Option<Mark>,
    overlap: Option<Overlap>,
    server: Server,
    pub place: Place,
}

/// What answers a read, and so how far its answer can be trusted.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Server {
    /// A row that it leaves out is gone.
    Database,
    /// It keeps to the bound, but may miss a row that it gives the next time.
    Api,
    /// An API whose request the user wrote. It may also round the bound, exclude it, or apply it to another field.
    LooseApi,
}

impl Watermark {
    pub fn read(fields: &mut Fields<'_>) -> Option<Self> {
        let about = "Read only the rows from this column's last value on";
        let node = fields.node("watermark")?;
        let (place, server) = (node.place.clone(), Server::Database);
        if matches!(node.value, Value::Text { .. }) {
            return Some(Self {
                column: fields.optional("watermark", about)?,
                start: None,
                overlap: None,
                server,
                place,
            });
        }
        fields.section("watermark", about, |fields| {
            let start = fields.optional("start", "Where the first batch starts");
            let overlap =
                fields.optional("overlap", "How far behind the watermark each batch starts: a time, or a number");
            Some(Self {
                column: fields.required("column", "Holds numbers or times, and grows whenever a row changes")?,
                start,
                overlap,
                server,
                place,
            })
        })
    }

    #[must_use]
    pub fn served_by(self, server: Server) -> Self {
        Self { server, ..self }
    }

    /// For records that all lack the column, so that the watermark could never move.
    pub fn absent(&self) -> Error {
        let error = self.place.error(format!("no record has the watermark's field `{}`", self.column));
        error.with_remedy("spell it as the source does, in the same case and with dots for a nested field")
    }

    /// Goes on from `current`, the committed stretch. With none since the last reset, it begins at that reset's `to`.
    pub(super) fn tracker(
        &self,
        current: Option<&Stretch>,
        to: Option<Mark>,
        origin: &str,
        ingest: &dyn Lake,
    ) -> Result<Tracker> {
        let (mark, bound, landed) = match current {
            Some(current) => {
                self.check_same_source(current, origin)?;
                let bound = self.bound_after(&current.end)?;
                (current.end.mark, bound, Landed::read(current, bound, ingest)?)
            }
            None => (to.or(self.start), to.or(self.start), Landed::default()),
        };
        let stretch = Stretch {
            column: self.column.clone(),
            origin: origin.to_owned(),
            continues: current.is_some(),
            start: Checkpoint { mark, ..Checkpoint::default() },
            bound,
            end: Checkpoint::default(),
            has_late_rows: false,
            lowest_new: None,
        };
        Ok(Tracker::new(self.clone(), stretch, landed))
    }

    /// True if the first release read `current` from an API, and so kept no digests. Its replies then stand in for them.
    pub(super) fn needs_replies_of(&self, current: &Stretch) -> bool {
        self.server != Server::Database && current.end.known_from.is_none() && current.side_file().is_none()
    }

    /// Another source's rows below the mark would never be read.
    fn check_same_source(&self, current: &Stretch, origin: &str) -> Result<()> {
        if !current.column.eq_ignore_ascii_case(&self.column) {
            let message =
                format!("the watermark is on `{}` now, but stands at a value of `{}`", self.column, current.column);
            return Err(self.place.error(message).with_remedy("start over with `medalist state --reset`"));
        }
        let (before, now) = (origin::without_window(&current.origin), origin::without_window(origin));
        if let Some(mark) = current.end.mark.filter(|_| origin::is_another(before, now)) {
            let message = format!("the watermark reached {mark} in {before}, but the source is now {now}");
            return Err(self.place.error(message).with_remedy(format!(
                "read it from its start after `medalist state --reset`; if it holds the same rows under a new name, \
                 go on with `{}`",
                reset_to(Some(mark))
            )));
        } else if before != now {
            tracing::info!("the watermark was reached in {before}, and goes on in {now}");
        }
        Ok(())
    }
}

/// The command that makes the next read begin at `mark`.
fn reset_to(mark: Option<Mark>) -> String {
    match mark.map(|mark| mark.to_string()) {
        None => "medalist state --reset".to_owned(),
        // By itself, a negative number would be taken for a flag.
        Some(mark) if mark.starts_with('-') => format!("medalist state --reset --to={mark}"),
        Some(mark) => format!("medalist state --reset --to {mark}"),
    }
}

impl FromNode for Mark {
    fn from_node(node: &Node, key: &str) -> Result<Self> {
        node.parsed(key)
    }
}
