//! A lake in an S3 bucket, and the client that sources read S3 with.

mod client;
mod copy;
mod download;
mod multipart;
pub mod policy;
mod request;
mod settings;
#[cfg(test)]
pub mod tests;
mod upload;
mod url;

use std::io::Read;

use bytes::Bytes;

use self::upload::S3Upload;
pub use self::{client::Client, settings::Settings, url::Url};
use super::{Change, Entry, Lake, Upload, as_folder, download::Download, folder_names, remote};
use crate::{
    domain::{Checksum, Result},
    runtime::block_on,
};

/// An object as a listing saw it.
#[derive(Clone, Debug)]
pub struct Object {
    pub bucket: String,
    pub key: String,
    pub size: u64,
    pub etag: String,
}

impl Object {
    pub fn url(&self) -> Url {
        Url::new(&self.bucket, &self.key)
    }
}

pub struct S3Lake {
    client: Client,
    root: Url,
}

impl S3Lake {
    pub fn new(client: Client, root: Url) -> Self {
        Self { client, root }
    }

    fn read_whole(&self, url: &Url) -> Result<Option<(Vec<u8>, String)>> {
        download::latest(&self.client, url)?.map(Download::into_whole).transpose()
    }

    /// Writes `content` if the object still has `etag`, or still does not exist, and says whether it did.
    fn replace(&self, url: &Url, content: &Bytes, etag: Option<String>) -> Result<bool> {
        let put = || match &etag {
            Some(etag) => self.client.put(url, content).if_match(etag).send(),
            None => self.client.put(url, content).if_none_match("*").send(),
        };
        match block_on(async { Ok(request::send("write", url, content.len() as u64, put).await) })? {
            Ok(_) => Ok(true),
            Err(failure) if failure.is_stale() || failure.status == Some(409) => {
                // A resend loses to its own first try when only the reply was lost.
                Ok(failure.was_resent && self.read_whole(url)?.is_some_and(|(stored, _)| stored == *content))
            }
            Err(failure) => Err(failure.into()),
        }
    }
}

impl Lake for S3Lake {
    fn url(&self, key: &str) -> String {
        self.root.join(key).to_string()
    }

    fn open(&self, key: &str) -> Result<Option<Box<dyn Read + Send>>> {
        Ok(download::latest(&self.client, &self.root.join(key))?.map(|download| Box::new(download) as _))
    }

    fn create(&self, key: &str) -> Result<Box<dyn Upload>> {
        Ok(Box::new(S3Upload::new(self.client.clone(), self.root.join(key))))
    }

    fn update(&self, key: &str, change: &mut Change<'_>) -> Result<()> {
        let url = self.root.join(key);
        remote::update(&url, change, || self.read_whole(&url), |content, etag| self.replace(&url, content, etag))
    }

    fn delete(&self, key: &str) -> Result<()> {
        let url = self.root.join(key);
        let delete = || self.client.sdk.delete_object().bucket(&url.bucket).key(&url.key).send();
        block_on(async { Ok(request::send("delete", &url, 0, delete).await.map(drop)?) })
    }

    fn list(&self, prefix: &str) -> Result<Vec<Entry>> {
        let (root, folder) = (self.root.join(""), self.root.join(&as_folder(prefix)));
        let entry = |(object, modified): (Object, _)| {
            Some(Entry { key: object.key.strip_prefix(&root.key)?.to_owned(), size: object.size, modified })
        };
        Ok(self.client.listing(&folder.bucket, &folder.key, None)?.objects.into_iter().filter_map(entry).collect())
    }

    fn folders(&self, prefix: &str) -> Result<Vec<String>> {
        let folder = self.root.join(&as_folder(prefix));
        Ok(folder_names(&folder.key, &self.client.listing(&folder.bucket, &folder.key, Some("/"))?.folders))
    }

    fn fingerprint(&self, key: &str) -> Result<Option<(u64, Checksum)>> {
        self.client.fingerprint(&self.root.join(key))
    }

    fn copy_from_s3(&self, object: &Object, key: &str) -> Result<Option<Checksum>> {
        copy::copy(&self.client, object, &self.root.join(key)).map(Some)
    }
}
