//! One column of a group of rows, encoded as the rows come.
//!
//! The `parquet` crate's own column writer counts a reference to each value, which took a third of a load's time.

use std::{collections::HashMap, io, mem};

use bytes::Bytes;
use parquet::{
    basic::{Compression, Encoding, Type as Physical},
    column::{
        page::{CompressedPage, Page, PageWriter},
        writer::ColumnCloseResult,
    },
    errors::ParquetError,
    file::{
        metadata::ColumnChunkMetaData,
        writer::{SerializedPageWriter, SerializedRowGroupWriter, TrackedWrite},
    },
    schema::types::ColumnDescPtr,
};

use super::{FIRST_DAY, MICROS_PER_DAY};
use crate::domain::{
    Error,
    naming::{DATE_TO_WAREHOUSE, RECORD_HASH, RECORD_KEY},
    sql,
};

const DICTIONARY_BYTES: usize = 200 << 10;
/// Of all a file's dictionaries together, since an entry takes far more memory than a short text. A number fits in two bytes.
const ENTRIES: usize = 1 << 16;

pub struct Chunk {
    column: ColumnDescPtr,
    compression: Compression,
    rows: usize,
    /// A bit for each row that is not NULL.
    present: Vec<u8>,
    /// In the PLAIN encoding: the dictionary's entries, or else every value.
    values: Vec<u8>,
    /// Until the column has shown too many different values.
    dictionary: Option<Dictionary>,
    most_entries: usize,
}

#[derive(Default)]
struct Dictionary {
    numbers: HashMap<Box<[u8]>, u16, ahash::RandomState>,
    /// Where each entry starts.
    starts: Vec<usize>,
    /// Each value's number.
    used: Vec<u16>,
}

/// Buffers that one chunk leaves to the next, since fresh memory is slow to come by.
#[derive(Default)]
pub struct Scratch {
    page: Vec<u8>,
    pages: Vec<u8>,
}

impl Chunk {
    /// For one of so many `columns`.
    pub fn new(column: ColumnDescPtr, columns: usize) -> Self {
        // A hash never repeats. It is Snappy's slowest input, and gains 3%.
        let is_hash = [RECORD_KEY, RECORD_HASH].contains(&column.name());
        Self {
            column,
            compression: if is_hash { Compression::UNCOMPRESSED } else { Compression::SNAPPY },
            rows: 0,
            present: Vec::new(),
            values: Vec::new(),
            dictionary: (!is_hash).then(Dictionary::default),
            most_entries: ENTRIES / columns,
        }
    }

    pub fn add(&mut self, value: Option<&[u8]>) -> io::Result<()> {
        let (byte, bit) = (self.rows / 8, self.rows % 8);
        if bit == 0 {
            self.present.push(0);
        }
        self.rows += 1;
        let Some(value) = value else { return Ok(()) };
        self.present[byte] |= 1 << bit;
        if let Some(dictionary) = &mut self.dictionary {
            if let Some(number) = dictionary.numbers.get(value) {
                dictionary.used.push(*number);
                return Ok(());
            } else if self.values.len() < DICTIONARY_BYTES && dictionary.starts.len() < self.most_entries {
                let number = dictionary.starts.len() as u16;
                dictionary.numbers.insert(value.into(), number);
                dictionary.starts.push(self.values.len());
                dictionary.used.push(number);
            } else {
                self.values = dictionary.spelt_out(&self.values);
                self.dictionary = None;
            }
        }
        plain(value, self.column.physical_type(), &mut self.values)
    }

