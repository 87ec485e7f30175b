//! Paths into a VARIANT, and making objects. DuckDB holds a VARIANT as JSON.

use super::{
    super::{types::Type, value::Value},
    Call, MANY, Rule, apply,
};
use crate::domain::{Error, Result, sql::list};

pub const RULES: &[Rule] = &[
    ("GET", 2, 2, |call| get(call.arg(0)?, call.arg(1)?)),
    ("GET_PATH", 2, 2, |call| get_path(call.arg(0)?, call.arg(1)?.constant("a path")?)),
    ("JSON_EXTRACT_PATH_TEXT", 2, 2, path_text),
    ("OBJECT_CONSTRUCT OBJECT_CONSTRUCT_KEEP_NULL", 0, MANY, object),
    ("OBJECT_INSERT", 3, 4, insert),
];

fn variant(value: &Value) -> Result<Value> {
    match value.ty {
        Type::Variant | Type::Null => value.to(Type::Variant),
        other => {
            Err(Error::other(format!("a path needs a VARIANT, but this is {other}")).with_remedy("use PARSE_JSON"))
        }
    }
}

/// The value as an `array` or an `object`, as TO_ARRAY or TO_OBJECT gives it. DuckDB would take anything else for an
/// empty one.
pub fn holding(value: &Value, kind: &str) -> Result<Value> {
    let kind = kind.to_uppercase();
    let otherwise = match kind.as_str() {
        "ARRAY" => "json_array($1)",
        _ => "error('an OBJECT is needed, but the VARIANT holds ' || left($1, 100))",
    };
    let template =
        format!("(CASE WHEN json_type($1) = '{kind}' THEN $1 WHEN json_type($1) <> 'NULL' THEN {otherwise} END)");
    Ok(Value::filled(&template, &[&value.to(Type::Variant)?], Type::Variant))
}

/// An object's member or an array's element.
pub fn get(container: &Value, key: &Value) -> Result<Value> {
    let container = variant(container)?;
    let (template, key) = match (key.ty, &key.literal) {
        (Type::Text, Some(name)) if !name.is_empty() && name != "*" && !name.contains(['"', '\\']) => {
            ("json_extract($1, $2)", Value::text(&format!("$.\"{name}\"")))
        }
        // A JSON pointer can spell any key, but would also take '0' for an index.
        (Type::Text | Type::Variant, _) => (
            "(CASE json_type($1) WHEN 'OBJECT' THEN json_extract($1, '/' || replace(replace($2, '~', '~0'), '/', '~1')) END)",
            key.to(Type::Text)?,
        ),
        _ => (
            "json_extract($1, CASE WHEN $2 < 0 THEN error('Invalid extraction path: an index is negative') \
             ELSE '$[' || $2 || ']' END)",
            key.integer()?,
        ),
    };
    Ok(Value::filled(template, &[&container, &key], Type::Variant))
}

/// Follows a path such as `a.b[0]."c d"`.
pub fn get_path(container: &Value, path: &str) -> Result<Value> {
    let invalid = || Error::other(format!("invalid path '{path}'"));
    let mut value = variant(container)?;
    let mut rest = path;
    while !rest.is_empty() {
        let step = rest.strip_prefix(['.', ':']).unwrap_or(rest);
        let (key, after) = if let Some(quoted) = step.strip_prefix('"') {
            quoted.split_once('"').map(|(name, after)| (Value::text(name), after))
        } else if let Some(quoted) = step.strip_prefix("['") {
            quoted.split_once("']").map(|(name, after)| (Value::text(name), after))
        } else if let Some(quoted) = step.strip_prefix("[\"") {
            quoted.split_once("\"]").map(|(name, after)| (Value::text(name), after))
        } else if let Some(index) = step.strip_prefix('[') {
            index.split_once(']').and_then(|(digits, after)| Some((Value::number(digits)?, after)))
        } else {
            let (name, after) = step.split_at(step.find(['.', ':', '[']).unwrap_or(step.len()));
            (!name.is_empty()).then(|| (Value::text(name), after))
        }
        .ok_or_else(invalid)?;
        value = get(&value, &key)?;
        rest = after;
    }
    Ok(value)
}

fn path_text(call: &Call) -> Result<Value> {
    get_path(&apply("PARSE_JSON", vec![call.arg(0)?.clone()])?, call.arg(1)?.constant("a path")?)?.to(Type::Text)
}

/// An object of a list of entries, with its keys in order. A repeated key fails.
fn from_entries(entries: &str, keep: &str) -> String {
    format!("to_json(map_from_entries(list_sort(list_filter({entries}, lambda \"#entry\": {keep}), 'ASC')))")
}

const HAS_KEY: &str = "\"#entry\"['key'] IS NOT NULL";

fn object(call: &Call) -> Result<Value> {
    if call.args.is_empty() {
        return Ok(Value::new("json_object()", Type::Variant));
    }
    let entry = |pair: &[Value]| match pair {
        [key, value] => {
            Ok(format!("{{'key': {}, 'value': {}}}", key.to(Type::Text)?.sql, value.to(Type::Variant)?.sql))
        }
        _ => Err(Error::other("it takes a value for every key")),
    };
    let entries = format!("[{}]", list(call.args.chunks(2).map(entry).collect::<Result<Vec<_>>>()?));
    let has_value = if call.name == "OBJECT_CONSTRUCT" { " AND \"#entry\"['value'] IS NOT NULL" } else { "" };
    Ok(Value::new(from_entries(&entries, &format!("{HAS_KEY}{has_value}")), Type::Variant))
}

fn insert(call: &Call) -> Result<Value> {
    let replaces =
        call.args.get(3).map_or_else(|| Ok(Value::new("false", Type::Boolean)), |flag| flag.to(Type::Boolean))?;
    let entries = "list_concat(list_filter(map_entries(CAST($1 AS MAP(VARCHAR, JSON))), \
        lambda \"#old\": NOT ($4 AND \"#old\"['key'] IS NOT DISTINCT FROM $2)), \
        CASE WHEN $3 IS NOT NULL THEN [{'key': $2, 'value': $3}] END)";
    let template = format!("(CASE WHEN $1 IS NOT NULL THEN {} END)", from_entries(entries, HAS_KEY));
    let object = holding(&variant(call.arg(0)?)?, "object")?;
    let args = [&object, &call.arg(1)?.to(Type::Text)?, &call.arg(2)?.to(Type::Variant)?, &replaces];
    Ok(Value::filled(&template, &args, Type::Variant))
}
