//! Bringing a declared silver table up to date with its bronze table's history.

use std::collections::BTreeSet;

use super::{
    Spec, Tables,
    column::Column,
    contest::{Contest, Entry as Entering, Outcome, execute_all},
    quarantine, ranks,
};
use crate::{
    domain::{BatchId, Error, Result, TableName, wording},
    history::{Delivery, History},
    target::{
        Catalog, Rehearsal, Relation, Session,
        ops::{
            self, Lock,
            builds::{Action, BuildLog, Builds, Entry, Taken},
            ledger::Ledger,
        },
    },
    transform::{
        Built, Change, Options,
        past::{self, Past, Recalled},
    },
};

/// One to learn what a batch needs from the lake, one for a withdrawn winner, and room for loads in between.
const MOST_TRIES: usize = 5;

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
    let relation = catalog.get(bronze).ok_or_else(|| past::never_loaded(bronze))?;
    let mut builder = Builder {
        spec,
        tables: &tables,
        bronze,
        relation,
        log: BuildLog::of(silver),
        lock: Lock::of(bronze),
        definition: spec.definition(),
        options,
        recalled: None,
    };

    let Done { change, taken, history } = builder.bring_up_to_date(session, &catalog)?;
    builder.recalled.take().map(|recalled| recalled.discard(session)).transpose()?;
    if change != Change::Unchanged {
        warn_of_absent_columns(spec, bronze, relation);
    }
    let rows = session.count_rows(silver)?;
    let (quarantined, finding) = quarantine::judge(session, spec, &tables.quarantine, &history, taken.after)?;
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
    let (existing, tables) = (session.relation(bronze)?.ok_or_else(|| past::never_loaded(bronze))?, Tables::of(silver));
    let entering = Entering { replaced: vec![batch.as_str()], added: Vec::new() };
    let contest = Contest::new(spec, &tables, bronze.to_string(), existing);
    contest.take(session, &entering, &mut |_| Ok(Outcome::Taken)).map(drop)
}

struct Builder<'a> {
    spec: &'a Spec,
    tables: &'a Tables,
    bronze: &'a TableName,
    relation: &'a Relation,
    log: BuildLog<'a>,
    /// The loader takes this lock too, so bronze and its ledger stand still during a build.
    lock: Lock,
    definition: String,
    options: &'a Options<'a>,
    recalled: Option<Recalled>,
}

struct Done {
    change: Change,
    taken: Taken,
    history: History,
}

/// The deliveries that a try found that it needs from the lake. Getting them takes DDL, so it rolls back first.
struct Wanted(BTreeSet<u64>);

type Tried = Result<Result<Done, Wanted>>;

impl<'a> Builder<'a> {
    fn bring_up_to_date(&mut self, session: &mut dyn Session, catalog: &Catalog) -> Result<Done> {
        let builds = self.log.builds(session)?;
        let intact = [&self.tables.silver, &self.tables.winners].iter().all(|table| catalog.contains_key(table));
        let taken = self.taken_as_defined(&builds).filter(|_| intact);
        let plain = Contest::new(self.spec, self.tables, self.bronze.to_string(), self.relation.clone());
        // Dropping the quarantine is a fair way to clear it, and no reason for a rebuild.
        for (table, columns) in plain.statements.definitions() {
            if taken.is_some() && !catalog.contains_key(table) {
                session.execute(&format!("CREATE TABLE IF NOT EXISTS {table} ({columns})"))?;
            }
        }
        if let Some(taken) = taken.filter(|_| !self.options.full_refresh) {
            let past = self.past(session, false)?;
            if self.is_current(session, &past, taken)? {
                return Ok(Done { change: Change::Unchanged, taken, history: past.history });
            }
            execute_all(session, plain.statements.create_work_tables())?;
            return self.until_served(session, Self::update);
        }

        let holds_rows = catalog.get(&self.tables.silver).is_some_and(|relation| !relation.is_view);
        if taken.is_none() {
            let wanted = self.lock.transaction(session, |session| {
                let (builds, past) = (self.log.builds(session)?, self.past(session, true)?);
                let (_, wanted) = self.rebuild_source(session, &past, &builds, holds_rows)?;
                self.log.record(session, &builds, self.entry(Action::Started, None), &[])?;
                Ok(Wanted(wanted.iter().map(|delivery| delivery.id).collect()))
            })?;
            self.recall(session, &wanted)?;
            self.reshape(session, catalog)?;
        }
        execute_all(session, plain.statements.create_work_tables())?;
        self.until_served(session, |builder, session| builder.rebuild(session, taken, holds_rows))
    }

    fn until_served(
        &mut self,
        session: &mut dyn Session,
        attempt: impl Fn(&Self, &mut dyn Session) -> Tried,
    ) -> Result<Done> {
        for _ in 0..MOST_TRIES {
            match self.lock.transaction_unless(session, |session| attempt(self, session))? {
                Ok(done) => return Ok(done),
                Err(wanted) => self.recall(session, &wanted)?,
            }
        }
        Err(Error::transient(format!("{} keeps changing while its past is being read", self.bronze.label())))
    }

