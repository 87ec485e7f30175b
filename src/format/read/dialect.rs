//! Decides a file's delimiter and header row from its first rows, and refuses when two readings are plausible.

use std::sync::LazyLock;

use regex::bytes::Regex;

use super::sample::{HeaderGuess, Line, Sample};
use crate::{
    domain::{Error, Result},
    format::Settings,
};

const DELIMITERS: [u8; 4] = *b",;\t|";

pub struct Dialect {
    pub delimiter: u8,
    /// The line of the header, or of the first row if there is no header.
    pub first_line: u64,
    /// How many of the header's cells are columns, if those after them are empty all the way down.
    pub width: Option<usize>,
}

impl Dialect {
    pub const PLAIN: Self = Self { delimiter: b',', first_line: 1, width: None };

    /// `start` is the whole file if `is_whole`.
    pub fn detect(start: &[u8], is_whole: bool, delimiter: Option<u8>, settings: &Settings) -> Result<Self> {
        let announced = announced_delimiter(start);
        let first_line = settings.text.header_row.unwrap_or(1 + u64::from(announced.is_some()));
        let candidate = |delimiter| Candidate::new(Sample::new(start, is_whole, delimiter, first_line), settings);
        let chosen = match delimiter.or(announced) {
            Some(delimiter) => candidate(delimiter),
            None => {
                let present = DELIMITERS.into_iter().filter(|delimiter| start.contains(delimiter));
                choose(present.map(candidate).collect())?.unwrap_or_else(|| candidate(b','))
            }
        };
        let plain = Self { delimiter: chosen.sample.delimiter, first_line, width: None };
        let Some((header, body)) = chosen.table().filter(|_| settings.text.columns.is_empty()) else {
            return Ok(plain);
        };
        let used = body.iter().map(|line| line.used).max().map(|used| used.max(header.used));
        let width = used.filter(|_| chosen.sample.is_whole);
        if settings.text.header_row.is_some() {
            return Ok(Self { width, ..plain });
        }
        chosen.check_header(header, body)?;
        Ok(Self { first_line: header.number, width, ..plain })
    }
}

/// Excel's `sep=;` line, which a spreadsheet may have quoted or padded.
fn announced_delimiter(start: &[u8]) -> Option<u8> {
    let line = start.split(|byte| matches!(byte, b'\r' | b'\n')).next()?;
    let (name, [delimiter, rest @ ..]) = line.strip_prefix(b"\"").unwrap_or(line).split_at_checked(4)? else {
        return None;
    };
    let is_alone = rest.iter().all(|byte| byte == delimiter || matches!(byte, b'"' | b' '));
    (name.eq_ignore_ascii_case(b"sep=") && is_alone && can_delimit(*delimiter)).then_some(*delimiter)
}

pub fn can_delimit(byte: u8) -> bool {
    byte.is_ascii() && !byte.is_ascii_alphanumeric() && !matches!(byte, b'"' | b'\r' | b'\n' | 0)
}

/// One way to read the file.
struct Candidate {
    sample: Sample,
    header: HeaderGuess,
    width: usize,
    /// The percentage of lines, from the header on, that have the header's width.
    fit: usize,
}

impl Candidate {
    fn new(sample: Sample, settings: &Settings) -> Self {
        let is_stated = settings.text.header_row.is_some() || !settings.text.columns.is_empty();
        let header = if is_stated { HeaderGuess { index: 0, is_doubtful: false } } else { sample.header() };
        let lines = sample.lines.get(header.index..).unwrap_or_default();
        let width = match settings.text.columns.len() {
            0 => lines.first().map_or(0, |line| line.cells.len()),
            stated => stated,
        };
        let fit = 100 * lines.iter().filter(|line| line.fits(width)).count() / lines.len().max(1);
        Self { sample, header, width, fit }
    }

    fn table(&self) -> Option<(&Line, &[Line])> {
        self.sample.lines.get(self.header.index..)?.split_first()
    }

    fn header_line(&self) -> u64 {
        self.table().map_or(0, |(header, _)| header.number)
    }

    fn is_prose(&self) -> bool {
        self.table().is_some_and(|(header, _)| header.is_prose())
    }

