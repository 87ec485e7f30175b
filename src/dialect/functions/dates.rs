//! Date and time arithmetic, extraction and zones. Weeks are ISO weeks, as with Snowflake's default parameters.

use super::{
    super::{
        types::Type,
        value::{Offset, Value},
    },
    Call, Rule,
    date_part::{ISO_WEEK, Part},
    has_name, unsupported,
};
use crate::domain::{Error, Result};

const ADDING: &str = "DATEADD TIMEADD TIMESTAMPADD";
const SUBTRACTING: &str = "DATEDIFF TIMEDIFF TIMESTAMPDIFF";

pub const RULES: &[Rule] = &[
    (ADDING, 3, 3, |call| add(Part::of(call.arg(0)?)?, call.arg(1)?, call.arg(2)?)),
    (SUBTRACTING, 3, 3, |call| difference(Part::of(call.arg(0)?)?, call.arg(1)?, call.arg(2)?)),
    ("DATE_TRUNC", 2, 2, |call| truncate(Part::period(call.arg(0)?)?, call.arg(1)?)),
    ("TIME_SLICE", 3, 4, time_slice),
    ("DATE_PART EXTRACT", 2, 2, |call| extract(call.arg(0)?.constant("a date part")?, call.arg(1)?)),
    ("YEAR QUARTER MONTH WEEK WEEKOFYEAR WEEKISO YEAROFWEEK YEAROFWEEKISO", 1, 1, named_part),
    ("DAY DAYOFMONTH DAYOFWEEK DAYOFWEEKISO DAYOFYEAR HOUR MINUTE SECOND", 1, 1, named_part),
    ("ADD_MONTHS", 2, 2, add_months),
    ("LAST_DAY", 1, 2, last_day),
    ("NEXT_DAY PREVIOUS_DAY", 2, 2, adjacent_day),
    ("CONVERT_TIMEZONE", 2, 3, convert_timezone),
];

/// Whether that argument may be a bare word such as `day`.
pub fn takes_part(function: &str, position: usize) -> bool {
    match position {
        0 => [ADDING, SUBTRACTING, "DATE_TRUNC DATE_PART"].iter().any(|names| has_name(names, function)),
        1 => function == "LAST_DAY",
        _ => false,
    }
}

const NANOSECOND: &str = "nanosecond ns nsec nanosec nsecond nanoseconds nanosecs nseconds";

/// What can be extracted besides a [`Part`].
const FIELDS: [(&str, &str); 6] = [
    ("dayofweek weekday dow dw", "dayofweek($1)"),
    ("dayofweekiso dayofweek_iso weekday_iso dow_iso dw_iso", "isodow($1)"),
    ("dayofyear yearday doy dy", "dayofyear($1)"),
    (ISO_WEEK, "week($1)"),
    ("yearofweek yearofweekiso", "isoyear($1)"),
    (NANOSECOND, "(microsecond($1) % 1000000 * 1000)"),
];

const EPOCHS: [(&str, &str); 4] = [
    ("epoch_second epoch epoch_seconds", "(epoch_us(date_trunc('second', $1)) // 1000000)"),
    ("epoch_millisecond epoch_milliseconds", "(epoch_us(date_trunc('millisecond', $1)) // 1000)"),
    ("epoch_microsecond epoch_microseconds", "epoch_us($1)"),
    ("epoch_nanosecond epoch_nanoseconds", "(CAST(epoch_us($1) AS HUGEINT) * 1000)"),
];

pub fn add_interval(moment: Value, amounts: &[(i32, Part)], subtract: bool) -> Result<Value> {
    amounts.iter().try_fold(moment, |moment, (count, part)| {
        let count = i64::from(*count) * if subtract { -1 } else { 1 };
        add(*part, &Value::new(format!("({count})"), Type::COUNT), &moment)
    })
}

