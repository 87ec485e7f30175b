//! A spreadsheet as JSON: arrays of cells, the first being the header.

use std::borrow::Cow;

use serde_json::value::RawValue;

use super::{
    Cutter, Decoder, Record,
    document::{DocumentCutter, ROOT, Records},
    header::Header,
    input::Input,
    json::push_compact,
    utf8,
};
use crate::{
    domain::{Error, Result},
    format::{
        Reading, Settings,
        columns::{self, Columns, NewKey},
        place,
        row::{Fault, Row},
    },
};

pub struct GridCutter<'a>(DocumentCutter<'a>);

impl<'a> GridCutter<'a> {
    /// Reads the header, which is empty only in a grid with no rows.
    pub fn open(mut input: Input<'a>, reading: &'a Reading, settings: &Settings) -> Result<(Self, Header)> {
        let origin = input.origin;
        let usual = if input.skip_space()? == Some(b'{') { "values" } else { ROOT };
        let mut cutter =
            Self(DocumentCutter::new(input, Records::Reported(reading.records.as_deref().unwrap_or(usual))));
        let mut buffer = Vec::new();
        let Some(record) = cutter.cut(&mut buffer)? else { return Ok((cutter, Header::default())) };
        let names = record.flaw.map_or_else(|| cells(utf8(&buffer)?), |flaw| Err(*flaw));
        let header = names
            .and_then(|names| Header::new(names.into_iter().map(Cow::into_owned).collect(), reading, settings))
            .map_err(|error| error.within(format!("{} (the header)", place(origin, record.position))))?;
        Ok((cutter, header))
    }
}

impl Cutter for GridCutter<'_> {
    fn cut(&mut self, buffer: &mut Vec<u8>) -> Result<Option<Record>> {
        while let Some(record) = self.0.cut(buffer)? {
            if !matches!(&buffer[record.bytes.clone()], [b'[', inside @ .., b']'] if inside.trim_ascii().is_empty()) {
                return Ok(Some(record));
            }
            buffer.truncate(record.bytes.start);
        }
        Ok(None)
    }
}

/// Each cell's text, which is empty for `null`.
fn cells(row: &str) -> Result<Vec<Cow<'_, str>>> {
    let invalid =
        |_| Error::refused("the row is not a valid JSON array of cells").with_remedy("check what the source sent");
    let cells: Vec<&RawValue> = serde_json::from_str(row).map_err(invalid)?;
    let texts = cells.into_iter().map(|cell| match cell.get() {
        "null" => Ok(Cow::Borrowed("")),
        text if text.starts_with('"') => serde_json::from_str(text).map(Cow::Owned).map_err(invalid),
        nested if nested.starts_with(['[', '{']) => {
            let mut compact = Vec::new();
            push_compact(nested.as_bytes(), &mut compact);
            Ok(Cow::Owned(utf8(&compact)?.to_owned()))
        }
        literal => Ok(Cow::Borrowed(literal)),
    });
    texts.collect()
}

pub struct GridDecoder<'a> {
    /// The column of each cell under the header, unless it is dropped.
    pub targets: Vec<Option<usize>>,
    pub header: &'a Header,
    pub added: &'a Header,
    pub columns: &'a Columns,
    pub settings: &'a Settings,
}

impl GridDecoder<'_> {
    /// The column of a cell past the header's end. Like a JSON key, it may be new.
    fn unheaded(&self, position: usize, row: &mut Row) -> Result<Option<usize>> {
        let path = format!("COLUMN_{position}");
        let Some(column) = self.columns.key_indexes.get(&path).and_then(|key| self.columns.keys[*key].column) else {
            if row.new_keys.len() >= self.settings.max_columns {
                return Err(columns::too_many(self.settings));
            }
            row.new_keys.push(NewKey { path, position, has_value: true });
            return Ok(None);
        };
        let name = &self.columns.staged[column].name;
        [self.header, self.added].iter().try_for_each(|header| header.check_free(&path, name))?;
        if row.cells[column].is_some() {
            let earlier = self.columns.staged[column].source_names.iter().find(|other| **other != path);
            return Err(columns::clash(earlier.unwrap_or(&path), &path, name));
        }
        Ok(Some(column))
    }
}

impl Decoder for GridDecoder<'_> {
    fn decode(&mut self, record: &str, row: &mut Row) -> Result<(), Fault> {
        for (index, cell) in cells(record).map_err(Fault::Reject)?.iter().enumerate() {
            let column = match self.targets.get(index) {
                _ if cell.is_empty() => None,
                Some(target) => *target,
                None => self.unheaded(index + 1, row).map_err(Fault::Refuse)?,
            };
            if let Some(column) = column {
                row.set(column, cell);
            }
        }
        Ok(())
    }
}
