//! Pruning bronze and the quarantine.

use jiff::SignedDuration;

use super::{Pruner, Removal};
use crate::{
    domain::{Error, Result, TableName},
    engine::silver_of,
    lake::notes::Pruned,
    target::ops::{self, Lock, holdings::Holding, loads::Ledger},
    transform::SilverTables,
};

/// Batches in one DELETE, well within Snowflake's limit on a list.
const AT_ONCE: usize = 1000;

impl Pruner<'_> {
    pub(super) fn prune_rows(&self, removals: &mut Vec<Removal>) -> Result<()> {
        let (bronze, retention) = (&self.pipeline.table, self.pipeline.retention);
        let mirror = self.job.graph().mirrors(bronze).next();
        let mirror = mirror.map(|mirror| format!("{} is rebuilt from all of bronze", mirror.label()));
        let doomed = self.list_rows("bronze", bronze, retention.bronze, self.lacks_silver().or(mirror), removals)?;
        if self.options.removes && !doomed.is_empty() {
            self.folder.change_note(|pruned: &mut Pruned| {
                doomed.iter().for_each(|each| pruned.bronze.reach(each.latest.age()))
            })?;
        }
        self.delete(bronze, &doomed)?;

        let Some(SilverTables { quarantine, .. }) = silver_of(self.pipeline) else { return Ok(()) };
        self.delete(&quarantine, &self.list_rows("quarantine", &quarantine, retention.quarantine, None, removals)?)
    }

    /// Adds the expired batches that `table` has rows of to `removals`, and gives those that may go.
    fn list_rows(
        &self,
        layer: &'static str,
        table: &TableName,
        retention: Option<SignedDuration>,
        keeps_all: Option<String>,
        removals: &mut Vec<Removal>,
    ) -> Result<Vec<&Holding<'_>>> {
        let (expired, mut doomed) = (self.expired(retention), Vec::new());
        if expired.is_empty() {
            return Ok(doomed);
        }
        let sizes = self.job.in_session(self.client, |session| ops::batch_sizes_if_any(session, table))?;
        for (holding, kept) in expired {
            let (batch, kept) = (&holding.latest.batch_id, kept.or_else(|| keeps_all.clone()));
            let Some(rows) = sizes.get(batch) else { continue };
            doomed.extend(kept.is_none().then_some(holding));
            removals.push(Removal { rows: Some(*rows), ..self.removal(layer, batch, kept) });
        }
        Ok(doomed)
    }

    fn delete(&self, table: &TableName, doomed: &[&Holding<'_>]) -> Result<()> {
        let (lock, ledger) = (Lock::of(&self.pipeline.table), Ledger::of(&self.pipeline.table));
        for some in doomed.chunks(AT_ONCE).filter(|_| self.options.removes) {
            let batches: Vec<&str> = some.iter().map(|holding| holding.latest.batch_id.as_str()).collect();
            let judged = some.iter().map(|holding| holding.latest.number).max().unwrap_or(0);
            self.job.in_session(self.client, |session| {
                ops::prepare(session, &[lock.table()], &[])?;
                lock.transaction(session, |session| {
                    if let Some(again) =
                        ledger.since(session, judged)?.iter().find(|load| batches.contains(&&*load.batch_id))
                    {
                        let error = Error::transient(format!("batch {} has just loaded again", again.batch_id));
                        return Err(error.with_remedy("run `medalist prune` again").without_retry());
                    }
                    session.execute(&format!("DELETE FROM {table} WHERE {}", ops::in_batches(&batches))).map(drop)
                })
            })?;
        }
        Ok(())
    }
}
