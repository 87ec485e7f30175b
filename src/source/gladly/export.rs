//! Choosing the export jobs whose periods cover a span, and reading one file of each.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;

use crate::{
    domain::{Error, Result, wording},
    lake::manifest::{Reading, ReplyFormat},
    source::{
        api::{Pages, Span, count_lines},
        http::{Api, Call, Reply},
    },
};

const LIFETIME_DAYS: i64 = 14;
const LIFETIME: SignedDuration = SignedDuration::from_hours(LIFETIME_DAYS * 24);
/// A period may end on the next one's start, or on the last second before it.
const SEAM: SignedDuration = SignedDuration::from_secs(1);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Job {
    id: String,
    updated_at: Option<Timestamp>,
    files: Option<Vec<String>>,
    #[serde(rename = "parameters")]
    period: Period,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Period {
    start_at: Timestamp,
    end_at: Timestamp,
}

impl Job {
    fn files(&self) -> impl Iterator<Item = &str> {
        self.files.iter().flatten().map(String::as_str)
    }
}

pub fn fetch(api: &mut Api, file: &str, span: &Span, pages: &mut Pages<'_>) -> Result<()> {
    let jobs = completed_jobs(api)?;
    let with_file: Vec<&Job> = jobs.iter().filter(|job| job.files().any(|name| name == file)).collect();
    let names: BTreeSet<&str> = jobs.iter().flat_map(Job::files).collect();
    if with_file.is_empty() && !names.is_empty() {
        let error = Error::config(format!("`export`: no export job has a file `{file}`"));
        return Err(error.with_remedy(wording::suggestion(file, names)));
    }
    for job in cover(&with_file, span).map_err(|gap| uncovered(file, gap))? {
        let Period { start_at, end_at } = job.period;
        if is_before(start_at, span.start) || is_before(span.end, end_at) {
            tracing::warn!("job {} exported {start_at} up to {end_at}, so another batch holds its rows too", job.id);
        }
        let call = Call::get(api.url(&["export", "jobs", &job.id, "files", file]));
        let (reply, rows) = api.send_checked(&call, count_records)?;
        pages.keep(&reply, Reading { format: Some(ReplyFormat::JsonLines), rows: Some(rows), ..Reading::default() })?;
    }
    Ok(())
}

/// All of them, because the listing's times filter on when a job last changed and not on what it exported.
fn completed_jobs(api: &mut Api) -> Result<Vec<Job>> {
    let now = Timestamp::now();
    let ago = |length| now.checked_sub(length).unwrap_or(now).strftime("%Y-%m-%dT%H:%M:%SZ").to_string();
    // Gladly refuses a time beyond either limit by its own clock, and retries make the request older.
    let call = Call::get(api.url(&["export", "jobs"]))
        .param("status", "COMPLETED")
        .param("startAt", ago(LIFETIME - SignedDuration::from_mins(15)))
        .param("endAt", ago(SignedDuration::from_secs(10)));
    Ok(api.send_checked(&call, Reply::json)?.1)
}

/// The fewest jobs that cover `span`, the later of two that exported the same period. Or else the first gap's start.
fn cover<'a>(jobs: &[&'a Job], span: &Span) -> Result<Vec<&'a Job>, Timestamp> {
    let (mut chosen, mut reached) = (Vec::new(), span.start);
    while is_before(reached, span.end) {
        let goes_on = |job: &&Job| !is_before(reached, job.period.start_at) && is_before(reached, job.period.end_at);
        let job = jobs.iter().copied().filter(goes_on).max_by_key(|job| (job.period.end_at, job.updated_at));
        let job = job.ok_or(reached)?;
        reached = job.period.end_at;
        chosen.push(job);
    }
    Ok(chosen)
}

fn is_before(earlier: Timestamp, later: Timestamp) -> bool {
    later.duration_since(earlier) > SEAM
}

fn uncovered(file: &str, gap: Timestamp) -> Error {
    let message = format!("no completed export job has {file} for the time from {gap}");
    if Timestamp::now().duration_since(gap) > LIFETIME {
        return Error::config(format!("{message}: Gladly keeps its jobs for only {LIFETIME_DAYS} days"))
            .with_remedy("use a later batch or a shorter `lookback`, or ask Gladly to export that time again");
    }
    Error::no_data(format!("{message} yet")).with_remedy("run again once Gladly has exported it, or set a `lag`")
}

fn count_records(reply: &Reply) -> Result<u64> {
    let start = reply.excerpt();
    if !start.is_empty() && !start.starts_with('{') {
        return Err(Error::transient(format!("Gladly sent a success that is not JSON Lines: {start}")));
    }
    count_lines(reply)
}
