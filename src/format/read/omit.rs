//! Passes over the records of a reply that an earlier batch has landed.

use std::sync::Arc;

use super::{Cutter, Findings, Record};
use crate::domain::{RecordSet, Result};

struct Omitting<'a> {
    records: Box<dyn Cutter + 'a>,
    omit: &'a RecordSet,
    findings: Arc<Findings>,
    met: u64,
    omitted: u64,
}

pub fn without<'a>(
    omit: &'a RecordSet,
    records: Box<dyn Cutter + 'a>,
    findings: &Arc<Findings>,
) -> Box<dyn Cutter + 'a> {
    if omit.is_empty() {
        return records;
    }
    Box::new(Omitting { records, omit, findings: Arc::clone(findings), met: 0, omitted: 0 })
}

impl Cutter for Omitting<'_> {
    fn cut(&mut self, buffer: &mut Vec<u8>) -> Result<Option<Record>> {
        while let Some(record) = self.records.cut(buffer)? {
            self.met += 1;
            if !self.omit.contains(self.met) {
                return Ok(Some(record));
            }
            buffer.truncate(record.bytes.start);
            self.omitted += 1;
        }
        self.findings.omitted.get_or_init(|| self.omitted);
        Ok(None)
    }
}
