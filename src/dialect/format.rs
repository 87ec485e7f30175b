//! Snowflake's date and time formats, such as `YYYY-MM-DD HH24:MI`, for printing and for reading.

use super::{
    template::quote,
    types::Type,
    unsupported,
    value::{Offset, Value},
};
use crate::domain::{Result, sql::joined};

#[derive(Clone, Debug, PartialEq, Eq)]
enum Element {
    /// A `strftime` pattern.
    Pattern(String),
    Fraction(u32),
    /// `TZH`, with what stands before `TZM` if that follows.
    Offset(Option<&'static str>),
}

/// An element comes before those that start it.
const PATTERNS: [(&str, &str); 15] = [
    ("YYYY", "%Y"),
    ("YY", "%y"),
    ("MMMM", "%B"),
    ("MM", "%m"),
    ("MON", "%b"),
    ("DD", "%d"),
    ("DY", "%a"),
    ("HH24", "%H"),
    ("HH12", "%I"),
    ("HH", "%H"),
    ("AM", "%p"),
    ("PM", "%p"),
    ("MI", "%M"),
    ("SS", "%S"),
    ("%", "%%"),
];

/// Snowflake's reference lists these as elements without leading zeros, yet has an example that prints them as text.
const SHORT_ELEMENTS: [&str; 7] = ["Y", "MO", "D", "H", "P", "ME", "S"];

fn elements(format: &str) -> Result<Vec<Element>> {
    let mut elements = Vec::new();
    let mut rest = format;
    while let Some(first) = rest.chars().next() {
        let starts = |name: &str| rest.get(..name.len()).is_some_and(|head| head.eq_ignore_ascii_case(name));
        let (length, element) = if let Some((name, pattern)) = PATTERNS.iter().find(|(name, _)| starts(name)) {
            (name.len(), Element::Pattern((*pattern).to_owned()))
        } else if starts("FF") {
            let digits = rest.chars().nth(2).and_then(|c| c.to_digit(10));
            (2 + usize::from(digits.is_some()), Element::Fraction(digits.unwrap_or(9)))
        } else if let Some((name, between)) =
            [("TZH:TZM", Some(":")), ("TZHTZM", Some("")), ("TZH", None)].into_iter().find(|(name, _)| starts(name))
        {
            (name.len(), Element::Offset(between))
        } else if ["TZ", "UUUU"].into_iter().any(starts) {
            return Err(unsupported(format!("the format '{format}'")));
        } else if SHORT_ELEMENTS.into_iter().any(starts) {
            let remedy = "use the two-digit elements, such as DD, and put literal text in double quotes";
            return Err(unsupported(format!("the element at `{rest}` in the format '{format}'")).with_remedy(remedy));
        } else if let Some((quoted, _)) = rest.strip_prefix('"').and_then(|inner| inner.split_once('"')) {
            (quoted.len() + 2, Element::Pattern(quoted.replace('%', "%%")))
        } else {
            (first.len_utf8(), Element::Pattern(first.to_string()))
        };
        match (elements.last_mut(), element) {
            (Some(Element::Pattern(so_far)), Element::Pattern(more)) => so_far.push_str(&more),
            (_, element) => elements.push(element),
        }
        rest = rest.get(length..).unwrap_or_default();
    }
    Ok(elements)
}

/// A date, time or timestamp as text.
pub fn print(value: &Value, format: &str) -> Result<Value> {
    let local = match value.ty {
        Type::Time => Value::filled("(DATE '1970-01-01' + $1)", &[value], Type::Ntz),
        _ => value.to(Type::Ntz)?,
    };
    let minutes = match value.offset {
        Offset::Utc => Value::new("0", Type::COUNT),
        _ => Value::filled("((epoch_us($1) - epoch_us($2)) // 60000000)", &[&local, value], Type::COUNT),
    };
    let hours = "CASE WHEN $2 < 0 THEN '-' ELSE '+' END || printf('%02d', abs($2) // 60)";
    let mut pieces: Vec<String> = elements(format)?
        .into_iter()
        .map(|element| match element {
            Element::Pattern(pattern) if pattern.is_empty() => "''".to_owned(),
            Element::Pattern(pattern) => format!("strftime($1, {})", quote(&pattern)),
            Element::Fraction(digits) => format!("left(strftime($1, '%f') || '000', {digits})"),
            Element::Offset(None) => format!("CASE WHEN $2 = 0 THEN 'Z' ELSE {hours} END"),
            Element::Offset(Some(between)) => {
                format!("CASE WHEN $2 = 0 THEN 'Z' ELSE {hours} || printf('{between}%02d', abs($2) % 60) END")
            }
        })
        .collect();
    if !pieces.iter().any(|piece| piece.contains("$1")) {
        pieces.push("left(CAST($1 AS VARCHAR), 0)".to_owned());
    }
    Ok(Value::filled(&format!("({})", joined(pieces, " || ")), &[&local, &minutes], Type::Text))
}

/// How `strptime` reads a format.
pub struct Reading {
    /// A list of patterns, for the text without its offset.
    pub patterns: String,
    pub has_offset: bool,
    pub has_fraction: bool,
    pub has_short_year: bool,
}

pub fn reading(format: &str) -> Result<Reading> {
    let mut elements = elements(format)?;
    let has_offset = elements.pop_if(|last| matches!(last, Element::Offset(_))).is_some();
    let mut pattern = String::new();
    for element in &elements {
        match element {
            Element::Pattern(more) => pattern.push_str(more),
            Element::Fraction(_) => pattern.push_str("%f"),
            Element::Offset(_) => {
                return Err(unsupported(format!("an offset before the end of the format '{format}'")));
            }
        }
    }
    if pattern.contains("%p") {
        pattern = pattern.replace("%H", "%I");
    }
    let pattern = pattern.trim_end();
    let has_fraction = pattern.contains("%f");
    // The fraction may be absent, and either element for a month's name reads both its spellings.
    let mut patterns = vec![pattern.to_owned()];
    for (element, other) in [(".%f", ""), ("%b", "%B"), ("%B", "%b")] {
        if pattern.contains(element) {
            patterns.extend(patterns.iter().map(|pattern| pattern.replace(element, other)).collect::<Vec<_>>());
        }
    }
    let patterns = format!("[{}]", joined(patterns.iter().map(|pattern| quote(pattern)), ", "));
    Ok(Reading { patterns, has_offset, has_fraction, has_short_year: pattern.contains("%y") })
}
