//! Bringing a declared silver table up to date with the ledger.

use super::{
    Spec, Tables,
    column::Column,
    contest::{Contest, execute_all},
    quarantine,
};
use crate::{
    domain::{BatchId, Error, Result, TableName, sql, wording},
    target::{
        Catalog, Rehearsal, Relation, Session,
        ops::{
            self, Lock,
            builds::{Action, BuildLog, History, Taken},
            loads::{Ledger, Load},
        },
    },
    transform::{Built, Change, Options, history},
};

pub fn build(
    session: &mut dyn Session,
    spec: &Spec,
    silver: &TableName,
    bronze: &TableName,
    options: &Options<'_>,
) -> Result<Built> {
    let tables = Tables::of(silver);
    let bookkeeping = [Ledger::of(bronze).table(), BuildLog::of(silver).table(), Lock::of(bronze).table()];
    let described: Vec<&TableName> = tables.all().into_iter().chain([bronze]).collect();
    let catalog = ops::prepare(session, &bookkeeping, &described)?;
    let existing = catalog.get(bronze).ok_or_else(|| history::never_loaded(bronze))?;
    let builder = Builder {
        spec,
        tables: &tables,
        bronze,
        contest: Contest::new(spec, &tables, bronze, existing),
        ledger: Ledger::of(bronze),
        log: BuildLog::of(silver),
        lock: Lock::of(bronze),
        definition: spec.definition(),
        options,
    };

    let (change, taken) = builder.bring_up_to_date(session, &catalog)?;
    if change != Change::Unchanged {
        warn_of_absent_columns(spec, bronze, existing);
    }
    let rows = session.count_rows(silver)?;
    let loads = builder.ledger.since(session, taken.after)?;
    let (quarantined, finding) = quarantine::judge(session, spec, &tables.quarantine, &loads)?;
    Ok(Built {
        change,
        rows: Some(rows),
        quarantined: Some(quarantined),
        failed_test: finding.map(|found| found.error),
    })
}

/// Sends the statements with which an existing table takes `batch`.
pub fn rehearse_update(
    session: &mut Rehearsal,
    spec: &Spec,
    silver: &TableName,
    bronze: &TableName,
    batch: &BatchId,
) -> Result<()> {
    let existing = session.relation(bronze)?.ok_or_else(|| history::never_loaded(bronze))?;
    Contest::new(spec, &Tables::of(silver), bronze, &existing).take(session, &[batch.as_str()])
}

struct Builder<'a> {
    spec: &'a Spec,
    tables: &'a Tables,
    bronze: &'a TableName,
    contest: Contest<'a>,
    ledger: Ledger<'a>,
    log: BuildLog<'a>,
    /// The loader takes this lock too, so bronze and its ledger stand still during a build.
    lock: Lock,
    definition: String,
    options: &'a Options<'a>,
}

