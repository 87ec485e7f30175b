//! CREATE of databases, schemas, tables and views.

use sqlparser::parser::Parser;

use super::{
    Effect, Translator,
    cast::Invalid,
    definition::{ColumnDefinition, only_options, options, skip_constraint},
    scope::Name,
    statement::{ACCOUNT_OBJECTS, Statements, column_comment, comment_on, nothing},
    table::{Table, same_width},
    template::quote,
    tokens::Tokens,
    types::Type,
    unsupported,
    value::{Offset, Value},
};
use crate::domain::{Error, Result, sql::list};

impl Translator<'_, '_> {
    pub(super) fn create(&mut self, tokens: &mut Tokens) -> Result<Statements> {
        let replace = tokens.eat("OR REPLACE");
        let mut temporary = false;
        while let Some(word) =
            tokens.eat_any(&["TEMPORARY", "TEMP", "VOLATILE", "LOCAL", "GLOBAL", "TRANSIENT", "SECURE"])
        {
            temporary |= matches!(word, "TEMPORARY" | "TEMP" | "VOLATILE");
        }
        if tokens.eat_any(&ACCOUNT_OBJECTS).is_some() {
            return Ok((nothing(tokens), Effect::Ddl));
        }
        let kind = tokens.eat_any(&["TABLE", "VIEW", "SCHEMA", "DATABASE"]).ok_or_else(|| tokens.refusal("CREATE"))?;
        let if_not_exists = tokens.eat("IF NOT EXISTS");
        if replace && if_not_exists {
            return Err(Error::other("OR REPLACE and IF NOT EXISTS exclude each other"));
        }
        let sql = match kind {
            "DATABASE" if replace => return Err(unsupported("CREATE OR REPLACE DATABASE")),
            "DATABASE" => {
                let name = tokens.ident()?;
                only_options(tokens, "CREATE DATABASE with")?;
                return Ok((Vec::new(), Effect::CreateDatabase { name, if_not_exists }));
            }
            "SCHEMA" => {
                let name = self.schema_name(tokens)?;
                only_options(tokens, "CREATE SCHEMA with")?;
                let create = format!("CREATE SCHEMA {}{name}", if if_not_exists { "IF NOT EXISTS " } else { "" });
                // As in Snowflake, the new schema becomes the current one.
                replace
                    .then(|| format!("DROP SCHEMA IF EXISTS {name} CASCADE"))
                    .into_iter()
                    .chain([create, format!("USE {name}")])
                    .collect()
            }
            _ => {
                let name = self.table_name(tokens)?;
                if temporary && !name.qualifiers.is_empty() {
                    return Err(unsupported("a temporary table or view in a named schema")
                        .with_remedy(format!("call it just {}", name.last.as_str())));
                }
                // A temporary table may hide a lasting one.
                if if_not_exists && !temporary && self.find_table(&name)?.is_some() {
                    return Ok((nothing(tokens), Effect::Ddl));
                }
                let head = format!(
                    "CREATE {}{}{kind} {}{name}",
                    if replace { "OR REPLACE " } else { "" },
                    if temporary { "TEMPORARY " } else { "" },
                    if if_not_exists { "IF NOT EXISTS " } else { "" },
                );
                self.create_relation(tokens, kind, &head, &name)?
            }
        };
        Ok((sql, Effect::Ddl))
    }

    fn create_relation(&mut self, tokens: &mut Tokens, kind: &str, head: &str, name: &Name) -> Result<Vec<String>> {
        let mut comment = options(tokens)?;
        let mut columns = Vec::new();
        if tokens.sees("(") {
            let item = |tokens: &mut Tokens| {
                if skip_constraint(tokens)? { Ok(None) } else { self.column_definition(tokens, name).map(Some) }
            };
            columns.extend(tokens.group(item)?.into_iter().flatten());
        }
        let copied = match tokens.eat_any(&["LIKE", "CLONE"]) {
            Some(how) => Some((self.table_name(tokens)?, how == "CLONE")),
            None => None,
        };
        comment = options(tokens)?.or(comment);
        let mut sql: Vec<String> = columns.iter().filter_map(|column| column.sequence.clone()).collect();
        if let Some((original, with_rows)) = copied {
            sql.push(format!("{head} ({})", self.copied_columns(&original)?));
            sql.extend(with_rows.then(|| format!("INSERT INTO {name} SELECT * FROM {original}")));
            if original == *name {
                return Err(unsupported("a copy of a table under its own name"));
            }
        } else if tokens.eat("AS") {
            let query = self.query(&*tokens.parse(Parser::parse_query)?)?;
            sql.push(format!("{head} AS {}", stored(query, &columns)?.sql));
            for column in &columns {
                let alter = format!("ALTER TABLE {name} ALTER {}", column.name);
                sql.extend(column.not_null.then(|| format!("{alter} SET NOT NULL")));
                sql.extend(column.default.as_ref().map(|default| format!("{alter} SET DEFAULT ({default})")));
            }
        } else if columns.is_empty() || kind == "VIEW" || !tokens.at_end() {
            return Err(tokens.refusal(&format!("CREATE {kind} with")));
        } else {
            let items = columns.iter().map(|column| Ok(column.sql()? + if column.not_null { " NOT NULL" } else { "" }));
            sql.push(format!("{head} ({})", list(items.collect::<Result<Vec<_>>>()?)));
        }
        sql.extend(comment.map(|text| comment_on(kind, name, &text)));
        sql.extend(
            columns.iter().filter_map(|column| Some(column_comment(name, &column.name, column.comment.as_ref()?))),
        );
        Ok(sql)
    }

    /// The column definitions of an existing table.
    fn copied_columns(&mut self, table: &Name) -> Result<String> {
        self.table_columns(table)?;
        let sql = format!(
            "SELECT string_agg('\"' || replace(name, '\"', '\"\"') || '\" ' || type \
             || coalesce(' DEFAULT (' || dflt_value || ')', '') || CASE WHEN \"notnull\" THEN ' NOT NULL' ELSE '' END, \
             ', ' ORDER BY cid) FROM pragma_table_info({})",
            quote(&table.to_string())
        );
        Ok(self.ask_for(&sql)?.unwrap_or_default())
    }
}

/// A query with the names and types that its table or view is to have.
fn stored(mut query: Table, columns: &[ColumnDefinition]) -> Result<Table> {
    if !columns.is_empty() {
        same_width(columns.len(), query.columns.len())?;
    }
    for (column, definition) in query.columns.iter_mut().zip(columns) {
        column.name = definition.name.clone();
    }
    let mut seen = std::collections::HashSet::new();
    if let Some(twice) = query.columns.iter().find(|column| !seen.insert(column.name.as_str().to_lowercase())) {
        return Err(Error::other(format!("duplicate column name '{}'", twice.name.as_str())));
    }
    query.mapped(|index, value| {
        let value = match columns.get(index).and_then(|column| column.declared) {
            Some(declared) => value.cast(declared, Invalid::Fails)?,
            None => value.clone(),
        };
        if matches!(value.offset, Offset::Zone(_)) {
            return Err(unsupported("storing a TIMESTAMP_TZ in a zone other than UTC")
                .with_remedy("cast the result of CONVERT_TIMEZONE to TIMESTAMP_NTZ"));
        }
        // DuckDB's own type may be narrower, and for a constant NULL it is INTEGER.
        let template =
            if value.ty == Type::Foreign { "($1)" } else { &format!("CAST($1 AS {})", value.ty.in_duckdb()) };
        Ok(Value::filled(template, &[&value], value.ty))
    })
}
