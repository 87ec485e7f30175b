//! The keys that a server may prove itself with.

use std::{fs, io, path::Path};

use russh::keys::{Algorithm, HashAlg, PublicKey, known_hosts::known_host_keys_path, parse_public_key_base64};

use super::{Settings, local_file};
use crate::domain::{Error, Result};

const USUAL_FILE: &str = "~/.ssh/known_hosts";

#[derive(Default)]
pub struct Trusted {
    keys: Vec<PublicKey>,
    fingerprints: Vec<String>,
    revoked: Vec<String>,
    /// Where they are from, for messages.
    source: String,
}

impl Trusted {
    /// From `host_key`, or else from `known_hosts`.
    pub fn new(settings: &Settings, host: &str, port: u16, project_root: &Path) -> Result<Self> {
        let mut trusted = Self { source: "`host_key`".to_owned(), ..Self::default() };
        for setting in &settings.host_key {
            for line in setting.get()?.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#'))
            {
                match line.split_whitespace().find(|word| word.starts_with("SHA256:")) {
                    Some(fingerprint) => trusted.fingerprints.push(fingerprint.trim_end_matches('=').to_owned()),
                    None => trusted.keys.push(key_in(line).ok_or_else(|| {
                        let error = setting.place().error("`host_key` is neither a public key nor a fingerprint");
                        error.with_remedy("write `ssh-ed25519 AAAA...` or `SHA256:...`")
                    })?),
                }
            }
        }
        if !trusted.is_empty() {
            return Ok(trusted);
        }

        let chosen = settings.known_hosts.get()?;
        let source = chosen.as_deref().unwrap_or(USUAL_FILE).to_owned();
        let file = local_file(&source, project_root);
        let unreadable =
            |why: String| settings.known_hosts.error(format!("cannot read the known hosts {source}: {why}"));
        let text = match fs::read_to_string(&file) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound && chosen.is_none() => String::new(),
            text => text.map_err(|cause| unreadable(cause.to_string()))?,
        };
        let keys = known_host_keys_path(host, port, &file).map_err(|cause| unreadable(cause.to_string()))?;
        // russh passes over these lines.
        let revoked = text.lines().filter(|line| line.trim_start().starts_with("@revoked")).filter_map(key_in);
        let revoked = revoked.map(|key| fingerprint(&key)).collect();
        Ok(Self { keys: keys.into_iter().map(|(_, key)| key).collect(), revoked, source, ..trusted })
    }

    fn is_empty(&self) -> bool {
        self.keys.is_empty() && self.fingerprints.is_empty()
    }

    pub fn accepted_fingerprints(&self) -> Vec<String> {
        let all = self.keys.iter().map(fingerprint).chain(self.fingerprints.iter().cloned());
        all.filter(|each| !self.revoked.contains(each)).collect()
    }

    /// The kinds of key to ask for, those that are trusted first: a server has several, and shows only one.
    pub fn algorithms(&self) -> Vec<Algorithm> {
        let mut algorithms = russh::Preferred::DEFAULT.key.to_vec();
        algorithms.sort_by_key(|algorithm| !self.keys.iter().any(|key| is_kind(key, algorithm)));
        algorithms
    }

    /// A fingerprint does not say which kind of key it is of.
    pub fn may_be_of_any_kind(&self) -> bool {
        !self.fingerprints.is_empty()
    }

    pub fn refusal(&self, server: &str, offered: &[PublicKey]) -> Error {
        let offered: Vec<_> = offered.iter().map(|key| format!("{} {}", key.algorithm(), fingerprint(key))).collect();
        let problem = if self.is_empty() { "is not in" } else { "does not match" };
        Error::config(format!("the host key of {server} {problem} {}: it offers {}", self.source, offered.join(", ")))
            .with_remedy("have the server's owner confirm the fingerprint, then give it as the source's `host_key`")
    }
}

pub fn fingerprint(key: &PublicKey) -> String {
    key.fingerprint(HashAlg::Sha256).to_string()
}

/// One RSA key serves several algorithms.
pub fn is_kind(key: &PublicKey, algorithm: &Algorithm) -> bool {
    matches!((key.algorithm(), algorithm), (Algorithm::Rsa { .. }, Algorithm::Rsa { .. }))
        || key.algorithm() == *algorithm
}

fn key_in(line: &str) -> Option<PublicKey> {
    line.split_whitespace().find_map(|word| parse_public_key_base64(word).ok())
}
