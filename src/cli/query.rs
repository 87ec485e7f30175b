//! `medalist query`.

use std::io;

use super::{
    Failure,
    args::{Format, QueryArgs},
    print, table,
};
use crate::{
    domain::{Error, ErrorKind, Ident, Result, Rows, RunId, wording::count},
    project::{Client, Project},
    runtime::retry,
};

/// Stands as the current database when no client is chosen, so that `SILVER.T` cannot mean the wrong client's.
const NO_DATABASE: &str = "NO_CLIENT_CHOSEN";

pub fn run(project: &Project, args: &QueryArgs, run: &RunId) -> Result<(), Failure> {
    let sql = match args.sql.as_str() {
        "-" => io::read_to_string(io::stdin()).map_err(|cause| Error::io("read the statement", cause))?,
        sql => sql.to_owned(),
    };
    let chosen = match (&args.client, &project.clients[..]) {
        (Some(name), _) => Some(project.client(name)?),
        (None, [only]) => Some(only),
        (None, _) => None,
    };
    // With its config unread, a client's database would be a guess.
    if let Some(client) = chosen.filter(|client| !client.problems.is_empty()) {
        return Err(client.problems.clone().into());
    }
    let rows = execute(project, chosen, &sql, run).map_err(|error| match (chosen, error.kind()) {
        (None, ErrorKind::Other) if error.missing().is_some() => {
            error.with_remedy("pass --client, or write each table as DATABASE.SCHEMA.TABLE")
        }
        _ => error,
    })?;
    Ok(print(&match args.format {
        Format::Table => as_table(rows),
        Format::Csv => as_csv(&rows, args.raw),
        Format::Json => as_json(rows),
    })?)
}

fn execute(project: &Project, client: Option<&Client>, sql: &str, run: &RunId) -> Result<Rows> {
    let login = match client {
        Some(client) => client.login(run)?,
        None => crate::target::Login::new(Ident::exact(NO_DATABASE), None, run),
    };
    let warehouse = project.environment.sql_engine(&project.root);
    let only_reads =
        ["SELECT", "WITH", "SHOW", "DESC"].iter().any(|verb| sql.trim_start().to_uppercase().starts_with(verb));
    // Only connecting is tried again: the statement may be one that must not run twice.
    retry::repeat(|| warehouse.connect(&login))?.execute(sql).map_err(|error| match error.kind() {
        ErrorKind::Transient if !only_reads => Error::other(error.message())
            .with_remedy("the statement may have taken effect: check before you send it again"),
        _ => error,
    })
}

fn as_table(rows: Rows) -> String {
    let spell =
        |row: Vec<Option<String>>| row.into_iter().map(|cell| cell.unwrap_or_else(|| "NULL".to_owned())).collect();
    let cells: Vec<Vec<String>> = rows.rows.into_iter().map(spell).collect();
    if rows.columns.is_empty() {
        return "Done.\n".to_owned();
    }
    format!("{}({})\n", table::render(&rows.columns, &cells), count(cells.len() as u64, "row"))
}

/// NULL is a bare empty field and the empty string a quoted one, which the `csv` crate's writer cannot tell apart.
fn as_csv(rows: &Rows, raw: bool) -> String {
    let field = |text: &str| {
        let is_formula = text.trim_start_matches(' ').starts_with(['=', '+', '-', '@', '\t', '\r']) && !is_number(text);
        let text = if is_formula && !raw { format!("'{text}") } else { text.to_owned() };
        if text.is_empty() || text.contains([',', '"', '\r', '\n']) {
            format!("\"{}\"", text.replace('"', "\"\""))
        } else {
            text
        }
    };
    let line = |fields: Vec<String>| fields.join(",") + "\n";
    let body = rows
        .rows
        .iter()
        .map(|row| line(row.iter().map(|cell| cell.as_deref().map(field).unwrap_or_default()).collect()));
    [line(rows.columns.iter().map(|name| field(name)).collect())].into_iter().chain(body).collect()
}

fn is_number(text: &str) -> bool {
    text.parse::<f64>().is_ok_and(f64::is_finite)
}

fn as_json(rows: Rows) -> String {
    // An object cannot hold a name twice, and neither value may be lost.
    let mut names: Vec<String> = Vec::new();
    for column in &rows.columns {
        let numbered = (2..)
            .map(|number| format!("{column}_{number}"))
            .find(|name| !names.contains(name) && !rows.columns.contains(name));
        names.push(numbered.filter(|_| names.contains(column)).unwrap_or_else(|| column.clone()));
    }
    let object = |row: Vec<Option<String>>| names.iter().cloned().zip(row).collect::<serde_json::Value>();
    format!("{}\n", rows.rows.into_iter().map(object).collect::<serde_json::Value>())
}
