//! Whether the client's role can sign in and do what a run does. A privilege is found by using it.

use super::{Finding, Scratch, checklist::all_clear};
use crate::{
    domain::{Error, Result, Schema, TableName, sql, wording::count},
    target::{Session, ops::Lock},
};

pub fn sign_in(scratch: &Scratch<'_>) -> Result<Finding> {
    let mut session = scratch.connect()?;
    if scratch.site.capabilities().is_disposable {
        return Ok(Finding::Sound("opened the embedded warehouse, which has no credentials".to_owned()));
    }
    let who = session.execute("SELECT CURRENT_USER(), CURRENT_ROLE(), CURRENT_WAREHOUSE()")?;
    let cells = ["user", "role", "warehouse"].into_iter().zip(who.rows.into_iter().flatten());
    Ok(Finding::Sound(sql::list(cells.map(|(what, name)| format!("{what} {}", name.as_deref().unwrap_or("unset"))))))
}

pub fn time_zone(scratch: &Scratch<'_>) -> Result<Finding> {
    // Some zones agree with UTC for half of the year.
    let noons = ["2026-01-15 12:00:00", "2026-07-15 12:00:00"];
    let in_utc =
        noons.map(|noon| format!("CAST(CONVERT_TIMEZONE('UTC', TRY_TO_TIMESTAMP_TZ('{noon}')) AS TIMESTAMP_NTZ)"));
    let found = scratch.connect()?.execute(&format!("SELECT {}", sql::list(in_utc)))?;
    let found: Vec<String> = found.rows.into_iter().flatten().flatten().collect();
    if found != noons {
        let message = format!("the session is not in UTC: its noons are {} in UTC", found.join(" and "));
        return Err(Error::other(message).with_remedy("find what overrides TIMEZONE at sign-in, such as a gateway"));
    }
    Ok(Finding::Sound("the session is in UTC".to_owned()))
}

pub fn schemas(scratch: &Scratch<'_>) -> Result<Finding> {
    let database = &scratch.client.database;
    scratch.connect()?.create_schemas(database)?;
    Ok(Finding::Sound(format!("{} has {}", database.as_str(), sql::list(Schema::ALL.map(Schema::as_str)))))
}

pub fn grants(scratch: &Scratch<'_>, schema: Schema) -> Result<Finding> {
    let table = scratch.probe_table(schema);
    // It ends with its session, so the clean-up does not look for it.
    let temporary = table.table.with_suffix("_TEMPORARY");
    let session = &mut *scratch.connect()?;
    session
        .execute(&format!("USE SCHEMA {}.{}", table.database, schema.ident()))
        .map_err(|error| error.within("USE"))?;
    session.execute(&format!("CREATE TABLE {table} (N NUMBER)")).map_err(|error| error.within("CREATE TABLE"))?;
    let mut probes = vec![
        ("ALTER", format!("ALTER TABLE {table} ADD COLUMN T VARCHAR")),
        ("INSERT", format!("INSERT INTO {table} (N) VALUES (1), (2)")),
        ("UPDATE", format!("UPDATE {table} SET N = N + 1")),
        ("DELETE", format!("DELETE FROM {table} WHERE N = 2")),
        ("TRUNCATE", format!("TRUNCATE TABLE {table}")),
        ("CREATE TEMPORARY TABLE", format!("CREATE TEMPORARY TABLE {temporary} (N NUMBER)")),
    ];
    // Only models are ever views.
    if matches!(schema, Schema::Silver | Schema::Gold) {
        probes.push(("CREATE VIEW", format!("CREATE VIEW {} AS SELECT N FROM {table}", scratch.probe_view(schema))));
    }
    all_clear(refusals(session, &probes))?;
    Ok(Finding::Sound(format!("CREATE TABLE, {}", sql::list(probes.iter().map(|(what, _)| what)))))
}

/// Each statement needs its privilege, and matches no row.
pub fn bronze_tables(scratch: &Scratch<'_>) -> Result<Finding> {
    let pipelines = &scratch.client.pipelines;
    let locks: Vec<TableName> = pipelines.iter().map(|pipeline| Lock::of(&pipeline.table).table().name).collect();
    let session = &mut *scratch.connect()?;
    let found =
        session.describe(&pipelines.iter().map(|pipeline| &pipeline.table).chain(&locks).collect::<Vec<_>>())?;
    let (mut tried, mut errors) = (0, Vec::new());
    for (pipeline, lock) in pipelines.iter().zip(&locks) {
        let table = &pipeline.table;
        let Some(column) = found.get(table).and_then(|found| found.columns.first()) else { continue };
        let no_rows = format!("SELECT {} FROM {table} WHERE FALSE", column.name);
        let mut probes = vec![
            ("INSERT", format!("INSERT INTO {table} ({}) {no_rows}", column.name)),
            ("SELECT", no_rows),
            ("DELETE", format!("DELETE FROM {table} WHERE FALSE")),
        ];
        if found.contains_key(lock) {
            probes.push(("UPDATE of its lock", format!(r#"UPDATE {lock} SET "TURN" = "TURN" WHERE FALSE"#)));
        }
        errors.extend(refusals(session, &probes).into_iter().map(|error| error.within(table.label())));
        tried += 1;
    }
    all_clear(errors)?;
    Ok(match tried {
        0 => Finding::Skipped("the role sees none yet".to_owned()),
        _ => Finding::Sound(format!("probed {tried} of {}, touching no row", count(pipelines.len() as u64, "table"))),
    })
}

fn refusals(session: &mut dyn Session, probes: &[(&str, String)]) -> Vec<Error> {
    probes.iter().filter_map(|(what, sql)| Some(session.execute(sql).err()?.within(what))).collect()
}
