//! The query to send: the user's own, or one written from `object` and its description.

use std::str::FromStr;

use serde::Deserialize;

use super::{org::Org, since};
use crate::{
    config::{Fields, FromNode, Node},
    domain::{Error, Result, wording},
    history::Mark,
    source::{api::Span, http::Call},
};

const START: &str = "{window_start}";
const END: &str = "{window_end}";
/// Their type is known without asking.
const AUDIT_TIMES: [&str; 3] = ["SystemModstamp", "LastModifiedDate", "CreatedDate"];
const TIMES: [&str; 2] = ["date", "datetime"];
const ORDERED: [&str; 7] = ["date", "datetime", "int", "long", "double", "currency", "percent"];
const NOT_IN_BULK: [&str; 3] = ["address", "location", "base64"];

pub enum Soql {
    Written(String),
    Object(Selection),
}

/// What one batch asks of the query.
pub struct Wanted<'a> {
    pub span: Option<&'a Span>,
    /// The watermark's field, as configured.
    pub watermark: Option<&'a str>,
    pub bound: Option<Mark>,
    pub is_bulk: bool,
}

pub struct Query {
    pub text: String,
    /// The watermark's field as replies will spell it, where that is known.
    pub watermark: Option<String>,
}

pub struct Selection {
    object: Name,
    /// Empty for all of them.
    fields: Vec<Name>,
    condition: Option<String>,
    window_field: Option<Name>,
}

impl Soql {
    pub fn read(fields: &mut Fields<'_>) -> Option<Self> {
        if fields.node("query").is_none() {
            return Some(Self::Object(Selection {
                fields: fields.optional("fields", "Its fields. Default: all").unwrap_or_default(),
                condition: fields.optional("where", "A SOQL condition"),
                window_field: fields.optional("window_field", "The date or time field that puts a record in a batch"),
                object: fields.required("object", "The object to read")?,
            }));
        }
        for key in ["object", "fields", "where", "window_field"] {
            if fields.node(key).is_some() {
                let remedy = format!("write it into the query, where {START} and {END} stand for the window");
                fields.report(key, "does not go with `query`", remedy);
            }
        }
        fields
            .optional("query", "Your own SOQL, in place of `object`, `fields`, `where` and `window_field`")
            .map(Self::Written)
    }

    pub fn has_window(&self) -> bool {
        match self {
            Self::Written(query) => query.contains(START) || query.contains(END),
            Self::Object(selection) => selection.window_field.is_some(),
        }
    }

    pub fn shown(&self) -> &str {
        match self {
            Self::Written(query) => query,
            Self::Object(selection) => &selection.object.0,
        }
    }

    pub fn query(&self, org: &mut Org, wanted: Wanted<'_>) -> Result<Query> {
        let mut text = match self {
            Self::Written(query) => query.clone(),
            Self::Object(selection) => return selection.query(org, wanted),
        };
        if let Some(span) = wanted.span {
            text = text.replace(START, &span.start.to_string()).replace(END, &span.end.to_string());
        }
        if let Some(bound) = wanted.bound {
            text = text.replace(since::PLACEHOLDER, &since::literal(bound));
        }
        Ok(Query { text, watermark: None })
    }
}

impl Selection {
    fn query(&self, org: &mut Org, Wanted { span, watermark, bound, is_bulk }: Wanted<'_>) -> Result<Query> {
        let Name(object) = &self.object;
        let compared = self.window_field.as_ref().map(|Name(field)| field.as_str()).or(watermark);
        let untyped = compared.filter(|field| !AUDIT_TIMES.contains(field));
        let described = if self.fields.is_empty() || untyped.is_some() { describe(org, object)? } else { Vec::new() };

        let mut names: Vec<&str> = self.fields.iter().map(|Name(name)| name.as_str()).collect();
        if names.is_empty() {
            for Field { name, r#type } in &described {
                if is_bulk && NOT_IN_BULK.contains(&r#type.as_str()) {
                    tracing::info!("{object}.{name} is left out, as Bulk API reads no {} field", r#type);
                } else {
                    names.push(name);
                }
            }
        }
        let mut conditions: Vec<String> = self.condition.iter().map(|condition| format!("({condition})")).collect();
        if let (Some(Name(field)), Some(span)) = (&self.window_field, span) {
            let is_date = untyped.is_some() && find("window_field", field, &TIMES, &described)?.r#type == "date";
            let [start, end] = [span.start, span.end].map(|edge| match is_date {
                true => span.timezone.to_datetime(edge).date().to_string(),
                false => edge.to_string(),
            });
            conditions.push(format!("{field} >= {start} AND {field} < {end}"));
        }
        let watermark = match watermark {
            Some(field) if untyped.is_none() => Some((field, "datetime")),
            Some(field) => {
                Some(find("watermark", field, &ORDERED, &described).map(|found| (&*found.name, &*found.r#type))?)
            }
            None => None,
        };
        if let Some((field, kind)) = watermark {
            if !names.iter().any(|name| name.eq_ignore_ascii_case(field)) {
                names.push(field);
            }
            if let Some(bound) = bound {
                let since = format!("{field} >= {}", since::literal(since::as_kind(bound, field, kind)?));
                conditions.push(if AUDIT_TIMES.contains(&field) {
                    since
                } else {
                    format!("({since} OR {field} = null)")
                });
            }
        }
        let filter = if conditions.is_empty() { String::new() } else { format!(" WHERE {}", conditions.join(" AND ")) };
        let text = format!("SELECT {} FROM {object}{filter}", names.join(","));
        Ok(Query { text, watermark: watermark.map(|(field, _)| field.to_owned()) })
    }
}

#[derive(Deserialize)]
struct Field {
    name: String,
    r#type: String,
}

fn describe(org: &mut Org, object: &str) -> Result<Vec<Field>> {
    #[derive(Deserialize)]
    struct Description {
        fields: Vec<Field>,
    }
    let call = Call::get(org.url(&["sobjects", object, "describe"]));
    Ok(org.api.send_checked(&call, |reply| reply.json::<Description>())?.1.fields)
}

/// The field that `setting` names, which must have one of `types`.
fn find<'a>(setting: &str, name: &str, types: &[&str], described: &'a [Field]) -> Result<&'a Field> {
    let fitting = || described.iter().filter(|field| types.contains(&field.r#type.as_str()));
    fitting().find(|field| field.name.eq_ignore_ascii_case(name)).ok_or_else(|| {
        Error::config(format!("`{setting}`: the object has no field {name} of type {}", types.join(" or ")))
            .with_remedy(wording::suggestion(name, fitting().map(|field| field.name.as_str())))
    })
}

/// An object, a field or a path to a parent's field. SOQL cannot quote one.
struct Name(String);

impl FromStr for Name {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let is_word = |word: &str| !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        let name = text.split('.').all(is_word).then(|| Self(text.to_owned()));
        name.ok_or("write one API name, such as Case, Region__c or Owner.Email; anything more needs `query`")
    }
}

impl FromNode for Name {
    fn from_node(node: &Node, key: &str) -> Result<Self> {
        node.parsed(key)
    }
}
