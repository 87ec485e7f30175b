//! Finding and reading the blobs of one container.

use std::{io::Read, sync::Arc};

use jiff::Timestamp;
use object_store::{
    ListResult, ObjectMeta, ObjectStore,
    azure::MicrosoftAzure,
    list::{PaginatedListOptions, PaginatedListStore},
};

use super::{
    Settings, Url, download,
    request::{path, send},
};
use crate::{
    domain::{Error, Result},
    runtime::block_on,
};

#[derive(Clone)]
pub struct Container {
    pub(super) store: Arc<MicrosoftAzure>,
    url: Url,
}

/// One version of a blob.
#[derive(Clone, Debug)]
pub struct Blob {
    pub url: Url,
    pub size: u64,
    /// Without quotes, which a header has and a listing may not.
    pub etag: String,
    pub modified: Option<Timestamp>,
}

impl Blob {
    pub(super) fn described(url: Url, meta: &ObjectMeta) -> Result<Self> {
        let etag = meta.e_tag.as_ref().ok_or_else(|| Error::other(format!("the server gave no ETag for {url}")))?;
        let modified = Timestamp::from_second(meta.last_modified.timestamp()).ok();
        Ok(Self { url, size: meta.size, etag: etag.trim_matches('"').to_owned(), modified })
    }
}

impl Container {
    /// The container that `url` is in. Sends no request.
    pub fn new(settings: &Settings, url: &Url) -> Result<Self> {
        Ok(Self { store: Arc::new(settings.connect(url)?), url: url.at("") })
    }

    pub fn head(&self, key: &str) -> Result<Option<Blob>> {
        let url = self.url.at(key);
        let path = path(&url)?;
        match block_on(async { Ok(send("find", &url, 0, || self.store.head(&path)).await) })? {
            Ok(meta) => Blob::described(url, &meta).map(Some),
            Err(failure) if failure.is_missing_blob() => Ok(None),
            Err(failure) => Err(failure.error),
        }
    }

    /// Every blob whose key starts with `prefix`, in key order, without the empty markers that stand for folders.
    pub fn list(&self, prefix: &str) -> Result<Vec<Blob>> {
        // The library leaves out a blob whose key is the prefix itself.
        let shorter = prefix.strip_suffix(|last| last != '/').unwrap_or(prefix);
        let mut blobs = Vec::new();
        for meta in self.pages(shorter, None)?.into_iter().flat_map(|page| page.objects) {
            match meta.location.as_ref() {
                key if !key.starts_with(prefix) => {}
                // It also drops a marker's final `/`, so only asking tells a marker from an empty file.
                key if meta.size == 0 => blobs.extend(self.head(key)?),
                key => blobs.push(Blob::described(self.url.at(key), &meta)?),
            }
        }
        blobs.sort_by(|a, b| a.url.key.cmp(&b.url.key));
        blobs.dedup_by(|a, b| a.url == b.url);
        Ok(blobs)
    }

    /// The whole paths of the folders directly in `folder`.
    pub(super) fn folders(&self, folder: &str) -> Result<Vec<String>> {
        Ok(self.pages(folder, Some("/"))?.into_iter().flat_map(|page| page.common_prefixes).map(String::from).collect())
    }

    fn pages(&self, prefix: &str, delimiter: Option<&'static str>) -> Result<Vec<ListResult>> {
        let (url, prefix, mut pages) = (self.url.at(prefix), Some(prefix).filter(|text| !text.is_empty()), Vec::new());
        let mut options = PaginatedListOptions { delimiter: delimiter.map(Into::into), ..Default::default() };
        loop {
            let next_page = || self.store.list_paginated(prefix, options.clone());
            let page = block_on(async { send("list", &url, 0, next_page).await.map_err(|failure| failure.error) })?;
            pages.push(page.result);
            if page.page_token.is_none() {
                return Ok(pages);
            } else if page.page_token == options.page_token {
                return Err(Error::other(format!("cannot list {url}: the server repeats a page")));
            }
            options.page_token = page.page_token;
        }
    }

    /// Streams exactly the version that `blob` describes.
    pub fn open(&self, blob: Blob) -> Result<Box<dyn Read + Send>> {
        Ok(Box::new(download::pinned(self, blob)?))
    }
}
