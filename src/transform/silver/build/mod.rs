//! Bringing a declared silver table up to date with its bronze table's history.

mod departed;
mod rebuild;
mod update;

use std::collections::BTreeSet;

use super::{
    Spec, Tables,
    contest::{Contest, Entry as Entering, Outcome, Series, execute_all},
    quarantine::{self, Note},
    ranks,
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
        sight,
    },
    transform::{
        Built, Change, Node, Options,
        foreign::Foreign,
        heirloom::{self, Inherited},
        past::{self, Past, Recalled},
    },
};

/// One to learn what a batch needs from the lake, one for a withdrawn winner, and room for loads in between.
const MOST_TRIES: usize = 5;

pub fn build(
    session: &mut dyn Session,
    spec: &Spec,
    node: &Node,
    bronze: &TableName,
    options: &Options<'_>,
) -> Result<Built> {
    spec.conditions().try_for_each(|condition| condition.require_same_meaning(options.dialect))?;
    let silver = &node.table;
    let tables = Tables::of(silver);
    let bookkeeping = [Ledger::of(bronze).table(), BuildLog::of(silver).table(), Lock::of(bronze).table()];
    let described: Vec<&TableName> = tables.filled_by(spec).into_iter().chain([bronze]).collect();
    let catalog = ops::prepare(session, &bookkeeping, &described)?;
    let relation = catalog.get(bronze).ok_or_else(|| past::never_loaded(bronze))?;
    let mut builder = Builder {
        spec,
        tables: &tables,
        bronze,
        relation,
        catalog: &catalog,
        log: BuildLog::of(silver),
        lock: Lock::of(bronze),
        definition: spec.definition(),
        options,
        may_have_policies: node.may_have_policies,
        recalled: None,
        inherited: None,
    };

    let Done { change, taken, history } = builder.bring_up_to_date(session)?;
    builder.discard_recalled(session)?;
    let rows = session.count_rows(silver)?;
    if change != Change::Unchanged && (rows > 0 || history.holds_rows()) {
        warn_of_absent_columns(spec, bronze, relation);
    }
    let (quarantined, finding) = quarantine::judge(session, spec, silver, &history, taken.after)?;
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
    let series = Series { shown: Some(batch.as_str()), ..Series::default() };
    let entering = Entering { replaced: vec![batch.as_str()], series, ..Entering::default() };
    let contest = Contest::new(spec, &tables, bronze.to_string(), existing);
    contest.take(session, &entering, &mut |_| Ok(Outcome::Taken)).map(drop)
}

struct Builder<'a> {
    spec: &'a Spec,
    tables: &'a Tables,
    bronze: &'a TableName,
    relation: &'a Relation,
    /// The tables as the build found them.
    catalog: &'a Catalog,
    log: BuildLog<'a>,
    /// The loader takes this lock too, so bronze and its ledger stand still during a build.
    lock: Lock,
    definition: String,
    options: &'a Options<'a>,
    may_have_policies: bool,
    recalled: Option<Recalled>,
    inherited: Option<Inherited>,
}

struct Done {
    change: Change,
    taken: Taken,
    history: History,
}

/// The deliveries that a try found that it needs from the lake. Getting them takes DDL, so it rolls back first.
struct Wanted(BTreeSet<u64>);

impl Wanted {
    fn of(deliveries: &[&Delivery]) -> Self {
        Self(deliveries.iter().map(|delivery| delivery.id).collect())
    }
}

type Tried = Result<Result<Done, Wanted>>;

