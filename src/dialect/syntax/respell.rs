//! Spellings that Snowflake has and `sqlparser` lacks, changed token by token into ones that it reads.

use sqlparser::{
    dialect::SnowflakeDialect,
    tokenizer::{Token, TokenWithSpan, Tokenizer, Whitespace},
};

use crate::{dialect::unsupported, domain::Result};

/// The words that end the clause before them.
const CLAUSES: &str = "FROM WHERE GROUP HAVING QUALIFY ORDER LIMIT OFFSET FETCH UNION INTERSECT EXCEPT MINUS";

pub fn is_word(token: &Token, words: &str) -> bool {
    matches!(token, Token::Word(word) if word.quote_style.is_none()
        && words.split(' ').any(|wanted| word.value.eq_ignore_ascii_case(wanted)))
}

/// The tokens from `start` on that are neither spaces nor comments, each with its index.
pub fn meaningful(tokens: &[TokenWithSpan], start: usize) -> impl Iterator<Item = (usize, &Token)> {
    // `skip` would walk the earlier tokens, for each token of a statement.
    let tokens = (start..).zip(tokens.get(start..).unwrap_or_default().iter().map(|token| &token.token));
    tokens.filter(|(_, token)| !matches!(token, Token::Whitespace(_)))
}

/// Where each comma of the clause that goes on at `start` is, and lastly where the clause ends.
pub fn item_ends(tokens: &[TokenWithSpan], start: usize) -> Vec<usize> {
    let (mut ends, mut depth, mut may_end) = (Vec::new(), 0_usize, false);
    for (at, token) in meaningful(tokens, start) {
        let closes = matches!(token, Token::RParen | Token::RBracket | Token::RBrace | Token::SemiColon);
        if depth == 0 && (closes || (may_end && is_word(token, CLAUSES))) {
            ends.push(at);
            return ends;
        }
        match token {
            Token::LParen | Token::LBracket | Token::LBrace => depth += 1,
            Token::Comma if depth == 0 => ends.push(at),
            _ => depth -= usize::from(closes),
        }
        may_end = !matches!(token, Token::Period | Token::Colon) && !is_word(token, "DISTINCT WITHIN AS");
    }
    ends.push(tokens.len());
    ends
}

pub fn respell(tokens: &mut Vec<TokenWithSpan>) -> Result<()> {
    let mut at = 0;
    while let Some(token) = tokens.get(at) {
        if is_word(&token.token, "DATE_PART DIRECTED IDENTIFIER CONNECT_BY_ROOT UNPIVOT START CONNECT RESAMPLE LOCAL") {
            respell_at(tokens, at)?;
        } else if is_word(&token.token, "SEARCH SEARCH_IP") {
            select_star(tokens, at);
        } else if token.token == Token::Mul {
            spread(tokens, at);
        } else if token.token == Token::DoubleColon {
            collate_after_cast(tokens, at);
        }
        at += 1;
    }
    Ok(())
}

fn respell_at(tokens: &mut Vec<TokenWithSpan>, at: usize) -> Result<()> {
    let next: Vec<(usize, Token)> = meaningful(tokens, at).take(4).map(|(at, token)| (at, token.clone())).collect();
    let [(_, word), rest @ ..] = next.as_slice() else { return Ok(()) };
    match (word.to_string().to_uppercase().as_str(), rest) {
        ("DATE_PART", [(_, Token::LParen), _, (place, from)]) if is_word(from, "FROM") => {
            replace(tokens, *place, *place + 1, [Token::Comma]);
        }
        // It only fixes the order of the scans.
        ("DIRECTED", [(_, join), ..]) if is_word(join, "JOIN") => {
            replace(tokens, at, at + 1, [Token::Whitespace(Whitespace::Space)]);
        }
        ("IDENTIFIER", [(_, Token::LParen), (_, Token::SingleQuotedString(text)), (close, Token::RParen)]) => {
            if let Some(name) = quoted_name(text) {
                replace(tokens, at, close + 1, name);
            }
        }
        // As a call, it can stand anywhere in an expression.
        ("CONNECT_BY_ROOT", [(first, operand), after @ ..]) => {
            if matches!(operand, Token::Word(_)) {
                let end = if let [(_, Token::Period), (last, _)] = after { last + 1 } else { first + 1 };
                replace(tokens, end, end, [Token::RParen]);
                replace(tokens, *first, *first, [Token::LParen]);
            }
            replace(tokens, at, at + 1, [Token::make_word("CONNECT_BY_ROOT", Some('"'))]);
        }
        ("UNPIVOT", [(_, next), ..]) if *next == Token::LParen || is_word(next, "INCLUDE EXCLUDE") => {
            mark_aliases(tokens, at);
        }
        ("START" | "CONNECT", [(_, next), ..]) if is_word(next, "WITH BY") => filter_first(tokens, at),
        ("LOCAL", [(_, time), (end, zone), ..]) if is_word(time, "TIME") && is_word(zone, "ZONE") => {
            let before = tokens.get(..at).unwrap_or_default();
            if let Some(start) = before.iter().rposition(|token| is_word(&token.token, "TIMESTAMP")) {
                let with = before.iter().rposition(|token| is_word(&token.token, "WITH")).unwrap_or(at);
                replace(tokens, with, end + 1, (with..=*end).map(|_| Token::Whitespace(Whitespace::Space)));
                replace(tokens, start, start + 1, [Token::make_word("TIMESTAMP_LTZ", None)]);
            }
        }
        ("RESAMPLE", [(_, Token::LParen), (_, using), _]) if is_word(using, "USING") => {
            return Err(unsupported("RESAMPLE"));
        }
        _ => {}
    }
    Ok(())
}

