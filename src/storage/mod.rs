//! Places that hold objects: a disk, S3 and Azure.

pub mod azure;
#[cfg(test)]
mod conformance;
mod download;
mod local;
mod remote;
pub mod s3;

use std::{
    collections::BTreeSet,
    io::{Read, Write},
    path::PathBuf,
};

use jiff::Timestamp;

pub use local::LocalLake;

use crate::domain::{Checksum, Result};

/// A store of objects. A key is a `/`-separated path below the lake's root. Every method is safe to repeat, and
/// retries passing faults itself.
pub trait Lake: Send + Sync {
    /// Where `key` is, for people.
    fn url(&self, key: &str) -> String;

    /// Streams an object, or gives `None` if there is none.
    fn open(&self, key: &str) -> Result<Option<Box<dyn Read + Send>>>;

    /// Starts an object. Nothing shows at `key` until [`Upload::finish`].
    fn create(&self, key: &str) -> Result<Box<dyn Upload>>;

    /// Replaces a small object by what `change` makes of its content, with no other write in between.
    /// `change` is called again after a lost race, and gives `None` to leave the object alone.
    fn update(&self, key: &str, change: &mut Change<'_>) -> Result<()>;

    /// Removes an object, if there is one.
    fn delete(&self, key: &str) -> Result<()>;

    /// Every object below the folder `prefix`, in key order. The final `/` is optional, and `""` is the root.
    fn list(&self, prefix: &str) -> Result<Vec<Entry>>;

    /// The names of the folders directly in the folder `prefix`, in order. On a disk, one may hold no object.
    fn folders(&self, prefix: &str) -> Result<Vec<String>>;

    /// The size and checksum that the store keeps for an object, or `None` if only reading it can tell.
    fn fingerprint(&self, _key: &str) -> Result<Option<(u64, Checksum)>> {
        Ok(None)
    }

    /// The object's file, in a lake on this machine.
    fn local_path(&self, _key: &str) -> Option<PathBuf> {
        None
    }

    /// Copies `object` to `key` on the server and gives the copy's checksum, or `None` if this lake cannot.
    fn copy_from_s3(&self, _object: &s3::Object, _key: &str) -> Result<Option<Checksum>> {
        Ok(None)
    }
}

/// An object as a listing saw it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    /// Below the lake's root.
    pub key: String,
    pub size: u64,
    pub modified: Option<Timestamp>,
}

/// What every key below the folder `prefix` starts with.
fn as_folder(prefix: &str) -> String {
    if prefix.is_empty() || prefix.ends_with('/') { prefix.to_owned() } else { format!("{prefix}/") }
}

/// The names, in order, of the folders that a store lists in `parent` by their whole paths.
fn folder_names(parent: &str, paths: &[String]) -> Vec<String> {
    let names = paths.iter().filter_map(|path| Some(path.strip_prefix(parent)?.trim_end_matches('/')));
    let names: BTreeSet<&str> = names.filter(|name| !name.is_empty()).collect();
    names.into_iter().map(str::to_owned).collect()
}

pub type Change<'a> = dyn FnMut(Option<&[u8]>) -> Result<Option<Vec<u8>>> + 'a;

/// An object being written. Dropping it unfinished discards it.
pub trait Upload: Write + Send {
    /// Makes the whole object durable and visible.
    fn finish(self: Box<Self>) -> Result<()>;
}
