//! The test batch, on its way through the same extract, stage and load as any other.

use std::io::Write;

use serde_json::{Value, json};

use super::{Finding, Scratch, casts, values};
use crate::{
    config::{Fields, Node, Problems},
    domain::{BatchId, Error, Result, wording::count},
    lake::{Attempt, PipelineFolder, manifest::IngestFile},
    load,
    source::{self, Source},
    stage,
};

/// JSON Lines, because CSV input cannot tell the empty string from NULL.
const FILE: &str = "doctor.jsonl";

struct TestRows;

impl Source for TestRows {
    fn origin(&self, _: &source::Request<'_>) -> Result<String> {
        Ok("doctor's own rows".to_owned())
    }

    fn shows_only_present(&self, _: &source::Request<'_>) -> Result<bool> {
        Ok(false)
    }

    fn fetch(&self, _: &source::Request<'_>, into: &Attempt<'_>) -> Result<Vec<IngestFile>> {
        let lines: String = values::records().chain(casts::records()).map(|record| format!("{record}\n")).collect();
        let mut file = into.create(FILE)?;
        file.write_all(lines.as_bytes()).map_err(|cause| Error::io(format_args!("write {}", into.url(FILE)), cause))?;
        Ok(vec![IngestFile::plain(file.finish()?, FILE)])
    }
}

pub fn id() -> Result<BatchId> {
    "doctor".parse().map_err(Error::other)
}

pub fn stage(scratch: &Scratch<'_>, folder: PipelineFolder<'_>) -> Result<Finding> {
    let (batch, run, project) = (&id()?, scratch.job.run, scratch.job.project);
    let request = source::Request {
        batch,
        window: None,
        timezone: jiff::tz::TimeZone::UTC,
        run,
        is_sample: false,
        project_root: &project.root,
        s3: &project.environment.s3,
        azure: &project.environment.azure,
    };
    source::extract(folder, &TestRows, &request, &source::Memory::default())?;
    let manifest = stage::stage(folder, batch, run, &stage::Settings::default())?;
    Ok(Finding::Sound(format!("staged {}", count(manifest.rows.staged, "row"))))
}

pub fn load(scratch: &Scratch<'_>, folder: PipelineFolder<'_>) -> Result<Finding> {
    let request = load::Request {
        folder,
        batch: &id()?,
        run: scratch.job.run,
        table: &scratch.bronze,
        settings: &settings(&json!({}), |fields| Some(load::Settings::read(fields, false)))?,
        readers: &[],
        replay: None,
        force: false,
    };
    let rows = load::load(scratch.job.warehouse(), &scratch.login()?, &request)?.entry.rows_loaded;
    let how = if scratch.is_embedded() { "with no external stage" } else { "by COPY from the external stage" };
    Ok(Finding::Sound(format!("loaded {} {how}", count(rows, "row"))))
}

/// Reads `config` as if a pipeline had it.
pub fn settings<T>(config: &Value, read: impl FnOnce(&mut Fields<'_>) -> Option<T>) -> Result<T> {
    let (node, problems) = (Node::parse("doctor", &config.to_string())?, Problems::default());
    let settings = Fields::read(&node, &problems, |fields| read(fields));
    super::checklist::all_clear(problems.into_vec())?;
    settings.ok_or_else(|| Error::other("doctor's own settings cannot be read"))
}
