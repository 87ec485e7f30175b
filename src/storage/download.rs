//! Reading one version of a remote object to its end, across broken connections.

use std::io::{self, Read};

use bytes::{Buf, Bytes};
use futures_util::{StreamExt, stream::BoxStream};

use super::remote::PATIENCE;
use crate::{
    domain::{Error, Result},
    runtime::{block_on, retry::Backoff},
};

/// The pieces of a reply, or why it broke off.
pub type Body = BoxStream<'static, Result<Bytes, String>>;

pub struct Download {
    url: String,
    pub size: u64,
    pub etag: String,
    body: Body,
    body_from: Box<dyn Fn(u64) -> Result<Body> + Send>,
    received: u64,
    unread: Bytes,
}

impl Download {
    /// `body_from` asks for the rest from an offset. It must fail unless the reply is that range of this version.
    pub fn new(
        url: String,
        size: u64,
        etag: String,
        body: Body,
        body_from: impl Fn(u64) -> Result<Body> + Send + 'static,
    ) -> Self {
        Self { url, size, etag, body, body_from: Box::new(body_from), received: 0, unread: Bytes::new() }
    }

    /// A small object's content and ETag.
    pub fn into_whole(mut self) -> Result<(Vec<u8>, String)> {
        let mut content = Vec::new();
        self.read_to_end(&mut content).map_err(|cause| Error::io(format_args!("read {}", self.url), cause))?;
        Ok((content, self.etag))
    }

    /// Retries are counted afresh for each piece, so a long download survives any number of separate breaks.
    fn next_piece(&mut self) -> Result<Bytes> {
        let mut backoff = None;
        loop {
            let why = match block_on(async { Ok(tokio::time::timeout(PATIENCE, self.body.next()).await) })? {
                Ok(Some(Ok(piece))) => return Ok(piece),
                Ok(Some(Err(why))) => why,
                Ok(None) => "the reply ended early".to_owned(),
                Err(_) => "the server stopped sending".to_owned(),
            };
            let message = format!("cannot read {} past byte {} of {}: {why}", self.url, self.received, self.size);
            block_on(backoff.get_or_insert_with(Backoff::default).pause(Error::transient(message)))?;
            self.body = (self.body_from)(self.received)?;
        }
    }
}

impl Read for Download {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.unread.is_empty() && self.received < self.size {
            self.unread = self.next_piece()?;
            self.received += self.unread.len() as u64;
        }
        (&mut self.unread).reader().read(buffer)
    }
}
