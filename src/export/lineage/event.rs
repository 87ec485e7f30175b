//! Run events and their facets, as version 2-0-2 of the specification has them.

use jiff::Timestamp;
use serde_json::{Value, json};
use uuid::Uuid;

use super::{collector, dataset::Dataset};
use crate::domain::{Error, ErrorKind, RunId, Slug, Window, secret::redact};

const PRODUCER: &str = concat!("urn:medalist:", env!("CARGO_PKG_VERSION"));
const SPEC: &str = "https://openlineage.io/spec/2-0-2/OpenLineage.json";

/// One run of one job.
pub struct Run {
    pub id: Uuid,
    pub job: String,
    pub environment: Slug,
    /// Any text, and shared by many jobs, so it cannot be `id`.
    pub run_id: RunId,
    pub window: Option<Window>,
    pub inputs: Vec<Dataset>,
    pub outputs: Vec<Dataset>,
    /// An object with the job's entry in the JSON summary.
    pub details: Value,
}

impl Run {
    pub fn start(&self) {
        self.send("START", None);
    }

    pub fn end(&self, error: Option<&Error>) {
        let state = match error.map(Error::kind) {
            None => "COMPLETE",
            Some(ErrorKind::NoData) => "ABORT",
            Some(_) => "FAIL",
        };
        self.send(state, error);
    }

    fn send(&self, state: &str, error: Option<&Error>) {
        let mut own = facet(format!("{SPEC}#/$defs/RunFacet"), self.details.clone());
        (own["run_id"], own["env"]) = (json!(self.run_id), json!(self.environment));
        let mut facets = json!({"medalist_run": own});
        if let Some(window) = self.window {
            let times = json!({"nominalStartTime": window.start, "nominalEndTime": window.end});
            facets["nominalTime"] = standard_facet("1-0-1", "NominalTimeRunFacet", times);
        }
        if let Some(error) = error {
            let message = json!({"message": error.message(), "programmingLanguage": "rust"});
            facets["errorMessage"] = standard_facet("1-0-1", "ErrorMessageRunFacet", message);
        }
        let namespace = collector::setting("NAMESPACE").unwrap_or_else(|| format!("medalist-{}", self.environment));
        let mut event = json!({
            "eventType": state,
            "run": {"facets": facets},
            "job": {"namespace": namespace, "name": self.job},
            "inputs": self.inputs,
            "outputs": self.outputs,
        });
        remove_secrets(&mut event);
        (event["eventTime"], event["run"]["runId"]) = (json!(Timestamp::now()), json!(self.id.to_string()));
        (event["producer"], event["schemaURL"]) = (json!(PRODUCER), json!(format!("{SPEC}#/$defs/RunEvent")));
        collector::send(&event);
    }
}

pub fn standard_facet(version: &str, name: &str, fields: Value) -> Value {
    facet(format!("https://openlineage.io/spec/facets/{version}/{name}.json#/$defs/{name}"), fields)
}

fn facet(schema: String, mut fields: Value) -> Value {
    (fields["_producer"], fields["_schemaURL"]) = (PRODUCER.into(), schema.into());
    fields
}

fn remove_secrets(value: &mut Value) {
    match value {
        Value::String(text) => *text = redact(text),
        Value::Array(items) => items.iter_mut().for_each(remove_secrets),
        Value::Object(fields) => fields.values_mut().for_each(remove_secrets),
        _ => {}
    }
}
