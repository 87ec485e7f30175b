//! The table inside delimited text: its header, and its rows without the lines that are no data.

use std::{collections::VecDeque, sync::Arc};

use super::{
    Cutter, Findings, Record,
    csv::{CsvCutter, QUOTE},
    dialect::Dialect,
    fields,
    header::Header,
    input::Input,
};
use crate::{
    domain::{Error, Result},
    format::{Reading, Settings},
};

pub struct TableCutter<'a> {
    records: CsvCutter<'a>,
    findings: Arc<Findings>,
    pub delimiter: u8,
    /// Whether rows of only delimiters, and repeats of the header, are left out.
    skips_filler: bool,
    /// The header as the file has it, made [`bare`].
    heading: Vec<u8>,
    footer_rows: usize,
    /// Nothing says whether the file has a footer, so a last row of totals is in doubt.
    doubts_total: bool,
    /// The line of the latest row, if it is labelled as a total.
    total_line: Option<u64>,
    origin: &'a str,
    /// Records that are the footer unless more follow, each with a buffer of its own.
    held: VecDeque<(Record, Vec<u8>)>,
}

impl<'a> TableCutter<'a> {
    /// Reads the header, which is empty only in a file with no records.
    pub fn open(
        mut input: Input<'a>,
        reading: &Reading,
        settings: &Settings,
        findings: Arc<Findings>,
    ) -> Result<(Self, Header)> {
        let origin = input.origin;
        // The source has counted the rows under the first line, so every one of them is data.
        let is_counted = reading.rows.is_some();
        let stated = if is_counted { &Default::default() } else { &settings.text };
        let dialect = if is_counted {
            Dialect::PLAIN
        } else {
            let (delimiter, is_whole) = (reading.format.map(|_| b',').or(stated.delimiter), input.is_all_buffered());
            Dialect::detect(input.buffered()?, is_whole, delimiter, settings).map_err(|error| error.within(origin))?
        };
        let delimiter = dialect.delimiter;
        let mut records = CsvCutter::new(input, delimiter);
        records.skip_to(dialect.first_line)?;

        let (mut heading, mut header, mut header_row) = (Vec::new(), Header::default(), None);
        if stated.columns.is_empty() || stated.header_row.is_some() {
            if let Some(record) = records.cut_header(&mut heading)? {
                let line = record.position.line;
                let names = record.flaw.map_or_else(|| fields::names(&heading, delimiter, settings), |flaw| Err(*flaw));
                let named = names.and_then(|mut names| {
                    names.truncate(dialect.width.unwrap_or(usize::MAX));
                    Header::new(
                        names.into_iter().map(|name| unpadded(name, reading, settings)).collect(),
                        reading,
                        settings,
                    )
                });
                if stated.columns.is_empty() {
                    header = named.map_err(|error| error.within(format!("{origin}, line {line} (the header)")))?;
                }
                header_row = Some(line);
            }
            if let Some(line) = stated.header_row.filter(|line| header_row != Some(*line) && records.line() > 1) {
                return Err(Error::refused(format!("`header_row` is {line}, and that line is blank or past the end"))
                    .with_remedy("count the file's lines from 1, blank ones too")
                    .within(origin));
            }
        }
        if !stated.columns.is_empty() {
            header = Header::new(stated.columns.clone(), reading, settings).map_err(|error| error.within(origin))?;
        }
        records.blank_lines_are_rows = header.width() == 1;
        findings.table.get_or_init(|| (delimiter, header_row));
        let heading = bare(&heading, delimiter).copied().collect();
        let skips_filler = !is_counted && header.width() > 1;
        let cutter = Self {
            records,
            findings,
            delimiter,
            skips_filler,
            heading,
            footer_rows: stated.skip_footer.unwrap_or_default(),
            doubts_total: skips_filler && stated.skip_footer.is_none(),
            total_line: None,
            origin,
            held: VecDeque::new(),
        };
        Ok((cutter, header))
    }

    fn cut_row(&mut self, buffer: &mut Vec<u8>) -> Result<Option<Record>> {
        while let Some(record) = self.records.cut(buffer)? {
            if !(self.skips_filler && record.flaw.is_none() && self.is_filler(&buffer[record.bytes.clone()])) {
                return Ok(Some(record));
            }
            buffer.truncate(record.bytes.start);
            self.records.skipped += 1;
        }
        Ok(None)
    }

    fn is_filler(&self, record: &[u8]) -> bool {
        // Files that were joined end to end keep their byte order marks.
        let unmarked = record.strip_prefix("\u{feff}".as_bytes()).unwrap_or(record);
        // 0x1A ends a DOS file.
        matches!(record.trim_ascii(), [] | [0x1A])
            || record.split(|byte| *byte == self.delimiter).all(|field| matches!(field, [] | [QUOTE, QUOTE]))
            || (!self.heading.is_empty() && bare(unmarked, self.delimiter).eq(&self.heading))
    }

    /// Whether the first value is the word that a report puts before its sums.
    fn is_total(&self, record: &[u8]) -> bool {
        const LABELS: [&[u8]; 5] = [b"total", b"totals", b"grand total", b"summe", b"gesamt"];
        let mut values = record.split(|byte| *byte == self.delimiter || matches!(*byte, QUOTE | b':'));
        let first = values.find(|value| !value.is_empty()).unwrap_or_default().trim_ascii();
        LABELS.iter().any(|label| first.eq_ignore_ascii_case(label))
    }

    fn cut_before_footer(&mut self, buffer: &mut Vec<u8>) -> Result<Option<Record>> {
        while self.held.len() <= self.footer_rows {
            let mut own = Vec::new();
            let Some(record) = self.cut_row(&mut own)? else {
                self.records.skipped += self.held.drain(..).count() as u64;
                return Ok(None);
            };
            self.held.push_back((record, own));
        }
        Ok(self.held.pop_front().map(|(record, own)| {
            let start = buffer.len();
            buffer.extend(own);
            Record { bytes: start..buffer.len(), ..record }
        }))
    }
}

impl Cutter for TableCutter<'_> {
    fn cut(&mut self, buffer: &mut Vec<u8>) -> Result<Option<Record>> {
        let record = if self.footer_rows == 0 { self.cut_row(buffer)? } else { self.cut_before_footer(buffer)? };
        match (&record, self.total_line) {
            (Some(record), _) => {
                let is_total = self.doubts_total && self.is_total(&buffer[record.bytes.clone()]);
                self.total_line = is_total.then_some(record.position.line);
            }
            (None, Some(line)) => {
                return Err(Error::refused("the last row could be data, or a total of the rows above it")
                    .with_remedy("set `skip_footer: 1` to leave it out, or `skip_footer: 0` to load it")
                    .within(format!("{}, line {line}", self.origin)));
            }
            (None, None) => _ = self.findings.skipped_lines.set(self.records.skipped),
        }
        Ok(record)
    }
}

/// A line without what differs between two savings of one header: quotes, spaces and empty fields at the end.
fn bare(line: &[u8], delimiter: u8) -> impl Iterator<Item = &u8> {
    let end = line.iter().rposition(|byte| ![delimiter, QUOTE, b' '].contains(byte)).map_or(0, |last| last + 1);
    line[..end].iter().filter(|byte| !matches!(**byte, QUOTE | b' '))
}

/// A heading without outer spaces, unless a setting names it with them.
fn unpadded(name: String, reading: &Reading, settings: &Settings) -> String {
    if settings.rename.contains_key(&name) || reading.drop.contains(&name) { name } else { name.trim().to_owned() }
}
