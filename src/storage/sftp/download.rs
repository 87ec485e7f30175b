//! Reading one file, with many requests under way so that a distant server is not slow.

use std::{
    collections::VecDeque,
    io::{self, Cursor, Read},
    sync::Arc,
};

use russh_sftp::{
    client::{RawSftpSession, error::Error as SftpError},
    protocol::{FileAttributes, OpenFlags, StatusCode},
};
use tokio::task::JoinHandle;

use super::session::{Answer, Session, on_server};
use crate::{
    domain::{Error, Result},
    runtime::runtime,
};

/// The most that every server must be able to send at once.
const BLOCK: u32 = 32 * 1024;
const MOST_UNDER_WAY: usize = 64;

pub struct Download {
    session: Arc<Session>,
    path: String,
    handle: String,
    listed_size: Option<u64>,
    requested: u64,
    received: u64,
    under_way: VecDeque<JoinHandle<Answer<Vec<u8>>>>,
    block: Cursor<Vec<u8>>,
    has_ended: bool,
}

impl Download {
    pub fn start(session: Arc<Session>, path: String, listed_size: Option<u64>) -> Result<Self> {
        let open = session.sftp.open(on_server(&path), OpenFlags::READ, FileAttributes::empty());
        let gone = || Error::transient(format!("{}{path} was removed before it could be read", session.server));
        let handle = session.ask_unless(StatusCode::NoSuchFile, &path, open)?.ok_or_else(gone)?.handle;
        let (under_way, block) = Default::default();
        Ok(Self { session, path, handle, listed_size, requested: 0, received: 0, under_way, block, has_ended: false })
    }

    fn next_block(&mut self) -> Result<Vec<u8>> {
        while self.under_way.is_empty()
            || self.under_way.len() < MOST_UNDER_WAY && self.listed_size.is_none_or(|size| self.requested <= size)
        {
            let read = read_block(self.session.sftp.clone(), self.handle.clone(), self.requested);
            self.under_way.push_back(runtime()?.spawn(read));
            self.requested += u64::from(BLOCK);
        }
        let oldest = self.under_way.pop_front();
        let answer = self.session.ask(async {
            let task = oldest.ok_or(SftpError::UnexpectedPacket)?;
            task.await.map_err(|cause| SftpError::IO(cause.to_string()))?
        })?;
        let block = answer.map_err(|cause| self.session.failure(&self.path, &cause))?;
        self.received += block.len() as u64;
        let is_last = block.len() < BLOCK as usize;
        if let Some(size) = self.listed_size.filter(|size| is_last && self.received < *size) {
            let (server, path, received) = (&self.session.server, &self.path, self.received);
            return Err(Error::transient(format!("{server}{path} ended after {received} of its {size} bytes")));
        }
        self.has_ended = is_last;
        Ok(block)
    }
}

/// A whole block, or less only where the server says that the file ends. A reply may be short anywhere.
async fn read_block(sftp: Arc<RawSftpSession>, handle: String, start: u64) -> Answer<Vec<u8>> {
    let (mut block, mut filled) = (Vec::new(), 0);
    while filled < BLOCK {
        let data = match sftp.read(&*handle, start + u64::from(filled), BLOCK - filled).await {
            Err(SftpError::Status(status)) if status.status_code == StatusCode::Eof => break,
            reply => reply?.data,
        };
        let length = u32::try_from(data.len()).ok().filter(|length| (1..=BLOCK - filled).contains(length));
        filled += length.ok_or(SftpError::UnexpectedPacket)?;
        block.extend_from_slice(&data);
    }
    Ok(block)
}

impl Read for Download {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.block.position() == self.block.get_ref().len() as u64 && !self.has_ended {
            self.block = Cursor::new(self.next_block()?);
        }
        self.block.read(buffer)
    }
}

impl Drop for Download {
    fn drop(&mut self) {
        self.under_way.iter().for_each(JoinHandle::abort);
        // After a failure the whole connection is dropped, and waiting on it again would only delay that.
        if self.has_ended {
            let _ = self.session.ask(self.session.sftp.close(&*self.handle));
        }
    }
}

#[cfg(test)]
mod tests {
    use russh_sftp::{protocol::Data, server};

    use super::*;

    /// Serves 40,000 bytes, at most so many at a time.
    struct Stingy(u64);

    impl server::Handler for Stingy {
        type Error = StatusCode;

        fn unimplemented(&self) -> StatusCode {
            StatusCode::OpUnsupported
        }

        async fn read(&mut self, id: u32, _: String, offset: u64, length: u32) -> Result<Data, StatusCode> {
            let end = (offset + self.0.min(length.into())).min(40_000);
            (offset < 40_000)
                .then(|| Data { id, data: (offset..end).map(|at| at as u8).collect() })
                .ok_or(StatusCode::Eof)
        }
    }

    async fn block_from(server: Stingy, start: u64) -> Answer<Vec<u8>> {
        let (ours, theirs) = tokio::io::duplex(1 << 16);
        server::run(theirs, server).await;
        let sftp = RawSftpSession::new(ours);
        sftp.init().await?;
        read_block(Arc::new(sftp), "file".to_owned(), start).await
    }

    #[tokio::test]
    async fn a_short_reply_is_not_the_end() {
        let bytes = |range: std::ops::Range<u32>| range.map(|at| at as u8).collect::<Vec<_>>();
        assert_eq!(block_from(Stingy(999), 0).await.unwrap(), bytes(0..BLOCK));
        assert_eq!(block_from(Stingy(999), BLOCK.into()).await.unwrap(), bytes(BLOCK..40_000));
        assert!(block_from(Stingy(0), 0).await.is_err());
    }
}
