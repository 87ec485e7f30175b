//! A target on a SQL engine: the ledger is OPS.LOADS, and a commit is a transaction under the table's lock.

use super::{
    Catalog, Login, Relation, Session, SqlEngine, Target, Write, copy_whole,
    ops::{self, Lock, ledger::Ledger},
};
use crate::{
    domain::{BatchId, Error, Ident, Result, TableName, naming::bronze_type, sql},
    history::{Contents, History, Removal},
    runtime::retry,
};

/// Deliveries in one DELETE, well within Snowflake's limit on a list.
const AT_ONCE: usize = 1000;

pub struct SqlTarget<'a> {
    engine: &'a dyn SqlEngine,
    login: Login,
    table: &'a TableName,
    session: Option<Box<dyn Session>>,
    /// The table, its ledger and its lock, as the last reading of history or the last DDL found them.
    catalog: Option<Catalog>,
}

impl<'a> SqlTarget<'a> {
    pub fn new(engine: &'a dyn SqlEngine, login: Login, table: &'a TableName) -> Self {
        Self { engine, login, table, session: None, catalog: None }
    }

    /// A passing fault leaves a transaction in doubt, so the next try has a new session.
    fn in_session<T>(&mut self, mut work: impl FnMut(&mut dyn Session) -> Result<T>) -> Result<T> {
        retry::repeat(|| {
            let mut session = self.session.take().map_or_else(|| self.engine.connect(&self.login), Ok)?;
            let value = work(&mut *session)?;
            self.session = Some(session);
            Ok(value)
        })
    }

    fn catalog(&mut self) -> Result<Catalog> {
        if let Some(catalog) = &self.catalog {
            return Ok(catalog.clone());
        }
        let (table, [ledger, lock]) = (self.table, self.bookkeeping());
        let catalog = self.in_session(|session| session.describe(&[table, &ledger.name, &lock.name]))?;
        if catalog.get(table).is_some_and(|relation| relation.is_view) {
            let error = Error::config(format!("{} is a view", table.label()));
            return Err(error.with_remedy("drop it, or give the pipeline another `table`"));
        }
        Ok(self.catalog.insert(catalog).clone())
    }

    fn bookkeeping(&self) -> [ops::OpsTable; 2] {
        [Ledger::of(self.table).table(), Lock::of(self.table).table()]
    }
}

impl Target for SqlTarget<'_> {
    fn history(&mut self) -> Result<History> {
        self.catalog = None;
        let (catalog, ledger) = (self.catalog()?, Ledger::of(self.table));
        self.in_session(|session| ledger.history_in(session, &catalog))
    }

    fn describe(&mut self) -> Result<Option<Relation>> {
        Ok(self.catalog()?.remove(self.table))
    }

    fn contents(&mut self, only: Option<&BatchId>) -> Result<Contents> {
        let (Some(relation), table) = (self.describe()?, self.table) else { return Ok(Contents::default()) };
        self.in_session(|session| ops::contents(session, table, &relation, only))
    }

    fn evolve(&mut self, columns: &[Ident]) -> Result<()> {
        let (table, name) = (self.table, self.table.to_string());
        if self.describe()?.is_none() {
            self.in_session(|session| {
                session.create_schemas(&table.database)?;
                column_ddl(&name, None, columns).iter().try_for_each(|create| session.execute(create).map(drop))
            })?;
            // Another batch's first load may have made the table just now, with other columns.
            self.catalog = None;
        }
        if let Some(alter) = column_ddl(&name, self.describe()?.as_ref(), columns) {
            self.in_session(|session| session.execute(&alter))?;
            self.catalog = None;
        }
        Ok(())
    }

    fn close(&mut self) {
        self.session = None;
    }

    fn commit(&mut self, write: &Write<'_>) -> Result<bool> {
        let Some(first) = write.commits.first() else { return Ok(true) };
        let (table, catalog, bookkeeping) = (self.table, self.catalog()?, self.bookkeeping());
        let (ledger, lock, has_table) = (Ledger::of(table), Lock::of(table), catalog.contains_key(table));
        if !bookkeeping.iter().all(|table| table.is_complete_in(&catalog)) {
            self.catalog = None;
        }
        self.in_session(|session| {
            write.rows.iter().try_for_each(|batch| session.prepare_copy(batch))?;
            // All DDL comes first, since on Snowflake it would commit the transaction.
            ops::complete(session, &bookkeeping, &catalog)?;
            let outcome = lock.transaction_unless(session, |session| {
                let since = ledger.ids_from(session, first.seq)?;
                if !since.is_empty() {
                    return Ok(Err(write.commits.iter().all(|commit| since.contains(&commit.id))));
                }
                if has_table && remove(session, table, write.removal)? > write.removal.rows {
                    return Ok(Err(false));
                }
                write.rows.iter().try_for_each(|batch| copy_whole(session, table, batch))?;
                ledger.record(session, write.commits).map(Ok)
            })?;
            Ok(outcome.err().unwrap_or(true))
        })
    }
}

/// Gives how many rows it deleted.
fn remove(session: &mut dyn Session, table: &TableName, removal: &Removal) -> Result<u64> {
    if removal.is_everything {
        let rows = session.count_rows(table)?;
        return session.execute(&format!("TRUNCATE TABLE {table}")).map(|_| rows);
    }
    let batches = Vec::from_iter(removal.batches.iter().map(String::as_str));
    let deliveries = Vec::from_iter(removal.deliveries.iter().map(|(batch, attempt)| (batch.as_str(), attempt)));
    let whole = batches.chunks(AT_ONCE).map(|some| match some {
        [only] if !only.is_empty() => format!(r#""BATCH_ID" = {}"#, sql::literal(only)),
        _ => ops::in_batches(some),
    });
    let conditions = whole.chain(deliveries.chunks(AT_ONCE).map(ops::of_deliveries));
    conditions.map(|condition| session.execute(&format!("DELETE FROM {table} WHERE {condition}"))?.count()).sum()
}

/// The statement that gives `table` these bronze columns, unless it has them.
pub fn column_ddl(table: &str, existing: Option<&Relation>, columns: &[Ident]) -> Option<String> {
    let lacking = Vec::from_iter(columns.iter().filter(|name| existing.is_none_or(|it| it.column(name).is_none())));
    let typed =
        |prefix: &str| sql::joined(lacking.iter().map(|name| format!("\n  {prefix}{name} {}", bronze_type(name))), ",");
    (!lacking.is_empty()).then(|| match existing {
        None => format!("CREATE TABLE IF NOT EXISTS {table} ({}\n)", typed("")),
        Some(_) => format!("ALTER TABLE {table} ADD COLUMN{}", typed("IF NOT EXISTS ")),
    })
}
