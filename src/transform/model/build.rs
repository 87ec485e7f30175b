//! Building a SQL model: whether to rebuild it or add to it, under its lock, and what it has then taken.

use std::collections::BTreeMap;

use sha2::{Digest, Sha256};

use super::{Materialized, Model, increment, replace, retrace};
use crate::{
    domain::{Error, ErrorKind, Result, Schema, TableName},
    history::{History, Intake},
    target::{
        Relation, Session,
        ops::{
            self, Lock,
            builds::{Action, BuildLog, Builds, Entry, Taken},
            ledger::Ledger,
        },
    },
    transform::{
        Built, Change, Node, Options,
        past::{self, Past},
    },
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
        let (existing, builds) = (session.relation(table)?, log.builds(session)?);
        Build { node, model, options, builds, log, existing, histories: BTreeMap::new() }.run(session)
    })?;
    let rows = (model.materialized() != Materialized::View).then(|| session.count_rows(table)).transpose()?;
    Ok(Built { change, rows, quarantined: None, failed_test: None })
}

struct Build<'a> {
    node: &'a Node,
    model: &'a Model,
    options: &'a Options<'a>,
    log: BuildLog<'a>,
    builds: Builds,
    existing: Option<Relation>,
    /// Of the bronze tables upstream, each read once.
    histories: BTreeMap<TableName, History>,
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
        let (definition, run) = (self.definition(), self.options.run);
        let foreign = self.foreign_digest(session)?;
        let entry = |action| Entry { action, definition: &definition, foreign_rows: foreign.as_deref(), run };
        let is_current = self.builds.finished().is_some_and(|build| build.definition == definition);
        let table = self.existing.take_if(|found| !found.is_view);
        let increment = match (&table, &self.model.incremental_sql) {
            (Some(_), Some(sql)) => self.increment(session, sql, &taken, foreign.as_deref())?,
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
                if !self.builds.made_here && table.is_none() {
                    self.log.record(session, &self.builds, entry(Action::Started), &[])?;
                    self.builds = self.log.builds(session)?;
                }
                self.rebuild(session, table)?;
                Change::Rebuilt
            }
        };
        let taken: Vec<_> = taken.iter().map(|(bronze, taken)| (bronze, *taken)).collect();
        self.log.record(session, &self.builds, entry(change.action()), &taken)?;
        Ok(change)
    }

    fn rebuild(&mut self, session: &mut dyn Session, table: Option<Relation>) -> Result<()> {
        let (node, model) = (self.node, self.model);
        let sources = if model.accumulates() { self.sources(session)? } else { Vec::new() };
        let pasts = self.pasts(session, &sources)?;
        let lacking = Vec::from_iter(pasts.iter().filter(|past| model.can_retrace(past.bronze)));
        let retraced = retrace::retrace(session, node, model, self.options.archive, &lacking)?;
        let select = retraced.as_ref().map_or_else(|| model.sql.clone(), |scratch| format!("SELECT * FROM {scratch}"));
        let was_dynamic = self.builds.finished().is_some_and(|build| build.definition.starts_with(DYNAMIC));
        replace::replace(session, node, (model, &select), table.as_ref().or(self.existing.as_ref()), was_dynamic)?;
        retraced.iter().try_for_each(|scratch| session.execute(&format!("DROP TABLE {scratch}")).map(drop))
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

    fn history(&mut self, session: &mut dyn Session, bronze: &TableName) -> Result<&History> {
        let history = self.histories.remove(bronze).map_or_else(|| Ledger::of(bronze).history(session), Ok)?;
        Ok(self.histories.entry(bronze.clone()).or_insert(history))
    }

    /// How far each bronze table upstream has reached the model's inputs.
    fn available(&mut self, session: &mut dyn Session) -> Result<BTreeMap<TableName, Taken>> {
        let mut available = BTreeMap::<TableName, Taken>::new();
        for input in &self.node.inputs {
            let log = BuildLog::of(input);
            let reached = if input.schema == Schema::Bronze {
                vec![(input.clone(), self.history(session, input)?.last_load())]
            } else if self.has_log(session, &log)? {
                log.sources(&log.builds(session)?).into_iter().map(|(bronze, taken)| (bronze, taken.through)).collect()
            } else {
                Vec::new()
            };
            for (bronze, through) in reached {
                let after = self.log.taken(&self.builds, &bronze).map_or(0, |taken| taken.through);
                let direct = self.node.depends_on_rows_of(&bronze);
                let taken = available.entry(bronze).or_insert(Taken { after, through, direct });
                taken.through = taken.through.min(through);
            }
        }
        Ok(available)
    }

    fn increment(
        &mut self,
        session: &mut dyn Session,
        select: &'a str,
        taken: &BTreeMap<TableName, Taken>,
        foreign: Option<&str>,
    ) -> Result<Increment<'a>> {
        let (model, config) = (self.model, &self.model.config);
        if self.options.full_refresh || config.full_refresh == Some(true) {
            return Ok(Increment::Rebuild);
        }
        let mut histories = Vec::new();
        for (bronze, own) in taken.iter().filter(|_| taken.values().any(|taken| taken.through > taken.after)) {
            histories.push((bronze, own, self.history(session, bronze)?.until(own.through)));
        }
        let intakes = Vec::from_iter(histories.iter().map(|(bronze, taken, history)| Intake {
            table: bronze.label(),
            history,
            after: taken.after,
            is_direct: taken.direct && model.can_retrace(bronze),
        }));
        let setback = Intake::setback(&intakes, model.filter());
        let only_repeats = setback.as_ref().is_none_or(|setback| setback.only_repeats);
        // A filter on the table's own maximum matches nothing while it is empty.
        let select = if session.count_rows(&self.node.table)? == 0 { &model.sql } else { select };
        let Some(cause) = setback.map(|setback| setback.cause).or(self.rebuilt_input(session)?) else {
            // Other loaders' rows have no rank to go by. A model that alone still has some of them goes by its filter.
            let has_others = foreign.is_some() && self.log.foreign_rows(session)?.as_deref() != foreign;
            let rebuilds = has_others && self.builds.ever_finished && self.guard_rebuild(session).is_ok();
            return Ok(if rebuilds { Increment::Rebuild } else { Increment::Select(select) });
        };
        match self.guard_rebuild(session) {
            Ok(()) => {
                tracing::info!("{cause}, so the model is rebuilt");
                Ok(Increment::Rebuild)
            }
            Err(refusal) if refusal.kind() != ErrorKind::Config => Err(refusal),
            Err(_) if only_repeats && !histories.is_empty() => Ok(Increment::Nothing),
            Err(_) if config.full_refresh == Some(false) => {
                tracing::info!("{cause}; the model says `full_refresh=false`, so it takes what its filter lets through");
                Ok(Increment::Select(select))
            }
            Err(refusal) => Err(refusal.within(format_args!("{cause}, which the model's filter may miss")).with_remedy(
                "pass --force to rebuild it from what is left, or say `config(full_refresh=false)` to keep its rows and \
                 add only what its filter lets through",
            )),
        }
    }

    /// Changes when the rows that other loaders have put in its sources do.
    fn foreign_digest(&mut self, session: &mut dyn Session) -> Result<Option<String>> {
        let sources = if self.model.accumulates() { self.sources(session)? } else { Vec::new() };
        let digests = Vec::from_iter(self.pasts(session, &sources)?.iter().filter_map(Past::foreign_digest));
        Ok((!digests.is_empty()).then(|| digests.join(" ")))
    }

    fn rebuilt_input(&self, session: &mut dyn Session) -> Result<Option<String>> {
        let Some(last) = self.builds.finished() else { return Ok(None) };
        for input in self.node.records.iter().filter(|input| input.schema != Schema::Bronze) {
            let log = BuildLog::of(input);
            if self.has_log(session, &log)? && log.builds(session)?.rebuilt_at > Some(last.built_at) {
                return Ok(Some(format!("{} was rebuilt", input.label())));
            }
        }
        Ok(None)
    }

    /// The model's own build log has just been prepared.
    fn has_log(&self, session: &mut dyn Session, log: &BuildLog<'_>) -> Result<bool> {
        Ok(log.table().name == self.log.table().name || session.exists(&log.table().name)?)
    }

    /// The bronze tables whose rows no other model keeps on their way here, if they exist.
    fn sources(&self, session: &mut dyn Session) -> Result<Vec<(&'a TableName, Relation)>> {
        let node = self.node;
        let upstream =
            node.inputs.union(&node.records).filter(|it| it.schema == Schema::Bronze && node.depends_on_rows_of(it));
        upstream.filter_map(|bronze| session.relation(bronze).map(|found| Some((bronze, found?))).transpose()).collect()
    }

    fn pasts<'s>(&mut self, session: &mut dyn Session, sources: &'s [(&TableName, Relation)]) -> Result<Vec<Past<'s>>> {
        let past = |(bronze, relation): &'s (&TableName, Relation)| {
            let history = self.history(session, bronze)?.clone();
            Past::read(session, (bronze, relation), history, false)
        };
        sources.iter().map(past).collect()
    }

    fn guard_rebuild(&mut self, session: &mut dyn Session) -> Result<()> {
        let (table, model, config) = (&self.node.table, self.model, &self.model.config);
        if config.full_refresh == Some(false)
            && (config.materialized == Materialized::Incremental || self.options.full_refresh)
        {
            let error = Error::config("the model says `full_refresh=false`");
            return Err(error.with_remedy("leave it out with --select, or remove that setting to rebuild it"));
        }
        let mirrors = config.full_refresh == Some(true) || config.materialized == Materialized::DynamicTable;
        let is_silver = table.schema == Schema::Silver;
        if !(is_silver || model.accumulates()) || self.options.force || (mirrors && self.builds.made_here) {
            return Ok(());
        }
        if is_silver {
            past::refuse_foreign(table, &self.builds)?;
        }
        if !self.builds.ever_finished {
            return Ok(());
        }
        let sources = self.sources(session)?;
        past::refuse_leaving_sources(session, table, &self.builds, &Vec::from_iter(sources.iter().map(|(it, _)| *it)))?;
        for past in self.pasts(session, &sources)? {
            let absent = past.absent();
            let unreachable = (!absent.is_empty() && !model.can_retrace(past.bronze)).then(|| {
                let batches = std::collections::BTreeSet::from_iter(absent.iter().map(|delivery| delivery.batch()));
                format!("{} no longer has batch {}", past.bronze.label(), past::first_few(batches))
            });
            if let Some(why) = unreachable.or_else(|| past.beyond_recall(&absent)) {
                return Err(past::would_lose(table, &why));
            }
        }
        Ok(())
    }
}

/// Starts the definition of a dynamic table, which the catalog does not tell from a table.
const DYNAMIC: &str = "dynamic:";
