//! The change history table, and what it leaves to be run.

use std::{collections::HashMap, fmt, time::Duration};

use super::{Rendered, Script, references, script::Kind, statements, version};
use crate::{
    domain::{Error, Ident, Missing, Result, Schema, sql},
    target::Session,
};

const COLUMNS: [(&str, &str); 9] = [
    ("VERSION", "VARCHAR"),
    ("DESCRIPTION", "VARCHAR"),
    ("SCRIPT", "VARCHAR"),
    ("SCRIPT_TYPE", "VARCHAR"),
    ("CHECKSUM", "VARCHAR"),
    ("EXECUTION_TIME", "NUMBER"),
    ("STATUS", "VARCHAR"),
    ("INSTALLED_BY", "VARCHAR"),
    ("INSTALLED_ON", "TIMESTAMP_LTZ"),
];

/// It can be in any schema of any database. `Display` gives the quoted name.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HistoryTable {
    pub database: Ident,
    schema: Ident,
    table: Ident,
}

impl HistoryTable {
    pub(super) const NAME: &str = "CHANGE_HISTORY";

    pub(super) fn of(database: &Ident) -> Self {
        Self { database: database.clone(), schema: Schema::Ops.ident(), table: Ident::exact(Self::NAME) }
    }

    /// The parts that `name` leaves out are schemachange's, so that both tools mean the same table.
    pub(super) fn named(name: &str) -> Result<Self> {
        let part = |part: &str| references::identifier(part).filter(|_| statements::tokens(part).count() == 1);
        let parts: Option<Vec<Ident>> = name.trim().split('.').map(part).collect();
        let (metadata, schemachange) = (Ident::exact("METADATA"), Ident::exact("SCHEMACHANGE"));
        let [database, schema, table] = match parts.as_deref() {
            Some([table]) => [&metadata, &schemachange, table],
            Some([schema, table]) => [&metadata, schema, table],
            Some([database, schema, table]) => [database, schema, table],
            _ => {
                return Err(
                    Error::config(format!("{name:?} is no table's name")).with_remedy("write DATABASE.SCHEMA.TABLE")
                );
            }
        }
        .map(Ident::clone);
        Ok(Self { database, schema, table })
    }

    pub fn is_default_of(&self, database: &Ident) -> bool {
        *self == Self::of(database)
    }

    pub fn label(&self) -> String {
        [&self.database, &self.schema, &self.table].map(Ident::as_str).join(".")
    }

    /// Gives `None` if the table, or its whole database, is not there.
    pub(super) fn read(&self, session: &mut dyn Session) -> Result<Option<History>> {
        let (schema, table) = (sql::literal(self.schema.as_str()), sql::literal(self.table.as_str()));
        if !self.lists(session, &format!("TABLES WHERE TABLE_SCHEMA = {schema} AND TABLE_NAME = {table}"))? {
            return Ok(None);
        }
        let rows = session.execute(&format!(
            r#"SELECT "SCRIPT", "VERSION", "CHECKSUM" FROM {self} WHERE "STATUS" = 'Success' AND "SCRIPT_TYPE" IN ('V', 'R') ORDER BY "INSTALLED_ON""#
        ))?;
        let applied = rows.read(|cells| {
            let mut text = || cells.optional::<String>().map(Option::unwrap_or_default);
            Ok((text()?, Applied { version: text()?, checksum: text()? }))
        })?;
        Ok(Some(History { applied }))
    }

    fn lists(&self, session: &mut dyn Session, view_and_filter: &str) -> Result<bool> {
        match session.execute(&format!("SELECT COUNT(*) FROM {}.INFORMATION_SCHEMA.{view_and_filter}", self.database)) {
            Err(error) if error.missing() == Some(Missing::Database) => Ok(false),
            rows => Ok(rows?.count()? > 0),
        }
    }

