//! Reading one version of a blob to its end, across broken connections.

use std::io::{self, Read};

use bytes::{Buf, Bytes};
use futures_util::{StreamExt, stream::BoxStream};
use object_store::{GetOptions, GetRange, ObjectStore};

use super::{
    Blob, Container, Url,
    request::{path, send, why_broken},
};
use crate::{
    domain::{Error, Result},
    http::{block_on, retry::Backoff},
    lake::remote::{PATIENCE, changed},
};

type Body = BoxStream<'static, object_store::Result<Bytes>>;

pub struct Download {
    container: Container,
    pub blob: Blob,
    body: Body,
    received: u64,
    unread: Bytes,
}

impl Download {
    /// Whatever is at `url` now.
    pub fn latest(container: &Container, url: &Url) -> Result<Option<Self>> {
        let path = path(url)?;
        match block_on(async { Ok(send("read", url, 0, || container.store.get(&path)).await) })? {
            Ok(reply) => {
                Ok(Some(Self::new(container, Blob::described(url.clone(), &reply.meta)?, reply.into_stream())))
            }
            Err(failure) if failure.is_missing_blob() => Ok(None),
            Err(failure) => Err(failure.error),
        }
    }

    pub fn pinned(container: &Container, blob: Blob) -> Result<Self> {
        let body = block_on(body_from(container, &blob, 0))?;
        Ok(Self::new(container, blob, body))
    }

    fn new(container: &Container, blob: Blob, body: Body) -> Self {
        Self { container: container.clone(), blob, body, received: 0, unread: Bytes::new() }
    }

    /// Retries are counted afresh for each piece, so a long download survives any number of separate breaks.
    async fn next_piece(&mut self) -> Result<Bytes> {
        let mut backoff = None;
        loop {
            let why = match tokio::time::timeout(PATIENCE, self.body.next()).await {
                Ok(Some(Ok(piece))) => return Ok(piece),
                Ok(Some(Err(cause))) => why_broken(&cause).unwrap_or_else(|| cause.to_string()),
                Ok(None) => "the reply ended early".to_owned(),
                Err(_) => "Azure stopped sending".to_owned(),
            };
            let Blob { url, size, .. } = &self.blob;
            let broken = Error::transient(format!("cannot read {url} past byte {} of {size}: {why}", self.received));
            backoff.get_or_insert_with(Backoff::default).pause(broken).await?;
            self.body = body_from(&self.container, &self.blob, self.received).await?;
        }
    }
}

async fn body_from(container: &Container, blob: &Blob, offset: u64) -> Result<Body> {
    let (url, path) = (&blob.url, path(&blob.url)?);
    let range = (offset > 0).then_some(GetRange::Offset(offset));
    let options = GetOptions { if_match: Some(format!("\"{}\"", blob.etag)), range, ..GetOptions::default() };
    let reply = send("read", url, 0, || container.store.get_opts(&path, options.clone())).await;
    let reply = reply.map_err(|failure| if failure.is_stale() { changed(url) } else { failure.error })?;
    // A proxy that ignores the condition would splice the wrong bytes in. The library checks the range.
    let found = Blob::described(url.clone(), &reply.meta)?;
    if (&found.etag, found.size) == (&blob.etag, blob.size) { Ok(reply.into_stream()) } else { Err(changed(url)) }
}

impl Read for Download {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.unread.is_empty() && self.received < self.blob.size {
            self.unread = block_on(self.next_piece())?;
            self.received += self.unread.len() as u64;
        }
        (&mut self.unread).reader().read(buffer)
    }
}
