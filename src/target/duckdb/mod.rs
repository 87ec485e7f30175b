//! The embedded warehouse: DuckDB in this process, with one file for each database.

pub(super) mod cells;
mod connection;
mod copy;
mod damage;
mod describe;
mod failure;
mod fetch;
mod fingerprint;
mod instance;
mod library;
mod memory;
#[cfg(feature = "lakehouse")]
mod parquet;
mod runner;
mod sealed;
mod session;
#[cfg(test)]
pub mod tests;
mod wait;
mod watcher;
mod workers;

use std::{
    fs::File,
    path::PathBuf,
    sync::{Arc, Mutex, PoisonError},
};

pub use sealed::{Guest, Sealed};
pub(super) use session::EmbeddedSession;

use super::{Capabilities, Login, Session, SqlEngine};
use crate::domain::{Error, Ident, Result};

pub struct Embedded {
    folder: PathBuf,
    memory: u64,
    threads: usize,
    /// Kept from the first session on, because closing DuckDB rewrites its files and costs more than most sessions.
    open: Mutex<Option<Arc<instance::Instance>>>,
}

impl Embedded {
    pub const CAPABILITIES: Capabilities = Capabilities {
        is_disposable: true,
        holds_bronze: true,
        has_migrations: true,
        has_runs_table: true,
        dialect: crate::domain::sql::Dialect::Snowflake,
        has_views: true,
        has_dynamic_tables: false,
        stores_nanoseconds: false,
        has_policies: false,
        reads_external_stage: false,
        has_pipes: false,
        serves_many_processes: false,
        // Two writers of one table conflict, where on Snowflake one would wait.
        sessions_of_a_database: 1,
    };

    /// What a thread needs to load and sort rows of a usual width. With less, much work would have to start again.
    const MEMORY_PER_THREAD: u64 = 96 << 20;

    /// A warehouse whose databases are `<folder>/<DATABASE>.duckdb`. Nothing is touched until a session needs it.
    ///
    /// All its sessions share `threads`, and `memory` bytes for rows. It takes more only for work that cannot spill.
    pub fn new(folder: PathBuf, memory: Option<u64>, threads: usize) -> Self {
        let memory = memory.unwrap_or(Self::MEMORY_PER_THREAD * threads.max(2) as u64);
        Self { folder, memory, threads: threads.max(1), open: Mutex::default() }
    }

    pub(super) fn session(&self, login: &Login) -> Result<EmbeddedSession> {
        let instance = instance::Instance::shared(&self.folder, self.memory, self.threads)?;
        *self.open.lock().unwrap_or_else(PoisonError::into_inner) = Some(instance.clone());
        let mut session = EmbeddedSession::open(instance, login.database.clone())?;
        // As medalist signs in to Snowflake.
        session.runner().aborts_on_error = true;
        Ok(session)
    }
}

impl SqlEngine for Embedded {
    fn connect(&self, login: &Login) -> Result<Box<dyn Session>> {
        Ok(Box::new(self.session(login)?))
    }

    fn file_of(&self, database: &Ident) -> Result<Option<PathBuf>> {
        let folder =
            std::path::absolute(&self.folder).map_err(|cause| Error::io("find the warehouse's folder", cause))?;
        Ok(instance::file_of(&folder, database))
    }

    fn release(&self) {
        self.open.lock().unwrap_or_else(PoisonError::into_inner).take();
    }

    fn sealed(&self) -> Option<Sealed> {
        self.release();
        Some(Sealed { folder: self.folder.clone(), memory: self.memory, threads: self.threads })
    }

    fn stand_aside(&self) -> Result<Option<File>> {
        self.release();
        wait::lock_folder(&self.folder).map(Some)
    }
}
