//! A table's columns as Snowflake declares them, and how DuckDB keeps what its own types do not say.
//!
//! That is a note in the column's default, which changes no value: `CASE WHEN 'medalist: VARCHAR(10)' IS NULL THEN NULL
//! ELSE default END`. It follows the column through every rename, and comes with the one quick query for a table's
//! columns. A comment could be read only by listing every column of every database.

use std::collections::HashMap;

use crate::{
    dialect::{
        Translator,
        queries::scope::{Column, Name, require},
        values::{
            cast::Invalid,
            template::quote,
            types::{Declared, Limit, Type},
            value::{Offset, Value},
        },
    },
    domain::{Error, Ident, Missing, Reason, Result},
};

const NOTE_START: &str = "CASE  WHEN (('medalist: ";
const NOTE_END: &str = "' IS NULL)) THEN (NULL) ELSE ";
/// Ends the notes of a table whose name was given with lower-case letters. Another tool's is found in upper case too.
const CASED: &str = ", in a quoted table";
const OFFSET_SUFFIX: &str = "#offset";
const OFFSET_TYPE: &str = "SMALLINT";

/// `duckdb_columns()` without hidden columns and notes. `declared_type` is Snowflake's spelling, where it says more than
/// `data_type` does, and otherwise NULL.
pub const COLUMNS: &str = r"(SELECT c.* REPLACE (
    row_number() OVER (PARTITION BY c.database_oid, c.table_oid ORDER BY column_index) AS column_index,
    nullif(regexp_replace(column_default, '(?s)^CASE  WHEN \(\(''medalist: [^'']*'' IS NULL\)\) THEN \(NULL\) ELSE (.*) END$', '\1'), 'NULL') AS column_default),
    coalesce(nullif(regexp_extract(column_default, '^CASE  WHEN \(\(''medalist: ([A-Z_]+(\(\d+\))?)', 1), ''), types[column_index]) AS declared_type
    FROM duckdb_columns() c LEFT JOIN (SELECT database_oid, view_oid, json_extract_string(comment, '$.types[*]') AS types
    FROM duckdb_views() WHERE starts_with(comment, '{' || chr(34) || 'medalist')) v ON v.database_oid = c.database_oid AND view_oid = table_oid
    WHERE NOT (ends_with(column_name, '#offset') AND data_type = 'SMALLINT'))";

#[derive(Clone, Debug)]
pub struct StoredColumn {
    pub name: Ident,
    pub declared: Declared,
    pub duckdb_type: String,
    /// DuckDB's SQL.
    pub default: Option<String>,
    pub not_null: bool,
    /// A TIMESTAMP_TZ gains its hidden column with the first write that may be outside UTC.
    pub has_offsets: bool,
    pub default_offset: Option<String>,
    pub is_in_cased_table: bool,
}

#[derive(Clone, Debug)]
pub struct StoredTable {
    /// What DuckDB calls it.
    pub name: Name,
    pub columns: Vec<StoredColumn>,
}

/// Whether this column of DuckDB's holds another's offsets.
pub fn is_hidden(name: &str, duckdb_type: &str) -> bool {
    name.ends_with(OFFSET_SUFFIX) && duckdb_type == OFFSET_TYPE
}

/// The note in what DuckDB shows as a default, and the default proper.
fn split_default(shown: &str) -> (Option<&str>, Option<&str>) {
    let noted = shown.strip_prefix(NOTE_START).and_then(|rest| rest.strip_suffix(" END")?.split_once(NOTE_END));
    let (note, default) = noted.map_or((None, shown), |(note, default)| (Some(note), default));
    (note, Some(default).filter(|default| *default != "NULL"))
}

/// The type that a column's default notes, as Snowflake spells it.
pub fn noted_type(shown_default: &str) -> Option<&str> {
    split_default(shown_default).0.map(|note| note.trim_end_matches(CASED)).filter(|note| !note.is_empty())
}

impl StoredColumn {
    pub fn new(name: Ident, declared: Declared) -> Self {
        Self {
            name,
            declared,
            duckdb_type: declared.ty.in_duckdb(),
            default: None,
            not_null: false,
            has_offsets: false,
            default_offset: None,
            is_in_cased_table: false,
        }
    }

