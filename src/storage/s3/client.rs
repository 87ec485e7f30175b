//! Finding, reading and writing objects in any bucket.

use std::io::Read;

use aws_sdk_s3::{
    config::{ConfigBag, Intercept, RuntimeComponents, interceptors::BeforeTransmitInterceptorContextRef},
    error::BoxError,
    operation::put_object::builders::PutObjectFluentBuilder,
    types::{ChecksumMode, EncodingType, ServerSideEncryption},
};
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use jiff::Timestamp;
use percent_encoding::percent_decode_str;

use super::{Object, Settings, Url, download, request::send};
use crate::{
    domain::{Checksum, Error, ErrorKind, Result, Secret},
    runtime::block_on,
};

#[derive(Clone)]
pub struct Client {
    pub(super) sdk: aws_sdk_s3::Client,
    pub(super) kms_key_id: Option<String>,
}

#[derive(Default)]
pub(super) struct Listing {
    /// Each with the time of its last write.
    pub objects: Vec<(Object, Option<Timestamp>)>,
    /// Whole prefixes, each ending in the delimiter.
    pub folders: Vec<String>,
}

impl Client {
    /// Sends no request: credentials are looked for when the first one needs them.
    pub fn new(settings: &Settings) -> Result<Self> {
        let config = block_on(Box::pin(settings.sdk_config()))?.interceptor(MaskSessionToken).build();
        Ok(Self { sdk: aws_sdk_s3::Client::from_conf(config), kms_key_id: settings.kms_key_id.get()? })
    }

    pub fn head(&self, bucket: &str, key: &str) -> Result<Option<Object>> {
        if key.is_empty() {
            return Ok(None);
        }
        let url = Url::new(bucket, key);
        match block_on(async {
            Ok(send("find", &url, 0, || self.sdk.head_object().bucket(bucket).key(key).send()).await)
        })? {
            Ok(found) => described(url, found.content_length, found.e_tag).map(Some),
            Err(failure) => {
                let answered = failure.status.is_some();
                let error = Error::from(failure);
                if !answered || error.kind() == ErrorKind::Transient {
                    return Err(error);
                }
                // A refused HEAD has no body, so only a GET tells a missing key from a missing bucket.
                let found = download::latest(self, &url)?;
                Ok(found.map(|found| Object { bucket: url.bucket, key: url.key, size: found.size, etag: found.etag }))
            }
        }
    }

    /// The object's size and S3's own checksum of it. `None` also for a refusal, which only a GET explains.
    pub(super) fn fingerprint(&self, url: &Url) -> Result<Option<(u64, Checksum)>> {
        let head = self.sdk.head_object().bucket(&url.bucket).key(&url.key).checksum_mode(ChecksumMode::Enabled);
        match block_on(async { Ok(send("find", url, 0, || head.clone().send()).await?) }) {
            Ok(found) => {
                let size = found.content_length.and_then(|size| size.try_into().ok());
                Ok(size.zip(found.checksum_crc64_nvme.as_deref().and_then(crc_from_header).map(Checksum::crc64nvme)))
            }
            Err(error) if error.kind() == ErrorKind::Transient => Err(error),
            Err(_) => Ok(None),
        }
    }

    /// Every object whose key starts with `prefix`, in key order, without the empty markers that stand for folders.
    pub fn list(&self, bucket: &str, prefix: &str) -> Result<Vec<Object>> {
        Ok(self.listing(bucket, prefix, None)?.objects.into_iter().map(|(object, _)| object).collect())
    }

