//! A query as a Bulk API 2.0 job: create it, wait, read its results, and remove it.

use std::time::{Duration, Instant};

use reqwest::Method;
use serde::Deserialize;
use serde_json::json;

use super::org::Org;
use crate::{
    domain::{Error, Result},
    lake::manifest::{Reading, ReplyFormat},
    runtime::sleep,
    source::{
        api::{Cursors, Pages, count_csv},
        http::{Call, Reply},
    },
};

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(15);
/// A page that is cut off is fetched again whole, so it should not be huge.
const PAGE_ROWS: &str = "100000";

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Job {
    id: String,
    state: String,
    error_message: Option<String>,
    number_records_processed: Option<u64>,
}

pub fn read(org: &mut Org, operation: &str, query: &str, timeout: Duration, pages: &mut Pages<'_>) -> Result<()> {
    let order = json!({
        "operation": operation, "query": query, "contentType": "CSV", "columnDelimiter": "COMMA", "lineEnding": "LF",
    });
    let (_, mut job) =
        org.api.send_checked(&Call::post_json(org.url(&["jobs", "query"]), &order), Reply::json::<Job>)?;
    let outcome = job.wait(org, timeout).and_then(|()| job.download(org, pages));
    if let Err(error) = job.remove(org) {
        tracing::warn!("Bulk job {} is left in Salesforce: {}", job.id, error.message());
    }
    outcome.map_err(|error| error.within(format!("Bulk job {}", job.id)))
}

impl Job {
    fn has_ended(&self) -> bool {
        matches!(self.state.as_str(), "JobComplete" | "Failed" | "Aborted")
    }

    fn wait(&mut self, org: &mut Org, timeout: Duration) -> Result<()> {
        let (started, mut pause) = (Instant::now(), FIRST_PAUSE);
        let poll = Call::get(org.url(&["jobs", "query", &self.id]));
        loop {
            *self = org.api.send_checked(&poll, Reply::json::<Self>)?.1;
            if self.has_ended() {
                break;
            }
            if started.elapsed() >= timeout {
                return Err(Error::transient(format!("it is still {} after {} s", self.state, timeout.as_secs()))
                    .with_remedy("run again, or raise `job_timeout`"));
            }
            sleep(pause)?;
            pause = (pause * 2).min(LONGEST_PAUSE);
        }
        let reason = self.error_message.as_deref().unwrap_or("Salesforce gave no reason");
        match self.state.as_str() {
            "JobComplete" => Ok(()),
            "Aborted" => Err(Error::transient("it was aborted in Salesforce").with_remedy("run again")),
            _ if reason.contains("QUERY_TIMEOUT") => {
                Err(Error::transient(format!("it failed: {reason}")).with_remedy("shorten the pipeline's `every`"))
            }
            _ => Err(Error::other(format!("it failed: {reason}")).with_remedy("check the query, or set `api: rest`")),
        }
    }

    fn download(&self, org: &mut Org, pages: &mut Pages<'_>) -> Result<()> {
        let url = org.url(&["jobs", "query", &self.id, "results"]);
        let mut call = Call::get(url).param("maxRecords", PAGE_ROWS).header("Accept", "text/csv");
        let mut cursors = Cursors::default();
        loop {
            // Each page is a file of its own, since each repeats the header.
            let (reply, rows) = org.api.send_checked(&call, count_rows)?;
            pages.keep(&reply, Reading { format: Some(ReplyFormat::Csv), rows: Some(rows), ..Reading::default() })?;
            let Some(locator) = reply.header("Sforce-Locator").filter(|text| !matches!(*text, "null" | "")) else {
                return Pages::check_total(pages.rows(), self.number_records_processed);
            };
            cursors.follow(locator)?;
            call = call.param("locator", locator);
        }
    }

    /// A job must have ended before it can be deleted.
    fn remove(&self, org: &mut Org) -> Result<()> {
        let url = org.url(&["jobs", "query", &self.id]);
        if !self.has_ended() {
            let abort = Call::post_json(url.clone(), &json!({"state": "Aborted"}));
            org.api.clean_up(&Call { method: Method::PATCH, ..abort })?;
        }
        org.api.clean_up(&Call::new(Method::DELETE, url))
    }
}

fn count_rows(reply: &Reply) -> Result<u64> {
    if reply.header("Content-Type").is_some_and(|media| media.contains("html") || media.contains("json")) {
        return Err(Error::refused(format!("the results are not CSV; they start: {}", reply.excerpt())));
    }
    let (_, rows) = count_csv(reply)?;
    match reply.header("Sforce-NumberOfRecords").and_then(|stated| stated.parse::<u64>().ok()) {
        Some(stated) if stated != rows => {
            Err(Error::transient(format!("the page states {stated} rows, but has {rows}")))
        }
        _ => Ok(rows),
    }
}
