//! Where tables rest. A [`Target`] keeps one bronze table with its ledger, and a [`SqlEngine`] builds models. Snowflake
//! and the embedded warehouse are engines, and [`SqlTarget`] makes a target of either. A [`lakehouse`] has its own.

mod children;
#[cfg(test)]
mod conformance;
mod counts;
pub mod ddl;
pub mod duckdb;
pub mod hashes;
mod inbox;
pub mod lakehouse;
pub mod ops;
pub mod peeked;
mod rehearsal;
pub mod sight;
pub mod snowflake;
mod sql_engine;
mod sql_target;
mod text;
mod transaction;

use std::{collections::BTreeSet, time::Duration};

pub use children::Family;
pub use counts::copy_whole;
pub use inbox::{INBOX_SCHEMA, Inbox, Pipes, Waiting};
pub use rehearsal::Rehearsal;
pub use sql_engine::{Catalog, Grouping, Login, Query, QueryTag, Session, SqlEngine};
pub use sql_target::{Foresight, SqlTarget, column_ddl};

use crate::{
    domain::{BatchId, Ident, Result, TableName, child::Child, naming::DATE_TO_WAREHOUSE, sql::Dialect},
    history::{Commit, Contents, History, Removal},
    lake::{Attempt, manifest::StageManifest},
};

/// One bronze table and its ledger, neither of which need exist yet.
///
/// Every method is safe to repeat, and retries passing faults itself. Any number of processes may call them at once.
pub trait Target {
    fn history(&mut self) -> Result<History>;

    /// The table's columns, if it exists.
    fn describe(&mut self) -> Result<Option<Relation>>;

    /// The table's rows, or those of `only`. They are at least as new as a history that was read before.
    fn contents(&mut self, only: Option<&BatchId>) -> Result<Contents>;

    /// Whether the table has no rows, or does not exist. It must be cheap, whatever the table's size.
    fn is_empty(&mut self) -> Result<bool>;

    /// Refuses if a policy hides some of the table's rows or values.
    fn require_clear_sight(&mut self) -> Result<()>;

    /// Creates the table, or adds those of `columns` that it lacks. It cannot be undone.
    fn evolve(&mut self, columns: &[Ident]) -> Result<()>;

    /// Those of these child tables that exist. Asking for none costs nothing.
    fn describe_children(&mut self, tables: &[&TableName]) -> Result<Catalog>;

    /// Of one that exists. Rows that a policy hides are refused.
    fn is_child_empty(&mut self, table: &TableName) -> Result<bool>;

    /// As [`Self::evolve`].
    fn evolve_child(&mut self, table: &TableName, columns: &[Ident]) -> Result<()>;

