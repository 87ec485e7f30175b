//! How batches are laid out in ingest and the stage, with their manifests and receipts.

mod attempt;
mod document;
mod layout;
pub mod manifest;
pub mod notes;
mod pending;
mod receipts;
mod survey;
mod unrecorded;
mod version_1;

pub use attempt::{Attempt, FileWriter};
pub use layout::{BatchFolder, PipelineFolder};
pub use receipts::Receipts;
pub use survey::BatchObjects;
pub use unrecorded::Search;
