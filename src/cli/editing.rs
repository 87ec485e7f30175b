//! `medalist completions` and `medalist schema`: help for shells and editors.

use clap::{CommandFactory, ValueEnum};
use clap_complete::Shell;

use super::{args::Cli, print};
use crate::{domain::Result, project::schema};

#[derive(Clone, Copy, ValueEnum)]
pub enum ConfigFile {
    /// config/clients/*.yml and config/templates/*.yml
    Client,
    /// config/environments.yml
    Environments,
}

pub fn completions(shell: Shell) -> Result<()> {
    // The generator panics if a write fails, as one to a closed pipe does.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "medalist", &mut script);
    print(&String::from_utf8_lossy(&script))
}

pub fn schema(file: ConfigFile) -> Result<()> {
    let schema = match file {
        ConfigFile::Client => schema::client()?,
        ConfigFile::Environments => schema::environments(),
    };
    print(&format!("{schema:#}\n"))
}
