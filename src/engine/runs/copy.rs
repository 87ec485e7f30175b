//! Copying records from the lake to OPS.RUNS.

use jiff::Timestamp;

use crate::{
    domain::{ErrorKind, Result},
    engine::Site,
    lake::runs::{Ending, Queued, Run, RunLog, State, Work},
    project::Client,
    target::ops::runs::Runs,
};

/// What one run copies, so that a long backlog never holds one up.
const MOST_AT_ONCE: usize = 200;
const MOST_QUEUED: usize = 5000;

pub fn queue(state: &mut State, record_ids: impl IntoIterator<Item = String>) {
    Queued::add(&mut state.uncopied, record_ids, MOST_QUEUED);
}

pub fn take(state: &mut State) -> Vec<String> {
    Queued::take(&mut state.uncopied, MOST_AT_ONCE, Timestamp::now())
}

/// Only a run that has used the warehouse copies: no other may wake it, or try a sign-in that has just failed.
pub fn is_due(site: &Site<'_>, client: &Client, run: &Run, has_read_ledger: bool) -> bool {
    let is_piped = |name: &str| {
        client
            .pipelines
            .iter()
            .chain(&client.families)
            .any(|it| site.pipe_wait(it).is_some() && name.split('.').next() == Some(it.name.family()))
    };
    let got_an_answer = run.tasks.iter().any(|task| {
        !(matches!(task.kind, Work::Load) && is_piped(&task.name))
            && matches!(task.kind, Work::Load | Work::Model | Work::Test | Work::Migrate)
            && !matches!(task.status, Ending::Skipped | Ending::NoData)
            && task.error.as_ref().is_none_or(|error| error.is(ErrorKind::Refused) || error.is(ErrorKind::Other))
    });
    site.capabilities().has_runs_table
        && (has_read_ledger || got_an_answer)
        && run.status != Ending::Stopped
        && run.command != "extract"
}

/// Copies the records that were taken, of which `own` is at hand, and gives back what it could not.
pub fn copy(site: &Site<'_>, client: &Client, own: &Run, taken: &[String]) -> Result<()> {
    let log = site.run_log(client)?;
    let copied = insert(site, client, log, own, taken);
    // A new table, as after a lost warehouse, is owed the earlier records too.
    let earlier = if copied == Ok(true) { log.newest(MOST_QUEUED, false)? } else { Vec::new() };
    log.change_state(|state| {
        queue(state, earlier.iter().rev().map(|entry| RunLog::id_of(entry).to_owned()));
        Queued::give_back(&mut state.uncopied, taken, copied.is_ok());
    })?;
    copied.map(drop)
}

fn insert(site: &Site<'_>, client: &Client, log: RunLog<'_>, own: &Run, taken: &[String]) -> Result<bool> {
    let find = |id: &String| if *id == own.record_id { Some(Ok(own.clone())) } else { log.find(id).transpose() };
    let runs: Vec<Run> = taken.iter().filter_map(find).collect::<Result<_>>()?;
    let mut login = client.login(site.run)?;
    // It reads no pipeline's table, so any session that a load has left will do.
    login.tag.pipeline = Some("_runs".to_owned());
    Runs::of(&client.database).add(&mut *site.sql.connect(&login)?, &runs)
}
