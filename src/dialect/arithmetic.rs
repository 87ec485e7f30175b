//! `+ - * / %` with Snowflake's precision and scale. DuckDB would overflow small types and divide in floating point.

use super::{
    functions::{date_part::Part, dates},
    types::{MOST_DIGITS, Type},
    value::Value,
};
use crate::domain::Result;

/// The most digits that DuckDB keeps in 64 bits. It divides wider numbers some thirty times more slowly.
const NARROW: u8 = 18;

/// `sign` is `+` or `-`.
pub fn add(left: &Value, sign: char, right: &Value) -> Result<Value> {
    let days = |date: &Value, days: &Value| {
        Ok(Value::filled(&format!("($1 {sign} CAST($2 AS INTEGER))"), &[date, &days.integer()?], Type::Date))
    };
    match (left.ty, sign, right.ty) {
        (Type::Date, '-', Type::Date | Type::Text) => dates::difference(Part::Day, right, left),
        (Type::Date, _, _) => days(left, right),
        (_, '+', Type::Date) => days(right, left),
        _ => combine(left, right, &format!("($1 {sign} $2)"), |(whole1, s1), (whole2, s2)| {
            let ty = Type::digits(whole1.max(whole2) + 1, s1.max(s2));
            (format!("(CAST($1 AS {0}) {sign} CAST($2 AS {0}))", ty.in_duckdb()), ty)
        }),
    }
}

pub fn multiply(left: &Value, right: &Value) -> Result<Value> {
    combine(left, right, "($1 * $2)", |(whole1, s1), (whole2, s2)| {
        let ty = Type::digits(whole1 + whole2, (s1 + s2).min(s1.max(s2).max(12)));
        let wide = Type::digits(whole1 + whole2 + s2, s1).in_duckdb();
        let factor = Type::digits(whole2, s2).in_duckdb();
        (format!("CAST(CAST($1 AS {wide}) * CAST($2 AS {factor}) AS {})", ty.in_duckdb()), ty)
    })
}

pub fn divide(left: &Value, right: &Value) -> Result<Value> {
    combine(left, right, &unless_zero(right, "$1 / $2"), |(whole1, s1), (_, s2)| {
        let scale = s1.max((s1 + 6).min(12));
        let whole = whole1 + s2;
        (unless_zero(right, &quotient(s1, s2, whole, scale)), Type::digits(whole, scale))
    })
}

/// `$1 / $2`, of scales `s1` and `s2`. It divides integers and keeps one digit more, so that the cast rounds exactly.
pub fn quotient(s1: u8, s2: u8, whole: u8, scale: u8) -> String {
    let shift = scale + 1 + s2 - s1;
    let result = Type::digits(whole, scale).in_duckdb();
    let within = |digits: u8, integer: &str| {
        let unscaled = |sql, s| format!("CAST(CAST({sql} AS DECIMAL({digits},{s})) * {} AS {integer})", power(s));
        format!(
            "CAST(CAST(CAST({} * {} // {} AS DECIMAL({digits},0)) * 0.{}1 AS DECIMAL({digits},{scale})) AS {result})",
            unscaled("$1", s1),
            power(shift),
            unscaled("$2", s2),
            "0".repeat(scale.into()),
        )
    };
    let wide = within(MOST_DIGITS, "HUGEINT");
    match (NARROW.checked_sub(s1 + shift.max(s1)), NARROW.checked_sub(2 * s2)) {
        (Some(room1 @ 1..), Some(room2 @ 1..)) => if_small(room1, room2, &within(NARROW, "BIGINT"), &wide),
        _ => wide,
    }
}

pub fn remainder(left: &Value, right: &Value) -> Result<Value> {
    combine(left, right, &unless_zero(right, "$1 % $2"), |(whole1, s1), (whole2, s2)| {
        let scale = s1.max(s2);
        let ty = Type::digits(whole1.max(whole2), scale);
        let within = |digits: u8| {
            let operands = Type::Number(digits, scale).in_duckdb();
            format!("CAST(CAST($1 AS {operands}) % CAST($2 AS {operands}) AS {})", ty.in_duckdb())
        };
        let sql = match NARROW.checked_sub(scale) {
            Some(room) => if_small(room, room, &within(NARROW), &within(MOST_DIGITS)),
            None => within(MOST_DIGITS),
        };
        (unless_zero(right, &sql), ty)
    })
}

fn power(exponent: u8) -> String {
    format!("1{}", "0".repeat(exponent.into()))
}

/// Takes `narrow` for operands with at most so many digits before the point.
fn if_small(room1: u8, room2: u8, narrow: &str, wide: &str) -> String {
    format!("CASE WHEN abs($1) < {} AND abs($2) < {} THEN {narrow} ELSE {wide} END", power(room1), power(room2))
}

/// DuckDB answers a divisor of zero with NULL or infinity.
fn unless_zero(divisor: &Value, sql: &str) -> String {
    let constant = divisor.literal.as_deref().and_then(|digits| digits.parse::<f64>().ok());
    if constant.is_some_and(|number| number != 0.0) {
        return format!("({sql})");
    }
    format!("(CASE WHEN $2 = 0 AND $1 IS NOT NULL THEN error('Division by zero') ELSE {sql} END)")
}

/// Uses `float` if either side is one. `exact` gets each side's digits before and after the point.
fn combine(
    left: &Value,
    right: &Value,
    float: &str,
    exact: impl FnOnce((u8, u8), (u8, u8)) -> (String, Type),
) -> Result<Value> {
    if left.ty != Type::Float && right.ty != Type::Float {
        let (left, right) = (left.numeric()?, right.numeric()?);
        if let (Type::Number(p1, s1), Type::Number(p2, s2)) = (left.ty, right.ty) {
            let (template, ty) = exact((p1 - s1, s1), (p2 - s2, s2));
            return Ok(Value::filled(&template, &[&left, &right], ty));
        }
    }
    Ok(Value::filled(float, &[&left.to(Type::Float)?, &right.to(Type::Float)?], Type::Float))
}
