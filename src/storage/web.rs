//! One file on a web server.

use std::{
    cell::{Cell, RefCell},
    fs::File,
    io::Seek,
};

use jiff::fmt::rfc2822::DateTimeParser;
use reqwest::header::HeaderMap;
use sha2::{Digest, Sha256};
use url::Url;

use super::{Child, Found, Object, Store, Stream, Writing};
use crate::domain::{Error, Result};

/// A file of up to this size is taken along when it is looked at, which saves asking twice.
const SMALL: u64 = 1 << 20;

/// Asked of a reply's headers. If not, the connection is dropped and the body is left empty.
pub type WantsBody = fn(&HeaderMap) -> bool;
/// The headers and the whole body, or `None` if the server has no such file.
type Got = Option<(HeaderMap, File)>;

/// Every key means the one file, and there is nothing to browse.
pub struct Web<G> {
    url: Url,
    shown: String,
    get: RefCell<G>,
    /// The last reply's body, if it holds the file.
    whole: Cell<Option<File>>,
    is_dated: Cell<bool>,
}

impl<G: FnMut(WantsBody) -> Result<Got>> Web<G> {
    /// `get` sends a GET of `url`, with whatever credentials, limits and retries its server needs.
    pub fn new(url: Url, shown: String, get: G) -> Self {
        Self { url, shown, get: RefCell::new(get), whole: Cell::new(None), is_dated: Cell::new(false) }
    }
}

impl<G: FnMut(WantsBody) -> Result<Got>> Store for Web<G> {
    fn url(&self, _key: &str) -> String {
        self.shown.clone()
    }

    /// A GET that stops after the headers, since many servers and all signed URLs refuse HEAD.
    fn find(&self, _key: &str) -> Result<Option<Found>> {
        let Some((headers, body)) = self.get.borrow_mut()(wants_body)? else { return Ok(None) };
        let name = self.url.path().rsplit('/').next().filter(|name| !name.is_empty()).unwrap_or("download");
        // Another query may be another file, whose version happens to be the same.
        let query = self.url.query().map(|query| format!("?{:.8}", hex::encode(Sha256::digest(query))));
        let file = Object {
            key: percent_encoding::percent_decode_str(name).decode_utf8_lossy().into_owned(),
            size: length(&headers),
            modified: header(&headers, "Last-Modified").and_then(|at| DateTimeParser::new().parse_timestamp(at).ok()),
            version: version(&headers).map(|version| version + &query.unwrap_or_default()),
        };
        self.is_dated.set(file.modified.is_some());
        self.whole.set(wants_body(&headers).then_some(body));
        Ok(Some(Found::File(file)))
    }

    fn browse(&self, _start: &str) -> Result<Vec<Child<'_>>> {
        Ok(Vec::new())
    }

    /// Two streams must not overlap, since they share the body that is kept for the next.
    fn read(&self, _object: &Object) -> Result<Stream> {
        let gone = || Error::no_data(format!("{} was removed before it could be read", self.shown));
        let fetch = || Ok::<_, Error>(self.get.borrow_mut()(|_| true)?.ok_or_else(gone)?.1);
        let body = self.whole.take().map_or_else(fetch, Ok)?;
        let stream = body.try_clone().and_then(|mut stream| stream.rewind().map(|()| stream));
        self.whole.set(Some(body));
        Ok(Box::new(stream.map_err(|cause| Error::io("read a temporary file", cause))?))
    }

    /// A dated reply may come from a disk, where the file can still be growing.
    fn writing(&self) -> Writing {
        if self.is_dated.get() { Writing::VisibleElsewhere } else { Writing::Hidden }
    }
}

fn wants_body(headers: &HeaderMap) -> bool {
    version(headers).is_none() || length(headers).is_some_and(|length| length <= SMALL)
}

fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

fn length(headers: &HeaderMap) -> Option<u64> {
    header(headers, "Content-Length")?.parse().ok()
}

fn version(headers: &HeaderMap) -> Option<String> {
    // A file from this very second can change again and keep its date.
    let date = header(headers, "Last-Modified").filter(|date| header(headers, "Date") != Some(date));
    header(headers, "ETag").map(str::to_owned).or_else(|| Some(format!("{}@{}", length(headers)?, date?)))
}
