//! Files on this machine.

use std::{
    fs::{File, Metadata},
    io::{self, Read},
    path::{Path, PathBuf},
};

use jiff::Timestamp;

use super::{
    MATCHING, bad_glob, fixed_folder,
    store::{Listed, Store, Writing},
    wildcard,
};
use crate::domain::{Error, Result};

pub struct Disk {
    pub path: String,
    pub root: PathBuf,
}

impl Disk {
    fn look_at(&self, origin: &str) -> Result<Metadata> {
        self.root.join(origin).metadata().map_err(|cause| unreadable(origin, cause))
    }
}

impl Store for Disk {
    fn list(&mut self) -> Result<Vec<Listed>> {
        let (folder, found) = find(&self.path, &self.root)?;
        let describe = |relative: String| {
            let origin = format!("{folder}{relative}");
            let metadata = self.look_at(&origin)?;
            let (size, version) = (Some(metadata.len()), Some(version(&metadata)));
            Ok(Listed { relative, origin, size, modified: modified(&metadata), version })
        };
        found.into_iter().map(describe).collect()
    }

    fn open(&mut self, file: &Listed) -> Result<Box<dyn Read + '_>> {
        Ok(Box::new(File::open(self.root.join(&file.origin)).map_err(|cause| unreadable(&file.origin, cause))?))
    }

    fn writing(&self) -> Writing {
        Writing::Visible
    }

    fn has_changed(&mut self, file: &Listed) -> Result<bool> {
        Ok(file.version != Some(version(&self.look_at(&file.origin)?)))
    }
}

fn modified(metadata: &Metadata) -> Option<Timestamp> {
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

fn unreadable(origin: &str, cause: io::Error) -> Error {
    Error::io(format_args!("read {origin}"), cause)
}

/// A folder, and the matching files below it in name order.
pub fn find<'a>(path: &'a str, root: &Path) -> Result<(&'a str, Vec<String>)> {
    let exact = root.join(path);
    if exact.is_dir() {
        let remedy = format!("name its files with a glob, such as {}/*.csv", path.trim_end_matches('/'));
        return Err(Error::config(format!("{path} is a folder")).with_remedy(remedy));
    }
    // A file that is really called `report [1].csv` is not a glob.
    if exact.is_file() || wildcard(path).is_none() {
        let (folder, name) = path.split_at(path.rfind('/').map_or(0, |slash| slash + 1));
        let exists = exact.try_exists().map_err(|cause| Error::io(format_args!("look for {path}"), cause))?;
        return Ok((folder, exists.then(|| name.to_owned()).into_iter().collect()));
    }

    let folder = fixed_folder(path);
    let base = match root.join(folder).canonicalize() {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok((folder, Vec::new())),
        base => base.map_err(|cause| Error::io(format_args!("look in {folder}"), cause))?,
    };
    let pattern = format!("{}/{}", glob::Pattern::escape(&base.to_string_lossy()), &path[folder.len()..]);
    let mut found = Vec::new();
    for entry in glob::glob_with(&pattern, MATCHING).map_err(|cause| bad_glob(path, &cause))? {
        let entry = entry.map_err(|cause| Error::other(format!("cannot look for {path}: {cause}")))?;
        if !entry.is_dir() {
            found.push(entry.strip_prefix(&base).unwrap_or(&entry).to_string_lossy().into_owned());
        }
    }
    found.sort();
    found.dedup();
    Ok((folder, found))
}
