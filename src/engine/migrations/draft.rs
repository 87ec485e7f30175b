//! `medalist migrate --new`: writing the next script from a pipeline's columns.

use jiff::Timestamp;

use super::{Change, MigrationSummary, find, note, target};
use crate::{
    commands::plan,
    domain::{Error, Ident, Result, naming::METADATA},
    engine::{Job, Summary, place},
    migrate::Draft,
    project::{Client, Pipeline},
};

/// Writes a script for each chosen pipeline whose table lacks something.
pub fn write_new(job: &Job<'_>, summary: &mut Summary) {
    let foreign = job.project.foreign_databases();
    for (client, pipeline) in &job.pipelines {
        let Some(mut migrations) = note(client, find(job.project, client, &foreign), summary) else { continue };
        let written = columns(job, client, pipeline).and_then(|columns| {
            let script =
                migrations.write_next(&Draft { table: &pipeline.table, columns: &columns }, &target(job, client)?)?;
            Ok(script.map(|script| MigrationSummary::new(client, script, Change::Written)))
        });
        match written {
            Ok(written) => summary.migrations.extend(written),
            Err(error) => summary.fail(error.of(place(client, pipeline))),
        }
    }
}

/// The columns of the batch's stage, else of its files or sample on this machine, else of the last batch loaded.
fn columns(job: &Job<'_>, client: &Client, pipeline: &Pipeline) -> Result<Vec<Ident>> {
    let lakes = job.lakes()?;
    let folder = lakes.folder(client, pipeline);
    let staged = |batch| folder.staged(batch).newest().map(|found| found.filter(|stage| !stage.columns.is_empty()));
    let batch = job.batch_of(pipeline, Timestamp::now())?;
    if !job.request.sample
        && let Some(manifest) = staged(&batch)?
    {
        return Ok(manifest.header());
    }
    let request = job.extract_request(pipeline, &batch)?;
    let (files, columns) = plan::columns(pipeline, job.source_of(client, pipeline)?, &request)?;
    if !files.is_empty() && !columns.is_empty() {
        return Ok(columns.into_iter().map(|column| column.name).chain(METADATA.map(Ident::exact)).collect());
    }
    let last = if job.request.batch.is_none() { folder.latest_receipt()? } else { None };
    let manifest = last.as_ref().map_or(Ok(None), |receipt| staged(&receipt.batch_id))?;
    manifest.map(|manifest| manifest.header()).ok_or_else(|| {
        Error::config(format!("batch {batch} has no stage, local file or sample to take columns from"))
            .with_remedy("run `medalist extract` and `medalist stage` first, or choose a batch with --batch-id")
    })
}
