//! A translated query: its DuckDB SQL and its columns.

use sqlparser::ast;

use super::{scope::Column, tokens::fold, types::Type, value::Value};
use crate::domain::{Error, Ident, Result, sql::list};

#[derive(Clone, Debug)]
pub struct Table {
    pub sql: String,
    pub columns: Vec<Column>,
}

impl Table {
    pub fn select(columns: Vec<Column>, modifier: &str, rest: &str) -> Self {
        let items = list(columns.iter().map(|column| format!("{} AS {}", column.value.sql, column.name)));
        Self { sql: format!("SELECT {modifier}{items}{rest}"), columns }
    }

    /// A query of these names, expressions and types.
    pub fn of(columns: &[(&str, &str, Type)], from: &str) -> Self {
        let column =
            |(name, sql, ty): &(&str, &str, Type)| Column { name: Ident::exact(*name), value: Value::new(*sql, *ty) };
        Self::select(columns.iter().map(column).collect(), "", &format!(" FROM {from}"))
    }

    /// The same rows, with `change` applied to each column.
    pub fn mapped(self, mut change: impl FnMut(usize, &Value) -> Result<Value>) -> Result<Self> {
        let mut changed = false;
        let mut columns = Vec::new();
        for (index, column) in self.columns.iter().enumerate() {
            let before = column.value.passed_on_as(format!("\"#{index}\""));
            let value = change(index, &before)?;
            changed |= value.sql != before.sql;
            columns.push(Column { name: column.name.clone(), value });
        }
        if !changed {
            return Ok(Self { columns, ..self });
        }
        let fields = list((0..columns.len()).map(|index| format!("\"#{index}\"")));
        Ok(Self::select(columns, "", &format!(" FROM ({}) AS \"#rows\"({fields})", self.sql)))
    }

    pub fn converted(self, types: &[Type]) -> Result<Self> {
        same_width(types.len(), self.columns.len())?;
        self.mapped(|index, value| value.to(types.get(index).copied().unwrap_or(value.ty)))
    }
}

pub fn same_width(wanted: usize, found: usize) -> Result<()> {
    if wanted == found { Ok(()) } else { Err(Error::other(format!("expected {wanted} columns but found {found}"))) }
}

/// Gives the first columns the names that follow an alias.
pub fn rename(columns: &mut [Column], alias: &ast::TableAlias) -> Result<()> {
    same_width(alias.columns.len(), columns.len().min(alias.columns.len()))?;
    for (column, new) in columns.iter_mut().zip(&alias.columns) {
        column.name = fold(&new.name)?;
    }
    Ok(())
}
