//! A file's bytes as UTF-8, whatever encoding it was saved in.
//!
//! Text is read as UTF-8 or Windows-1252 by the first stretch that is not ASCII, however late that comes.

use std::{io::Read, mem, sync::Arc};

use encoding_rs::{DecoderResult, Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};

use super::{Findings, detect};
use crate::{
    domain::{Error, Result},
    format::settings::KB,
};

const CHUNK_SIZE: usize = 64 * KB;
pub const NAME_IT: &str = "save the file as UTF-8, or set `encoding`, such as `windows-1252` or `shift_jis`";

enum Mode {
    /// Everything so far was ASCII.
    Undecided,
    /// Each record is checked later, so that a bad one can be rejected alone.
    Utf8,
    Known(encoding_rs::Decoder),
    /// Windows-1252, for as long as nothing speaks against it.
    Guessed,
}

pub struct Text<'a> {
    source: Box<dyn Read + Send>,
    origin: &'a str,
    mode: Mode,
    findings: Arc<Findings>,
    /// What may be the start of a UTF-8 character that the last chunk cut in two.
    held: Vec<u8>,
    chunk: Vec<u8>,
    consumed: usize,
    /// The line feeds before `chunk`, for messages.
    lines: usize,
    /// No chunk follows this one.
    pub is_last_chunk: bool,
}

impl<'a> Text<'a> {
    /// A byte order mark outranks `stated`, and is dropped.
    pub fn open(
        source: Box<dyn Read + Send>,
        origin: &'a str,
        stated: Option<&'static Encoding>,
        findings: Arc<Findings>,
    ) -> Result<Self> {
        let mut text = Self { source, findings, is_last_chunk: false, ..Self::of(Vec::new(), origin) };
        let mut start = text.read()?;
        detect::refuse_signature(&start).map_err(|error| error.within(origin))?;
        let marked = Encoding::for_bom(&start);
        start.drain(..marked.map_or(0, |(_, length)| length));
        text.mode = match marked.map(|(encoding, _)| encoding).or_else(|| evident_utf16(&start)).or(stated) {
            None => Mode::Undecided,
            Some(encoding) if encoding == UTF_8 => Mode::Utf8,
            Some(encoding) => {
                text.findings.encoding.get_or_init(|| encoding);
                Mode::Known(encoding.new_decoder_without_bom_handling())
            }
        };
        text.chunk = text.decode(start)?;
        Ok(text)
    }

    /// Text that is UTF-8 already.
    pub fn of(chunk: Vec<u8>, origin: &'a str) -> Self {
        Self {
            source: Box::new(std::io::empty()),
            origin,
            mode: Mode::Utf8,
            findings: Arc::default(),
            held: Vec::new(),
            chunk,
            consumed: 0,
            lines: 0,
            is_last_chunk: true,
        }
    }

    /// The next bytes, which are none only at the end of the file.
    #[inline]
    pub fn buffered(&mut self) -> Result<&[u8]> {
        while self.consumed == self.chunk.len() && !self.is_last_chunk {
            if !matches!(self.mode, Mode::Utf8) {
                self.lines += memchr::memchr_iter(b'\n', &self.chunk).count();
            }
            let raw = self.read()?;
            (self.chunk, self.consumed) = (self.decode(raw)?, 0);
        }
        Ok(&self.chunk[self.consumed..])
    }

    #[inline]
    pub fn consume(&mut self, length: usize) {
        self.consumed += length;
    }

    /// A full chunk, however short the source's reads are.
    fn read(&mut self) -> Result<Vec<u8>> {
        let mut raw = mem::take(&mut self.held);
        raw.reserve(CHUNK_SIZE);
        let read = self.source.by_ref().take(CHUNK_SIZE as u64).read_to_end(&mut raw);
        self.is_last_chunk = read.map_err(|cause| Error::io(format_args!("read {}", self.origin), cause))? < CHUNK_SIZE;
        Ok(raw)
    }

