//! A `salesforce` source's watermark: where it may be set, and its bound as SOQL.

use jiff::tz::TimeZone;

use super::soql::Soql;
use crate::{
    config::Fields,
    domain::{Error, Result},
    history::Mark,
    source::watermark::{Server, Watermark},
};

pub const PLACEHOLDER: &str = "{watermark}";

pub fn read(fields: &mut Fields<'_>, soql: Option<&Soql>) -> Option<Watermark> {
    let (is_set, watermark) = (fields.node("watermark").is_some(), Watermark::read(fields));
    let (problem, remedy) = match soql? {
        Soql::Object(_) if is_set && soql?.has_window() => ("does not go with `window_field`", "remove one of them"),
        Soql::Object(_) => return watermark.map(|watermark| watermark.served_by(Server::Api)),
        Soql::Written(query) => match (query.contains(PLACEHOLDER), is_set) {
            (false, false) => return None,
            (false, true) => ("is never sent", "write it into the query, as in `WHERE SystemModstamp >= {watermark}`"),
            (true, false) => ("is missing, but the query has its placeholder", "name a field that the query selects"),
            (true, true) if watermark.as_ref()?.start.is_none() => (
                "needs a `start`, since the first query cannot leave its placeholder out",
                "write `watermark: { column: SystemModstamp, start: 2000-01-01T00:00:00Z }`",
            ),
            (true, true) => return watermark.map(|watermark| watermark.served_by(Server::LooseApi)),
        },
    };
    fields.report("watermark", problem, remedy);
    None
}

/// Salesforce gives every time an offset, so a mark without one is a date.
pub fn literal(bound: Mark) -> String {
    match bound {
        Mark::Number(_) => bound.to_string(),
        Mark::Instant(_) => bound.floor().to_string(),
        Mark::Civil(day) => TimeZone::UTC.to_datetime(day).date().to_string(),
    }
}

/// The bound in the type of its field, since SOQL converts none.
pub fn as_kind(bound: Mark, field: &str, kind: &str) -> Result<Mark> {
    match (bound, kind) {
        (Mark::Instant(time) | Mark::Civil(time), "datetime") => Ok(Mark::Instant(time)),
        (Mark::Instant(time) | Mark::Civil(time), "date") => Ok(Mark::Civil(time)),
        (Mark::Number(_), _) if !kind.starts_with("date") => Ok(bound),
        _ => Err(Error::config(format!("the watermark stands at {bound}, but {field} is of type {kind}"))
            .with_remedy("correct `start`, or use `medalist state --reset`")),
    }
}
