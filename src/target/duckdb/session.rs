//! A session that runs Snowflake SQL on DuckDB, with Snowflake's rules for transactions.

use std::{collections::HashSet, sync::Arc};

use super::{
    connection::{Connection, Failure, no_such_database},
    copy::PreparedCopy,
    describe,
    instance::Instance,
};
use crate::{
    dialect::{self, Effect, Translation},
    domain::{Error, Ident, Missing, Result, Rows, TableName},
    runtime::{crash_point, shutdown},
    target::{Catalog, CopiedFile, Session, StagedBatch},
};

pub struct EmbeddedSession {
    // Closing the connection rolls back, and must come before the instance closes.
    connection: Connection,
    instance: Arc<Instance>,
    /// The login's database, until it exists and has become the current one.
    awaited_database: Option<Ident>,
    in_transaction: bool,
    prepared: Option<PreparedCopy>,
}

impl EmbeddedSession {
    pub fn open(instance: Arc<Instance>, database: Ident) -> Result<Self> {
        let mut connection = instance.connect()?;
        for statement in dialect::session_setup() {
            connection.run(&statement)?;
        }
        Ok(Self { connection, instance, awaited_database: Some(database), in_transaction: false, prepared: None })
    }

    /// Attaches those of `databases` that exist, and enters the login's if it has appeared.
    fn reach(&mut self, databases: &[Ident]) -> Result<()> {
        for database in databases {
            self.instance.attach(database)?;
        }
        if let Some(database) = &self.awaited_database
            && self.instance.attach(database)?
        {
            self.connection.run(&format!("USE {database}.main"))?;
            self.awaited_database = None;
        }
        Ok(())
    }

    fn begin(&mut self) -> Result<()> {
        if !self.in_transaction {
            self.connection.run("BEGIN")?;
            self.in_transaction = true;
        }
        Ok(())
    }

    fn commit(&mut self) -> Result<()> {
        if !self.in_transaction {
            return Ok(());
        }
        // DuckDB answers the COMMIT of an aborted transaction with success, and rolls back.
        if self.connection.run("SELECT 1").is_err() {
            self.rollback()?;
            return Err(Error::other("nothing was committed, because a statement in this transaction failed"));
        }
        self.in_transaction = false;
        self.connection.run("COMMIT").map(drop)
    }

    fn rollback(&mut self) -> Result<()> {
        if std::mem::take(&mut self.in_transaction) {
            self.connection.run("ROLLBACK")?;
        }
        Ok(())
    }

    /// Does all of `work` or none, in a transaction of its own unless one is open.
    fn atomically<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.in_transaction {
            return work(self);
        }
        self.begin()?;
        let outcome = work(self);
        if outcome.is_ok() { self.commit() } else { self.rollback() }.and(outcome)
    }

    fn run_translation(&mut self, translation: &Translation) -> Result<Rows> {
        self.reach(&translation.databases)?;
        // With no current database an unqualified name means DuckDB's memory, where a table would be lost.
        if let Some(database) = &self.awaited_database
            && translation.databases.is_empty()
            && matches!(translation.effect, Effect::Ddl | Effect::Dml)
        {
            return Err(no_such_database(database.as_str()));
        }
        self.atomically(|session| {
            translation.sql.iter().try_fold(Rows::default(), |_, statement| Ok(session.run_attaching(statement)?))
        })
    }

    /// Answers the translator's questions. If it misses a table because a whole database is missing, says that too.
    fn translate(&mut self, sql: &str) -> Result<Translation> {
        let mut absent = None;
        let translation = dialect::translate(sql, &mut |databases, question| {
            self.reach(databases)?;
            let answer = self.run_attaching(question);
            let current = || self.awaited_database.clone().filter(|_| databases.is_empty());
            absent = answer.as_ref().err().and_then(|failure| failure.missing_database.clone().or_else(current));
            Ok(answer?)
        });
        translation.map_err(|error| match absent {
            Some(database) if error.missing() == Some(Missing::Table) => {
                no_such_database(database.as_str()).within(error.message())
            }
            _ => error,
        })
    }

    /// A stored view can need a database that the statement does not name. DuckDB finds that out while binding,
    /// when nothing has run and the transaction is still sound.
    fn run_attaching(&mut self, statement: &str) -> Result<Rows, Failure> {
        let mut tried = HashSet::new();
        loop {
            let outcome = self.connection.run_interruptibly(statement);
            match outcome.as_ref().err().and_then(|failure| failure.missing_database.clone()) {
                Some(database) if tried.insert(database.clone()) && self.instance.attach(&database)? => {}
                _ => return outcome,
            }
        }
    }

    fn run(&mut self, sql: &str) -> Result<Rows> {
        let translation = self.translate(sql)?;
        if translation.effect != Effect::Rollback {
            shutdown::check()?;
        }
        match &translation.effect {
            Effect::Query | Effect::Dml => return self.run_translation(&translation),
            Effect::Begin => self.begin()?,
            Effect::Commit => self.commit()?,
            Effect::Rollback => self.rollback()?,
            Effect::Session => drop(self.run_translation(&translation)?),
            Effect::Ddl => {
                self.commit()?;
                self.run_translation(&translation)?;
            }
            Effect::CreateDatabase { name, if_not_exists } => {
                self.commit()?;
                if !self.instance.create(name)? && !if_not_exists {
                    return Err(Error::other(format!("database {} already exists", name.as_str())));
                }
            }
        }
        let status = "Statement executed successfully.".to_owned();
        Ok(Rows { columns: vec!["status".to_owned()], rows: vec![vec![Some(status)]] })
    }
}

impl Session for EmbeddedSession {
    fn execute(&mut self, sql: &str) -> Result<Rows> {
        crash_point::around(sql, || self.run(sql))
    }

    fn describe(&mut self, tables: &[&TableName]) -> Result<Catalog> {
        match tables.first() {
            Some(first) if self.instance.attach(&first.database)? => {
                describe::relations(&mut self.connection, &first.database, tables)
            }
            _ => Ok(Catalog::new()),
        }
    }

    fn create_schemas(&mut self, database: &Ident) -> Result<()> {
        self.commit()?;
        crash_point::around(format_args!("CREATE SCHEMAS IN {database}"), || self.instance.create_schemas(database))
    }

    fn prepare_copy(&mut self, batch: &StagedBatch<'_>) -> Result<()> {
        self.prepared = Some(PreparedCopy::of(batch)?);
        Ok(())
    }

    fn copy(&mut self, table: &TableName, batch: &StagedBatch<'_>) -> Result<Vec<CopiedFile>> {
        let prepared = match self.prepared.take().filter(|prepared| prepared.is_of(batch)) {
            Some(prepared) => prepared,
            None => PreparedCopy::of(batch)?,
        };
        self.instance.attach(&table.database)?;
        crash_point::around(format_args!("COPY INTO {table}"), || {
            self.atomically(|session| prepared.insert(&mut session.connection, table, batch.manifest))
        })
    }
}
