//! How batches are laid out in ingest and the stage, with their manifests and receipts.

mod attempt;
mod layout;
pub mod manifest;
pub mod notes;
mod survey;

pub use attempt::{Attempt, FileWriter};
pub use layout::{BatchFolder, PipelineFolder};
pub use survey::BatchObjects;