    pub(super) fn listing(&self, bucket: &str, prefix: &str, delimiter: Option<&str>) -> Result<Listing> {
        let url = Url::new(bucket, prefix);
        // XML cannot carry every character that a key can.
        let request = self.sdk.list_objects_v2().bucket(bucket).prefix(prefix).encoding_type(EncodingType::Url);
        let request = request.set_delimiter(delimiter.map(str::to_owned));
        let (mut listing, mut token) = (Listing::default(), None);
        loop {
            let next_page = || request.clone().set_continuation_token(token.clone()).send();
            let page = block_on(async { Ok(send("list", &url, 0, next_page).await?) })?;
            let decoded = |key: String| match page.encoding_type {
                Some(EncodingType::Url) => percent_decode_str(&key.replace('+', " ")).decode_utf8_lossy().into_owned(),
                _ => key,
            };
            for entry in page.contents.unwrap_or_default() {
                let url = Url::new(bucket, &decoded(entry.key.unwrap_or_default()));
                let modified = entry.last_modified.and_then(|time| Timestamp::from_nanosecond(time.as_nanos()).ok());
                listing.objects.push((described(url, entry.size, entry.e_tag)?, modified));
            }
            let folders = page.common_prefixes.unwrap_or_default();
            listing.folders.extend(folders.into_iter().filter_map(|folder| folder.prefix).map(decoded));
            if page.is_truncated == Some(false) {
                listing.objects.retain(|(object, _)| object.size > 0 || !object.key.ends_with('/'));
                return Ok(listing);
            }
            if page.next_continuation_token.is_none() || page.next_continuation_token == token {
                return Err(Error::other(format!("cannot list {url}: the listing stops before its end")));
            }
            token = page.next_continuation_token;
        }
    }

    /// Streams exactly the version that `object` describes.
    pub fn open(&self, object: &Object) -> Result<Box<dyn Read + Send>> {
        Ok(Box::new(download::pinned(self, object)?))
    }

    pub(super) fn put(&self, url: &Url, content: &Bytes) -> PutObjectFluentBuilder {
        let request = self.sdk.put_object().bucket(&url.bucket).key(&url.key).body(content.clone().into());
        request
            .checksum_crc64_nvme(crc_header(crc(content)))
            .set_server_side_encryption(self.encryption())
            .set_ssekms_key_id(self.kms_key_id.clone())
    }

    /// `None` leaves it to the bucket's default.
    pub(super) fn encryption(&self) -> Option<ServerSideEncryption> {
        self.kms_key_id.as_ref().map(|_| ServerSideEncryption::AwsKms)
    }
}

/// Of AWS credentials only the session token is sent, so only it can come back in an error.
#[derive(Debug)]
struct MaskSessionToken;

impl Intercept for MaskSessionToken {
    fn name(&self) -> &'static str {
        "MaskSessionToken"
    }

    fn read_before_transmit(
        &self,
        context: &BeforeTransmitInterceptorContextRef<'_>,
        _: &RuntimeComponents,
        _: &mut ConfigBag,
    ) -> Result<(), BoxError> {
        // `test` is the usual dummy, and an ordinary word in messages.
        if let Some(token) = context.request().headers().get("x-amz-security-token").filter(|token| *token != "test") {
            Secret::new(token);
        }
        Ok(())
    }
}

pub(super) fn described(url: Url, size: Option<i64>, etag: Option<String>) -> Result<Object> {
    match (size.and_then(|size| size.try_into().ok()), etag) {
        (Some(size), Some(etag)) => Ok(Object { bucket: url.bucket, key: url.key, size, etag }),
        _ => Err(Error::other(format!("the server gave no size or no ETag for {url}"))
            .with_remedy("check that `s3.endpoint` is an S3 server")),
    }
}

pub(super) fn crc(content: &[u8]) -> u64 {
    crc_fast::checksum(crc_fast::CrcAlgorithm::Crc64Nvme, content)
}

pub(super) fn crc_header(crc: u64) -> String {
    BASE64_STANDARD.encode(crc.to_be_bytes())
}

pub(super) fn crc_from_header(header: &str) -> Option<u64> {
    Some(u64::from_be_bytes(BASE64_STANDARD.decode(header).ok()?.try_into().ok()?))
}
