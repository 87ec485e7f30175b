//! OpenLineage run events for batches and models, sent when `OPENLINEAGE_URL` is set. Nothing here can fail a run.

mod batch;
mod collector;
mod dataset;
mod event;
mod model;

pub use batch::BatchStep;
pub use model::around_build;

/// Call it once, as the command ends.
pub fn finish() {
    batch::abort_unfinished();
    collector::flush();
}
