//! One record's values, by column: what every format hands to the encoder.

use std::ops::Range;

use super::{
    columns::{Columns, NewKey},
    settings::size_text,
};
use crate::domain::{Error, wording::thousands};

/// Why a record gave no row.
pub enum Fault {
    /// The record goes to the rejects file.
    Reject(Error),
    /// The whole batch is refused.
    Refuse(Error),
}

impl Fault {
    pub fn reject(reason: impl Into<String>, remedy: &str) -> Self {
        Self::Reject(Error::refused(reason).with_remedy(remedy))
    }
}

/// Reused from record to record, so that reading one allocates nothing.
pub struct Row {
    /// The values, in UTF-8.
    pub text: Vec<u8>,
    /// Each column's place in `text`, or `None` for NULL.
    pub cells: Vec<Option<Range<usize>>>,
    /// `text` is the cells as a staged line has them: all of them, in order, with commas and no quotes.
    pub is_staged_text: bool,
    /// The record had fewer fields than its header.
    pub padded: bool,
    /// While there are any, the row is incomplete and must not be written.
    pub new_keys: Vec<NewKey>,
}

impl Row {
    pub fn new(columns: &Columns) -> Self {
        Self::with_width(columns.staged.len())
    }

    pub fn with_width(columns: usize) -> Self {
        Self {
            text: Vec::new(),
            cells: vec![None; columns],
            is_staged_text: false,
            padded: false,
            new_keys: Vec::new(),
        }
    }

    pub fn clear(&mut self) {
        self.text.clear();
        self.cells.fill(None);
        (self.is_staged_text, self.padded) = (false, false);
        self.new_keys.clear();
    }

    pub fn set(&mut self, column: usize, value: &str) {
        let start = self.text.len();
        self.is_staged_text = false;
        self.text.extend_from_slice(value.as_bytes());
        self.cells[column] = Some(start..self.text.len());
    }

    #[inline]
    pub fn value(&self, column: usize) -> Option<&[u8]> {
        match &self.cells[column] {
            Some(cell) => Some(&self.text[cell.start..cell.end]),
            None => None,
        }
    }

    pub fn check_sizes(&self, columns: &Columns, limit: usize) -> Result<(), Fault> {
        if self.text.len() <= limit {
            return Ok(());
        }
        let mut sizes = self.cells.iter().map(|cell| cell.as_ref().map_or(0, Range::len)).zip(&columns.staged);
        sizes
            .find(|(size, _)| *size > limit)
            .map_or(Ok(()), |(size, column)| Err(oversized(column.name.as_str(), size, limit)))
    }
}

pub fn oversized(column: &str, size: usize, limit: usize) -> Fault {
    Fault::reject(
        format!("{column} holds {} bytes, more than `max_value_size` ({})", thousands(size as u64), size_text(limit)),
        "shorten the value, or raise `max_value_size` if the bronze column can hold it",
    )
}
