//! Reading one version of an object to its end, across broken connections.

use std::io::{self, Read};

use aws_sdk_s3::primitives::ByteStream;
use bytes::{Buf, Bytes};

use super::{Client, Object, Url, client::described, request::send};
use crate::{
    domain::{Error, Result},
    http::{block_on, network::causes, retry::Backoff},
    lake::remote::{PATIENCE, changed},
};

pub struct Download {
    client: Client,
    object: Object,
    body: ByteStream,
    received: u64,
    unread: Bytes,
}

impl Download {
    /// Whatever is at `url` now.
    pub fn latest(client: &Client, url: &Url) -> Result<Option<Self>> {
        let get = || client.sdk.get_object().bucket(&url.bucket).key(&url.key).send();
        block_on(async {
            match send("read", url, 0, get).await {
                Ok(reply) => {
                    let object = described(url.clone(), reply.content_length, reply.e_tag)?;
                    Ok(Some(Self::new(client, object, reply.body)))
                }
                Err(failure) if failure.is_missing_key() => Ok(None),
                Err(failure) => Err(failure.into()),
            }
        })
    }

    pub fn pinned(client: &Client, object: &Object) -> Result<Self> {
        Ok(Self::new(client, object.clone(), block_on(body_from(client, object, 0))?))
    }

    fn new(client: &Client, object: Object, body: ByteStream) -> Self {
        Self { client: client.clone(), object, body, received: 0, unread: Bytes::new() }
    }

    pub fn into_object(self) -> Object {
        self.object
    }

    /// Retries are counted afresh for each piece, so a long download survives any number of separate breaks.
    async fn next_piece(&mut self) -> Result<Bytes> {
        let mut backoff = None;
        loop {
            let why = match tokio::time::timeout(PATIENCE, self.body.next()).await {
                Ok(Some(Ok(piece))) => return Ok(piece),
                Ok(Some(Err(cause))) => causes(&cause),
                Ok(None) => "the reply ended early".to_owned(),
                Err(_) => "S3 stopped sending".to_owned(),
            };
            let (url, size) = (self.object.url(), self.object.size);
            let broken = Error::transient(format!("cannot read {url} past byte {} of {size}: {why}", self.received));
            backoff.get_or_insert_with(Backoff::default).pause(broken).await?;
            self.body = body_from(&self.client, &self.object, self.received).await?;
        }
    }
}

async fn body_from(client: &Client, object: &Object, offset: u64) -> Result<ByteStream> {
    let url = object.url();
    let request = client.sdk.get_object().bucket(&url.bucket).key(&url.key).if_match(&object.etag);
    let request = request.set_range((offset > 0).then(|| format!("bytes={offset}-")));
    let reply = send("read", &url, 0, || request.clone().send()).await.map_err(|failure| failure.reading(&url))?;
    // A server or proxy that ignores the condition or the range would splice the wrong bytes in.
    let rest = described(url.clone(), reply.content_length, reply.e_tag)?;
    if rest.etag.trim_matches('"') != object.etag.trim_matches('"') {
        return Err(changed(&url));
    }
    if rest.size + offset != object.size {
        return Err(Error::transient(format!("cannot read {url} from byte {offset}: the server sent another range")));
    }
    Ok(reply.body)
}

impl Read for Download {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.unread.is_empty() && self.received < self.object.size {
            self.unread = block_on(self.next_piece())?;
            self.received += self.unread.len() as u64;
        }
        let length = buffer.len().min(self.unread.len());
        self.unread.copy_to_slice(&mut buffer[..length]);
        Ok(length)
    }
}
