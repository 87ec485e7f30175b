//! How far a source has been read. Manifests and the ledger hold these as JSON, so a field is only ever added.

use std::collections::{BTreeMap, HashSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Mark;
use crate::domain::{Checksum, Error, Result};

/// What one extract read. It counts once the load that carries it has committed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Position {
    /// How many resets came before it.
    pub epoch: u64,
    pub read_at: Timestamp,
    #[serde(flatten)]
    pub progress: Progress,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[expect(clippy::large_enum_variant, reason = "there is one for each load")]
pub enum Progress {
    Watermark(Stretch),
    /// Those of this batch alone.
    Files(Vec<SeenFile>),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stretch {
    pub column: String,
    /// Earlier loads hold the rows before `start`. Otherwise it is where the user chose to begin.
    pub continues: bool,
    pub start: Checkpoint,
    /// The lowest value that it read: `start`, less the overlap.
    pub bound: Option<Mark>,
    /// The table, query or endpoint.
    pub origin: String,
    /// In the ledger, the furthest that any batch has come.
    pub end: Checkpoint,
    /// It let in a row at or below the mark of `start`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_late_rows: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Checkpoint {
    pub mark: Option<Mark>,
    /// What the first release had in place of `digests`: those of at most 1,000 rows, and none for an API.
    #[serde(default)]
    pub rows: Vec<String>,
    /// Every loaded row from this value on has its digest here, so the default overlap reaches no further back.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub known_from: Option<Mark>,
    /// Digests of loaded rows that the next read will meet again, and may leave out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub digests: Option<SideFile>,
}

/// A file in ingest that belongs to a position, and holds no rows.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SideFile {
    /// Below the lake's root, so that it is still found after its pipeline is renamed.
    pub key: String,
    pub size: u64,
    pub checksum: Checksum,
}

impl Stretch {
    /// The file that a read which goes on from this one needs.
    pub fn side_file(&self) -> Option<&SideFile> {
        self.end.digests.as_ref()
    }
}

impl Checkpoint {
    pub fn rank(&self) -> Option<i128> {
        self.mark.map(Mark::rank)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SeenFile {
    pub origin: String,
    /// Changes whenever the content may have.
    pub version: Option<String>,
    /// Counts this origin's contents from 1, so that one which comes back is told from its first landing.
    pub revision: u64,
    pub size: u64,
    pub checksum: Checksum,
    /// False for a new version with the content of the last, which is noted so that it is not read again.
    pub landed: bool,
}

/// Written to ingest by `medalist state --reset`. Positions of earlier epochs no longer count.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Reset {
    pub epoch: u64,
    pub to: Option<Mark>,
    pub reset_at: Timestamp,
}

/// The positions that have committed, each with its batch, oldest first.
#[derive(Default)]
pub struct Positions(pub Vec<(String, Position)>);

/// What was last seen of each origin.
pub type Latest<'a> = BTreeMap<&'a str, &'a SeenFile>;

impl Position {
    pub fn stretch(&self) -> Option<&Stretch> {
        match &self.progress {
            Progress::Watermark(stretch) => Some(stretch),
            Progress::Files(_) => None,
        }
    }

    pub fn files(&self) -> &[SeenFile] {
        match &self.progress {
            Progress::Watermark(_) => &[],
            Progress::Files(files) => files,
        }
    }
}

impl Positions {
    /// Where the watermark stands, unless it has been reset since.
    pub fn watermark(&self, epoch: u64) -> Option<&Stretch> {
        self.0.last().filter(|(_, last)| last.epoch >= epoch).and_then(|(_, last)| last.stretch())
    }

    /// The files seen since the last reset.
    pub fn latest_files(&self, epoch: u64) -> Latest<'_> {
        let mut current: Vec<_> = self.0.iter().map(|(_, each)| each).filter(|each| each.epoch >= epoch).collect();
        current.sort_by_key(|position| position.read_at);
        current.into_iter().flat_map(Position::files).map(|file| (&*file.origin, file)).collect()
    }

    /// Refuses a load that would leave a gap, or land a file twice. With `replaces`, the batch's earlier loads are
    /// about to be deleted.
    pub fn admit(&self, batch: &str, offered: &Position, replaces: bool) -> Result<()> {
        let Some(stretch) = offered.stretch() else { return self.refuse_landed_files(batch, offered, replaces) };
        let last = self.last_stretch();
        let has_gap = |(last, so_far): (&Position, &Stretch)| {
            last.epoch == offered.epoch && so_far.end.rank() < stretch.start.rank()
        };
        if let Some(start) = stretch.start.mark.filter(|_| stretch.continues && last.is_none_or(has_gap)) {
            let message = format!("the batch was read from {start} on, but the ledger has no load that reaches so far");
            return Err(Error::refused(message).with_remedy("restore the earlier batches with `medalist replay`"));
        }
        Ok(())
    }

    fn last_stretch(&self) -> Option<(&Position, &Stretch)> {
        self.0.last().and_then(|(_, last)| Some((last, last.stretch()?)))
    }

    /// What the ledger records when a batch loads with `offered`.
    pub fn advanced(&self, offered: &Position) -> Position {
        let last = self.last_stretch().filter(|(last, _)| last.epoch >= offered.epoch);
        let (Some(stretch), Some((last, so_far))) = (offered.stretch(), last) else { return offered.clone() };
        let is_current = last.epoch == offered.epoch;
        let further = if is_current && stretch.end.rank() > so_far.end.rank() { stretch } else { so_far };
        let (fresher, read_at) = if is_current && offered.read_at >= last.read_at {
            (stretch, offered.read_at)
        } else {
            (so_far, last.read_at)
        };
        let end = Checkpoint { mark: further.end.mark, ..fresher.end.clone() };
        let progress = Progress::Watermark(Stretch { end, column: further.column.clone(), ..stretch.clone() });
        Position { epoch: last.epoch, read_at, progress }
    }

    fn refuse_landed_files(&self, batch: &str, offered: &Position, replaces: bool) -> Result<()> {
        fn landed(position: &Position) -> impl Iterator<Item = (&str, u64, &Checksum)> {
            position
                .files()
                .iter()
                .filter(|file| file.landed)
                .map(|file| (&*file.origin, file.revision, &file.checksum))
        }
        let own: HashSet<_> = landed(offered).collect();
        for (other, position) in self.0.iter().filter(|(_, position)| position.epoch == offered.epoch) {
            let is_superseded = other == batch && (replaces || position.read_at == offered.read_at);
            if let Some((origin, ..)) = landed(position).find(|file| !is_superseded && own.contains(file)) {
                let message = format!("{origin} has landed with batch {other} since this batch was extracted");
                return Err(Error::refused(message).with_remedy("run this batch again from `extract`"));
            }
        }
        Ok(())
    }
}
