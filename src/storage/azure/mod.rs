//! A lake in an Azure Blob container, and the client that sources read one with.

mod container;
mod download;
mod request;
pub mod roles;
mod settings;
#[cfg(test)]
pub mod tests;
mod transport;
mod upload;
mod url;

use std::io::Read;

use bytes::Bytes;
use object_store::{ObjectStore, PutMode, UpdateVersion};

pub use self::{
    container::{Blob, Container},
    settings::Settings,
    url::Url,
};
use self::{
    request::{path, send},
    upload::BlockUpload,
};
use super::{Change, Entry, Lake, Upload, as_folder, download::Download, folder_names, remote};
use crate::{domain::Result, runtime::block_on};

pub struct AzureLake {
    container: Container,
    root: Url,
}

impl AzureLake {
    pub fn new(settings: &Settings, root: Url) -> Result<Self> {
        Ok(Self { container: Container::new(settings, &root)?, root })
    }

    fn read_whole(&self, url: &Url) -> Result<Option<(Vec<u8>, String)>> {
        download::latest(&self.container, url)?.map(Download::into_whole).transpose()
    }

    fn replace(&self, url: &Url, content: &Bytes, etag: Option<String>) -> Result<bool> {
        let unchanged = |etag| PutMode::Update(UpdateVersion { e_tag: Some(format!("\"{etag}\"")), version: None });
        let (path, mode) = (path(url)?, etag.map_or(PutMode::Create, unchanged));
        let put = || self.container.store.put_opts(&path, content.clone().into(), mode.clone().into());
        match block_on(async { Ok(send("write", url, content.len() as u64, put).await) })? {
            Ok(_) => Ok(true),
            Err(failure) if !failure.is_stale() => Err(failure.error),
            // A resend loses to its own first try when only the reply was lost.
            Err(stale) => Ok(stale.was_resent && self.read_whole(url)?.is_some_and(|(stored, _)| stored == *content)),
        }
    }
}

impl Lake for AzureLake {
    fn url(&self, key: &str) -> String {
        self.root.join(key).to_string()
    }

    fn open(&self, key: &str) -> Result<Option<Box<dyn Read + Send>>> {
        Ok(download::latest(&self.container, &self.root.join(key))?.map(|download| Box::new(download) as _))
    }

    fn create(&self, key: &str) -> Result<Box<dyn Upload>> {
        Ok(Box::new(BlockUpload::new(self.container.clone(), self.root.join(key))?))
    }

    fn update(&self, key: &str, change: &mut Change<'_>) -> Result<()> {
        let url = self.root.join(key);
        remote::update(&url, change, || self.read_whole(&url), |content, etag| self.replace(&url, content, etag))
    }

    fn delete(&self, key: &str) -> Result<()> {
        let url = self.root.join(key);
        let path = path(&url)?;
        match block_on(async { Ok(send("delete", &url, 0, || self.container.store.delete(&path)).await) })? {
            Err(failure) if !failure.is_missing_blob() => Err(failure.error),
            _ => Ok(()),
        }
    }

    fn list(&self, prefix: &str) -> Result<Vec<Entry>> {
        let root = as_folder(&self.root.key);
        let entry = |Blob { url, size, modified, .. }| {
            Some(Entry { key: url.key.strip_prefix(&root)?.to_owned(), size, modified })
        };
        Ok(self.container.list(&self.root.join(&as_folder(prefix)).key)?.into_iter().filter_map(entry).collect())
    }

    fn folders(&self, prefix: &str) -> Result<Vec<String>> {
        let folder = self.root.join(&as_folder(prefix)).key;
        Ok(folder_names(&folder, &self.container.folders(&folder)?))
    }
}