    fn decode(&mut self, mut raw: Vec<u8>) -> Result<Vec<u8>> {
        if matches!(self.mode, Mode::Undecided | Mode::Guessed) && !self.is_last_chunk {
            let lead = raw.iter().rev().take(3).position(|byte| *byte >= 0xC0);
            self.held = raw.split_off(raw.len() - lead.map_or(0, |from_end| from_end + 1));
        }
        if matches!(self.mode, Mode::Undecided) && !raw.is_ascii() {
            self.mode = if first_multibyte(&raw).is_some() { Mode::Utf8 } else { Mode::Guessed };
        }
        match &mut self.mode {
            Mode::Undecided | Mode::Utf8 => Ok(raw),
            Mode::Known(decoder) => {
                let room = decoder.max_utf8_buffer_length_without_replacement(raw.len());
                let (name, mut text) = (decoder.encoding().name(), vec![0; room.unwrap_or_default()]);
                let (result, _, written) =
                    decoder.decode_to_utf8_without_replacement(&raw, &mut text, self.is_last_chunk);
                text.truncate(written);
                match result {
                    DecoderResult::InputEmpty => Ok(text),
                    _ => Err(self.refusal(&text, &format!("the text is not valid {name}, or is cut off"))),
                }
            }
            Mode::Guessed => {
                if let Some(at) = first_multibyte(&raw) {
                    return Err(self.refusal(&raw[..at], "this line is UTF-8, and an earlier one is not"));
                }
                if let Some(at) = first_unlike_windows_1252(&raw) {
                    return Err(self.refusal(&raw[..at], "the text is not UTF-8, and does not look like Windows-1252"));
                }
                self.findings.guessed_encoding.get_or_init(|| WINDOWS_1252);
                Ok(WINDOWS_1252.decode_without_bom_handling(&raw).0.into_owned().into_bytes())
            }
        }
    }

    fn refusal(&self, before: &[u8], why: &str) -> Error {
        let line = self.lines + memchr::memchr_iter(b'\n', before).count() + 1;
        Error::refused(why).with_remedy(NAME_IT).within(format!("{}, line {line}", self.origin))
    }
}

/// Delimiters, digits and Latin letters put a NUL in every other byte.
fn evident_utf16(start: &[u8]) -> Option<&'static Encoding> {
    let pairs = || start.as_chunks::<2>().0.iter().take(512);
    let little = pairs().filter(|[low, high]| *low != 0 && *high == 0).count();
    let big = pairs().filter(|[high, low]| *low != 0 && *high == 0).count();
    let is_evident = |most: usize, other: usize| most >= 2 && 3 * most > pairs().count() && most > 8 * other;
    is_evident(little, big).then_some(UTF_16LE).or(is_evident(big, little).then_some(UTF_16BE))
}

/// Where the first valid UTF-8 character of several bytes starts.
fn first_multibyte(bytes: &[u8]) -> Option<usize> {
    let mut start = 0;
    bytes.utf8_chunks().find_map(|piece| {
        let ascii = Encoding::ascii_valid_up_to(piece.valid().as_bytes());
        let found = (ascii < piece.valid().len()).then_some(start + ascii);
        start += piece.valid().len() + piece.invalid().len();
        found
    })
}

/// Finds a byte that Windows-1252 lacks, a word with no ASCII in it (Cyrillic, Greek, Japanese), or a capital or
/// symbol inside a word (an accent in a Mac or DOS code page).
fn first_unlike_windows_1252(bytes: &[u8]) -> Option<usize> {
    const FOREIGN_RUN: usize = 4;
    let mut at = 0;
    loop {
        at += Encoding::ascii_valid_up_to(&bytes[at..]);
        let byte = *bytes.get(at)?;
        let is_in_word = bytes[..at].last().is_some_and(u8::is_ascii_lowercase);
        let run = bytes.get(at..at + FOREIGN_RUN).unwrap_or_default();
        if matches!(byte, 0x81 | 0x8D | 0x8F | 0x90 | 0x9D)
            || (is_in_word && matches!(byte, 0x82..=0x84 | 0x88 | 0x8A | 0x8C | 0x8E | 0x9F))
            || (run.iter().all(|next| !next.is_ascii()) && run.iter().any(|next| *next != byte))
        {
            return Some(at);
        }
        at += 1;
    }
}
