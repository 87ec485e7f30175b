//! Snowflake, through `snowflake-api` behind a middleware of our own.
//!
//! A [`session`] hands each statement to the crate. The [`middleware`] takes over the crate's requests and passes
//! them to a [`connection`], which keeps the tokens, polls, and knows what may be sent again.

pub mod bootstrap;
mod catalog;
mod connection;
mod copy;
mod credential;
mod failure;
mod middleware;
mod result_set;
mod session;
mod settings;
mod sign_in;
#[cfg(test)]
pub mod tests;
mod transport;
mod values;

use std::{
    path::{Path, PathBuf},
    sync::OnceLock,
};

pub use copy::{Stage, copy_statements};
pub use settings::Settings;

use self::{credential::Credential, session::SnowflakeSession, sign_in::SignIn};
use super::{Capabilities, Login, Session, SqlEngine};
use crate::domain::{Error, Result};

/// What a Snowflake warehouse runs at once by default, before it queues.
const CONCURRENT_STATEMENTS: usize = 8;

pub struct Snowflake {
    settings: Settings,
    project_root: PathBuf,
    credential: OnceLock<Result<Credential>>,
    /// Kept so that a wrong password is not tried for every client, which would lock the user out.
    rejection: OnceLock<Error>,
}

impl Snowflake {
    pub const CAPABILITIES: Capabilities = Capabilities {
        is_disposable: false,
        has_dynamic_tables: true,
        reads_external_stage: true,
        serves_many_processes: true,
    };

    /// Reads no file and expands no variable: that waits for the first connection.
    pub fn new(settings: Settings, project_root: &Path) -> Self {
        Self {
            settings,
            project_root: project_root.to_owned(),
            credential: OnceLock::new(),
            rejection: OnceLock::new(),
        }
    }
}

impl SqlEngine for Snowflake {
    fn connect(&self, login: &Login) -> Result<Box<dyn Session>> {
        if let Some(rejection) = self.rejection.get() {
            return Err(rejection.clone());
        }
        let credential = self.credential.get_or_init(|| Credential::load(&self.settings, &self.project_root));
        let sign_in = SignIn::new(&self.settings, credential.clone()?, login)?;
        match SnowflakeSession::open(sign_in, self.settings.stage()?) {
            Ok(session) => Ok(Box::new(session)),
            Err(failure) if failure.is_wrong_password() => Err(self.rejection.get_or_init(|| failure.into()).clone()),
            Err(failure) => Err(failure.into()),
        }
    }

    fn parallelism(&self) -> usize {
        CONCURRENT_STATEMENTS
    }
}
