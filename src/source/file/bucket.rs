//! Objects in S3. With a lake in S3 too, they are copied on the server.

use std::io::Read;

use super::{
    not_a_file,
    pattern::{self, fixed_folder, wildcard},
    store::{Listed, Store},
};
use crate::{
    domain::{Error, Result},
    lake::{Attempt, manifest::StoredFile},
    storage::s3,
};

pub struct Bucket {
    client: s3::Client,
    pattern: s3::Url,
}

impl Bucket {
    pub fn new(url: &str, settings: &s3::Settings) -> Result<Self> {
        let pattern: s3::Url = url.parse().map_err(|why| Error::config(format!("{url}: {why}")))?;
        if pattern.key.is_empty() || url.ends_with('/') {
            return Err(not_a_file(url));
        }
        Ok(Self { client: s3::Client::new(settings)?, pattern })
    }

    fn find(&self) -> Result<Vec<s3::Object>> {
        let s3::Url { bucket, key } = &self.pattern;
        let Some(wildcard) = wildcard(key) else { return Ok(self.client.head(bucket, key)?.into_iter().collect()) };
        let mut objects = self.client.list(bucket, &key[..wildcard])?;
        if objects.iter().any(|object| object.key == *key) {
            objects.retain(|object| object.key == *key);
        } else {
            let levels = pattern::levels(key.split('/'), key)?;
            objects.retain(|object| !object.key.ends_with('/') && pattern::matches(&levels, &object.key));
        }
        Ok(objects)
    }

    fn object(&self, file: &Listed) -> s3::Object {
        s3::Object {
            bucket: self.pattern.bucket.clone(),
            key: format!("{}{}", fixed_folder(&self.pattern.key), file.relative),
            size: file.size.unwrap_or_default(),
            etag: file.version.clone().unwrap_or_default(),
        }
    }
}

impl Store for Bucket {
    fn list(&mut self) -> Result<Vec<Listed>> {
        let folder = fixed_folder(&self.pattern.key);
        let describe = |object: s3::Object| Listed {
            relative: object.key.strip_prefix(folder).unwrap_or(&object.key).to_owned(),
            origin: format!("s3://{}/{}", object.bucket, object.key),
            size: Some(object.size),
            modified: None,
            version: Some(object.etag),
        };
        Ok(self.find()?.into_iter().map(describe).collect())
    }

    fn open(&mut self, file: &Listed) -> Result<Box<dyn Read + '_>> {
        Ok(self.client.open(&self.object(file))?)
    }

    fn copy(&mut self, file: &Listed, into: &Attempt<'_>, name: &str) -> Result<StoredFile> {
        match into.copy_from_s3(&self.object(file), name)? {
            Some(copied) => Ok(copied),
            None => into.store(name, self.open(file)?, &file.origin),
        }
    }
}
