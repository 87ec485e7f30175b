//! What CREATE and ALTER both read: a column's definition, constraints, and an object's options.

use sqlparser::parser::Parser;

use super::{
    Translator,
    scope::Name,
    template::quote,
    tokens::Tokens,
    types::{Declared, Type},
    unsupported,
};
use crate::domain::{Error, Ident, Result};

/// Settings of storage and history, which change no result.
const STORAGE_SETTINGS: [&str; 4] =
    ["DATA_RETENTION_TIME_IN_DAYS", "MAX_DATA_EXTENSION_TIME_IN_DAYS", "CHANGE_TRACKING", "ENABLE_SCHEMA_EVOLUTION"];

pub struct ColumnDefinition {
    pub name: Ident,
    /// A view's columns have none, and those of CREATE TABLE AS need none.
    pub declared: Option<Declared>,
    pub default: Option<String>,
    pub not_null: bool,
    pub comment: Option<String>,
    /// The statement that makes the sequence of an AUTOINCREMENT.
    pub sequence: Option<String>,
}

impl ColumnDefinition {
    /// Name, type and default.
    pub fn sql(&self) -> Result<String> {
        let declared =
            self.declared.ok_or_else(|| Error::other(format!("column {} needs a type", self.name.as_str())))?;
        let default = self.default.as_ref().map(|sql| format!(" DEFAULT ({sql})")).unwrap_or_default();
        Ok(format!("{} {}{default}", self.name, declared.ty.in_duckdb()))
    }
}

impl Translator<'_, '_> {
    pub(super) fn column_definition(&mut self, tokens: &mut Tokens, table: &Name) -> Result<ColumnDefinition> {
        let name = tokens.ident()?;
        let untyped = [",", ")", "COMMENT"].iter().any(|next| tokens.sees(next));
        let declared = if untyped { None } else { Some(Declared::of(&tokens.parse(Parser::parse_data_type)?)?) };
        let mut column =
            ColumnDefinition { name, declared, default: None, not_null: false, comment: None, sequence: None };
        while !(tokens.at_end() || tokens.sees(",") || tokens.sees(")")) {
            if tokens.eat("NOT NULL") {
                column.not_null = true;
            } else if tokens.eat("COMMENT") {
                column.comment = Some(tokens.text()?);
            } else if tokens.eat("DEFAULT") {
                // Stops before a NOT NULL, which would otherwise be read as an operator.
                let expr = tokens.parse(|parser| parser.parse_subexpr(20))?;
                column.default = Some(self.value(&expr)?.to(declared.map_or(Type::Null, |declared| declared.ty))?.sql);
            } else if tokens.eat_any(&["AUTOINCREMENT", "IDENTITY"]).is_some() {
                let sequence = table.beside(table.last.with_suffix(&format!("#{}", column.name.as_str())));
                let (start, step) = sequence_options(tokens)?;
                column.sequence =
                    Some(format!("CREATE SEQUENCE IF NOT EXISTS {sequence} MINVALUE 0 START {start} INCREMENT {step}"));
                column.default = Some(format!("nextval({})", quote(&sequence.to_string())));
            } else if !(tokens.eat("NULL") || skip_constraint(tokens)?) {
                return Err(tokens.refusal("a column with"));
            }
        }
        Ok(column)
    }
}

fn sequence_options(tokens: &mut Tokens) -> Result<(u64, u64)> {
    let number = |tokens: &mut Tokens| {
        tokens.eat_any(&["WITH", "BY", "="]);
        tokens.parse(Parser::parse_literal_uint)
    };
    let (mut start, mut step) = (1, 1);
    if tokens.eat("(") {
        start = number(tokens)?;
        tokens.expect(",")?;
        step = number(tokens)?;
        tokens.expect(")")?;
    }
    loop {
        match tokens.eat_any(&["START", "INCREMENT", "ORDER", "NOORDER"]) {
            Some("START") => start = number(tokens)?,
            Some("INCREMENT") => step = number(tokens)?,
            Some(_) => {}
            None => return Ok((start, step)),
        }
    }
}

/// Passes over a key, if one is next. Snowflake does not enforce keys, so DuckDB must not hear of them.
pub fn skip_constraint(tokens: &mut Tokens) -> Result<bool> {
    let named = tokens.eat("CONSTRAINT");
    if named {
        tokens.ident()?;
    }
    if tokens.sees("CHECK (") {
        return Err(unsupported("CHECK constraints"));
    }
    let mut found = false;
    while let Some(word) = tokens.eat_any(&["PRIMARY KEY", "UNIQUE", "FOREIGN KEY", "REFERENCES"]) {
        found = true;
        if word == "REFERENCES" {
            tokens.name()?;
        }
        if tokens.sees("(") {
            tokens.group(Tokens::ident)?;
        }
        let properties = [
            "NOT ENFORCED",
            "NOT DEFERRABLE",
            "RELY",
            "NORELY",
            "ENABLE",
            "DISABLE",
            "VALIDATE",
            "NOVALIDATE",
            "ON DELETE",
            "ON UPDATE",
            "CASCADE",
            "RESTRICT",
            "NO ACTION",
            "SET NULL",
        ];
        while tokens.eat_any(&properties).is_some() {}
    }
    if named && !found { Err(tokens.refusal("the constraint")) } else { Ok(found) }
}

/// Reads the options of an object, and gives its comment: no other has a local meaning.
pub fn options(tokens: &mut Tokens) -> Result<Option<String>> {
    let mut comment = None;
    loop {
        if tokens.eat("COMMENT") {
            tokens.eat("=");
            comment = Some(tokens.text()?);
        } else if tokens.eat_any(&["CLUSTER BY LINEAR", "CLUSTER BY", "WITH TAG", "TAG"]).is_some() {
            tokens.skip_one()?;
        } else if tokens.eat_any(&STORAGE_SETTINGS).is_some() {
            tokens.expect("=")?;
            tokens.skip_one()?;
        } else if tokens.eat_any(&["COPY GRANTS", "WITH MANAGED ACCESS", ","]).is_none() {
            return Ok(comment);
        }
    }
}

/// Like [`options`], where nothing else may follow.
pub fn only_options(tokens: &mut Tokens, context: &str) -> Result<Option<String>> {
    let comment = options(tokens)?;
    if tokens.at_end() { Ok(comment) } else { Err(tokens.refusal(context)) }
}