/// Changes the local time `$1` of a value, which keeps its type and its offset.
fn adjust(value: &Value, template: &str, other: Option<&Value>) -> Result<Value> {
    let local = timestamp(value)?;
    let changed = Value::filled(template, &[&local, other.unwrap_or(&local)], Type::Ntz);
    match (value.ty, &value.offset) {
        (Type::Date | Type::Time, _) | (Type::Tz, Offset::Utc) => changed.to(value.ty),
        (Type::Tz, _) => {
            let template = "make_timestamptz(epoch_us($1) + epoch_us($2) - epoch_us($3))";
            Ok(Value::filled(template, &[value, &changed, &local], Type::Tz).with_offset(Offset::Wall(changed.sql)))
        }
        _ => Ok(changed),
    }
}

/// Any date, time or text as a local timestamp.
fn timestamp(value: &Value) -> Result<Value> {
    match value.ty {
        Type::Time => Ok(Value::filled("(DATE '1970-01-01' + $1)", &[value], Type::Ntz)),
        Type::Number(..) => Err(Error::other("a date or time is needed, but this is a number")),
        _ => value.to(Type::Ntz),
    }
}

/// Like [`timestamp`], but in UTC.
fn instant(value: &Value) -> Result<Value> {
    if value.ty == Type::Tz { Ok(value.in_utc()) } else { timestamp(value) }
}

fn add(part: Part, count: &Value, value: &Value) -> Result<Value> {
    part.require_in(value)?;
    let value = if value.ty == Type::Date && part > Part::Day { value.to(Type::Ntz)? } else { value.clone() };
    let (template, count) = (format!("($1 + {})", part.interval("$2")), count.integer()?);
    if value.offset == Offset::Lost && part >= Part::Week {
        return Ok(Value::filled(&template, &[&value.in_utc(), &count], Type::Ntz)
            .as_instant()
            .with_offset(Offset::Lost));
    }
    adjust(&value, &template, Some(&count))
}

fn add_months(call: &Call) -> Result<Value> {
    let moved = format!("($1 + {})", Part::Month.interval("$2"));
    // The last day of a month stays the last.
    let template = format!(
        "({moved} + to_days(CAST(CASE WHEN day($1) = day(last_day($1)) THEN day(last_day({moved})) - day({moved}) ELSE 0 END AS INTEGER)))"
    );
    adjust(call.arg(0)?, &template, Some(&call.arg(1)?.integer()?))
}

pub fn truncate(part: Part, value: &Value) -> Result<Value> {
    part.require_in(value)?;
    adjust(value, &format!("CAST(date_trunc('{}', $1) AS TIMESTAMP)", part.in_duckdb()), None)
}

/// Slices count from 1970, and those of weeks from the Monday before it.
fn time_slice(call: &Call) -> Result<Value> {
    let (value, length, part) = (call.arg(0)?, call.arg(1)?.whole_constant("a length")?, Part::of(call.arg(2)?)?);
    let shortest = if value.ty == Type::Date { Part::Day } else { Part::Second };
    if !matches!(value.ty, Type::Date | Type::Ntz | Type::Null) || part > shortest || length < 1 {
        return Err(Error::other(
            "it cuts a DATE into whole days or longer, or a TIMESTAMP_NTZ into seconds or longer",
        ));
    }
    let width = part.interval(&length.to_string());
    let origin = if part == Part::Week { "1969-12-29" } else { "1970-01-01" };
    let start = format!("time_bucket({width}, $1, TIMESTAMP '{origin}')");
    match call.constant(3, "START or END")?.map(str::to_uppercase).as_deref() {
        None | Some("START") => adjust(value, &start, None),
        Some("END") => adjust(value, &format!("({start} + {width})"), None),
        Some(other) => Err(Error::other(format!("a slice has a START and an END, but no {other}"))),
    }
}

/// How many boundaries of `part` lie between the two.
pub fn difference(part: Part, from: &Value, to: &Value) -> Result<Value> {
    let (unit, per) = if part == Part::Week { ("day".to_owned(), " // 7") } else { (part.in_duckdb(), "") };
    let template =
        format!("(date_diff('{unit}', date_trunc('{0}', $1), date_trunc('{0}', $2)){per})", part.in_duckdb());
    let read = if part > Part::Day { instant } else { timestamp };
    Ok(Value::filled(&template, &[&read(from)?, &read(to)?], Type::COUNT))
}

