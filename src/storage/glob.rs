//! Finding the files that a path or glob matches, in the same way in every [`Store`].

use std::{
    collections::{BTreeSet, HashSet},
    path::Path,
};

use super::{Child, Found, Object, Store};
use crate::domain::{Error, Result};

/// The folder in front of the first wildcard, and the files below it that `path` matches, in key order.
pub fn find<'a>(store: &dyn Store, path: &'a str) -> Result<(&'a str, Vec<Object>)> {
    let (folder, wildcard) = (fixed_folder(path), wildcard(path));
    // A file that is really called `report [1].csv` is not a glob. Without folders, the listing shows it for free.
    if wildcard.is_none() || store.has_folders() {
        match store.find(path)? {
            Some(Found::File(object)) => return Ok((folder_of(path), vec![object])),
            Some(Found::Folder) => return Err(not_a_file(&store.url(path))),
            _ => {}
        }
    }
    let Some(wildcard) = wildcard else { return Ok((folder, Vec::new())) };
    let mut children = store.browse(&path[..wildcard])?;
    if !store.has_folders()
        && let Some(named) = children.iter().position(|child| child.key == path)
        && let Some(Found::File(object)) = (children.swap_remove(named).look)()?
    {
        return Ok((folder, vec![object]));
    }

    let levels = levels(store, path, folder)?;
    let mut search = Search { store, levels: &levels, files: Vec::new() };
    search.visit(folder, &search.reach([0]), children)?;
    Ok((folder, once_each(store, folder, search.files)))
}

pub fn not_a_file(folder: &str) -> Error {
    let remedy = format!("name its files with a glob, such as {}/*.csv", folder.trim_end_matches('/'));
    Error::config(format!("{folder} is a folder")).with_remedy(remedy)
}

/// Where the first wildcard is.
pub(super) fn wildcard(path: &str) -> Option<usize> {
    path.find(['*', '?', '['])
}

/// The folder that holds everything `path` can match, with its final `/`.
pub fn fixed_folder(path: &str) -> &str {
    folder_of(&path[..wildcard(path).unwrap_or(path.len())])
}

/// All up to and with the last `/`.
pub(super) fn folder_of(path: &str) -> &str {
    &path[..path.rfind('/').map_or(0, |slash| slash + 1)]
}

/// The part of a glob between two slashes.
struct Level(glob::Pattern);

impl Level {
    fn is_any_depth(&self) -> bool {
        self.0.as_str() == "**"
    }

    fn plain_name(&self) -> Option<&str> {
        Some(self.0.as_str()).filter(|name| wildcard(name).is_none())
    }

    /// A wildcard passes over hidden files, such as an editor's or an upload's temporary ones.
    fn admits(&self, name: &str) -> bool {
        (self.0.as_str().starts_with('.') || !name.starts_with('.')) && self.0.matches(name)
    }
}

fn levels(store: &dyn Store, path: &str, folder: &str) -> Result<Vec<Level>> {
    let mut segments = Vec::from_iter(path[folder.len()..].split('/'));
    // Only a key can have an empty name in it, but on a disk a final `/` asks for folders alone.
    segments.retain(|segment| !segment.is_empty() || !store.has_folders());
    segments.extend((path.ends_with('/') && store.local_path(path).is_some()).then_some("."));
    segments.extend((segments.last() == Some(&"**")).then_some("*"));
    let levels = segments.into_iter().map(|segment| glob::Pattern::new(segment).map(Level));
    levels.collect::<Result<_, _>>().map_err(|cause| {
        let shown = if store.has_folders() { store.url(path) } else { path.to_owned() };
        Error::config(format!("{shown} is not a valid glob: {}", cause.msg)).with_remedy("write `[[]` for a plain `[`")
    })
}

/// The levels that the next name may match, of which `**` allows several. One past the last level is a match.
type Places = BTreeSet<usize>;

struct Search<'a> {
    store: &'a dyn Store,
    levels: &'a [Level],
    files: Vec<Object>,
}

impl<'a> Search<'a> {
    /// Looks only at what matches, and opens only the folders that may hold a match.
    fn visit(&mut self, folder: &str, places: &Places, children: Vec<Child<'_>>) -> Result<()> {
        for Child { key, is_link, look } in children {
            let Some(below) = key.strip_prefix(folder) else { continue };
            let may_descend = !is_link || self.is_safe_to_follow(&key);
            let mut next = below.split('/').fold(places.clone(), |places, name| self.step(&places, name, may_descend));
            let is_match = next.remove(&self.levels.len());
            if !is_match && next.is_empty() {
                continue;
            }
            match look()? {
                Some(Found::File(object)) if is_match => self.files.push(object),
                Some(Found::Unreadable(error)) if is_match => return Err(error),
                Some(Found::Folder) if !next.is_empty() => {
                    let inner = key + "/";
                    self.visit(&inner, &next, self.children(&inner, &next)?)?;
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// A disk is asked for a plain name directly, which also finds `..` and needs no right to list the folder.
    fn children(&self, folder: &str, places: &Places) -> Result<Vec<Child<'a>>> {
        let (store, levels) = (self.store, self.levels);
        if store.local_path(folder).is_none() {
            return store.browse(folder);
        }
        let names = Vec::from_iter(places.iter().map(|place| levels.get(*place)?.plain_name()));
        let mut children = if names.contains(&None) { store.browse(folder)? } else { Vec::new() };
        for key in names.into_iter().flatten().map(|name| format!("{folder}{name}")) {
            if children.iter().all(|child| child.key != key) {
                children.push(Child { key: key.clone(), is_link: false, look: Box::new(move || store.find(&key)) });
            }
        }
        Ok(children)
    }

    fn step(&self, places: &Places, name: &str, may_descend: bool) -> Places {
        self.reach(places.iter().filter_map(|&place| {
            let level = self.levels.get(place).filter(|level| level.admits(name))?;
            if level.is_any_depth() { may_descend.then_some(place) } else { Some(place + 1) }
        }))
    }

    /// Adds what follows each `**`, which may stand for no folder at all.
    fn reach(&self, places: impl IntoIterator<Item = usize>) -> Places {
        let any_depths = |place| self.levels.iter().skip(place).take_while(|level| level.is_any_depth()).count();
        places.into_iter().flat_map(|place| place..=place + any_depths(place)).collect()
    }

    /// A link could lead `**` in a circle, and only on this machine can that be ruled out.
    fn is_safe_to_follow(&self, link: &str) -> bool {
        let Some(link) = self.store.local_path(link) else { return false };
        let mut passed = link.ancestors().skip(1).filter_map(|folder| folder.canonicalize().ok());
        !link.canonicalize().is_ok_and(|target| passed.any(|folder| folder.starts_with(&target)))
    }
}

/// In key order. A file that a linked folder shows a second time keeps the path that has no link.
fn once_each(store: &dyn Store, folder: &str, mut files: Vec<Object>) -> Vec<Object> {
    if let Some(base) = store.local_path(folder).and_then(|base| base.canonicalize().ok()) {
        let path = |file: &Object| base.join(file.key.strip_prefix(folder).unwrap_or(&file.key));
        let resolved = |path: &Path| Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?));
        let real = |file: &Object| resolved(&path(file)).unwrap_or_else(|| path(file));
        files.sort_by_cached_key(|file| (real(file) != path(file), path(file)));
        let mut seen = HashSet::new();
        files.retain(|file| seen.insert(real(file)));
    }
    files.sort_by(|a, b| a.key.cmp(&b.key));
    files.dedup_by(|a, b| a.key == b.key);
    files
}
