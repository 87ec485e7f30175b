//! The library behind the `medalist` binary. Its interface is the command line; see the README.

mod activity;
mod cli;
mod config;
mod domain;
mod extract;
mod http;
mod lake;
mod load;
mod migrate;
mod pipeline;
mod project;
mod stage;
mod transform;
mod warehouse;

pub use cli::main;