fn replace(tokens: &mut Vec<TokenWithSpan>, start: usize, end: usize, new: impl IntoIterator<Item = Token>) {
    if let Some(span) = tokens.get(start).or(tokens.last()).map(|token| token.span) {
        tokens.splice(start..end, new.into_iter().map(|token| TokenWithSpan::new(token, span)));
    }
}

/// The tokens of the name that `text` spells, in quotes so that none is taken for a keyword.
pub fn quoted_name(text: &str) -> Option<Vec<Token>> {
    let tokens = Tokenizer::new(&SnowflakeDialect, text.trim()).tokenize().ok().filter(|all| !all.is_empty())?;
    let quoted = |token| match token {
        Token::Word(word) if word.quote_style.is_none() => {
            Some(Token::make_word(&word.value.to_uppercase(), Some('"')))
        }
        Token::Word(_) | Token::Period => Some(token),
        _ => None,
    };
    tokens.into_iter().map(quoted).collect()
}

/// Makes a SELECT of the `(t.* EXCLUDE a)` that the search at `start` begins with.
fn select_star(tokens: &mut Vec<TokenWithSpan>, start: usize) {
    let next: Vec<_> = meaningful(tokens, start + 1).take(9).collect();
    let [(_, Token::LParen), (open, Token::LParen), ref name @ ..] = next[..] else { return };
    let after_qualifiers = name.chunks(2).find(|pair| !matches!(pair, [(_, Token::Word(_)), (_, Token::Period)]));
    if matches!(after_qualifiers, Some([(_, Token::Mul), ..])) {
        replace(tokens, open + 1, open + 1, [Token::make_keyword("SELECT")]);
    }
}

/// Makes a second cast, `::"COLLATE"('de')`, of a COLLATE that follows the cast at `start`.
fn collate_after_cast(tokens: &mut Vec<TokenWithSpan>, start: usize) {
    let next: Vec<_> = meaningful(tokens, start + 1).skip(1).take(5).collect();
    let after_type = if let [(_, Token::LParen), _, (_, Token::RParen), rest @ ..] = &next[..] { rest } else { &next };
    if let [(at, word), (end, text @ Token::SingleQuotedString(_)), ..] = *after_type
        && is_word(word, "COLLATE")
    {
        let name = Token::make_word("COLLATE", Some('"'));
        let cast = [Token::DoubleColon, name, Token::LParen, text.clone(), Token::RParen];
        replace(tokens, at, end + 1, cast);
    }
}

/// Makes `1, 2` of a `** [1, 2]` at `start`.
fn spread(tokens: &mut Vec<TokenWithSpan>, start: usize) {
    let next: Vec<_> = meaningful(tokens, start + 1).take(2).collect();
    let [(_, Token::Mul), (open, Token::LBracket)] = next[..] else { return };
    let close = item_ends(tokens, open + 1).pop().unwrap_or(open);
    if tokens.get(close).is_some_and(|token| token.token == Token::RBracket) {
        replace(tokens, close, close + 1, []);
        replace(tokens, start, open + 1, [Token::Whitespace(Whitespace::Space)]);
    }
}

/// Puts AS before each alias in the list of the UNPIVOT at `start`.
fn mark_aliases(tokens: &mut Vec<TokenWithSpan>, start: usize) {
    let clause = meaningful(tokens, start).take_while(|(_, token)| **token != Token::RParen);
    let names: Vec<_> = clause.skip_while(|(_, token)| !is_word(token, "IN")).collect();
    let is_name = |token: &Token| matches!(token, Token::Word(_)) && !is_word(token, "AS");
    let pairs = names.iter().zip(names.iter().skip(1)).filter(|((_, a), (_, b))| is_name(a) && is_name(b));
    for alias in pairs.map(|(_, (at, _))| *at).rev().collect::<Vec<_>>() {
        replace(tokens, alias, alias, [Token::make_keyword("AS")]);
    }
}

/// Moves a WHERE that follows the CONNECT BY at `start` to before it, where it means the same.
fn filter_first(tokens: &mut [TokenWithSpan], start: usize) {
    let filter = item_ends(tokens, start).pop().unwrap_or(start);
    if tokens.get(filter).is_some_and(|token| is_word(&token.token, "WHERE")) {
        let end = item_ends(tokens, filter + 1).pop().unwrap_or(filter);
        tokens.get_mut(start..end).unwrap_or_default().rotate_left(filter - start);
    }
}
