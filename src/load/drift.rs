//! How a batch's columns differ from its table's, and the DDL that closes the gap.

use crate::{
    domain::{
        Error, Ident, TableName,
        naming::{METADATA, bronze_type},
        sql,
    },
    lake::manifest::StageManifest,
    target::{Relation, ops::loads::ColumnChanges},
};

#[derive(Clone, Debug, Default)]
pub struct Drift {
    /// In the batch but not in the table. Empty for a new table.
    pub added: Vec<Ident>,
    /// In the table but not in the batch.
    pub vanished: Vec<Ident>,
    change: Option<Change>,
}

#[derive(Clone, Debug)]
enum Change {
    Create(Vec<Ident>),
    Add(Vec<Ident>),
}

impl Drift {
    pub(super) fn between(existing: Option<&Relation>, manifest: &StageManifest) -> Self {
        let header = manifest.header();
        let Some(existing) = existing else { return Self { change: Some(Change::Create(header)), ..Self::default() } };
        // A batch with no rows says nothing reliable about its source's columns.
        let compared = |name: &&Ident| manifest.rows.staged > 0 || METADATA.contains(&name.as_str());
        let added: Vec<Ident> =
            header.iter().filter(compared).filter(|name| existing.column(name).is_none()).cloned().collect();
        let names = existing.columns.iter().map(|column| &column.name);
        Self {
            vanished: names.filter(compared).filter(|name| !header.contains(name)).cloned().collect(),
            change: (!added.is_empty()).then(|| Change::Add(added.clone())),
            added,
        }
    }

    /// The statement that makes `table` fit the batch, if it does not.
    pub(super) fn ddl(&self, table: &str) -> Option<String> {
        let typed = |prefix: &str, names: &[Ident]| {
            sql::joined(names.iter().map(|name| format!("\n  {prefix}{name} {}", bronze_type(name))), ",")
        };
        Some(match self.change.as_ref()? {
            Change::Create(names) => format!("CREATE TABLE IF NOT EXISTS {table} ({}\n)", typed("", names)),
            Change::Add(names) => format!("ALTER TABLE {table} ADD COLUMN{}", typed("IF NOT EXISTS ", names)),
        })
    }

    /// Why `schema_drift: fail` refuses the batch, if it does.
    pub(super) fn refusal(&self, table: &TableName) -> Option<Error> {
        let migration = self.ddl(&format!("{{{{ DB_NAME }}}}.BRONZE.{}", table.table))?;
        let problem = match &self.added[..] {
            [] => format!("{} does not exist", table.label()),
            added => format!("the batch has columns that {} lacks: {}", table.label(), names(added)),
        };
        let remedy = format!("set `schema_drift: add`, or commit and apply this migration:\n\n{migration};\n");
        Some(Error::refused(format!("{problem}, and `schema_drift` is `fail`")).with_remedy(remedy))
    }

    pub(super) fn changes(&self) -> ColumnChanges {
        let names = |columns: &[Ident]| columns.iter().map(|name| name.as_str().to_owned()).collect();
        ColumnChanges { new: names(&self.added), vanished: names(&self.vanished) }
    }

    pub(super) fn log(&self, table: &TableName) {
        if !self.added.is_empty() {
            tracing::warn!("new columns for {}: {}", table.label(), names(&self.added));
        }
        if !self.vanished.is_empty() {
            tracing::warn!("columns of {} that this batch lacks, left NULL: {}", table.label(), names(&self.vanished));
        }
    }
}

/// Warns of columns that someone gave another type, because the warehouse then converts what the source sent.
pub(super) fn warn_of_typed_columns(table: &TableName, existing: &Relation, manifest: &StageManifest) {
    let columns = manifest.columns.iter().filter_map(|column| existing.column(&column.name));
    for column in columns.filter(|column| !column.data_type.starts_with("VARCHAR")) {
        let (name, data_type) = (column.name.as_str(), &column.data_type);
        tracing::warn!("{}.{name} is {data_type}, not VARCHAR, so it does not keep the source's text", table.label());
    }
}

fn names(columns: &[Ident]) -> String {
    sql::list(columns.iter().map(Ident::as_str))
}
