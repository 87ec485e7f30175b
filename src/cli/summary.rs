//! A command's summary, for people and as JSON.

use serde_json::json;

use super::{
    args::Global,
    shell::{shell_line, shell_word},
    table,
};
use crate::{
    domain::{RunId, Slug, wording::thousands},
    engine::{ModelSummary, PipelineSummary, Status, Summary},
};

/// `invocation` is the command, environment and run, unless the flags could not be read.
pub fn json(invocation: Option<(&str, &Slug, &RunId)>, summary: &Summary) -> String {
    let status = summary.errors.iter().min_by_key(|error| error.kind()).map_or(Status::Ok, Status::of);
    let errors = summary.errors.iter();
    let errors =
        errors.map(|error| json!({"kind": error.kind(), "message": error.message(), "remedy": error.remedy()}));
    let mut object = json!({
        "command": invocation.map(|(command, ..)| command),
        "env": invocation.map(|(_, env, _)| env),
        "run_id": invocation.map(|(.., run)| run),
        "status": status,
        "exit_code": summary.exit_code(),
        "migrations": summary.migrations,
        "pipelines": summary.pipelines,
        "models": summary.models,
        "tests": summary.tests,
        "checks": [],
        "errors": errors.collect::<Vec<_>>(),
    });
    for (key, details) in &summary.details {
        object[key] = details.clone();
    }
    format!("{object}\n")
}

pub fn for_people(summary: &Summary, global: &Global) -> String {
    let mut sections = Vec::new();
    if !summary.migrations.is_empty() {
        sections.push(super::migrate::as_table(&summary.migrations));
    }
    if !summary.pipelines.is_empty() {
        let header = ["client", "pipeline", "batch", "files", "read", "rejected", "staged", "loaded", "result"];
        sections.push(table::render(&header, &summary.pipelines.iter().map(pipeline_row).collect::<Vec<_>>()));
    }
    if !summary.models.is_empty() {
        let header = ["client", "model", "rows", "quarantined", "result"];
        sections.push(table::render(&header, &summary.models.iter().map(model_row).collect::<Vec<_>>()));
    }
    let notable = summary.tests.iter().filter(|test| test.status != Status::Ok);
    let notable: Vec<Vec<String>> = notable
        .map(|test| {
            vec![
                test.client.clone(),
                test.test.clone(),
                number(test.failures),
                result(test.status, "", test.error.as_deref()),
            ]
        })
        .collect();
    if !notable.is_empty() {
        sections.push(table::render(&["client", "test", "failures", "result"], &notable));
    }
    if !summary.tests.is_empty() {
        let (all, skipped) =
            (summary.tests.len(), summary.tests.iter().filter(|it| it.status == Status::Skipped).count());
        let skipped = if skipped > 0 { format!("; {skipped} skipped") } else { String::new() };
        sections.push(format!("{} of {all} data tests passed{skipped}.\n", all - notable.len()));
    }
    if summary.errors.is_empty() {
        sections.extend(query_to_try(summary, global));
    }
    sections.iter().map(|section| format!("\n{section}")).collect()
}

pub fn number(count: Option<u64>) -> String {
    count.map_or("-".to_owned(), thousands)
}

fn result(status: Status, done: &str, error: Option<&str>) -> String {
    match status {
        Status::Ok => done.to_owned(),
        Status::Failed => "FAILED".to_owned(),
        Status::Warned => "warning".to_owned(),
        Status::NoData => "no data yet".to_owned(),
        Status::Skipped => format!("skipped: {}", error.unwrap_or_default()),
    }
}

fn pipeline_row(pipeline: &PipelineSummary) -> Vec<String> {
    let counts =
        [pipeline.files, pipeline.rows_read, pipeline.rows_rejected, pipeline.rows_staged, pipeline.rows_loaded];
    let done = pipeline.passed_over.filter(|_| pipeline.rows_staged != Some(0)).unwrap_or("ok");
    let result = result(pipeline.status, done, pipeline.error.as_deref());
    let names = [&pipeline.client, &pipeline.pipeline, &pipeline.batch_id];
    names.into_iter().cloned().chain(counts.map(number)).chain([result]).collect()
}

fn model_row(model: &ModelSummary) -> Vec<String> {
    let result = result(model.status, model.change.unwrap_or_default(), model.error.as_deref());
    vec![
        model.client.clone(),
        in_database(&model.table).to_owned(),
        number(model.rows),
        number(model.quarantined),
        result,
    ]
}

fn in_database(table: &str) -> &str {
    table.split_once('.').map_or(table, |(_, rest)| rest)
}

/// Points at the most finished thing that the command built.
fn query_to_try(summary: &Summary, global: &Global) -> Option<String> {
    let loaded = summary.pipelines.iter().filter(|pipeline| pipeline.rows_loaded.is_some());
    let built = summary.models.iter().filter(|model| model.status == Status::Ok);
    let tables = loaded.map(|each| (&each.client, &each.table)).chain(built.map(|each| (&each.client, &each.table)));
    let (client, table) =
        tables.max_by_key(|(_, table)| [".GOLD.RPT_", ".GOLD.", ".SILVER."].map(|mark| table.contains(mark)))?;

    let (schema, name) = in_database(table).split_once('.')?;
    let plain = name.chars().all(|c| c.is_ascii_uppercase() || c == '_');
    let name = if plain { name.to_owned() } else { format!("\"{name}\"") };
    let select = format!("SELECT * FROM {schema}.{name} LIMIT 10");
    Some(format!("Try: {} {}\n", shell_line(&["query", "--client", client], global), shell_word(&select)))
}
