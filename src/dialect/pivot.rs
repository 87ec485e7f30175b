//! PIVOT and UNPIVOT with listed values, as plain subqueries.

use sqlparser::ast::{self, Expr, FunctionArg, FunctionArgExpr, FunctionArguments, TableFactor};

use super::{
    Translator,
    cast::unify,
    expression::choice,
    functions,
    predicate::compare,
    scope::{Column, Name},
    table::Table,
    tokens::fold,
    types::Type,
    unsupported,
    value::{Offset, Value},
};
use crate::domain::{Ident, Result, sql::list};

impl Translator<'_, '_> {
    pub(super) fn pivot(&mut self, factor: &TableFactor) -> Result<Table> {
        let TableFactor::Pivot { table, aggregate_functions, value_column, value_source, default_on_null, .. } = factor
        else {
            return Err(unsupported(factor));
        };
        let ([ast::ExprWithAlias { expr: Expr::Function(function), alias: None }], [key]) =
            (aggregate_functions.as_slice(), value_column.as_slice())
        else {
            return Err(unsupported("PIVOT of anything but one aggregate, with no alias, for one column"));
        };
        let ast::PivotValueSource::List(wanted) = value_source else {
            return Err(unsupported("PIVOT without a list of values"));
        };
        let from = self.table_factor(table)?;
        let (measure, key) = (self.value(only_argument(function)?)?, self.value(key)?);
        let mut columns = self.columns_except(&[measure.clone(), key.clone()])?;
        let groups = list(columns.iter().map(|column| &column.value.sql));
        for item in wanted {
            let matching = choice("", &[compare(&key, "=", &self.value(&item.expr)?)?], std::slice::from_ref(&measure));
            let mut value = functions::apply(&Name::of(&function.name)?.label(), vec![matching])?;
            if let Some(default) = default_on_null {
                value = functions::apply("COALESCE", vec![value, self.value(default)?])?;
            }
            // The quotes of a text value are part of its column's name.
            let name = item.alias.as_ref().map_or_else(|| Ok(Ident::exact(item.expr.to_string())), fold)?;
            columns.push(Column { name, value });
        }
        Ok(Table::select(columns, "", &format!(" FROM {from} GROUP BY ({groups})")))
    }

    pub(super) fn unpivot(&mut self, factor: &TableFactor) -> Result<Table> {
        let TableFactor::Unpivot {
            table, value: Expr::Identifier(value), name, columns: listed, null_inclusion, ..
        } = factor
        else {
            return Err(unsupported("UNPIVOT into several columns"));
        };
        let from = self.table_factor(table)?;
        let sources = self.values(listed.iter().map(|item| &item.expr))?;
        let mut columns = self.columns_except(&sources)?;
        let cells = unify(&sources)?;
        let mut rows = Vec::new();
        for (item, cell) in listed.iter().zip(&cells) {
            let ((Some(label), _) | (None, Expr::Identifier(label))) = (&item.alias, &item.expr) else {
                return Err(unsupported(format!("`{}` in UNPIVOT", item.expr)));
            };
            rows.push(format!("({}, {})", Value::text(fold(label)?.as_str()).sql, cell.sql));
        }
        let cell = Value::new("\"#cells\".cell", cells.first().map_or(Type::Null, |cell| cell.ty));
        columns.push(Column { name: fold(name)?, value: Value::new("\"#cells\".label", Type::Text) });
        columns.push(Column { name: fold(value)?, value: cell.with_offset(Offset::shared(&cells)) });
        let keeps_nulls = *null_inclusion == Some(ast::NullInclusion::IncludeNulls);
        let filter = if keeps_nulls { "" } else { " WHERE \"#cells\".cell IS NOT NULL" };
        let rest = format!(" FROM {from}, LATERAL (VALUES {}) AS \"#cells\"(label, cell){filter}", list(rows));
        Ok(Table::select(columns, "", &rest))
    }

    fn columns_except(&mut self, used: &[Value]) -> Result<Vec<Column>> {
        let unused = |column: &&Column| used.iter().all(|value| value.sql != column.value.sql);
        Ok(self.scope()?.visible.iter().filter(unused).cloned().collect())
    }
}

fn only_argument(function: &ast::Function) -> Result<&Expr> {
    if let FunctionArguments::List(ast::FunctionArgumentList { args, duplicate_treatment: None, .. }) = &function.args
        && let [FunctionArg::Unnamed(FunctionArgExpr::Expr(column))] = args.as_slice()
        && matches!(column, Expr::Identifier(_) | Expr::CompoundIdentifier(_))
    {
        return Ok(column);
    }
    Err(unsupported(format!("`{function}` in PIVOT")))
}
