//! Removing every row in which a column has one of some values, and keeping such rows out.
//!
//! The rule is written first, so that nothing new gets in. Every later step can be repeated, and finds its own work.

mod bronze;
mod children;
mod lake;
mod models;
mod report;
mod runs;
mod states;
mod traces;

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
pub use lake::discard_thicker_stages;
pub use report::{Left, Removed, Report};

use self::models::Tables;
use super::ShellLine;
use crate::{
    domain::{Aim, Error, Ident, Result, Slug, Sought, Subject, TableName, child::Child, wording},
    engine::{Engine, Feed, Flow, Step, Summary},
    history::Change,
    lake::rules::{self, Erasure},
    project::{Client, Pipeline},
    runtime::shutdown,
    target::lakehouse::Keep,
    transform::Selection,
};

/// Their hashes must fit in one statement, once for each of a column's names.
pub const MOST_VALUES: usize = 10_000;

#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub column: &'a Ident,
    pub values: &'a [String],
    /// Without it, rows are only counted.
    pub changes: bool,
    pub shell_line: ShellLine<'a>,
}

/// The work for one client.
struct Eraser<'a> {
    engine: Engine<'a>,
    client: &'a Client,
    feeds: Vec<Feed<'a>>,
    request: Request<'a>,
    /// Of each pipeline's ingest and bronze.
    aims: BTreeMap<Slug, Aim>,
    /// Under a key of this command's own, since statements stay in the warehouse's query history.
    sought: Sought,
    /// The child tables for which ingest has a value under the column's name, in records that are not sought.
    in_children: BTreeSet<TableName>,
    report: Report,
}

pub fn erase<'a>(engine: Engine<'a>, request: Request<'a>, summary: &mut Summary) -> Result<Vec<Report>> {
    let mut erasers = Vec::new();
    for &client in &engine.scope.clients {
        let own = engine.scope.pipelines.iter().filter(|(owner, _)| owner.name == client.name);
        let feeds: Vec<_> = own.map(|(_, pipeline)| engine.site.feed(client, pipeline)).collect::<Result<_>>()?;
        if !feeds.is_empty() || engine.scope.choice.pipelines.is_empty() {
            erasers.push(Eraser::new(engine, client, feeds, request));
        }
    }
    let tables: Vec<Tables> = erasers.iter().map(Eraser::survey).collect::<Result<_>>()?;
    refuse_unknown_column(&erasers, &tables, request.column)?;
    let revisions: Vec<_> =
        erasers.iter_mut().zip(&tables).map(|(it, tables)| it.remove(tables)).collect::<Result<_>>()?;
    if request.changes {
        let loaded = erasers.iter().zip(&tables).flat_map(|(eraser, tables)| eraser.loaded(tables));
        let downstream = Selection::downstream_of(engine.scope.graph(), &Vec::from_iter(loaded));
        // A seed's file may have such rows too. Loading it now shows that, where the next run would bring them back unseen.
        let is_loaded = |seed: &crate::transform::Node| tables.iter().any(|tables| tables.has_table(&seed.table));
        let downstream = downstream.or(&Selection::matching(engine.scope.graph(), |it| it.is_seed() && is_loaded(it)));
        let mut flow = Flow::new(engine);
        flow.add_models(&[Step::Transform], &engine.scope.selection()?.and(&downstream), &[])?;
        flow.run(summary)?;
    }
    for ((eraser, tables), revision) in erasers.iter_mut().zip(&tables).zip(revisions) {
        eraser.finish(tables, revision, summary)?;
    }
    Ok(erasers.into_iter().map(|eraser| eraser.report).collect())
}

