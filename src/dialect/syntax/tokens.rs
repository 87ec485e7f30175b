//! Reads a statement word by word. Queries, expressions and types are left to `sqlparser`.

use std::{iter::Peekable, str::Chars};

use sqlparser::{
    ast,
    dialect::SnowflakeDialect,
    parser::{Parser, ParserError},
    tokenizer::{Token, Tokenizer},
};

use crate::{
    dialect::{queries::scope::Name, too_complex, unsupported},
    domain::{Error, Ident, Result},
};

/// How deeply expressions and queries may nest.
pub const DEEPEST: usize = 250;

pub struct Tokens(Parser<'static>);

impl Tokens {
    pub fn new(sql: &str) -> Result<Self> {
        // sqlparser's own unescaping knows neither `\x41`, `\101` nor `\u0041`, and invents `\a` and `\Z`.
        let mut tokens = Tokenizer::new(&SnowflakeDialect, sql)
            .with_unescape(false)
            .tokenize_with_location()
            .map_err(|cause| syntax_error(cause.into()))?;
        for token in &mut tokens {
            match &mut token.token {
                Token::SingleQuotedString(text) => *text = unescape(text).map_err(|e| e.within(place(token.span)))?,
                Token::DollarQuotedString(text) if text.tag.is_none() => {
                    token.token = Token::SingleQuotedString(std::mem::take(&mut text.value));
                }
                Token::Word(word) if word.quote_style.is_some() => word.value = word.value.replace("\"\"", "\""),
                _ => {}
            }
        }
        super::respell::respell(&mut tokens)?;
        crate::dialect::expressions::window::mark_from_last(&mut tokens);
        Ok(Self(Parser::new(&SnowflakeDialect).with_recursion_limit(DEEPEST).with_tokens_with_locations(tokens)))
    }

    /// Lets `sqlparser` read the next part.
    pub fn parse<T>(&mut self, part: impl FnOnce(&mut Parser<'static>) -> Result<T, ParserError>) -> Result<T> {
        part(&mut self.0).map_err(syntax_error)
    }

    /// Whether these words or symbols, separated by spaces, come next.
    pub fn sees(&self, phrase: &str) -> bool {
        phrase.split(' ').enumerate().all(|(ahead, wanted)| match &self.0.peek_nth_token_ref(ahead).token {
            Token::Word(word) => word.quote_style.is_none() && word.value.eq_ignore_ascii_case(wanted),
            symbol @ (Token::LParen | Token::RParen | Token::Comma | Token::Eq | Token::SemiColon) => {
                symbol.to_string() == wanted
            }
            _ => false,
        })
    }

    pub fn eat(&mut self, phrase: &str) -> bool {
        let seen = self.sees(phrase);
        if seen {
            phrase.split(' ').for_each(|_| self.0.advance_token());
        }
        seen
    }

    pub fn eat_any(&mut self, phrases: &[&'static str]) -> Option<&'static str> {
        phrases.iter().copied().find(|phrase| self.eat(phrase))
    }

    pub fn expect(&mut self, phrase: &str) -> Result<()> {
        if self.eat(phrase) { Ok(()) } else { self.parse(|parser| parser.expected(phrase, parser.peek_token())) }
    }

    pub fn ident(&mut self) -> Result<Ident> {
        fold(&self.parse(Parser::parse_identifier)?)
    }

    pub fn name(&mut self) -> Result<Name> {
        Name::of(&self.parse(|parser| parser.parse_object_name(false))?)
    }

    pub fn expr(&mut self) -> Result<ast::Expr> {
        self.parse(Parser::parse_expr)
    }

    pub fn text(&mut self) -> Result<String> {
        self.parse(Parser::parse_literal_string)
    }

    /// Items separated by commas.
    pub fn list<T>(&mut self, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.eat(",") {
            items.push(item(self)?);
        }
        Ok(items)
    }

    /// A list in parentheses.
    pub fn group<T>(&mut self, item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        self.expect("(")?;
        let items = self.list(item)?;
        self.expect(")")?;
        Ok(items)
    }

    /// Passes over one token, or over all that a parenthesis encloses.
    pub fn skip_one(&mut self) -> Result<()> {
        let mut open = 0_usize;
        loop {
            if self.at_end() {
                return self.expect(")");
            }
            match self.0.next_token().token {
                Token::LParen => open += 1,
                Token::RParen => open = open.saturating_sub(1),
                _ => {}
            }
            if open == 0 {
                return Ok(());
            }
        }
    }

    pub fn skip_rest(&mut self) {
        while !self.at_end() {
            self.0.advance_token();
        }
    }

    pub fn at_end(&self) -> bool {
        matches!(self.0.peek_token_ref().token, Token::EOF | Token::SemiColon)
    }

    /// The refusal of whatever follows `context`.
    pub fn refusal(&self, context: &str) -> Error {
        let next = self.0.peek_token_ref();
        match &next.token {
            Token::Word(word) => unsupported(format!("{context} {}", word.value.to_uppercase()).trim()),
            _ => self.unexpected(),
        }
    }

    pub fn unexpected(&self) -> Error {
        let next = self.0.peek_token_ref();
        match &next.token {
            Token::EOF => Error::other("syntax error: the statement ends too early"),
            token => Error::other(format!("syntax error at {}: unexpected `{token}`", place(next.span))),
        }
    }

    pub fn finish(&mut self) -> Result<()> {
        if !self.at_end() {
            return Err(self.unexpected());
        }
        while self.eat(";") {}
        if self.at_end() {
            return Ok(());
        }
        let start = place(self.0.peek_token_ref().span);
        Err(Error::other(format!("a second statement starts at {start}")).with_remedy("send one statement at a time"))
    }
}

/// A name as Snowflake stores it.
pub fn fold(ident: &ast::Ident) -> Result<Ident> {
    match ident.quote_style {
        None => Ok(Ident::exact(ident.value.to_uppercase())),
        Some('"') => Ok(Ident::exact(&ident.value)),
        Some(_) => Err(unsupported(format!("{ident} as a name"))),
    }
}

fn place(span: sqlparser::tokenizer::Span) -> String {
    format!("line {}, column {}", span.start.line, span.start.column)
}

pub fn syntax_error(cause: ParserError) -> Error {
    match cause {
        ParserError::RecursionLimitExceeded => too_complex(),
        ParserError::TokenizerError(why) | ParserError::ParserError(why) => {
            Error::other(format!("syntax error: {}", why.replace("Line: ", "line ").replace("Column: ", "column ")))
        }
    }
}

/// The text that a single-quoted literal stands for.
pub fn unescape(raw: &str) -> Result<String> {
    let mut text = String::with_capacity(raw.len());
    let mut chars = raw.chars().peekable();
    while let Some(c) = chars.next() {
        match c {
            '\'' => text.extend(chars.next()),
            '\\' => {
                text.push(escaped(&mut chars).ok_or_else(|| Error::other("syntax error: invalid escape sequence"))?)
            }
            _ => text.push(c),
        }
    }
    Ok(text)
}

fn escaped(chars: &mut Peekable<Chars<'_>>) -> Option<char> {
    fn code(chars: &mut Peekable<Chars<'_>>, digits: usize, radix: u32) -> Option<u32> {
        let mut ahead = chars.clone();
        let code = (0..digits).try_fold(0, |code, _| Some(code * radix + ahead.next()?.to_digit(radix)?))?;
        *chars = ahead;
        Some(code)
    }
    if let Some(octal) = code(chars, 3, 8) {
        return char::from_u32(octal);
    }
    Some(match chars.next()? {
        'b' => '\u{8}',
        'f' => '\u{c}',
        'n' => '\n',
        'r' => '\r',
        't' => '\t',
        '0' => '\0',
        'x' => char::from_u32(code(chars, 2, 16)?)?,
        'u' => match code(chars, 4, 16)? {
            high @ 0xD800..0xDC00 => {
                chars.next_if_eq(&'\\').and_then(|_| chars.next_if_eq(&'u'))?;
                let pair = [high, code(chars, 4, 16)?].map(|unit| unit as u16);
                char::decode_utf16(pair).next()?.ok()?
            }
            unit => char::from_u32(unit)?,
        },
        other => other,
    })
}
