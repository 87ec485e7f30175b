//! What a value may look like, and the JSON Schema that says so.

use std::any::TypeId;

use serde_json::{Map, Value as Json, json};

use super::{ByteSize, Period};

#[derive(Clone, PartialEq)]
pub enum Shape {
    Any,
    Text,
    Flag,
    Count,
    Size,
    Period,
    Choice(Vec<String>),
    Either(Vec<Shape>),
    /// A list, or one value standing for a list of one.
    List(Box<Shape>),
    /// A mapping whose keys the user chooses.
    Named(Box<Shape>),
    Mapping(Vec<Key>),
    /// A mapping whose `type` decides its keys.
    Typed(Vec<(String, Vec<Key>)>),
}

#[derive(Clone, PartialEq)]
pub struct Key {
    pub(super) name: &'static str,
    pub(super) about: &'static str,
    pub(super) is_required: bool,
    pub(super) shapes: Vec<Shape>,
}

pub(super) const ABOUT_TYPE: &str = "Decides which other keys there are";

impl Shape {
    pub fn choice<T>(options: &[(&str, T)]) -> Self {
        Self::Choice(options.iter().map(|(name, _)| (*name).to_owned()).collect())
    }

    /// For a type that is read through `FromStr`, and so cannot speak for itself.
    pub(super) fn parsed<T: 'static>() -> Self {
        match TypeId::of::<T>() {
            id if id == TypeId::of::<Period>() => Self::Period,
            id if id == TypeId::of::<ByteSize>() => Self::Size,
            _ => Self::Text,
        }
    }

    /// It allows null everywhere and requires no key, because a file may hold only what differs from its template.
    pub fn json_schema(&self, title: &str) -> Json {
        let written =
            |native, pattern| json!({"anyOf": [native, {"type": "string", "pattern": pattern}, defined("deferred")]});
        let whole = || json!({"type": "integer", "minimum": 0});
        json!({
            "$schema": "http://json-schema.org/draft-07/schema#",
            "title": title,
            "allOf": [self.json()],
            "definitions": {
                "text": {"type": ["string", "number", "boolean", "null"]},
                "deferred": {"type": ["string", "null"], "pattern": r"\$\{|\{\{|\{%"},
                "flag": written(json!({"type": "boolean"}), "^(true|false)$"),
                "count": written(whole(), "^[0-9]+$"),
                "size": written(whole(), "^[0-9]+ *([KMGkmg]?[Bb])?$"),
                "period": written(json!({"type": "null"}), "^[0-9]+ *[smhd]$"),
            },
        })
    }

    fn json(&self) -> Json {
        match self {
            Self::Any => json!({}),
            Self::Text => defined("text"),
            Self::Flag => defined("flag"),
            Self::Count => defined("count"),
            Self::Size => defined("size"),
            Self::Period => defined("period"),
            Self::Choice(options) => {
                let lowered = options.iter().map(|option| option.to_lowercase()).filter(|it| !options.contains(it));
                json!({"anyOf": [{"enum": Vec::from_iter(options.iter().cloned().chain(lowered))}, defined("deferred")]})
            }
            Self::Either(shapes) => either(shapes),
            Self::List(item) => json!({"anyOf": [{"type": "array", "items": item.json()}, item.json()]}),
            Self::Named(value) => json!({"type": ["object", "null"], "additionalProperties": value.json()}),
            Self::Mapping(keys) => mapping(keys),
            Self::Typed(types) => typed(types),
        }
    }
}

fn defined(name: &str) -> Json {
    json!({"$ref": format!("#/definitions/{name}")})
}

fn either(shapes: &[Shape]) -> Json {
    match shapes {
        [] => json!({}),
        [only] => only.json(),
        _ => json!({"anyOf": Vec::from_iter(shapes.iter().map(Shape::json))}),
    }
}

fn mapping(keys: &[Key]) -> Json {
    let properties = keys.iter().map(|key| {
        let shape = either(&key.shapes);
        // In this draft, whatever stands beside a `$ref` is ignored.
        let mut property = if shape.get("$ref").is_some() { json!({"allOf": [shape]}) } else { shape };
        property["description"] = format!("{}{}", key.about, if key.is_required { ". Required" } else { "" }).into();
        (key.name.to_owned(), property)
    });
    json!({"type": ["object", "null"], "properties": Map::from_iter(properties), "additionalProperties": false})
}

/// Where a template or a variable gives the type, any type's keys will do.
fn typed(types: &[(String, Vec<Key>)]) -> Json {
    let names = Vec::from_iter(types.iter().map(|(name, _)| name.clone()));
    let mut all_keys = Vec::from_iter(types.iter().flat_map(|(_, keys)| keys).map(|key| key.name));
    all_keys.sort_unstable();
    all_keys.dedup();
    let is_one_of = |names: Json| json!({"required": ["type"], "properties": {"type": {"enum": names}}});
    let mut cases = vec![json!({"if": is_one_of(json!(names)), "else": {"propertyNames": {"enum": all_keys}}})];
    cases.extend(types.iter().map(|(name, keys)| json!({"if": is_one_of(json!([name])), "then": mapping(keys)})));
    let mut kind = Shape::Choice(names).json();
    kind["description"] = ABOUT_TYPE.into();
    json!({"type": ["object", "null"], "properties": {"type": kind}, "allOf": cases})
}
