//! Blobs in an Azure container.

use std::io::Read;

use super::{
    not_a_file,
    pattern::{self, fixed_folder, wildcard},
    store::{Listed, Store},
};
use crate::{
    domain::{Error, Result},
    storage::azure::{self, Blob, Container},
};

pub struct Blobs {
    container: Container,
    pattern: azure::Url,
}

impl Blobs {
    pub fn new(url: &str, settings: &azure::Settings) -> Result<Self> {
        let pattern: azure::Url = url.parse().map_err(|why| Error::config(format!("{url}: {why}")))?;
        if pattern.key.is_empty() || url.ends_with('/') {
            return Err(not_a_file(url));
        }
        Ok(Self { container: Container::new(settings, &pattern)?, pattern })
    }

    /// A blob that has the pattern as its very name is taken alone.
    fn find(&self) -> Result<Vec<Blob>> {
        let key = &self.pattern.key;
        let Some(wildcard) = wildcard(key) else { return Ok(self.container.head(key)?.into_iter().collect()) };
        let blobs = self.container.list(&key[..wildcard])?;
        if let Some(named) = blobs.iter().find(|blob| blob.url.key == *key) {
            return Ok(vec![named.clone()]);
        }
        let levels = pattern::levels(key.split('/'), key)?;
        let is_wanted = |blob: &&Blob| pattern::matches(&levels, &blob.url.key) && !marks_folder(blob, &blobs);
        Ok(blobs.iter().filter(is_wanted).cloned().collect())
    }
}

/// Hadoop and other tools write an empty blob under each folder's own name. `all` is in key order.
fn marks_folder(blob: &Blob, all: &[Blob]) -> bool {
    let folder = format!("{}/", blob.url.key);
    let next = all.get(all.partition_point(|other| other.url.key < folder));
    blob.size == 0 && next.is_some_and(|next| next.url.key.starts_with(&folder))
}

impl Store for Blobs {
    fn list(&mut self) -> Result<Vec<Listed>> {
        let folder = fixed_folder(&self.pattern.key);
        let describe = |Blob { url, size, etag, modified }| Listed {
            relative: url.key.strip_prefix(folder).unwrap_or(&url.key).to_owned(),
            origin: url.to_string(),
            size: Some(size),
            modified,
            version: Some(etag),
        };
        Ok(self.find()?.into_iter().map(describe).collect())
    }

    fn open(&mut self, file: &Listed) -> Result<Box<dyn Read + '_>> {
        Ok(self.container.open(Blob {
            url: self.pattern.at(fixed_folder(&self.pattern.key)).join(&file.relative),
            size: file.size.unwrap_or_default(),
            etag: file.version.clone().unwrap_or_default(),
            modified: file.modified,
        })?)
    }
}
