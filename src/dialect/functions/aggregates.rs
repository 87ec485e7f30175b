//! The aggregates whose SQL depends on their argument's type.

use super::{
    super::{arithmetic, cast::Invalid, types::Type, value::Value},
    Call, MANY, Rule, unsupported,
};
use crate::domain::{
    Error, Result,
    sql::{joined, list},
};

pub const RULES: &[Rule] = &[
    ("COUNT", 1, MANY, count),
    ("SUM", 1, 1, sum),
    ("AVG", 1, 1, average),
    ("RATIO_TO_REPORT", 1, 1, ratio),
    ("MEDIAN", 1, 1, median),
    ("PERCENTILE_CONT PERCENTILE_DISC", 1, 1, percentile),
    ("LISTAGG", 1, 2, list_text),
    ("ARRAY_AGG ARRAYAGG ARRAY_UNIQUE_AGG", 1, 1, list_variants),
];

/// Counts the rows in which no argument is NULL, or JSON's null.
fn count(call: &Call) -> Result<Value> {
    let stripped = |arg: &Value| match arg.ty {
        Type::Variant => super::apply("STRIP_NULL_VALUE", vec![arg.clone()]).map(|value| value.sql),
        _ => Ok(arg.sql.clone()),
    };
    let args = call.args.iter().map(stripped).collect::<Result<Vec<_>>>()?;
    let counted = if let [only] = args.as_slice() {
        only.clone()
    } else {
        let complete = joined(args.iter().map(|arg| format!("{arg} IS NOT NULL")), " AND ");
        format!("CASE WHEN {complete} THEN row({}) END", list(args))
    };
    call.aggregate("count({distinct}$1){over}", &[&Value::new(counted, Type::Foreign)], Type::COUNT)
}

/// Aggregates read text as FLOAT.
fn summand(value: &Value) -> Result<Value> {
    if value.ty == Type::Text { value.to(Type::Float) } else { value.numeric() }
}

fn sum(call: &Call) -> Result<Value> {
    let value = summand(call.arg(0)?)?;
    let ty = match value.ty {
        Type::Number(precision, scale) => Type::digits(precision - scale + 12, scale),
        other => other,
    };
    call.aggregate("sum({distinct}$1){over}", &[&value], ty)
}

fn average(call: &Call) -> Result<Value> {
    let value = summand(call.arg(0)?)?;
    let Type::Number(precision, scale) = value.ty else {
        return call.aggregate("avg({distinct}$1){over}", &[&value], Type::Float);
    };
    let count = call.aggregate("count({distinct}$1){over}", &[&value], Type::COUNT)?;
    let result_scale = scale.max((scale + 6).min(12));
    let whole = precision - scale + 12;
    // With no rows the sum is NULL, so the count needs no check for zero.
    let template = format!("({})", arithmetic::quotient(scale, 0, whole, result_scale));
    Ok(Value::filled(&template, &[&sum(call)?, &count], Type::digits(whole, result_scale)))
}

fn ratio(call: &Call) -> Result<Value> {
    if call.over.is_empty() || call.over.contains(" BETWEEN ") {
        return Err(unsupported("a window other than OVER ([PARTITION BY …] [ORDER BY …])"));
    }
    arithmetic::divide(&summand(call.arg(0)?)?, &super::apply("NULLIFZERO", vec![sum(call)?])?)
}

/// Interpolation gives a NUMBER three more decimals.
fn widened(value: &Value) -> Result<Value> {
    let value = summand(value)?;
    match value.ty {
        Type::Number(precision, scale) => value.convert(Type::digits(precision - scale, scale + 3), Invalid::Fails),
        _ => Ok(value),
    }
}

fn median(call: &Call) -> Result<Value> {
    let value = widened(call.arg(0)?)?;
    call.aggregate("quantile_cont($1, 0.5){over}", &[&value], value.ty)
}

fn percentile(call: &Call) -> Result<Value> {
    let [key] = call.order_keys.as_slice() else {
        return Err(Error::other("it needs WITHIN GROUP (ORDER BY …) with one expression"));
    };
    let fraction = call.arg(0)?.constant("a percentile")?;
    let fraction = fraction.parse::<f64>().ok().filter(|fraction| (0.0..=1.0).contains(fraction));
    let fraction = fraction.ok_or_else(|| Error::other("a percentile is between 0 and 1"))?;
    let (function, value) =
        if call.name == "PERCENTILE_CONT" { ("quantile_cont", widened(key)?) } else { ("quantile_disc", key.clone()) };
    let descending = call.order.trim_end_matches(" NULLS FIRST").trim_end_matches(" NULLS LAST").ends_with(" DESC");
    // DuckDB counts a negative fraction from the top.
    let template = match (descending, fraction == 0.0) {
        (true, true) => "max($1){over}".to_owned(),
        (true, false) => format!("{function}($1, -{fraction}){{over}}"),
        (false, _) => format!("{function}($1, {fraction}){{over}}"),
    };
    Call { order: String::new(), ..call.clone() }.aggregate(&template, &[&value], value.ty)
}

fn list_text(call: &Call) -> Result<Value> {
    let separator = Value::text(call.constant(1, "a separator")?.unwrap_or_default());
    let template = "coalesce(string_agg({distinct}$1, $2{order}){over}, '')";
    if !call.distinct || call.order.is_empty() {
        return call.aggregate(template, &[&call.arg(0)?.to(Type::Text)?, &separator], Type::Text);
    }
    Ok(Value::filled("coalesce(array_to_string($1, $2), '')", &[&collected(call, Type::Text)?, &separator], Type::Text))
}

fn list_variants(call: &Call) -> Result<Value> {
    let call = Call { distinct: call.distinct || call.name == "ARRAY_UNIQUE_AGG", ..call.clone() };
    Ok(Value::filled("coalesce(to_json($1), json_array())", &[&collected(&call, Type::Variant)?], Type::Variant))
}

/// The values that are not NULL, as a DuckDB list. They are converted after being collected, because DISTINCT can
/// order only by the very expression that it collects.
fn collected(call: &Call, ty: Type) -> Result<Value> {
    let value = call.arg(0)?;
    let values = call.aggregate("list({distinct}$1{order}) FILTER ($1 IS NOT NULL){over}", &[value], Type::Foreign)?;
    let item = value.passed_on_as("\"#item\"").to(ty)?;
    Ok(Value::new(format!("list_transform({}, lambda \"#item\": {})", values.sql, item.sql), Type::Foreign))
}
