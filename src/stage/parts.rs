//! Compresses staged lines into parts: one zstd frame or gzip member each, starting with the header.

use std::{
    io::{self, Write},
    sync::atomic::{AtomicUsize, Ordering},
};

use crossbeam_channel::Receiver;
use flate2::write::GzEncoder;

use super::{Settings, worker::Lines};
use crate::{
    domain::{Error, Result},
    lake::{
        Attempt, FileWriter,
        manifest::{Compression, Part},
    },
};

/// Shared by the threads that each write one part at a time.
pub struct PartWriter<'a> {
    attempt: &'a Attempt<'a>,
    settings: &'a Settings,
    header: Vec<u8>,
    started: AtomicUsize,
}

/// What a writing thread is told. If the channel closes before `Finish`, the open part is discarded.
pub enum Order {
    Write(Lines),
    Finish,
}

impl<'a> PartWriter<'a> {
    pub fn new(attempt: &'a Attempt<'a>, settings: &'a Settings, header: Vec<u8>) -> Self {
        Self { attempt, settings, header, started: AtomicUsize::new(0) }
    }

    pub fn run(&self, orders: Receiver<Order>) -> Result<Vec<Part>> {
        let mut parts = Vec::new();
        let mut open: Option<OpenPart> = None;
        for order in orders {
            // The lines' own size stands for their compressed size, which is not known until it is too late.
            let ends_part = |part: &mut OpenPart| match &order {
                Order::Write(lines) => {
                    part.compressor.size() + lines.bytes.len() as u64 > self.settings.part_size as u64
                }
                Order::Finish => true,
            };
            if let Some(part) = open.take_if(ends_part) {
                parts.push(part.finish()?);
            }
            if let Order::Write(lines) = order {
                let part = match &mut open {
                    Some(part) => part,
                    none => none.insert(self.start()?),
                };
                part.write(&lines.bytes)?;
                part.rows += lines.rows;
            }
        }
        Ok(parts)
    }

    fn start(&self) -> Result<OpenPart> {
        let name = self.settings.compression.part_name(self.started.fetch_add(1, Ordering::Relaxed));
        let url = self.attempt.url(&name);
        let compressor = Compressor::new(self.settings.compression, self.attempt.create(&name)?);
        let mut part = OpenPart { compressor: compressor.map_err(failed(&url))?, url, rows: 0, line_bound: 0 };
        part.write(&self.header)?;
        Ok(part)
    }
}

struct OpenPart {
    compressor: Compressor,
    url: String,
    rows: u64,
    line_bound: usize,
}

impl OpenPart {
    /// Takes whole lines.
    fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.line_bound = self.line_bound.max(bytes.len());
        self.compressor.write_all(bytes).map_err(failed(&self.url))
    }

    fn finish(self) -> Result<Part> {
        Ok(Part {
            stored: self.compressor.finish().map_err(failed(&self.url))?.finish()?,
            rows: self.rows,
            line_bound: Some(self.line_bound),
        })
    }
}

fn failed(url: &str) -> impl FnOnce(io::Error) -> Error {
    move |cause| Error::io(format_args!("write {url}"), cause)
}

enum Compressor {
    Zstd(zstd::Encoder<'static, FileWriter>),
    Gzip(GzEncoder<FileWriter>),
}

impl Compressor {
    /// Both codecs run at their fastest level: much of a line is a hash, which no level shrinks further.
    fn new(compression: Compression, file: FileWriter) -> io::Result<Self> {
        Ok(match compression {
            Compression::Zstd => {
                let mut encoder = zstd::Encoder::new(file, 1)?;
                encoder.include_checksum(true)?;
                Self::Zstd(encoder)
            }
            Compression::Gzip => Self::Gzip(GzEncoder::new(file, flate2::Compression::fast())),
        })
    }

    fn write_all(&mut self, bytes: &[u8]) -> io::Result<()> {
        match self {
            Self::Zstd(encoder) => encoder.write_all(bytes),
            Self::Gzip(encoder) => encoder.write_all(bytes),
        }
    }

    fn size(&self) -> u64 {
        match self {
            Self::Zstd(encoder) => encoder.get_ref().size(),
            Self::Gzip(encoder) => encoder.get_ref().size(),
        }
    }

    fn finish(self) -> io::Result<FileWriter> {
        match self {
            Self::Zstd(encoder) => encoder.finish(),
            Self::Gzip(encoder) => encoder.finish(),
        }
    }
}
