//! How far a file may grow when it is unpacked, and the meter that holds it to that.

use std::{
    io::{self, Read},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use super::stream::{Stream, damaged};
use crate::{
    config::{ByteSize, Fields},
    domain::{Error, Result, wording::thousands},
    format::settings::{MB, size_text},
};

/// Up to this size a file may expand by any factor, since small ones that repeat themselves pack very well.
const ALWAYS_ALLOWED: u64 = 32 * MB as u64;

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    max_expansion: u64,
    max_cells: u64,
    max_workbook_size: u64,
}

impl Default for Limits {
    fn default() -> Self {
        Self { max_expansion: 500, max_cells: 200_000_000, max_workbook_size: 100 * MB as u64 }
    }
}

impl Limits {
    pub fn read(fields: &mut Fields) -> Self {
        let defaults = Self::default();
        Self {
            max_expansion: fields
                .optional("max_expansion", "How many times its size a file may unpack to. Default: 500")
                .unwrap_or(defaults.max_expansion),
            max_cells: fields
                .optional("max_cells", "Rows times columns of a sheet. Default: 200000000")
                .unwrap_or(defaults.max_cells),
            max_workbook_size: (fields
                .optional("max_workbook_size", "The part of a workbook that is held in memory. Default: 100MB"))
            .map_or(defaults.max_workbook_size, |ByteSize(size)| size),
        }
    }

    /// For the rectangle from A1 to a sheet's last row and column.
    pub(super) fn check_cells(self, rows: u64, columns: u64) -> Result<()> {
        if rows.saturating_mul(columns) <= self.max_cells {
            return Ok(());
        }
        let [rows, columns, most] = [rows, columns, self.max_cells].map(thousands);
        Err(Error::refused(format!("the sheet spans {rows} rows by {columns} columns, more than `max_cells` ({most})"))
            .with_remedy("delete any stray cell far from the table, or raise `max_cells`"))
    }

    /// For the part of a workbook that cannot be streamed.
    pub(super) fn check_held(self, size: u64) -> Result<()> {
        if size <= self.max_workbook_size { Ok(()) } else { Err(self.too_much_held()) }
    }

    /// For the formats whose sheets are held whole, empty cells included.
    pub(super) fn most_cells_held(self) -> u64 {
        self.max_workbook_size / size_of::<calamine::Data>() as u64
    }

    pub(super) fn too_much_held(self) -> Error {
        let most = size_text(self.max_workbook_size.try_into().unwrap_or(usize::MAX));
        Error::refused(format!("the workbook would hold more than `max_workbook_size` ({most}) in memory"))
            .with_remedy("delete any stray cell far from the table, export it as CSV, or raise `max_workbook_size`")
    }
}

/// Counts one file's bytes, and the bytes of everything that comes out of it at any depth.
#[derive(Clone)]
pub struct Meter {
    pub limits: Limits,
    packed: Arc<AtomicU64>,
    unpacked: Arc<AtomicU64>,
}

impl Meter {
    pub fn new(limits: Limits) -> Self {
        Self { limits, packed: Arc::default(), unpacked: Arc::default() }
    }

    pub fn packed(&self, source: Stream, origin: &str) -> Stream {
        let (packed, origin) = (Arc::clone(&self.packed), origin.to_owned());
        Box::new(Watched(source, move |read: io::Result<usize>| {
            let size = read.map_err(|cause| Error::io(format_args!("read {origin}"), cause))?;
            packed.fetch_add(size as u64, Relaxed);
            Ok(size)
        }))
    }

    pub fn unpacked(&self, decoder: Stream, origin: &str) -> Stream {
        let (meter, origin) = (self.clone(), origin.to_owned());
        Box::new(Watched(decoder, move |read: io::Result<usize>| {
            let size = read.map_err(|cause| damaged(&origin, cause))?;
            meter.unpacked.fetch_add(size as u64, Relaxed);
            meter.check_room(0).map(|()| size).map_err(|error| error.within(&origin))
        }))
    }

    /// Refuses if `more` unpacked bytes would be too many.
    pub fn check_room(&self, more: u64) -> Result<()> {
        let factor = self.limits.max_expansion;
        let most = self.packed.load(Relaxed).saturating_mul(factor).max(ALWAYS_ALLOWED);
        if self.unpacked.load(Relaxed).saturating_add(more) <= most {
            return Ok(());
        }
        Err(Error::refused(format!("the file unpacks to more than `max_expansion` ({factor}) times its size"))
            .with_remedy("if you trust the file, raise `max_expansion`"))
    }
}

/// A stream whose every read passes through a function.
struct Watched<F>(Stream, F);

impl<F: FnMut(io::Result<usize>) -> Result<usize>> Read for Watched<F> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.0.read(buffer) {
            Err(cause) if cause.kind() == io::ErrorKind::Interrupted => Err(cause),
            read => Ok(self.1(read)?),
        }
    }
}
