//! Reads tables' columns from DuckDB's catalog, in Snowflake's spelling.

use super::connection::{Connection, literal};
use crate::{
    domain::{Error, Ident, Result, TableName},
    target::{Catalog, Column, Relation},
};

pub fn relations(connection: &mut Connection, database: &Ident, tables: &[&TableName]) -> Result<Catalog> {
    let listing = connection.run(&format!(
        "SELECT schema_name, table_name, column_name, data_type, table_oid IN (SELECT view_oid FROM duckdb_views())
         FROM duckdb_columns() WHERE database_name = {} ORDER BY column_index",
        literal(database.as_str())
    ))?;
    let mut catalog = Catalog::new();
    for row in &listing.rows {
        let [Some(schema), Some(name), column, data_type, Some(is_view)] = row.as_slice() else {
            return Err(Error::other(format!("DuckDB's catalog has an unexpected row: {row:?}")));
        };
        // DuckDB ignores the case of ASCII letters, and of no others.
        let is_listed = |table: &&&TableName| {
            table.schema.as_str().eq_ignore_ascii_case(schema) && table.table.as_str().eq_ignore_ascii_case(name)
        };
        if let Some(&table) = tables.iter().find(is_listed) {
            let empty = Relation { is_view: is_view == "true", columns: Vec::new() };
            catalog.entry(table.clone()).or_insert(empty).columns.extend(column.as_ref().map(|column| Column {
                name: Ident::exact(column.to_ascii_uppercase()),
                data_type: snowflake_type(data_type.as_deref().unwrap_or_default()),
            }));
        }
    }
    Ok(catalog)
}

fn snowflake_type(duckdb_type: &str) -> String {
    match duckdb_type {
        list if list.ends_with(']') => "ARRAY",
        object if object.starts_with("STRUCT(") || object.starts_with("MAP(") => "OBJECT",
        decimal if decimal.starts_with("DECIMAL(") => return decimal.replace("DECIMAL", "NUMBER"),
        integer if integer.ends_with("INT") || integer.ends_with("INTEGER") => "NUMBER(38,0)",
        "DOUBLE" => "FLOAT",
        "TIMESTAMP" | "TIMESTAMP_S" | "TIMESTAMP_MS" | "TIMESTAMP_NS" => "TIMESTAMP_NTZ",
        "TIMESTAMP WITH TIME ZONE" => "TIMESTAMP_TZ",
        "TIME_NS" => "TIME",
        "BLOB" => "BINARY",
        "JSON" => "VARIANT",
        "UUID" => "VARCHAR",
        same => same,
    }
    .to_owned()
}
