//! Log lines as JSON objects, with the fields of their spans at the top level.

use std::{
    fmt,
    io::{self, Write},
};

use serde_json::{Map, Value, json};
use tracing::{
    Event, Level, Subscriber,
    field::{Field, Visit},
    span::{Attributes, Id},
};
use tracing_subscriber::{Layer, layer::Context, registry::LookupSpan};

use crate::domain::{Error, RunId, secret::redact};

#[derive(Clone)]
pub struct Lines {
    /// The command's. `watch` starts runs of its own, whose spans name them.
    pub run: Option<RunId>,
}

impl Lines {
    pub fn error(&self, level: Level, error: &Error) {
        let mut fields = Fields::default();
        error.subject().for_each(|(key, value)| fields.set(key, value));
        fields.set("message", &error.message());
        fields.0.insert("kind".to_owned(), json!(error.kind()));
        fields.0.insert("remedy".to_owned(), json!(error.remedy()));
        self.write(level, fields);
    }

    fn write(&self, level: Level, fields: Fields) {
        let mut line = json!({
            "timestamp": format!("{:.6}", jiff::Timestamp::now()),
            "level": level.as_str(),
            "message": "",
            "client": null,
            "pipeline": null,
            "batch": null,
            "run": self.run.as_ref().map(|run| redact(run.as_str())),
        });
        for (key, value) in fields.0 {
            line[key] = value;
        }
        let mut text = String::new();
        // JSON lets some control characters through, which a terminal obeys and some readers take for a line's end.
        for character in line.to_string().chars() {
            match character.is_control() || matches!(character, '\u{2028}' | '\u{2029}') {
                true => text += &format!("\\u{:04x}", u32::from(character)),
                false => text.push(character),
            }
        }
        let _ = io::stderr().write_all((text + "\n").as_bytes());
    }
}

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for Lines {
    fn on_new_span(&self, attributes: &Attributes<'_>, id: &Id, context: Context<'_, S>) {
        let mut fields = Fields::default();
        attributes.record(&mut fields);
        if let Some(span) = context.span(id) {
            span.extensions_mut().insert(fields);
        }
    }

    fn on_event(&self, event: &Event<'_>, context: Context<'_, S>) {
        let mut fields = Fields::default();
        for span in context.event_scope(event).into_iter().flat_map(|scope| scope.from_root()) {
            if let Some(Fields(own)) = span.extensions().get() {
                fields.0.extend(own.clone());
            }
        }
        event.record(&mut fields);
        self.write(*event.metadata().level(), fields);
    }
}

#[derive(Default)]
struct Fields(Map<String, Value>);

impl Fields {
    /// Secrets go before the text is escaped, while they still look like themselves.
    fn set(&mut self, key: &str, text: &str) {
        self.0.insert(key.to_owned(), redact(text).into());
    }
}

impl Visit for Fields {
    fn record_str(&mut self, field: &Field, value: &str) {
        self.set(field.name(), value);
    }

    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        self.set(field.name(), &format!("{value:?}"));
    }
}
