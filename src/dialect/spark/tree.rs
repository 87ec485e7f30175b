//! A statement as words and brackets, each of which knows whether it is medalist's or the user's.

use crate::{
    dialect::syntax::tokens::unescape,
    domain::{
        Error, Ident, Result,
        sql::{END_OF_MARKED, OWN_SQL, SPARK_SQL},
    },
};

/// Each level is a frame of the stack in all that follows.
const DEEPEST: usize = 200;

#[derive(Clone)]
pub struct Node<'s> {
    pub kind: Kind<'s>,
    /// As it was written. A group has none.
    pub raw: &'s str,
    /// It is Spark's SQL already.
    pub is_verbatim: bool,
    pub follows_space: bool,
}

#[derive(Clone)]
pub enum Kind<'s> {
    /// A keyword, a bare name, or digits.
    Word,
    /// In double quotes or backticks.
    Quoted,
    Text,
    /// One other character, or an optimizer's hint.
    Sign,
    Group(Vec<Node<'s>>),
}

impl<'s> Node<'s> {
    /// Whether it is this word or sign.
    pub fn is(&self, word: &str) -> bool {
        matches!(self.kind, Kind::Word | Kind::Sign) && self.raw.eq_ignore_ascii_case(word)
    }

    pub fn is_any(&self, words: &[&str]) -> bool {
        words.iter().any(|word| self.is(word))
    }

    pub fn group(&self) -> Option<&[Self]> {
        if let Kind::Group(inner) = &self.kind { Some(inner) } else { None }
    }

    /// In upper case, since Spark ignores the case of a name.
    pub fn ident(&self) -> Option<Ident> {
        match self.kind {
            Kind::Word => Some(Ident::exact(self.raw.to_uppercase())),
            Kind::Quoted => Some(Ident::exact(self.unquoted().to_uppercase())),
            _ => None,
        }
    }

    pub fn unquoted(&self) -> String {
        let quote = &self.raw[..1];
        self.raw[1..self.raw.len() - 1].replace(&quote.repeat(2), quote)
    }

    /// What a string literal of Snowflake's stands for.
    pub fn string(&self) -> Option<String> {
        let Kind::Text = self.kind else { return None };
        match self.raw.strip_prefix("$$") {
            Some(rest) => rest.strip_suffix("$$").map(str::to_owned),
            None => unescape(self.raw.get(1..self.raw.len() - 1)?).ok(),
        }
    }
}

/// The items of a list. A comma in the user's SQL does not part the items of medalist's.
pub fn items<'n, 's>(nodes: &'n [Node<'s>]) -> Vec<&'n [Node<'s>]> {
    let is_verbatim = nodes.iter().all(|node| node.is_verbatim);
    nodes.split(|node| node.is(",") && node.is_verbatim == is_verbatim).filter(|item| !item.is_empty()).collect()
}

/// The parts of the dotted name that `nodes` start with.
pub fn dotted<'n, 's>(nodes: &'n [Node<'s>]) -> Vec<&'n Node<'s>> {
    let mut parts = Vec::from_iter(nodes.first().filter(|first| first.ident().is_some()));
    while let Some([dot, part]) = nodes.get((2 * parts.len()).wrapping_sub(1)..2 * parts.len() + 1)
        && dot.is(".")
        && part.ident().is_some()
    {
        parts.push(part);
    }
    parts
}

pub fn parse(sql: &str) -> Result<Vec<Node<'_>>> {
    let invalid = |why: &str| Error::other(format!("not valid SQL: {why}"));
    let (mut open, mut nodes, mut marks) = (Vec::<(Vec<Node<'_>>, bool)>::new(), Vec::new(), Vec::new());
    let (mut rest, mut follows_space) = (sql, false);
    while let Some(first) = rest.chars().next() {
        let is_verbatim = marks.last() == Some(&SPARK_SQL);
        let until = |end: &str, from: usize| rest[from..].find(end).map(|at| from + at + end.len());
        let is_in_word = |it: char| it.is_alphanumeric() || it == '_' || it == '$';
        let (kind, length) = match first {
            _ if first.is_whitespace() => (None, Some(first.len_utf8())),
            '-' | '/' if rest.starts_with("--") || !is_verbatim && rest.starts_with("//") => {
                (None, until("\n", 2).or(Some(rest.len())))
            }
            '/' if rest.starts_with("/*") => (rest.starts_with("/*+").then_some(Kind::Sign), until("*/", 2)),
            'r' | 'R' if is_verbatim && rest[1..].starts_with(['\'', '"']) => (Some(Kind::Text), until(&rest[1..2], 2)),
            '$' if !is_verbatim && rest.starts_with("$$") => (Some(Kind::Text), until("$$", 2)),
            '\'' => (Some(Kind::Text), quoted_length(rest, true)),
            '"' | '`' => (Some(Kind::Quoted), quoted_length(rest, is_verbatim && first == '"')),
            _ if is_in_word(first) => (Some(Kind::Word), rest.find(|it| !is_in_word(it)).or(Some(rest.len()))),
            _ => (Some(Kind::Sign), Some(first.len_utf8())),
        };
        let raw;
        (raw, rest) = rest.split_at(length.ok_or_else(|| invalid("a quote or a comment is never closed"))?);
        let is_space = kind.is_none();
        match (kind, raw) {
            (None, SPARK_SQL | OWN_SQL) => marks.push(raw),
            (None, END_OF_MARKED) => drop(marks.pop()),
            (None, _) => {}
            (_, "(") if open.len() == DEEPEST => return Err(invalid("its brackets nest more than 200 deep")),
            (_, "(") => open.push((std::mem::take(&mut nodes), follows_space)),
            (_, ")") => {
                let (outer, follows_space) = open.pop().ok_or_else(|| invalid("a `)` closes nothing"))?;
                let kind = Kind::Group(std::mem::replace(&mut nodes, outer));
                nodes.push(Node { kind, raw: "", is_verbatim, follows_space });
            }
            (Some(kind), _) => nodes.push(Node { kind, raw, is_verbatim, follows_space }),
        }
        follows_space = is_space;
    }
    if open.is_empty() { Ok(nodes) } else { Err(invalid("a `(` is never closed")) }
}

/// Of the quoted text that `sql` starts with, in which the quote stands doubled.
fn quoted_length(sql: &str, has_escapes: bool) -> Option<usize> {
    let (bytes, mut at) = (sql.as_bytes(), 1);
    loop {
        match *bytes.get(at)? {
            b'\\' if has_escapes => at += 2,
            quote if quote == bytes[0] && bytes.get(at + 1) == Some(&quote) => at += 2,
            quote if quote == bytes[0] => return Some(at + 1),
            _ => at += 1,
        }
    }
}
