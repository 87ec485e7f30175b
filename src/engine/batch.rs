//! One pipeline's batch, through extract, stage and load.

use jiff::Timestamp;

use super::{Job, PipelineSummary, Status, Step, Summary, dbt, models, place};
use crate::{
    commands::state,
    domain::{BatchId, Error, Ident, Result, Slug, TableName, wording::count},
    export::lineage::BatchStep,
    lake::{
        PipelineFolder,
        manifest::{IngestManifest, Receipt, StageManifest},
    },
    load::{self, Strategy},
    project::{Client, Pipeline},
    runtime::{
        activity::{Work, during},
        shutdown,
    },
    source, stage,
};

/// Adds each pipeline's batch to `summary`, and gives the bronze tables whose batch did not get through.
/// The pipelines of `held` clients are skipped.
pub fn run_all<'a>(job: &Job<'a>, steps: &[Step], held: &[&Slug], summary: &mut Summary) -> Result<Vec<&'a TableName>> {
    let (environment, root) = (&job.project.environment, &job.project.root);
    let ingest = environment.open_ingest(root)?;
    // `extract` alone needs none of the stage's settings.
    let stage = (steps != [Step::Extract]).then(|| environment.open_stage(root)).transpose()?;
    // One clock for all, so that pipelines agree on the default batch even across midnight.
    let now = Timestamp::now();
    let mut runs = Vec::new();
    for (client, pipeline) in &job.pipelines {
        let batch = job.batch_of(pipeline, now)?;
        let stage = stage.as_deref().unwrap_or(&*ingest);
        let folder = client.folder(pipeline, &*ingest, stage);
        let mut run = Run::new(job, client, pipeline, batch, folder);
        if held.contains(&&client.name) {
            (run.report.status, run.report.error) = (Status::Skipped, Some("its migration failed".to_owned()));
        }
        runs.push(run);
    }
    // The loads come together at the end, so that the warehouse is busy for one short stretch.
    for phase in [&[Step::Extract, Step::Stage][..], &[Step::Load]] {
        for run in &mut runs {
            phase.iter().filter(|step| steps.contains(step)).for_each(|step| run.take(*step, steps, summary));
        }
    }
    let failed = job.pipelines.iter().zip(&runs).filter(|(_, run)| run.report.status != Status::Ok);
    let stale = failed.map(|((_, pipeline), _)| &pipeline.table).collect();
    summary.pipelines.extend(runs.into_iter().map(|run| run.report));
    Ok(stale)
}

pub struct Run<'a> {
    job: &'a Job<'a>,
    client: &'a Client,
    pipeline: &'a Pipeline,
    batch: BatchId,
    folder: PipelineFolder<'a>,
    pub report: PipelineSummary,
    pub replayed: Option<Replayed<'a>>,
}

/// An earlier load, which is done again in place of the batch's newest attempt.
pub struct Replayed<'a> {
    pub receipt: &'a Receipt,
    pub ingest: IngestManifest,
    pub strategy: Strategy,
    pub is_first: bool,
    pub staged: Option<StageManifest>,
}

impl<'a> Run<'a> {
    pub fn new(
        job: &'a Job<'a>,
        client: &'a Client,
        pipeline: &'a Pipeline,
        batch: BatchId,
        folder: PipelineFolder<'a>,
    ) -> Self {
        let report = PipelineSummary::new(&client.name, &pipeline.name, &batch, &pipeline.table);
        Self { job, client, pipeline, batch, folder, report, replayed: None }
    }

    /// Loads one of many batches, reports it, and gives whether it got through.
    pub fn load_in_series(mut self, summary: &mut Summary) -> bool {
        if self.report.status == Status::Ok && self.pipeline.load.strategy == Strategy::TruncateInsert {
            dbt::catch_up(self.job, Some(&self.batch));
        }
        self.take(Step::Load, &Step::ALL, summary);
        let has_loaded = self.report.status == Status::Ok;
        summary.pipelines.push(self.report);
        has_loaded
    }

    pub fn fail(&mut self, error: Error, summary: &mut Summary) {
        (self.report.status, self.report.error) = (Status::of(&error), Some(error.message()));
        summary.fail(error.of(place(self.client, self.pipeline).and("batch", &self.batch)));
    }

