//! Finding and reading files on the server. A key is a whole path.

use std::sync::Arc;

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
    storage::{
        Child, Found, Object, Store, Stream, Writing,
        glob::{folder_of, wildcard},
        name_not_utf8,
    },
};

pub struct Sftp {
    pub session: Arc<Session>,
}

impl Store for Sftp {
    fn url(&self, key: &str) -> String {
        format!("{}{key}", self.session.server)
    }

    fn find(&self, key: &str) -> Result<Option<Found>> {
        match self.session.ask(self.session.sftp.stat(on_server(key)))? {
            // Some servers take wildcards themselves, and answer for the first match.
            Ok(reply) if key.contains(['*', '?']) && !reply.attrs.file_type().is_dir() => Ok(None),
            Ok(reply) => Ok(Some(found(key, &reply.attrs))),
            Err(SftpError::Status(status)) if status.status_code == StatusCode::NoSuchFile => Ok(None),
            // Others refuse to look for such a name.
            Err(SftpError::Status(_)) if wildcard(key).is_some() => Ok(None),
            Err(cause) => Err(self.session.failure(key, &cause)),
        }
    }

    fn browse(&self, start: &str) -> Result<Vec<Child<'_>>> {
        let folder = folder_of(start);
        let child = |entry: File| {
            let key = format!("{folder}{}", entry.filename);
            let is_link = entry.attrs.file_type().is_symlink();
            Child { key: key.clone(), is_link, look: Box::new(move || self.resolve(&key, entry)) }
        };
        Ok(self.entries(folder)?.into_iter().map(child).collect())
    }

    fn read(&self, object: &Object) -> Result<Stream> {
        Ok(Box::new(Download::start(self.session.clone(), object.key.clone(), object.size)?))
    }

    /// One that is gone has not changed: some servers remove a file once it has been read.
    fn has_changed(&self, object: &Object) -> Result<bool> {
        Ok(self.look_at(&object.key)?.is_some_and(|now| version(&now) != object.version))
    }

    fn writing(&self) -> Writing {
        Writing::VisibleElsewhere
    }

    fn has_folders(&self) -> bool {
        true
    }
}

impl Sftp {
    /// Follows links.
    fn look_at(&self, path: &str) -> Result<Option<FileAttributes>> {
        let stat = self.session.sftp.stat(on_server(path));
        Ok(self.session.ask_unless(StatusCode::NoSuchFile, path, stat)?.map(|reply| reply.attrs))
    }

    /// Asks again only where the listing leaves it unclear.
    fn resolve(&self, key: &str, entry: File) -> Result<Option<Found>> {
        let is_link = entry.attrs.file_type().is_symlink();
        let is_unclear = is_link || entry.attrs.permissions.is_none();
        let Some(attributes) = (if is_unclear { self.look_at(key)? } else { Some(entry.attrs) }) else {
            let error = Error::other(format!("cannot read {}: it is a link to nothing", self.url(key)))
                .with_remedy("repair or remove the link, or narrow the path");
            return Ok(is_link.then_some(Found::Unreadable(error)));
        };
        Ok(Some(match found(key, &attributes) {
            Found::File(_) if is_garbled(&entry.filename) => Found::Unreadable(name_not_utf8(&self.url(key))),
            found => found,
        }))
    }

    /// None for a folder that is not there. `folder` ends in `/`.
    fn entries(&self, folder: &str) -> Result<Vec<File>> {
        let (session, mut entries) = (&self.session, Vec::new());
        if is_garbled(folder) {
            return Err(name_not_utf8(&self.url(folder.trim_end_matches('/'))));
        }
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

/// The library decodes names lossily, so such a name cannot be sent back.
fn is_garbled(name: &str) -> bool {
    name.contains(char::REPLACEMENT_CHARACTER)
}

fn found(key: &str, attributes: &FileAttributes) -> Found {
    if attributes.file_type().is_dir() {
        return Found::Folder;
    }
    let modified = attributes.mtime.and_then(|seconds| Timestamp::from_second(seconds.into()).ok());
    Found::File(Object { key: key.to_owned(), size: attributes.size, modified, version: version(attributes) })
}

fn version(attributes: &FileAttributes) -> Option<String> {
    Some(format!("{}@{}", attributes.size?, attributes.mtime?))
}
