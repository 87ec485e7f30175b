//! `medalist doctor`: each client's checks, as a list.

use super::{Failure, print, table::printable};
use crate::{
    commands::doctor::{self, Check},
    domain::{Error, Subject},
    engine::{Job, Status, Summary},
    runtime::shutdown,
};

pub fn run(job: &Job<'_>, json: bool, summary: &mut Summary) -> Result<(), Failure> {
    for client in &job.clients {
        let checks = doctor::examine(job, client);
        for check in &checks {
            let Some(error) = check.error.clone() else { continue };
            // The list gives cause and remedy, and a terminal should not show them twice.
            let error = if json { error } else { Error::new(error.kind(), "failed") };
            summary.fail(error.of(Subject::client(&client.name).and("check", format_args!("`{}`", check.check))));
        }
        if !json {
            print(&format!("\nClient {}\n{}", client.name, list(&checks)))?;
        }
        summary.checks.extend(checks);
        shutdown::check()?;
    }
    Ok(())
}

fn list(checks: &[Check]) -> String {
    let width = checks.iter().map(|check| check.check.len()).max().unwrap_or(0);
    let entry = |Check { check, status, detail, remedy, .. }: &Check| match status {
        Status::Ok | Status::Warned => format!("  ok       {check:width$}  {}\n", printable(detail)),
        Status::Skipped => format!("  skipped  {check:width$}  {}\n", printable(detail)),
        Status::Failed | Status::NoData => {
            let lines = detail.lines().map(str::to_owned).chain(remedy.iter().map(|remedy| format!("fix: {remedy}")));
            let lines: String = lines.map(|line| format!("             {}\n", printable(&line))).collect();
            format!("  FAILED   {check}\n{lines}")
        }
    };
    checks.iter().map(entry).collect()
}
