//! Names that hold for a whole file: those of its header, and those that its source adds to every row.

use crate::{
    domain::{Ident, Result},
    format::{
        Reading, Settings, changed_meanwhile,
        columns::{self, Columns},
    },
};

#[derive(Default)]
pub struct Header {
    /// The source name and column of each field that is kept.
    pub names: Vec<(String, Ident)>,
    /// For every field, whether it is kept.
    kept: Vec<bool>,
}

impl Header {
    /// A file's own header, without the headings that `reading` drops.
    pub fn new(names: Vec<String>, reading: &Reading, settings: &Settings) -> Result<Self> {
        if names.len() > settings.max_columns {
            return Err(columns::too_many(settings));
        }
        let kept = names.iter().map(|name| !reading.drop.contains(name)).collect();
        let numbered = (1..).zip(names).filter(|(_, name)| !reading.drop.contains(name));
        Ok(Self { names: columns::name_header(&numbered.collect::<Vec<_>>(), settings)?, kept })
    }

    /// The names that `reading` adds, in the order of its values.
    pub fn added(reading: &Reading, settings: &Settings) -> Result<Self> {
        Self::new(reading.add.keys().cloned().collect(), &Reading::default(), settings)
    }

    pub fn width(&self) -> usize {
        self.kept.len()
    }

    /// Refuses another source name's claim to one of these columns.
    pub fn check_free(&self, other: &str, column: &Ident) -> Result<()> {
        let owner = self.names.iter().find(|(_, own)| own == column);
        owner.map_or(Ok(()), |(name, _)| Err(columns::clash(other, name, column)))
    }

    /// The index in `columns` of every field, or `None` for one that is dropped.
    pub fn targets(&self, columns: &Columns) -> Result<Vec<Option<usize>>> {
        let mut indexes = self.names.iter().map(|(_, column)| columns.index(column));
        let target = |kept: &bool| kept.then(|| indexes.next().flatten().ok_or_else(changed_meanwhile)).transpose();
        self.kept.iter().map(target).collect()
    }
}
