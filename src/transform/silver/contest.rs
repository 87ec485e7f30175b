//! Putting bronze rows into silver: they enter, the failed ones are quarantined, and each key gets its winner.

use super::{Spec, Tables, statements::Statements};
use crate::{
    domain::{Result, TableName, wording},
    target::{Relation, Session, ops},
    transform::history,
};

pub struct Contest<'a> {
    spec: &'a Spec,
    tables: &'a Tables,
    bronze: &'a TableName,
    pub statements: Statements<'a>,
}

impl<'a> Contest<'a> {
    pub fn new(spec: &'a Spec, tables: &'a Tables, bronze: &'a TableName, existing: &'a Relation) -> Self {
        Self { spec, tables, bronze, statements: Statements::new(spec, tables, bronze, existing) }
    }

    /// Brings the rows of `batches` into tables that hold the earlier ones.
    pub fn take(&self, session: &mut dyn Session, batches: &[&str]) -> Result<()> {
        if batches.is_empty() {
            Ok(())
        } else if !self.spec.snapshot {
            self.merge(session, batches)
        } else {
            let entered = self.enter_afresh(session, &ops::in_batches(batches))?;
            if self.keeps_old_snapshot(entered) { Ok(()) } else { self.replace_all(session) }
        }
    }

    /// A batch that is quarantined whole fails its test, and the last good snapshot is better than none.
    pub fn keeps_old_snapshot(&self, (entered, failed): (u64, u64)) -> bool {
        self.spec.snapshot && failed > 0 && failed == entered
    }

    pub fn enter_afresh(&self, session: &mut dyn Session, filter: &str) -> Result<(u64, u64)> {
        session.execute(&format!("DELETE FROM {}", self.tables.quarantine))?;
        self.enter_and_quarantine(session, filter)
    }

    pub fn replace_all(&self, session: &mut dyn Session) -> Result<()> {
        execute_all(session, [&self.tables.silver, &self.tables.winners].map(|table| format!("DELETE FROM {table}")))?;
        session.execute(&self.statements.rank())?;
        execute_all(session, self.statements.add_winners())
    }

    fn merge(&self, session: &mut dyn Session, batches: &[&str]) -> Result<()> {
        let statements = &self.statements;
        let in_batches = ops::in_batches(batches);
        let in_others = format!("NOT COALESCE({in_batches}, FALSE)");
        session.execute(&format!("DELETE FROM {} WHERE {in_batches}", self.tables.quarantine))?;
        self.enter_and_quarantine(session, &in_batches)?;
        session.execute(&statements.enter_kept(&in_others))?;
        let vacated = session.execute(&statements.enter_stale(&in_batches))?.count()? > 0
            && session.execute(&statements.count_vacated())?.count()? > 0;
        if vacated {
            session.execute(&statements.enter_runners_up(&in_others))?;
        }
        session.execute(&statements.rank())?;
        if vacated && !history::lost_batches(session, self.bronze)?.is_empty() {
            let kept = session.execute(&statements.keep_irreplaceable())?.count()?;
            if kept > 0 {
                let kept = wording::count(kept, "row");
                tracing::warn!(
                    "kept {kept} that left a reloaded batch, because bronze no longer has the earlier versions"
                );
            }
        }
        execute_all(session, statements.remove_replaced())?;
        execute_all(session, statements.add_winners())
    }

    /// Gives the number of rows that meet `filter`, and how many of them failed.
    fn enter_and_quarantine(&self, session: &mut dyn Session, filter: &str) -> Result<(u64, u64)> {
        let entered = session.execute(&self.statements.enter_rows(filter))?.count()?;
        let failed = session.execute(&self.statements.count_failed())?.count()?;
        if failed > 0 {
            session.execute(&self.statements.quarantine(filter))?;
        }
        Ok((entered, failed))
    }
}

pub fn execute_all(session: &mut dyn Session, statements: impl IntoIterator<Item = String>) -> Result<()> {
    statements.into_iter().try_for_each(|statement| session.execute(&statement).map(drop))
}
