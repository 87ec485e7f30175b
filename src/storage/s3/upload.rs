//! Streaming an object of unknown size to S3: one PUT if it stays small, else in parts.

use std::{
    io::{self, Write},
    mem,
};

use bytes::Bytes;

use super::{
    Client, Url,
    client::{crc, crc_header},
    multipart::Multipart,
    request::send,
};
use crate::{
    domain::{Error, Result},
    runtime::block_on,
    storage::Upload,
};

const FIRST_PART_SIZE: usize = 8 << 20;
/// With the one being filled, an upload holds three parts in memory.
const PARTS_IN_FLIGHT: usize = 2;

/// Doubles every thousand parts, so that memory stays low for usual files and 10,000 parts still hold 8 TB.
fn part_size(parts_sent: usize) -> usize {
    FIRST_PART_SIZE << (parts_sent / 1000).min(9)
}

pub struct S3Upload {
    client: Client,
    url: Url,
    buffer: Vec<u8>,
    multipart: Option<Multipart>,
    parts_sent: usize,
    size_sent: u64,
    crc_sent: u64,
    /// Once a part is lost the object must never be finished, even by a caller that carries on.
    failure: Option<Error>,
}

impl S3Upload {
    pub fn new(client: Client, url: Url) -> Self {
        let (buffer, crc_sent) = (Vec::new(), crc(&[]));
        Self { client, url, buffer, multipart: None, parts_sent: 0, size_sent: 0, crc_sent, failure: None }
    }

    fn check(&self) -> Result<()> {
        self.failure.clone().map_or(Ok(()), Err)
    }

    fn send_part(&mut self) -> Result<()> {
        let multipart = match &mut self.multipart {
            Some(multipart) => multipart,
            none => none.insert(Multipart::begin(&self.client, &self.url, PARTS_IN_FLIGHT)?),
        };
        let content = Bytes::from(mem::take(&mut self.buffer));
        let (size, crc) = (content.len() as u64, crc(&content));
        self.parts_sent += 1;
        self.size_sent += size;
        self.crc_sent = crc_fast::checksum_combine(crc_fast::CrcAlgorithm::Crc64Nvme, self.crc_sent, crc, size);
        multipart.add(|slot| async move {
            let put = || {
                let request = slot.client.sdk.upload_part().bucket(&slot.url.bucket).key(&slot.url.key);
                let request = request.upload_id(&slot.upload_id).part_number(slot.number);
                request.checksum_crc64_nvme(crc_header(crc)).body(content.clone().into()).send()
            };
            let reply = send("write", &slot.url, size, put).await?;
            Ok(slot.filled(reply.e_tag, Some(crc_header(crc))))
        })
    }
}

impl Write for S3Upload {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.check()?;
        if self.buffer.len() == part_size(self.parts_sent) {
            self.send_part().inspect_err(|error| self.failure = Some(error.clone()))?;
            self.buffer.reserve_exact(part_size(self.parts_sent));
        }
        let length = bytes.len().min(part_size(self.parts_sent) - self.buffer.len());
        self.buffer.extend_from_slice(&bytes[..length]);
        Ok(length)
    }

    /// Does nothing, because S3 takes no small part but the last.
    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Upload for S3Upload {
    fn finish(mut self: Box<Self>) -> Result<()> {
        self.check()?;
        if self.multipart.is_some() && !self.buffer.is_empty() {
            self.send_part()?;
        }
        let Self { client, url, buffer, multipart, size_sent, crc_sent, .. } = *self;
        if let Some(multipart) = multipart {
            return multipart.complete(size_sent, Some(crc_sent)).map(drop);
        }
        let content = Bytes::from(buffer);
        block_on(async {
            send("write", &url, content.len() as u64, || client.put(&url, &content).send()).await?;
            Ok(())
        })
    }
}

#[cfg(test)]
mod tests {
    use super::{super::multipart::MOST_PARTS, *};

    #[test]
    fn the_parts_allowed_hold_five_terabytes_and_none_is_too_large() {
        let sizes = || (0..MOST_PARTS as usize).map(part_size);
        assert!(sizes().sum::<usize>() > 5 << 40);
        assert!(sizes().all(|size| (5 << 20..=5 << 30).contains(&size)));
    }
}
