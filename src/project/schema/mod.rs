//! A JSON Schema of the config files, for editors, made from the table in `keys.txt`.

use serde_json::{Map, Value, json};

const KEYS: &str = include_str!("keys.txt");

/// The schema of a client's file, or of a template.
pub fn client() -> Value {
    document("A medalist client", "client")
}

pub fn environments() -> Value {
    document("medalist's environments", "{environment}")
}

fn document(title: &str, root: &str) -> Value {
    let mut definitions = Definitions { mappings: mappings(), used: Map::new() };
    let root = definitions.shape(root);
    json!({
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": title,
        "allOf": [root],
        "definitions": definitions.used,
    })
}

#[derive(Clone)]
struct Key {
    name: &'static str,
    shape: &'static str,
    description: &'static str,
}

/// Each mapping's keys, with those that it takes from earlier mappings first.
fn mappings() -> Vec<(&'static str, Vec<Key>)> {
    let mut mappings: Vec<(&str, Vec<Key>)> = Vec::new();
    for line in KEYS.lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
        let (name, rest) = first_word(line);
        if !line.starts_with(' ') {
            let included = mappings.iter().filter(|(other, _)| rest.split(' ').any(|name| name == *other));
            let keys = included.flat_map(|(_, keys)| keys.clone()).collect();
            mappings.push((name.trim_end_matches(':'), keys));
        } else if let Some((_, keys)) = mappings.last_mut() {
            let (shape, description) = first_word(rest);
            keys.push(Key { name, shape, description });
        }
    }
    mappings
}

fn first_word(text: &str) -> (&str, &str) {
    text.trim().split_once(' ').map_or((text.trim(), ""), |(word, rest)| (word, rest.trim()))
}

struct Definitions {
    mappings: Vec<(&'static str, Vec<Key>)>,
    used: Map<String, Value>,
}

impl Definitions {
    /// Every shape allows null and requires no key, because a file may hold only what differs from its template.
    fn shape(&mut self, shape: &str) -> Value {
        if let Some(item) = shape.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
            let item = self.shape(item);
            return json!({"anyOf": [{"type": "array", "items": item}, item]});
        }
        if let Some(value) = shape.strip_prefix('{').and_then(|rest| rest.strip_suffix('}')) {
            return json!({"type": ["object", "null"], "additionalProperties": self.shape(value)});
        }
        if let Some(choices) = shape.strip_prefix('=') {
            return json!({"anyOf": [{"enum": choices.split(',').collect::<Vec<_>>()}, self.shape("deferred")]});
        }
        if shape.contains('|') {
            return json!({"anyOf": shape.split('|').map(|each| self.shape(each)).collect::<Vec<_>>()});
        }
        if !self.used.contains_key(shape) {
            let definition = self.define(shape);
            self.used.insert(shape.to_owned(), definition);
        }
        json!({"$ref": format!("#/definitions/{shape}")})
    }

    fn define(&mut self, name: &str) -> Value {
        let (native, pattern) = match name {
            "any" => return json!({}),
            "text" => return json!({"type": ["string", "number", "boolean", "null"]}),
            "deferred" => return json!({"type": ["string", "null"], "pattern": r"\$\{|\{\{|\{%"}),
            "flag" => (json!({"type": "boolean"}), "^(true|false)$"),
            "count" => (json!({"type": "integer", "minimum": 0}), "^[0-9]+$"),
            "size" => (json!({"type": "integer", "minimum": 0}), "^[0-9]+ *([KMGkmg]?[Bb])?$"),
            "period" => (json!({"type": "null"}), "^[0-9]+ *[smhd]$"),
            _ => return self.mapping(name),
        };
        json!({"anyOf": [native, {"type": "string", "pattern": pattern}, self.shape("deferred")]})
    }

    fn mapping(&mut self, name: &str) -> Value {
        let Some((_, keys)) = self.mappings.iter().find(|(other, _)| *other == name).cloned() else {
            return self.by_type(name);
        };
        let mut properties = Map::new();
        if name.contains('.') {
            properties.insert("type".to_owned(), json!({"description": "Decides which other keys there are"}));
        }
        for key in keys {
            let shape = self.shape(key.shape);
            // In this draft, whatever stands beside a `$ref` is ignored.
            let mut property = if shape.get("$ref").is_some() { json!({"allOf": [shape]}) } else { shape };
            property["description"] = key.description.into();
            properties.insert(key.name.to_owned(), property);
        }
        json!({"type": ["object", "null"], "properties": properties, "additionalProperties": false})
    }

    /// One of the mappings `name.TYPE`. Where a template or a variable gives the type, any type's keys will do.
    fn by_type(&mut self, name: &str) -> Value {
        let prefix = format!("{name}.");
        let (mut types, mut keys) = (Vec::new(), vec!["type"]);
        for (variant, own) in &self.mappings {
            if let Some(kind) = variant.strip_prefix(&prefix) {
                types.push(kind);
                keys.extend(own.iter().map(|key| key.name));
            }
        }
        keys.sort_unstable();
        keys.dedup();
        let is_one_of = |types: &[&str]| json!({"required": ["type"], "properties": {"type": {"enum": types}}});
        let mut cases = vec![json!({"if": is_one_of(&types), "else": {"propertyNames": {"enum": keys}}})];
        for kind in &types {
            cases.push(json!({"if": is_one_of(&[kind]), "then": self.shape(&format!("{prefix}{kind}"))}));
        }
        let mut kind = self.shape(&format!("={}", types.join(",")));
        kind["description"] = "Decides which other keys there are".into();
        json!({"type": ["object", "null"], "properties": {"type": kind}, "allOf": cases})
    }
}
