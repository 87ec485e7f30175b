//! The commands that do more than take steps, one folder each.

pub mod backfill;
pub mod doctor;
pub mod inspect;
pub mod migrate;
pub mod plan;
pub mod prune;
mod range;
pub mod replay;
pub mod state;
pub mod status;
pub mod verify;
pub mod watch;

pub use range::Range;

/// Turns medalist's arguments into a line to paste.
pub type ShellLine<'a> = &'a dyn Fn(&[&str]) -> String;
