//! Secrets, and their removal from any text that leaves the process.

use std::{
    cmp::Reverse,
    fmt,
    sync::{LazyLock, PoisonError, RwLock},
};

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use regex::Regex;

const MASK: &str = "[redacted]";
/// Masking anything shorter would shred ordinary words.
const SHORTEST_MASKED: usize = 4;

/// Every spelling of every secret so far, longest first so that none is left half masked.
static KNOWN: RwLock<Vec<String>> = RwLock::new(Vec::new());

/// Text that must not be shown. Making one registers it with [`redact`], because servers echo what they were sent.
#[derive(Clone, PartialEq, Eq)]
pub struct Secret(String);

impl Secret {
    pub fn new(value: impl Into<String>) -> Self {
        let value = value.into();
        if value.len() >= SHORTEST_MASKED {
            let json = serde_json::Value::from(value.as_str()).to_string();
            let spellings = [
                json.get(1..json.len() - 1).unwrap_or(&json).to_owned(),
                value.clone(),
                value.replace('/', r"\/"),
                value.escape_debug().to_string(),
                utf8_percent_encode(&value, NON_ALPHANUMERIC).to_string(),
                url::form_urlencoded::byte_serialize(value.as_bytes()).collect(),
            ];
            let mut known = KNOWN.write().unwrap_or_else(PoisonError::into_inner);
            for spelling in spellings {
                if !known.contains(&spelling) {
                    known.push(spelling);
                }
            }
            known.sort_by_key(|spelling| Reverse(spelling.len()));
        }
        Self(value)
    }

    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(MASK)
    }
}

impl std::str::FromStr for Secret {
    type Err = std::convert::Infallible;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Ok(Self::new(text))
    }
}

/// Masks every known secret, and the password of any URL.
pub fn redact(text: &str) -> String {
    static URL_PASSWORD: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r"(://[^/\s:@]*:)[^/\s]+@").ok());
    let known = KNOWN.read().unwrap_or_else(PoisonError::into_inner);
    // Known secrets go first: the pattern may take only a part of one, and the rest would then match nothing.
    let text = known.iter().fold(text.to_owned(), |text, secret| text.replace(secret, MASK));
    match text.contains('@').then(|| URL_PASSWORD.as_ref()).flatten() {
        Some(pattern) => pattern.replace_all(&text, format!("${{1}}{MASK}@")).into_owned(),
        None => text,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_masked_as_typed_and_as_sent_in_a_url() {
        Secret::new("p@ss word/1");
        assert_eq!(redact("p@ss word/1 ?key=p%40ss+word%2F1"), "[redacted] ?key=[redacted]");
    }
}
