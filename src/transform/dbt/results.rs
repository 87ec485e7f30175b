//! What dbt's exit status and `run_results.json` mean for ours.

use std::{fs, path::Path, process::ExitStatus};

use serde::Deserialize;

use crate::domain::{Error, Result, wording};

const SHOWN: usize = 5;

#[derive(Deserialize)]
struct RunResults {
    results: Vec<NodeResult>,
}

#[derive(Deserialize)]
struct NodeResult {
    unique_id: String,
    status: String,
}

/// Gives how many nodes a successful dbt ran, if it left results.
pub fn judge(status: ExitStatus, file: &Path) -> Result<Option<usize>> {
    let results = fs::read(file).ok().and_then(|bytes| serde_json::from_slice::<RunResults>(&bytes).ok());
    if status.success() {
        return Ok(results.map(|run| run.results.len()));
    }
    let results = results.map(|run| run.results).unwrap_or_default();
    let is_harmless = |node: &&NodeResult| ["success", "pass", "warn", "skipped", "no-op"].contains(&&*node.status);
    let failed: Vec<&NodeResult> = results.iter().filter(|node| !is_harmless(node)).collect();
    let names = wording::first_few(failed.iter().map(|node| &node.unique_id), SHOWN);
    // A test that could not run has the status `error`.
    let only_data = failed.iter().all(|node| node.status == "fail" && node.unique_id.starts_with("test."));
    let error = match failed[..] {
        [] => Error::other(format!("dbt failed ({status})")),
        _ if only_data && status.code() == Some(1) => Error::refused(format!("dbt's data tests failed: {names}")),
        _ => Error::other(format!("dbt failed ({status}) at {names}")),
    };
    Err(error.with_remedy("see dbt's output above"))
}
