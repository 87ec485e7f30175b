//! OpenLineage run events for batches and models, sent when `OPENLINEAGE_URL` is set. Nothing here can fail a run.

mod batch;
mod collector;
mod dataset;
mod event;
mod model;

use crate::{
    domain::Error,
    engine::{BatchStep, Observer, PipelineSummary, Site},
    transform::{Graph, Node, Outcome},
};

pub struct Lineage;

impl Observer for Lineage {
    fn step_begins(&self, step: &BatchStep<'_>, report: &PipelineSummary) {
        step.begin(report);
    }

    fn step_ends(&self, step: &BatchStep<'_>, report: &PipelineSummary, error: Option<&Error>) {
        step.end(report, error);
    }

    fn around_build(&self, site: &Site<'_>, graph: &Graph, node: &Node, build: &dyn Fn() -> Outcome) -> Outcome {
        model::around_build(site.project, site.run, graph, node, build)
    }
}

/// Call it once, as the command ends.
pub fn finish() {
    batch::abort_unfinished();
    collector::flush();
}
