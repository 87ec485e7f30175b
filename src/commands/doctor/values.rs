//! The values that loaders tend to change, and whether bronze has them as they were sent.

use serde_json::{Value, json};

use super::{Finding, Scratch, checklist::all_clear};
use crate::domain::{Error, Result, wording::count};

/// A reserved word and a word in another script. Each holds every value.
const COLUMNS: [&str; 2] = ["SELECT", "名前"];

const AWKWARD: &[(&str, &str)] = &[
    ("leading zeros", "007"),
    ("trailing zero", "7.10"),
    ("exponent", "1e5"),
    ("25-digit id", "1234567890123456789012345"),
    ("date-like text", "03/04/2026"),
    ("trailing backslash", r"D:\"),
    ("backslash before a quote", r#"a\"b"#),
    ("backslash and n", r"a\nb"),
    ("backslash and N", r"\N"),
    ("the word null", "null"),
    ("the word NULL", "NULL"),
    ("empty string", ""),
    ("one space", " "),
    ("outer spaces", "  a b  "),
    ("double quotes", r#""a" 5" """#),
    ("single quotes", "'it's'"),
    ("commas", ",a,,b,"),
    ("CR", "a\rb\r"),
    ("LF", "a\n\nb\n"),
    ("CRLF", "a\r\nb\r\n"),
    ("tab", "\ta\tb\t"),
    ("NUL", "a\0b"),
    ("BOM", "\u{feff}a\u{feff}"),
    ("emoji", "👩\u{200d}💻🙂"),
    ("combining marks", "e\u{301} \u{e9}"),
    ("line separators", "a\u{85}b\u{2028}c"),
];

fn cases() -> impl Iterator<Item = (&'static str, Option<String>)> {
    let long = format!("{}end", "long, \"é\" ".repeat(20_000));
    let short = AWKWARD.iter().map(|(name, text)| (*name, Some((*text).to_owned())));
    short.chain([("NULL", None), ("long value", Some(long))])
}

pub fn records() -> impl Iterator<Item = Value> {
    cases().map(|(name, text)| json!({"LABEL": name, COLUMNS[0]: text, COLUMNS[1]: text}))
}

pub fn compare(scratch: &Scratch<'_>) -> Result<Finding> {
    let [reserved, foreign] = COLUMNS;
    let query = format!(r#"SELECT "LABEL", "{reserved}", "{foreign}" FROM {}"#, scratch.bronze);
    let found: Vec<(Option<String>, [Option<String>; 2])> = scratch
        .connect()?
        .execute(&query)?
        .read(|cells| Ok((cells.optional()?, [cells.optional()?, cells.optional()?])))?;
    let differences = cases().filter_map(|(name, sent)| {
        let rows: Vec<_> = found.iter().filter(|(label, _)| label.as_deref() == Some(name)).collect();
        let difference = match rows[..] {
            [(_, values)] => {
                let other = values.iter().find(|value| **value != sent)?;
                format!("sent {}, got {}", shown(sent.as_deref()), shown(other.as_deref()))
            }
            _ => format!("sent 1 row, got {}", rows.len()),
        };
        Some(Error::refused(format!("{name}: {difference}")))
    });
    all_clear(differences.collect())?;
    Ok(Finding::Sound(format!("{} came back unchanged", count(cases().count() as u64, "awkward value"))))
}

/// Short, and with nothing invisible.
pub fn shown(value: Option<&str>) -> String {
    const LONGEST: usize = 40;
    let Some(text) = value else { return "NULL".to_owned() };
    match text.chars().count() {
        0..=LONGEST => format!("{text:?}"),
        length => {
            format!("{:?}… ({})", text.chars().take(LONGEST).collect::<String>(), count(length as u64, "character"))
        }
    }
}
