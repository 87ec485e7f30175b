//! Shows the watermark column of a reply's records to the tracker.

use std::{cell::RefCell, io::BufRead};

use super::Scan;
use crate::{
    domain::{Error, Result},
    lake::manifest::{Reading, ReplyFormat},
    source::{
        http::Reply,
        watermark::{Tracker, Watermark},
    },
};

pub struct Marks<'a> {
    watermark: &'a Watermark,
    /// As the replies spell it.
    pub column: String,
    tracker: &'a mut Tracker,
    any_record: bool,
    any_has_column: bool,
}

impl<'a> Marks<'a> {
    pub fn new(watermark: &'a Watermark, tracker: &'a mut Tracker) -> Self {
        Self { watermark, column: watermark.column.clone(), tracker, any_record: false, any_has_column: false }
    }

    pub fn follow(&mut self, reply: &Reply, reading: &Reading) -> Result<()> {
        match reading.format {
            _ if reading.rows == Some(0) => Ok(()),
            Some(ReplyFormat::Csv) => self.follow_csv(reply),
            Some(ReplyFormat::JsonLines) => self.follow_lines(reply),
            _ => self.follow_json(reply, reading.records.as_deref().unwrap_or_default()),
        }
    }

    /// Refuses a watermark that could never move.
    pub fn finish(self) -> Result<()> {
        if self.any_record && !self.any_has_column { Err(self.watermark.absent()) } else { Ok(()) }
    }

    fn follow_json(&mut self, reply: &Reply, records: &str) -> Result<()> {
        let column = self.column.clone();
        let of_single = if records.is_empty() { column.clone() } else { format!("{records}.{column}") };
        let progress = RefCell::new((&mut *self, Ok(())));
        let scan = Scan::visiting(reply, records, &[&of_single], &[&column], &|record| {
            let (marks, outcome) = &mut *progress.borrow_mut();
            if outcome.is_ok() {
                *outcome = marks.note_at(&record, &column);
            }
        })?;
        progress.into_inner().1?;
        if scan.is_single { self.note_at(&scan, &of_single) } else { Ok(()) }
    }

    fn follow_lines(&mut self, reply: &Reply) -> Result<()> {
        let column = self.column.clone();
        for line in reply.text()?.split(b'\n') {
            // A line that is not JSON is for staging to reject.
            if let Some(record) =
                Scan::of_record(&line.map_err(|cause| Error::io("read the reply", cause))?, &[&column])
            {
                self.note_at(&record, &column)?;
            }
        }
        Ok(())
    }

    fn follow_csv(&mut self, reply: &Reply) -> Result<()> {
        let unreadable = |cause: csv::Error| Error::io("read the reply", cause.into());
        let mut reader = csv::ReaderBuilder::new().flexible(true).trim(csv::Trim::All).from_reader(reply.text()?);
        let is_column = |name: &[u8]| name.eq_ignore_ascii_case(self.column.as_bytes());
        let position = reader.byte_headers().map_err(unreadable)?.iter().position(is_column);
        for record in reader.byte_records() {
            let record = record.map_err(unreadable)?;
            let value = position.and_then(|position| record.get(position)).filter(|value| !value.is_empty());
            self.note(position.is_some(), value.map(String::from_utf8_lossy).as_deref())?;
        }
        Ok(())
    }

    fn note_at(&mut self, record: &Scan, path: &str) -> Result<()> {
        self.note(record.has(path), record.text(path).as_deref())
    }

    fn note(&mut self, has_column: bool, value: Option<&str>) -> Result<()> {
        self.any_record = true;
        self.any_has_column |= has_column;
        self.tracker.note(value)
    }
}
