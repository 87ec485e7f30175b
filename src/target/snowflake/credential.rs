//! The one credential that the settings give, and a private key's way from any usual form to a signed JWT.

use std::{fs, path::Path};

use base64::prelude::{BASE64_STANDARD, Engine};
use pkcs8::{
    AlgorithmIdentifierRef, EncryptedPrivateKeyInfo, LineEnding, ObjectIdentifier, PrivateKeyInfo,
    der::{AnyRef, EncodePem},
};

use super::Settings;
use crate::domain::{Error, Result, Secret, sql};

const RSA: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.2.840.113549.1.1.1");
/// In characters of base64; an RSA key of 2048 bits has about 1,600.
const SHORTEST_KEY: usize = 500;
const CONVERT: &str = "convert it with `openssl pkcs8 -topk8 -v2 aes256 -v2prf hmacWithSHA256`";

#[derive(Clone)]
pub struct Credential {
    pub kind: Kind,
    /// For a key pair, the key as unencrypted PKCS#8 PEM.
    secret: Secret,
    /// The setting that it came from.
    pub setting: &'static str,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    KeyPair,
    AccessToken,
    OAuth,
    Password,
}

impl Credential {
    pub fn load(settings: &Settings, project_root: &Path) -> Result<Self> {
        let read_key = |path| {
            let path = project_root.join(path);
            fs::read_to_string(&path).map(Secret::new).map_err(|cause| {
                // The path is not shown expanded, in case its variable holds the key itself.
                let is_path = |text: &&str| !text.contains("-----") && text.len() < SHORTEST_KEY;
                let written = Some(settings.private_key_file.as_written()).filter(is_path);
                let message = format!("cannot read `private_key_file` {}: {cause}", written.unwrap_or_default());
                settings
                    .private_key_file
                    .error(message)
                    .with_remedy("give the path of a PEM file, or use `private_key`")
            })
        };
        let candidates = [
            ("private_key_file", Kind::KeyPair, settings.private_key_file.get()?.map(read_key).transpose()?),
            ("private_key", Kind::KeyPair, settings.private_key.get()?),
            ("token", Kind::AccessToken, settings.token.get()?),
            ("oauth_token", Kind::OAuth, settings.oauth_token.get()?),
            ("password", Kind::Password, settings.password.get()?),
        ];
        let remedy =
            format!("set exactly one of {}", sql::list(candidates.iter().map(|(name, ..)| format!("`{name}`"))));
        let mut given =
            candidates.into_iter().filter_map(|(setting, kind, secret)| Some(Self { kind, secret: secret?, setting }));
        let problem = match (given.next(), given.next()) {
            (Some(only), None) => return only.unlocked(settings),
            (Some(one), Some(other)) => format!("`snowflake` has both `{}` and `{}`", one.setting, other.setting),
            (None, _) => "`snowflake` has no credential".to_owned(),
        };
        Err(settings.user.error(problem).with_remedy(remedy))
    }

    fn unlocked(mut self, settings: &Settings) -> Result<Self> {
        if self.kind == Kind::KeyPair {
            let key = plain_pkcs8(self.secret.expose(), settings.private_key_passphrase.get()?.as_ref());
            self.secret = key.map_err(|error| error.within(format_args!("`snowflake.{}`", self.setting)))?;
        }
        Ok(self)
    }

    /// What one sign-in sends. A JWT must be under a minute old, so each call signs a new one.
    pub fn proof(&self, account: &str, user: &str) -> Result<Secret> {
        if self.kind != Kind::KeyPair {
            return Ok(self.secret.clone());
        }
        let jwt = snowflake_jwt::generate_jwt_token(self.secret.expose(), &format!("{account}.{user}"));
        jwt.map(Secret::new).map_err(|cause| {
            Error::config(format!("cannot sign with `snowflake.{}`: {cause}", self.setting))
                .with_remedy("use an RSA private key of 2048 or 4096 bits")
        })
    }
}

fn plain_pkcs8(text: &str, passphrase: Option<&Secret>) -> Result<Secret> {
    if text.contains("Proc-Type:") {
        return Err(Error::config("the key has OpenSSL's old encryption").with_remedy(CONVERT));
    }
    let not_a_key = || Error::config("this is not a private key").with_remedy("give an RSA private key as PEM");
    let der = der_of(text).ok_or_else(not_a_key)?;
    let decrypted;
    let key = if text.contains("BEGIN RSA PRIVATE KEY") {
        PrivateKeyInfo::new(AlgorithmIdentifierRef { oid: RSA, parameters: Some(AnyRef::NULL) }, &der)
    } else if let Ok(encrypted) = EncryptedPrivateKeyInfo::try_from(&der[..]) {
        let passphrase = passphrase.ok_or_else(|| {
            Error::config("the key is encrypted").with_remedy("set `snowflake.private_key_passphrase`")
        })?;
        let locked = || {
            Error::config("the key cannot be decrypted")
                .with_remedy(format!("check `snowflake.private_key_passphrase`; if it is right, {CONVERT}"))
        };
        decrypted = encrypted.decrypt(passphrase.expose()).map_err(|_| locked())?;
        decrypted.decode_msg().map_err(|_| locked())?
    } else if text.contains("BEGIN ENCRYPTED PRIVATE KEY") {
        return Err(Error::config("the key is cut short, or its encryption is not supported").with_remedy(CONVERT));
    } else {
        PrivateKeyInfo::try_from(&der[..]).map_err(|_| not_a_key())?
    };
    key.to_pem(LineEnding::LF).map(Secret::new).map_err(|_| not_a_key())
}

/// Secret stores turn line breaks into spaces or `\n`, or keep only the base64, so this is laxer than a PEM parser.
fn der_of(text: &str) -> Option<Vec<u8>> {
    let body = text.split("-----").nth(2).unwrap_or(text).replace("\\n", "").replace("\\r", "");
    BASE64_STANDARD.decode(body.split_whitespace().collect::<String>()).ok()
}
