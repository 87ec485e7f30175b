//! `retention:`, on a client or a pipeline.

use jiff::SignedDuration;

use crate::config::{Fields, Period};

/// How long each layer keeps a batch, from the end of its window. `None` is for ever.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Retention {
    pub ingest: Option<SignedDuration>,
    pub stage: Option<SignedDuration>,
    pub bronze: Option<SignedDuration>,
    pub quarantine: Option<SignedDuration>,
}

impl Retention {
    /// A layer that is not named keeps its setting from `self`.
    pub(super) fn overridden(self, fields: &mut Fields<'_>) -> Self {
        let read = |fields: &mut Fields<'_>| {
            let mut layer = |key, inherited| match fields.node(key).map(|node| node.parsed::<String>(key)) {
                None => inherited,
                Some(Ok(text)) if text == "forever" => None,
                Some(_) => fields.optional(key).map(|Period(length)| length),
            };
            Some(Self {
                ingest: layer("ingest", self.ingest),
                stage: layer("stage", self.stage),
                bronze: layer("bronze", self.bronze),
                quarantine: layer("quarantine", self.quarantine),
            })
        };
        fields.section("retention", read).unwrap_or(self)
    }
}
