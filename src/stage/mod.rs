//! The stage step: turns a batch's ingest files into compressed CSV parts with the six metadata columns.
//!
//! Every part starts with the batch's columns, yet a JSON key may first appear in the last record. So the columns are
//! guessed from the start of each file. A pass that meets another one stops writing and reads on to learn them all,
//! and a second pass writes a fresh attempt.

mod encode;
mod feed;
mod hide;
mod parts;
mod pass;
mod record_hash;
mod rejects;
mod settings;
#[cfg(test)]
mod tests;
mod worker;

use std::{io::Read, iter::successors};

use jiff::Timestamp;
pub use settings::Settings;
use tracing::{info, warn};

use self::pass::Outcome;
use crate::{
    domain::{AttemptId, BatchId, Result, RunId, to_microsecond, wording::count},
    format::{
        changed_meanwhile,
        columns::{Columns, Survey},
        read,
        unpack::{self, Label},
    },
    lake::{
        Attempt, PipelineFolder,
        manifest::{FORMAT_VERSION, IngestManifest, Reading, StageManifest, StagedColumn},
    },
    runtime::activity::Meter,
};

/// The third is for a key that the second left out as a mere null for an object, and then met with a value.
const MOST_PASSES: usize = 3;

/// What stays the same through one staging.
struct Staging<'a> {
    ingest: &'a IngestManifest,
    ingest_attempt: Attempt<'a>,
    /// The tables in each ingest file.
    members: &'a [Vec<Label>],
    run: &'a RunId,
    staged_at: Timestamp,
    settings: &'a Settings,
}

/// Stages a delivery as a new attempt. Nothing is published unless every row is accounted for.
pub fn stage(
    folder: PipelineFolder<'_>,
    ingest: &IngestManifest,
    run: &RunId,
    settings: &Settings,
) -> Result<StageManifest> {
    stage_as(folder, ingest, (run, to_microsecond(Timestamp::now())), settings)
}

/// Stages a delivery that has loaded before, with the run and time that its rows had then.
pub fn restage(
    folder: PipelineFolder<'_>,
    ingest: &IngestManifest,
    stamp: (&RunId, Timestamp),
    settings: &Settings,
) -> Result<StageManifest> {
    // A column that silver has come to need since is no fault of an old delivery's.
    stage_as(folder, ingest, stamp, &Settings { required_columns: Vec::new(), ..settings.clone() })
}

fn next_attempts(folder: PipelineFolder<'_>, batch: &BatchId) -> Result<Vec<AttemptId>> {
    let first = AttemptId::after(folder.staged(batch).newest()?.as_ref().map(|newest| &newest.attempt));
    Ok(successors(Some(first), |id| Some(AttemptId::after(Some(id)))).take(MOST_PASSES).collect())
}

fn stage_as(
    folder: PipelineFolder<'_>,
    ingest: &IngestManifest,
    (run, staged_at): (&RunId, Timestamp),
    settings: &Settings,
) -> Result<StageManifest> {
    let (ingest_attempt, staged) =
        (folder.ingested(&ingest.batch_id).attempt(&ingest.attempt), folder.staged(&ingest.batch_id));
    let mut survey = Survey::new(&settings.reader);
    let mut members = Vec::new();
    for file in &ingest.files {
        members.push(survey_file(
            ingest_attempt.open(&file.stored)?,
            &file.origin,
            &file.reading,
            settings,
            &mut survey,
        )?);
    }
    let staging = Staging { ingest, ingest_attempt, members: &members, run, staged_at, settings };
    for attempt in next_attempts(folder, &ingest.batch_id)? {
        Meter::current().restart(ingest.files.iter().map(|file| file.stored.size).sum());
        let Some(outcome) = pass::run(&staging, &staged.attempt(&attempt), &mut survey)? else {
            info!("a column first appears late in the batch, so staging starts over with all of them");
            continue;
        };
        let manifest = staging.manifest(attempt, outcome);
        staged.publish(&manifest)?;
        if manifest.rows.read > 0 {
            survey.warn_of_unused_renames();
            settings.hidden.warn_of_unused(&survey.columns().staged);
        }
        return Ok(manifest);
    }
    Err(changed_meanwhile())
}

/// The columns that the starts of these named files promise.
pub fn preview_columns(
    files: impl Iterator<Item = Result<(String, Reading, impl Read + Send + 'static)>>,
    settings: &Settings,
) -> Result<Vec<StagedColumn>> {
    let mut survey = Survey::new(&settings.reader);
    for file in files {
        let (origin, reading, source) = file?;
        survey_file(Box::new(source), &origin, &reading, settings, &mut survey)?;
    }
    Ok(settings.hidden.kept(&survey.columns().staged))
}

/// Adds the first names of each table in a file to `survey`, and says which tables those are.
fn survey_file(
    source: Box<dyn Read + Send>,
    origin: &str,
    reading: &Reading,
    settings: &Settings,
    survey: &mut Survey,
) -> Result<Vec<Label>> {
    let check_required = |columns: &Columns| settings.check_required(columns);
    let mut labels = Vec::new();
    for member in unpack::members(source, origin, reading, &settings.reader) {
        let unpack::Member { label, source } = member?;
        read::survey_start(source, &label.origin, &label.reading, &settings.reader, &check_required, survey)?;
        labels.push(label);
    }
    Ok(labels)
}

impl Staging<'_> {
    fn manifest(&self, attempt: AttemptId, outcome: Outcome) -> StageManifest {
        outcome.files.iter().for_each(read::log);
        if let Some(first) = &outcome.first_padded {
            warn!("{} had too few fields and got NULLs; the first is {first}", count(outcome.rows.padded, "row"));
        }
        StageManifest {
            format_version: FORMAT_VERSION,
            batch_id: self.ingest.batch_id.clone(),
            attempt,
            ingest_attempt: self.ingest.attempt.clone(),
            run_id: self.run.clone(),
            staged_at: self.staged_at,
            window: self.ingest.window,
            batch_order: self.ingest.batch_order,
            rows: outcome.rows,
            content_digest: outcome.digest.to_string(),
            columns: outcome.columns,
            compression: self.settings.compression,
            parts: outcome.parts,
            rejects: outcome.rejects,
            files: outcome.files,
        }
    }
}
