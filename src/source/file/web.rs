//! One file on a web server.

use std::io::Read;

use jiff::fmt::rfc2822::DateTimeParser;
use reqwest::header::HeaderMap;
use sha2::{Digest, Sha256};

use super::{
    address,
    store::{Listed, Store, Writing},
};
use crate::{
    config::{Fields, Lazy},
    domain::{Error, Result, Secret},
    runtime::network,
    source::{
        api::{AuthSettings, Connection},
        http::{Api, Call, Reply, Verdict},
    },
};

/// A file of up to this size is taken along when it is looked at, which saves asking twice.
const SMALL: u64 = 1 << 20;

#[derive(Default)]
pub struct Settings {
    connection: Connection,
    auth: AuthSettings,
    headers: Vec<(String, Lazy<String>)>,
}

impl Settings {
    pub fn read(fields: &mut Fields<'_>) -> Self {
        Self {
            connection: Connection::read_limits(fields),
            auth: fields.section("auth", "HTTPS: how to sign in", AuthSettings::read).unwrap_or_default(),
            headers: fields.pairs("headers", "HTTPS: headers to send"),
        }
    }

    pub fn store(&self, url: &str) -> Result<Box<dyn Store>> {
        let server = self.connection.server("the server", url, None)?;
        // Compression would hide the file's length.
        let mut call = Call::get(server.base.0.clone()).header("Accept-Encoding", "identity");
        for (name, value) in &self.headers {
            let text = value.get()?;
            if value.as_written().contains("${") {
                Secret::new(&text);
            }
            call = call.header(name, &text);
        }
        let auth = self.auth.build(&server, &call.url)?;
        let api = Api::new(server, auth)?.judged_by(|reply| Some(judge(reply)));
        Ok(Box::new(Web { api, call, origin: address::shown(url), whole: None, is_dated: false }))
    }
}

struct Web {
    api: Api,
    call: Call,
    origin: String,
    /// The last reply, if it holds the file.
    whole: Option<Reply>,
    is_dated: bool,
}

impl Store for Web {
    /// A GET that stops after the headers, since many servers and all signed URLs refuse HEAD.
    fn list(&mut self) -> Result<Vec<Listed>> {
        let reply = self.api.send(&Call { wants_body, ..self.call.clone() })?;
        if is_absent(&reply) {
            return Ok(Vec::new());
        }
        let name = self.call.url.path().rsplit('/').next().filter(|name| !name.is_empty()).unwrap_or("download");
        // Another query may be another file, whose version happens to be the same.
        let query = self.call.url.query().map(|query| format!("?{:.8}", hex::encode(Sha256::digest(query))));
        let file = Listed {
            relative: percent_encoding::percent_decode_str(name).decode_utf8_lossy().into_owned(),
            origin: self.origin.clone(),
            size: length(&reply.headers),
            modified: reply.header("Last-Modified").and_then(|date| DateTimeParser::new().parse_timestamp(date).ok()),
            version: version(&reply.headers).map(|version| version + &query.unwrap_or_default()),
        };
        self.is_dated = file.modified.is_some();
        self.whole = wants_body(&reply.headers).then_some(reply);
        Ok(vec![file])
    }

    fn open(&mut self, file: &Listed) -> Result<Box<dyn Read + '_>> {
        let reply = self.whole.take().map_or_else(|| self.api.send(&self.call), Ok)?;
        if is_absent(&reply) {
            return Err(Error::no_data(format!("{} was removed before it could be read", file.origin)));
        }
        Ok(Box::new(self.whole.insert(reply).reader()?))
    }

    /// A dated reply may come from a disk, where the file can still be growing.
    fn writing(&self) -> Writing {
        if self.is_dated { Writing::VisibleElsewhere } else { Writing::Hidden }
    }
}

fn is_absent(reply: &Reply) -> bool {
    matches!(reply.status, 404 | 410)
}

/// No message quotes the body, where a server may repeat the URL's signature.
fn judge(reply: &Reply) -> Verdict {
    let complaint = format!("the server answered {} to {}", reply.status, reply.origin());
    Verdict::Fail(match reply.status {
        _ if is_absent(reply) => return Verdict::Accept,
        401 | 403 => Error::config(complaint).with_remedy("check `auth` and `headers`, or renew a signed URL"),
        // 202 is "not ready", and 206 is a fragment.
        status if network::is_passing(status) || matches!(status, 202 | 206) => Error::transient(complaint),
        _ => Error::config(complaint).with_remedy("check the source's `path`"),
    })
}

fn wants_body(headers: &HeaderMap) -> bool {
    version(headers).is_none() || length(headers).is_some_and(|length| length <= SMALL)
}

fn length(headers: &HeaderMap) -> Option<u64> {
    headers.get("Content-Length")?.to_str().ok()?.parse().ok()
}

fn version(headers: &HeaderMap) -> Option<String> {
    let header = |name: &str| headers.get(name)?.to_str().ok();
    // A file from this very second can change again and keep its date.
    let date = header("Last-Modified").filter(|date| header("Date") != Some(date));
    header("ETag").map(str::to_owned).or_else(|| Some(format!("{}@{}", length(headers)?, date?)))
}
