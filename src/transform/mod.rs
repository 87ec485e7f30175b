//! The last step: silver and gold, as nodes of one graph.

mod agenda;
mod beyond;
mod comments;
mod compile;
mod data_test;
pub mod dbt;
mod foreign;
mod gate;
mod graph;
mod heir;
mod heirloom;
mod hidden;
mod jinja;
mod model;
mod node;
mod past;
mod policies;
mod properties;
mod references;
mod run;
mod scope;
mod select;
mod settings;
mod shape;
mod silver;

pub use agenda::{Agenda, Item};
pub use data_test::{Freshness, Severity, Test};
pub use graph::Graph;
pub use heir::{EMPTY, Heir, census};
pub use node::Node;
pub use past::Archive;
pub use run::{Outcome, Runner, rehearse};
pub use scope::{ClientScope, Scope};
pub use select::Selection;
pub use silver::{Spec as SilverSpec, Tables as SilverTables, Task as SilverTask};

use crate::{
    domain::{Error, RunId},
    target::ops::{Histories, builds::Action},
};

pub struct Options<'a> {
    pub run: &'a RunId,
    pub full_refresh: bool,
    pub force: bool,
    /// The tables are to be what they once were.
    pub is_replay: bool,
    pub stores_nanoseconds: bool,
    pub dialect: crate::domain::sql::Dialect,
    pub archive: &'a dyn Archive,
    pub histories: &'a Histories,
}

/// A node whose table is up to date.
#[derive(Clone)]
pub struct Built {
    pub change: Change,
    /// Not counted for a view.
    pub rows: Option<u64>,
    pub quarantined: Option<u64>,
    /// The table stands, but nothing downstream may use it.
    pub failed_test: Option<Error>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    Rebuilt,
    Updated,
    Unchanged,
}

impl Change {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Rebuilt => "rebuilt",
            Self::Updated => "updated",
            Self::Unchanged => "unchanged",
        }
    }

    /// What the build log records for it.
    fn action(self) -> Action {
        if self == Self::Rebuilt { Action::Rebuilt } else { Action::Updated }
    }
}
