//! Starting a download from Azure, and asking for the rest of the same version.

use futures_util::{StreamExt, TryStreamExt};
use object_store::{GetOptions, GetRange, GetResult, ObjectStore};

use super::{
    Blob, Container, Url,
    request::{path, send, why_broken},
};
use crate::{
    domain::Result,
    runtime::block_on,
    storage::{
        download::{Body, Download},
        remote::changed,
    },
};

/// Whatever is at `url` now.
pub fn latest(container: &Container, url: &Url) -> Result<Option<Download>> {
    let path = path(url)?;
    match block_on(async { Ok(send("read", url, 0, || container.store.get(&path)).await) })? {
        Ok(reply) => Ok(Some(resumable(container.clone(), Blob::described(url.clone(), &reply.meta)?, pieces(reply)))),
        Err(failure) if failure.is_missing_blob() => Ok(None),
        Err(failure) => Err(failure.error),
    }
}

pub fn pinned(container: &Container, blob: Blob) -> Result<Download> {
    let body = block_on(body_from(container, &blob, 0))?;
    Ok(resumable(container.clone(), blob, body))
}

fn resumable(container: Container, blob: Blob, body: Body) -> Download {
    let (url, size, etag) = (blob.url.to_string(), blob.size, blob.etag.clone());
    Download::new(url, size, etag, body, move |offset| block_on(body_from(&container, &blob, offset)))
}

fn pieces(reply: GetResult) -> Body {
    reply.into_stream().map_err(|cause| why_broken(&cause).unwrap_or_else(|| cause.to_string())).boxed()
}

async fn body_from(container: &Container, blob: &Blob, offset: u64) -> Result<Body> {
    let (url, path) = (&blob.url, path(&blob.url)?);
    let range = (offset > 0).then_some(GetRange::Offset(offset));
    let options = GetOptions { if_match: Some(format!("\"{}\"", blob.etag)), range, ..GetOptions::default() };
    let reply = send("read", url, 0, || container.store.get_opts(&path, options.clone())).await;
    let reply = reply.map_err(|failure| if failure.is_stale() { changed(url) } else { failure.error })?;
    // A proxy that ignores the condition would splice the wrong bytes in. The library checks the range.
    let found = Blob::described(url.clone(), &reply.meta)?;
    if (&found.etag, found.size) == (&blob.etag, blob.size) { Ok(pieces(reply)) } else { Err(changed(url)) }
}
