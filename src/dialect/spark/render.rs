//! Writing a query or an expression for Spark.

use super::{
    functions, name, text,
    tree::{Kind, Node, dotted, items},
    types::spark_type,
    unsupported,
};
use crate::domain::{Error, Ident, Missing, Reason, Result, Schema, sql};

/// Words that may stand before a bracket without being a function.
const KEYWORDS: [&str; 26] = [
    "ALL", "AND", "AS", "BETWEEN", "BY", "CASE", "DISTINCT", "ELSE", "EXCEPT", "EXISTS", "FROM", "HAVING", "ILIKE",
    "IN", "JOIN", "LIKE", "NOT", "ON", "OR", "OVER", "SELECT", "THEN", "UNION", "VALUES", "WHEN", "WHERE",
];
/// Words that may follow a table without being its alias.
const AFTER_A_TABLE: [&str; 26] = [
    "ANTI",
    "CLUSTER",
    "CROSS",
    "DISTRIBUTE",
    "EXCEPT",
    "FULL",
    "GROUP",
    "HAVING",
    "INNER",
    "INTERSECT",
    "JOIN",
    "LATERAL",
    "LEFT",
    "LIMIT",
    "MINUS",
    "NATURAL",
    "OFFSET",
    "ON",
    "ORDER",
    "QUALIFY",
    "RIGHT",
    "SEMI",
    "SORT",
    "UNION",
    "USING",
    "WHERE",
];
/// Words after which a user's statement names a table that it does not read rows from.
const BEFORE_A_TARGET: [&str; 10] =
    ["DESC", "DESCRIBE", "DETAIL", "EXISTS", "HISTORY", "INTO", "OPTIMIZE", "TABLE", "UPDATE", "VACUUM"];
const KEPT: &str = "`#kept`";

/// What stands for a table in a statement.
pub struct Named {
    /// For a FROM.
    pub rows: String,
    /// For a statement that changes or describes it.
    pub target: String,
}

pub trait Catalog {
    /// The session's temporary table or the lake's table that has this name of one to three parts, if any.
    fn table(&mut self, name: &[Ident]) -> Result<Option<Named>>;
}

