//! Finding and reading files on this machine.

use std::{
    fs::{File, Metadata},
    io,
    path::{Path, PathBuf},
};

use jiff::Timestamp;

use super::{LocalLake, unless_missing};
use crate::{
    domain::{Error, Result},
    storage::{
        Child, Found, Object, Store, Stream, Writing,
        glob::{folder_of, wildcard},
        name_not_utf8,
    },
};

impl Store for LocalLake {
    fn url(&self, key: &str) -> String {
        self.shown_root.join(key).display().to_string()
    }

    fn find(&self, key: &str) -> Result<Option<Found>> {
        match self.root.join(key).try_exists() {
            // A glob can be too long for a name, or hold what this system allows in none.
            Err(cause) if wildcard(key).is_none() => Err(Error::io(format_args!("look for {}", self.url(key)), cause)),
            _ => Ok(self.root.join(key).symlink_metadata().is_ok().then(|| self.look_at(key))),
        }
    }

    fn browse(&self, start: &str) -> Result<Vec<Child<'_>>> {
        let (key, mut children) = (folder_of(start), Vec::new());
        let folder = self.root.join(key);
        let shown = || folder.canonicalize().map_or_else(|_| self.url(key), |real| real.display().to_string());
        unless_missing(self.add_children(&folder, key, &mut children))
            .map_err(|cause| Error::io(format_args!("look in {}", shown()), cause))?;
        Ok(children)
    }

    fn read(&self, object: &Object) -> Result<Stream> {
        Ok(Box::new(File::open(self.root.join(&object.key)).map_err(|cause| self.unreadable(&object.key, cause))?))
    }

    fn open(&self, key: &str) -> Result<Option<Stream>> {
        let file = unless_missing(File::open(self.root.join(key))).map_err(|cause| self.unreadable(key, cause))?;
        Ok(file.map(|file| Box::new(file) as _))
    }

    fn has_changed(&self, object: &Object) -> Result<bool> {
        let now = self.root.join(&object.key).metadata().map_err(|cause| self.unreadable(&object.key, cause))?;
        Ok(object.version != Some(version(&now)))
    }

    fn writing(&self) -> Writing {
        Writing::Visible
    }

    fn has_folders(&self) -> bool {
        true
    }

    fn local_path(&self, key: &str) -> Option<PathBuf> {
        Some(self.root.join(key))
    }
}

impl LocalLake {
    fn look_at(&self, key: &str) -> Found {
        match self.root.join(key).metadata() {
            Ok(metadata) if metadata.is_dir() => Found::Folder,
            Ok(metadata) => Found::File(Object {
                key: key.to_owned(),
                size: Some(metadata.len()),
                modified: modified(&metadata),
                version: Some(version(&metadata)),
            }),
            Err(cause) => Found::Unreadable(self.unreadable(key, cause)),
        }
    }

    fn add_children<'a>(&'a self, folder: &Path, folder_key: &str, children: &mut Vec<Child<'a>>) -> io::Result<()> {
        for child in folder.read_dir()? {
            let child = child?;
            let (path, key) = (child.path(), format!("{folder_key}{}", child.file_name().to_string_lossy()));
            let (kind, is_utf8) = (child.file_type().ok(), self.root.join(&key) == path);
            // No key leads into a folder whose name is not UTF-8, so what it holds is listed at once.
            if !is_utf8
                && kind.is_some_and(|kind| kind.is_dir())
                && self.add_children(&path, &format!("{key}/"), children).is_ok()
            {
                continue;
            }
            children.push(Child {
                key: key.clone(),
                is_link: kind.is_some_and(|kind| kind.is_symlink()),
                look: Box::new(move || match is_utf8 {
                    true => Ok(Some(self.look_at(&key))),
                    false if path.is_dir() => Err(name_not_utf8(&self.url(&key))),
                    false => Ok(Some(Found::Unreadable(name_not_utf8(&self.url(&key))))),
                }),
            });
        }
        Ok(())
    }

    fn unreadable(&self, key: &str, cause: io::Error) -> Error {
        Error::io(format_args!("read {}", self.url(key)), cause)
    }
}

pub fn modified(metadata: &Metadata) -> Option<Timestamp> {
    metadata.modified().ok()?.try_into().ok()
}

/// A copy may keep another file's size and date, but not the time of the inode's last change.
fn version(metadata: &Metadata) -> String {
    #[cfg(unix)]
    let changed = {
        use std::os::unix::fs::MetadataExt;
        Timestamp::new(metadata.ctime(), metadata.ctime_nsec().try_into().unwrap_or(0)).ok()
    };
    #[cfg(not(unix))]
    let changed = modified(metadata);
    format!("{}@{}", metadata.len(), changed.unwrap_or_default())
}
