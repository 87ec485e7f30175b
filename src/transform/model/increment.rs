//! Adding an incremental model's new rows to its table.

use super::config::{Config, OnSchemaChange, Strategy};
use crate::{
    domain::{Error, Ident, Result, Schema, TableName, sql},
    target::{Relation, Session, ops},
};

const RESULT: &str = r#""MEDALIST_RESULT""#;

/// Runs `select` into a temporary table and gives its name. A repeated `unique_key` fails here, before anything
/// is written: MERGE would insert both rows.
pub fn compute(session: &mut dyn Session, table: &TableName, select: &str, config: &Config) -> Result<&'static str> {
    session.execute(&format!("USE SCHEMA {}.{}", table.database, Schema::Ops.ident()))?;
    session.execute(&format!("CREATE OR REPLACE TEMPORARY TABLE {RESULT} AS {select}\n"))?;
    if config.unique_key.is_empty() {
        return Ok(RESULT);
    }
    let key = sql::list(&config.unique_key);
    let repeated =
        session.execute(&format!("SELECT {key} FROM {RESULT} GROUP BY {key} HAVING COUNT(*) > 1 LIMIT 1"))?;
    match repeated.describe_first() {
        None => Ok(RESULT),
        Some(example) => {
            Err(Error::refused(format!("the model gives several rows for one `unique_key`, such as {example}"))
                .with_remedy(
                    "keep one row for each key, as with QUALIFY ROW_NUMBER() OVER (PARTITION BY … ORDER BY …) = 1",
                ))
        }
    }
}

pub fn add(
    session: &mut dyn Session,
    table: &TableName,
    existing: &Relation,
    select: &str,
    config: &Config,
) -> Result<()> {
    compute(session, table, select, config)?;
    let columns = fit_columns(session, table, existing, config.on_schema_change)?;
    let (target, names) = (&table.table, sql::list(&columns));
    let insert = format!("INSERT INTO {table} ({names}) SELECT {names} FROM {RESULT}");
    // NULL keys match each other; with `=` such a row would be added again by every run.
    let same_key = config.unique_key.iter().map(|key| format!("{target}.{key} IS NOT DISTINCT FROM {RESULT}.{key}"));
    let same_key = sql::joined(same_key, " AND ");
    match config.strategy {
        _ if config.unique_key.is_empty() => session.execute(&insert).map(drop),
        Strategy::Append => session.execute(&insert).map(drop),
        Strategy::DeleteInsert => ops::transaction(session, |session| {
            session.execute(&format!("DELETE FROM {table} USING {RESULT} WHERE {same_key}"))?;
            session.execute(&insert).map(drop)
        }),
        Strategy::Merge => {
            let is_updated = |column: &&Ident| {
                (config.merge_update_columns.is_empty() || config.merge_update_columns.contains(column))
                    && !config.merge_exclude_columns.contains(column)
            };
            let set =
                sql::list(columns.iter().filter(is_updated).map(|column| format!("{column} = {RESULT}.{column}")));
            let update = if set.is_empty() { set } else { format!("WHEN MATCHED THEN UPDATE SET {set}\n") };
            let values = sql::list(columns.iter().map(|column| format!("{RESULT}.{column}")));
            let merge = format!(
                "MERGE INTO {table} USING {RESULT} ON {same_key}\n{update}WHEN NOT MATCHED THEN INSERT ({names}) VALUES ({values})"
            );
            session.execute(&merge).map(drop)
        }
    }
}

/// Applies `on_schema_change`, and gives the columns to write.
fn fit_columns(
    session: &mut dyn Session,
    table: &TableName,
    existing: &Relation,
    policy: OnSchemaChange,
) -> Result<Vec<Ident>> {
    let shape = result_shape(session, table)?;
    refuse_lost_digits(existing, &shape)?;
    let result: Vec<Ident> = shape.columns.iter().map(|column| column.name.clone()).collect();
    let (shared, new): (Vec<Ident>, Vec<Ident>) =
        result.iter().cloned().partition(|name| existing.column(name).is_some());
    let gone: Vec<&Ident> =
        existing.columns.iter().map(|column| &column.name).filter(|name| !result.contains(name)).collect();
    if new.is_empty() && gone.is_empty() {
        return Ok(result);
    }
    let changes = new.iter().map(|name| format!("{} is new", name.as_str()));
    let changes = sql::list(changes.chain(gone.iter().map(|name| format!("{} is gone", name.as_str()))));
    match policy {
        OnSchemaChange::Fail => Err(Error::config(format!(
            "the model's columns have changed ({changes}), and `on_schema_change` is `fail`"
        ))
        .with_remedy("run with --full-refresh, or choose `append_new_columns`")),
        OnSchemaChange::Ignore => {
            tracing::warn!(
                "the model's columns have changed ({changes}); the table keeps its own, as `on_schema_change` is `ignore`"
            );
            Ok(shared)
        }
        OnSchemaChange::AppendNewColumns | OnSchemaChange::SyncAllColumns => {
            if !new.is_empty() {
                let typed = shape.columns.iter().filter(|column| new.contains(&column.name));
                let typed = sql::list(typed.map(|column| format!("{} {}", column.name, column.data_type)));
                session.execute(&format!("ALTER TABLE {table} ADD COLUMN {typed}"))?;
            }
            for name in gone.iter().filter(|_| policy == OnSchemaChange::SyncAllColumns) {
                session.execute(&format!("ALTER TABLE {table} DROP COLUMN {name}"))?;
            }
            Ok(result)
        }
    }
}

/// The warehouse would round such values, or cut off their time of day, without a word.
fn refuse_lost_digits(existing: &Relation, result: &Relation) -> Result<()> {
    let scale =
        |data_type: &str| data_type.strip_prefix("NUMBER(")?.strip_suffix(')')?.split_once(',')?.1.parse::<u32>().ok();
    for new in &result.columns {
        let Some(old) = existing.column(&new.name) else { continue };
        let (from, to) = (new.data_type.as_str(), old.data_type.as_str());
        let rounds = scale(to).is_some_and(|kept| from == "FLOAT" || scale(from).is_some_and(|given| given > kept));
        if rounds || (to == "DATE" && from.starts_with("TIMESTAMP")) {
            let error =
                Error::config(format!("{} is now {from}, which the table's {to} cannot hold whole", new.name.as_str()));
            return Err(error.with_remedy(format!("run with --full-refresh, or cast it to {to} in the model")));
        }
    }
    Ok(())
}

/// The result's types. A temporary table cannot be described by name, so an empty copy is.
fn result_shape(session: &mut dyn Session, table: &TableName) -> Result<Relation> {
    let copy = TableName::new(&table.database, Schema::Ops, Ident::exact(format!("SHAPE_{}", table.table.as_str())));
    session.execute(&format!("CREATE OR REPLACE TABLE {copy} AS SELECT * FROM {RESULT} LIMIT 0"))?;
    let shape = session.relation(&copy)?;
    session.execute(&format!("DROP TABLE {copy}"))?;
    shape.ok_or_else(|| Error::other(format!("cannot describe {}", copy.label())))
}
