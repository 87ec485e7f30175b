//! What a run would do, worked out with no credentials and no writes.

mod bootstrap;
mod tables;

use std::fs::File;

pub use bootstrap::{Bootstrap, bootstrap};
use jiff::Timestamp;
use serde::Serialize;
pub use tables::with_tables;

use crate::{
    config::secrets::withheld,
    domain::{AttemptId, BatchId, Checksum, Error, Result, Slug, Window, naming::bronze_type},
    engine::{
        Engine,
        dbt::{self, DbtPlan},
        place,
    },
    history::{History, position::Progress},
    lake::manifest::{FORMAT_VERSION, IngestManifest, Part, RowCounts, StageManifest, StagedColumn, StoredFile},
    load::{Admission, Loader, Offer, OnDrift, Piping},
    project::{Client, Pipeline},
    source::{self, Source},
    stage,
    storage::LocalLake,
    target::{Column, Login, Rehearsal, Relation, SqlTarget, StagedBatch},
    transform,
};

/// Stands for the attempt's id, which only a run can choose.
const ATTEMPT: &str = "{attempt}";

#[derive(Serialize)]
pub struct Plan {
    pub pipelines: Vec<PipelinePlan>,
    pub models: Vec<ModelPlan>,
    pub tests: Vec<TestPlan>,
    pub dbt: Vec<DbtPlan>,
}

#[derive(Serialize)]
pub struct TestPlan {
    pub client: Slug,
    pub test: String,
    pub origin: String,
    pub sql: String,
}

#[derive(Serialize)]
pub struct PipelinePlan {
    pub client: Slug,
    pub pipeline: Slug,
    pub batch_id: BatchId,
    pub window: Option<Window>,
    pub source: String,
    pub ingest: String,
    pub stage: String,
    /// For a pipeline that asks for a peek: `peek`, or `full` with the reason.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub staging: Option<String>,
    pub table: String,
    /// The tables that `unnest` may make.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub children: Vec<String>,
    pub strategy: &'static str,
    /// The files that the columns were read from. With none at hand, they are the ones that config names.
    pub columns_from: Vec<String>,
    pub columns: Vec<StagedColumn>,
    /// For one of a source's many tables, what its catalog says.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub catalog: Option<crate::lake::catalog::SourceTable>,
    pub sql: Vec<String>,
}

#[derive(Serialize)]
pub struct ModelPlan {
    pub client: Slug,
    pub table: String,
    pub origin: String,
    pub sql: Vec<String>,
    /// For an incremental table, what a later batch sends; for a model, only as far as finding its rows.
    pub incremental_sql: Vec<String>,
}

/// Rehearses the first run against an empty database.
pub fn plan(engine: Engine<'_>) -> Result<Plan> {
    let Engine { scope, site, .. } = engine;
    let environment = &site.project.environment;
    let stage = environment.snowflake.as_ref().map(|settings| settings.named_stage()).transpose()?;
    let mut rehearsal = Rehearsal::new(stage.flatten(), withheld(|| environment.uploads_parts()));
    let (graph, selection, now) = (scope.graph(), scope.selection()?, Timestamp::now());
    let (mut pipelines, mut batches) = (Vec::new(), Vec::new());
    for (client, pipeline) in scope.pipelines.iter().filter(|(_, pipeline)| !pipeline.is_gone()) {
        let planned = withheld(|| plan_pipeline(engine, client, pipeline, now, &mut rehearsal))
            .map_err(|error| error.of(place(client, pipeline)))?;
        batches.push((&pipeline.table, planned.batch_id.clone()));
        pipelines.push(planned);
    }
    let options = site.build_options();
    let mut models = Vec::new();
    for node in selection.nodes(graph).filter(|node| !node.is_ephemeral()) {
        let batch = batches.iter().find(|(table, _)| node.reads.contains(table)).map(|(_, batch)| batch);
        let (sql, incremental_sql) = transform::rehearse(node, batch, &mut rehearsal, &options)?;
        let (client, table, origin) = (node.client.clone(), node.table.full_label(), node.origin.clone());
        models.push(ModelPlan { client, table, origin, sql, incremental_sql });
    }
    let tests = scope.tests(&selection).into_iter().filter_map(|test| {
        Some(TestPlan {
            client: test.client.clone(),
            test: test.name.clone(),
            origin: test.origin.clone(),
            sql: test.sql()?,
        })
    });
    Ok(Plan { pipelines, models, tests: tests.collect(), dbt: dbt::plan(engine)? })
}