    fn recall(&mut self, session: &mut dyn Session, Wanted(ids): &Wanted) -> Result<()> {
        self.recalled.take().map(|recalled| recalled.discard(session)).transpose()?;
        if !ids.is_empty() {
            let past = self.past(session, true)?;
            let wanted = Vec::from_iter(past.absent().into_iter().filter(|delivery| ids.contains(&delivery.id)));
            let make = || Recalled::make(session, self.options.archive, &self.tables.silver, &past, &wanted);
            self.recalled = (!wanted.is_empty()).then(make).transpose()?;
        }
        Ok(())
    }

    fn past(&self, session: &mut dyn Session, exact: bool) -> Result<Past<'a>> {
        let history = Ledger::of(self.bronze).prepared_history(session)?;
        Past::read(session, (self.bronze, self.relation), history, exact)
    }

    /// A contest over bronze and what has been recalled, if that has all of `wanted`.
    fn contest(&self, past: &Past<'_>, wanted: &[&Delivery]) -> Result<Contest<'a>, Wanted> {
        let (rows, relation) = match &self.recalled {
            None if wanted.is_empty() => (self.bronze.to_string(), self.relation.clone()),
            Some(recalled) if recalled.serves(past, wanted) => {
                let (query, relation) = recalled.beside(past);
                (format!("({query}) AS {}", self.bronze.table), relation)
            }
            _ => return Err(Wanted(wanted.iter().map(|delivery| delivery.id).collect())),
        };
        Ok(Contest::new(self.spec, self.tables, rows, relation))
    }

    /// What the last build took, if it was of this very definition.
    fn taken_as_defined(&self, builds: &Builds) -> Option<Taken> {
        builds.finished().filter(|build| build.definition == self.definition)?;
        self.log.taken(builds, self.bronze)
    }

    fn is_current(&self, session: &mut dyn Session, past: &Past<'_>, taken: Taken) -> Result<bool> {
        Ok(past.history.last_load() <= taken.through && !self.has_new_foreign_rows(session, past)?)
    }

    fn has_new_foreign_rows(&self, session: &mut dyn Session, past: &Past<'_>) -> Result<bool> {
        past.foreign_digest().map_or(Ok(false), |now| Ok(self.log.foreign_rows(session)? != Some(now)))
    }

    /// Gives the tables their columns. One that readers already use is replaced together with its rows.
    fn reshape(&self, session: &mut dyn Session, catalog: &Catalog) -> Result<()> {
        let past = self.past(session, true)?;
        let (filter, wanted) = self.whole_table(&past);
        let wanted = Vec::from_iter(wanted.into_iter().filter(|delivery| delivery.can_come_back()));
        let moved_on = |_| Error::transient(format!("{} has just changed", self.bronze.label()));
        let statements = &self.contest(&past, &wanted).map_err(moved_on)?.statements;
        for (table, columns) in statements.definitions() {
            let ddl = match catalog.get(table) {
                Some(Relation { is_view: false, .. }) if *table == self.tables.silver => {
                    execute_all(session, statements.create_work_tables())?;
                    execute_all(session, ranks::enter(&past, self.options.archive, |_| true))?;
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

    /// The rows that the whole table is made from, and those of their deliveries that bronze lacks.
    fn whole_table<'p>(&self, past: &'p Past<'_>) -> (String, Vec<&'p Delivery>) {
        let mut absent = past.absent();
        match ranks::latest_batch(past, self.options.archive).filter(|_| self.spec.snapshot) {
            Some(latest) => {
                absent.retain(|delivery| delivery.batch().as_str() == latest);
                (ops::in_batches(&[latest]), absent)
            }
            None => ("TRUE".to_owned(), absent),
        }
    }

    /// The same, unless the table has rows that a rebuild could not give it again.
    fn rebuild_source<'p>(
        &self,
        session: &mut dyn Session,
        past: &'p Past<'_>,
        builds: &Builds,
        holds_rows: bool,
    ) -> Result<(String, Vec<&'p Delivery>)> {
        let ((filter, mut wanted), silver) = (self.whole_table(past), &self.tables.silver);
        if holds_rows && !self.options.force {
            past::refuse_foreign(silver, builds)?;
            past::refuse_leaving_sources(session, silver, builds, &[self.bronze])?;
            let needs_past = builds.ever_finished && !(self.spec.snapshot && wanted.is_empty());
            if let Some(why) = past.beyond_recall(&wanted).filter(|_| needs_past) {
                return Err(past::would_lose(silver, &why));
            }
        }
        wanted.retain(|delivery| delivery.can_come_back());
        Ok((filter, wanted))
    }

    fn rebuild(&self, session: &mut dyn Session, taken: Option<Taken>, holds_rows: bool) -> Tried {
        let (builds, past) = (self.log.builds(session)?, self.past(session, true)?);
        let (filter, wanted) = self.rebuild_source(session, &past, &builds, holds_rows)?;
        let contest = match self.contest(&past, &wanted) {
            Ok(contest) => contest,
            Err(wanted) => return Ok(Err(wanted)),
        };
        execute_all(session, ranks::enter(&past, self.options.archive, |_| true))?;
        let entered = contest.enter_afresh(session, &filter)?;
        if taken.is_none() || !contest.keeps_old_snapshot(entered) {
            contest.replace_all(session)?;
        }
        // Under the same rules, batches that have been tested once are not held against the table again.
        let is_current = |taken: &Taken| past.history.last_load() <= taken.through;
        let after = taken.map_or(0, |taken| if is_current(&taken) { taken.after } else { taken.through });
        self.mark(session, &builds, Change::Rebuilt, after, past).map(Ok)
    }

    fn update(&self, session: &mut dyn Session) -> Tried {
        let (builds, past) = (self.log.builds(session)?, self.past(session, false)?);
        let taken = self.taken_as_defined(&builds).ok_or_else(|| Error::transient("another run is rebuilding it"))?;
        if self.is_current(session, &past, taken)? {
            return Ok(Ok(Done { change: Change::Unchanged, taken, history: past.history }));
        }
        let entering = self.entering(session, &past, taken.through)?;
        let (own, others): (Vec<_>, Vec<_>) = past.absent().into_iter().partition(|it| entering.has(it));
        if let Some(why) = past.beyond_recall(&own).filter(|_| own.iter().any(|it| !it.can_come_back())) {
            self.refuse_unless_forced(&format!("it has yet to take rows that are gone: {why}"))?;
        }
        let recallable = |all: &[&'_ Delivery]| all.iter().filter(|it| it.can_come_back()).map(|it| it.id).collect();
        let (own_ids, other_ids): (BTreeSet<u64>, BTreeSet<u64>) = (recallable(&own), recallable(&others));
        let of = |ids: &BTreeSet<u64>| Vec::from_iter(past.absent().into_iter().filter(|it| ids.contains(&it.id)));
        let contest = match self.contest(&past, &of(&own_ids)) {
            Ok(contest) => contest,
            Err(wanted) => return Ok(Err(wanted)),
        };
        let archive = self.options.archive;
        execute_all(session, ranks::enter(&past, archive, |batch| entering.names(batch)))?;

        // A withdrawn winner's place goes to the best of the key's other rows, wherever they are now.
        let all_ids = BTreeSet::from_iter(own_ids.union(&other_ids).copied());
        let mut find_runners_up = |session: &mut dyn Session| {
            let gone = past.beyond_recall(&others);
            if let Some(why) = &gone {
                self.refuse_unless_forced(&format!(
                    "a correction withdraws rows whose earlier versions are gone: {why}"
                ))?;
            }
            if self.contest(&past, &of(&all_ids)).is_err() {
                return Ok(Outcome::NeedsThePast);
            }
            execute_all(session, ranks::enter(&past, archive, |batch| !entering.names(batch)))?;
            Ok(if gone.is_some() { Outcome::TakenInPart } else { Outcome::Taken })
        };
        match contest.take(session, &entering, &mut find_runners_up)? {
            Outcome::NeedsThePast => Ok(Err(Wanted(all_ids))),
            _ => self.mark(session, &builds, Change::Updated, taken.through, past).map(Ok),
        }
    }

    fn entering<'p>(&self, session: &mut dyn Session, past: &'p Past<'_>, after: u64) -> Result<Entering<'p>> {
        let untaken = past.history.untaken(after);
        let mut replaced = BTreeSet::from_iter(untaken.replaced.iter().map(|batch| batch.as_str()));
        if self.has_new_foreign_rows(session, past)? {
            replaced.extend(past.foreign().map(|share| share.batch.as_str()));
        }
        let added = untaken.added.into_iter().filter(|it| !replaced.contains(it.batch().as_str())).collect();
        let entering = Entering { replaced: replaced.into_iter().collect(), added };
        if !self.spec.snapshot {
            return Ok(entering);
        }
        // An empty batch adds no rows, but it does end a snapshot.
        let is_new = |batch: &&str| past.history.loaded_after(after).any(|it| it.batch().as_str() == *batch);
        let latest = ranks::latest_batch(past, self.options.archive).filter(|it| entering.names(it) || is_new(it));
        Ok(Entering { replaced: latest.into_iter().collect(), added: Vec::new() })
    }

    fn refuse_unless_forced(&self, why: &str) -> Result<()> {
        if self.options.force {
            return Ok(());
        }
        Err(Error::refused(why).with_remedy("pass --force to go on with the rows that are left"))
    }

    fn entry<'e>(&'e self, action: Action, foreign_rows: Option<&'e str>) -> Entry<'e> {
        Entry { action, definition: &self.definition, foreign_rows, run: self.options.run }
    }

    fn mark(
        &self,
        session: &mut dyn Session,
        builds: &Builds,
        change: Change,
        after: u64,
        past: Past<'_>,
    ) -> Result<Done> {
        self.recalled.iter().try_for_each(|recalled| recalled.require_whole(session))?;
        let (taken, foreign) =
            (Taken { after, through: past.history.last_load(), direct: true }, past.foreign_digest());
        self.log.record(session, builds, self.entry(change.action(), foreign.as_deref()), &[(self.bronze, taken)])?;
        Ok(Done { change, taken, history: past.history })
    }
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
