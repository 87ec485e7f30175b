//! Streaming a blob of unknown size: one PUT if it stays small, else blocks that show once their list is committed.
//!
//! An unfinished upload needs no abort: Azure discards uncommitted blocks after a week.

use std::{
    io::{self, Write},
    mem,
};

use object_store::{
    MultipartId, ObjectStore, PutPayload,
    multipart::{MultipartStore, PartId},
    path::Path,
};
use tokio::task::JoinSet;

use super::{
    Container, Url,
    request::{path, send},
};
use crate::{
    domain::{Error, Result},
    runtime::{block_on, runtime},
    storage::Upload,
};

/// With the one being filled, an upload holds three blocks in memory.
const BLOCKS_IN_FLIGHT: usize = 2;
/// Azure knows an upload by its blob's name alone.
static NO_ID: MultipartId = MultipartId::new();

pub struct BlockUpload {
    container: Container,
    url: Url,
    path: Path,
    buffer: Vec<u8>,
    in_flight: JoinSet<Result<(usize, PartId)>>,
    stored: Vec<(usize, PartId)>,
    size_sent: u64,
    /// Once a block is lost the blob must never be committed, even by a caller that carries on.
    health: Result<()>,
}

impl BlockUpload {
    pub fn new(container: Container, url: Url) -> Result<Self> {
        let (path, in_flight) = (path(&url)?, JoinSet::new());
        Ok(Self {
            container,
            url,
            path,
            buffer: Vec::new(),
            in_flight,
            stored: Vec::new(),
            size_sent: 0,
            health: Ok(()),
        })
    }

    fn blocks_begun(&self) -> usize {
        self.stored.len() + self.in_flight.len()
    }

    /// Doubles every 5,000 blocks, so that memory stays low for usual files and Azure's 50,000 still hold terabytes.
    fn block_size(&self) -> usize {
        (8 << 20) << (self.blocks_begun() / 5000).min(8)
    }

    fn send_block(&mut self) -> Result<()> {
        self.wait_until_in_flight(BLOCKS_IN_FLIGHT - 1)?;
        let (store, url, path) = (self.container.store.clone(), self.url.clone(), self.path.clone());
        let (index, size) = (self.blocks_begun(), self.buffer.len() as u64);
        let content = PutPayload::from(mem::take(&mut self.buffer));
        self.size_sent += size;
        let block = async move {
            let id = send("write", &url, size, || store.put_part(&path, &NO_ID, index, content.clone())).await;
            Ok((index, id.map_err(|failure| failure.error)?))
        };
        self.in_flight.spawn_on(block, runtime()?.handle());
        Ok(())
    }

    fn wait_until_in_flight(&mut self, most: usize) -> Result<()> {
        while self.in_flight.len() > most
            && let Some(block) = block_on(async { Ok(self.in_flight.join_next().await) })?
        {
            self.stored.push(block.map_err(|cause| Error::other(format!("cannot write {}: {cause}", self.url)))??);
        }
        Ok(())
    }

    fn commit(mut self) -> Result<()> {
        self.wait_until_in_flight(0)?;
        self.stored.sort_by_key(|(index, _)| *index);
        let ids = || self.stored.iter().map(|(_, id)| id.clone()).collect();
        let commit = || self.container.store.complete_multipart(&self.path, &NO_ID, ids());
        let Err(failure) = block_on(async { Ok(send("write", &self.url, self.size_sent, commit).await) })? else {
            return Ok(());
        };
        // A first try that lost only its reply has used the blocks up.
        let was_committed = failure.was_resent
            && failure.code == "InvalidBlockList"
            && self.container.head(&self.url.key)?.is_some_and(|blob| blob.size == self.size_sent);
        if was_committed { Ok(()) } else { Err(failure.error) }
    }
}

impl Write for BlockUpload {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.health.is_ok() && self.buffer.len() == self.block_size() {
            self.health = self.send_block();
            self.buffer.reserve_exact(self.block_size());
        }
        self.health.clone()?;
        let room = self.block_size() - self.buffer.len();
        self.buffer.write(&bytes[..bytes.len().min(room)])
    }

    /// Does nothing, because small blocks would use up the number that a blob may have.
    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Upload for BlockUpload {
    fn finish(mut self: Box<Self>) -> Result<()> {
        self.health.clone()?;
        if self.blocks_begun() == 0 {
            let (size, content) = (self.buffer.len() as u64, PutPayload::from(mem::take(&mut self.buffer)));
            let put = || self.container.store.put(&self.path, content.clone());
            return block_on(async {
                send("write", &self.url, size, put).await.map(drop).map_err(|failure| failure.error)
            });
        }
        if !self.buffer.is_empty() {
            self.send_block()?;
        }
        self.commit()
    }
}
