//! Finding the files that a path or glob matches on the server.

use std::{collections::BTreeMap, io::Read};

use jiff::Timestamp;
use russh_sftp::{
    client::error::Error as SftpError,
    protocol::{File, FileAttributes, StatusCode},
};

use super::{
    download::Download,
    session::{Session, on_server},
};
use crate::{
    domain::{Error, Result},
    source::file::{
        name_not_utf8, not_a_file,
        pattern::{self, Level, fixed_folder, folder_of, wildcard},
        store::{Listed, Store, Writing},
    },
};

/// By whole path.
type Found = BTreeMap<String, FileAttributes>;

pub struct Sftp {
    pub session: Session,
    pub path: String,
}

impl Store for Sftp {
    fn list(&mut self) -> Result<Vec<Listed>> {
        let (path, server) = (&self.path, &self.session.server);
        // A file that is really called `report [1].csv` is not a glob. Some servers refuse to look for such a name.
        let exact = match self.session.ask(self.session.sftp.stat(on_server(path)))? {
            Ok(reply) => Some(reply.attrs),
            Err(SftpError::Status(status)) if status.status_code == StatusCode::NoSuchFile => None,
            Err(SftpError::Status(_)) if wildcard(path).is_some() => None,
            Err(cause) => return Err(self.session.failure(path, &cause)),
        };
        let (mut folder, mut found) = (fixed_folder(path), Found::new());
        match exact {
            Some(attributes) if attributes.file_type().is_dir() => {
                return Err(not_a_file(&format!("{server}{path}")));
            }
            // Some servers take wildcards themselves, and answer for the first match.
            Some(attributes) if !path.contains(['*', '?']) => {
                folder = folder_of(path);
                found.insert(path.clone(), attributes);
            }
            _ if wildcard(path).is_none() => {}
            _ => {
                let segments = path[folder.len()..].split('/').filter(|segment| !segment.is_empty());
                let levels = pattern::levels(segments, &format!("{server}{path}"))?;
                self.search(folder, &self.entries(folder)?, &levels, &mut found)?;
            }
        }
        let describe = |(path, attributes): (String, FileAttributes)| Listed {
            relative: path[folder.len()..].to_owned(),
            origin: format!("{server}{path}"),
            size: attributes.size,
            modified: attributes.mtime.and_then(|seconds| Timestamp::from_second(seconds.into()).ok()),
            version: version(&attributes),
        };
        Ok(found.into_iter().map(describe).collect())
    }

    fn open(&mut self, file: &Listed) -> Result<Box<dyn Read + '_>> {
        Ok(Box::new(Download::start(&self.session, self.path_of(file).to_owned(), file.size)?))
    }

    fn writing(&self) -> Writing {
        Writing::VisibleElsewhere
    }

    /// One that is gone has not changed: some servers remove a file once it has been read.
    fn has_changed(&mut self, file: &Listed) -> Result<bool> {
        Ok(self.look_at(self.path_of(file))?.is_some_and(|now| version(&now) != file.version))
    }
}

impl Sftp {
    fn path_of<'a>(&self, file: &'a Listed) -> &'a str {
        file.origin.strip_prefix(&self.session.server).unwrap_or(&file.origin)
    }

    /// Follows links.
    fn look_at(&self, path: &str) -> Result<Option<FileAttributes>> {
        let stat = self.session.sftp.stat(on_server(path));
        Ok(self.session.ask_unless(StatusCode::NoSuchFile, path, stat)?.map(|reply| reply.attrs))
    }

    /// Opens only the folders that `levels` lead into.
    fn search(&self, folder: &str, entries: &[File], levels: &[Level], found: &mut Found) -> Result<()> {
        let Some((level, deeper)) = levels.split_first() else { return Ok(()) };
        if level.is_any_depth() {
            self.search(folder, entries, deeper, found)?;
        }
        for entry in entries.iter().filter(|entry| level.admits(&entry.filename)) {
            let (path, is_link) = (format!("{folder}{}", entry.filename), entry.attrs.file_type().is_symlink());
            // Links could lead `**` in a circle.
            if level.is_any_depth() && is_link {
                continue;
            }
            let is_unclear = is_link || entry.attrs.permissions.is_none();
            let attributes = if is_unclear { self.look_at(&path)? } else { Some(entry.attrs.clone()) };
            if attributes.is_none() && is_link && deeper.is_empty() {
                return Err(Error::other(format!(
                    "cannot read {}{path}: it is a link to nothing",
                    self.session.server
                ))
                .with_remedy("repair or remove the link, or narrow the path"));
            }
            let Some(attributes) = attributes else { continue };
            if attributes.file_type().is_dir() == deeper.is_empty() {
                continue;
            }
            if entry.filename.contains(char::REPLACEMENT_CHARACTER) {
                return Err(name_not_utf8(&format!("{}{path}", self.session.server)));
            }
            if deeper.is_empty() {
                found.insert(path, attributes);
            } else {
                let (inner, rest) = (path + "/", if level.is_any_depth() { levels } else { deeper });
                self.search(&inner, &self.entries(&inner)?, rest, found)?;
            }
        }
        Ok(())
    }

    /// None for a folder that is not there. `folder` ends in `/`.
    fn entries(&self, folder: &str) -> Result<Vec<File>> {
        let (session, mut entries) = (&self.session, Vec::new());
        let opened = session.ask_unless(StatusCode::NoSuchFile, folder, session.sftp.opendir(on_server(folder)))?;
        let Some(opened) = opened else { return Ok(entries) };
        while let Some(page) = session.ask_unless(StatusCode::Eof, folder, session.sftp.readdir(&*opened.handle))? {
            entries.extend(page.files);
        }
        session.ask(session.sftp.close(opened.handle))?.map_err(|cause| session.failure(folder, &cause))?;
        // OpenSSH lists nothing, not even `.`, in a folder that may be read but not entered.
        if entries.is_empty()
            && let Err(SftpError::Status(status)) = session.ask(session.sftp.stat(on_server(&format!("{folder}."))))?
            && status.status_code == StatusCode::PermissionDenied
        {
            return Err(session.failure(folder, &status.into()));
        }
        entries.retain(|entry| !matches!(&*entry.filename, "" | "." | ".."));
        Ok(entries)
    }
}

fn version(attributes: &FileAttributes) -> Option<String> {
    Some(format!("{}@{}", attributes.size?, attributes.mtime?))
}
