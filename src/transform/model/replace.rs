//! Making a model's table or view anew. One statement replaces it, so readers never miss it, and it keeps its grants.

use super::{Materialized, Model, increment};
use crate::{
    domain::{
        Ident, Result, TableName,
        sql::{self, literal},
    },
    target::{Relation, Session},
    transform::Node,
};

/// `select` gives a table's rows.
pub fn replace(
    session: &mut dyn Session,
    node: &Node,
    (model, select): (&Model, &str),
    existing: Option<&Relation>,
    was_dynamic: bool,
) -> Result<()> {
    let (table, config) = (&node.table, &model.config);
    let (kind, create) = match config.materialized {
        Materialized::View => ("VIEW", view(session, node, model)?),
        Materialized::DynamicTable => ("DYNAMIC TABLE", dynamic_table(table, model)),
        _ => {
            let select = match &config.unique_key[..] {
                [] => select.to_owned(),
                _ => increment::compute(session, table, select, config)
                    .map(|result| format!("SELECT * FROM {result}"))?,
            };
            let transient = if config.transient { "TRANSIENT " } else { "" };
            (
                "TABLE",
                format!("CREATE OR REPLACE {transient}TABLE {table}{} COPY GRANTS AS {select}\n", clustering(model)),
            )
        }
    };
    let old_kind = existing.map(|old| match (old.is_view, was_dynamic) {
        (true, _) => "VIEW",
        (false, true) => "DYNAMIC TABLE",
        (false, false) => "TABLE",
    });
    if let Some(old_kind) = old_kind.filter(|old_kind| *old_kind != kind) {
        // One kind cannot replace another, so the query is tried before the old one goes.
        columns_of(session, &model.sql)?;
        session.execute(&format!("DROP {old_kind} {table}"))?;
    }
    session.execute(&create).map(drop)
}

pub fn dynamic_table(table: &TableName, model: &Model) -> String {
    let config = &model.config;
    let lag = config.target_lag.as_deref().unwrap_or_default();
    let lag = if lag.eq_ignore_ascii_case("downstream") { "DOWNSTREAM".to_owned() } else { literal(lag) };
    format!(
        "CREATE OR REPLACE {}DYNAMIC TABLE {table} TARGET_LAG = {lag} WAREHOUSE = {} REFRESH_MODE = {}{} COPY GRANTS AS {}\n",
        if config.transient { "TRANSIENT " } else { "" },
        sql::list(&config.snowflake_warehouse),
        config.refresh_mode.unwrap_or("AUTO"),
        clustering(model),
        model.sql,
    )
}

/// A view's columns can be given comments only as it is made.
fn view(session: &mut dyn Session, node: &Node, model: &Model) -> Result<String> {
    let comments = &node.comments.columns;
    let names = if comments.is_empty() { Vec::new() } else { columns_of(session, &model.sql)? };
    let columns = sql::list(names.iter().map(|name| match comments.iter().find(|(described, _)| described == name) {
        Some((_, text)) => format!("{name} COMMENT {}", literal(text)),
        None => name.to_string(),
    }));
    let columns = if names.is_empty() { columns } else { format!(" ({columns})") };
    let secure = if model.config.secure { "SECURE " } else { "" };
    Ok(format!("CREATE OR REPLACE {secure}VIEW {}{columns} COPY GRANTS AS {}\n", node.table, model.sql))
}

fn clustering(model: &Model) -> String {
    match &model.config.cluster_by[..] {
        [] => String::new(),
        keys => format!(" CLUSTER BY ({})", sql::list(keys)),
    }
}

fn columns_of(session: &mut dyn Session, select: &str) -> Result<Vec<Ident>> {
    let none = session.execute(&format!("SELECT * FROM ({select}\n) AS \"MODEL\" LIMIT 0"))?;
    Ok(none.columns.into_iter().map(Ident::exact).collect())
}
