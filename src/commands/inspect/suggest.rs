//! A key and silver types that fit the rows at hand. Where the rows allow two readings, it says so and keeps text.

use std::collections::HashSet;

use regex::Regex;
use serde::Serialize;

use crate::{domain::Ident, lake::manifest::StagedColumn};

#[derive(Serialize)]
pub struct Suggestion {
    pub key: Option<Ident>,
    pub columns: Vec<SuggestedColumn>,
}

#[derive(Serialize)]
pub struct SuggestedColumn {
    pub name: Ident,
    /// As it stands after the column's name in `silver.columns`.
    pub declaration: String,
    pub note: Option<&'static str>,
}

impl Suggestion {
    pub fn from_rows(columns: &[StagedColumn], rows: &[Vec<String>]) -> Self {
        let values = |index: usize| -> Vec<&str> {
            rows.iter().filter_map(|row| Some(row.get(index)?.trim())).filter(|value| !value.is_empty()).collect()
        };
        let is_key = |(index, column): &(usize, &StagedColumn)| {
            let last_word = column.name.as_str().rsplit('_').next().unwrap_or_default();
            let is_named_so = ["ID", "KEY", "GUID", "UUID", "CODE", "NO", "NUMBER", "SKU"].contains(&last_word);
            is_named_so && !rows.is_empty() && values(*index).into_iter().collect::<HashSet<_>>().len() == rows.len()
        };
        let suggested = columns.iter().enumerate().map(|(index, column)| {
            let (declaration, note) = declare(&values(index));
            SuggestedColumn { name: column.name.clone(), declaration, note }
        });
        Self {
            key: columns.iter().enumerate().find(is_key).map(|(_, column)| column.name.clone()),
            columns: suggested.collect(),
        }
    }
}

fn declare(values: &[&str]) -> (String, Option<&'static str>) {
    // No leading zero: `007` is a code, and a number would lose part of it.
    const WHOLE: &str = "-?(0|[1-9][0-9]{0,25})";
    const DATE: &str = "[0-9]{4}-[0-9]{2}-[0-9]{2}";
    let all = |pattern: &str| {
        let pattern = Regex::new(&format!("^(?:{pattern})$"));
        !values.is_empty() && pattern.is_ok_and(|pattern| values.iter().all(|value| pattern.is_match(value)))
    };
    let scale = |mark: char| values.iter().filter_map(|value| Some(value.split_once(mark)?.1.len())).max().unwrap_or(0);
    let text = |note| ("VARCHAR".to_owned(), note);
    let declaration = if all(WHOLE) {
        "INTEGER".to_owned()
    } else if all(&format!("{WHOLE}([.][0-9]{{1,12}})?")) {
        format!("\"NUMBER(38,{})\"", scale('.'))
    } else if all("-?[0-9]{1,3}(,[0-9]{3})?") && scale(',') > 0 {
        return text(Some("a number? Say whether the comma is `decimal` or `thousands`"));
    } else if all(&format!("{WHOLE}(,[0-9]{{1,12}})?")) {
        format!("{{ type: \"NUMBER(38,{})\", decimal: \",\" }}", scale(','))
    } else if let Some((point, group)) = [(',', '.'), ('.', ',')].into_iter().find(|&(point, group)| {
        // Only a value with both marks shows which is which.
        values.iter().any(|value| value.contains(point) && value.contains(group))
            && all(&format!("-?(0|[1-9][0-9]{{0,2}}([{group}][0-9]{{3}}){{0,7}})([{point}][0-9]{{1,12}})?"))
    }) {
        format!("{{ type: \"NUMBER(38,{})\", decimal: \"{point}\", thousands: \"{group}\" }}", scale(point))
    } else if all("(?i:true|false|yes|no)") {
        "BOOLEAN".to_owned()
    } else if all(DATE) {
        "DATE".to_owned()
    } else if all(&format!(
        "{DATE}([T ][0-9]{{2}}:[0-9]{{2}}(:[0-9]{{2}}([.][0-9]{{1,9}})?)?( ?(Z|[+-][0-9:]{{2,5}}))?)?"
    )) {
        "TIMESTAMP_NTZ".to_owned()
    } else if let Some(mark) =
        ['/', '.', '-'].into_iter().find(|mark| all(&format!("[0-9]{{1,2}}[{mark}][0-9]{{1,2}}[{mark}][0-9]{{4}}")))
    {
        let is_day = |part| {
            values
                .iter()
                .any(|value| value.split(mark).nth(part).and_then(|number| number.parse::<u8>().ok()) > Some(12))
        };
        match (is_day(0), is_day(1)) {
            (true, false) => format!("{{ type: DATE, format: DD{mark}MM{mark}YYYY }}"),
            (false, true) => format!("{{ type: DATE, format: MM{mark}DD{mark}YYYY }}"),
            _ => return text(Some("a date? Give a `format` that says whether the day or the month is first")),
        }
    } else {
        return text(None);
    };
    (declaration, None)
}
