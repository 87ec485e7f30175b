//! Writing staged rows to one file, a bounded group of them at a time.

use std::{
    io::{self, BufWriter, Write},
    mem,
    sync::Arc,
};

use parquet::{
    basic::{ConvertedType, Repetition, Type as Physical},
    errors::ParquetError,
    file::{properties::WriterProperties, writer::SerializedFileWriter},
    schema::types::Type,
};

use super::{
    chunk::{Chunk, Scratch},
    failure,
};
use crate::{
    domain::{
        Ident, Result,
        naming::{BATCH_ID, DATE_TO_WAREHOUSE},
    },
    format::row::Row,
    storage::{Lake, Upload},
};

const GROUP_BYTES: usize = 24 << 20;
/// What a cell takes besides its text.
const CELL_BYTES: usize = 6;

/// How DATE_TO_WAREHOUSE is stored.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stamps {
    Micros,
    /// The only way that Hive before version 4 reads.
    Int96,
}

pub struct Writer {
    file: SerializedFileWriter<Counted>,
    url: String,
    /// Each with its place in a row.
    columns: Vec<(usize, Chunk)>,
    scratch: Scratch,
    held: usize,
    pub rows: u64,
}

struct Counted {
    /// A column arrives in pieces of a few kilobytes.
    upload: BufWriter<Box<dyn Upload>>,
    size: u64,
}

impl Writer {
    /// For rows that have the columns of `header`. Nothing shows at `key` until [`Self::finish`].
    pub fn create(lake: &dyn Lake, key: &str, header: &[Ident], stamps: Stamps) -> Result<Self> {
        let stored =
            Vec::from_iter(header.iter().enumerate().filter(|(_, name)| name.as_str().to_uppercase() != BATCH_ID));
        let (upload, url) = (lake.create(key)?, lake.url(key));
        let properties = WriterProperties::builder().set_offset_index_disabled(true);
        let fields =
            stored.iter().map(|(_, name)| field(name.as_str(), stamps).map(Arc::new)).collect::<Result<_, _>>();
        let schema = fields.and_then(|fields| Type::group_type_builder("bronze").with_fields(fields).build());
        let counted = Counted { upload: BufWriter::with_capacity(256 << 10, upload), size: 0 };
        let file = schema.and_then(|it| SerializedFileWriter::new(counted, it.into(), properties.build().into()));
        let file = file.map_err(|cause| failure("write", &url, cause))?;
        let chunks = file.schema_descr().columns().iter().map(|column| Chunk::new(column.clone(), stored.len()));
        let columns = stored.iter().map(|(place, _)| *place).zip(chunks).collect();
        Ok(Self { file, url, columns, scratch: Scratch::default(), held: 0, rows: 0 })
    }

    pub fn add(&mut self, row: &Row) -> Result<()> {
        let added = self.columns.iter_mut().try_for_each(|(place, chunk)| chunk.add(row.value(*place)));
        added.map_err(|cause| failure("write", &self.url, cause.into()))?;
        self.rows += 1;
        self.held += row.text.len() + CELL_BYTES * self.columns.len();
        if self.held >= GROUP_BYTES { self.write_group() } else { Ok(()) }
    }

    /// Gives the file's size.
    pub fn finish(mut self) -> Result<u64> {
        self.write_group()?;
        let Counted { upload, size } = self.file.into_inner().map_err(|cause| failure("write", &self.url, cause))?;
        let upload = upload.into_inner().map_err(|cause| failure("write", &self.url, cause.into_error().into()))?;
        upload.finish().map(|()| size)
    }

    fn write_group(&mut self) -> Result<()> {
        if mem::take(&mut self.held) == 0 {
            return Ok(());
        }
        let written = self.file.next_row_group().and_then(|mut group| {
            self.columns.iter_mut().try_for_each(|(_, chunk)| chunk.write(&mut group, &mut self.scratch))?;
            group.close().map(drop)
        });
        written.map_err(|cause| failure("write", &self.url, cause))
    }
}

fn field(name: &str, stamps: Stamps) -> Result<Type, ParquetError> {
    let (physical, meaning) = match stamps {
        _ if name.to_uppercase() != DATE_TO_WAREHOUSE => (Physical::BYTE_ARRAY, ConvertedType::UTF8),
        Stamps::Micros => (Physical::INT64, ConvertedType::TIMESTAMP_MICROS),
        Stamps::Int96 => (Physical::INT96, ConvertedType::NONE),
    };
    Type::primitive_type_builder(name, physical)
        .with_repetition(Repetition::OPTIONAL)
        .with_converted_type(meaning)
        .build()
}

impl Write for Counted {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.upload.write(bytes).inspect(|written| self.size += *written as u64)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.upload.flush()
    }
}