    /// Takes one of `steps`, unless an earlier one failed.
    pub fn take(&mut self, step: Step, steps: &[Step], summary: &mut Summary) {
        if self.report.status != Status::Ok {
            return;
        }
        let (client, pipeline) = (&self.client.name, &self.pipeline.name);
        let _span = tracing::info_span!("pipeline", %client, %pipeline, batch = %self.batch).entered();
        let (batch, subject) = (&self.batch.clone(), format!("{client} {pipeline} {}", self.batch));
        let Self { job, folder, .. } = *self;
        let lineage = BatchStep { job, client: self.client, pipeline: self.pipeline, batch, folder, step, steps };
        lineage.begin(&self.report);
        let result = shutdown::check().and_then(|()| match step {
            Step::Extract => during(Work::Extracting, subject, || self.extract()),
            Step::Stage => during(Work::Staging, subject, || self.stage()),
            Step::Load => during(Work::Loading, subject, || self.load(steps.contains(&Step::Transform), summary)),
            Step::Migrate | Step::Transform | Step::Test => Ok(()),
        });
        lineage.end(&self.report, result.as_ref().err());
        if let Err(error) = result {
            self.fail(error, summary);
        }
    }

    fn extract(&mut self) -> Result<()> {
        let request = self.job.extract_request(self.pipeline, &self.batch)?;
        let source = self.job.source_of(self.client, self.pipeline)?;
        let memory = match source.remembers_position() {
            true => state::memory(self.job, self.client, self.pipeline, self.folder, self.batch.as_str())?,
            false => source::Memory::default(),
        };
        let extracted = source::extract(self.folder, source, &request, &memory)?;
        let files = &extracted.manifest.files;
        let bytes = files.iter().map(|file| file.stored.size).sum();
        if !extracted.reused {
            tracing::info!("extracted {}, {}", count(files.len() as u64, "file"), count(bytes, "byte"));
        }
        (self.report.files, self.report.bytes) = (Some(files.len() as u64), Some(bytes));
        Ok(())
    }

    fn stage(&mut self) -> Result<()> {
        let rows = match &mut self.replayed {
            None => stage::stage(self.folder, &self.batch, self.job.run, &self.pipeline.stage)?.rows,
            Some(Replayed { receipt, ingest, staged, .. }) => {
                let manifest = staged.insert(stage::restage(self.folder, ingest, receipt, &self.pipeline.stage)?);
                if manifest.content_digest != receipt.content_digest {
                    let before = count(receipt.rows, "row");
                    tracing::warn!("today's config gives other rows than the {before} that first loaded");
                }
                manifest.rows
            }
        };
        tracing::info!("staged {} of {}", count(rows.staged, "row"), rows.read);
        self.report.count_staging(rows.read, rows.staged, rows.rejected);
        Ok(())
    }

    fn load(&mut self, may_transform: bool, summary: &mut Summary) -> Result<()> {
        let (job, table) = (self.job, &self.pipeline.table);
        let readers = self.readers_to_wait_for()?;
        if may_transform && !readers.is_empty() {
            models::catch_up(job, &readers, summary);
        }
        let mut login = self.client.login(job.run)?;
        (login.tag.pipeline, login.tag.batch) = (Some(self.pipeline.name.to_string()), Some(self.batch.to_string()));
        let strategy = self.replayed.as_ref().map_or(self.pipeline.load.strategy, |again| again.strategy);
        let request = load::Request {
            folder: self.folder,
            batch: &self.batch,
            run: job.run,
            table,
            settings: &load::Settings { strategy, ..self.pipeline.load.clone() },
            readers: &readers,
            force: job.request.force,
            replay: self
                .replayed
                .as_ref()
                .and_then(|again| Some(load::Replay { manifest: again.staged.as_ref()?, is_first: again.is_first })),
        };
        let load::Loaded { entry, drift } = load::load(job.warehouse(), &login, &request)?;
        match entry.rows_loaded {
            0 if entry.rows_staged > 0 => tracing::info!("{} already has exactly these rows", table.label()),
            rows => tracing::info!("loaded {} into {}", count(rows, "row"), table.label()),
        }
        let names = |columns: Vec<Ident>| columns.iter().map(|name| name.as_str().to_owned()).collect();
        self.report.count_staging(entry.rows_read, entry.rows_staged, entry.rows_rejected);
        (self.report.rows_loaded, self.report.rows_deleted) = (Some(entry.rows_loaded), Some(entry.rows_deleted));
        (self.report.new_columns, self.report.vanished_columns) = (names(drift.added), names(drift.vanished));
        Ok(())
    }

    /// The silver that must have a batch before it is truncated away.
    fn readers_to_wait_for(&self) -> Result<Vec<TableName>> {
        if self.pipeline.load.strategy != Strategy::TruncateInsert {
            return Ok(Vec::new());
        }
        match self.job.model_problems(self.client).into_iter().next() {
            Some(problem) => Err(problem.within("cannot tell which models read the table")),
            None => Ok(self.job.readers(self.client, self.pipeline)),
        }
    }
}
