//! How a batch's columns differ from its table's.

use crate::{
    domain::{Error, Ident, TableName, naming::METADATA, sql},
    lake::manifest::StageManifest,
    target::{Relation, column_ddl},
};

#[derive(Clone, Debug, Default)]
pub struct Drift {
    /// In the batch but not in the table. Empty for a new table.
    pub added: Vec<Ident>,
    /// In the table but not in the batch.
    pub vanished: Vec<Ident>,
    /// What the table must gain: `added`, or all the columns of a new one.
    pub(super) needed: Vec<Ident>,
}

impl Drift {
    pub(super) fn between(existing: Option<&Relation>, manifest: &StageManifest) -> Self {
        let header = manifest.header();
        let Some(existing) = existing else { return Self { needed: header, ..Self::default() } };
        // A batch with no rows says nothing reliable about its source's columns.
        let compared = |name: &&Ident| manifest.rows.staged > 0 || METADATA.contains(&name.as_str());
        let added: Vec<Ident> =
            header.iter().filter(compared).filter(|name| existing.column(name).is_none()).cloned().collect();
        let names = existing.columns.iter().map(|column| &column.name);
        Self {
            vanished: names.filter(compared).filter(|name| !header.contains(name)).cloned().collect(),
            needed: added.clone(),
            added,
        }
    }

    /// Why `schema_drift: fail` refuses the batch, if it does.
    pub(super) fn refusal(&self, table: &TableName, existing: Option<&Relation>) -> Option<Error> {
        let migration = column_ddl(&format!("{{{{ DB_NAME }}}}.BRONZE.{}", table.table), existing, &self.needed)?;
        let problem = match &self.added[..] {
            [] => format!("{} does not exist", table.label()),
            added => format!("the batch has columns that {} lacks: {}", table.label(), names(added)),
        };
        let remedy = format!("set `schema_drift: add`, or commit and apply this migration:\n\n{migration};\n");
        Some(Error::refused(format!("{problem}, and `schema_drift` is `fail`")).with_remedy(remedy))
    }

    /// The new columns and the vanished ones.
    pub fn names(&self) -> (Vec<String>, Vec<String>) {
        let names = |columns: &[Ident]| columns.iter().map(|name| name.as_str().to_owned()).collect();
        (names(&self.added), names(&self.vanished))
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