    fn check_header(&self, header: &Line, body: &[Line]) -> Result<()> {
        let (top, line) = (self.sample.lines.first().unwrap_or(header), header.number);
        let is_alone = header.used == 1 || header.is_prose();
        let is_remark = is_alone && body.is_empty() && header.cells.join(" ").split_whitespace().count() > 2;
        if is_remark || ((is_alone || body.is_empty()) && is_message(top, self.sample.delimiter)) {
            return Err(Error::refused("the file reads as a message, such as an error page, and not as a table")
                .with_remedy(format!("check what the source sent; if it is a table, set `header_row: {line}`")));
        }
        if self.header.is_doubtful {
            let top = top.number;
            return Err(Error::refused(format!("the header could be line {top}, or line {line} under a title"))
                .with_remedy(format!("set `header_row: {top}` or `header_row: {line}`")));
        }
        // Months or ranges over plain numbers are headings.
        let has_dash = |cell: &String| cell.trim().trim_start_matches('-').contains(['-', '/']);
        let shape = |line: &Line| {
            line.figures()
                .zip(&line.cells)
                .map(|(is_figure, cell)| is_figure.then(|| has_dash(cell)))
                .collect::<Vec<_>>()
        };
        if header.has_figure() && body.iter().any(|row| shape(row) == shape(header)) {
            return Err(Error::refused(format!(
                "line {line} looks like a row of data, so the file may have no header"
            ))
            .with_remedy(format!("name the columns with `columns: [a, b]`, or set `header_row: {line}`")));
        }
        Ok(())
    }
}

/// `None` if no delimiter makes more than one column.
fn choose(mut candidates: Vec<Candidate>) -> Result<Option<Candidate>> {
    candidates.retain(|one| one.width > 1 && one.table().is_some_and(|(header, _)| header.cells.len() > 1));
    let best = candidates.iter().map(|one| one.fit).max().unwrap_or_default();
    candidates.retain(|one| 5 * one.fit >= 4 * best);
    let reasons: [fn(&Candidate, &Candidate) -> bool; 3] = [
        |one, other| one.fit >= other.fit && one.header_line() < other.header_line(),
        |one, other| one.fit >= other.fit && other.is_prose() && !one.is_prose(),
        |one, other| one.fit >= other.fit && one.width > 2 * (other.width - 1),
    ];
    for beats in reasons {
        let beaten: Vec<_> = (candidates.iter())
            .filter(|other| candidates.iter().any(|one| beats(one, other)))
            .map(|other| other.sample.delimiter)
            .collect();
        candidates.retain(|one| !beaten.contains(&one.sample.delimiter));
    }
    let only_splits_header = |one: &Candidate| {
        one.table().is_some_and(|(_, body)| !body.is_empty() && body.iter().all(|line| line.cells.len() == 1))
    };
    let (one, other) = match &candidates[..] {
        [one, other, ..] => (one.sample.delimiter, other.sample.delimiter),
        [one] if one.sample.delimiter != b',' && only_splits_header(one) => (one.sample.delimiter, b','),
        _ => return Ok(candidates.pop()),
    };
    let [one, other] = [one, other].map(|delimiter| format!("\"{}\"", delimiter.escape_ascii()));
    Err(Error::refused(format!("the delimiter could be {one} or {other}"))
        .with_remedy(format!("set `delimiter: {one}` or `delimiter: {other}`")))
}

/// What a server or a report tool says in place of data.
fn is_message(line: &Line, delimiter: u8) -> bool {
    const PATTERN: &str = r"(?xi-u)
        ^ (http/\S+\ )? [45]\d\d \b [\ :-]+ [a-z]
        | ^ (http\ |fatal\ )? (error|exception|warning) (\ code)? \ ? [:\d]
        | ^ (not\ found | forbidden | unauthori[sz]ed | access\ denied | bad\ (request|gateway) | too\ many\ requests
            | (internal\ )? server\ error | service\ (temporarily\ )? unavailable | gateway\ time-?out) \ * ([.:!,-]|$)
        | ^ (upstream\ connect\ error | an\ error\ (has\ )? occurred | rate\ limit\ exceeded | traceback\ \()
        | ^ (\S+\ ){2,} [a-z]{4,} [.!] $";
    static MESSAGE: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(PATTERN).ok());
    let text = line.cells.join(&char::from(delimiter).to_string());
    MESSAGE.as_ref().is_some_and(|message| message.is_match(text.trim().as_bytes()))
}
