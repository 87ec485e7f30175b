//! One pipeline's batch, through extract, stage and load.

use jiff::Timestamp;

use super::{BatchStep, Engine, Feed, PipelineSummary, Status, Step, Summary, place};
use crate::{
    domain::{BatchId, Error, Result, Slug, TableName, wording::count},
    history::{History, SourceKind},
    lake::manifest::{IngestManifest, StageManifest},
    load::{Loaded, Offer},
    runtime::{
        activity::{Work, during},
        shutdown,
    },
    source, stage,
};

/// Adds each pipeline's batch to `summary`, and gives the bronze tables whose batch did not get through.
/// The pipelines of `held` clients are skipped.
pub fn run_all<'a>(
    engine: Engine<'a>,
    steps: &[Step],
    held: &[&Slug],
    summary: &mut Summary,
) -> Result<Vec<&'a TableName>> {
    // One clock for all, so that pipelines agree on the default batch even across midnight.
    let (site, now, mut runs) = (engine.site, Timestamp::now(), Vec::new());
    for (client, pipeline) in &engine.scope.pipelines {
        let feed = match steps {
            [Step::Extract] => site.feed_without_stage(client, pipeline)?,
            _ => site.feed(client, pipeline)?,
        };
        let mut run = BatchRun::new(engine, feed, engine.options.batch_of(pipeline, now)?);
        if held.contains(&&client.name) {
            (run.report.status, run.report.error) = (Status::Skipped, Some("its migration failed".to_owned()));
        }
        runs.push(run);
    }
    // The warehouse is busy for one short stretch at the start and one at the end, and free while sources are read.
    let mut caught_up = Summary::default();
    let mut prepare = |run: &mut BatchRun<'_>| run.prepare(steps, summary, &mut caught_up);
    let histories = Vec::from_iter(runs.iter_mut().map(|run| steps.contains(&Step::Extract).then(|| prepare(run))));
    site.sql.release();
    for (run, history) in runs.iter_mut().zip(histories) {
        history.inspect(|history| run.extract(history, steps, summary));
        run.stage(steps, summary);
    }
    runs.iter_mut().for_each(|run| run.load(steps, summary));

    // Rows that have come back or caught up are for the models to take, although the source has nothing new.
    let has_caught_up = |report: &PipelineSummary| {
        report.status == Status::NoData && caught_up.pipelines.iter().any(|other| other.table == report.table)
    };
    let failed = runs.iter().filter(|run| run.report.status != Status::Ok && !has_caught_up(&run.report));
    let stale = failed.map(|run| &run.feed.pipeline.table).collect();
    summary.pipelines.extend(runs.into_iter().map(|run| run.report));
    summary.absorb(caught_up);
    Ok(stale)
}

/// A step passes what it made to the next, so that two runs of one batch never take each other's.
pub struct BatchRun<'a> {
    engine: Engine<'a>,
    feed: Feed<'a>,
    batch: BatchId,
    ingest: Option<IngestManifest>,
    staged: Option<StageManifest>,
    pub report: PipelineSummary,
}

impl<'a> BatchRun<'a> {
    pub fn new(engine: Engine<'a>, feed: Feed<'a>, batch: BatchId) -> Self {
        let report = PipelineSummary::new(&feed.client.name, &feed.pipeline.name, &batch, &feed.pipeline.table);
        Self { engine, feed, batch, ingest: None, staged: None, report }
    }

    /// Gives the history that the source is read by. Whatever has to load first is added to `caught_up`.
    fn prepare(&mut self, steps: &[Step], summary: &mut Summary, caught_up: &mut Summary) -> History {
        if self.report.status != Status::Ok {
            return History::default();
        }
        let (_span, engine, feed, batch) = (self.span(), self.engine, self.feed, &self.batch);
        let history = shutdown::check().and_then(|()| {
            let has_cursor = feed.pipeline.source.cursor().is_some() && !engine.options.sample;
            if has_cursor || steps.contains(&Step::Load) {
                return engine.prepare(feed, Some(batch), steps, caught_up);
            }
            // What any other source gives does not depend on the ledger, so `extract` alone needs no warehouse.
            let is_windowed =
                !engine.options.sample && feed.pipeline.source.kind(&feed.request(batch)?)? == SourceKind::Windowed;
            if is_windowed { Ok(History::default()) } else { feed.glimpse(Some(batch)) }
        });
        history.unwrap_or_else(|error| {
            self.take(Step::Extract, steps, summary, |_, _| Err(error));
            History::default()
        })
    }

    pub fn extract(&mut self, history: &History, steps: &[Step], summary: &mut Summary) {
        self.take(Step::Extract, steps, summary, |run, _| {
            let is_sample = run.engine.options.sample;
            let request = source::Request { is_sample, ..run.feed.request(&run.batch)? };
            let source = run.feed.pipeline.source_or_sample(is_sample)?;
            let extracted = source::extract(run.feed.folder, source, &request, history)?;
            let files = &extracted.manifest.files;
            let bytes = files.iter().map(|file| file.stored.size).sum();
            if !extracted.reused {
                tracing::info!("extracted {}, {}", count(files.len() as u64, "file"), count(bytes, "byte"));
            }
            (run.report.files, run.report.bytes) = (Some(files.len() as u64), Some(bytes));
            run.ingest = Some(extracted.manifest);
            Ok(())
        });
    }

