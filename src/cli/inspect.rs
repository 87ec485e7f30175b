//! `medalist inspect`.

use std::path::Path;

use jiff::civil::Date;
use serde_json::{Value, json};

use super::{
    Failure,
    args::{Global, InspectArgs},
    print,
    table::{self, printable},
};
use crate::{
    commands::inspect::{Inspection, inspect},
    config::{Fields, Node, Problems},
    domain::{Error, RunId, naming, wording::count},
    engine::Summary,
    stage,
};

pub fn run(args: &InspectArgs, global: &Global, run: &RunId, summary: &mut Summary) -> Result<(), Failure> {
    let given = args.set.iter().map(|setting| as_yaml(setting)).collect::<Result<Vec<_>, _>>()?;
    let problems = Problems::default();
    let node = Node::parse("--set", &given.join("\n"))?;
    let settings = Fields::read(&node, &problems, |fields| Some(stage::Settings::read(fields)));
    let settings = settings.filter(|_| problems.is_empty()).ok_or_else(|| problems.into_vec())?;
    let inspection = inspect(&args.file, &settings, run).map_err(|error| match error.remedy() {
        Some(remedy) => error.with_remedy(format!("{remedy}. To try a setting here, pass --set NAME=VALUE")),
        None => error,
    })?;
    let block = pipeline_block(&args.file, &given, &inspection);
    let mut found = json!(inspection);
    found["pipeline"] = block.clone().into();
    if !global.json {
        print(&(describe(&inspection, &found) + "\nTo paste under `pipelines:` in a client's file:\n\n" + &block))?;
    }
    summary.attach("inspection", &found)?;
    Ok(())
}

/// A value is text, unless it is written as a YAML list or mapping.
fn as_yaml(setting: &str) -> Result<String, Error> {
    let (name, value) =
        setting.split_once('=').ok_or_else(|| Error::config(format!("--set {setting} is not NAME=VALUE")))?;
    Ok(if value.starts_with(['[', '{']) { format!("{name}: {value}") } else { format!("{name}: {}", json!(value)) })
}

fn describe(inspection: &Inspection, found: &Value) -> String {
    let manifest = &inspection.manifest;
    let mut text = String::new();
    for file in found["files"].as_array().into_iter().flatten().filter_map(Value::as_object) {
        let fact = |(name, value): (&String, &Value)| {
            format!("{name}: {}\n", printable(&value.as_str().map_or_else(|| value.to_string(), str::to_owned)))
        };
        text.extend(file.iter().filter(|(_, value)| !value.is_null()).map(fact));
    }
    let rows = manifest.rows;
    text += &format!("{} read, {} rejected, {} padded\n\n", count(rows.read, "row"), rows.rejected, rows.padded);
    let mapping =
        manifest.columns.iter().map(|column| vec![column.source_names.join(", "), column.name.as_str().to_owned()]);
    text += &table::render(&["source name", "column"], &mapping.collect::<Vec<_>>());
    let names: Vec<&str> = manifest.columns.iter().map(|column| column.name.as_str()).collect();
    text + "\n" + &table::render(&names, &inspection.first_rows)
}

fn pipeline_block(file: &Path, given: &[String], inspection: &Inspection) -> String {
    let mut path = file.to_string_lossy().replace("${", "$${");
    let mut stem = file.file_name().unwrap_or_default().to_string_lossy().into_owned();
    if let Some(day) = day_in(&stem).map(str::to_owned) {
        stem = stem.replacen(&day, "", 1);
        // Other digits, such as a time or a second day, would differ in the next file too.
        if !stem.split('.').next().unwrap_or_default().contains(|c: char| c.is_ascii_digit()) {
            path = path.replace(&day, "{batch_id}");
        }
    }
    let name = naming::column(stem.split('.').next().filter(|stem| !stem.is_empty()).unwrap_or("data"), 1)
        .map(|name| name.as_str().to_lowercase())
        .unwrap_or_default();
    let name: String = name.chars().filter(char::is_ascii).take(60).collect();
    let name = Some(name.trim_matches('_')).filter(|name| !name.is_empty()).unwrap_or("data");
    let mut lines = vec![
        format!("source: {{ type: file, path: {} }}", json!(path)),
        format!("table: FILE_{}", name.to_uppercase()),
    ];
    lines.extend(given.iter().cloned());
    let (suggestion, basis) = (&inspection.suggestion, count(inspection.rows_looked_at as u64, "row"));
    if given.iter().all(|setting| !setting.starts_with("key:")) {
        lines.push(match &suggestion.key {
            Some(key) => format!("key: [{}] # unique in {basis}", key.as_str()),
            None => format!("# No id is unique in {basis}. With no `key`, silver keeps each distinct row."),
        });
    }
    if !suggestion.columns.is_empty() {
        lines.extend([format!("silver: # the types fit {basis}"), "  columns:".to_owned()]);
    }
    for column in &suggestion.columns {
        let note = column.note.map(|note| format!(" # {note}")).unwrap_or_default();
        lines.push(format!("    {}: {}{note}", column.name.as_str(), column.declaration));
    }
    format!("  {name}:\n") + &lines.iter().map(|line| format!("    {line}\n")).collect::<String>()
}

/// A date that is written as a batch id is.
fn day_in(name: &str) -> Option<&str> {
    let is_day = |text: &&str| text.parse::<Date>().is_ok_and(|day| day.to_string() == *text);
    (0..name.len()).filter_map(|start| name.get(start..start + "2026-01-15".len())).find(is_day)
}
