//! Files on an SFTP server. Only the settings are in a build without the `sftp` feature.

#[cfg(feature = "sftp")]
mod download;
#[cfg(feature = "sftp")]
mod host_key;
#[cfg(feature = "sftp")]
mod listing;
#[cfg(feature = "sftp")]
mod session;
#[cfg(feature = "sftp")]
mod sign_in;

use std::path::Path;

use super::Store;
use crate::{
    config::{Fields, Lazy, Period, Setting},
    domain::{Result, Secret},
};

#[derive(Default)]
#[cfg_attr(not(feature = "sftp"), expect(dead_code, reason = "they are read so that the config still validates"))]
pub struct Settings {
    password: Setting<Secret>,
    private_key: Setting<Secret>,
    private_key_file: Setting<String>,
    passphrase: Setting<Secret>,
    host_key: Vec<Lazy<String>>,
    known_hosts: Setting<String>,
    timeout: Setting<Period>,
}

impl Settings {
    pub fn read(fields: &mut Fields<'_>) -> Self {
        Self {
            password: Setting::read(fields, "password", "SFTP: the password"),
            private_key: Setting::read(fields, "private_key", "SFTP: the key's text"),
            private_key_file: Setting::read(fields, "private_key_file", "SFTP: the key's file"),
            passphrase: Setting::read(fields, "passphrase", "SFTP: the key's passphrase"),
            host_key: fields
                .optional("host_key", "SFTP: the server's public key or SHA256 fingerprint")
                .unwrap_or_default(),
            known_hosts: Setting::read(
                fields,
                "known_hosts",
                "SFTP: used when there is no `host_key`. Default: ~/.ssh/known_hosts",
            ),
            timeout: Setting::read(fields, "timeout", "The longest silence, before a reply or within one"),
        }
    }

    /// Gives the path in `url`, and its server.
    #[cfg(feature = "sftp")]
    pub fn connect(&self, url: &str, project_root: &Path) -> Result<(String, Box<dyn Store>)> {
        let unusable = || crate::domain::Error::config(format!("{} is no SFTP URL", super::address::shown(url)));
        let address = super::address::Address::of(url).ok_or_else(unusable)?;
        let session = session::Session::open(self, &address, address.socket().ok_or_else(unusable)?, project_root)?;
        Ok((super::address::sftp_path(address.path), Box::new(listing::Sftp { session: session.into() })))
    }

    #[cfg(not(feature = "sftp"))]
    pub fn connect(&self, _url: &str, _project_root: &Path) -> Result<(String, Box<dyn Store>)> {
        Err(crate::domain::Error::lacks_feature("sftp"))
    }
}

/// A path from config: in the project, or after `~/` in the user's home.
#[cfg(feature = "sftp")]
fn local_file(path: &str, project_root: &Path) -> std::path::PathBuf {
    let in_home = path.strip_prefix("~/").and_then(|rest| Some(std::env::home_dir()?.join(rest)));
    in_home.unwrap_or_else(|| project_root.join(path))
}
