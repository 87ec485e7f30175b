//! Copying an object inside S3, without its bytes passing through this machine.

use std::io;

use aws_sdk_s3::types::{ChecksumAlgorithm, MetadataDirective, TaggingDirective};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::{
    Client, Object, Url,
    client::crc_from_header,
    download,
    multipart::{MOST_PARTS, Multipart},
    request::send,
};
use crate::{
    domain::{Checksum, Checksummer, Error, Result},
    runtime::block_on,
    storage::remote::changed,
};

const LARGEST_SINGLE_COPY: u64 = 5_000_000_000;
const SMALLEST_PART: u64 = 512 << 20;
const PARTS_IN_FLIGHT: usize = 8;
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'_').remove(b'.').remove(b'~');

pub fn copy(client: &Client, source: &Object, target: &Url) -> Result<Checksum> {
    let crc = if source.size <= LARGEST_SINGLE_COPY {
        at_once(client, source, target)?
    } else {
        in_parts(client, source, target, SMALLEST_PART.max(source.size.div_ceil(MOST_PARTS)))?
    };
    crc.map_or_else(|| read_back(client, target), |crc| Ok(Checksum::crc64nvme(crc)))
}

fn source_header(source: &Object) -> String {
    format!("{}/{}", source.bucket, utf8_percent_encode(&source.key, ESCAPED))
}

fn at_once(client: &Client, source: &Object, target: &Url) -> Result<Option<u64>> {
    let request = (client.sdk.copy_object().bucket(&target.bucket).key(&target.key))
        .copy_source(source_header(source))
        .copy_source_if_match(&source.etag)
        .checksum_algorithm(ChecksumAlgorithm::Crc64Nvme)
        // The source's tags would need more rights, and could match the lake's lifecycle rules.
        .tagging_directive(TaggingDirective::Replace)
        .metadata_directive(MetadataDirective::Replace)
        .set_server_side_encryption(client.encryption())
        .set_ssekms_key_id(client.kms_key_id.clone());
    let verb = format!("copy {} to", source.url());
    let reply = block_on(async {
        let reply = send(&verb, target, source.size, || request.clone().send()).await;
        reply.map_err(|failure| failure.reading(&source.url()))
    })?;
    Ok(reply.copy_object_result.and_then(|result| crc_from_header(&result.checksum_crc64_nvme?)))
}

pub(super) fn in_parts(client: &Client, source: &Object, target: &Url, part_size: u64) -> Result<Option<u64>> {
    let mut multipart = Multipart::begin(client, target, PARTS_IN_FLIGHT)?;
    for index in 0..source.size.div_ceil(part_size) {
        let (first, end) = (index * part_size, source.size.min((index + 1) * part_size));
        let request = (client.sdk.upload_part_copy().bucket(&target.bucket).key(&target.key))
            .copy_source(source_header(source))
            .copy_source_if_match(&source.etag)
            .copy_source_range(format!("bytes={first}-{}", end - 1));
        let source = source.url();
        multipart.add(|slot| async move {
            let request = request.upload_id(&slot.upload_id).part_number(slot.number);
            let reply = send(&format!("copy {source} to"), &slot.url, end - first, || request.clone().send()).await;
            let part = reply.map_err(|failure| failure.reading(&source))?.copy_part_result;
            let (etag, crc) = part.map(|part| (part.e_tag, part.checksum_crc64_nvme)).unwrap_or_default();
            Ok(slot.filled(etag, crc))
        })?;
    }
    multipart.complete(source.size, None)
}

/// For servers that do not report a CRC-64/NVME.
pub(super) fn read_back(client: &Client, url: &Url) -> Result<Checksum> {
    let mut copy = download::latest(client, url)?.ok_or_else(|| changed(url))?;
    let mut summer = Checksummer::default();
    io::copy(&mut copy, &mut summer).map_err(|cause| Error::io(format_args!("read {url}"), cause))?;
    Ok(summer.checksum())
}
