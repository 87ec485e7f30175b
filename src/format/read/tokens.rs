//! Steps through a JSON document's punctuation, and takes whole values without parsing what is inside them.

use memchr::memchr3;

use super::{
    Record,
    input::{Draft, Input},
};
use crate::domain::{Error, Result};

/// Bounds the memory that remembers the open brackets.
const DEEPEST: usize = 1_000_000;

pub struct Tokens<'a> {
    pub input: Input<'a>,
    /// What each open bracket of the value being taken must be closed with.
    closers: Vec<u8>,
}

impl<'a> Tokens<'a> {
    pub fn new(input: Input<'a>) -> Self {
        Self { input, closers: Vec::new() }
    }

    /// The next byte that is not white space, which the document must still have.
    pub fn peek(&mut self) -> Result<u8> {
        self.input.skip_space()?.ok_or_else(|| self.cut_off())
    }

    /// Passes the next byte that is not white space, if it is `byte`.
    pub fn skip(&mut self, byte: u8) -> Result<bool> {
        Ok(self.peek()? == byte && self.input.skip(byte)?)
    }

    /// Moves to the next item of a list or object, or else past its `closer`, and says whether there is an item.
    pub fn next_item(&mut self, closer: u8, is_first: bool) -> Result<bool> {
        if self.skip(closer)? {
            Ok(false)
        } else if is_first || self.skip(b',')? {
            Ok(true)
        } else {
            Err(self.invalid(&format!("a comma or `{}` is missing", char::from(closer))))
        }
    }

    /// Takes a member's key and colon. Gives `None` for a key that is no text, and so is in no path.
    pub fn key(&mut self) -> Result<Option<String>> {
        if self.peek()? != b'"' {
            return Err(self.invalid("a key in double quotes is missing"));
        }
        let mut key = Vec::new();
        self.value(&mut key)?;
        if self.skip(b':')? { Ok(serde_json::from_slice(&key).ok()) } else { Err(self.invalid("a colon is missing")) }
    }

    /// Appends the next value to `buffer`.
    pub fn value(&mut self, buffer: &mut Vec<u8>) -> Result<Record> {
        self.peek()?;
        let mut draft = self.input.begin(buffer);
        self.take(&mut draft)?;
        Ok(self.input.finish(draft))
    }

    /// Passes the next value, however large it is.
    pub fn skip_value(&mut self) -> Result<()> {
        let mut text = Vec::new();
        if matches!(self.peek()?, b'"' | b'[' | b'{') {
            return self.take(&mut self.input.begin(&mut text).discarding());
        }
        self.value(&mut text)?;
        if serde_json::from_slice::<serde::de::IgnoredAny>(&text).is_ok() {
            return Ok(());
        }
        // A broken word at the very end was most likely cut short.
        self.peek()?;
        Err(self.invalid("a bare value is not a number, `true`, `false` or `null`"))
    }

    fn take(&mut self, draft: &mut Draft) -> Result<()> {
        if !matches!(self.peek()?, b'"' | b'[' | b'{') {
            return self.take_word(draft);
        }
        loop {
            match self.take_through(draft, next_mark)? {
                b'"' => self.take_string(draft)?,
                b'\n' => self.input.line += 1,
                b'[' | b'{' if self.closers.len() >= DEEPEST => return Err(self.invalid("it is nested too deep")),
                b'[' => self.closers.push(b']'),
                b'{' => self.closers.push(b'}'),
                // Reading on could take several records for one, and so lose them uncounted.
                closer if self.closers.pop() != Some(closer) => return Err(self.invalid("its brackets do not match")),
                _ => {}
            }
            if self.closers.is_empty() {
                return Ok(());
            }
        }
    }

    /// Takes a string, from after its opening quote.
    fn take_string(&mut self, draft: &mut Draft) -> Result<()> {
        loop {
            match self.take_through(draft, |bytes| memchr3(b'"', b'\\', b'\n', bytes))? {
                b'"' => return Ok(()),
                b'\\' if self.take_through(draft, |_| Some(0))? != b'\n' => {}
                _ => return Err(self.invalid("a string is not closed on its line")),
            }
        }
    }

    fn take_word(&mut self, draft: &mut Draft) -> Result<()> {
        let mut is_empty = true;
        while let Some(byte) = self.input.peek()?.filter(|byte| !b",:\"[]{} \t\r\n".contains(byte)) {
            self.input.skip(byte)?;
            self.input.keep(draft, byte);
            is_empty = false;
        }
        if is_empty { Err(self.invalid("a value is missing")) } else { Ok(()) }
    }

    fn take_through(&mut self, draft: &mut Draft, find: impl Fn(&[u8]) -> Option<usize>) -> Result<u8> {
        let byte = self.input.take_until(draft, find)?.0.ok_or_else(|| self.cut_off())?;
        self.input.keep(draft, byte);
        Ok(byte)
    }

    fn cut_off(&self) -> Error {
        self.refusal("the JSON document is cut off", "check that the file is complete, and fetch it again")
    }

    fn invalid(&self, why: &str) -> Error {
        self.refusal(format!("the document is not valid JSON: {why}"), "correct it at the source")
    }

    pub fn refusal(&self, why: impl Into<String>, remedy: &str) -> Error {
        Error::refused(why).with_remedy(remedy).within(self.input.place(self.input.line))
    }
}

fn next_mark(bytes: &[u8]) -> Option<usize> {
    bytes.iter().position(|byte| matches!(byte, b'"' | b'[' | b']' | b'{' | b'}' | b'\n'))
}
