//! Runs the steps for the chosen clients and pipelines. A failure stops only what depends on it.

pub mod batch;
pub mod dbt;
mod ledger;
pub mod migrations;
pub mod models;
mod range;
mod selection;
mod summary;

use std::sync::OnceLock;

use jiff::Timestamp;
pub use range::Range;
pub use summary::place;
pub use summary::{ModelSummary, PipelineSummary, Status, Summary, TestSummary};

use crate::{
    domain::{BatchId, Error, Result, RunId, Schema, Slug, TableName, wording},
    lake::PipelineFolder,
    project::{Client, Pipeline, Project},
    source::{self, Source},
    storage::Lake,
    target::Warehouse,
    transform::{Graph, SilverTables},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// Taken on the embedded warehouse only. On Snowflake, changing tables is a command of its own.
    Migrate,
    Extract,
    Stage,
    Load,
    Transform,
    Test,
}

impl Step {
    pub const ALL: [Self; 6] = [Self::Migrate, Self::Extract, Self::Stage, Self::Load, Self::Transform, Self::Test];

    pub fn needs_models(&self) -> bool {
        matches!(self, Self::Transform | Self::Test)
    }
}

/// Turns medalist's arguments into a line to paste.
pub type ShellLine<'a> = &'a dyn Fn(&[&str]) -> String;

/// What the command line asks for.
#[derive(Default)]
pub struct Request {
    /// Empty means all, here and in `pipelines` and `select`.
    pub clients: Vec<Slug>,
    pub pipelines: Vec<Slug>,
    pub select: Vec<String>,
    pub batch: Option<BatchId>,
    pub sample: bool,
    pub force: bool,
    pub full_refresh: bool,
}

/// A request, with its clients and pipelines found and their config known to be sound.
pub struct Job<'a> {
    pub project: &'a Project,
    pub request: &'a Request,
    pub run: &'a RunId,
    pub clients: Vec<&'a Client>,
    pub pipelines: Vec<(&'a Client, &'a Pipeline)>,
    warehouse: Box<dyn Warehouse>,
    /// Compiled when first needed: `extract` and `stage` never read the models.
    graph: OnceLock<Graph>,
}

pub struct Lakes {
    pub ingest: Box<dyn Lake>,
    pub stage: Box<dyn Lake>,
}

impl Lakes {
    pub fn folder<'a>(&'a self, client: &'a Client, pipeline: &'a Pipeline) -> PipelineFolder<'a> {
        client.folder(pipeline, &*self.ingest, &*self.stage)
    }
}

impl<'a> Job<'a> {
    /// Checks the config of the chosen clients, and with `models` their models too.
    pub fn new(project: &'a Project, request: &'a Request, run: &'a RunId, models: bool) -> Result<Self, Vec<Error>> {
        let mut problems: Vec<Error> = request.clients.iter().filter_map(|name| project.client(name).err()).collect();
        let chosen = |names: &[Slug], name| names.is_empty() || names.contains(name);
        let clients: Vec<&Client> =
            project.clients.iter().filter(|client| chosen(&request.clients, &client.name)).collect();
        problems.extend(clients.iter().flat_map(|client| client.problems.clone()));
        let all = || clients.iter().flat_map(|client| client.pipelines.iter().map(move |pipeline| (*client, pipeline)));
        if problems.is_empty() {
            let unknown = request.pipelines.iter().filter(|name| all().all(|(_, pipeline)| pipeline.name != **name));
            problems.extend(unknown.map(|name| {
                let hint = wording::suggestion(name.as_str(), all().map(|(_, pipeline)| pipeline.name.as_str()));
                Error::config(format!("there is no pipeline `{name}`")).with_remedy(hint)
            }));
        }
        if request.sample {
            problems.extend(project.environment.allow_samples().err());
        }
        let job = Self {
            project,
            request,
            run,
            pipelines: all().filter(|(_, pipeline)| chosen(&request.pipelines, &pipeline.name)).collect(),
            clients,
            warehouse: project.environment.warehouse(&project.root),
            graph: OnceLock::new(),
        };
        if models {
            problems.extend(job.check_models());
        }
        if problems.is_empty() && job.pipelines.is_empty() {
            tracing::warn!("the chosen clients have no pipelines");
        }
        if problems.is_empty() { Ok(job) } else { Err(problems) }
    }

    pub fn run(&self, steps: &[Step], summary: &mut Summary) -> Result<()> {
        let _span = tracing::info_span!("run", run = self.run.as_str()).entered();
        let selection = steps.iter().any(Step::needs_models).then(|| self.selection()).transpose()?;
        let held = if steps.contains(&Step::Migrate) { migrations::before_run(self, summary) } else { Vec::new() };
        if steps.contains(&Step::Load) && steps.contains(&Step::Transform) {
            dbt::catch_up(self, None);
        }
        let stale = if steps.iter().all(Step::needs_models) {
            Vec::new()
        } else {
            batch::run_all(self, steps, &held, summary)?
        };
        if let Some(selection) = selection {
            dbt::run_among_models(self, steps, &selection, &stale, summary);
        }
        Ok(())
    }

    pub fn graph(&self) -> &Graph {
        self.graph.get_or_init(|| self.project.graph())
    }

    pub fn warehouse(&self) -> &dyn Warehouse {
        &*self.warehouse
    }

    /// The same job with a warehouse of its own, which lets go of the embedded one when it is dropped.
    pub fn afresh(&self) -> Self {
        Self {
            clients: self.clients.clone(),
            pipelines: self.pipelines.clone(),
            warehouse: self.project.environment.warehouse(&self.project.root),
            graph: OnceLock::new(),
            ..*self
        }
    }

    pub fn lakes(&self) -> Result<Lakes> {
        let (environment, root) = (&self.project.environment, &self.project.root);
        Ok(Lakes { ingest: environment.open_ingest(root)?, stage: environment.open_stage(root)? })
    }

    pub fn batch_of(&self, pipeline: &Pipeline, now: Timestamp) -> Result<BatchId> {
        self.request.batch.clone().map_or_else(|| pipeline.schedule.last_finished(now), Ok)
    }

    pub fn source_of<'p>(&self, client: &Client, pipeline: &'p Pipeline) -> Result<&'p dyn Source> {
        match (&pipeline.sample, self.request.sample) {
            (_, false) => Ok(&*pipeline.source),
            (Some(sample), true) => Ok(sample),
            (None, true) => Err(Error::config("--sample was given, but the pipeline has no `sample:`")
                .with_remedy(format!("add one in {}, or leave out --sample", client.file))),
        }
    }

    pub fn extract_request<'r>(&'r self, pipeline: &Pipeline, batch: &'r BatchId) -> Result<source::Request<'r>> {
        Ok(source::Request {
            batch,
            window: pipeline.schedule.window(batch)?,
            timezone: pipeline.schedule.timezone.clone(),
            run: self.run,
            is_sample: self.request.sample,
            project_root: &self.project.root,
            s3: &self.project.environment.s3,
            azure: &self.project.environment.azure,
        })
    }
}

/// The tables of the pipeline's declared silver.
pub fn silver_of(pipeline: &Pipeline) -> Option<SilverTables> {
    let table = pipeline.silver.as_ref()?.table.clone();
    Some(SilverTables::of(&TableName::new(&pipeline.table.database, Schema::Silver, table)))
}
