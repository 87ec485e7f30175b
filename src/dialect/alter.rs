//! ALTER of tables and views.

use sqlparser::parser::Parser;

use super::{
    Translator,
    definition::{only_options, skip_constraint},
    scope::{Column, Name, only, require},
    statement::{ACCOUNT_OBJECTS, column_comment, comment_on, nothing},
    template::quote,
    tokens::Tokens,
    types::{Declared, Type},
    unsupported,
};
use crate::domain::{Error, Result};

/// Changes to what is not kept here: clustering, keys, tags and storage settings.
const WITHOUT_LOCAL_MEANING: [&str; 13] = [
    "CLUSTER BY",
    "DROP CLUSTERING KEY",
    "SUSPEND RECLUSTER",
    "RESUME RECLUSTER",
    "DROP CONSTRAINT",
    "DROP PRIMARY KEY",
    "DROP UNIQUE",
    "DROP FOREIGN KEY",
    "RENAME CONSTRAINT",
    "ADD SEARCH OPTIMIZATION",
    "SET TAG",
    "SET SECURE",
    "UNSET",
];

impl Translator<'_, '_> {
    pub(super) fn alter(&mut self, tokens: &mut Tokens) -> Result<Vec<String>> {
        if tokens.eat_any(&ACCOUNT_OBJECTS).is_some() {
            return Ok(nothing(tokens));
        }
        if let Some(kind) = tokens.eat_any(&["SCHEMA", "DATABASE"]) {
            tokens.eat("IF EXISTS");
            tokens.name()?;
            tokens.eat("SET");
            return only_options(tokens, &format!("ALTER {kind} with")).map(|_| Vec::new());
        }
        let kind = tokens.eat_any(&["TABLE", "VIEW"]).ok_or_else(|| tokens.refusal("ALTER"))?;
        let Some(table) = self.existing_table(tokens)? else { return Ok(nothing(tokens)) };
        let columns = self.table_columns(&table)?;
        let alter = format!("ALTER {kind} {table}");
        if tokens.eat("UNSET COMMENT") {
            return Ok(vec![format!("COMMENT ON {kind} {table} IS NULL")]);
        }
        if tokens.eat_any(&WITHOUT_LOCAL_MEANING).is_some() {
            return Ok(nothing(tokens));
        }
        let actions = ["RENAME TO", "RENAME COLUMN", "SWAP WITH", "ADD", "DROP", "ALTER", "MODIFY", "SET"];
        match tokens.eat_any(&actions).ok_or_else(|| tokens.refusal(&format!("ALTER {kind} with")))? {
            "RENAME TO" => Ok(vec![format!("{alter} RENAME TO {}", self.sibling(tokens, &table)?.last)]),
            "RENAME COLUMN" => {
                let old = &require(&columns, &tokens.ident()?)?.name;
                tokens.expect("TO")?;
                Ok(vec![format!("{alter} RENAME COLUMN {old} TO {}", tokens.ident()?)])
            }
            "SWAP WITH" => {
                let (other, aside) = (self.sibling(tokens, &table)?, table.beside(table.last.with_suffix("#swap")));
                self.table_columns(&other)?;
                let moves = [(&table, &aside), (&other, &table), (&aside, &other)];
                Ok(moves.map(|(from, to)| format!("ALTER TABLE {from} RENAME TO {}", to.last)).into())
            }
            "ADD" if skip_constraint(tokens)? => Ok(Vec::new()),
            "ADD" => self.add_columns(tokens, &table, &columns),
            "DROP" => {
                tokens.eat("COLUMN");
                let optional = if tokens.eat("IF EXISTS") { "IF EXISTS " } else { "" };
                tokens.list(|tokens| Ok(format!("{alter} DROP COLUMN {optional}{}", tokens.ident()?)))
            }
            "SET" => {
                let comment = only_options(tokens, &format!("ALTER {kind} SET"))?;
                Ok(comment.iter().map(|text| comment_on(kind, &table, text)).collect())
            }
            _ => {
                let change = |tokens: &mut Tokens| alter_column(tokens, &table, &columns);
                let changes = if tokens.sees("(") { tokens.group(change)? } else { tokens.list(change)? };
                Ok(changes.into_iter().flatten().collect())
            }
        }
    }

