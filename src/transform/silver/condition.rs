//! A SQL condition on bronze columns, such as `deleted_when`.

use std::{collections::BTreeSet, ops::ControlFlow};

use serde::Serialize;
use sqlparser::{
    ast::{CastKind, DataType, Expr, visit_expressions},
    dialect::SnowflakeDialect,
    parser::Parser,
    tokenizer::Token,
};

use crate::{
    config::Fields,
    domain::{
        Error, Ident, Result,
        sql::{Dialect, literal},
    },
};

#[derive(Clone, Debug, Serialize)]
#[serde(transparent)]
pub struct Condition {
    text: String,
    #[serde(skip)]
    pub setting: &'static str,
    /// The bronze columns that it names. Those of one COALESCE stand in for each other.
    #[serde(skip)]
    pub reads: Vec<Vec<Ident>>,
}

impl Condition {
    pub fn read(fields: &mut Fields<'_>, setting: &'static str, about: &'static str, example: &str) -> Option<Self> {
        let text: String = fields.optional(setting, about)?;
        let parsed = Parser::new(&SnowflakeDialect).try_with_sql(&text).and_then(|mut parser| {
            let expression = parser.parse_expr()?;
            parser.expect_token(&Token::EOF).map(|_| expression)
        });
        let reads = parsed.map(|expression| groups_in(&expression)).unwrap_or_else(|cause| {
            let remedy = format!("write it as `{example}`");
            fields.report(setting, format_args!("is not one SQL condition: {cause}"), remedy);
            Vec::new()
        });
        Some(Self { text, setting, reads })
    }

    /// Met where `own` is, or where the column has the value.
    pub fn or_equal(own: Option<Self>, setting: &'static str, (column, value): (Ident, &str)) -> Self {
        let (text, reads) = own.map(|own| (format!(" OR ({}\n)", own.text), own.reads)).unwrap_or_default();
        Self {
            text: format!("{column} = {}{text}", literal(value)),
            setting,
            reads: [reads, vec![vec![column]]].concat(),
        }
    }

    /// Refuses what would meet other rows in `dialect` than on Snowflake.
    pub fn require_same_meaning(&self, dialect: Dialect) -> Result<()> {
        if dialect != Dialect::Spark {
            return Ok(());
        }
        let parsed = Parser::new(&SnowflakeDialect).try_with_sql(&self.text).and_then(|mut it| it.parse_expr());
        let find = |part: &Expr| match differs_on_spark(part) {
            true => ControlFlow::Break(part.to_string()),
            false => ControlFlow::Continue(()),
        };
        parsed.ok().and_then(|whole| visit_expressions(&whole, find).break_value()).map_or(Ok(()), |part| {
            Err(Error::config(format!("`{}` has {part}, which means something else on Spark", self.setting))
                .with_remedy("compare the text, or use TRY_TO_NUMBER, TRY_TO_DOUBLE, TRY_TO_BOOLEAN or TRY_TO_DATE"))
        })
    }

    /// Never NULL. The line break ends any comment in the user's text.
    pub fn is_met(&self) -> String {
        format!("COALESCE(({}\n), FALSE)", self.text)
    }
}

/// Spark converts by its own rules, and has a time of day and a variant only as text. A strict cast of plain text
/// either agrees or fails.
fn differs_on_spark(part: &Expr) -> bool {
    match part {
        Expr::Cast { kind, expr, data_type, .. } => {
            !matches!(kind, CastKind::Cast | CastKind::DoubleColon)
                || !matches!(**expr, Expr::Identifier(_) | Expr::Value(_))
                || matches!(data_type, DataType::Time(..))
                || data_type.to_string().eq_ignore_ascii_case("VARIANT")
        }
        Expr::Function(call) => {
            ["TRY_TO_TIME", "TRY_PARSE_JSON", "PARSE_JSON"].contains(&call.name.to_string().to_uppercase().as_str())
        }
        Expr::Like { pattern, .. } | Expr::ILike { pattern, .. } => !matches!(**pattern, Expr::Value(_)),
        _ => false,
    }
}

fn groups_in(expression: &Expr) -> Vec<Vec<Ident>> {
    let mut groups = Vec::<Vec<Ident>>::new();
    let _ = visit_expressions(expression, |part| {
        let is_choice = |name: String| ["COALESCE", "IFNULL", "NVL"].contains(&name.to_uppercase().as_str());
        if matches!(part, Expr::Identifier(_)) || matches!(part, Expr::Function(it) if is_choice(it.name.to_string())) {
            let names = Vec::from_iter(columns_in(part).into_iter().filter(|it| !groups.concat().contains(it)));
            groups.extend((!names.is_empty()).then_some(names));
        }
        ControlFlow::<()>::Continue(())
    });
    groups
}

fn columns_in(expression: &Expr) -> BTreeSet<Ident> {
    let mut columns = BTreeSet::new();
    let _ = visit_expressions(expression, |part| {
        if let Expr::Identifier(name) = part {
            columns.insert(Ident::from_sql(&name.value, name.quote_style.is_some()));
        }
        ControlFlow::<()>::Continue(())
    });
    columns
}
