//! Polls each pipeline's trigger, and runs the pipeline when it fires.
//!
//! What has loaded is known from the lake and the ledger alone, so a restart loses nothing. A run is noted in the lake
//! before it begins, and one that did not finish is taken up again first.

mod condition;
mod files;

use std::{collections::HashMap, time::Duration};

use jiff::Timestamp;

use crate::{
    domain::{AttemptId, BatchId, Error, ErrorKind, Reason, Result, RunId},
    engine::{self, Choice, Engine, Feed, Scope, Site, Status, Step, Summary, place},
    lake::notes::Watching,
    project::Trigger,
    runtime::{shutdown, sleep},
    source::Listed,
};

pub struct Options {
    /// The pause between polls. With none, there is one poll.
    pub interval: Option<Duration>,
    /// Without it, each run has an id of its own.
    pub run: Option<RunId>,
}

/// Only a single poll adds to `summary`. A watcher that goes on logs each failure and outlives it.
pub fn watch(engine: Engine<'_>, options: &Options, summary: &mut Summary) -> Result<()> {
    let feeds = engine.scope.pipelines.iter().map(|(client, pipeline)| engine.site.feed(client, pipeline));
    let feeds: Vec<Feed<'_>> = feeds.collect::<Result<_>>()?;
    let mut watchers = Vec::from_iter(feeds.into_iter().filter_map(|feed| Watcher::new(feed, options)));
    if watchers.is_empty() {
        return Err(Error::config("no chosen pipeline has anything to watch")
            .with_remedy("choose one with a `file` source, or give one a `watch:` block"));
    }
    tracing::info!("watching {}", crate::domain::wording::count(watchers.len() as u64, "pipeline"));
    let Some(interval) = options.interval else {
        watchers.iter_mut().for_each(|watcher| watcher.poll(engine, summary));
        return Ok(());
    };
    loop {
        for watcher in &mut watchers {
            let mut outcome = Summary::default();
            watcher.poll(engine, &mut outcome);
            outcome
                .errors
                .iter()
                .filter(|error| !error.is(Reason::Cancelled))
                .for_each(|error| tracing::error!("{error}"));
        }
        if sleep(interval).is_err() {
            tracing::info!("stopped");
            return Ok(());
        }
    }
}

struct Watcher<'a> {
    feed: Feed<'a>,
    trigger: &'a Trigger,
    options: &'a Options,
    /// Listings that have loaded or were refused, by batch. Until one changes, the warehouse is left asleep.
    handled: HashMap<Option<BatchId>, Vec<Listed>>,
    /// The last commit that had a receipt at the last poll.
    head: Option<u64>,
    /// The unfinished batch failed in a way that trying again cannot mend.
    is_stuck: bool,
    /// The window whose data was refused. Only this process remembers it, so a restart tries it again.
    refused: Option<BatchId>,
}

impl<'a> Watcher<'a> {
    fn new(feed: Feed<'a>, options: &'a Options) -> Option<Self> {
        let trigger = feed.pipeline.trigger.as_ref()?;
        Some(Self { feed, trigger, options, handled: HashMap::new(), head: None, is_stuck: false, refused: None })
    }

    fn poll(&mut self, engine: Engine<'_>, summary: &mut Summary) {
        if let Err(error) = shutdown::check().and_then(|()| self.try_poll(engine, summary)) {
            summary.fail(error.of(place(self.feed.client, self.feed.pipeline)));
        }
    }

    fn try_poll(&mut self, engine: Engine<'_>, summary: &mut Summary) -> Result<()> {
        let (now, note) = (Timestamp::now(), self.feed.folder.note::<Watching>()?);
        if let Some(unfinished) = note.unfinished.filter(|_| !self.is_stuck) {
            // The source may have cleared or overwritten what the run extracted.
            let has_extracted = self.newest_ingest(&unfinished)? > note.began_after;
            if self.run(engine, &unfinished, has_extracted, summary)? == Some(ErrorKind::Transient) {
                return Ok(());
            }
        }
        match (self.trigger, self.feed.pipeline.source.as_files()) {
            (Trigger::Files, Some(source)) => self.take_files(engine, source, now, summary),
            _ => self.take_ready_batches(engine, now, summary),
        }
    }

    fn take_ready_batches(&mut self, engine: Engine<'_>, now: Timestamp, summary: &mut Summary) -> Result<()> {
        let current = engine.options.batch_of(self.feed.pipeline, now)?;
        for missed in self.missed_batches(engine, &current)? {
            let key = Some(missed.clone());
            if !self.handled.contains_key(&key) && self.holds(engine, &missed)? {
                match self.begin(engine, &missed, summary)? {
                    Some(ErrorKind::Transient) => return Ok(()),
                    Some(ErrorKind::NoData) => {}
                    _ => drop(self.handled.insert(key, Vec::new())),
                }
            }
        }
        let triggered = self.holds(engine, &current)?.then_some(current);
        self.refused.take_if(|refused| Some(&*refused) != triggered.as_ref());
        if self.refused.is_some() || self.feed.folder.note::<Watching>()?.triggered == triggered {
            return Ok(());
        }
        let Some(batch) = triggered else {
            return self.feed.folder.change_note(|note: &mut Watching| note.triggered = None);
        };
        let began_after = self.newest_ingest(&batch)?;
        self.feed.folder.change_note(|note: &mut Watching| {
            (note.unfinished, note.began_after) = (Some(batch.clone()), began_after.clone());
            note.triggered = Some(batch.clone());
        })?;
        self.run(engine, &batch, false, summary).map(drop)
    }

