//! How the engine tells others of its work, without knowing who they are.

use super::{Feed, PipelineSummary, Site, Step};
use crate::{
    domain::{BatchId, Error},
    transform::{Graph, Node, Outcome},
};

/// It may be called from any thread, and can fail no run.
pub trait Observer: Sync {
    fn step_begins(&self, step: &BatchStep<'_>, report: &PipelineSummary);

    fn step_ends(&self, step: &BatchStep<'_>, report: &PipelineSummary, error: Option<&Error>);

    /// It must call `build` once, and give its outcome.
    fn around_build(&self, site: &Site<'_>, graph: &Graph, node: &Node, build: &dyn Fn() -> Outcome) -> Outcome;
}

/// One `step` of the `steps` that a batch goes through.
pub struct BatchStep<'a> {
    pub feed: Feed<'a>,
    pub batch: &'a BatchId,
    pub is_sample: bool,
    pub step: Step,
    pub steps: &'a [Step],
}