    /// Like schemachange, it makes the schema but not the database.
    pub(super) fn create(&self, session: &mut dyn Session) -> Result<()> {
        if !self.lists(session, &format!("SCHEMATA WHERE SCHEMA_NAME = {}", sql::literal(self.schema.as_str())))? {
            session.execute(&format!("CREATE SCHEMA IF NOT EXISTS {}.{}", self.database, self.schema))?;
        }
        let columns = sql::list(COLUMNS.map(|(name, data_type)| format!("{} {data_type}", Ident::exact(name))));
        session.execute(&format!("CREATE TABLE IF NOT EXISTS {self} ({columns})")).map(drop)
    }

    /// The INSERT that records one try. `user` is SQL.
    pub(super) fn entry(&self, rendered: &Rendered<'_>, took: Duration, succeeded: bool, user: &str) -> String {
        let Script { version, description, name, kind, .. } = rendered.script;
        let texts = sql::list([version, description, name, kind.letter(), &rendered.checksum].map(sql::literal));
        let (seconds, status) = (took.as_secs_f64().round(), if succeeded { "Success" } else { "Failed" });
        let columns = sql::list(COLUMNS.map(|(name, _)| Ident::exact(name)));
        format!("INSERT INTO {self} ({columns}) VALUES ({texts}, {seconds}, '{status}', {user}, CURRENT_TIMESTAMP)")
    }
}

impl fmt::Display for HistoryTable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}.{}", self.database, self.schema, self.table)
    }
}

/// The latest success of each V and R script, by name.
#[derive(Default)]
pub struct History {
    applied: HashMap<String, Applied>,
}

struct Applied {
    version: String,
    checksum: String,
}

impl History {
    pub fn highest_version(&self) -> Option<&str> {
        version::highest(self.applied.values().map(|each| each.version.as_str()).filter(|version| !version.is_empty()))
    }

    pub fn has(&self, script: &Script) -> bool {
        self.applied.contains_key(&script.name)
    }

    /// Applied V scripts whose files are gone.
    pub fn missing_from(&self, scripts: &[Script]) -> Vec<&str> {
        let versioned = self.applied.iter().filter(|(_, applied)| !applied.version.is_empty());
        let mut names: Vec<&str> = versioned.map(|(name, _)| name.as_str()).collect();
        names.retain(|name| scripts.iter().all(|script| script.name != *name));
        names.sort_by_key(|name| version::sort_key(name));
        names
    }

    /// Whether the script must run. It fails for one that would otherwise be passed over in silence.
    pub fn is_due(&self, rendered: &Rendered<'_>, table: &HistoryTable, out_of_order: bool) -> Result<bool> {
        let Script { file, name, kind, version, .. } = rendered.script;
        let is_overtaken = |highest: &&str| !out_of_order && version::sort_key(version) <= version::sort_key(highest);
        match (kind, self.applied.get(name).map(|applied| &applied.checksum)) {
            (Kind::Always, _) => Ok(true),
            (Kind::Repeatable, checksum) => Ok(checksum != Some(&rendered.checksum)),
            (_, Some(checksum)) if [&rendered.checksum, &rendered.checksum_with_terminator].contains(&checksum) => {
                Ok(false)
            }
            (_, Some(_)) => Err(Error::config(format!(
                "{file} has changed since it was applied, or its variables have"
            ))
            .with_remedy(format!(
                "restore it and put the change in a new script. If the database needs no change, accept it with: \
                     UPDATE {table} SET CHECKSUM = '{}' WHERE SCRIPT = {}",
                rendered.checksum,
                sql::literal(name),
            ))),
            (_, None) => match self.highest_version().filter(is_overtaken) {
                Some(highest) => Err(Error::config(format!(
                    "{file} was skipped: version {highest} is already applied"
                ))
                .with_remedy(format!(
                    "give it a version above {highest}, or set `out-of-order: true` in schemachange-config.yml"
                ))),
                None => Ok(true),
            },
        }
    }
}
