//! A session that writes statements down instead of running them. `plan` drives the real steps with it, so what it
//! prints cannot drift from what they send.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::{
    Catalog, CopiedFile, Login, Relation, Session, SqlEngine, StagedBatch,
    snowflake::{Stage, copy_statements},
};
use crate::domain::{Ident, Result, Rows, TableName};

const CREATE: &str = "CREATE TABLE IF NOT EXISTS";

/// Stands for a database that has its schemas and nothing else. A clone is another session with the same notes.
#[derive(Clone)]
pub struct Rehearsal {
    stage: Stage,
    notes: Arc<Mutex<Notes>>,
}

#[derive(Default)]
struct Notes {
    statements: Vec<String>,
    expected: Catalog,
    created: Vec<String>,
}

impl Rehearsal {
    pub fn new(stage: Stage) -> Self {
        Self { stage, notes: Arc::default() }
    }

    /// Gives the columns of a table that later steps look at. It exists once a statement has created it.
    pub fn expect(&self, table: &TableName, relation: Relation) {
        self.notes().expected.insert(table.clone(), relation);
    }

    /// The statements since the last call.
    pub fn take_statements(&self) -> Vec<String> {
        std::mem::take(&mut self.notes().statements)
    }

    fn notes(&self) -> MutexGuard<'_, Notes> {
        self.notes.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl SqlEngine for Rehearsal {
    fn connect(&self, _: &Login) -> Result<Box<dyn Session>> {
        Ok(Box::new(self.clone()))
    }

    fn parallelism(&self) -> usize {
        1
    }
}

impl Session for Rehearsal {
    /// Inserts add two rows and queries count one, so that statements which depend on some rows failing show too.
    fn execute(&mut self, sql: &str) -> Result<Rows> {
        let mut notes = self.notes();
        if !notes.created.iter().any(|create| create == sql) {
            notes.statements.push(sql.to_owned());
            notes.created.extend(sql.starts_with(CREATE).then(|| sql.to_owned()));
        }
        let counts = ["SELECT COUNT", "INSERT", "UPDATE", "DELETE", "MERGE"].iter().any(|start| sql.starts_with(start));
        let count = match sql.split(' ').next() {
            Some("INSERT") => "2",
            Some("DELETE") => "0",
            // As its empty ledger says.
            Some("SELECT") if sql.starts_with("SELECT COUNT(*) FROM \"") && sql.contains(r#"."BRONZE"."#) => "0",
            _ => "1",
        };
        Ok(Rows { columns: Vec::new(), rows: counts.then(|| vec![Some(count.to_owned())]).into_iter().collect() })
    }

    fn describe(&mut self, tables: &[&TableName]) -> Result<Catalog> {
        let notes = self.notes();
        let exists =
            |table: &TableName| notes.created.iter().any(|create| create.starts_with(&format!("{CREATE} {table} ")));
        let found = notes.expected.iter().filter(|(table, _)| tables.contains(table) && exists(table));
        Ok(found.map(|(table, relation)| (table.clone(), relation.clone())).collect())
    }

    fn create_schemas(&mut self, _: &Ident) -> Result<()> {
        Ok(())
    }

    fn prepare_copy(&mut self, _: &StagedBatch<'_>) -> Result<()> {
        Ok(())
    }

    fn copy(&mut self, table: &TableName, batch: &StagedBatch<'_>) -> Result<Vec<CopiedFile>> {
        self.notes().statements.extend(copy_statements(&self.stage, table, batch));
        let parts = batch.manifest.parts.iter();
        Ok(parts
            .map(|part| CopiedFile {
                name: part.stored.name.clone(),
                rows_parsed: part.rows,
                rows_loaded: part.rows,
                problem: None,
            })
            .collect())
    }
}
