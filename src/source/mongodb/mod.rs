//! The `mongodb` source: a collection's documents as JSON Lines.

#[cfg(feature = "mongodb")]
mod connection;
mod filter;
#[cfg(feature = "mongodb")]
mod json;
#[cfg(feature = "mongodb")]
mod scan;
#[cfg(feature = "mongodb")]
mod since;

use std::time::Duration;

use self::filter::Filter;
use super::{
    CursorSource, Request, Source,
    watermark::{Tracker, Watermark, Watermarked},
};
use crate::{
    config::{Fields, Lazy, Setting},
    domain::{Result, Secret},
    history::SourceKind,
    lake::{Attempt, manifest::IngestFile},
};

const DEFAULT_TIMEOUT: Duration = Duration::from_mins(30);

#[cfg_attr(not(feature = "mongodb"), expect(dead_code, reason = "without the driver, settings are only checked"))]
struct MongoDb {
    /// Any text passes here, since a message about bad text would quote its password.
    url: Lazy<Secret>,
    database: Setting<String>,
    collection: String,
    filter: Option<Filter>,
    watermark: Option<Watermark>,
    timeout: Duration,
}

pub(super) fn read(fields: &mut Fields<'_>) -> Option<Box<dyn Source>> {
    let url = fields.required("url", "A mongodb:// or mongodb+srv:// string");
    let collection = fields.required("collection", "A collection or view");
    Some(Box::new(MongoDb {
        database: Setting::read(fields, "database", "Default: the one in `url`"),
        filter: fields.optional("filter", "A query in Extended JSON"),
        watermark: Watermark::read(fields),
        timeout: fields.optional("timeout", "The longest wait for one reply. Default: 30m").unwrap_or(DEFAULT_TIMEOUT),
        url: url?,
        collection: collection?,
    }))
}

#[cfg(not(feature = "mongodb"))]
impl MongoDb {
    fn scan(&self, _: Option<&mut Tracker>, _: &Attempt<'_>) -> Result<Vec<IngestFile>> {
        Err(crate::domain::Error::lacks_feature("mongodb"))
    }
}

impl Source for MongoDb {
    fn kind(&self, _: &Request<'_>) -> Result<SourceKind> {
        Ok(SourceKind::of(self.watermark.is_some(), false))
    }

    fn cursor(&self) -> Option<&dyn CursorSource> {
        self.watermark.is_some().then_some(self)
    }

    fn origin(&self, _: &Request<'_>) -> Result<String> {
        let database = self.database.shown().map(|name| format!("{name}.")).unwrap_or_default();
        Ok(format!("MongoDB collection {database}{}", self.collection))
    }

    fn lacking_feature(&self) -> Option<&'static str> {
        (!cfg!(feature = "mongodb")).then_some("mongodb")
    }

    fn fetch(&self, _: &Request<'_>, into: &Attempt<'_>) -> Result<Vec<IngestFile>> {
        self.scan(None, into)
    }
}

impl Watermarked for MongoDb {
    fn settings(&self) -> Option<&Watermark> {
        self.watermark.as_ref()
    }

    fn fetch_since(&self, _: &Request<'_>, tracker: &mut Tracker, into: &Attempt<'_>) -> Result<Vec<IngestFile>> {
        self.scan(Some(tracker), into)
    }
}
