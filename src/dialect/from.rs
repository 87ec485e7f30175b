//! The FROM clause: tables, subqueries and joins.

use sqlparser::ast::{self, Expr, JoinConstraint, JoinOperator, TableFactor};

use super::{
    Translator,
    cast::unify,
    functions, predicate, refuse_any,
    scope::{Column, Name, require},
    table::{Table, rename},
    tokens::fold,
    unsupported,
};
use crate::domain::{
    Ident, Result,
    sql::{joined, list},
};

impl Translator<'_, '_> {
    /// ` KEYWORD tables`, or nothing. Their columns come into scope.
    pub(super) fn tables(&mut self, keyword: &str, tables: &[ast::TableWithJoins]) -> Result<String> {
        let tables = tables.iter().map(|table| self.joined_tables(table)).collect::<Result<Vec<_>>>()?;
        Ok(if tables.is_empty() { String::new() } else { format!(" {keyword} {}", list(tables)) })
    }

    fn joined_tables(&mut self, tables: &ast::TableWithJoins) -> Result<String> {
        let start = self.scope()?.visible.len();
        let mut sql = self.table_factor(&tables.relation)?;
        for join in &tables.joins {
            let (kind, constraint) = match &join.join_operator {
                JoinOperator::Join(on) | JoinOperator::Inner(on) | JoinOperator::CrossJoin(on) => ("INNER", on),
                JoinOperator::Left(on) | JoinOperator::LeftOuter(on) => ("LEFT", on),
                JoinOperator::Right(on) | JoinOperator::RightOuter(on) => ("RIGHT", on),
                JoinOperator::FullOuter(on) => ("FULL", on),
                _ => return Err(unsupported(format!("`{}`", join.to_string().trim()))),
            };
            let middle = self.scope()?.visible.len();
            let right = self.table_factor(&join.relation)?;
            let condition = match constraint {
                JoinConstraint::On(condition) => self.condition(condition)?,
                JoinConstraint::None => "true".to_owned(),
                JoinConstraint::Natural => self.join_using(kind, None, start, middle)?,
                JoinConstraint::Using(names) => {
                    let names = names.iter().map(|name| Ok(Name::of(name)?.last)).collect::<Result<_>>()?;
                    self.join_using(kind, Some(names), start, middle)?
                }
                JoinConstraint::UsingAlias(..) => return Err(unsupported("an alias for USING")),
            };
            sql += &format!(" {kind} JOIN {right} ON {condition}");
        }
        Ok(sql)
    }

    /// The condition of a USING or NATURAL join, whose sides' columns begin at `start` and `middle`. Merges them.
    fn join_using(&mut self, kind: &str, names: Option<Vec<Ident>>, start: usize, middle: usize) -> Result<String> {
        let visible = &mut self.scope()?.visible;
        let right = visible.split_off(middle);
        let left = visible.split_off(start);
        let names = names.unwrap_or_else(|| {
            let names = left.iter().map(|column| column.name.clone());
            names.filter(|name| right.iter().any(|column| column.name == *name)).collect()
        });
        let mut tests = vec!["true".to_owned()];
        for name in &names {
            let (a, b) = (&require(&left, name)?.value, &require(&right, name)?.value);
            tests.push(predicate::compare(a, "=", b)?.sql);
            let value = match kind {
                "FULL" => functions::apply("COALESCE", unify(&[a.clone(), b.clone()])?)?,
                "RIGHT" => b.clone(),
                _ => a.clone(),
            };
            visible.push(Column { name: name.clone(), value });
        }
        visible.extend(left.into_iter().chain(right).filter(|column| !names.contains(&column.name)));
        Ok(joined(tests, " AND "))
    }

    pub(super) fn table_factor(&mut self, factor: &TableFactor) -> Result<String> {
        match factor {
            TableFactor::Table {
                name, alias, args: None, version, sample, with_hints, json_path, partitions, ..
            } => {
                refuse_any(&[
                    ("time travel", version.is_some()),
                    ("SAMPLE", sample.is_some()),
                    ("table hints", !with_hints.is_empty() || !partitions.is_empty() || json_path.is_some()),
                    ("reading a stage", name.to_string().starts_with('@')),
                ])?;
                self.named_table(Name::of(name)?, alias.as_ref())
            }
            TableFactor::Derived { lateral, subquery, alias, sample } => {
                refuse_any(&[("SAMPLE", sample.is_some())])?;
                // Only a lateral subquery sees the tables before it.
                let hidden = if *lateral { None } else { self.scopes.pop() };
                let table = self.query(subquery);
                self.scopes.extend(hidden);
                self.derived(table?, None, alias.as_ref())
            }
            TableFactor::NestedJoin { table_with_joins, alias: None } => {
                Ok(format!("({})", self.nested(|this| this.joined_tables(table_with_joins))?))
            }
            TableFactor::Function { name, args, alias, with_ordinality: false, .. }
            | TableFactor::Table { name, args: Some(ast::TableFunctionArgs { args, .. }), alias, .. } => {
                let table = self.table_function(name, args)?;
                self.derived(table, None, alias.as_ref())
            }
            TableFactor::TableFunction {
                expr: Expr::Function(ast::Function { name, args: ast::FunctionArguments::List(args), .. }),
                alias,
            } => {
                let table = self.table_function(name, &args.args)?;
                self.derived(table, None, alias.as_ref())
            }
            TableFactor::Pivot { alias, .. } => {
                let table = self.nested(|this| this.scoped(|this| this.pivot(factor)))?;
                self.derived(table, None, alias.as_ref())
            }
            TableFactor::Unpivot { alias, .. } => {
                let table = self.nested(|this| this.scoped(|this| this.unpivot(factor)))?;
                self.derived(table, None, alias.as_ref())
            }
            TableFactor::MatchRecognize { .. } => Err(unsupported("MATCH_RECOGNIZE")),
            other => Err(unsupported(format!("`{other}` as a table"))),
        }
    }

    fn named_table(&mut self, name: Name, alias: Option<&ast::TableAlias>) -> Result<String> {
        let cte = self.ctes.iter().rev().find(|(cte, _)| name.qualifiers.is_empty() && *cte == name.last);
        if let Some((_, columns)) = cte {
            return self.aliased(&name.to_string(), columns.clone(), Some(name), alias, true);
        }
        if let Some(view) = self.information_schema(&name)? {
            return self.derived(view, Some(name), alias);
        }
        let columns = self.table_columns(&name)?;
        self.aliased(&name.to_string(), columns, Some(name), alias, false)
    }

    fn derived(&mut self, table: Table, name: Option<Name>, alias: Option<&ast::TableAlias>) -> Result<String> {
        // DuckDB sees by itself whether a subquery is lateral.
        self.aliased(&format!("({})", table.sql), table.columns, name, alias, false)
    }

    fn aliased(
        &mut self,
        sql: &str,
        mut columns: Vec<Column>,
        mut name: Option<Name>,
        alias: Option<&ast::TableAlias>,
        mut by_position: bool,
    ) -> Result<String> {
        if let Some(alias) = alias {
            rename(&mut columns, alias)?;
            by_position |= !alias.columns.is_empty();
            name = Some(Name::bare(fold(&alias.name)?));
        }
        Ok(format!("{sql} {}", self.add_source(name, &columns, by_position)?))
    }
}
