//! `medalist serve`: the server, and the settings by which its clients find it.

mod settings;

use std::{ffi::OsString, os::unix::process::ExitStatusExt, path::Path, process::Command, time::Duration};

pub use settings::Settings;

use crate::{
    domain::{Error, Result},
    engine::{Site, dbt},
    project::Client,
    runtime::{self, shutdown},
    serve::{Options, Server},
};

const POLL: Duration = Duration::from_millis(20);

pub fn start(site: &Site<'_>, client: Option<&Client>, port: u16) -> Result<Server> {
    if !site.capabilities().holds_bronze {
        return Err(Error::config(
            "`serve` is for the embedded warehouse, and this environment has its tables in a lake",
        )
        .with_remedy("leave out --env, or read the tables with Spark or Hive"));
    }
    let warehouse = site.sql.sealed().ok_or_else(|| {
        let environment = &site.project.environment.name;
        Error::config(format!("`serve` is for the embedded warehouse, and `{environment}` uses Snowflake"))
            .with_remedy("leave out --env, or connect to Snowflake itself")
    })?;
    let default_database = client.map(|client| client.database.clone());
    Server::start(warehouse, Options { port, default_database, databases: site.databases() })
}

pub fn until_stopped() {
    while runtime::sleep(Duration::from_hours(1)).is_ok() {}
}

/// Runs a client to its end, and gives its exit code. It has our terminal, and so gets Ctrl-C by itself.
pub fn run_client(site: &Site<'_>, client: Option<&Client>, words: &[OsString], settings: &Settings) -> Result<u8> {
    let Some((program, arguments)) = words.split_first() else { return Ok(0) };
    let mut command = Command::new(program);
    command.args(arguments).envs(settings.variables.iter().map(|(name, value)| (name, value)));
    for name in &settings.hidden {
        command.env_remove(name);
    }
    if Path::new(program).file_name().is_some_and(|name| name == "dbt")
        && let Some(given) = client.map(|client| dbt::given(site, client)).transpose()?.flatten()
    {
        given.set_variables(&mut command);
        let words = || arguments.iter().map(|word| word.to_string_lossy());
        let has_own_vars = words().any(|word| word.starts_with("--vars"));
        // With flags alone, as in `dbt --version`, it takes none.
        if !has_own_vars && words().any(|word| !word.starts_with('-')) {
            command.arg(&given.vars);
        }
    }
    let mut child = command.spawn().map_err(|cause| {
        Error::config(format!("cannot start {}: {cause}", program.display()))
            .with_remedy("install it, or give its path")
    })?;
    loop {
        if let Some(status) = child.try_wait().map_err(|cause| Error::io("wait for the command", cause))? {
            return Ok(status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1) as u8);
        }
        // An interactive client goes on after Ctrl-C, but its server is stopping.
        shutdown::check().inspect_err(|_| crate::transform::dbt::stop(&mut child))?;
        std::thread::sleep(POLL);
    }
}