    pub fn stage(&mut self, steps: &[Step], summary: &mut Summary) {
        self.take(Step::Stage, steps, summary, |run, _| {
            let Feed { site, pipeline, folder, .. } = run.feed;
            let ingest = run.ingest.take().map_or_else(|| folder.extracted(&run.batch), Ok)?;
            let manifest = stage::stage(folder, run.ingest.insert(ingest), site.run, &pipeline.stage)?;
            tracing::info!("staged {} of {}", count(manifest.rows.staged, "row"), manifest.rows.read);
            run.report.count_staging(manifest.rows);
            run.staged = Some(manifest);
            Ok(())
        });
    }

    pub fn load(&mut self, steps: &[Step], summary: &mut Summary) {
        self.take(Step::Load, steps, summary, |run, summary| {
            let (engine, feed) = (run.engine, run.feed);
            let (ingest, stage) = run.ingest.take().zip(run.staged.take()).map_or_else(|| run.newest_stage(), Ok)?;
            let mut loader = feed.loader(Some(&run.batch), engine.options.force, false)?;
            if ingest.position.is_some() {
                engine.load_pending(feed, &mut loader, Some(&ingest), steps, summary)?;
            }
            let offer = Offer { folder: feed.folder, ingest: &ingest, stage: &stage };
            let loaded = engine.load(feed, &mut loader, offer, steps, summary)?;
            run.report.count_load(&stage, &loaded);
            Ok(())
        });
    }

    /// Does `work` as one of `steps`, unless an earlier one failed.
    pub fn take(
        &mut self,
        step: Step,
        steps: &[Step],
        summary: &mut Summary,
        work: impl FnOnce(&mut Self, &mut Summary) -> Result<()>,
    ) {
        if self.report.status != Status::Ok || !steps.contains(&step) {
            return;
        }
        let (_span, feed, batch, observer) = (self.span(), self.feed, &self.batch.clone(), self.engine.observer);
        let told = BatchStep { feed, batch, is_sample: self.engine.options.sample, step, steps };
        observer.step_begins(&told, &self.report);
        let doing = match step {
            Step::Extract => Work::Extracting,
            Step::Stage => Work::Staging,
            _ => Work::Loading,
        };
        let subject = format!("{} {} {batch}", feed.client.name, feed.pipeline.name);
        let result = shutdown::check().and_then(|()| during(doing, subject, || work(self, summary)));
        observer.step_ends(&told, &self.report, result.as_ref().err());
        if let Err(error) = result {
            (self.report.status, self.report.error) = (Status::of(&error), Some(error.message()));
            summary.fail(error.of(place(feed.client, feed.pipeline).and("batch", batch)));
        }
    }

    fn span(&self) -> tracing::span::EnteredSpan {
        let (client, pipeline) = (&self.feed.client.name, &self.feed.pipeline.name);
        tracing::info_span!("pipeline", %client, %pipeline, batch = %self.batch).entered()
    }

    /// For `load` alone.
    fn newest_stage(&self) -> Result<(IngestManifest, StageManifest)> {
        const STAGE_FIRST: &str = "run `medalist stage` for this batch first";
        let (staged, ingested) = (self.feed.folder.staged(&self.batch), self.feed.folder.ingested(&self.batch));
        let nothing = || format!("nothing is staged at {}", staged.url());
        match (staged.newest()?, ingested.newest()?) {
            (Some(stage), Some(ingest)) if ingest.attempt == stage.ingest_attempt => Ok((ingest, stage)),
            (Some(stage), Some(ingest)) => {
                let (old, new) = (&stage.ingest_attempt, &ingest.attempt);
                let message = format!("the stage is older than its ingest: it holds attempt {old}, not {new}");
                let is_race = stage.run_id == *self.feed.site.run && ingest.run_id != stage.run_id;
                let error = if is_race { Error::transient(message).without_retry() } else { Error::refused(message) };
                Err(error.with_remedy(STAGE_FIRST))
            }
            // Once the source has delivered, skipping the load would lose its rows.
            (None, Some(_)) => Err(Error::refused(nothing()).with_remedy(STAGE_FIRST)),
            (Some(_), None) => Err(Error::refused(format!("the stage has no ingest at {}", ingested.url()))
                .with_remedy("run this batch again, from `extract`")),
            (None, None) => {
                Err(Error::no_data(nothing()).with_remedy("run `medalist extract` and `medalist stage` first"))
            }
        }
    }
}

impl PipelineSummary {
    pub fn count_load(&mut self, stage: &StageManifest, loaded: &Loaded) {
        match loaded.passed_over {
            Some(why) if stage.rows.staged > 0 => tracing::info!("{} stays as it is: {why}", self.label()),
            _ => tracing::info!("loaded {} into {}", count(loaded.rows_loaded, "row"), self.label()),
        }
        self.count_staging(stage.rows);
        (self.rows_loaded, self.rows_deleted) = (Some(loaded.rows_loaded), Some(loaded.rows_deleted));
        (self.new_columns, self.vanished_columns) = loaded.drift.names();
        self.passed_over = loaded.passed_over;
    }

    fn label(&self) -> &str {
        self.table.split_once('.').map_or(&self.table, |(_, label)| label)
    }
}
