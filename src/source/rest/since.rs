//! A `rest` source's watermark: its placeholders, and the requests that can hold them.

use jiff::tz::TimeZone;

use super::endpoint::Endpoint;
use crate::{
    config::Fields,
    domain::{Error, Result},
    history::Mark,
    source::watermark::{Server, Watermark},
};

pub const PLACEHOLDERS: [&str; 4] = ["watermark", "watermark_date", "watermark_epoch", "watermark_epoch_ms"];

pub fn read(fields: &mut Fields<'_>, endpoint: Option<&Endpoint>, child: Option<&Endpoint>) -> Option<Watermark> {
    let (is_set, watermark) = (fields.node("watermark").is_some(), Watermark::read(fields));
    let holders: Vec<_> = [endpoint?].into_iter().chain(child).filter(|holder| holder.holds_watermark()).collect();
    let (problem, remedy) = match holders[..] {
        [] if is_set => ("is never sent", "put {watermark} in the request, as in `params: { since: \"{watermark}\" }`"),
        [_, ..] if !is_set => {
            ("is missing, but the request has its placeholder", "name the field: `watermark: updated_at`")
        }
        [_, _] => ("can follow only one endpoint's records", "keep its placeholder in the `child` or outside it"),
        [holder] if watermark.as_ref()?.start.is_none() && !holder.can_omit_watermark() => (
            "needs a `start`, since the first request cannot leave its placeholder out",
            "write `watermark: { column: …, start: … }`, or make the placeholder a parameter's whole value",
        ),
        _ => return watermark.map(|watermark| watermark.served_by(Server::LooseApi)),
    };
    fields.report("watermark", problem, remedy);
    None
}

/// The value of one of [`PLACEHOLDERS`]. A time is rounded down to the second, which every API takes.
pub fn value(name: &str, bound: Mark, zone: &TimeZone) -> Result<String> {
    let time = match bound.floor() {
        Mark::Number(_) if name == "watermark" => return Ok(bound.to_string()),
        whole if name == "watermark" => return Ok(whole.to_string()),
        Mark::Instant(time) => time,
        Mark::Civil(time) => zone.to_timestamp(TimeZone::UTC.to_datetime(time)).unwrap_or(time),
        Mark::Number(_) => {
            let error = Error::config(format!("{{{name}}} is for times, but the watermark is the number {bound}"));
            return Err(error.with_remedy("use {watermark}, which sends a number as it is"));
        }
    };
    Ok(match name {
        "watermark_date" => zone.to_datetime(time).date().to_string(),
        "watermark_epoch" => time.as_second().to_string(),
        _ => time.as_millisecond().to_string(),
    })
}

/// `text` as a JSON number that is no greater, if it is a number.
pub fn number(text: &str) -> Option<serde_json::Number> {
    let exact = |text: &str| text.parse().ok().filter(|number: &serde_json::Number| number.to_string() == text);
    exact(text).or_else(|| exact(&text.parse::<Mark>().ok()?.floor().to_string()))
}
