//! The life of a multipart upload: its parts travel in the background, and it is aborted unless it completes.

use aws_sdk_s3::types::{ChecksumAlgorithm, ChecksumMode, ChecksumType, CompletedMultipartUpload, CompletedPart};
use tokio::task::JoinSet;

use super::{
    Client, Url,
    client::{crc_from_header, crc_header},
    request::send,
};
use crate::{
    domain::{Error, Result},
    runtime::{block_on, block_on_cleanup, runtime, shutdown},
};

pub const MOST_PARTS: u64 = 10_000;

pub struct Multipart {
    client: Client,
    url: Url,
    id: String,
    most_in_flight: usize,
    in_flight: JoinSet<Result<CompletedPart>>,
    parts_begun: i32,
    finished: Vec<CompletedPart>,
    completed: bool,
}

/// Where one part goes.
pub struct Slot {
    pub client: Client,
    pub url: Url,
    pub upload_id: String,
    pub number: i32,
}

impl Slot {
    pub fn filled(&self, etag: Option<String>, crc: Option<String>) -> CompletedPart {
        CompletedPart::builder().part_number(self.number).set_e_tag(etag).set_checksum_crc64_nvme(crc).build()
    }
}

impl Multipart {
    pub fn begin(client: &Client, url: &Url, most_in_flight: usize) -> Result<Self> {
        shutdown::check()?;
        let request = (client.sdk.create_multipart_upload().bucket(&url.bucket).key(&url.key))
            .checksum_algorithm(ChecksumAlgorithm::Crc64Nvme)
            .checksum_type(ChecksumType::FullObject)
            .set_server_side_encryption(client.encryption())
            .set_ssekms_key_id(client.kms_key_id.clone());
        // This outlasts a signal, because an upload whose id never arrives cannot be aborted.
        let reply = block_on_cleanup(async { Ok(send("write", url, 0, || request.clone().send()).await?) })?;
        Ok(Self {
            client: client.clone(),
            url: url.clone(),
            id: reply.upload_id.ok_or_else(|| Error::other(format!("cannot write {url}: S3 gave no upload id")))?,
            most_in_flight,
            in_flight: JoinSet::new(),
            parts_begun: 0,
            finished: Vec::new(),
            completed: false,
        })
    }

    /// Starts the next part, once there is room for it.
    pub fn add<F>(&mut self, fill: impl FnOnce(Slot) -> F) -> Result<()>
    where
        F: Future<Output = Result<CompletedPart>> + Send + 'static,
    {
        self.wait_until_in_flight(self.most_in_flight - 1)?;
        self.parts_begun += 1;
        let (client, url, upload_id) = (self.client.clone(), self.url.clone(), self.id.clone());
        let part = fill(Slot { client, url, upload_id, number: self.parts_begun });
        self.in_flight.spawn_on(part, runtime()?.handle());
        Ok(())
    }

    fn wait_until_in_flight(&mut self, most: usize) -> Result<()> {
        block_on(async {
            while self.in_flight.len() > most
                && let Some(part) = self.in_flight.join_next().await
            {
                let crashed = |cause| Error::other(format!("cannot write {}: {cause}", self.url));
                self.finished.push(part.map_err(crashed)??);
            }
            Ok(())
        })
    }

    /// Makes the object visible, if it has this `size` and `crc`, and gives S3's own CRC of it.
    pub fn complete(mut self, size: u64, crc: Option<u64>) -> Result<Option<u64>> {
        self.wait_until_in_flight(0)?;
        self.finished.sort_by_key(CompletedPart::part_number);
        let (sdk, url, size_header) = (&self.client.sdk, &self.url, i64::try_from(size).ok());
        let request = (sdk.complete_multipart_upload().bucket(&url.bucket).key(&url.key).upload_id(&self.id))
            .multipart_upload(CompletedMultipartUpload::builder().set_parts(Some(self.finished.clone())).build())
            .checksum_type(ChecksumType::FullObject)
            .set_checksum_crc64_nvme(crc.map(crc_header))
            .set_mpu_object_size(size_header);
        let stored_crc = block_on(async {
            match send("write", url, size, || request.clone().send()).await {
                Ok(reply) => Ok(reply.checksum_crc64_nvme),
                // The first try may have completed it and lost only its reply.
                Err(failure) if failure.was_resent && failure.code == "NoSuchUpload" => {
                    let head = sdk.head_object().bucket(&url.bucket).key(&url.key).checksum_mode(ChecksumMode::Enabled);
                    let stored = send("find", url, 0, || head.clone().send()).await.ok().filter(|stored| {
                        let same_crc = crc.is_none() || stored.checksum_crc64_nvme == crc.map(crc_header);
                        stored.content_length == size_header && same_crc
                    });
                    Ok(stored.ok_or(failure)?.checksum_crc64_nvme)
                }
                Err(failure) => Err(failure.into()),
            }
        })?;
        self.completed = true;
        Ok(stored_crc.as_deref().and_then(crc_from_header))
    }
}

impl Drop for Multipart {
    fn drop(&mut self) {
        if self.completed {
            return;
        }
        let url = &self.url;
        let request = self.client.sdk.abort_multipart_upload().bucket(&url.bucket).key(&url.key).upload_id(&self.id);
        let aborted = block_on_cleanup(async {
            self.in_flight.shutdown().await;
            match send("abort the upload of", url, 0, || request.clone().send()).await {
                Err(failure) if failure.code != "NoSuchUpload" => Err(failure.into()),
                _ => Ok(()),
            }
        });
        if let Err(error) = aborted {
            tracing::warn!("{}; the parts of {url} stay until a lifecycle rule removes them", error.message());
        }
    }
}
