//! Views. Snowflake compiles a view's text anew for each query, and so does this: the text is kept in the view's comment.
//!
//! DuckDB also has the translation as an ordinary view, for other tools. A view that has only that is read through it.

use serde::{Deserialize, Serialize};
use sqlparser::{ast, parser::Parser};

use super::statement::comment_on;
use crate::{
    dialect::{
        Translator,
        objects::{place::Found, stored::no_such_table},
        queries::{
            scope::{Column, Name},
            table::Table,
        },
        syntax::{headings::Headings, tokens::Tokens},
        values::{
            types::{Limit, Type},
            value::{Offset, Value},
        },
    },
    domain::{Error, Ident, Result},
};

/// The user's part of the `comment` in `duckdb_views()`.
pub const VIEW_COMMENT: &str =
    r#"CASE WHEN starts_with(comment, '{"medalist') THEN json_extract_string(comment, '$.comment') ELSE comment END"#;

#[derive(Serialize, Deserialize)]
pub struct Definition {
    /// The whole CREATE VIEW.
    #[serde(rename = "medalist")]
    pub statement: String,
    pub columns: Vec<String>,
    /// For INFORMATION_SCHEMA, where they say more than DuckDB's.
    types: Vec<Option<String>>,
    pub comment: Option<String>,
}

impl Definition {
    pub fn of(view: &Found) -> Option<Self> {
        serde_json::from_str(view.comment.as_deref().filter(|_| view.kind == "VIEW")?).ok()
    }

    fn kept_in(&self, view: &Name) -> String {
        comment_on("VIEW", view, &serde_json::to_string(self).unwrap_or_default())
    }

    pub fn query(&self) -> Result<Box<ast::Query>> {
        let mut tokens = Tokens::new(&self.statement)?;
        while !tokens.eat("AS") {
            tokens.skip_one()?;
        }
        tokens.parse(Parser::parse_query)
    }
}

impl Found {
    /// The statement that sets or removes the user's comment.
    pub fn commented(&self, text: Option<String>) -> String {
        match (Definition::of(self), text) {
            (Some(definition), comment) => Definition { comment, ..definition }.kept_in(&self.name),
            (None, Some(text)) => comment_on(&self.kind, &self.name, &text),
            (None, None) => format!("COMMENT ON {} {} IS NULL", self.kind, self.name),
        }
    }
}

impl Translator<'_, '_> {
    /// What stands for a table or view in a FROM clause, and its columns.
    pub fn relation(&mut self, name: &Name) -> Result<(String, Vec<Column>)> {
        if let Some(table) = self.surely_a_table(name) {
            return Ok((table.name.to_string(), table.visible()));
        }
        let physical = self.physical(name)?;
        let view = self.in_any_case(&physical, false)?;
        let Some((definition, view)) = view.and_then(|view| Some((Definition::of(&view)?, view))) else {
            let table = self.stored(name)?;
            return Ok((table.name.to_string(), table.visible()));
        };
        if !self.is_called(&view, &physical)? {
            return Err(no_such_table(name));
        }
        let (name, is_for_duckdb) = (self.logical(&view.name), std::mem::take(&mut self.makes_view));
        let query = definition.query().and_then(|query| self.view_query(&name, (&definition.statement, &query)));
        self.makes_view = is_for_duckdb;
        let mut query = query.map_err(|error| error.within(format_args!("view {}", name.label())))?;
        let (declared, produced) = (definition.columns.len(), query.columns.len());
        if declared != produced {
            return Err(Error::other(format!(
                "View definition for '{}' declared {declared} column(s), but view query produces {produced} column(s)",
                name.label()
            ))
            .with_remedy("make the view again"));
        }
        query.columns.iter_mut().zip(definition.columns).for_each(|(column, name)| column.name = Ident::exact(name));
        // Other tools are to see it change when this view does.
        if is_for_duckdb && query.columns.iter().all(|column| column.value.offset == Offset::Utc) {
            return Ok((view.name.to_string(), query.columns));
        }
        let (columns, from) = query.opened();
        let query = Table::select(columns, "", &from);
        Ok((format!("({})", query.sql), query.columns))
    }

    /// A view's query sees nothing of the statement around it, and looks for names in the view's schema.
    fn view_query(&mut self, view: &Name, (statement, query): (&str, &ast::Query)) -> Result<Table> {
        if self.views.contains(view) {
            return Err(Error::other("it refers to itself"));
        }
        let outer = (std::mem::take(&mut self.scopes), std::mem::take(&mut self.ctes));
        let headings = std::mem::replace(&mut self.headings, Headings::new(statement));
        let may_name_seq = std::mem::replace(&mut self.may_name_seq, crate::dialect::names_seq(statement));
        self.views.push(view.clone());
        let table = self.query(query);
        self.views.pop();
        (self.headings, self.may_name_seq) = (headings, may_name_seq);
        (self.scopes, self.ctes) = outer;
        table?.mapped(|_, value| if value.ty == Type::Null { value.to(Type::Text) } else { Ok(value.clone()) })
    }

    /// The statements that make a view, the first of which starts with `head`. With no `names` it has the query's.
    pub fn make_view(
        &mut self,
        (head, physical): (&str, &Name),
        (statement, query): (&str, &ast::Query),
        names: &[Ident],
        comment: Option<String>,
    ) -> Result<Vec<String>> {
        let name = self.full_name(&self.logical(physical))?;
        self.makes_view = true;
        let query = self.view_query(&name, (statement, query));
        self.makes_view = false;
        let query = query?.named(names)?;
        let says_more = |value: &Value| (value.limit != Limit::None).then(|| value.declared().to_string());
        let definition = Definition {
            statement: statement.to_owned(),
            columns: query.columns.iter().map(|column| column.name.as_str().to_owned()).collect(),
            types: query.columns.iter().map(|column| says_more(&column.value)).collect(),
            comment,
        };
        let (mut columns, from) = query.opened();
        columns.iter_mut().for_each(|Column { value, .. }| *value = Value::new(value.in_own_type(), value.ty));
        let query = Table::select(columns, "", &from);
        Ok(vec![format!("{head} AS {}", query.sql), definition.kept_in(physical)])
    }

    /// Inside a view, CURRENT_DATABASE and CURRENT_SCHEMA are the view's own.
    pub fn place_of_view(&self, call: &ast::Function) -> Option<Value> {
        let (view, name) = (self.views.last()?, call.name.to_string());
        let part = ["CURRENT_DATABASE", "CURRENT_SCHEMA"].iter().position(|known| name.eq_ignore_ascii_case(known))?;
        Some(Value::text(view.qualifiers.get(part)?.as_str()))
    }
}
