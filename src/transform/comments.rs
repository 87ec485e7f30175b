//! Descriptions, as comments on tables and columns.

use super::properties::Comments;
use crate::{
    domain::{Result, TableName, sql::literal},
    target::Session,
};

pub fn apply(session: &mut dyn Session, table: &TableName, comments: &Comments) -> Result<()> {
    if comments.table.is_none() && comments.columns.is_empty() {
        return Ok(());
    }
    let Some(relation) = session.relation(table)? else { return Ok(()) };
    if let Some(text) = &comments.table {
        let kind = if relation.is_view { "VIEW" } else { "TABLE" };
        session.execute(&format!("COMMENT ON {kind} {table} IS {}", literal(text)))?;
    }
    for (column, text) in &comments.columns {
        if relation.column(column).is_none() {
            tracing::warn!("{} has no column {}, which is described", table.label(), column.as_str());
        } else if !relation.is_view {
            session.execute(&format!("COMMENT ON COLUMN {table}.{column} IS {}", literal(text)))?;
        }
    }
    Ok(())
}
