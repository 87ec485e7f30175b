//! A table's past. Nothing here does I/O.

mod mark;
pub mod position;

pub use mark::Mark;
