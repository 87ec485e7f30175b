//! Writes a row as a line of staged CSV, with its key, hash and other metadata. No I/O, and no allocation per row.

use memchr::{memchr2, memchr3};

use super::{Staging, record_hash::Hasher};
use crate::{
    domain::{
        HashSum,
        naming::{METADATA, RECORD_KEY},
        sql::utc_text,
    },
    format::{
        row::{Fault, Row, oversized},
        settings::MB,
    },
    lake::manifest::StagedColumn,
};

/// The first line of every part.
pub fn header(columns: &[StagedColumn]) -> Vec<u8> {
    // The naming rule leaves nothing that needs quotes.
    let names: Vec<&str> = columns.iter().map(|column| column.name.as_str()).chain(METADATA).collect();
    format!("{}\n", names.join(",")).into_bytes()
}

/// The end of every line that comes from the ingest file `name`: the last four metadata columns.
pub fn line_ending(staging: &Staging<'_>, name: &str) -> Vec<u8> {
    let mut ending = Vec::new();
    for value in [
        &utc_text(staging.staged_at),
        &staging.ingest_attempt.key(name),
        staging.ingest.batch_id.as_str(),
        staging.run.as_str(),
    ] {
        ending.push(b',');
        push_value(value.as_bytes(), &mut ending);
    }
    ending.push(b'\n');
    ending
}

pub struct Encoder {
    /// `NAME=` and the column's index, in byte order of names.
    hash_order: Vec<(Vec<u8>, usize)>,
    key_columns: Vec<Option<usize>>,
    max_value_size: usize,
    scratch: Vec<u8>,
}

impl Encoder {
    /// `columns` are those that reach the stage.
    pub fn new(staging: &Staging<'_>, columns: &[StagedColumn]) -> Self {
        let mut names: Vec<(&str, usize)> = columns.iter().map(|column| column.name.as_str()).zip(0..).collect();
        names.sort_unstable();
        Self {
            hash_order: names.into_iter().map(|(name, index)| (format!("{name}=").into_bytes(), index)).collect(),
            key_columns: staging
                .settings
                .key
                .iter()
                .map(|key| columns.iter().position(|column| column.name == *key))
                .collect(),
            max_value_size: staging.settings.reader.max_value_size,
            scratch: Vec::new(),
        }
    }

    /// Appends the row's line to `out` and gives its hash. After a fault `out` is unchanged.
    pub fn encode(&mut self, row: &Row, ending: &[u8], out: &mut Vec<u8>) -> Result<HashSum, Fault> {
        let hash = self.hash(row);
        let hash_text = hex_digits(&hash);
        self.build_key(row)?;

        if row.is_staged_text {
            out.extend_from_slice(&row.text);
            out.push(b',');
        } else {
            push_cells(row, out);
        }
        if self.key_columns.is_empty() {
            out.extend_from_slice(&hash_text);
        } else {
            push_value(&self.scratch, out);
        }
        out.push(b',');
        out.extend_from_slice(&hash_text);
        out.extend_from_slice(ending);
        self.scratch.shrink_to(MB);
        Ok(HashSum::of(&hash))
    }

    fn hash(&mut self, row: &Row) -> [u8; 32] {
        // Short values are gathered first, because one long update is faster than many short ones.
        const LONG: usize = 4096;
        let mut hasher = Hasher::new();
        let pending = &mut self.scratch;
        pending.clear();
        for (label, column) in &self.hash_order {
            let Some(value) = row.value(*column) else { continue };
            pending.extend_from_slice(label);
            push_decimal(value.len(), pending);
            pending.push(b':');
            if value.len() < LONG {
                pending.extend_from_slice(value);
            } else {
                hasher.update(pending);
                hasher.update(value);
                pending.clear();
            }
        }
        hasher.update(pending);
        hasher.finish()
    }

    /// Leaves RECORD_KEY in `scratch`.
    fn build_key(&mut self, row: &Row) -> Result<(), Fault> {
        let key = &mut self.scratch;
        key.clear();
        for column in &self.key_columns {
            match column.and_then(|column| row.value(column)) {
                Some(value) => push_escaped(value, [b'\\', b'|'], b'\\', key),
                None => key.extend_from_slice(b"\\N"),
            }
            key.push(b'|');
        }
        key.pop();
        if key.len() > self.max_value_size {
            Err(oversized(RECORD_KEY, key.len(), self.max_value_size))
        } else {
            Ok(())
        }
    }
}

/// Each with its comma.
fn push_cells(row: &Row, out: &mut Vec<u8>) {
    // Most rows need no quotes at all, and one search of the whole row shows it.
    let plain = !has_special_bytes(&row.text);
    for cell in &row.cells {
        match cell {
            Some(cell) if plain && cell.start < cell.end => out.extend_from_slice(&row.text[cell.start..cell.end]),
            Some(cell) => push_value(&row.text[cell.start..cell.end], out),
            None => {}
        }
        out.push(b',');
    }
}

fn has_special_bytes(text: &[u8]) -> bool {
    memchr3(b',', b'"', b'\n', text).is_some() || memchr2(b'\r', 0, text).is_some()
}

/// A value that is not NULL. The empty string is quoted, because a bare empty field is NULL.
fn push_value(value: &[u8], out: &mut Vec<u8>) {
    if value.is_empty() || has_special_bytes(value) {
        out.push(b'"');
        push_escaped(value, [b'"'; 2], b'"', out);
        out.push(b'"');
    } else {
        out.extend_from_slice(value);
    }
}

/// Copies `value` with `escape` before each of the `special` bytes.
fn push_escaped(mut value: &[u8], special: [u8; 2], escape: u8, out: &mut Vec<u8>) {
    while let Some(at) = memchr2(special[0], special[1], value) {
        out.extend_from_slice(&value[..at]);
        out.extend_from_slice(&[escape, value[at]]);
        value = &value[at + 1..];
    }
    out.extend_from_slice(value);
}

#[inline]
fn push_decimal(number: usize, out: &mut Vec<u8>) {
    match number {
        0..10 => out.push(b'0' + number as u8),
        10..100 => out.extend_from_slice(&[b'0' + (number / 10) as u8, b'0' + (number % 10) as u8]),
        _ => push_long_decimal(number, out),
    }
}

/// Apart, because a function that calls itself is not inlined.
#[inline(never)]
fn push_long_decimal(number: usize, out: &mut Vec<u8>) {
    push_decimal(number / 10, out);
    out.push(b'0' + (number % 10) as u8);
}

/// A table, since the `hex` crate's iterators cost more than the hash itself in an unoptimised build.
pub fn hex_digits(hash: &[u8; 32]) -> [u8; 64] {
    const DIGITS: &[u8; 16] = b"0123456789abcdef";
    let mut text = [0; 64];
    let mut at = 0;
    while at < 32 {
        text[2 * at] = DIGITS[(hash[at] >> 4) as usize];
        text[2 * at + 1] = DIGITS[(hash[at] & 15) as usize];
        at += 1;
    }
    text
}
