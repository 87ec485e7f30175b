//! The `rest` source: any HTTP API, from config alone.

mod endpoint;
mod pager;
mod paging;
mod reply;
mod since;
mod template;

use std::collections::{BTreeMap, BTreeSet};

use self::{endpoint::Endpoint, template::Values};
use super::{
    Request, Source,
    api::{AuthSettings, Connection, Lookback, Marks, Pages},
    watermark::{Tracker, Watermark},
};
use crate::{
    config::Fields,
    domain::{Error, Result},
    history::Mark,
    lake::{
        Attempt,
        manifest::{IngestFile, Reading},
    },
    source::http::{Api, Reply},
};

struct Rest {
    connection: Connection,
    lookback: Lookback,
    auth: AuthSettings,
    endpoint: Endpoint,
    /// Called for each record of `endpoint`. Its records are then the pipeline's rows.
    child: Option<Endpoint>,
    /// It follows the records of the endpoint that holds its placeholder.
    watermark: Option<Watermark>,
}

pub(super) fn read(fields: &mut Fields<'_>) -> Option<Box<dyn Source>> {
    let (connection, lookback) = (Connection::read_limits(fields), Lookback::read(fields));
    let auth = fields.section("auth", "How to sign in", AuthSettings::read).unwrap_or_default();
    let endpoint = Endpoint::read(fields, false);
    let child = fields.section("child", "A request to make for each record", |fields| Endpoint::read(fields, true));
    if child.as_ref().is_some_and(|child| child.parent_paths().is_empty()) {
        fields.report(
            "child",
            "is the same for every parent",
            "put a value such as {parent.id} in its `url`, `params` or `body`",
        );
    }
    let watermark = since::read(fields, endpoint.as_ref(), child.as_ref());
    let rest = Rest { connection, lookback, auth, endpoint: endpoint?, child, watermark };
    if fields.has("lookback") && !rest.depends_on_batch() {
        fields.report("lookback", "has no effect", "put a placeholder such as {window_start} in the request");
    }
    Some(Box::new(rest))
}

impl Rest {
    fn depends_on_batch(&self) -> bool {
        [&self.endpoint].into_iter().chain(&self.child).any(Endpoint::depends_on_batch)
    }
}

impl Source for Rest {
    fn shows_only_present(&self, _: &Request<'_>) -> Result<bool> {
        Ok(!self.depends_on_batch())
    }

    fn origin(&self, request: &Request<'_>) -> Result<String> {
        let span = self.lookback.span(request).ok().filter(|_| self.endpoint.depends_on_batch());
        Ok(self.endpoint.shown() + &span.map(|span| format!(", for {span}")).unwrap_or_default())
    }

    fn fetch(&self, request: &Request<'_>, into: &Attempt<'_>) -> Result<Vec<IngestFile>> {
        self.read_pages(request, None, &mut |_, _, _| Ok(()), into)
    }

    fn watermark(&self) -> Option<&Watermark> {
        self.watermark.as_ref()
    }

    fn fetch_since(&self, request: &Request<'_>, tracker: &mut Tracker, into: &Attempt<'_>) -> Result<Vec<IngestFile>> {
        let Some(watermark) = &self.watermark else { return self.fetch(request, into) };
        let (bound, mut marks) = (tracker.lower_bound(), Marks::new(watermark, tracker));
        let mut follow = |endpoint: &Endpoint, reply: &Reply, reading: &Reading| match endpoint.holds_watermark() {
            true => marks.follow(reply, reading),
            false => Ok(()),
        };
        let files = self.read_pages(request, bound, &mut follow, into)?;
        marks.finish().map(|()| files)
    }
}

impl Rest {
    /// Shows every reply to `look`, and keeps those that hold the pipeline's rows.
    fn read_pages(
        &self,
        request: &Request<'_>,
        bound: Option<Mark>,
        look: &mut dyn FnMut(&Endpoint, &Reply, &Reading) -> Result<()>,
        into: &Attempt<'_>,
    ) -> Result<Vec<IngestFile>> {
        let values = Values { request, lookback: self.lookback, bound, parent: BTreeMap::new() };
        let first = self.endpoint.call(&values)?;
        let server = self.connection.server("the API", first.url.as_str(), None)?;
        let mut api = Api::new(server.clone(), self.auth.build(&server, &first.url)?)?.judged_by(pager::judge);
        let mut pages = Pages::new(into);
        let Some(child) = &self.child else {
            self.endpoint.read_all(&mut api, &values, &[], &mut |reply, reading, _| {
                look(&self.endpoint, reply, &reading)?;
                pages.keep(reply, reading)
            })?;
            return Ok(pages.files);
        };

        // The parents are read to their end first, so that a cursor cannot run out while children are fetched.
        let (paths, mut parents) = (child.parent_paths(), Vec::new());
        self.endpoint.read_all(&mut api, &values, &paths, &mut |reply, reading, scan| {
            if reading.rows != Some(scan.of_each.len() as u64) {
                return Err(Error::config(format!("{}: a `child` needs its parents as a JSON list", reply.origin())));
            }
            look(&self.endpoint, reply, &reading)?;
            for record in &scan.of_each {
                let value = |path: &&str| {
                    let missing =
                        || Error::refused(format!("{}: a record has no `{path}`, which `child` needs", reply.origin()));
                    Ok((format!("parent.{path}"), record.text(path).ok_or_else(missing)?))
                };
                parents.push(paths.iter().map(value).collect::<Result<BTreeMap<_, _>>>()?);
            }
            Ok(())
        })?;
        let mut seen = BTreeSet::new();
        for parent in parents.into_iter().filter(|parent| seen.insert(parent.clone())) {
            let values = Values { request, lookback: self.lookback, bound, parent };
            if child.call(&values)?.url.origin() != first.url.origin() {
                return Err(Error::config("the `child` is on another host")
                    .with_remedy("credentials go only to the host of `url`"));
            }
            child.read_all(&mut api, &values, &[], &mut |reply, mut reading, _| {
                look(child, reply, &reading)?;
                reading.add = values.parent.clone();
                pages.keep(reply, reading)
            })?;
        }
        Ok(pages.files)
    }
}
