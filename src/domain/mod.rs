//! The values that every layer shares. Nothing here does I/O.

mod batch;
mod checksum;
pub mod crash_point;
mod error;
mod hash_sum;
mod ident;
pub mod manifest;
mod mark;
pub mod naming;
pub mod position;
pub mod secret;
pub mod shutdown;
pub mod sql;
pub mod wording;

pub use batch::{AttemptId, BatchId, RunId, Schedule, Window};
pub use checksum::{Checksum, Checksummer};
pub use error::{Error, ErrorKind, Result};
pub use hash_sum::HashSum;
pub use ident::{Ident, Schema, Slug, TableName};
pub use mark::Mark;
pub use secret::Secret;
