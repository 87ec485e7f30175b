//! A table's past, and every rule that follows from it. Nothing here does I/O.
//!
//! A [`Delivery`] is what one extract landed. A [`Commit`] is one row of the table's ledger, and one receipt in ingest.
//! [`History`] folds the commits into what has become of each delivery, and each file here asks it one question.

mod admit;
mod commit;
mod contents;
mod cursor;
mod delivery;
mod fold;
mod guards;
mod intake;
mod mark;
pub mod position;
mod reading;
mod recovery;
mod retention;
#[cfg(test)]
mod tests;
pub mod version_1;

pub use admit::{Policy, Verdict};
pub use commit::{Change, Commit, Landing, Layer, Load, Rank, Staged, Strategy, Supersedes};
pub use contents::{Contents, Removal, Share};
pub use cursor::Cursor;
pub use delivery::{Batch, Delivery, State};
pub use fold::History;
pub use intake::{Filter, Intake};
pub use mark::Mark;
pub use reading::{Reading, SourceKind};
pub use recovery::Plan;