fn plan_pipeline(
    engine: Engine<'_>,
    client: &Client,
    pipeline: &Pipeline,
    now: Timestamp,
    rehearsal: &mut Rehearsal,
) -> Result<PipelinePlan> {
    let (site, is_sample) = (engine.site, engine.options.sample);
    let (environment, batch) = (&site.project.environment, engine.options.batch_of(pipeline, now)?);
    let request = source::Request { is_sample, ..site.project.request(pipeline, &batch, site.run)? };
    let source = pipeline.source_or_sample(is_sample)?;
    let (columns_from, columns) = columns(pipeline, source, &request)?;

    // Only its keys are used.
    let lake = LocalLake::new(site.project.root.clone());
    let folder = client.folder(pipeline, &lake, &lake);
    let (mut manifest, origin) = (one_row_manifest(&request, pipeline, columns, now), source.origin(&request)?);
    let may_peek = pipeline.stage.may_peek(&origin);
    if may_peek == Some(Ok(())) {
        let name = origin.rsplit('/').next().unwrap_or_default();
        let source_file = folder.ingested(&batch).attempt(&manifest.attempt).key(name);
        stage::peek::rehearse(&mut manifest, (origin.clone(), source_file), &pipeline.stage);
    }
    stage::unnest::rehearse(&mut manifest, &pipeline.stage);
    let attempt = folder.staged(&batch).attempt(&manifest.attempt);
    let unnamed = |text: &str| text.replace(manifest.attempt.as_str(), ATTEMPT);
    let ingest = unnamed(&environment.ingest.url(&folder.ingested(&batch).attempt(&manifest.attempt).prefix));
    let stage = unnamed(&environment.stage.url(&attempt.prefix));

    let children = pipeline.children();
    let of_children = children.iter().filter_map(|it| Some((&it.table, manifest.of_child(&it.name)?.header())));
    for (table, header) in [(&pipeline.table, manifest.header())].into_iter().chain(of_children) {
        let columns = header.into_iter().map(|name| Column { data_type: bronze_type(&name).to_owned(), name });
        rehearsal.expect(table, Relation { is_view: false, columns: columns.collect() });
    }
    let login = Login::new(client.database.clone(), Some(&client.name), site.run);
    let mut loader = Loader {
        target: Box::new(SqlTarget::new(&*rehearsal, login, &pipeline.table, &site.histories)),
        table: &pipeline.table,
        children: children.clone(),
        receipts: None,
        run: site.run,
        policy: pipeline.load.policy(&pipeline.table),
        // The table is made here even where a migration would make it.
        on_drift: OnDrift::Add,
        has_migrations: site.capabilities().has_migrations,
        allows_typed_columns: false,
        history: History::default(),
        piping: Piping::waiting_for(site.pipe_wait(pipeline)),
    };
    let ingested = IngestManifest {
        format_version: FORMAT_VERSION,
        batch_id: batch.clone(),
        attempt: manifest.ingest_attempt.clone(),
        run_id: site.run.clone(),
        sample: false,
        extracted_at: now,
        window: request.window,
        batch_order: manifest.batch_order,
        ranks_at: None,
        handling: Default::default(),
        files: Vec::new(),
        position: source.cursor().is_some().then(|| loader.history.cursor().position(now, Progress::Files(Vec::new()))),
    };
    loader.target.count(&StagedBatch { attempt, manifest: &manifest }, &stage::peek::scrutiny(&pipeline.stage))?;
    loader.load(Offer { folder, ingest: &ingested, stage: &manifest }, Admission::Guarded(&[]))?;
    let statements = rehearsal.take_statements().into_iter().filter(|_| site.capabilities().holds_bronze);
    Ok(PipelinePlan {
        client: client.name.clone(),
        pipeline: pipeline.name.clone(),
        window: request.window,
        source: origin,
        ingest,
        stage,
        staging: may_peek.map(|may| may.map_or_else(|why| format!("full, since {why}"), |()| "peek".to_owned())),
        table: pipeline.table.full_label(),
        children: children.iter().map(|child| child.table.full_label()).collect(),
        strategy: pipeline.load.strategy.as_str(),
        columns_from,
        catalog: pipeline.member.clone(),
        sql: statements.map(|statement| unnamed(&statement)).collect(),
        columns: manifest.columns,
        batch_id: batch,
    })
}