    pub fn offsets(&self) -> Ident {
        self.name.with_suffix(OFFSET_SUFFIX)
    }

    pub fn column(&self) -> Column {
        let offset = if self.has_offsets { Offset::Beside(self.offsets()) } else { Offset::Utc };
        let value = Value::new(self.name.to_string(), self.declared.ty).with_offset(offset);
        Column { name: self.name.clone(), value: Value { limit: self.declared.limit, ..value } }
    }

    pub fn default_value(&self) -> Value {
        let Some(default) = &self.default else { return Value::new("NULL", Type::Null) };
        let value = Value::new(format!("CAST({default} AS {})", self.duckdb_type), self.declared.ty);
        let value = Value { limit: self.declared.limit, ..value };
        match &self.default_offset {
            Some(minutes) => value.with_minutes(minutes),
            None => value,
        }
    }

    /// The default with its note, if there is either.
    pub fn noted_default(&self) -> Option<String> {
        let spelling = if self.declared.limit == Limit::None { String::new() } else { self.declared.to_string() };
        let note = spelling + if self.is_in_cased_table { CASED } else { "" };
        if note.is_empty() {
            return self.default.clone();
        }
        Some(format!(
            "CASE WHEN 'medalist: {note}' IS NULL THEN NULL ELSE {} END",
            self.default.as_deref().unwrap_or("NULL")
        ))
    }

    /// For CREATE TABLE, with the hidden column if there is one.
    pub fn definition(&self) -> String {
        let not_null = if self.not_null { " NOT NULL" } else { "" };
        let offsets = if self.has_offsets { format!(", {}", self.offsets_definition()) } else { String::new() };
        format!(
            "{} {}{}{not_null}{offsets}",
            self.name,
            self.duckdb_type,
            default_clause(self.noted_default().as_ref())
        )
    }

    pub fn offsets_definition(&self) -> String {
        format!("{} {OFFSET_TYPE}{}", self.offsets(), default_clause(self.default_offset.as_ref()))
    }

    /// The statements that give an existing column this one's default and note.
    pub fn set_default(&self, table: &Name) -> Vec<String> {
        let set = |column: &Ident, default: Option<&String>| match default {
            Some(default) => format!("ALTER TABLE {table} ALTER {column} SET DEFAULT ({default})"),
            None => format!("ALTER TABLE {table} ALTER {column} DROP DEFAULT"),
        };
        let offsets = self.has_offsets.then(|| set(&self.offsets(), self.default_offset.as_ref()));
        [set(&self.name, self.noted_default().as_ref())].into_iter().chain(offsets).collect()
    }

    /// `value` as this column holds it.
    pub fn fitted(&self, value: &Value) -> Result<Value> {
        let Declared { ty, limit } = self.declared;
        let is_other_kind = match (limit, value.limit) {
            (Limit::Array, Limit::Object) | (Limit::Object, Limit::Array) => true,
            (Limit::Array | Limit::Object, _) => ![ty, Type::Variant, Type::Null].contains(&value.ty),
            _ => ty == Type::Variant && value.ty == Type::Text,
        };
        let fitted = match value.to(ty) {
            _ if is_other_kind => Err(Error::other(format!(
                "Expression type does not match column data type, expecting {} but got {}",
                self.declared,
                value.declared()
            ))
            .with_remedy("convert it in a SELECT, with PARSE_JSON or TO_VARIANT")),
            Ok(same) if value.ty == Type::Null || (value.ty == ty && limit.holds(value.limit)) => Ok(same),
            converted => converted.and_then(|value| value.limited(limit, Invalid::Fails)),
        };
        fitted.map_err(|error| error.within(format!("column {}", self.name.as_str())))
    }
}

pub fn default_clause(default: Option<&String>) -> String {
    default.map(|sql| format!(" DEFAULT ({sql})")).unwrap_or_default()
}

impl StoredTable {
    pub fn visible(&self) -> Vec<Column> {
        self.columns.iter().map(StoredColumn::column).collect()
    }

