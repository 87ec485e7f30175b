//! Which loads dbt has seen. OPS.BUILDS keeps that as for a model, so the loader's truncate guard needs no other rule.

use crate::{
    domain::{BatchId, Ident, Result, RunId, Schema, TableName},
    target::{
        Session,
        ops::{
            self, Lock,
            builds::{Action, BuildLog, Taken},
            loads::{Ledger, Load},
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
        let mut through = |table| newest_load(session, table).map(|load| load.map_or(0, |load| load.number));
        bronze.iter().map(|table| Ok((*table, Taken { after: 0, through: through(table)?, direct: true }))).collect()
    }

    pub fn record(&self, session: &mut dyn Session, taken: &[(&TableName, Taken)], run: &RunId) -> Result<()> {
        let (log, lock) = (BuildLog::of(&self.reader), Lock::of(&self.reader));
        ops::prepare(session, &[log.table(), lock.table()], &[])?;
        lock.transaction(session, |session| {
            let history = log.history(session)?;
            log.record(session, &history, Action::Updated, "", taken, run)
        })
    }

    /// The batch that loading `next` would truncate, if dbt has not seen it.
    pub fn unseen(&self, session: &mut dyn Session, bronze: &TableName, next: &BatchId) -> Result<Option<String>> {
        let is_at_risk = |load: &Load| load.batch_id != next.as_str() && load.batch_rows > 0;
        let Some(load) = newest_load(session, bronze)?.filter(is_at_risk) else { return Ok(None) };
        let seen = BuildLog::of(&self.reader).through(session, bronze)?;
        Ok((seen < load.number).then_some(load.batch_id))
    }
}

fn newest_load(session: &mut dyn Session, bronze: &TableName) -> Result<Option<Load>> {
    let ledger = Ledger::of(bronze);
    if session.exists(&ledger.table().name)? { ledger.newest(session) } else { Ok(None) }
}
