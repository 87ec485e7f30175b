//! One Parquet column, read a few rows at a time: its values, and the levels that say where each belongs.

use std::{collections::VecDeque, io};

use parquet::{
    column::reader::{ColumnReader, ColumnReaderImpl},
    data_type::{ByteArray, DataType},
    schema::types::ColumnDescPtr,
};

use super::value::Value;

pub struct Column {
    descriptor: ColumnDescPtr,
    reader: ColumnReader,
    batch: Batch,
}

#[derive(Default)]
struct Batch {
    definitions: Vec<i16>,
    repetitions: Vec<i16>,
    /// In the levels, which also have an entry for each NULL and each empty list.
    position: usize,
    values: VecDeque<Value>,
}

impl Column {
    pub fn new(descriptor: ColumnDescPtr, reader: ColumnReader) -> Self {
        Self { descriptor, reader, batch: Batch::default() }
    }

    /// Reads up to `rows` more, and says how many there were.
    pub fn fill(&mut self, rows: usize) -> io::Result<usize> {
        let batch = &mut self.batch;
        if !batch.values.is_empty() {
            return Err(self.fault("has values that belong to no row"));
        }
        *batch = Batch::default();
        match &mut self.reader {
            ColumnReader::BoolColumnReader(reader) => batch.read(reader, rows, Value::Bool),
            ColumnReader::Int32ColumnReader(reader) => batch.read(reader, rows, |value| Value::Int(value.into())),
            ColumnReader::Int64ColumnReader(reader) => batch.read(reader, rows, Value::Int),
            ColumnReader::Int96ColumnReader(reader) => batch.read(reader, rows, Value::Int96),
            ColumnReader::FloatColumnReader(reader) => batch.read(reader, rows, Value::Float),
            ColumnReader::DoubleColumnReader(reader) => batch.read(reader, rows, Value::Double),
            ColumnReader::ByteArrayColumnReader(reader) => batch.read(reader, rows, Value::Bytes),
            ColumnReader::FixedLenByteArrayColumnReader(reader) => {
                batch.read(reader, rows, |value| Value::Bytes(ByteArray::from(value)))
            }
        }
    }

    pub fn is_defined_to(&self, level: i16) -> bool {
        self.batch.definitions.get(self.batch.position).is_some_and(|next| *next >= level)
    }

    pub fn repeats_at(&self, level: i16) -> bool {
        self.batch.repetitions.get(self.batch.position) == Some(&level)
    }

    pub fn skip(&mut self) {
        self.batch.position += 1;
    }

    /// The next value, as JSON.
    pub fn take(&mut self) -> io::Result<String> {
        self.skip();
        let value = self.batch.values.pop_front().ok_or_else(|| self.fault("has too few values"))?;
        value.json(&self.descriptor).ok_or_else(|| self.fault("has a value that is out of range or not UTF-8"))
    }

    fn fault(&self, what: &str) -> io::Error {
        io::Error::other(format!("column {} {what}", self.descriptor.path()))
    }
}

impl Batch {
    fn read<T: DataType>(
        &mut self,
        reader: &mut ColumnReaderImpl<T>,
        rows: usize,
        wrap: impl Fn(T::T) -> Value,
    ) -> io::Result<usize> {
        let mut values = Vec::new();
        let (rows, ..) =
            reader.read_records(rows, Some(&mut self.definitions), Some(&mut self.repetitions), &mut values)?;
        self.values.extend(values.into_iter().map(wrap));
        Ok(rows)
    }
}
