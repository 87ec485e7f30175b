//! FLATTEN, SPLIT_TO_TABLE and GENERATOR, each as a subquery.

use sqlparser::ast::{self, Expr, FunctionArg, FunctionArgExpr};

use super::{
    Translator, functions::json, scope::Name, table::Table, tokens::fold, types::Type, unsupported, value::Value,
};
use crate::domain::{Error, Result};

impl Translator<'_, '_> {
    pub(super) fn table_function(&mut self, name: &ast::ObjectName, args: &[FunctionArg]) -> Result<Table> {
        let name = Name::of(name)?.label();
        let missing = || Error::other(format!("{name} lacks an argument"));
        match name.as_str() {
            "FLATTEN" => {
                let [input, path, outer, recursive, mode] =
                    self.named_args(&name, args, ["INPUT", "PATH", "OUTER", "RECURSIVE", "MODE"])?;
                if flag(recursive)? {
                    return Err(unsupported("FLATTEN with RECURSIVE"));
                }
                flatten(&input.ok_or_else(missing)?, path, flag(outer)?, mode)
            }
            "SPLIT_TO_TABLE" => {
                let [text, separator] = self.named_args(&name, args, ["STRING", "DELIMITER"])?;
                let (text, separator) = text.zip(separator).ok_or_else(missing)?;
                let parts = Value::filled(
                    "(CASE WHEN $2 = '' THEN [$1] WHEN $2 <> '' THEN string_split($1, $2) END)",
                    &[&text.to(Type::Text)?, &separator.to(Type::Text)?],
                    Type::Foreign,
                );
                let columns = [("INDEX", "\"#p\".n", Type::INTEGER), ("VALUE", "\"#p\".part", Type::Text)];
                Ok(Table::of(&columns, &format!("unnest({}) WITH ORDINALITY AS \"#p\"(part, n)", parts.sql)))
            }
            "GENERATOR" => {
                let [rows] = self.named_args(&name, args, ["ROWCOUNT"])?;
                let sql = format!("SELECT * FROM range({})", rows.ok_or_else(missing)?.integer()?.sql);
                Ok(Table { sql, columns: Vec::new() })
            }
            _ => Err(unsupported(format!("the table function {name}"))),
        }
    }

    /// The arguments in the order of `names`, whether given by name or by position.
    fn named_args<const N: usize>(
        &mut self,
        function: &str,
        args: &[FunctionArg],
        names: [&str; N],
    ) -> Result<[Option<Value>; N]> {
        let mut values = [const { None }; N];
        for (position, arg) in args.iter().enumerate() {
            let (index, expr) = match arg {
                FunctionArg::Unnamed(expr) => (Some(position), expr),
                FunctionArg::Named { name, arg, .. }
                | FunctionArg::ExprNamed { name: Expr::Identifier(name), arg, .. } => {
                    let name = fold(name)?;
                    (names.iter().position(|known| *known == name.as_str()), arg)
                }
                FunctionArg::ExprNamed { arg, .. } => (None, arg),
            };
            match (index.and_then(|index| values.get_mut(index)), expr) {
                (Some(slot), FunctionArgExpr::Expr(expr)) => *slot = Some(self.value(expr)?),
                _ => return Err(unsupported(format!("`{arg}` in {function}"))),
            }
        }
        Ok(values)
    }
}

fn flag(value: Option<Value>) -> Result<bool> {
    value.map_or(Ok(false), |value| value.sql.parse().map_err(|_| unsupported("a flag other than TRUE or FALSE")))
}

fn flatten(input: &Value, path: Option<Value>, outer: bool, mode: Option<Value>) -> Result<Table> {
    let path = path.unwrap_or_else(|| Value::text(""));
    let this = json::get_path(input, path.constant("a PATH")?)?.sql;
    let kinds = match mode.as_ref().map_or(Ok("BOTH"), |mode| mode.constant("a MODE"))?.to_uppercase().as_str() {
        "BOTH" => "'ARRAY', 'OBJECT'",
        "ARRAY" => "'ARRAY'",
        "OBJECT" => "'OBJECT'",
        other => return Err(Error::other(format!("FLATTEN has no mode {other}"))),
    };
    let mut items =
        "CASE json_type(kept) WHEN 'ARRAY' THEN json_extract(kept, '$[*]') ELSE json_extract(kept, '$.*') END"
            .to_owned();
    if outer {
        items = format!("CASE WHEN len({items}) > 0 THEN {items} ELSE [CAST(NULL AS JSON)] END");
    }
    // Lists that are unnested side by side stay in step, and the shorter is padded with NULL.
    let members = format!(
        "SELECT this, unnest(json_keys(kept)) AS key, unnest({items}) AS value, \
         unnest(range(CAST(json_array_length(kept) AS BIGINT))) AS n FROM (SELECT \"#input\" AS this, \
         CASE WHEN json_type(\"#input\") IN ({kinds}) THEN \"#input\" END AS kept FROM (SELECT {this} AS \"#input\"))"
    );
    let dot = if path.literal.as_deref() == Some("") { "" } else { "." };
    let full_path = format!(
        "({} || CASE WHEN value IS NULL THEN '' WHEN key IS NULL THEN '[' || n || ']' \
         WHEN regexp_full_match(key, '[A-Za-z_]\\w*') THEN '{dot}' || key ELSE '[''' || key || ''']' END)",
        path.sql
    );
    let columns = [
        ("KEY", "\"#f\".key", Type::Text),
        ("PATH", &full_path, Type::Text),
        ("INDEX", "n", Type::INTEGER),
        ("VALUE", "\"#f\".value", Type::Variant),
        ("THIS", "\"#f\".this", Type::Variant),
    ];
    Ok(Table::of(&columns, &format!("({members}) AS \"#f\"")))
}
