//! The query that types and checks bronze rows. Its columns go by position, so that no user's name can clash with
//! another: column 1 of the spec is RAW_1, TEXT_1 and VALUE_1.

use std::collections::BTreeSet;

use super::{Spec, cast, column::Column, condition::Condition, spellings, times};
use crate::{
    domain::{
        Ident,
        naming::METADATA,
        sql::{self, literal},
    },
    target::Relation,
};

pub fn raw(index: usize) -> String {
    format!(r#""RAW_{}""#, index + 1)
}

pub fn value(index: usize) -> String {
    format!(r#""VALUE_{}""#, index + 1)
}

pub fn text(index: usize) -> String {
    format!(r#""TEXT_{}""#, index + 1)
}

pub fn metadata() -> String {
    sql::list(METADATA.map(Ident::exact))
}

/// The bronze rows that meet `filter`, with their raw and typed values, their metadata, IS_DELETED and REASON.
/// REASON is NULL for a row that passes. Under `cleared_when` they have IS_MARKER too.
pub fn query(spec: &Spec, bronze: &str, existing: &Relation, filter: &str) -> String {
    let each = |select: &dyn Fn(usize) -> String| sql::joined((0..spec.columns.len()).map(select), ",\n  ");
    let raws = each(&|index| {
        let as_text = |name: &Ident| Some(existing.column(name)?.as_text());
        let source = match &spec.columns[index].sources().iter().filter_map(as_text).collect::<Vec<_>>()[..] {
            [] => "CAST(NULL AS VARCHAR)".to_owned(),
            [only] => only.clone(),
            several => format!("COALESCE({})", sql::list(several)),
        };
        format!("{source} AS {}", raw(index))
    });
    let deleted = spec.deleted_when.as_ref().map_or("FALSE".to_owned(), Condition::is_met);
    let marker = spec.cleared_when.as_ref().map(|when| format!(r#", {} AS "IS_MARKER""#, when.is_met()));
    let read = BTreeSet::from_iter(spec.conditions().flat_map(|condition| condition.reads.iter().flatten()));
    let absent = read.into_iter().filter(|name| existing.column(name).is_none());
    let bronze = match sql::list(absent.map(|name| format!("CAST(NULL AS VARCHAR) AS {name}"))) {
        nulls if nulls.is_empty() => bronze.to_string(),
        nulls => format!(r#"(SELECT *, {nulls} FROM {bronze}) AS "BRONZE""#),
    };
    let rows = format!(
        "SELECT\n  {raws},\n  {}, {deleted} AS \"IS_DELETED\"{}\nFROM {bronze} WHERE {filter}",
        metadata(),
        marker.unwrap_or_default()
    );
    layered(rows, casts(&spec.columns).chain([format!(r#"{} AS "REASON""#, reason(spec))]))
}

/// Adds TEXT_1 and VALUE_1 to `rows`, which have RAW_1.
pub fn of_one_column(column: &Column, rows: String) -> String {
    layered(rows, casts(std::slice::from_ref(column)))
}

/// For a row of [`query`], the nanoseconds that a time has beyond its microseconds.
pub fn nanoseconds(spec: &Spec, index: usize) -> String {
    let column = &spec.columns[index];
    times::nanoseconds(column, &spelling(index, spellings::steps(column, |step| spelling(index, step)).len()))
}

/// The layers that lead from the raw texts to the values.
fn casts(columns: &[Column]) -> impl Iterator<Item = String> {
    let each = |select: &dyn Fn(usize) -> String| sql::joined((0..columns.len()).map(select), ",\n  ");
    let texts = each(&|index| format!("{} AS {}", cast::prepared(&columns[index], &raw(index)), text(index)));
    let steps = |(index, column)| spellings::steps(column, |step| spelling(index, step));
    let steps = Vec::from_iter(columns.iter().enumerate().map(steps));
    let last_spelling = |index: usize| spelling(index, steps[index].len());
    let values = each(&|index| format!("{} AS {}", cast::typed(&columns[index], &last_spelling(index)), value(index)));
    let respelt = (0..steps.iter().map(Vec::len).max().unwrap_or(0)).map(move |step| {
        let column =
            |(index, own): (usize, &Vec<String>)| Some(format!("{} AS {}", own.get(step)?, spelling(index, step + 1)));
        sql::joined(steps.iter().enumerate().filter_map(column), ",\n  ")
    });
    [texts].into_iter().chain(respelt).chain([values])
}

/// `rows` with each layer's columns, which may use those of the layers before it.
fn layered(rows: String, layers: impl Iterator<Item = String>) -> String {
    let mut selects = vec![rows];
    selects.extend(layers.zip(0..).map(|(columns, step)| format!("SELECT *,\n  {columns}\nFROM \"STEP_{step}\"")));
    let last = selects.pop().unwrap_or_default();
    let named = selects.iter().enumerate().map(|(step, select)| format!("\"STEP_{step}\" AS ({select})"));
    format!("WITH {}\n{last}", sql::joined(named, ",\n"))
}

/// The text after so many steps of respelling.
fn spelling(index: usize, steps: usize) -> String {
    if steps == 0 { text(index) } else { format!(r#""TEXT_{}_{steps}""#, index + 1) }
}

fn reason(spec: &Spec) -> String {
    let (mut parts, marked) = (Vec::new(), spec.marked_column());
    let unless_marker = if marked.is_some() { r#"WHEN "IS_MARKER" THEN '' "# } else { "" };
    for (index, column) in spec.columns.iter().enumerate() {
        let failures = cast::failures(column, &text(index), &value(index));
        if failures.is_empty() {
            continue;
        }
        // A delete often carries nothing but its key.
        let exempt = spec.deleted_when.is_some() && !spec.ranks_by(column);
        let cases = failures
            .iter()
            .map(|(when, why)| format!("WHEN {when} THEN {}", literal(format!("{} {why}; ", column.name.as_str()))));
        let first = if exempt { r#"WHEN "IS_DELETED" THEN '' "# } else { "" };
        let marker = if marked == Some(index) { "" } else { unless_marker };
        parts.push(format!("CASE {marker}{first}{} ELSE '' END", sql::joined(cases, " ")));
    }
    let key = spec.columns.iter().enumerate().filter(|(_, column)| spec.key.contains(&column.name));
    let (no_key, names) = match &spec.key[..] {
        [] => (r#""RECORD_HASH" IS NULL"#.to_owned(), "RECORD_HASH".to_owned()),
        names => (
            sql::joined(key.map(|(index, _)| format!("{} IS NULL", text(index))), " AND "),
            sql::list(names.iter().map(Ident::as_str)),
        ),
    };
    let why = literal(format!("the key ({names}) is NULL; "));
    parts.push(format!("CASE {unless_marker}WHEN {no_key} THEN {why} ELSE '' END"));
    if let Some(index) = marked {
        let why =
            literal(format!("{} is NULL in a row that meets `cleared_when`; ", spec.columns[index].name.as_str()));
        parts.push(format!(r#"CASE WHEN "IS_MARKER" AND {} IS NULL THEN {why} ELSE '' END"#, text(index)));
    }
    format!("NULLIF(RTRIM(CONCAT('',\n  {}), '; '), '')", parts.join(",\n  "))
}
