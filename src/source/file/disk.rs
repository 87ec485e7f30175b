//! Files on this machine.

use std::{
    collections::HashSet,
    fs::{File, Metadata},
    io::{self, Read},
    path::{Path, PathBuf},
};

use jiff::Timestamp;

use super::{
    name_not_utf8, not_a_file,
    pattern::{self, Level, fixed_folder, folder_of, wildcard},
    store::{Listed, Store, Writing},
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
        return Err(not_a_file(path));
    }
    // A file that is really called `report [1].csv` is not a glob.
    if exact.is_file() || wildcard(path).is_none() {
        let (folder, name) = path.split_at(folder_of(path).len());
        let exists = exact.try_exists().map_err(|cause| Error::io(format_args!("look for {path}"), cause))?;
        return Ok((folder, exists.then(|| name.to_owned()).into_iter().collect()));
    }

    let folder = fixed_folder(path);
    let base = match root.join(folder).canonicalize() {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok((folder, Vec::new())),
        base => base.map_err(|cause| Error::io(format_args!("look in {folder}"), cause))?,
    };
    let mut files = Vec::new();
    search(&base, &pattern::levels(path[folder.len()..].split('/'), path)?, &mut files)?;
    let relative = |file: &PathBuf| {
        let below = file.strip_prefix(&base).unwrap_or(file);
        below.to_str().map(str::to_owned).ok_or_else(|| name_not_utf8(&format!("{folder}{}", below.display())))
    };
    let mut found = once_each(files).iter().map(relative).collect::<Result<Vec<_>>>()?;
    found.sort();
    Ok((folder, found))
}

/// A file that a linked folder shows a second time keeps the path that has no link.
fn once_each(files: Vec<PathBuf>) -> Vec<PathBuf> {
    let real = |file: &Path| Some(file.parent()?.canonicalize().ok()?.join(file.file_name()?));
    let mut paths = Vec::from_iter(files.into_iter().map(|file| (real(&file).unwrap_or_else(|| file.clone()), file)));
    paths.sort_by_cached_key(|(real, file)| (real != file, file.clone()));
    let mut seen = HashSet::new();
    paths.into_iter().filter_map(|(real, file)| seen.insert(real).then_some(file)).collect()
}

/// Adds the files that `levels` lead to from `at`. The `glob` crate's own search panics on any name that is not UTF-8.
fn search(at: &Path, levels: &[Level], files: &mut Vec<PathBuf>) -> Result<()> {
    let Some((level, deeper)) = levels.split_first() else {
        files.extend((!at.is_dir()).then(|| at.to_owned()));
        return Ok(());
    };
    if wildcard(level.as_written()).is_none() {
        let named = at.join(level.as_written());
        return if named.symlink_metadata().is_ok() { search(&named, deeper, files) } else { Ok(()) };
    } else if !at.is_dir() || (level.is_any_depth() && closes_a_circle(at)) {
        return Ok(());
    }
    if level.is_any_depth() {
        search(at, deeper, files)?;
    }
    let unlisted = |cause| Error::io(format_args!("look in {}", at.display()), cause);
    for entry in at.read_dir().map_err(unlisted)? {
        let name = entry.map_err(unlisted)?.file_name();
        if level.admits(&name.to_string_lossy()) {
            search(&at.join(&name), if level.is_any_depth() { levels } else { deeper }, files)?;
        }
    }
    Ok(())
}

/// Whether `folder` is a link to one that the way to it has passed, so that the search would not end.
fn closes_a_circle(folder: &Path) -> bool {
    let passed = |target: PathBuf| folder.ancestors().skip(1).any(|up| up.canonicalize().is_ok_and(|up| up == target));
    folder.is_symlink() && folder.canonicalize().is_ok_and(passed)
}
