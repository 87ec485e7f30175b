//! What all network code shares: one runtime and one retry policy.
//!
//! The steps are plain blocking functions. Only the code that talks to a server is async, behind [`block_on`].

pub mod api;
#[cfg(test)]
pub mod isolated;
pub mod network;
pub mod retry;
mod runtime;
#[cfg(test)]
pub mod scripted;

pub use runtime::{block_on, block_on_cleanup, runtime, sleep};
