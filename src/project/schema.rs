//! A JSON Schema of the config files, for editors, taken from the code that reads them.

use serde_json::Value;

use super::{Client, environment};
use crate::{
    config::survey,
    domain::{Error, Result, Slug},
};

/// The schema of a client's file, or of a template.
pub fn client() -> Result<Value> {
    let name: Slug = "any".parse().map_err(Error::other)?;
    let shape = survey(|document, problems| Client::named(name.clone(), "", "").read_document(document, "", problems));
    Ok(shape.json_schema("A medalist client"))
}

pub fn environments() -> Value {
    let shape = survey(|document, problems| drop(environment::read_document(document, problems)));
    shape.json_schema("medalist's environments")
}