    /// Reads the files of a peeked batch, and changes no table. Refuses a row that is plainly broken.
    fn count(&mut self, batch: &StagedBatch<'_>, scrutiny: &peeked::Scrutiny) -> Result<peeked::Counts>;

    /// As [`Pipes::load`], into the table's inbox.
    fn pipe(&mut self, batch: &StagedBatch<'_>, wait: Duration) -> Result<()>;

    /// What its inbox holds.
    fn waiting(&mut self) -> Result<Waiting>;

    /// Its count of rows, if that can be had with no running warehouse.
    fn stored_rows(&mut self) -> Result<Option<u64>>;

    /// Does all of `write` or none of it. It gives false, having done none, if the table has moved on: another commit
    /// has taken the first one's `seq`, or there are more rows to remove. Repeating one that took effect gives true.
    fn commit(&mut self, write: &Write<'_>) -> Result<bool>;

    /// Sees to it that readers who go through a catalog see every commit of the table and of `children`. A commit does
    /// that too, unless it is killed.
    fn publish(&mut self, _children: Vec<&TableName>) -> Result<()> {
        Ok(())
    }

    /// The batches that such readers do not see as they were committed, in the table or in one of `children`.
    fn unpublished(&mut self, _children: Vec<&TableName>) -> Result<BTreeSet<String>> {
        Ok(BTreeSet::new())
    }

    /// Lets go of its connection, for another program's sake. The next call opens a new one.
    fn close(&mut self);
}

/// What commits together.
pub struct Write<'a> {
    /// At least one.
    pub commits: &'a [Commit],
    pub removal: &'a Removal,
    pub rows: Option<&'a StagedBatch<'a>>,
    /// The stages whose rows move from the inbox. If it has other counts of them, the table has moved on.
    pub piped: &'a [StageManifest],
    /// Those that exist, each after its parents. They lose and gain rows along with the table.
    pub children: &'a [Child],
}

/// What a kind of target can do. Code asks this, and never which target it has.
#[derive(Clone, Copy)]
pub struct Capabilities {
    /// It is a laptop's own, so it may hold sample rows, and `run` applies any migrations.
    pub is_disposable: bool,
    /// Statements load bronze into it. Otherwise bronze is files in a lake, of which it has at most a copy.
    pub holds_bronze: bool,
    pub has_migrations: bool,
    /// Otherwise only the lake has the records of runs.
    pub has_runs_table: bool,
    pub dialect: Dialect,
    pub has_views: bool,
    pub has_dynamic_tables: bool,
    /// Otherwise its tables keep a time to the microsecond.
    pub stores_nanoseconds: bool,
    /// Its tables can have masking policies and tags, and other people can read them.
    pub has_policies: bool,
    /// It fetches staged parts by itself: from their bucket, or else from a stage that they are uploaded to.
    pub reads_external_stage: bool,
    /// It can load staged parts with no running warehouse.
    pub has_pipes: bool,
    pub serves_many_processes: bool,
    /// How many tasks may work in one database at once.
    pub sessions_of_a_database: usize,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Relation {
    pub is_view: bool,
    pub columns: Vec<Column>,
}

impl Relation {
    pub fn column(&self, name: &Ident) -> Option<&Column> {
        self.columns.iter().find(|column| column.name == *name)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Column {
    pub name: Ident,
    /// As Snowflake's DDL spells it: `VARCHAR`, `VARCHAR(10)`, `NUMBER(38,0)`, `TIMESTAMP_NTZ`.
    pub data_type: String,
}

impl Column {
    /// SQL for its value as text. A plain cast drops the last digits of a time or a FLOAT, so it serves only where it
    /// reads back as the value.
    pub fn as_text(&self) -> String {
        let (name, data_type) = (&self.name, self.data_type.as_str());
        let plain = format!("CAST({name} AS VARCHAR)");
        let exact = match data_type {
            _ if data_type.starts_with("VARCHAR") => return name.to_string(),
            // Stored hashes have this spelling of it.
            _ if name.as_str() == DATE_TO_WAREHOUSE => return plain,
            "FLOAT" => {
                // Its 16 digits may say no more than the plain text does.
                let long = format!("TO_JSON(TO_VARIANT({name}))");
                format!("IFF(TRY_CAST({plain} AS FLOAT) = TRY_CAST({long} AS FLOAT), {plain}, {long})")
            }
            "TIME" => format!("TO_VARCHAR({name}, 'HH24:MI:SS.FF9')"),
            "TIMESTAMP_NTZ" => format!("TO_VARCHAR({name}, 'YYYY-MM-DD HH24:MI:SS.FF9')"),
            "TIMESTAMP_TZ" | "TIMESTAMP_LTZ" => format!("TO_VARCHAR({name}, 'YYYY-MM-DD HH24:MI:SS.FF9 TZHTZM')"),
            _ => return plain,
        };
        format!("IFF(TRY_CAST({plain} AS {data_type}) = {name}, {plain}, {exact})")
    }
}

/// A finished stage attempt.
pub struct StagedBatch<'a> {
    pub attempt: Attempt<'a>,
    pub manifest: &'a StageManifest,
}

/// What the warehouse says it did with one part.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CopiedFile {
    /// The part's name in the manifest, or the warehouse's own name for a file that is none of them.
    pub name: String,
    pub rows_parsed: u64,
    pub rows_loaded: u64,
    /// The warehouse's complaint, if its status is anything but loaded.
    pub problem: Option<String>,
}
