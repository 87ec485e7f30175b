//! `medalist migrate --new`: writing the next script from a pipeline's columns.

use jiff::Timestamp;

use crate::{
    commands::plan,
    domain::{Error, Ident, Result, naming::METADATA},
    engine::{
        Engine, Summary,
        migrations::{Change, MigrationSummary, find, note, target},
        place,
    },
    migrate::Draft,
    project::{Client, Pipeline},
    source::Request,
};

/// Writes a script for each chosen pipeline whose table lacks something.
pub fn write_new(engine: Engine<'_>, summary: &mut Summary) {
    let foreign = engine.site.project.foreign_databases();
    for (client, pipeline) in &engine.scope.pipelines {
        let Some(mut migrations) = note(client, find(engine.site.project, client, &foreign), summary) else { continue };
        let written = columns(engine, client, pipeline).and_then(|columns| {
            let script = migrations
                .write_next(&Draft { table: &pipeline.table, columns: &columns }, &target(engine.site, client)?)?;
            Ok(script.map(|script| MigrationSummary::new(client, script, Change::Written)))
        });
        match written {
            Ok(written) => summary.migrations.extend(written),
            Err(error) => summary.fail(error.of(place(client, pipeline))),
        }
    }
}

/// The columns of the batch's stage, else of its files or sample on this machine, else of the last batch loaded.
fn columns(engine: Engine<'_>, client: &Client, pipeline: &Pipeline) -> Result<Vec<Ident>> {
    let (feed, options) = (engine.site.feed(client, pipeline)?, engine.options);
    let staged =
        |batch: &_| feed.folder.staged(batch).newest().map(|found| found.filter(|stage| !stage.columns.is_empty()));
    let batch = options.batch_of(pipeline, Timestamp::now())?;
    if !options.sample
        && let Some(manifest) = staged(&batch)?
    {
        return Ok(manifest.header());
    }
    let request = Request { is_sample: options.sample, ..feed.request(&batch)? };
    let (files, columns) = plan::columns(pipeline, pipeline.source_or_sample(options.sample)?, &request)?;
    if !files.is_empty() && !columns.is_empty() {
        return Ok(columns.into_iter().map(|column| column.name).chain(METADATA.map(Ident::exact)).collect());
    }
    let last = if options.batch.is_none() { feed.glimpse(None)?.latest().cloned() } else { None };
    let manifest = last.as_ref().map_or(Ok(None), |last| staged(last.batch()))?;
    manifest.map(|manifest| manifest.header()).ok_or_else(|| {
        Error::config(format!("batch {batch} has no stage, local file or sample to take columns from"))
            .with_remedy("run `medalist extract` and `medalist stage` first, or choose a batch with --batch-id")
    })
}