impl<'a> Builder<'a> {
    fn bring_up_to_date(&mut self, session: &mut dyn Session) -> Result<Done> {
        let (builds, catalog) = (self.log.builds(session)?, self.catalog);
        let own = self.tables.filled_by(self.spec);
        let intact = own.iter().all(|table| **table == self.tables.quarantine || catalog.contains_key(table));
        let taken = self.taken_as_defined(&builds).filter(|_| intact);
        let plain = self.contest_over(self.bronze.to_string(), self.relation.clone());
        // Dropping the quarantine is a fair way to clear it, and no reason for a rebuild.
        for (table, columns) in plain.statements.definitions() {
            if taken.is_some() && !catalog.contains_key(table) {
                session.execute(&format!("CREATE TABLE IF NOT EXISTS {table} ({columns})"))?;
            }
        }
        if taken.is_some() {
            execute_all(session, plain.statements.add_nanos(catalog))?;
        }
        if let Some(taken) = taken.filter(|_| !self.options.full_refresh) {
            let past = self.past(session, false)?;
            let is_unchanged = |session: &mut dyn Session| {
                let foreign = Foreign::read(session, &past)?;
                self.has_new(session, foreign.as_ref()).map(|has_new| !has_new)
            };
            if self.has_all_loads(session, &past, taken)? && is_unchanged(session)? {
                return Ok(Done { change: Change::Unchanged, taken, history: past.history });
            }
            self.require_clear_sight(session, &own)?;
            execute_all(session, plain.statements.create_work_tables())?;
            return self.until_served(session, Self::update);
        }

        // A rebuild reads none of the rows that it replaces, but it reads back the versions that it writes.
        let versions = Some(&self.tables.versions).filter(|table| catalog.contains_key(table));
        self.require_clear_sight(session, versions.as_slice())?;
        let holds_rows = catalog.get(&self.tables.silver).is_some_and(|relation| !relation.is_view);
        if taken.is_none() {
            self.refuse_foreign_history(session, catalog)?;
            // A refusal must come before anything has changed, so that undoing the change asks for no rebuild.
            for (table, columns) in plain.statements.definitions() {
                self.alterations(session, catalog, table, &columns)?;
            }
            if holds_rows {
                self.refuse_losing_departed(session)?;
            }
            let wanted = self.lock.transaction(session, |session| {
                let (builds, past) = (self.log.builds(session)?, self.past(session, true)?);
                let (_, wanted) = self.rebuild_source(session, &past, &builds, holds_rows)?;
                self.log.record(session, &builds, self.entry(Action::Started, None), &[])?;
                Ok(Wanted::of(&wanted))
            })?;
            self.recall(session, &wanted)?;
            if let Err(refusal) = self.refuse_losing_versions(session, catalog) {
                return self.discard_recalled(session).and(Err(refusal));
            }
            self.reshape(session, catalog)?;
        }
        execute_all(session, plain.statements.create_work_tables())?;
        self.until_served(session, |builder, session| builder.rebuild(session, taken, holds_rows))
    }

    /// Of bronze, and of `own`.
    fn require_clear_sight(&self, session: &mut dyn Session, own: &[&TableName]) -> Result<()> {
        if self.may_have_policies { sight::require_clear(session, &[&[self.bronze], own].concat()) } else { Ok(()) }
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

    fn discard_recalled(&mut self, session: &mut dyn Session) -> Result<()> {
        let mut all = self.recalled.take().into_iter().chain(self.inherited.take().map(|inherited| inherited.recalled));
        all.try_for_each(|recalled| recalled.discard(session))
    }

    fn heirloom<'p>(&self, past: &'p Past<'_>) -> Option<&'p Delivery> {
        heirloom::of(&self.tables.silver, past.origin(), true).filter(|it| it.rows() > 0 && !self.spec.snapshot)
    }

    fn enter_ranks(&self, session: &mut dyn Session, past: &Past<'_>, is_chosen: impl Fn(&str) -> bool) -> Result<()> {
        let inherited = self.inherited.as_ref().map_or(&[][..], |inherited| &inherited.batches);
        execute_all(session, ranks::enter(past, inherited, self.options.archive, is_chosen))
    }

    fn recall(&mut self, session: &mut dyn Session, Wanted(ids): &Wanted) -> Result<()> {
        self.discard_recalled(session)?;
        if !ids.is_empty() {
            let past = self.past(session, true)?;
            let wanted = Vec::from_iter(past.absent().into_iter().filter(|delivery| ids.contains(&delivery.id)));
            let make = || Recalled::make(session, self.options.archive, &self.tables.silver, past.origin(), &wanted);
            self.recalled = (!wanted.is_empty()).then(make).transpose()?;
            let heirloom = self.heirloom(&past).filter(|heirloom| ids.contains(&heirloom.id));
            let make = |it| Inherited::make(session, self.options.archive, &self.tables.silver, past.origin(), it);
            self.inherited = heirloom.map(make).transpose()?;
        }
        Ok(())
    }

    fn past(&self, session: &mut dyn Session, exact: bool) -> Result<Past<'a>> {
        let history = Ledger::of(self.bronze).prepared_history(session, self.options.histories)?;
        Ok(Past::read(session, (self.bronze, self.relation), history, exact)?.seen_by(&self.tables.silver, true))
    }

