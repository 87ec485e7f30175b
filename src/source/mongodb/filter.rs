//! `filter:`, as a YAML mapping or as Extended JSON text.

use serde_json::Value as Json;

use crate::{
    config::{FromNode, Node, Place, Shape, Value},
    domain::Result,
};

#[cfg_attr(not(feature = "mongodb"), expect(dead_code, reason = "without the driver, settings are only checked"))]
pub struct Filter {
    pub json: Json,
    pub place: Place,
}

impl FromNode for Filter {
    fn from_node(node: &Node, key: &str) -> Result<Self> {
        let unusable = |why: String| {
            let remedy = r#"write a mapping such as `{ status: paid }`, or JSON such as '{"_id": {"$oid": "…"}}'"#;
            node.place.error(format!("`{key}` is not a query: {why}")).with_remedy(remedy)
        };
        let json = match node.value {
            Value::Text { .. } => {
                serde_json::from_str(&node.parsed::<String>(key)?).map_err(|cause| unusable(cause.to_string()))?
            }
            _ => to_json(node, key)?,
        };
        if !json.is_object() {
            return Err(unusable("it has no fields".to_owned()));
        }
        Ok(Self { json, place: node.place.clone() })
    }

    fn shape() -> Shape {
        Shape::Either(vec![Shape::Text, Shape::Named(Box::new(Shape::Any))])
    }
}

fn to_json(node: &Node, key: &str) -> Result<Json> {
    match &node.value {
        Value::Null => Ok(Json::Null),
        Value::Text { bare, .. } => {
            let text: String = node.parsed(key)?;
            // Extended JSON wants these as text, so that no digit is lost.
            let may_be_literal = *bare && key != "$oid" && !key.starts_with("$number");
            let is_literal = |json: &Json| may_be_literal && (json.is_number() || json.is_boolean());
            Ok(serde_json::from_str(&text).ok().filter(is_literal).unwrap_or(Json::String(text)))
        }
        Value::List(items) => items.iter().map(|item| to_json(item, key)).collect(),
        Value::Map(entries) => {
            entries.iter().map(|entry| Ok((entry.key.clone(), to_json(&entry.node, &entry.key)?))).collect()
        }
    }
}
