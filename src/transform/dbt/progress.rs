//! Which loads dbt has seen. OPS.BUILDS keeps that as for a model, so the loader's truncate guard needs no other rule.

use crate::{
    domain::{Ident, Result, RunId, Schema, TableName},
    target::{
        Session,
        ops::{
            self, Lock,
            builds::{Action, BuildLog, Entry, Taken},
            ledger::Ledger,
        },
    },
};

pub struct Progress {
    /// The name that stands for the whole dbt project. No such table exists.
    pub reader: TableName,
}

impl Progress {
    pub fn of(database: &Ident) -> Self {
        Self { reader: TableName::new(database, Schema::Ops, Ident::exact("DBT")) }
    }

    /// The loads so far. Read before dbt starts, so that one which commits meanwhile is not taken for granted.
    pub fn offered<'t>(session: &mut dyn Session, bronze: &[&'t TableName]) -> Result<Vec<(&'t TableName, Taken)>> {
        let mut through = |table| Ledger::of(table).history(session).map(|history| history.last_load());
        bronze.iter().map(|table| Ok((*table, Taken { after: 0, through: through(table)?, direct: true }))).collect()
    }

    pub fn record(&self, session: &mut dyn Session, taken: &[(&TableName, Taken)], run: &RunId) -> Result<()> {
        let (log, lock) = (BuildLog::of(&self.reader), Lock::of(&self.reader));
        ops::prepare(session, &[log.table(), lock.table()], &[])?;
        lock.transaction(session, |session| {
            let builds = log.builds(session)?;
            log.record(
                session,
                &builds,
                Entry { action: Action::Updated, definition: "", foreign_rows: None, run },
                taken,
            )
        })
    }
}