pub fn render(nodes: &[Node<'_>], catalog: &mut dyn Catalog) -> Result<String> {
    let own = |word: &str| nodes.iter().position(|node| !node.is_verbatim && node.is(word));
    if let Some(qualify) = own("QUALIFY") {
        return qualified(nodes, qualify, catalog);
    }
    let (mut sql, mut at) = (String::new(), 0);
    while let Some(node) = nodes.get(at) {
        let (piece, length) = next_piece(&nodes[..at], &nodes[at..], catalog)?;
        sql += if at > 0 && node.follows_space { " " } else { "" };
        sql += &piece;
        at += length;
    }
    Ok(sql)
}

/// What `rest` starts with, and how many of its nodes that is.
fn next_piece(before: &[Node<'_>], rest: &[Node<'_>], catalog: &mut dyn Catalog) -> Result<(String, usize)> {
    let node = &rest[0];
    if let Some(piece) = table(before, rest, catalog)? {
        return Ok(piece);
    }
    let until = |words: &[&str]| rest.iter().position(|node| node.is_any(words)).unwrap_or(rest.len());
    Ok(match (&node.kind, rest) {
        (Kind::Group(inner), _) => (format!("({})", render(inner, catalog)?), 1),
        _ if node.is_verbatim => (node.raw.to_owned(), 1),
        (Kind::Quoted, _) => (name(&node.unquoted()), 1),
        (Kind::Text, _) => (text(&node.string().ok_or_else(|| unsupported(node.raw))?), 1),
        // Only Spark has an escape character by default.
        (_, [_, pattern, after @ ..])
            if node.is_any(&["LIKE", "ILIKE"])
                && !after.first().is_some_and(|next| next.is("ESCAPE"))
                && let Some(pattern) = pattern.string() =>
        {
            (format!("{} {}", node.raw, text(&pattern.replace('\\', r"\\"))), 2)
        }
        (_, [_, by, ..]) if node.is("ORDER") && by.is("BY") => {
            let end = until(&["ROWS", "RANGE", "LIMIT"]);
            (format!("ORDER BY {}", each(&rest[2..end], catalog, sort_key)?), end)
        }
        (_, [_, star, comma, ..]) if node.is("SELECT") && star.is("*") && comma.is(",") => {
            let end = from_in(rest).unwrap_or(rest.len());
            (format!("SELECT *, {}", each(&rest[3..end], catalog, computed_once)?), end)
        }
        (_, [_, colon, _, after @ ..]) if node.is(":") && colon.is(":") => {
            let end = 3 + usize::from(after.first().is_some_and(|it| it.group().is_some()));
            (format!("::{}", spark_type(&rest[2..end], catalog)?), end)
        }
        (Kind::Word, [_, Node { kind: Kind::Group(arguments), .. }, ..]) if !node.is_any(&KEYWORDS) => {
            (functions::call(&node.raw.to_uppercase(), arguments, catalog)?, 2)
        }
        // Both match part of the text in Spark, and all of it in Snowflake.
        _ if node.is_any(&["RLIKE", "REGEXP"]) => {
            return Err(unsupported(format_args!("{} outside REGEXP_LIKE", node.raw)));
        }
        _ => (node.raw.to_owned(), 1),
    })
}

fn each(
    list: &[Node<'_>],
    catalog: &mut dyn Catalog,
    write: fn(&[Node<'_>], &mut dyn Catalog) -> Result<String>,
) -> Result<String> {
    Ok(sql::list(items(list).into_iter().map(|item| write(item, catalog)).collect::<Result<Vec<_>>>()?))
}

/// Snowflake sorts NULL as the greatest value, and Spark as the least.
fn sort_key(key: &[Node<'_>], catalog: &mut dyn Catalog) -> Result<String> {
    let has = |word| key.iter().any(|node| node.is(word));
    let nulls = if has("NULLS") {
        ""
    } else if has("DESC") {
        " NULLS FIRST"
    } else {
        " NULLS LAST"
    };
    Ok(render(key, catalog)? + nulls)
}

/// Spark moves a filter below the columns that it reads by copying their expressions, which for a chain of casts grows
/// beyond all bounds. It leaves alone an expression that it cannot foresee.
fn computed_once(item: &[Node<'_>], catalog: &mut dyn Catalog) -> Result<String> {
    match item {
        [value @ .., word, alias] if word.is("AS") && !value.iter().any(|node| node.is("OVER")) => {
            let (value, alias) = (render(value, catalog)?, name(&alias.unquoted()));
            Ok(format!("IF(spark_partition_id() >= 0, {value}, NULL) AS {alias}"))
        }
        _ => render(item, catalog),
    }
}

/// The place of the FROM of the SELECT that `nodes` start with.
fn from_in(nodes: &[Node<'_>]) -> Option<usize> {
    (1..nodes.len()).find(|at| nodes[*at].is("FROM") && !nodes[at - 1].is("DISTINCT"))
}

fn qualified(nodes: &[Node<'_>], qualify: usize, catalog: &mut dyn Catalog) -> Result<String> {
    let select = nodes[..qualify].iter().rposition(|node| node.is("SELECT")).unwrap_or(0);
    let from = select + from_in(&nodes[select..qualify]).ok_or_else(|| unsupported("QUALIFY with no FROM"))?;
    let end = (qualify..nodes.len()).find(|at| nodes[*at].is_any(&["UNION", "ORDER", "LIMIT"])).unwrap_or(nodes.len());
    let pieces = [0..select, select..from, qualify + 1..end, from..qualify, end..nodes.len()];
    let [before, select, condition, from, after] = pieces.map(|piece| render(&nodes[piece], catalog));
    Ok(format!(
        "{} SELECT * EXCEPT ({KEPT}) FROM ({}, {} AS {KEPT} {}) WHERE {KEPT} {}",
        before?, select?, condition?, from?, after?
    ))
}

/// If `rest` starts with a name that has to be written another way.
fn table(before: &[Node<'_>], rest: &[Node<'_>], catalog: &mut dyn Catalog) -> Result<Option<(String, usize)>> {
    let parts = dotted(rest);
    let (names, length) =
        (Vec::from_iter(parts.iter().filter_map(|part| part.ident())), (2 * parts.len()).saturating_sub(1));
    let (is_read, is_target) = match before {
        [.., last] if last.is(".") => return Ok(None),
        [.., distinct, from] if distinct.is("DISTINCT") && from.is("FROM") => (false, false),
        [.., last] => (last.is_any(&["FROM", "JOIN", "USING"]), last.is_any(&BEFORE_A_TARGET)),
        [] => (false, false),
    };
    let is_listed = before.last().is_some_and(|last| last.is(",")) && from_in(before).is_some();
    // `ref()` renders so. To Spark these would be strings.
    let is_rendered = parts.len() > 2 && parts[..3].iter().all(|part| part.raw.starts_with('"'));
    let in_layer = |schema: &Ident| Schema::named(schema).is_some();
    let is_table = match &names[..] {
        [_] => is_read && !parts[0].is_verbatim && parts[0].raw.starts_with('"'),
        [schema, _] | [_, schema, _] => in_layer(schema) && (is_read || is_target || is_listed || is_rendered),
        [_, schema, table, column] if in_layer(schema) && catalog.table(&names[..3])?.is_some() => {
            return Ok(Some((format!("{}.{}", name(table.as_str()), name(column.as_str())), length)));
        }
        _ => false,
    };
    let found = if is_table { catalog.table(&names)? } else { None };
    let has_alias = rest.get(length).is_some_and(|next| next.ident().is_some() && !next.is_any(&AFTER_A_TABLE));
    let piece = match (found, names.last()) {
        (Some(named), _) if !is_read && !is_listed => named.target,
        (Some(named), Some(own)) if !has_alias => format!("{} AS {}", named.rows, name(own.as_str())),
        (Some(named), _) => named.rows,
        (None, _) if is_table && names.len() > 1 && !is_listed => {
            let message = format!("table {} does not exist", sql::joined(names.iter().map(Ident::as_str), "."));
            return Err(Error::other(message).because(Reason::NotFound(Missing::Table)));
        }
        (None, _) if is_rendered => sql::joined(names.iter().map(|part| name(part.as_str())), "."),
        (None, _) => return Ok(None),
    };
    Ok(Some((piece, length)))
}
