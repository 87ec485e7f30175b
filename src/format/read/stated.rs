//! The settings that say how text was saved, in place of detection.

use encoding_rs::Encoding;

use super::dialect::can_delimit;
use crate::{
    config::{Fields, FromNode, Node},
    domain::Result,
};

/// The rows of a footer are held in memory until the file ends.
const LONGEST_FOOTER: u64 = 1000;

#[derive(Clone, Debug, Default)]
pub struct TextSettings {
    pub delimiter: Option<u8>,
    pub encoding: Option<&'static Encoding>,
    /// The header's line, from 1.
    pub header_row: Option<u64>,
    /// The names for a file with no header, or for the one at `header_row`.
    pub columns: Vec<String>,
    pub skip_footer: Option<usize>,
}

impl TextSettings {
    /// Takes each setting that `fields` has, and keeps the others.
    pub fn read(&mut self, fields: &mut Fields) {
        self.delimiter = fields
            .unclaimed("delimiter", "comma, semicolon, tab, pipe or one punctuation mark. Default: detected")
            .map(|Delimiter(byte)| byte)
            .or(self.delimiter);
        self.encoding = fields
            .unclaimed("encoding", "Such as utf-8 or windows-1252. Default: detected")
            .map(|Label(encoding)| encoding)
            .or(self.encoding);
        match fields.unclaimed("header_row", "The header's line, from 1. Default: detected") {
            Some(0) => fields.report("header_row", "is 0", "count lines from 1; with no header, set `columns` alone"),
            line => self.header_row = line.or(self.header_row),
        }
        match fields.unclaimed::<Vec<String>>("columns", "The names for a file with no header") {
            Some(names) if names.is_empty() => fields.report("columns", "is empty", "list the file's columns in order"),
            Some(names) => self.columns = names,
            None => {}
        }
        match fields.unclaimed("skip_footer", "How many rows to leave out at the end") {
            Some(rows @ 0..=LONGEST_FOOTER) => self.skip_footer = Some(rows as usize),
            Some(_) => fields.report("skip_footer", "is out of range", format!("use 0 to {LONGEST_FOOTER}")),
            None => {}
        }
    }
}

struct Delimiter(u8);

impl FromNode for Delimiter {
    fn from_node(node: &Node, key: &str) -> Result<Self> {
        match String::from_node(node, key)?.as_bytes() {
            b"comma" => Ok(Self(b',')),
            b"semicolon" => Ok(Self(b';')),
            b"tab" | b"\\t" => Ok(Self(b'\t')),
            b"pipe" => Ok(Self(b'|')),
            [byte] if can_delimit(*byte) => Ok(Self(*byte)),
            _ => Err((node.place.error(format!("`{key}` cannot separate fields")))
                .with_remedy("use comma, semicolon, tab, pipe, or one ASCII punctuation mark in quotes")),
        }
    }
}

struct Label(&'static Encoding);

impl FromNode for Label {
    fn from_node(node: &Node, key: &str) -> Result<Self> {
        let label = String::from_node(node, key)?.to_lowercase();
        // Python's spellings, such as `latin-1` and `utf-8-sig`, are as common as the standard ones.
        let spellings = [label.clone(), label.replace('_', "-").replace("-sig", ""), label.replace(['-', '_'], "")];
        let known = spellings.iter().find_map(|label| Encoding::for_label_no_replacement(label.as_bytes()));
        known.map(Self).ok_or_else(|| {
            (node.place.error(format!("`{key}` names no known encoding")))
                .with_remedy("use a name such as utf-8, utf-16le, windows-1252, iso-8859-2, macintosh or shift_jis")
        })
    }
}
