//! Telling which database file a report of damage is about, since DuckDB does not always say.

use std::{
    collections::BTreeMap,
    fs::File,
    io::{Read, Seek, SeekFrom},
    path::{Path, PathBuf},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use crate::domain::{Error, Reason, sql};

/// The files that a connection may read. One that was opened here stays open, because closing it would also release
/// DuckDB's lock on it.
#[derive(Clone, Default)]
pub struct Suspects(Arc<Mutex<BTreeMap<PathBuf, Option<File>>>>);

/// Whether DuckDB's error of this class says that a database or its log cannot be understood.
pub fn is_reported(class: &str, message: &str) -> bool {
    let says = |sign| message.contains(sign);
    // Errors of other classes may quote a row, or words of the user's own.
    let is_about_files = ["IO", "FATAL", "Serialization", "TransactionContext", "Data Corruption"].contains(&class);
    is_about_files
        && (["not a valid DuckDB database file", "Corrupt database file", "Corrupt WAL file"].into_iter().any(says)
            || says("Could not read enough bytes") && says(".duckdb")
            || class == "Serialization" && says("replaying WAL"))
}

impl Suspects {
    pub fn add(&self, file: &Path) {
        self.files().entry(file.to_owned()).or_default();
    }

    pub fn blame(&self, report: &str) -> Error {
        let mut files = self.files();
        let is_only = files.len() == 1;
        let mut blamed = Vec::new();
        for (path, opened) in files.iter_mut() {
            if is_only || is_named(path, report) || has_bad_block(path, opened, report) == Some(true) {
                blamed.push(path.display().to_string());
            }
        }
        if blamed.is_empty() {
            blamed.extend(files.keys().map(|path| path.display().to_string()));
        }
        let (which, them) = if blamed.len() == 1 { ("the warehouse file", "it") } else { ("one of", "them") };
        Error::other(format!("{which} {} is damaged: {report}", sql::list(blamed)))
            .because(Reason::Damaged)
            .with_remedy(format!(
                "move {them} away, with any .wal file of the same name, and run `medalist replay` to rebuild {them}"
            ))
    }

    fn files(&self) -> MutexGuard<'_, BTreeMap<PathBuf, Option<File>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// DuckDB may spell the folder in another way.
fn is_named(path: &Path, report: &str) -> bool {
    path.file_name().is_some_and(|name| report.contains(&format!("{}{}", std::path::MAIN_SEPARATOR, name.display())))
}

/// A block starts with its checksum, so the one that DuckDB quotes shows whose block it is.
fn has_bad_block(path: &Path, opened: &mut Option<File>, report: &str) -> Option<bool> {
    let number_after = |words| report.split_once(words)?.1.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok();
    let (checksum, location): (u64, u64) = (number_after("stored checksum ")?, number_after("block at location ")?);
    let file = match opened {
        Some(file) => file,
        none => none.insert(File::open(path).ok()?),
    };
    let mut stored = [0; 8];
    file.seek(SeekFrom::Start(location)).and_then(|_| file.read_exact(&mut stored)).ok()?;
    Some(u64::from_le_bytes(stored) == checksum)
}
