//! Takes a protocol's wrapping off a JSON record, as `unwrap`, `collapse` and `drop` ask. Values keep their text.

use std::fmt;

use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::json::{invalid, repeated, too_deep};
use crate::format::{Reading, row::Fault};

/// A key and its value, as JSON text.
type Member<'a> = (&'a str, &'a str);

pub fn is_needed(reading: &Reading) -> bool {
    reading.unwrap.is_some() || reading.collapse.is_some() || !reading.drop.is_empty()
}

/// Writes the object that `record` stands for to `out`.
pub fn record(record: &str, reading: &Reading, deepest: usize, out: &mut String) -> Result<(), Fault> {
    let mut own = members(record, 1)?;
    if let Some(wrapper_key) = &reading.unwrap {
        own.retain(|(key, _)| is_key(key, wrapper_key));
        own = match own[..] {
            [(_, inner)] if inner.starts_with('{') => members(inner, 2)?,
            [_, _, ..] => return Err(repeated(wrapper_key)),
            _ => {
                let reason = format!("the record has no object under {wrapper_key:?}");
                return Err(Fault::reject(reason, "check what the source sent"));
            }
        };
    }
    write_object(&without_dropped(own, reading), reading, 1, deepest, out)
}

fn write_value(value: &str, reading: &Reading, depth: usize, deepest: usize, out: &mut String) -> Result<(), Fault> {
    if !value.starts_with(['[', '{']) {
        out.push_str(value);
        return Ok(());
    }
    if depth > deepest {
        return Err(too_deep(deepest));
    }
    if value.starts_with('[') {
        return write_list(&items(value, depth)?, reading, depth, deepest, out);
    }
    let members = without_dropped(members(value, depth)?, reading);
    match (&members[..], &reading.collapse) {
        ([(key, list)], Some(collapse)) if is_key(key, collapse) && list.starts_with('[') => {
            match &items(list, depth)?[..] {
                [] => write_value("null", reading, depth, deepest, out),
                [only] => write_value(only.get(), reading, depth + 1, deepest, out),
                several => write_list(several, reading, depth, deepest, out),
            }
        }
        _ => write_object(&members, reading, depth, deepest, out),
    }
}

fn write_object(
    members: &[Member<'_>],
    reading: &Reading,
    depth: usize,
    deepest: usize,
    out: &mut String,
) -> Result<(), Fault> {
    out.push('{');
    for (index, (key, value)) in members.iter().enumerate() {
        out.extend([if index == 0 { "" } else { "," }, key, ":"]);
        write_value(value, reading, depth + 1, deepest, out)?;
    }
    out.push('}');
    Ok(())
}

fn write_list(
    items: &[&RawValue],
    reading: &Reading,
    depth: usize,
    deepest: usize,
    out: &mut String,
) -> Result<(), Fault> {
    out.push('[');
    for (index, item) in items.iter().enumerate() {
        out.extend((index > 0).then_some(','));
        write_value(item.get(), reading, depth + 1, deepest, out)?;
    }
    out.push(']');
    Ok(())
}

fn without_dropped<'a>(mut members: Vec<Member<'a>>, reading: &Reading) -> Vec<Member<'a>> {
    members.retain(|(key, _)| !reading.drop.iter().any(|dropped| is_key(key, dropped)));
    members
}

fn is_key(quoted: &str, name: &str) -> bool {
    if quoted.contains('\\') {
        serde_json::from_str::<String>(quoted).is_ok_and(|key| key == name)
    } else {
        quoted.trim_matches('"') == name
    }
}

fn items(list: &str, depth: usize) -> Result<Vec<&RawValue>, Fault> {
    serde_json::from_str(list).map_err(|cause| invalid(&cause, depth))
}

/// In order and with any repeats, which a map would hide.
fn members(object: &str, depth: usize) -> Result<Vec<Member<'_>>, Fault> {
    let mut parser = serde_json::Deserializer::from_str(object);
    let parsed = parser.deserialize_map(InOrder).and_then(|members| parser.end().map(|()| members));
    parsed.map_err(|cause| invalid(&cause, depth))
}

struct InOrder;

impl<'de> Visitor<'de> for InOrder {
    type Value = Vec<Member<'de>>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Self::Value, A::Error> {
        let mut members = Vec::new();
        while let Some((key, value)) = entries.next_entry::<&RawValue, &RawValue>()? {
            members.push((key.get(), value.get()));
        }
        Ok(members)
    }
}