fn named_part(call: &Call) -> Result<Value> {
    extract(&call.name, call.arg(0)?)
}

fn extract(field: &str, value: &Value) -> Result<Value> {
    let field = field.to_lowercase();
    let find =
        |table: &[(&str, &'static str)]| table.iter().find(|(names, _)| has_name(names, &field)).map(|row| row.1);
    let lacking = match value.ty {
        Type::Time => !has_name(NANOSECOND, &field) && !Part::named(&field).is_ok_and(|part| part > Part::Day),
        Type::Date => field.starts_with("epoch_") && !field.starts_with("epoch_second"),
        _ => false,
    };
    if lacking {
        return Err(Error::other(format!("a {} has no {field}", value.ty)));
    }
    if let Some(template) = find(&EPOCHS) {
        return Ok(Value::filled(template, &[&instant(value)?], Type::INTEGER));
    }
    let template = match find(&FIELDS) {
        Some(template) => template.to_owned(),
        None => match Part::named(&field)? {
            Part::Millisecond | Part::Microsecond => return Err(unsupported(format!("extracting {field}"))),
            part => format!("{}($1)", part.in_duckdb()),
        },
    };
    Ok(Value::filled(&template, &[&timestamp(value)?], Type::COUNT))
}

fn last_day(call: &Call) -> Result<Value> {
    let part = call.args.get(1).map_or(Ok(Part::Month), Part::period)?;
    if part > Part::Week {
        return Err(Error::other("the part must be year, quarter, month or week"));
    }
    let template = format!("(CAST(date_trunc('{}', $1) + {} AS DATE) - 1)", part.in_duckdb(), part.interval("1"));
    Ok(Value::filled(&template, &[&call.arg(0)?.to(Type::Date)?], Type::Date))
}

fn adjacent_day(call: &Call) -> Result<Value> {
    let name = call.arg(1)?.constant("a day of the week")?;
    let day =
        ["su", "mo", "tu", "we", "th", "fr", "sa"].iter().position(|day| name.trim().to_lowercase().starts_with(day));
    let day = day.ok_or_else(|| Error::other(format!("'{name}' is no day of the week")))?;
    let template = match call.name.as_str() {
        "NEXT_DAY" => format!("($1 + CAST(({day} - dayofweek($1) + 6) % 7 + 1 AS INTEGER))"),
        _ => format!("($1 - CAST((dayofweek($1) - {day} + 6) % 7 + 1 AS INTEGER))"),
    };
    Ok(Value::filled(&template, &[&call.arg(0)?.to(Type::Date)?], Type::Date))
}

fn convert_timezone(call: &Call) -> Result<Value> {
    let (instant, target) = match call.args.as_slice() {
        [source, target, local] => {
            let (source, local) = (zone(source)?, timestamp(local)?);
            let instant = match source {
                Some(source) => Value::filled("timezone($1, $2)", &[&source, &local], Type::Tz),
                None => local.as_instant(),
            };
            (instant, zone(target)?)
        }
        _ => (call.arg(1)?.to(Type::Tz)?, zone(call.arg(0)?)?),
    };
    let offset = match target {
        None => Offset::Utc,
        Some(zone) if zone.literal.is_some() => Offset::Zone(zone.sql),
        Some(zone) => Offset::Wall(format!("timezone({}, {})", zone.sql, instant.sql)),
    };
    let converted = instant.with_offset(offset);
    if call.args.len() == 3 { converted.wall_clock() } else { Ok(converted) }
}

/// The name of a zone, or nothing for UTC.
fn zone(name: &Value) -> Result<Option<Value>> {
    match name.literal.as_deref() {
        Some("UTC" | "Etc/UTC") => Ok(None),
        // DuckDB also takes abbreviations such as PST.
        Some(literal) if jiff::tz::TimeZone::get(literal).is_err() => {
            Err(Error::other(format!("unknown time zone '{literal}'")).with_remedy("use a name like America/New_York"))
        }
        _ => name.to(Type::Text).map(Some),
    }
}
