//! One Snowflake session, from sign-in to the clean-up when it is dropped.

use std::{sync::Arc, time::Duration};

use snowflake_api::{AuthArgs, AuthType, PasswordArgs, SnowflakeApi, SnowflakeApiBuilder};
use tokio::sync::Mutex;

use super::{
    Stage, catalog,
    connection::{Connection, session_ended},
    copy::{copied_files, copy_statements},
    failure::Failure,
    middleware::{Middleware, SIGN_IN_ONLY},
    sign_in::SignIn,
};
use crate::{
    domain::{Error, Ident, Missing, Result, Rows, Schema, TableName},
    runtime::{block_on, block_on_cleanup},
    target::{Catalog, CopiedFile, Session, StagedBatch},
};

/// For each step of the clean-up, so that an outage does not hold up the next try for long.
const CLEANUP_STEP_LIMIT: Duration = Duration::from_secs(10);

pub struct SnowflakeSession {
    api: SnowflakeApi,
    middleware: Arc<Middleware>,
    stage: Stage,
    may_be_in_transaction: bool,
}

impl SnowflakeSession {
    pub fn open(sign_in: SignIn, stage: Stage) -> Result<Self, Failure> {
        let arguments = AuthArgs {
            account_identifier: sign_in.account.clone(),
            username: sign_in.user.clone(),
            // The middleware fills these in: the crate knows only two kinds of credential, and cannot quote a name.
            auth_type: AuthType::Password(PasswordArgs { password: String::new() }),
            warehouse: None,
            database: None,
            schema: None,
            role: None,
        };
        let connection = Connection::new(sign_in)?;
        let client = reqwest_middleware::ClientBuilder::new(connection.transport.http.clone());
        let middleware = Arc::new(Middleware { connection: Mutex::new(connection), outcome: Mutex::new(None) });
        let api = SnowflakeApiBuilder::new(arguments).with_client(client.with_arc(middleware.clone()).build()).build();
        let session = Self { api: api.map_err(driver_error)?, middleware, stage, may_be_in_transaction: false };
        block_on(async { Ok(session.send(SIGN_IN_ONLY).await) })??;
        session.middleware.connection.blocking_lock().check_warehouse()?;
        Ok(session)
    }

    async fn send(&self, sql: &str) -> Result<Rows, Failure> {
        let driven = self.api.exec_raw(sql).await;
        match (self.middleware.outcome.lock().await.take(), driven) {
            (Some(Err(failure)), _) => Err(failure),
            (Some(Ok(rows)), Ok(_)) => Ok(rows),
            (_, Err(cause)) => Err(driver_error(cause).into()),
            (None, Ok(_)) => Err(driver_error("it sent nothing").into()),
        }
    }

    fn run(&mut self, sql: &str) -> Result<Rows, Failure> {
        if !self.middleware.connection.blocking_lock().is_usable() {
            return Err(session_ended().into());
        }
        let verb = sql.trim_start().split(|c: char| !c.is_ascii_alphabetic()).next().unwrap_or_default();
        let is_any = |verbs: [&str; 2]| verbs.iter().any(|known| verb.eq_ignore_ascii_case(known));
        if is_any(["PUT", "GET"]) {
            let error = Error::other("PUT and GET are not supported");
            return Err(error.with_remedy("load files through a pipeline").into());
        }
        self.may_be_in_transaction |= is_any(["BEGIN", "START"]);
        tracing::debug!("Snowflake: {sql}");
        let rows = block_on(async { Ok(self.send(sql).await) })??;
        self.may_be_in_transaction &= !is_any(["COMMIT", "ROLLBACK"]);
        Ok(rows)
    }

    /// Runs a query on a database's INFORMATION_SCHEMA, or gives `None` if there is no such database.
    fn look_up(&mut self, sql: &str) -> Result<Option<Rows>> {
        match self.run(sql).map_err(Error::from) {
            Err(error) if error.missing() == Some(Missing::Database) => Ok(None),
            found => found.map(Some),
        }
    }

    async fn clean_up(&mut self) {
        attempt("abort the statement", async { self.middleware.connection.lock().await.abort().await }).await;
        if self.may_be_in_transaction && self.middleware.connection.lock().await.is_usable() {
            attempt("roll back", async { Ok(self.send("ROLLBACK").await.map(drop)?) }).await;
        }
        attempt("close the session", async {
            let closed = self.api.close_session().await.map_err(driver_error);
            self.middleware.outcome.lock().await.take().transpose()?;
            closed
        })
        .await;
    }
}

impl Session for SnowflakeSession {
    fn execute(&mut self, sql: &str) -> Result<Rows> {
        Ok(self.run(sql)?)
    }

    fn describe(&mut self, tables: &[&TableName]) -> Result<Catalog> {
        let Some(first) = tables.first() else { return Ok(Catalog::new()) };
        let found = self.look_up(&catalog::columns_query(&first.database, tables))?;
        catalog::catalog(&found.unwrap_or_default(), tables)
    }

    fn create_schemas(&mut self, database: &Ident) -> Result<()> {
        let existing = self.look_up(&catalog::schemas_query(database))?;
        if existing.is_none() {
            self.run(&format!("CREATE DATABASE IF NOT EXISTS {database}"))?;
        }
        let existing: Vec<String> = existing.unwrap_or_default().rows.into_iter().flatten().flatten().collect();
        for schema in Schema::ALL.into_iter().filter(|schema| !existing.iter().any(|name| name == schema.as_str())) {
            self.run(&format!("CREATE SCHEMA IF NOT EXISTS {database}.{}", schema.ident()))?;
        }
        if self.middleware.connection.blocking_lock().current_database.as_ref() != Some(database) {
            self.run(&format!("USE DATABASE {database}"))?;
        }
        Ok(())
    }

    /// Snowflake reads the parts from the bucket itself, and would load any content that has the right number of rows.
    fn prepare_copy(&mut self, batch: &StagedBatch<'_>) -> Result<()> {
        batch.manifest.parts.iter().try_for_each(|part| batch.attempt.verify(&part.stored))
    }

    fn copy(&mut self, table: &TableName, batch: &StagedBatch<'_>) -> Result<Vec<CopiedFile>> {
        let mut copied = Vec::new();
        for statement in copy_statements(&self.stage, table, batch) {
            let reply =
                self.run(&statement).map_err(|failure| failure.of_copy(self.stage.qualified(&table.database)))?;
            copied.extend(copied_files(&reply, &batch.attempt.prefix)?);
        }
        Ok(copied)
    }
}

impl Drop for SnowflakeSession {
    fn drop(&mut self) {
        let cleaned = block_on_cleanup(async {
            self.clean_up().await;
            Ok(())
        });
        if cleaned.is_err() {
            tracing::warn!("Snowflake did not answer in time; it rolls back an abandoned transaction by itself");
        }
    }
}

/// One step of the clean-up. The next is worth trying whatever becomes of it.
async fn attempt(action: &str, step: impl Future<Output = Result<()>>) {
    match tokio::time::timeout(CLEANUP_STEP_LIMIT, step).await {
        Ok(Ok(())) => {}
        Ok(Err(error)) => tracing::warn!("cannot {action}: {}", error.message()),
        Err(_) => tracing::warn!("cannot {action}: Snowflake did not answer"),
    }
}

fn driver_error(cause: impl std::fmt::Display) -> Error {
    Error::other(format!("the Snowflake driver failed: {cause}"))
}