    /// Writes the rows as the group's next column, and forgets them.
    pub fn write<W: io::Write + Send>(
        &mut self,
        group: &mut SerializedRowGroupWriter<'_, W>,
        scratch: &mut Scratch,
    ) -> Result<(), ParquetError> {
        let dictionary = self.dictionary.as_mut().map(mem::take).filter(|it| !it.used.is_empty());
        let encoding = if dictionary.is_some() { Encoding::RLE_DICTIONARY } else { Encoding::PLAIN };
        let (mut sink, num_values) = (TrackedWrite::new(&mut scratch.pages), self.rows as u32);
        let (mut pages, mut uncompressed, mut data_offset) = (SerializedPageWriter::new(&mut sink), 0, 0);
        if let Some(dictionary) = &dictionary {
            let (buf, num_values) = (self.compressed(&Bytes::copy_from_slice(&self.values))?, dictionary.starts.len());
            let page = Page::DictionaryPage {
                buf,
                num_values: num_values as u32,
                encoding: Encoding::PLAIN,
                is_sorted: false,
            };
            let written = pages.write_page(CompressedPage::new(page, self.values.len()))?;
            (uncompressed, data_offset) = (written.uncompressed_size, written.bytes_written);
        }
        let content = self.data_page(dictionary.as_ref(), mem::take(&mut scratch.page));
        let page = Page::DataPage {
            buf: self.compressed(&content)?,
            num_values,
            encoding,
            def_level_encoding: Encoding::RLE,
            rep_level_encoding: Encoding::RLE,
            statistics: None,
        };
        uncompressed += pages.write_page(CompressedPage::new(page, content.len()))?.uncompressed_size;
        sink.into_inner()?;

        let bytes = Bytes::from(mem::take(&mut scratch.pages));
        let metadata = ColumnChunkMetaData::builder(self.column.clone())
            .set_compression(self.compression)
            .set_encodings(vec![Encoding::PLAIN, Encoding::RLE, encoding])
            .set_num_values(num_values.into())
            .set_total_compressed_size(bytes.len() as i64)
            .set_total_uncompressed_size(uncompressed as i64)
            .set_dictionary_page_offset(dictionary.map(|_| 0))
            .set_data_page_offset(data_offset as i64)
            .build()?;
        let (bytes_written, rows_written) = (bytes.len() as u64, num_values.into());
        let (bloom_filter, column_index, offset_index) = (None, None, None);
        let closed =
            ColumnCloseResult { bytes_written, rows_written, metadata, bloom_filter, column_index, offset_index };
        group.append_column(&bytes, closed)?;

        (scratch.page, scratch.pages, self.rows) = (content.into(), bytes.into(), 0);
        [&mut scratch.page, &mut scratch.pages, &mut self.present, &mut self.values].into_iter().for_each(Vec::clear);
        Ok(())
    }

    /// Which rows are not NULL, after the length of that, and then their values.
    fn data_page(&self, dictionary: Option<&Dictionary>, mut page: Vec<u8>) -> Bytes {
        let header = packed_run(self.rows);
        page.extend(((header.len() + self.present.len()) as u32).to_le_bytes());
        page.extend(header.iter().chain(&self.present));
        match dictionary {
            Some(Dictionary { used, .. }) => {
                page.push(u16::BITS as u8);
                page.extend(packed_run(used.len()));
                page.extend(used.iter().flat_map(|number| number.to_le_bytes()));
                page.resize(page.len() + 2 * (used.len().next_multiple_of(8) - used.len()), 0);
            }
            None => page.extend_from_slice(&self.values),
        }
        page.into()
    }

    fn compressed(&self, page: &Bytes) -> io::Result<Bytes> {
        Ok(match self.compression {
            Compression::SNAPPY => snap::raw::Encoder::new().compress_vec(page)?.into(),
            _ => page.clone(),
        })
    }
}

impl Dictionary {
    /// Every value so far, as `entries` has it.
    fn spelt_out(&self, entries: &[u8]) -> Vec<u8> {
        let entry =
            |number: usize| &entries[self.starts[number]..*self.starts.get(number + 1).unwrap_or(&entries.len())];
        Vec::from_iter(self.used.iter().map(|number| entry((*number).into()))).concat()
    }
}

/// The header of one run of bit-packed numbers, which come in eights.
fn packed_run(numbers: usize) -> Vec<u8> {
    let mut header = Vec::new();
    prost::encoding::encode_varint((numbers.div_ceil(8) as u64) << 1 | 1, &mut header);
    header
}

fn plain(text: &[u8], stored: Physical, values: &mut Vec<u8>) -> io::Result<()> {
    match stored {
        Physical::INT64 => values.extend(micros(text)?.to_le_bytes()),
        Physical::INT96 => {
            let micros = micros(text)?;
            values.extend((micros.rem_euclid(MICROS_PER_DAY) * 1000).to_le_bytes());
            values.extend(((micros.div_euclid(MICROS_PER_DAY) + FIRST_DAY) as u32).to_le_bytes());
        }
        _ => {
            values.extend_from_slice(&(text.len() as u32).to_le_bytes());
            values.extend_from_slice(text);
        }
    }
    Ok(())
}

fn micros(stamp: &[u8]) -> io::Result<i64> {
    let text = String::from_utf8_lossy(stamp);
    let time = sql::instant(&text).ok_or_else(|| Error::refused(format!("{DATE_TO_WAREHOUSE} cannot be {text:?}")))?;
    Ok(time.as_microsecond())
}
