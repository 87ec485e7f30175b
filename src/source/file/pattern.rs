//! What a glob matches, which is the same on every kind of storage.

use crate::domain::{Error, Result};

/// The part of a glob between two slashes.
pub struct Level(glob::Pattern);

/// `shown` is the whole path, for a message.
pub fn levels<'a>(segments: impl Iterator<Item = &'a str>, shown: &str) -> Result<Vec<Level>> {
    let mut segments = Vec::from_iter(segments);
    segments.extend((segments.last() == Some(&"**")).then_some("*"));
    segments.into_iter().map(|segment| glob::Pattern::new(segment).map(Level)).collect::<Result<_, _>>().map_err(
        |cause| {
            Error::config(format!("{shown} is not a valid glob: {}", cause.msg))
                .with_remedy("write `[[]` for a plain `[`")
        },
    )
}

impl Level {
    pub fn as_written(&self) -> &str {
        self.0.as_str()
    }

    pub fn is_any_depth(&self) -> bool {
        self.as_written() == "**"
    }

    /// A wildcard passes over hidden files, such as an editor's or an upload's temporary ones.
    pub fn admits(&self, name: &str) -> bool {
        (self.as_written().starts_with('.') || !name.starts_with('.')) && self.0.matches(name)
    }
}

/// Whether `levels` lead to an object's `key`.
pub fn matches(levels: &[Level], key: &str) -> bool {
    let Some((level, deeper)) = levels.split_first() else { return false };
    match key.split_once('/') {
        _ if level.is_any_depth() && matches(deeper, key) => true,
        Some((name, rest)) => level.admits(name) && matches(if level.is_any_depth() { levels } else { deeper }, rest),
        None => deeper.is_empty() && level.admits(key),
    }
}

pub fn wildcard(path: &str) -> Option<usize> {
    path.find(['*', '?', '['])
}

/// The folder that holds everything `path` can match, with its final `/`.
pub fn fixed_folder(path: &str) -> &str {
    folder_of(&path[..wildcard(path).unwrap_or(path.len())])
}

/// All up to and with the last `/`.
pub fn folder_of(path: &str) -> &str {
    &path[..path.rfind('/').map_or(0, |slash| slash + 1)]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wildcards_stay_in_their_folder_and_pass_over_hidden_names() {
        let keys = ["in/a.csv", "in/.a.csv", "in/b/c.csv", "in/.b/c.csv", "in/b//d.csv", "out/a.csv"];
        for (glob, expected) in [
            ("in/*.*", "in/a.csv"),
            ("in/.*", "in/.a.csv"),
            ("in/**", "in/a.csv in/b/c.csv in/b//d.csv"),
            ("**/c.csv", "in/b/c.csv"),
            ("*/[a-c].csv", "in/a.csv out/a.csv"),
            ("in/.b/?.csv", "in/.b/c.csv"),
        ] {
            let levels = levels(glob.split('/'), glob).unwrap();
            assert_eq!(Vec::from_iter(keys.into_iter().filter(|key| matches(&levels, key))).join(" "), expected);
        }
    }
}
