//! Building a SQL model: whether to rebuild it or add to it, under its lock, and what it has then taken.

use std::collections::BTreeMap;

use jiff::SignedDuration;
use sha2::{Digest, Sha256};

use super::{Materialized, Model, config::Strategy, increment, replace};
use crate::{
    domain::{Error, ErrorKind, Result, Schema, TableName},
    target::{
        Relation, Session,
        ops::{
            self, Lock,
            builds::{Action, BuildLog, History, Taken},
            loads::{Ledger, Load},
        },
    },
    transform::{Built, Change, Node, Options, history},
};

/// `holder` is a second session, which only holds the lock: the build's DDL would end a transaction of its own.
pub fn build(
    session: &mut dyn Session,
    holder: &mut dyn Session,
    node: &Node,
    model: &Model,
    options: &Options<'_>,
) -> Result<Built> {
    let table = &node.table;
    let (log, lock) = (BuildLog::of(table), Lock::of(table));
    ops::prepare(session, &[log.table(), lock.table()], &[])?;
    let change = lock.transaction(holder, |_| {
        let existing = session.relation(table)?;
        Build { node, model, options, history: log.history(session)?, log, existing }.run(session)
    })?;
    let rows = (model.materialized() != Materialized::View).then(|| session.count_rows(table)).transpose()?;
    Ok(Built { change, rows, quarantined: None, failed_test: None })
}

struct Build<'a> {
    node: &'a Node,
    model: &'a Model,
    options: &'a Options<'a>,
    log: BuildLog<'a>,
    history: History,
    existing: Option<Relation>,
}

enum Increment<'a> {
    Select(&'a str),
    Nothing,
    Rebuild,
}

impl<'a> Build<'a> {
    fn run(mut self, session: &mut dyn Session) -> Result<Change> {
        // Read first and recorded last, so that the mark never claims a load that the rows lack.
        let taken = self.available(session)?;
        let definition = self.definition();
        let is_current = self.history.finished().is_some_and(|build| build.definition == definition);
        let table = self.existing.take_if(|found| !found.is_view);
        let increment = match (&table, &self.model.incremental_sql) {
            (Some(_), Some(sql)) => self.increment(session, sql, &taken)?,
            _ => Increment::Rebuild,
        };
        let change = match (&table, increment) {
            (_, Increment::Nothing) => Change::Unchanged,
            (Some(table), Increment::Select(sql)) => {
                increment::add(session, &self.node.table, table, sql, &self.model.config)?;
                Change::Updated
            }
            (Some(_), _)
                if is_current
                    && self.model.materialized() == Materialized::DynamicTable
                    && !self.options.full_refresh =>
            {
                session.execute(&format!("ALTER DYNAMIC TABLE {} REFRESH", self.node.table))?;
                Change::Updated
            }
            _ => {
                if table.is_some() {
                    self.guard_rebuild(session)?;
                }
                if !self.history.made_here && table.is_none() {
                    self.log.record(session, &self.history, Action::Started, &definition, &[], self.options.run)?;
                    self.history = self.log.history(session)?;
                }
                let was_dynamic = self.history.finished().is_some_and(|build| build.definition.starts_with(DYNAMIC));
                replace::replace(
                    session,
                    self.node,
                    self.model,
                    table.as_ref().or(self.existing.as_ref()),
                    was_dynamic,
                )?;
                Change::Rebuilt
            }
        };
        let taken: Vec<_> = taken.iter().map(|(bronze, taken)| (bronze, *taken)).collect();
        self.log.record(session, &self.history, change.action(), &definition, &taken, self.options.run)?;
        Ok(change)
    }

    fn definition(&self) -> String {
        let config = &self.model.config;
        match config.materialized {
            Materialized::DynamicTable => format!(
                "{DYNAMIC}{}",
                hex::encode(Sha256::digest(replace::dynamic_table(&self.node.table, self.model)))
            ),
            _ => hex::encode(Sha256::digest(&self.model.sql)),
        }
    }

    /// How far each bronze table upstream has reached the model's inputs.
    fn available(&self, session: &mut dyn Session) -> Result<BTreeMap<TableName, Taken>> {
        let mut available = BTreeMap::<TableName, Taken>::new();
        for input in &self.node.inputs {
            let direct = input.schema == Schema::Bronze;
            let (ledger, log) = (Ledger::of(input), BuildLog::of(input));
            let book = if direct { ledger.table().name } else { log.table().name };
            let reached = if !self.has_book(session, &book)? {
                Vec::from_iter(direct.then(|| (input.clone(), 0)))
            } else if direct {
                vec![(input.clone(), ledger.newest(session)?.map_or(0, |load| load.number))]
            } else {
                let history = log.history(session)?;
                log.sources(&history).into_iter().map(|(bronze, taken)| (bronze, taken.through)).collect()
            };
            for (bronze, through) in reached {
                let after = self.log.taken(&self.history, &bronze).map_or(0, |taken| taken.through);
                let direct = self.node.depends_on_rows_of(&bronze);
                let taken = available.entry(bronze).or_insert(Taken { after, through, direct });
                taken.through = taken.through.min(through);
            }
        }
        Ok(available)
    }

