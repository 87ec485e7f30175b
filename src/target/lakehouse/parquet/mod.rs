//! Bronze rows as Parquet files. Every column is text but DATE_TO_WAREHOUSE, and BATCH_ID is in a file's folder alone.

mod chunk;
mod reader;
mod writer;

use parquet::errors::ParquetError;
pub use reader::LocalFile;
pub use writer::{Stamps, Writer};

use crate::domain::Error;

const MICROS_PER_DAY: i64 = 86_400_000_000;
/// The Julian day of 1970-01-01. An INT96 has the nanoseconds of a day, and then its Julian number.
const FIRST_DAY: i64 = 2_440_588;

/// An error of the lake's own keeps its kind.
fn failure(action: &str, url: &str, cause: ParquetError) -> Error {
    let cause = match cause {
        ParquetError::External(inner) => inner.downcast().map_or_else(std::io::Error::other, |inner| *inner),
        other => std::io::Error::other(other),
    };
    Error::io(format_args!("{action} {url}"), cause)
}