    fn contest_over(&self, rows: String, relation: Relation) -> Contest<'a> {
        let mut contest = Contest::new(self.spec, self.tables, rows, relation);
        if !self.options.stores_nanoseconds {
            contest.statements.rank_by_nanoseconds();
        }
        contest
    }

    /// A contest over bronze and what has been recalled, if that has all of `wanted`.
    fn contest(&self, past: &Past<'_>, wanted: &[&Delivery]) -> Result<Contest<'a>, Wanted> {
        let (heirlooms, batches): (Vec<&Delivery>, Vec<_>) = wanted.iter().partition(|it| it.is_heirloom());
        let inherited =
            self.inherited.as_ref().filter(|own| self.heirloom(past).is_some_and(|it| own.recalled.has(it)));
        let (rows, relation) = match &self.recalled {
            _ if !heirlooms.is_empty() && inherited.is_none() => return Err(Wanted::of(wanted)),
            None if batches.is_empty() => (self.bronze.to_string(), self.relation.clone()),
            Some(recalled) if recalled.serves(past, &batches) => {
                let (query, relation) = recalled.beside(past);
                (format!("({query}) AS {}", self.bronze.table), relation)
            }
            _ => return Err(Wanted::of(wanted)),
        };
        let mut contest = self.contest_over(rows, relation);
        inherited.iter().for_each(|inherited| contest.statements.inherit(inherited, &past.history));
        Ok(contest)
    }

    /// What the last build took, if it was of this very definition.
    fn taken_as_defined(&self, builds: &Builds) -> Option<Taken> {
        builds.finished().filter(|build| build.definition == self.definition)?;
        self.log.taken(builds, self.bronze)
    }

    fn has_all_loads(&self, session: &mut dyn Session, past: &Past<'_>, taken: Taken) -> Result<bool> {
        Ok(past.history.last_load() <= taken.through
            && (!self.spec.keeps_history() || session.execute(&self.tables.count_erased())?.count()? == 0))
    }

    fn has_new(&self, session: &mut dyn Session, foreign: Option<&Foreign>) -> Result<bool> {
        let Some(foreign) = foreign else { return Ok(false) };
        Ok(self.log.foreign_rows(session)?.map(Note::parse).is_none_or(|note| note.digest != foreign.digest()))
    }

    /// What has been tested under the same rules is not held against the table again.
    fn note(&self, session: &mut dyn Session, builds: &Builds, past: &Past<'_>, foreign: &Foreign) -> Result<String> {
        let earlier = Note::last(session, self.spec, &self.tables.silver)?;
        let earlier = earlier.filter(|_| self.taken_as_defined(builds).is_some()).unwrap_or_default();
        let shown = ranks::latest_batch(past, self.options.archive).filter(|_| self.spec.snapshot);
        earlier.next(session, (self.spec, &self.tables.quarantine), (past, foreign), shown)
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
        (past, foreign): (Past<'_>, Option<Foreign>),
    ) -> Result<Done> {
        let mut recalled = self.recalled.iter().chain(self.inherited.iter().map(|inherited| &inherited.recalled));
        recalled.try_for_each(|recalled| recalled.require_whole(session))?;
        let taken = Taken { after, through: past.history.last_load(), direct: true };
        let note = foreign.map(|foreign| self.note(session, builds, &past, &foreign)).transpose()?;
        self.log.record(session, builds, self.entry(change.action(), note.as_deref()), &[(self.bronze, taken)])?;
        Ok(Done { change, taken, history: past.history })
    }
}

/// The last load that earlier builds have answered for. A failure stands until there is a further load.
fn tested(taken: Taken, past: &Past<'_>) -> u64 {
    if past.history.last_load() <= taken.through { taken.after } else { taken.through }
}

/// Staging refuses a header that lacks one. A JSON key may simply not have come yet, so this is no error.
fn warn_of_absent_columns(spec: &Spec, bronze: &TableName, existing: &Relation) {
    for name in spec
        .needed_sources()
        .iter()
        .map(|(_, names)| names)
        .filter(|names| names.iter().all(|name| existing.column(name).is_none()))
        .flatten()
    {
        let name = name.as_str();
        let nearest = wording::nearest(name, existing.columns.iter().map(|column| column.name.as_str()));
        let hint = nearest.map(|nearest| format!("; did you mean {nearest}?")).unwrap_or_default();
        tracing::warn!("{} has no column {name}, so silver reads it as NULL{hint}", bronze.label());
    }
}