/// A slip in the name would otherwise pass for an erasure that found nothing.
fn refuse_unknown_column(erasers: &[Eraser<'_>], tables: &[Tables], column: &Ident) -> Result<()> {
    let mut known = BTreeSet::from_iter(tables.iter().flat_map(Tables::columns).cloned());
    for (eraser, tables) in erasers.iter().zip(tables) {
        let is_in = |child: &Child| child.unqualified(column).is_some_and(|own| tables.has(&child.table, own.as_str()));
        let is_configured = |feed: &Feed<'_>| {
            feed.pipeline.stage.hides(column)
                || feed.pipeline.children().iter().any(is_in)
                || feed.pipeline.stage.renamed().any(|(old, new)| [&old, new].contains(&column))
        };
        let mut names = eraser.aims.values().flat_map(|aim| &aim.columns).chain([column]);
        if eraser.feeds.iter().any(is_configured) || names.any(|name| known.contains(name)) {
            return Ok(());
        }
    }
    // The warehouse may be lost, or nothing may have loaded yet.
    for feed in erasers.iter().flat_map(|eraser| &eraser.feeds) {
        known.extend(lake::columns(*feed)?);
    }
    if known.is_empty() || known.contains(column) {
        return Ok(());
    }
    let hint = wording::nearest(column.as_str(), known.iter().map(Ident::as_str));
    Err(Error::config(format!("no table has a column {}", column.as_str()))
        .with_remedy(hint.map_or("give its name as bronze has it".to_owned(), |name| format!("did you mean {name}?"))))
}

/// A name that one pipeline gives a column says nothing of another's.
fn aim_in(pipeline: &Pipeline, column: &Ident) -> Aim {
    let [mut aim, in_silver] =
        pipeline.silver.as_ref().map_or_else(|| [Aim::at(column), Aim::at(column)], |it| it.aims_at(column));
    // Silver's own names are those of its adopted rows in ingest.
    aim.adopted = &in_silver.columns - &aim.columns;
    for (heading, name) in pipeline.stage.renamed() {
        if heading == *column {
            aim.columns.insert(name.clone());
        } else if aim.columns.contains(name) {
            aim.headings.insert(heading);
        }
    }
    let children = pipeline.children();
    let is_nested = |name: &&Ident| children.iter().any(|child| child.unqualified(name).is_some());
    aim.nested = aim.columns.iter().chain([column]).filter(is_nested).cloned().collect();
    aim
}

impl<'a> Eraser<'a> {
    fn new(engine: Engine<'a>, client: &'a Client, feeds: Vec<Feed<'a>>, request: Request<'a>) -> Self {
        let aims =
            BTreeMap::from_iter(feeds.iter().map(|it| (it.pipeline.name.clone(), aim_in(it.pipeline, request.column))));
        let sought = Sought::new(Aim::at(request.column), aims.values(), request.values, rules::new_key());
        Self {
            engine,
            client,
            feeds,
            request,
            aims,
            sought,
            in_children: BTreeSet::new(),
            report: Report::new(&client.name),
        }
    }

    fn sought_in(&self, feed: Feed<'_>) -> Sought {
        self.sought.aimed(self.aims.get(&feed.pipeline.name).unwrap_or(&self.sought.aim))
    }

    fn is_whole_client(&self) -> bool {
        self.engine.scope.choice.pipelines.is_empty()
    }

    /// Takes the rows out of all but the models that are built afterwards. Gives the rule's revision, unless it only counts.
    fn remove(&mut self, tables: &Tables) -> Result<Option<u64>> {
        let revision =
            self.feeds.first().filter(|_| self.request.changes).map(|any| self.write_rule(*any)).transpose()?;
        // While bronze still has the rows, it tells which of silver's came from them.
        self.sweep(tables);
        for feed in self.feeds.clone() {
            shutdown::check()?;
            if let Err(error) = self.remove_from_pipeline(feed, revision) {
                self.report.skip(format!("pipeline {}", feed.pipeline.name), error);
            }
        }
        Ok(revision)
    }

