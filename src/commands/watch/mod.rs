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
    engine::{Job, Request, Status, Step, Summary, place},
    lake::{PipelineFolder, notes::Watching},
    project::{Client, Pipeline, Trigger},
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
pub fn watch(job: &Job<'_>, options: &Options, summary: &mut Summary) -> Result<()> {
    let lakes = job.lakes()?;
    let watcher =
        |&(client, pipeline): &(_, _)| Watcher::new(client, pipeline, lakes.folder(client, pipeline), options);
    let mut watchers: Vec<Watcher<'_>> = job.pipelines.iter().filter_map(watcher).collect();
    if watchers.is_empty() {
        return Err(Error::config("no chosen pipeline has anything to watch")
            .with_remedy("choose one with a `file` source, or give one a `watch:` block"));
    }
    tracing::info!("watching {}", crate::domain::wording::count(watchers.len() as u64, "pipeline"));
    let Some(interval) = options.interval else {
        watchers.iter_mut().for_each(|watcher| watcher.poll(job, summary));
        return Ok(());
    };
    loop {
        for watcher in &mut watchers {
            let mut outcome = Summary::default();
            watcher.poll(job, &mut outcome);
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
    client: &'a Client,
    pipeline: &'a Pipeline,
    trigger: &'a Trigger,
    folder: PipelineFolder<'a>,
    options: &'a Options,
    /// Listings that have loaded or were refused, by reset and batch. Until one changes, the warehouse is left asleep.
    handled: HashMap<(u64, Option<BatchId>), Vec<Listed>>,
    /// The unfinished batch failed in a way that trying again cannot mend.
    is_stuck: bool,
    /// The window whose data was refused. Only this process remembers it, so a restart tries it again.
    refused: Option<BatchId>,
}

impl<'a> Watcher<'a> {
    fn new(
        client: &'a Client,
        pipeline: &'a Pipeline,
        folder: PipelineFolder<'a>,
        options: &'a Options,
    ) -> Option<Self> {
        let trigger = pipeline.trigger.as_ref()?;
        Some(Self {
            client,
            pipeline,
            trigger,
            folder,
            options,
            handled: HashMap::new(),
            is_stuck: false,
            refused: None,
        })
    }

    fn poll(&mut self, job: &Job<'_>, summary: &mut Summary) {
        if let Err(error) = shutdown::check().and_then(|()| self.try_poll(job, summary)) {
            summary.fail(error.of(place(self.client, self.pipeline)));
        }
    }

    fn try_poll(&mut self, job: &Job<'_>, summary: &mut Summary) -> Result<()> {
        let (now, note) = (Timestamp::now(), self.folder.note::<Watching>()?);
        if let Some(unfinished) = note.unfinished.filter(|_| !self.is_stuck) {
            // The source may have cleared or overwritten what the run extracted.
            let has_extracted = self.newest_ingest(&unfinished)? > note.began_after;
            if self.run(job, &unfinished, has_extracted, summary)? == Some(ErrorKind::Transient) {
                return Ok(());
            }
        }
        match (self.trigger, self.pipeline.source.as_files()) {
            (Trigger::Files, Some(source)) => self.take_files(job, source, now, summary),
            _ => self.take_ready_batches(job, now, summary),
        }
    }

    fn take_ready_batches(&mut self, job: &Job<'_>, now: Timestamp, summary: &mut Summary) -> Result<()> {
        let current = job.batch_of(self.pipeline, now)?;
        for missed in self.missed_batches(job, &current)? {
            let key = (0, Some(missed.clone()));
            if !self.handled.contains_key(&key) && self.holds(job, &missed)? {
                match self.begin(job, &missed, summary)? {
                    Some(ErrorKind::Transient) => return Ok(()),
                    Some(ErrorKind::NoData) => {}
                    _ => drop(self.handled.insert(key, Vec::new())),
                }
            }
        }
        let triggered = self.holds(job, &current)?.then_some(current);
        self.refused.take_if(|refused| Some(&*refused) != triggered.as_ref());
        if self.refused.is_some() || self.folder.note::<Watching>()?.triggered == triggered {
            return Ok(());
        }
        let Some(window) = triggered else {
            return self.folder.change_note(|note: &mut Watching| note.triggered = None);
        };
        let batch = if self.has_moved_past(job, &window)? { fresh_batch()? } else { window.clone() };
        let began_after = self.newest_ingest(&batch)?;
        self.folder.change_note(|note: &mut Watching| {
            (note.unfinished, note.began_after) = (Some(batch.clone()), began_after.clone());
            note.triggered = Some(window.clone());
        })?;
        self.run(job, &batch, false, summary).map(drop)
    }

    /// Whether the window or a later batch has moved the position, so that a run would replace rows or be refused.
    fn has_moved_past(&self, job: &Job<'_>, window: &BatchId) -> Result<bool> {
        if !self.pipeline.source.remembers_position() || job.request.batch.is_some() {
            return Ok(false);
        }
        let (last, window) = (self.folder.latest_receipt()?, self.pipeline.schedule.window(window)?);
        Ok(last.zip(window).is_some_and(|(last, window)| last.batch_order >= window.end))
    }

    /// The windows between the last that loaded and `current`, of a source that can still give them.
    fn missed_batches(&self, job: &Job<'_>, current: &BatchId) -> Result<Vec<BatchId>> {
        let (request, source) = (job.extract_request(self.pipeline, current)?, &self.pipeline.source);
        match (self.folder.latest_receipt()?, request.window) {
            (Some(last), Some(window)) if job.request.batch.is_none() && !source.has_no_past(&request)? => {
                self.pipeline.schedule.batches(last.batch_order, window.start)
            }
            _ => Ok(Vec::new()),
        }
    }

    fn holds(&self, job: &Job<'_>, batch: &BatchId) -> Result<bool> {
        match self.trigger {
            Trigger::Files => Ok(false),
            Trigger::Sql(sql) => condition::query_holds(&job.afresh(), self.client, sql, batch),
            Trigger::Command { words, timeout } => {
                condition::command_succeeds(job, (self.client, self.pipeline), words, *timeout, batch)
            }
        }
    }

    fn newest_ingest(&self, batch: &BatchId) -> Result<Option<AttemptId>> {
        Ok(self.folder.ingested(batch).newest()?.map(|manifest| manifest.attempt))
    }

    fn begin(&mut self, job: &Job<'_>, batch: &BatchId, summary: &mut Summary) -> Result<Option<ErrorKind>> {
        let began_after = self.newest_ingest(batch)?;
        self.folder.change_note(|note: &mut Watching| {
            (note.unfinished, note.began_after) = (Some(batch.clone()), began_after.clone())
        })?;
        self.run(job, batch, false, summary)
    }

    /// Takes a batch through the steps, and gives the kind of its failure.
    fn run(
        &mut self,
        job: &Job<'_>,
        batch: &BatchId,
        has_extracted: bool,
        summary: &mut Summary,
    ) -> Result<Option<ErrorKind>> {
        let steps: Vec<Step> = Step::ALL.into_iter().filter(|step| !has_extracted || *step != Step::Extract).collect();
        let request = Request {
            clients: vec![self.client.name.clone()],
            pipelines: vec![self.pipeline.name.clone()],
            batch: Some(batch.clone()),
            force: job.request.force,
            ..Request::default()
        };
        let (run, mut outcome) = (self.options.run.clone().unwrap_or_else(RunId::generate), Summary::default());
        match Job::new(job.project, &request, &run, true) {
            Ok(job) => job.run(&steps, &mut outcome)?,
            Err(problems) => outcome.errors = problems,
        }
        let failure = outcome.errors.iter().map(Error::kind).min();
        self.is_stuck = !matches!(failure, None | Some(ErrorKind::Transient | ErrorKind::NoData));
        let has_loaded = outcome.pipelines.iter().any(|pipeline| pipeline.status == Status::Ok);
        // Refused data stays refused, however often that extract is tried.
        if matches!(failure, None | Some(ErrorKind::NoData | ErrorKind::Refused)) {
            self.folder.change_note(|note: &mut Watching| {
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
