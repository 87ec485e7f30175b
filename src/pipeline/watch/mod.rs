//! Polls each pipeline's trigger, and runs the pipeline when it fires.
//!
//! What has loaded is known from the lake and the ledger alone, so a restart loses nothing. A run is noted in the lake
//! before it begins, and one that did not finish is taken up again first.

mod condition;
mod files;

use std::{collections::HashMap, time::Duration};

use jiff::Timestamp;

use super::{Job, Request, Status, Step, Summary};
use crate::{
    domain::{
        BatchId, Error, ErrorKind, Result, RunId,
        manifest::{FORMAT_VERSION, WatchNote},
        shutdown,
    },
    extract::{FileSource, Listed},
    http::block_on,
    lake::PipelineFolder,
    project::{Client, Pipeline, Trigger},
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
            outcome.errors.iter().filter(|error| !shutdown::caused(error)).for_each(|error| tracing::error!("{error}"));
        }
        let pause = block_on(async {
            tokio::time::sleep(interval).await;
            Ok(())
        });
        if pause.is_err() {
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
    /// Listings that have loaded or were refused. Until one changes, the warehouse is left asleep.
    handled: HashMap<Option<BatchId>, Vec<Listed>>,
    /// The unfinished batch failed in a way that trying again cannot mend.
    is_stuck: bool,
}

impl<'a> Watcher<'a> {
    fn new(
        client: &'a Client,
        pipeline: &'a Pipeline,
        folder: PipelineFolder<'a>,
        options: &'a Options,
    ) -> Option<Self> {
        let trigger = pipeline.trigger.as_ref()?;
        Some(Self { client, pipeline, trigger, folder, options, handled: HashMap::new(), is_stuck: false })
    }

    fn poll(&mut self, job: &Job<'_>, summary: &mut Summary) {
        if let Err(error) = shutdown::check().and_then(|()| self.try_poll(job, summary)) {
            summary.fail(error.within(format_args!("client {}, pipeline {}", self.client.name, self.pipeline.name)));
        }
    }

    fn try_poll(&mut self, job: &Job<'_>, summary: &mut Summary) -> Result<()> {
        let now = Timestamp::now();
        if let Some(unfinished) = self.folder.watch_note()?.unfinished.filter(|_| !self.is_stuck)
            && self.run(job, &unfinished, summary)? == Some(ErrorKind::Transient)
        {
            return Ok(());
        }
        let batch = job.batch_of(self.pipeline, now)?;
        let holds = match (self.trigger, self.pipeline.source.as_files()) {
            (Trigger::Files, Some(source)) => return self.take_files(job, source, now, summary),
            (Trigger::Files, None) => return Ok(()),
            (Trigger::Sql(sql), _) => condition::query_holds(&job.afresh(), self.client, sql, &batch)?,
            (Trigger::Command { words, timeout }, _) => {
                condition::command_succeeds(job, (self.client, self.pipeline), words, *timeout, &batch)?
            }
        };
        let triggered = holds.then_some(batch);
        if self.folder.watch_note()?.triggered != triggered {
            self.note(|note| {
                note.unfinished = triggered.clone().or(note.unfinished.take());
                note.triggered.clone_from(&triggered);
            })?;
            triggered.map(|batch| self.run(job, &batch, summary)).transpose()?;
        }
        Ok(())
    }

    fn take_files(&mut self, job: &Job<'_>, source: &FileSource, now: Timestamp, summary: &mut Summary) -> Result<()> {
        let (batches, is_dated) = self.candidates(job, source, now)?;
        self.handled.retain(|batch, _| batch.as_ref().is_none_or(|batch| batches.contains(batch)));
        for batch in batches {
            let (key, request) = (is_dated.then(|| batch.clone()), job.extract_request(self.pipeline, &batch)?);
            let listed = source.list(&request)?;
            let is_telling = listed.iter().all(|file| file.version.is_some());
            if listed.is_empty() || is_telling && self.handled.get(&key) == Some(&listed) {
                continue;
            }
            if self.has_news(job, &batch, is_dated, &listed)? {
                // A batch of whole files waits for all of them; a drop takes those that are ready.
                let all_settled = source.have_settled(&request, &listed)?;
                if !all_settled && !source.new_files_only {
                    continue;
                }
                let batch = if is_dated || job.request.batch.is_some() { batch.clone() } else { self.fresh_batch()? };
                match self.run(job, &batch, summary)? {
                    Some(ErrorKind::Transient) => return Ok(()),
                    _ if !all_settled => continue,
                    _ => {}
                }
            }
            self.handled.insert(key, listed);
        }
        Ok(())
    }

    /// One with no window, so that it is ordered by when it is extracted and replaces no other.
    fn fresh_batch(&self) -> Result<BatchId> {
        Timestamp::now().strftime("watch-%Y%m%dT%H%M%S%.3fZ").to_string().parse().map_err(Error::other)
    }

    /// Takes a batch through every step, and gives the kind of its failure.
    fn run(&mut self, job: &Job<'_>, batch: &BatchId, summary: &mut Summary) -> Result<Option<ErrorKind>> {
        self.note(|note| note.unfinished = Some(batch.clone()))?;
        let request = Request {
            clients: vec![self.client.name.clone()],
            pipelines: vec![self.pipeline.name.clone()],
            batch: Some(batch.clone()),
            force: job.request.force,
            ..Request::default()
        };
        let (run, mut outcome) = (self.options.run.clone().unwrap_or_else(RunId::generate), Summary::default());
        match Job::new(job.project, &request, &run, true) {
            Ok(job) => job.run(&Step::ALL, &mut outcome)?,
            Err(problems) => outcome.errors = problems,
        }
        let failure = outcome.errors.iter().map(Error::kind).min();
        self.is_stuck = !matches!(failure, None | Some(ErrorKind::Transient | ErrorKind::NoData));
        if matches!(failure, None | Some(ErrorKind::NoData)) {
            self.note(|note| {
                note.unfinished = None;
                // The condition was true too early, so it may fire again.
                note.triggered.take_if(|_| failure.is_some());
            })?;
        }
        // Having nothing to load is what a watcher is for.
        outcome.errors.retain(|error| error.kind() != ErrorKind::NoData);
        outcome.pipelines.retain(|pipeline| pipeline.status != Status::NoData);
        summary.absorb(outcome);
        Ok(failure)
    }

    fn note(&self, change: impl FnOnce(&mut WatchNote)) -> Result<()> {
        let mut note = self.folder.watch_note()?;
        change(&mut note);
        self.folder.write_watch_note(&WatchNote { format_version: FORMAT_VERSION, revision: note.revision + 1, ..note })
    }
}
