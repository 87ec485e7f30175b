//! The loader's keys in a pipeline.

use crate::{
    config::{Fields, FromNode, Node, Share, choice},
    domain::{Result, TableName},
    history::{Policy, Strategy},
};

impl FromNode for Strategy {
    fn from_node(node: &Node, key: &str) -> Result<Self> {
        choice(node, key, &Self::ALL.map(|each| (each.as_str(), each)))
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

    pub fn policy(&self, table: &TableName) -> Policy {
        let Self { strategy, allow_empty, max_shrink, feeds_snapshot, .. } = *self;
        Policy { table: table.label(), strategy, allow_empty, max_shrink, feeds_snapshot, ..Policy::default() }
    }
}