/// The columns of the batch's own files if they are on this machine, else of the sample, else those in config.
pub fn columns(
    pipeline: &Pipeline,
    source: &dyn Source,
    request: &source::Request<'_>,
) -> Result<(Vec<String>, Vec<StagedColumn>)> {
    for source in [source].into_iter().chain(pipeline.sample.iter().map(|sample| sample as &dyn Source)) {
        let files = source.local_files(request)?;
        if !files.is_empty() {
            let open = |file: &String| {
                let opened = File::open(request.project_root.join(file));
                Ok((
                    file.clone(),
                    Default::default(),
                    opened.map_err(|cause| Error::io(format_args!("read {file}"), cause))?,
                ))
            };
            let columns = stage::preview_columns(files.iter().map(open), &pipeline.stage)?;
            return Ok((files, columns));
        }
    }
    if let Some(table) = pipeline.member.as_ref().filter(|table| !table.columns.is_empty()) {
        let stamps = source::family::stamps::names_for(&table.tracking).filter(|_| table.tracking.is_stamped());
        let column = |name: &str| {
            Ok(StagedColumn { name: pipeline.stage.column_for(name)?, source_names: vec![name.to_owned()] })
        };
        let mut columns: Vec<_> = table.column_names().map(column).chain(stamps.map(column)).collect::<Result<_>>()?;
        columns.retain(|column| !pipeline.stage.drops(&column.name));
        return Ok((Vec::new(), columns));
    }
    let declared = pipeline.silver.as_ref().map(|silver| silver.source_names().into_iter().cloned().collect());
    let names: Vec<_> = declared.unwrap_or_else(|| pipeline.stage.key.clone());
    Ok((Vec::new(), names.into_iter().map(|name| StagedColumn { name, source_names: Vec::new() }).collect()))
}

fn one_row_manifest(
    request: &source::Request<'_>,
    pipeline: &Pipeline,
    columns: Vec<StagedColumn>,
    now: Timestamp,
) -> StageManifest {
    let (attempt, compression) = (AttemptId::after(None), pipeline.stage.compression);
    let stored = StoredFile { name: compression.part_name(0), size: 0, checksum: Checksum::crc64nvme(0) };
    StageManifest {
        format_version: FORMAT_VERSION,
        batch_id: request.batch.clone(),
        ingest_attempt: attempt.clone(),
        attempt,
        run_id: request.run.clone(),
        staged_at: now,
        window: request.window,
        batch_order: request.window.map_or(now, |window| window.end),
        rows: RowCounts { read: 1, staged: 1, ..RowCounts::default() },
        content_digest: "{digest}".to_owned(),
        columns,
        compression,
        parts: vec![Part { stored, rows: 1, line_bound: None }],
        rejects: None,
        files: Vec::new(),
        peeked: None,
        children: Vec::new(),
        handling: Default::default(),
    }
}
