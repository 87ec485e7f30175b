//! The few types whose text from PostgreSQL is not what bronze should hold.

use tokio_postgres::types::Type;

use crate::{
    domain::{Error, Result},
    source::database::{Order, rows::Cell},
};

pub enum Form {
    Plain,
    Boolean,
    Float,
    Binary,
    Zoned,
    Money { scale: usize },
}

impl Form {
    pub fn of(type_: &Type, money_scale: impl FnOnce() -> Result<usize>) -> Result<Self> {
        Ok(match *type_ {
            Type::BOOL => Self::Boolean,
            Type::FLOAT4 | Type::FLOAT8 => Self::Float,
            Type::BYTEA => Self::Binary,
            Type::TIMESTAMPTZ => Self::Zoned,
            Type::MONEY => Self::Money { scale: money_scale()? },
            _ => Self::Plain,
        })
    }

    pub fn cell<'a>(&self, text: &'a str) -> Result<Cell<'a>> {
        Ok(match self {
            Self::Boolean => Cell::Text(if text == "t" { "true" } else { "false" }.into()),
            Self::Float => Cell::Float(text.into()),
            Self::Binary => {
                let bytes = text.strip_prefix("\\x").and_then(|digits| hex::decode(digits).ok());
                Cell::binary(&bytes.ok_or_else(|| Error::other("the server did not send bytea as hex"))?)
            }
            Self::Zoned if text.ends_with("+00") => Cell::Text([text, ":00"].concat().into()),
            Self::Money { scale } => Cell::Text(plain_amount(text, *scale).into()),
            Self::Plain | Self::Zoned => Cell::Text(text.into()),
        })
    }
}

/// Without the locale's symbol and separators.
fn plain_amount(text: &str, scale: usize) -> String {
    let digits: String = text.chars().filter(char::is_ascii_digit).collect();
    let (whole, decimals) = digits.split_at(digits.len().saturating_sub(scale));
    let (sign, point) = (if text.contains(['-', '−', '(']) { "-" } else { "" }, if scale > 0 { "." } else { "" });
    format!("{sign}{whole}{point}{decimals}")
}

pub fn order(type_: &Type) -> Order {
    match *type_ {
        Type::INT2 | Type::INT4 | Type::INT8 | Type::NUMERIC => Order::Number,
        Type::FLOAT4 | Type::FLOAT8 => Order::Float,
        Type::DATE | Type::TIMESTAMP | Type::TIMESTAMPTZ => Order::Time,
        _ => Order::Unknown,
    }
}
