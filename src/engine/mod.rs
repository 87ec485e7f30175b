//! Takes the chosen pipelines and models through their steps. A failure stops only what depends on it.
//!
//! A [`Scope`] is what was chosen, and needs no connection. A [`Site`] is an environment's lakes and warehouse, and a
//! [`Feed`] is one pipeline's place in them. A command takes those that it needs, and only one that runs steps needs
//! the [`Engine`].

mod archive;
mod batch;
mod catch_up;
pub mod dbt;
mod feed;
pub mod migrations;
mod models;
mod observer;
mod pending;
mod scope;
mod site;
mod summary;

pub use batch::BatchRun;
pub use feed::Feed;
pub use models::reads_through;
pub use observer::{BatchStep, Observer};
pub use scope::{Choice, Scope};
pub use site::Site;
pub use summary::{ModelSummary, PipelineSummary, Status, Summary, TestSummary, place};

use jiff::Timestamp;

use crate::{
    domain::{BatchId, Result},
    project::Pipeline,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// Taken on a disposable warehouse only. On Snowflake, changing tables is a command of its own.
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

/// The flags that say how steps are taken.
#[derive(Clone, Default)]
pub struct Options {
    pub batch: Option<BatchId>,
    pub sample: bool,
    pub force: bool,
    pub full_refresh: bool,
}

impl Options {
    pub fn batch_of(&self, pipeline: &Pipeline, now: Timestamp) -> Result<BatchId> {
        self.batch.clone().map_or_else(|| pipeline.schedule.last_finished(now), Ok)
    }
}

#[derive(Clone, Copy)]
pub struct Engine<'a> {
    pub scope: &'a Scope<'a>,
    pub site: &'a Site<'a>,
    pub options: &'a Options,
    pub observer: &'a dyn Observer,
}

impl Engine<'_> {
    pub fn run(self, steps: &[Step], summary: &mut Summary) -> Result<()> {
        let _span = tracing::info_span!("run", run = self.site.run.as_str()).entered();
        let selection = steps.iter().any(Step::needs_models).then(|| self.scope.selection()).transpose()?;
        let migrates = steps.contains(&Step::Migrate);
        let held = if migrates { migrations::before_run(self.scope, self.site, summary) } else { Vec::new() };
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
}
