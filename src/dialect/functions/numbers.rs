//! Rounding, the divisions that allow zero, and logic on numbers and their bits.

use super::{
    super::{arithmetic, cast::Invalid, types::Type, value::Value},
    Call, Rule, apply,
    date_part::Part,
    dates, unsupported,
};
use crate::domain::Result;

pub const RULES: &[Rule] = &[
    ("ROUND", 1, 3, round),
    ("CEIL FLOOR TRUNC TRUNCATE", 1, 2, round),
    ("MOD", 2, 2, |call| arithmetic::remainder(call.arg(0)?, call.arg(1)?)),
    ("DIV0 DIV0NULL", 2, 2, divide_or_zero),
    ("BOOLAND", 2, 2, |call| logic(call, "($1 AND $2)")),
    ("BOOLOR", 2, 2, |call| logic(call, "($1 OR $2)")),
    ("BOOLXOR", 2, 2, |call| logic(call, "($1 <> $2)")),
    ("BOOLNOT", 1, 1, |call| logic(call, "(NOT $1)")),
    ("BITAND", 2, 2, |call| bitwise(call, "$1 & $2")),
    ("BITOR", 2, 2, |call| bitwise(call, "$1 | $2")),
    ("BITXOR", 2, 2, |call| bitwise(call, "xor($1, $2)")),
];

/// Unlike the operators, these functions round a number first, so 0.2 is false.
fn logic(call: &Call, template: &str) -> Result<Value> {
    let truth = |arg: &Value| match arg.ty {
        Type::Number(..) | Type::Float => apply("ROUND", vec![arg.clone()])?.to(Type::Boolean),
        _ => arg.to(Type::Boolean),
    };
    let args = call.args.iter().map(truth).collect::<Result<Vec<_>>>()?;
    Ok(Value::filled(template, &args.iter().collect::<Vec<_>>(), Type::Boolean))
}

fn bitwise(call: &Call, operation: &str) -> Result<Value> {
    let ty = Type::digits(u8::MAX, 0);
    let bits = |arg: &Value| {
        let whole = match arg.ty {
            Type::Binary => return Err(unsupported("a BINARY argument")),
            Type::Text => arg.convert(ty, Invalid::IsNull)?,
            _ => arg.to(ty)?,
        };
        Ok(Value::filled("CAST($1 AS HUGEINT)", &[&whole], Type::Foreign))
    };
    let template = format!("CAST({operation} AS {})", ty.in_duckdb());
    Ok(Value::filled(&template, &[&bits(call.arg(0)?)?, &bits(call.arg(1)?)?], ty))
}

fn round(call: &Call) -> Result<Value> {
    if call.name == "TRUNC" && call.arg(0)?.ty.is_moment() {
        return dates::truncate(Part::period(call.arg(1)?)?, call.arg(0)?);
    }
    let value = if call.arg(0)?.ty == Type::Text { call.arg(0)?.to(Type::Float)? } else { call.arg(0)?.numeric()? };
    if call.args.get(1).is_some_and(|scale| scale.ty == Type::Null) {
        return Ok(Value::filled("(CASE WHEN FALSE THEN $1 END)", &[&value], value.ty));
    }
    let places = call.whole_constant(1, "a scale")?.unwrap_or(0).clamp(-37, 37);
    let to_even = match call.constant(2, "a rounding mode")?.map(str::to_uppercase).as_deref() {
        None | Some("HALF_AWAY_FROM_ZERO") => false,
        Some("HALF_TO_EVEN") if value.ty != Type::Float => true,
        Some(mode) => return Err(unsupported(format!("the rounding mode {mode} for {}", value.ty))),
    };
    let function = if call.name == "TRUNCATE" { "trunc".to_owned() } else { call.name.to_lowercase() };
    let Type::Number(precision, scale) = value.ty else {
        let template = match (function.as_str(), places) {
            ("round", _) => format!("round($1, {places})"),
            (_, 0) => format!("{function}($1)"),
            _ => format!("({function}($1 * 1e{places}) / 1e{places})"),
        };
        return Ok(Value::filled(&template, &[&value], Type::Float));
    };
    if places >= scale.into() {
        return Ok(value);
    }
    // Rounding up can add a digit, for which DuckDB's own type has no room.
    let ty = Type::digits((precision - scale).max(places.min(0).unsigned_abs() as u8) + 1, places.max(0) as u8);
    let wide = value.convert(Type::digits(precision - scale + 1, scale), Invalid::Fails)?;
    let step = Value::number(&format!("1e{}", -places)).map(|step| step.sql).unwrap_or_default();
    let cut = format!("trunc($1, {places})");
    let rounded = match function.as_str() {
        "round" if to_even => {
            format!("CASE WHEN abs($1 % (2 * {step})) * 2 = {step} THEN {cut} ELSE round($1, {places}) END")
        }
        "ceil" if places != 0 => format!("{cut} + CASE WHEN $1 > {cut} THEN {step} ELSE 0 END"),
        "floor" if places != 0 => format!("{cut} - CASE WHEN $1 < {cut} THEN {step} ELSE 0 END"),
        "ceil" | "floor" => format!("{function}($1)"),
        _ => format!("{function}($1, {places})"),
    };
    Ok(Value::filled(&format!("CAST({rounded} AS {})", ty.in_duckdb()), &[&wide], ty))
}

fn divide_or_zero(call: &Call) -> Result<Value> {
    let (dividend, mut divisor) = (call.arg(0)?.numeric()?, call.arg(1)?.numeric()?);
    if call.name == "DIV0NULL" {
        divisor = apply("ZEROIFNULL", vec![divisor])?;
    }
    let quotient = arithmetic::divide(&Value::new("$1", dividend.ty), &Value::new("$2", divisor.ty))?;
    let template = format!("(CASE WHEN $2 = 0 AND $1 IS NOT NULL THEN 0 ELSE {} END)", quotient.sql);
    Ok(Value::filled(&template, &[&dividend, &divisor], quotient.ty))
}
