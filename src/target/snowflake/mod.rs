//! Snowflake, through `snowflake-api` behind a middleware of our own.
//!
//! A [`session`] borrows a [`link`] from the [`pool`], which hands each statement to the crate.
//! The [`middleware`] takes over the crate's requests and passes
//! them to a [`connection`], which keeps the tokens, polls, and knows what may be sent again.

pub mod bootstrap;
mod browser;
mod callback;
mod catalog;
mod chain;
mod connection;
mod connections_toml;
mod copy;
mod credential;
mod failure;
mod grant;
mod link;
mod method;
mod middleware;
mod peeked;
mod pipe;
mod pool;
pub mod put;
mod result_set;
mod session;
mod settings;
mod show;
mod sign_in;
#[cfg(test)]
pub mod tests;
mod traces;
mod transport;
mod values;
mod workload;

use std::{fs::File, path::Path, sync::Arc, time::Duration};

pub use copy::{Stage, copy_statements, copy_statements_from};
pub use peeked::landing_copies;
pub use pipe::Pipe;
pub use settings::{Account, Settings};

use self::{pool::Pool, session::SnowflakeSession};
use super::{Capabilities, Login, Pipes, Session, SqlEngine};
use crate::domain::Result;

/// What a Snowflake warehouse runs at once by default, before it queues.
const CONCURRENT_STATEMENTS: usize = 8;

pub struct Snowflake {
    pool: Arc<Pool>,
}

impl Snowflake {
    pub const CAPABILITIES: Capabilities = Capabilities {
        is_disposable: false,
        holds_bronze: true,
        has_migrations: true,
        has_runs_table: true,
        dialect: crate::domain::sql::Dialect::Snowflake,
        has_views: true,
        has_dynamic_tables: true,
        stores_nanoseconds: true,
        has_policies: true,
        reads_external_stage: true,
        has_pipes: true,
        serves_many_processes: true,
        sessions_of_a_database: CONCURRENT_STATEMENTS,
    };

    /// Reads no file and expands no variable: that waits for the first connection.
    pub fn new(settings: Settings, project_root: &Path) -> Self {
        Self { pool: Arc::new(Pool::new(settings, project_root)) }
    }
}

impl SqlEngine for Snowflake {
    fn connect(&self, login: &Login) -> Result<Box<dyn Session>> {
        let lent = self.pool.reuse(login).map_or_else(|| self.pool.sign_in(login), Ok)?;
        Ok(Box::new(SnowflakeSession::new(&self.pool, lent)?))
    }

    fn has_policies(&self) -> bool {
        true
    }

    fn pipes(&self) -> Option<&dyn Pipes> {
        Some(self)
    }

    fn connect_anew(&self, login: &Login) -> Result<Box<dyn Session>> {
        Ok(Box::new(SnowflakeSession::new(&self.pool, self.pool.sign_in(login)?)?))
    }

    /// An idle session keeps nobody out, so only those that have long been unused go.
    fn release(&self) {
        self.pool.close_old();
    }

    /// No session from before is sure to see what the other program commits.
    fn stand_aside(&self) -> Result<Option<File>> {
        self.pool.close_idle_for(Duration::ZERO);
        Ok(None)
    }
}

impl Drop for Snowflake {
    fn drop(&mut self) {
        self.pool.shut();
    }
}
