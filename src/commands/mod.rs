//! The commands that do more than take steps, one folder each.

pub mod backfill;
pub mod doctor;
pub mod inspect;
pub mod plan;
pub mod prune;
pub mod replay;
pub mod state;
pub mod status;
pub mod verify;
pub mod watch;
