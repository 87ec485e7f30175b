//! The test batch, on its way through the same extract, stage and load as any other.

use std::io::Write;

use serde_json::{Value, json};

use super::{Finding, Scratch, casts, values};
use crate::{
    config::{Fields, Node, Problems},
    domain::{BatchId, Error, Result, wording::count},
    history::{History, SourceKind},
    lake::{Attempt, PipelineFolder, Receipts, manifest::IngestFile},
    load::{self, Admission, Loader, Offer},
    source::{self, Source},
    stage,
    target::SqlTarget,
};

/// JSON Lines, because CSV input cannot tell the empty string from NULL.
const FILE: &str = "doctor.jsonl";

struct TestRows;

impl Source for TestRows {
    fn origin(&self, _: &source::Request<'_>) -> Result<String> {
        Ok("doctor's own rows".to_owned())
    }

    fn kind(&self, _: &source::Request<'_>) -> Result<SourceKind> {
        Ok(SourceKind::Windowed)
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
    let (batch, run, project) = (&id()?, scratch.site.run, scratch.site.project);
    let request = source::Request {
        force: false,
        until: &[],
        reader: String::new(),
        batch,
        window: None,
        timezone: jiff::tz::TimeZone::UTC,
        run,
        is_sample: false,
        only_files: None,
        project_root: &project.root,
        s3: &project.environment.s3,
        azure: &project.environment.azure,
        hdfs: &project.environment.hdfs,
        ingest: project,
    };
    let ingest = source::extract(folder, &TestRows, &request, &History::default())?.manifest;
    let manifest = stage::stage(folder, &ingest, run, &stage::Settings::default())?;
    Ok(Finding::Sound(format!("staged {}", count(manifest.rows.staged, "row"))))
}

pub fn load(scratch: &Scratch<'_>, folder: PipelineFolder<'_>) -> Result<Finding> {
    let (batch, table, site) = (&id()?, &scratch.bronze, scratch.site);
    let settings = settings(&json!({}), |fields| Some(load::Settings::read(fields, false)))?;
    let mut loader = Loader {
        target: Box::new(SqlTarget::new(&*site.sql, scratch.login()?, table, &site.histories)),
        table,
        children: Vec::new(),
        receipts: Some(Receipts { folder, table: &table.table }),
        run: site.run,
        policy: settings.policy(table),
        on_drift: settings.schema_drift,
        has_migrations: site.capabilities().has_migrations,
        allows_typed_columns: false,
        history: History::default(),
        piping: Default::default(),
    };
    let stage = &folder.staged(batch).newest()?.ok_or_else(|| Error::other("the test batch's stage is gone"))?;
    let rows =
        loader.load(Offer { folder, ingest: &folder.extracted(batch)?, stage }, Admission::Guarded(&[]))?.rows_loaded;
    let how = match site.capabilities().reads_external_stage {
        true if site.project.environment.uploads_parts() => "by PUT and COPY from an internal stage",
        true => "by COPY from the external stage",
        false => "with no external stage",
    };
    Ok(Finding::Sound(format!("loaded {} {how}", count(rows, "row"))))
}

/// Reads `config` as if a pipeline had it.
pub fn settings<T>(config: &Value, read: impl FnOnce(&mut Fields<'_>) -> Option<T>) -> Result<T> {
    let (node, problems) = (Node::parse("doctor", &config.to_string())?, Problems::default());
    let settings = Fields::read(&node, &problems, |fields| read(fields));
    super::checklist::all_clear(problems.into_vec())?;
    settings.ok_or_else(|| Error::other("doctor's own settings cannot be read"))
}