    pub fn column(&self, name: &Ident) -> Result<&StoredColumn> {
        match self.columns.iter().find(|column| column.name == *name) {
            Some(column) => Ok(column),
            None => require(&self.visible(), name).and(Err(Error::other(format!("{name} is no column's name")))),
        }
    }
}

pub fn no_such_table(name: &Name) -> Error {
    Error::other(format!("table {} does not exist", name.label())).because(Reason::NotFound(Missing::Table))
}

impl Translator<'_, '_> {
    /// The table that a statement calls `name`.
    pub fn stored(&mut self, name: &Name) -> Result<StoredTable> {
        let physical = self.physical(name)?;
        // DuckDB finds its own system views from any schema.
        let lower = physical.last.as_str().to_lowercase();
        let may_be_system = ["duckdb_", "sqlite_", "pg_", "pragma_"].iter().any(|prefix| lower.starts_with(prefix));
        let mut columns = self.stored_columns(&physical)?;
        self.fold_names(&physical, columns.iter_mut().map(|column| &mut column.name))?;
        let is_doubtful = may_be_system || name.is_cased() || columns.iter().any(|column| column.is_in_cased_table);
        if is_doubtful && self.look_up(name)?.is_none() {
            return Err(no_such_table(name));
        }
        Ok(StoredTable { name: physical, columns })
    }

    /// Only a table has a `rowid` beside its columns. Asking for that is far quicker than DuckDB's list of views.
    pub fn surely_a_table(&mut self, name: &Name) -> Option<StoredTable> {
        let table = self.stored(name).ok()?;
        // A column of that name would answer too, as a value or as JSON with a field.
        let has_own = table.columns.iter().any(|column| column.name.as_str().eq_ignore_ascii_case("rowid"));
        let question = format!("SELECT rowid.rowid FROM {} AS rowid LIMIT 0", table.name);
        (!has_own && (self.ask)(&self.databases, &question).is_ok()).then_some(table)
    }

    /// The columns of whatever DuckDB finds by this name.
    pub fn stored_columns(&mut self, physical: &Name) -> Result<Vec<StoredColumn>> {
        // Unlike DESCRIBE, this never takes the name for a file's.
        let sql = format!(
            "SELECT cid, name, type, \"notnull\", dflt_value FROM pragma_table_info({})",
            quote(&physical.to_string())
        );
        let mut rows: Vec<(u64, String, String, bool, Option<String>)> = (self.ask)(&self.databases, &sql)?
            .read(|cells| Ok((cells.next()?, cells.next()?, cells.next()?, cells.next()?, cells.optional()?)))?;
        // This is quicker than an ORDER BY.
        rows.sort();
        let (hidden, own): (Vec<_>, Vec<_>) = rows.into_iter().partition(|(_, name, ty, ..)| is_hidden(name, ty));
        let mut hidden: HashMap<_, _> = hidden.into_iter().map(|(_, name, _, _, default)| (name, default)).collect();
        let column = |(_, name, duckdb_type, not_null, shown): (u64, String, String, bool, Option<String>)| {
            let shown = shown.as_deref().unwrap_or("NULL");
            let (note, default) = split_default(shown);
            let plain = Declared { ty: Type::from_duckdb(&duckdb_type), limit: Limit::None };
            // Another tool may have changed the type since.
            let noted =
                noted_type(shown).and_then(Declared::spelt).filter(|it| it.ty.in_duckdb() == plain.ty.in_duckdb());
            let offsets = hidden.remove(&format!("{name}{OFFSET_SUFFIX}")).filter(|_| plain.ty == Type::Tz);
            StoredColumn {
                name: Ident::exact(name),
                declared: noted.unwrap_or(plain),
                duckdb_type,
                default: default.map(str::to_owned),
                not_null,
                has_offsets: offsets.is_some(),
                default_offset: offsets.flatten(),
                is_in_cased_table: note.is_some_and(|note| note.ends_with(CASED)),
            }
        };
        Ok(own.into_iter().map(column).collect())
    }
}
