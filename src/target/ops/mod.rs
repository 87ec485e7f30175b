//! The bookkeeping in each database's OPS schema, which the loader and the models share.

pub mod builds;
pub mod holdings;
pub mod loads;
mod lock;

use std::collections::HashMap;

pub use lock::{Lock, transaction};

use super::{Catalog, Session};
use crate::domain::{Ident, Result, TableName, sql};

/// A table of medalist's own, and the statement that creates it.
pub struct OpsTable {
    pub name: TableName,
    pub create: String,
    /// Those that an earlier release's table may lack.
    columns: &'static [(&'static str, &'static str)],
}

impl OpsTable {
    fn new(name: TableName, columns: &'static [(&'static str, &'static str)]) -> Self {
        let definitions =
            sql::list(columns.iter().map(|(name, data_type)| format!("{} {data_type}", Ident::exact(*name))));
        Self { create: format!("CREATE TABLE IF NOT EXISTS {name} ({definitions})"), name, columns }
    }
}

/// Describes `tables` of one database, after creating the tables and columns of `needed` that are missing.
pub fn prepare(session: &mut dyn Session, needed: &[OpsTable], tables: &[&TableName]) -> Result<Catalog> {
    let names: Vec<&TableName> = needed.iter().map(|table| &table.name).chain(tables.iter().copied()).collect();
    let catalog = session.describe(&names)?;
    if let Some(missing) = names.iter().find(|name| !catalog.contains_key(name)) {
        session.create_schemas(&missing.database)?;
    }
    for table in needed {
        let Some(existing) = catalog.get(&table.name) else {
            session.execute(&table.create)?;
            continue;
        };
        for (name, data_type) in table.columns.iter().map(|(name, data_type)| (Ident::exact(*name), data_type)) {
            if existing.column(&name).is_none() {
                session.execute(&format!("ALTER TABLE {} ADD COLUMN IF NOT EXISTS {name} {data_type}", table.name))?;
            }
        }
    }
    Ok(catalog)
}

/// The rows that `table` holds of each batch, or of each of `only`. Rows with no batch id count under the empty one.
pub fn batch_sizes(
    session: &mut dyn Session,
    table: &TableName,
    only: Option<&[&str]>,
) -> Result<HashMap<String, u64>> {
    let filter = only.map_or_else(|| "TRUE".to_owned(), in_batches);
    let sizes = session.execute(&format!(r#"SELECT "BATCH_ID", COUNT(*) FROM {table} WHERE {filter} GROUP BY 1"#))?;
    sizes.read(|cells| Ok((cells.optional()?.unwrap_or_default(), cells.next()?)))
}

/// As [`batch_sizes`], of a table that may not exist.
pub fn batch_sizes_if_any(session: &mut dyn Session, table: &TableName) -> Result<HashMap<String, u64>> {
    if session.exists(table)? { batch_sizes(session, table, None) } else { Ok(HashMap::new()) }
}

/// A condition on BATCH_ID.
pub fn in_batches(batches: &[&str]) -> String {
    match batches {
        [] => "FALSE".to_owned(),
        _ => format!(r#""BATCH_ID" IN ({})"#, sql::list(batches.iter().map(sql::literal))),
    }
}

fn insert(session: &mut dyn Session, table: &TableName, columns: &[(&str, &str)], rows: &[Vec<String>]) -> Result<()> {
    let names = sql::list(columns.iter().map(|(name, _)| Ident::exact(*name)));
    let values = sql::list(rows.iter().map(|row| format!("({})", sql::list(row))));
    session.execute(&format!("INSERT INTO {table} ({names}) VALUES {values}")).map(drop)
}