    /// The windows between the last that loaded and `current`, of a source that can still give them.
    fn missed_batches(&self, engine: Engine<'_>, current: &BatchId) -> Result<Vec<BatchId>> {
        let request = self.feed.request(current)?;
        if engine.options.batch.is_some() || !self.feed.pipeline.source.kind(&request)?.has_past() {
            return Ok(Vec::new());
        }
        match (self.feed.glimpse(None)?.latest(), request.window) {
            (Some(last), Some(window)) => self.feed.pipeline.schedule.batches(last.staged.batch_order, window.start),
            _ => Ok(Vec::new()),
        }
    }

    fn holds(&self, engine: Engine<'_>, batch: &BatchId) -> Result<bool> {
        match self.trigger {
            Trigger::Files => Ok(false),
            Trigger::Sql(sql) => {
                let holds = condition::query_holds(engine.site, self.feed.client, sql, batch);
                engine.site.sql.release();
                holds
            }
            Trigger::Command { words, timeout } => {
                condition::command_succeeds(engine.site, (self.feed.client, self.feed.pipeline), words, *timeout, batch)
            }
        }
    }

    fn newest_ingest(&self, batch: &BatchId) -> Result<Option<AttemptId>> {
        Ok(self.feed.folder.ingested(batch).newest()?.map(|manifest| manifest.attempt))
    }

    fn begin(&mut self, engine: Engine<'_>, batch: &BatchId, summary: &mut Summary) -> Result<Option<ErrorKind>> {
        let began_after = self.newest_ingest(batch)?;
        self.feed.folder.change_note(|note: &mut Watching| {
            (note.unfinished, note.began_after) = (Some(batch.clone()), began_after.clone())
        })?;
        self.run(engine, batch, false, summary)
    }

    /// Takes a batch through the steps, and gives the kind of its failure.
    fn run(
        &mut self,
        engine: Engine<'_>,
        batch: &BatchId,
        has_extracted: bool,
        summary: &mut Summary,
    ) -> Result<Option<ErrorKind>> {
        let steps: Vec<Step> = Step::ALL.into_iter().filter(|step| !has_extracted || *step != Step::Extract).collect();
        let (client, pipeline) = (self.feed.client.name.clone(), self.feed.pipeline.name.clone());
        let choice = Choice { clients: vec![client], pipelines: vec![pipeline], select: Vec::new() };
        let options = &engine::Options { batch: Some(batch.clone()), ..engine.options.clone() };
        let (run, mut outcome) = (self.options.run.clone().unwrap_or_else(RunId::generate), Summary::default());
        // Models are read anew for each run, which has an id and connections of its own.
        match Scope::new(engine.site.project, choice, true) {
            Ok(scope) => {
                let site = &Site::new(engine.site.project, &run);
                Engine { scope: &scope, site, options, observer: engine.observer }.run(&steps, &mut outcome)?
            }
            Err(problems) => outcome.errors = problems,
        }
        let failure = outcome.errors.iter().map(Error::kind).min();
        self.is_stuck = !matches!(failure, None | Some(ErrorKind::Transient | ErrorKind::NoData));
        let has_loaded = outcome.pipelines.iter().any(|pipeline| pipeline.status == Status::Ok);
        // Refused data stays refused, however often that extract is tried.
        if matches!(failure, None | Some(ErrorKind::NoData | ErrorKind::Refused)) {
            self.feed.folder.change_note(|note: &mut Watching| {
                note.unfinished = None;
                // With no data the condition was true too early, so it may fire again.
                let window = note.triggered.take_if(|_| !has_loaded);
                if failure == Some(ErrorKind::Refused) && window.is_some() {
                    self.refused = window;
                }
            })?;
        }
        // Having nothing to load is what a watcher is for.
        outcome.errors.retain(|error| error.kind() != ErrorKind::NoData);
        outcome.pipelines.retain(|pipeline| pipeline.status != Status::NoData);
        summary.absorb(outcome);
        Ok(failure)
    }
}

/// One with no window, so that it is ordered by when it is extracted and replaces no other.
fn fresh_batch() -> Result<BatchId> {
    Timestamp::now().strftime("watch-%Y%m%dT%H%M%S%.3fZ").to_string().parse().map_err(Error::other)
}
