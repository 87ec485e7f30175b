//! The embedded warehouse: DuckDB in this process, with one file for each database.

mod cells;
mod connection;
mod copy;
mod damage;
mod describe;
mod fetch;
mod instance;
mod library;
mod session;
#[cfg(test)]
pub mod tests;
mod wait;

use std::{
    fs::File,
    path::PathBuf,
    sync::{Arc, Mutex, PoisonError},
};

use super::{Capabilities, Login, Session, SqlEngine};
use crate::domain::{Error, Ident, Result};

pub struct Embedded {
    folder: PathBuf,
    /// Kept from the first session on, because closing DuckDB rewrites its files and costs more than most sessions.
    open: Mutex<Option<Arc<instance::Instance>>>,
}

impl Embedded {
    pub const CAPABILITIES: Capabilities = Capabilities {
        is_disposable: true,
        has_dynamic_tables: false,
        reads_external_stage: false,
        serves_many_processes: false,
    };

    /// A warehouse whose databases are `<folder>/<DATABASE>.duckdb`. Nothing is touched until a session needs it.
    pub fn new(folder: PathBuf) -> Self {
        Self { folder, open: Mutex::default() }
    }
}

impl SqlEngine for Embedded {
    fn connect(&self, login: &Login) -> Result<Box<dyn Session>> {
        let instance = instance::Instance::shared(&self.folder)?;
        *self.open.lock().unwrap_or_else(PoisonError::into_inner) = Some(instance.clone());
        Ok(Box::new(session::EmbeddedSession::open(instance, login.database.clone())?))
    }

    /// DuckDB spreads each statement over every core by itself.
    fn parallelism(&self) -> usize {
        1
    }

    fn file_of(&self, database: &Ident) -> Result<Option<PathBuf>> {
        let folder =
            std::path::absolute(&self.folder).map_err(|cause| Error::io("find the warehouse's folder", cause))?;
        Ok(instance::file_of(&folder, database))
    }

    fn release(&self) {
        self.open.lock().unwrap_or_else(PoisonError::into_inner).take();
    }

    fn stand_aside(&self) -> Result<Option<File>> {
        self.release();
        wait::lock_folder(&self.folder).map(Some)
    }
}
