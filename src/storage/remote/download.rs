//! Reading one version of a remote object to its end, across broken connections.

use std::io::{self, Read};

use bytes::{Buf, Bytes};
use futures_util::{StreamExt, stream::BoxStream};

use super::{Failure, Service, request::PATIENCE};
use crate::{
    domain::{Error, Result},
    runtime::{block_on, retry::Backoff},
    storage::Object,
};

/// The pieces of a reply, or why it broke off.
pub type Body = BoxStream<'static, Result<Bytes, String>>;

pub struct Download<S> {
    service: S,
    key: String,
    size: u64,
    pub etag: String,
    body: Body,
    received: u64,
    unread: Bytes,
}

/// Whatever is at `key` now.
pub fn latest<S: Service>(service: &S, key: &str) -> Result<Option<Download<S>>> {
    Ok(Failure::unless_missing(service.get(key, None, 0))?.map(|(object, body)| Download::new(service, object, body)))
}

/// Exactly the version that `object` describes.
pub fn pinned<S: Service>(service: &S, object: Object) -> Result<Download<S>> {
    let mut download = Download::new(service, object, futures_util::stream::empty().boxed());
    download.ask_for_rest()?;
    Ok(download)
}

pub fn changed(url: &str) -> Error {
    Error::transient(format!("{url} was replaced or deleted while it was being read"))
        .with_remedy("run the same command again once its writer has finished")
}

impl<S: Service> Download<S> {
    fn new(service: &S, Object { key, size, version, .. }: Object, body: Body) -> Self {
        let (size, etag) = (size.unwrap_or_default(), version.unwrap_or_default());
        Self { service: service.clone(), key, size, etag, body, received: 0, unread: Bytes::new() }
    }

    fn ask_for_rest(&mut self) -> Result<()> {
        let (url, offset) = (self.service.url(&self.key), self.received);
        let (found, body) =
            self.service.get(&self.key, Some(&self.etag), offset).map_err(|failure| failure.reading(&url))?;
        // A server or proxy that ignores the condition or the range would splice the wrong bytes in.
        if found.version.unwrap_or_default().trim_matches('"') != self.etag.trim_matches('"') {
            return Err(changed(&url));
        } else if found.size != Some(self.size) {
            let message = format!("cannot read {url} from byte {offset}: the server sent another range");
            return Err(Error::transient(message));
        }
        self.body = body;
        Ok(())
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
            let url = self.service.url(&self.key);
            let message = format!("cannot read {url} past byte {} of {}: {why}", self.received, self.size);
            block_on(backoff.get_or_insert_with(Backoff::default).pause(Error::transient(message)))?;
            self.ask_for_rest()?;
        }
    }
}

impl<S: Service> Read for Download<S> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.unread.is_empty() && self.received < self.size {
            self.unread = self.next_piece()?;
            self.received += self.unread.len() as u64;
        }
        (&mut self.unread).reader().read(buffer)
    }
}
