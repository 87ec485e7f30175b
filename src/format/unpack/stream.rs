//! Bridges between streams and the libraries that need to seek, or that write instead of being read.

use std::{
    fmt::Display,
    fs::File,
    io::{self, BufWriter, Cursor, Read, Seek, Write},
    thread::{self, JoinHandle},
};

use crossbeam_channel::{Receiver, Sender, bounded};

use crate::{
    domain::{Error, Result},
    format::settings::KB,
    runtime::activity::in_this_span,
};

pub type Stream = Box<dyn Read + Send>;

/// Copies all of `source` to a temporary file that has no name, and so cannot be left behind.
pub fn spool(mut source: Stream, origin: &str) -> Result<File> {
    let mut copy = || {
        let mut file = tempfile::tempfile()?;
        io::copy(&mut source, &mut file)?;
        file.rewind().map(|()| file)
    };
    copy().map_err(|cause| Error::io(format_args!("copy {origin} to the folder for temporary files (TMPDIR)"), cause))
}

/// An error from further out, such as a failed download, passes as it is. Any other is the decoder's.
pub fn damaged(origin: &str, cause: io::Error) -> Error {
    cause.downcast::<Error>().unwrap_or_else(|cause| unreadable(cause).within(origin))
}

pub fn unreadable(cause: impl Display) -> Error {
    Error::refused(format!("the file is damaged, cut short or of a kind that cannot be read ({cause})"))
        .with_remedy("get a whole copy of it, or export the data as CSV")
}

/// What `write` writes, on a thread of its own and no faster than it is read. The stream ends well only if `write` does.
pub fn piped(origin: &str, write: impl FnOnce(&mut dyn Write) -> io::Result<()> + Send + 'static) -> Stream {
    let (sender, chunks) = bounded(2);
    let writer = thread::spawn(in_this_span(move || {
        let mut out = BufWriter::with_capacity(64 * KB, PipeWriter(sender));
        write(&mut out).and_then(|()| out.flush())
    }));
    Box::new(Pipe { origin: origin.to_owned(), chunks, chunk: Cursor::default(), writer: Some(writer), end: Ok(()) })
}

struct PipeWriter(Sender<Vec<u8>>);

impl Write for PipeWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.send(bytes.to_vec()).map(|()| bytes.len()).map_err(|_| io::ErrorKind::BrokenPipe.into())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

struct Pipe {
    origin: String,
    chunks: Receiver<Vec<u8>>,
    chunk: Cursor<Vec<u8>>,
    writer: Option<JoinHandle<io::Result<()>>>,
    end: Result<()>,
}

impl Read for Pipe {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.chunk.position() == self.chunk.get_ref().len() as u64 {
            let Ok(chunk) = self.chunks.recv() else {
                if let Some(writer) = self.writer.take() {
                    let end = writer.join().unwrap_or_else(|_| Err(io::Error::other("its decoder gave up")));
                    self.end = end.map_err(|cause| damaged(&self.origin, cause));
                }
                return Ok(self.end.clone().map(|()| 0)?);
            };
            self.chunk = Cursor::new(chunk);
        }
        self.chunk.read(buffer)
    }
}
