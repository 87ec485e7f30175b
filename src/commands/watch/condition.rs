//! Asking a SQL query or a program whether a batch is ready.

use std::{
    process::{Command, Stdio},
    time::Duration,
};

use crate::{
    config::Lazy,
    domain::{BatchId, Error, Result},
    engine::Site,
    project::{Client, Pipeline},
    runtime::{
        activity::relay::{self, Relay},
        block_on,
    },
};

/// A batch id has no character that could end a SQL string, so it is pasted as it is.
pub fn query_holds(site: &Site<'_>, client: &Client, sql: &Lazy<String>, batch: &BatchId) -> Result<bool> {
    let query = sql.get()?.replace("{batch_id}", batch.as_str());
    let rows = site.in_session(client, |session| session.execute(&query))?;
    match rows.rows.first().and_then(|row| row.first()?.as_deref()) {
        None | Some("false") => Ok(false),
        Some("true") => Ok(true),
        Some(other) => other.parse().map(|number: f64| number != 0.0).map_err(|_| {
            let error = sql.place().error("the first cell of `sql` is neither a boolean nor a number");
            error.with_remedy("write it as `SELECT COUNT(*) > 0 FROM …`")
        }),
    }
}

pub fn command_succeeds(
    site: &Site<'_>,
    (client, pipeline): (&Client, &Pipeline),
    words: &[Lazy<String>],
    timeout: Duration,
    batch: &BatchId,
) -> Result<bool> {
    let Some((program, arguments)) = words.split_first() else { return Ok(false) };
    let mut command = Command::new(program.get()?);
    for argument in arguments {
        command.arg(argument.get()?.replace("{batch_id}", batch.as_str()));
    }
    command.current_dir(&site.project.root).stdin(Stdio::null()).stdout(Stdio::null()).stderr(relay::output());
    command.env("MEDALIST_CLIENT", client.name.as_str()).env("MEDALIST_PIPELINE", pipeline.name.as_str());
    command.env("MEDALIST_BATCH_ID", batch.as_str()).env("MEDALIST_ENV", site.project.environment.name.as_str());
    let name = program.as_written();
    let mut child =
        command.spawn().map_err(|cause| program.place().error(format!("cannot start `{name}`: {cause}")))?;
    let _relay = Relay::of(&mut child, name);
    let exit = async {
        loop {
            match child.try_wait() {
                Ok(None) => tokio::time::sleep(Duration::from_millis(20)).await,
                Ok(Some(status)) => return Ok(status.success()),
                Err(cause) => return Err(Error::io(format_args!("wait for `{name}`"), cause)),
            }
        }
    };
    let too_slow = || Error::transient(format!("`{name}` did not finish in {} s", timeout.as_secs()));
    let outcome = block_on(async { tokio::time::timeout(timeout, exit).await.map_err(|_| too_slow())? });
    if outcome.is_err() {
        let _ = child.kill().and_then(|()| child.wait());
    }
    outcome
}