impl Builder<'_> {
    fn bring_up_to_date(&self, session: &mut dyn Session, catalog: &Catalog) -> Result<(Change, Taken)> {
        let statements = &self.contest.statements;
        let history = self.log.history(session)?;
        let intact = [&self.tables.silver, &self.tables.winners].iter().all(|table| catalog.contains_key(table));
        let taken = self.taken_as_defined(&history).filter(|_| intact);
        // Dropping the quarantine is a fair way to clear it, and no reason for a rebuild.
        for (table, columns) in statements.definitions() {
            if taken.is_some() && !catalog.contains_key(table) {
                session.execute(&format!("CREATE TABLE IF NOT EXISTS {table} ({columns})"))?;
            }
        }
        if let Some(taken) = taken.filter(|_| !self.options.full_refresh) {
            if self.ledger.since(session, taken.through)?.is_empty() {
                return Ok((Change::Unchanged, taken));
            }
            execute_all(session, statements.create_work_tables())?;
            return self.lock.transaction(session, |session| self.update(session));
        }

        let holds_rows = catalog.get(&self.tables.silver).is_some_and(|relation| !relation.is_view);
        let guard = |session: &mut dyn Session, history: &History| match holds_rows && !self.options.force {
            true => history::refuse_foreign(&self.tables.silver, history)
                .and_then(|()| history::refuse_losing_batches(session, &self.tables.silver, history, &[self.bronze])),
            false => Ok(()),
        };
        if taken.is_none() {
            self.lock.transaction(session, |session| {
                let history = self.log.history(session)?;
                guard(session, &history)?;
                self.log.record(session, &history, Action::Started, &self.definition, &[], self.options.run)
            })?;
            self.reshape(session, catalog)?;
        }
        execute_all(session, statements.create_work_tables())?;
        self.lock.transaction(session, |session| {
            let history = self.log.history(session)?;
            guard(session, &history)?;
            let loads = self.ledger.since(session, 0)?;
            let filter = self.rebuild_filter(&loads);
            let entered = self.contest.enter_afresh(session, &filter)?;
            if taken.is_none() || !self.contest.keeps_old_snapshot(entered) {
                self.contest.replace_all(session)?;
            }
            // Under the same rules, batches that have been tested once are not held against the table again.
            let is_current = |taken: &Taken| loads.last().is_none_or(|load| load.number <= taken.through);
            let after = taken.map_or(0, |taken| if is_current(&taken) { taken.after } else { taken.through });
            self.mark(session, &history, Change::Rebuilt, after, &loads)
        })
    }

    /// What the last build took, if it was of this very definition.
    fn taken_as_defined(&self, history: &History) -> Option<Taken> {
        history.finished().filter(|build| build.definition == self.definition)?;
        self.log.taken(history, self.bronze)
    }

    /// Gives the tables their columns. One that readers already use is replaced together with its rows.
    fn reshape(&self, session: &mut dyn Session, catalog: &Catalog) -> Result<()> {
        let statements = &self.contest.statements;
        for (table, columns) in statements.definitions() {
            let ddl = match catalog.get(table) {
                Some(Relation { is_view: false, .. }) if *table == self.tables.silver => {
                    execute_all(session, statements.create_work_tables())?;
                    let filter = self.rebuild_filter(&self.ledger.since(session, 0)?);
                    execute_all(session, [statements.enter_rows(&filter), statements.rank()])?;
                    format!(
                        "CREATE OR REPLACE TABLE {table} ({columns}) COPY GRANTS AS\n{}",
                        statements.new_silver_rows()
                    )
                }
                Some(Relation { is_view: false, .. }) => {
                    format!("CREATE OR REPLACE TABLE {table} ({columns}) COPY GRANTS")
                }
                view => {
                    execute_all(session, view.map(|_| format!("DROP VIEW {table}")))?;
                    format!("CREATE TABLE IF NOT EXISTS {table} ({columns})")
                }
            };
            session.execute(&ddl)?;
        }
        Ok(())
    }

    /// The bronze rows that a rebuild reads.
    fn rebuild_filter(&self, loads: &[Load]) -> String {
        match last_batch(loads).filter(|_| self.spec.snapshot) {
            Some(last) => ops::in_batches(&[&last.batch_id]),
            None => "TRUE".to_owned(),
        }
    }

    fn update(&self, session: &mut dyn Session) -> Result<(Change, Taken)> {
        let history = self.log.history(session)?;
        let taken = self.taken_as_defined(&history).ok_or_else(|| Error::transient("another run is rebuilding it"))?;
        let loads = self.ledger.since(session, taken.through)?;
        if loads.is_empty() {
            return Ok((Change::Unchanged, taken));
        }
        let mut batches = self.still_in_bronze(session, &loads)?;
        if self.spec.snapshot {
            let all_loads = self.ledger.since(session, 0)?;
            batches.retain(|batch| last_batch(&all_loads).is_some_and(|last| last.batch_id == *batch));
        }
        self.contest.take(session, &batches)?;
        self.mark(session, &history, Change::Updated, taken.through, &loads)
    }

    /// The batches of `loads` that can be read. Reading one that has since been truncated away would look as if
    /// its rows had been withdrawn.
    fn still_in_bronze<'l>(&self, session: &mut dyn Session, loads: &'l [Load]) -> Result<Vec<&'l str>> {
        let batches: Vec<&str> = loads.iter().map(|load| load.batch_id.as_str()).collect();
        let sizes = ops::batch_sizes(session, self.bronze, Some(&batches))?;
        let (held, gone): (Vec<_>, Vec<_>) =
            loads.iter().partition(|load| load.batch_rows == 0 || sizes.contains_key(&load.batch_id));
        if !gone.is_empty() {
            let gone = sql::list(gone.iter().map(|load| &load.batch_id));
            tracing::warn!("these batches left {} before silver took them: {gone}", self.bronze.label());
        }
        Ok(held.iter().map(|load| load.batch_id.as_str()).collect())
    }

    fn mark(
        &self,
        session: &mut dyn Session,
        history: &History,
        change: Change,
        after: u64,
        loads: &[Load],
    ) -> Result<(Change, Taken)> {
        let taken = Taken { after, through: loads.last().map_or(after, |load| load.number), direct: true };
        self.log.record(
            session,
            history,
            change.action(),
            &self.definition,
            &[(self.bronze, taken)],
            self.options.run,
        )?;
        Ok((change, taken))
    }
}

fn last_batch(loads: &[Load]) -> Option<&Load> {
    loads.iter().max_by_key(|load| (load.batch_order, load.number))
}

/// An optional JSON field may simply not have come yet, so this is no error.
fn warn_of_absent_columns(spec: &Spec, bronze: &TableName, existing: &Relation) {
    let choices = spec.columns.iter().map(Column::sources).chain(spec.deleted_when_reads.chunks(1));
    for name in choices.filter(|names| names.iter().all(|name| existing.column(name).is_none())).flatten() {
        let name = name.as_str();
        let nearest = wording::nearest(name, existing.columns.iter().map(|column| column.name.as_str()));
        let hint = nearest.map(|nearest| format!("; did you mean {nearest}?")).unwrap_or_default();
        tracing::warn!("{} has no column {name}, so silver reads it as NULL{hint}", bronze.label());
    }
}