    /// An incremental model's own filter looks only forward, so whatever went back needs a rebuild.
    fn increment(
        &self,
        session: &mut dyn Session,
        select: &'a str,
        taken: &BTreeMap<TableName, Taken>,
    ) -> Result<Increment<'a>> {
        if self.options.full_refresh || self.model.config.full_refresh == Some(true) {
            return Ok(Increment::Rebuild);
        }
        // A filter on the table's own maximum matches nothing while it is empty.
        if session.count_rows(&self.node.table)? == 0 {
            return Ok(Increment::Select(&self.model.sql));
        }
        let (mut cause, mut only_repeats) = (self.rebuilt_input(session)?, true);
        let mut before = BTreeMap::new();
        if taken.values().any(|taken| taken.through > taken.after) {
            for (bronze, taken) in taken.iter().filter(|(_, taken)| taken.after > 0) {
                before.insert(bronze, Ledger::of(bronze).between(session, 0, taken.after)?);
            }
        }
        for (bronze, taken) in taken.iter().filter(|(_, taken)| taken.through > taken.after) {
            for load in Ledger::of(bronze).between(session, taken.after, taken.through)? {
                let own = before.get(bronze).into_iter().flatten().find(|earlier| earlier.batch_id == load.batch_id);
                only_repeats &= own.is_some_and(|own| own.content_digest == load.content_digest);
                let is_ahead = |(table, loads): (&&TableName, &Vec<Load>)| {
                    let slack = if *table == bronze { SignedDuration::ZERO } else { ORDINARY_DELAY };
                    loads.iter().any(|earlier| falls_behind(&load, earlier, slack))
                };
                if own.is_some_and(|own| self.changes(&load, own)) || before.iter().any(is_ahead) {
                    cause =
                        Some(format!("batch {} of {} was backfilled or loaded again", load.batch_id, bronze.label()));
                }
            }
        }
        let Some(cause) = cause else { return Ok(Increment::Select(select)) };
        match self.guard_rebuild(session) {
            Ok(()) => {
                tracing::info!("{cause}, so the model is rebuilt");
                Ok(Increment::Rebuild)
            }
            Err(refusal) if refusal.kind() == ErrorKind::Config => {
                let why = refusal.message();
                tracing::warn!(
                    "{cause}, and the model's filter may miss it or take it twice; it is not rebuilt, because {why}"
                );
                Ok(if only_repeats { Increment::Nothing } else { Increment::Select(select) })
            }
            Err(error) => Err(error),
        }
    }

    fn rebuilt_input(&self, session: &mut dyn Session) -> Result<Option<String>> {
        let Some(last) = self.history.finished() else { return Ok(None) };
        for input in self.node.records.iter().filter(|input| input.schema != Schema::Bronze) {
            let log = BuildLog::of(input);
            if self.has_book(session, &log.table().name)? && log.history(session)?.rebuilt_at > Some(last.built_at) {
                return Ok(Some(format!("{} was rebuilt", input.label())));
            }
        }
        Ok(None)
    }

    /// Whether an OPS table exists. The model's own build log has just been prepared.
    fn has_book(&self, session: &mut dyn Session, book: &TableName) -> Result<bool> {
        Ok(*book == self.log.table().name || session.exists(book)?)
    }

    /// Whether a batch's load undoes what the model took from its `earlier` one.
    fn changes(&self, load: &Load, earlier: &Load) -> bool {
        let config = &self.model.config;
        // The same rows again have new metadata, which a model without a key could add a second time.
        let repeats_safely = !config.unique_key.is_empty() && config.strategy != Strategy::Append;
        load.content_digest != earlier.content_digest || (load.staged_at != earlier.staged_at && !repeats_safely)
    }

    fn guard_rebuild(&self, session: &mut dyn Session) -> Result<()> {
        let (table, config) = (&self.node.table, &self.model.config);
        if config.full_refresh == Some(false)
            && (config.materialized == Materialized::Incremental || self.options.full_refresh)
        {
            let error = Error::config("the model says `full_refresh=false`");
            return Err(error.with_remedy("leave it out with --select, or remove that setting to rebuild it"));
        }
        let mirrors = config.full_refresh == Some(true) || config.materialized == Materialized::DynamicTable;
        let is_silver = table.schema == Schema::Silver;
        if !(is_silver || self.model.accumulates()) || self.options.force || (mirrors && self.history.made_here) {
            return Ok(());
        }
        if is_silver {
            history::refuse_foreign(table, &self.history)?;
        }
        let upstream = self.node.inputs.union(&self.node.records).filter(|input| input.schema == Schema::Bronze);
        let bronze: Vec<&TableName> = upstream.filter(|bronze| self.node.depends_on_rows_of(bronze)).collect();
        history::refuse_losing_batches(session, table, &self.history, &bronze)
    }
}

/// Whether a filter that has passed `earlier`, of any table upstream, could be beyond the rows of `load`. A filter goes
/// by the rows' own time or by DATE_TO_WAREHOUSE.
fn falls_behind(load: &Load, earlier: &Load, slack: SignedDuration) -> bool {
    let is_stamped_before = load.rows_loaded > 0 && load.staged_at < earlier.staged_at;
    let is_dated_before = earlier.batch_order.duration_since(load.batch_order) > slack;
    is_stamped_before || (is_dated_before && load.rows_staged + load.rows_deleted > 0)
}

/// A daily batch always trails an hourly pipeline's by some hours. This is just under the shortest day.
const ORDINARY_DELAY: SignedDuration = SignedDuration::from_hours(22);

/// Starts the definition of a dynamic table, which the catalog does not tell from a table.
const DYNAMIC: &str = "dynamic:";