    /// Reads the name of a table in the same schema: DuckDB cannot move one.
    fn sibling(&mut self, tokens: &mut Tokens, table: &Name) -> Result<Name> {
        let other = self.table_name(tokens)?;
        if self.full_qualifiers(&other)? != self.full_qualifiers(table)? {
            return Err(unsupported(format!("moving {} to another schema", table.label()))
                .with_remedy("give both names the same schema, or use CREATE TABLE … CLONE and DROP TABLE"));
        }
        Ok(other)
    }

    fn full_qualifiers(&mut self, name: &Name) -> Result<Vec<String>> {
        let mut qualifiers = Vec::new();
        for implied in ["current_database", "current_schema"].iter().take(2 - name.qualifiers.len()) {
            qualifiers.extend(self.ask_for(&format!("SELECT {implied}()"))?);
        }
        qualifiers.extend(name.qualifiers.iter().map(|part| part.as_str().to_owned()));
        Ok(qualifiers)
    }

    fn add_columns(&mut self, tokens: &mut Tokens, table: &Name, existing: &[Column]) -> Result<Vec<String>> {
        tokens.eat("COLUMN");
        let mut optional = false;
        let mut sql = Vec::new();
        let enclosed = tokens.eat("(");
        tokens.list(|tokens| {
            tokens.eat("COLUMN");
            optional |= tokens.eat("IF NOT EXISTS");
            let mut column = self.column_definition(tokens, table)?;
            if optional && only(existing, &column.name)?.is_some() {
                return Ok(());
            }
            // With anything but a literal, DuckDB updates every row, and then allows no other change in the transaction.
            if let (Some(default), None) = (&column.default, &column.sequence) {
                column.default = self.ask_for(&format!("SELECT CAST({default} AS VARCHAR)"))?.map(|text| quote(&text));
            }
            sql.extend(column.sequence.clone());
            sql.push(format!("ALTER TABLE {table} ADD COLUMN {}", column.sql()?));
            sql.extend(column.not_null.then(|| format!("ALTER TABLE {table} ALTER {} SET NOT NULL", column.name)));
            sql.extend(column.comment.map(|text| column_comment(table, &column.name, &text)));
            Ok(())
        })?;
        if enclosed {
            tokens.expect(")")?;
        }
        Ok(sql)
    }
}

fn alter_column(tokens: &mut Tokens, table: &Name, columns: &[Column]) -> Result<Option<String>> {
    tokens.eat("COLUMN");
    let Column { name, value } = require(columns, &tokens.ident()?)?;
    let alter = format!("ALTER TABLE {table} ALTER {name}");
    if let Some(change) = tokens.eat_any(&["SET NOT NULL", "DROP NOT NULL", "DROP DEFAULT", "NOT NULL"]) {
        return Ok(Some(format!("{alter} {}", if change == "NOT NULL" { "SET NOT NULL" } else { change })));
    }
    if tokens.eat("COMMENT") {
        return Ok(Some(column_comment(table, name, &tokens.text()?)));
    }
    if tokens.eat("UNSET COMMENT") {
        return Ok(Some(format!("COMMENT ON COLUMN {table}.{name} IS NULL")));
    }
    if tokens.eat_any(&["SET DATA TYPE", "TYPE"]).is_none() && tokens.eat_any(&["SET", "UNSET"]).is_some() {
        return Err(tokens.refusal("changing a column's"));
    }
    // Snowflake changes only a length or a precision.
    match (value.ty, Declared::of(&tokens.parse(Parser::parse_data_type)?)?.ty) {
        (old, new) if old == new => Ok(None),
        (Type::Number(_, old), new @ Type::Number(_, scale)) if old == scale => {
            Ok(Some(format!("{alter} SET DATA TYPE {}", new.in_duckdb())))
        }
        (old, new) => Err(Error::other(format!("cannot change column {} from type {old} to {new}", name.as_str()))
            .with_remedy("add a new column, fill it, and drop the old one")),
    }
}
