//! A Parquet value as JSON text, with nothing rounded.

use std::fmt::{Display, LowerExp};

use base64::{Engine, prelude::BASE64_STANDARD};
use jiff::{
    SignedDuration,
    civil::{DateTime, date},
};
use num_bigint::BigInt;
use parquet::{
    basic::{ConvertedType, LogicalType, TimeUnit},
    data_type::{ByteArray, Int96},
    schema::types::ColumnDescriptor,
};
use uuid::Uuid;

use crate::format::unpack::cells;

const MICRO: i128 = 1000;
const MILLI: i128 = 1_000_000;
const SECOND: i128 = 1_000_000_000;
const DAY: i128 = 86_400 * SECOND;
const JULIAN_DAY_OF_1970: i128 = 2_440_588;

/// As it is stored. The column's annotation says what it means.
pub enum Value {
    Bool(bool),
    Int(i64),
    Int96(Int96),
    Float(f32),
    Double(f64),
    Bytes(ByteArray),
}

impl Value {
    /// `None` if the value is not one that its column can hold.
    pub fn json(&self, column: &ColumnDescriptor) -> Option<String> {
        match self {
            Self::Bool(value) => Some(value.to_string()),
            Self::Int(value) => integer(*value, column),
            Self::Int96(value) => {
                let [low, high, day] = <[u32; 3]>::try_from(value.data()).ok()?.map(i128::from);
                timestamp((day - JULIAN_DAY_OF_1970) * DAY + (high << 32) + low, false)
            }
            Self::Float(value) => Some(float(*value)),
            Self::Double(value) => Some(float(*value)),
            Self::Bytes(value) => bytes(value.data(), column),
        }
    }
}

pub fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

fn integer(stored: i64, column: &ColumnDescriptor) -> Option<String> {
    let value = i128::from(stored);
    let nanos = |unit: &TimeUnit| match unit {
        TimeUnit::MILLIS => value * MILLI,
        TimeUnit::MICROS => value * MICRO,
        TimeUnit::NANOS => value,
    };
    match (column.logical_type_ref(), column.converted_type()) {
        (Some(LogicalType::Timestamp { is_adjusted_to_u_t_c, unit }), _) => {
            timestamp(nanos(unit), *is_adjusted_to_u_t_c)
        }
        (Some(LogicalType::Time { unit, .. }), _) => time(nanos(unit)),
        (_, ConvertedType::TIMESTAMP_MILLIS) => timestamp(value * MILLI, true),
        (_, ConvertedType::TIMESTAMP_MICROS) => timestamp(value * MICRO, true),
        (_, ConvertedType::TIME_MILLIS) => time(value * MILLI),
        (_, ConvertedType::TIME_MICROS) => time(value * MICRO),
        (_, ConvertedType::DATE) => Some(format!("\"{}\"", after_1970(value * DAY)?.date())),
        (_, ConvertedType::DECIMAL) => decimal(&stored.to_string(), column),
        (_, ConvertedType::UINT_32) => Some((stored as u32).to_string()),
        (_, ConvertedType::UINT_64) => Some(stored.cast_unsigned().to_string()),
        _ => Some(stored.to_string()),
    }
}

fn bytes(value: &[u8], column: &ColumnDescriptor) -> Option<String> {
    match (column.logical_type_ref(), column.converted_type()) {
        (Some(LogicalType::Uuid), _) => Some(format!("\"{}\"", Uuid::from_slice(value).ok()?)),
        (Some(LogicalType::Float16), _) => Some(float(half_float(u16::from_le_bytes(value.try_into().ok()?)))),
        (_, ConvertedType::UTF8 | ConvertedType::ENUM | ConvertedType::JSON) => str::from_utf8(value).ok().map(quoted),
        (_, ConvertedType::DECIMAL) => decimal(&BigInt::from_signed_bytes_be(value).to_string(), column),
        _ => Some(quoted(&BASE64_STANDARD.encode(value))),
    }
}

fn decimal(unscaled: &str, column: &ColumnDescriptor) -> Option<String> {
    let scale = usize::from(u8::try_from(column.type_scale()).ok()?);
    let (sign, digits) = unscaled.strip_prefix('-').map_or(("", unscaled), |digits| ("-", digits));
    let digits = format!("{digits:0>width$}", width = scale + 1);
    let (whole, fraction) = digits.split_at(digits.len() - scale);
    Some(format!("{sign}{whole}{}{fraction}", if scale > 0 { "." } else { "" }))
}

/// JSON has no numbers for `NaN`, `inf` and `-inf`, so they go as text.
fn float<F: Copy + Into<f64> + Display + LowerExp>(value: F) -> String {
    if value.into().is_finite() { cells::float(value) } else { quoted(&value.to_string()) }
}

fn half_float(bits: u16) -> f32 {
    let fraction = f32::from(bits & 0x3FF);
    let size = match i32::from((bits >> 10) & 0x1F) {
        0 => fraction * 2_f32.powi(-24),
        31 if fraction == 0.0 => f32::INFINITY,
        31 => f32::NAN,
        exponent => (1024.0 + fraction) * 2_f32.powi(exponent - 25),
    };
    if bits >> 15 == 1 { -size } else { size }
}

fn timestamp(nanos: i128, is_utc: bool) -> Option<String> {
    Some(format!("\"{}{}\"", after_1970(nanos)?, if is_utc { "Z" } else { "" }))
}

fn time(nanos: i128) -> Option<String> {
    after_1970(nanos).filter(|_| (0..DAY).contains(&nanos)).map(|moment| format!("\"{}\"", moment.time()))
}

fn after_1970(nanos: i128) -> Option<DateTime> {
    let since = SignedDuration::new((nanos / SECOND).try_into().ok()?, (nanos % SECOND).try_into().ok()?);
    DateTime::from(date(1970, 1, 1)).checked_add(since).ok()
}
