//! Agent Connect's Data Return API: surveys, paged by their sequence id.

use jiff::{SignedDuration, Timestamp};
use jsonwebtoken::{EncodingKey, Header};
use serde_json::json;

use crate::{
    config::{Fields, Lazy},
    domain::{Error, Result, Secret},
    history::SourceKind,
    lake::{
        Attempt,
        manifest::{IngestFile, Reading},
    },
    source::{
        Request, Source,
        api::{Connection, Lookback, Pages, Scan},
        http::{Api, Auth, Call, Rate, Reply},
    },
};

const PAGE_SIZE: usize = 1000;
const SEQUENCE: &str = "sequence_id";

struct AgentConnect {
    connection: Connection,
    api_key: Lazy<Secret>,
    api_secret: Lazy<Secret>,
    window_field: &'static str,
    lookback: Lookback,
}

pub(super) fn read(fields: &mut Fields<'_>) -> Option<Box<dyn Source>> {
    fields.require("url");
    let (connection, lookback) = (Connection::read(fields), Lookback::read(fields));
    let api_key = fields.required("api_key", "Agent Connect: the API key");
    let api_secret = fields.required("api_secret", "Agent Connect: the secret that signs requests");
    let dates = ["responded_at", "created_at"].map(|name| (name, name));
    let date = fields.choice("window_field", "Agent Connect: the time that puts a record in a batch", &dates);
    let window_field = date.unwrap_or("responded_at");
    Some(Box::new(AgentConnect { connection, api_key: api_key?, api_secret: api_secret?, window_field, lookback }))
}

impl Source for AgentConnect {
    fn kind(&self, _: &Request<'_>) -> Result<SourceKind> {
        Ok(SourceKind::Windowed)
    }

    fn origin(&self, request: &Request<'_>) -> Result<String> {
        let (url, span) = (self.connection.shown(""), self.lookback.span(request)?);
        Ok(format!("Agent Connect surveys at {url}, with {} from {span}", self.window_field))
    }

    fn fetch(&self, request: &Request<'_>, into: &Attempt<'_>) -> Result<Vec<IngestFile>> {
        let span = self.lookback.span(request)?;
        let server = self.connection.server("Agent Connect", "", Some(Rate::per_minute(100)))?;
        let mut api = Api::new(server, Signer { key: self.api_key.get()?, secret: self.api_secret.get()? })?;
        // Both edges are inclusive, and the window's end belongs to the next batch.
        let last = span.end.checked_sub(SignedDuration::from_micros(1)).unwrap_or(span.end);
        let written = |edge: Timestamp| edge.to_string().replace('Z', "+00:00");
        let mut call = Call::get(api.url(&["v2", "data"]))
            .param(&format!("{}_gte", self.window_field), written(span.start))
            .param(&format!("{}_lte", self.window_field), written(last))
            .param("limit", PAGE_SIZE.to_string());

        // Only an empty page ends it, because the server may give fewer than the limit.
        let (mut pages, mut after) = (Pages::new(into), None);
        loop {
            let (reply, ids) = api.send_checked(&call, |reply| sequence_ids(reply, after))?;
            if !ids.is_empty() || pages.files.is_empty() {
                pages.keep(&reply, Reading::json("", ids.len() as u64))?;
            }
            after = ids.into_iter().max();
            let Some(highest) = after else { return Ok(pages.files) };
            call = call.param("after", highest.to_string());
        }
    }
}

/// A page's ids, once they show that going on from the highest loses nothing.
fn sequence_ids(reply: &Reply, after: Option<u64>) -> Result<Vec<u64>> {
    let scan = Scan::with_each(reply, "", &[], &[SEQUENCE])?;
    if scan.is_single || scan.records.is_none() {
        return Err(Error::refused(format!("the reply is not a list of surveys; it starts: {}", reply.excerpt())));
    }
    let ids: Option<Vec<u64>> = scan.of_each.iter().map(|survey| survey.number(SEQUENCE)).collect();
    let ids = ids.ok_or_else(|| Error::refused(format!("a survey has no `{SEQUENCE}`, which paging needs")))?;
    if let Some(after) = after.filter(|after| ids.iter().any(|id| id <= after)) {
        return Err(Error::refused(format!("Agent Connect ignored `after={after}`, so paging would never end")));
    }
    if ids.len() >= PAGE_SIZE && !ids.is_sorted() {
        return Err(Error::refused(format!(
            "a full page is not in order of `{SEQUENCE}`, so paging could miss surveys"
        ))
        .with_remedy("shorten the pipeline's `every`, so that a batch fits in one page"));
    }
    Ok(ids)
}

/// Signs each request afresh, since a JWT's lifetime is not documented.
struct Signer {
    key: Secret,
    secret: Secret,
}

impl Auth for Signer {
    fn sign(&mut self, call: &mut Call) -> Result<()> {
        let claims = json!({"iat": Timestamp::now().as_second()});
        let key = EncodingKey::from_secret(self.secret.expose().as_bytes());
        let jwt = jsonwebtoken::encode(&Header::new(jsonwebtoken::Algorithm::HS256), &claims, &key)
            .map(Secret::new)
            .map_err(|cause| Error::config(format!("cannot sign with `api_secret`: {cause}")))?;
        *call = call.clone().header("x-api-key", self.key.expose()).header("Authorization", jwt.expose());
        Ok(())
    }

    fn setting(&self) -> &str {
        "`api_key` and `api_secret`"
    }
}
