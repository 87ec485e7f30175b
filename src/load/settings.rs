//! The loader's keys in a pipeline.

use crate::{
    config::{Fields, FromNode, Node, Share, choice},
    domain::Result,
};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Strategy {
    #[default]
    BatchReplace,
    TruncateInsert,
    Append,
}

impl Strategy {
    /// Whether a batch's load deletes what its earlier loads added.
    pub fn replaces(self) -> bool {
        self != Self::Append
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::BatchReplace => "batch_replace",
            Self::TruncateInsert => "truncate_insert",
            Self::Append => "append",
        }
    }
}

impl FromNode for Strategy {
    fn from_node(node: &Node, key: &str) -> Result<Self> {
        choice(node, key, &[Self::BatchReplace, Self::TruncateInsert, Self::Append].map(|each| (each.as_str(), each)))
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum OnDrift {
    #[default]
    Add,
    Fail,
}

impl FromNode for OnDrift {
    fn from_node(node: &Node, key: &str) -> Result<Self> {
        choice(node, key, &[("add", Self::Add), ("fail", Self::Fail)])
    }
}

#[derive(Clone, Debug)]
pub struct Settings {
    pub strategy: Strategy,
    pub schema_drift: OnDrift,
    pub allow_empty: bool,
    /// The share of the replaced rows that a load may lose.
    pub max_shrink: f64,
    /// Silver keeps only the last batch, so an empty one would empty it.
    pub feeds_snapshot: bool,
}

impl Settings {
    pub fn read(fields: &mut Fields<'_>, feeds_snapshot: bool) -> Self {
        Self {
            strategy: fields.optional("strategy").unwrap_or_default(),
            schema_drift: fields.optional("schema_drift").unwrap_or_default(),
            allow_empty: fields.optional("allow_empty").unwrap_or(false),
            max_shrink: fields.optional("max_shrink").map_or(0.5, |Share(share)| share),
            feeds_snapshot,
        }
    }

    /// The same, but with the table made here even where a migration would make it.
    pub fn creating_tables(&self) -> Self {
        Self { schema_drift: OnDrift::Add, ..self.clone() }
    }
}
