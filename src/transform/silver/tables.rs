//! The names of a declared silver table and of those that go with it.

use crate::domain::{Ident, Schema, TableName};

pub fn quarantine_of(silver: &TableName) -> TableName {
    TableName { table: silver.table.with_suffix("_QUARANTINE"), ..silver.clone() }
}

/// The three tables that a spec fills.
pub struct Tables {
    pub silver: TableName,
    pub quarantine: TableName,
    pub winners: TableName,
}

impl Tables {
    pub fn of(silver: &TableName) -> Self {
        let winners = Ident::exact(format!("WINNERS_{}", silver.table.as_str()));
        Self {
            silver: silver.clone(),
            quarantine: quarantine_of(silver),
            winners: TableName::new(&silver.database, Schema::Ops, winners),
        }
    }

    pub fn all(&self) -> [&TableName; 3] {
        [&self.silver, &self.quarantine, &self.winners]
    }
}