    fn write_rule(&self, any: Feed<'_>) -> Result<u64> {
        let (Request { column, values, .. }, key) = (self.request, any.folder.erasure_key()?);
        let sought = Sought::new(Aim::at(column), self.aims.values(), values, key);
        let whole_client = self.is_whole_client().then(|| self.client.name.clone());
        any.folder.change_rules(|rules| {
            let is_alike = |it: &Erasure| it.sought.has_values_of(&sought) && it.whole_client == whole_client;
            if let Some(same) = rules.erasures.iter().find(|it| is_alike(it) && it.pipelines == self.aims) {
                return same.revision;
            }
            // Config has changed since an earlier try, and this one takes over the duty to finish.
            let is_covered =
                |it: &Erasure| whole_client.is_some() || it.pipelines.keys().all(|it| self.aims.contains_key(it));
            rules.erasures.iter_mut().filter(|it| is_alike(it) && is_covered(it)).for_each(|it| it.is_finished = true);
            rules.revision += 1;
            let (sought, pipelines, whole_client) = (sought.clone(), self.aims.clone(), whole_client.clone());
            let (revision, at) = (rules.revision, Timestamp::now());
            rules.erasures.push(Erasure { revision, at, whole_client, pipelines, sought, is_finished: false });
            revision
        })
    }

    fn remove_from_pipeline(&mut self, feed: Feed<'a>, revision: Option<u64>) -> Result<()> {
        let Some(revision) = revision else {
            let history = feed.whole_history()?;
            let searched = self.in_ingest(feed, &history)?;
            self.in_stage(feed, &searched)?;
            self.count_in_bronze(feed)?;
            return self.report_matches_in_children(feed, &history);
        };
        let mut loader = feed.loader(None, self.engine.options.force, false)?;
        // A first commit would hide from a renamed pipeline that its history is elsewhere.
        if loader.history.revision() < revision && loader.history.head() > 0 {
            loader.record(&feed.pipeline.name, |_| Change::Erase { revision, remnants: Vec::new() })?;
        }
        let searched = self.in_ingest(feed, &loader.history)?;
        let outcome = self.in_bronze(feed, &mut loader, &searched);
        // After the stage, from which a pipe might otherwise still load them.
        self.in_stage(feed, &searched).and(feed.clear_inbox()).and(outcome)?;
        let history = loader.history.clone();
        drop(loader);
        self.report_matches_in_children(feed, &history)
    }

    /// A table in a lake keeps the files of its earlier versions.
    fn in_old_files(&mut self) -> Result<()> {
        let Some(lakehouse) = self.engine.site.sql.lakehouse() else { return Ok(()) };
        let keep = if self.engine.options.force { Keep::NotEvenUncommitted } else { Keep::Nothing };
        for (table, files) in lakehouse.purge(&self.client.database, keep)? {
            self.report.add(self.layer_of(&table), table.label(), 0, files);
        }
        Ok(())
    }

    fn finish(&mut self, tables: &Tables, revision: Option<u64>, summary: &mut Summary) -> Result<()> {
        if self.request.changes {
            self.check_models(tables, summary);
            if let Err(error) = self.in_run_records(tables) {
                self.report.skip("the records of runs".to_owned(), error);
            }
            for feed in self.feeds.clone() {
                if let Err(error) = self.in_states(feed) {
                    self.report.skip(format!("the STATE of {}", feed.pipeline.name), error);
                }
            }
            if let Err(error) = self.in_old_files() {
                self.report.skip("the tables' earlier files".to_owned(), error);
            }
            if let Err(error) = self.name_traces() {
                self.report.skip("the lake".to_owned(), error);
            }
        }
        self.name_what_is_beyond_reach(tables);
        let is_whole = self.report.errors.is_empty();
        self.report.errors.drain(..).for_each(|error| summary.fail(error.of(Subject::client(&self.client.name))));
        self.report.is_complete = is_whole && self.request.changes;
        match self.feeds.first().zip(revision).filter(|_| is_whole) {
            Some((any, revision)) => any.folder.change_rules(|rules| {
                rules.erasures.iter_mut().filter(|it| it.revision == revision).for_each(|it| it.is_finished = true);
            }),
            None => Ok(()),
        }
    }
}
