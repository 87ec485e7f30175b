//! Going from one page of a `rest` endpoint to the next. It stops only on evidence that there is no more.

use std::io;

use serde_json::Value as Json;

use super::paging::{Kind, Paging, SIGNS_OF_MORE};
use crate::{
    domain::{Checksummer, Error, Result},
    source::{
        api::{Cursors, Scan},
        http::{Api, Call, Reply, Verdict},
    },
};

/// A filter can leave pages empty, but not for ever.
const MOST_EMPTY_PAGES: u64 = 1000;

/// Some APIs answer 404 for the page after the last, so the pager gets to see it.
pub fn judge(reply: &Reply) -> Option<Verdict> {
    (reply.status == 404).then_some(Verdict::Accept)
}

pub struct Page<'a> {
    pub reply: &'a Reply,
    pub scan: &'a Scan,
    pub rows: u64,
    pub is_json: bool,
    /// The pages so far hold the stated total.
    pub is_complete: bool,
}

enum Next {
    Position(Option<Json>),
    Link(url::Url),
}

pub struct Pager<'a> {
    paging: &'a Paging,
    first: Call,
    next: Option<Next>,
    /// The offset or page number.
    number: u64,
    pages: u64,
    empty_in_a_row: u64,
    seen: Cursors,
}

impl<'a> Pager<'a> {
    pub fn new(paging: &'a Paging, first: Call) -> Self {
        let position = matches!(paging.kind, Kind::Offset | Kind::Page).then(|| paging.start.into());
        let (next, seen) = (Some(Next::Position(position)), Cursors::default());
        Self { paging, first, next, number: paging.start, pages: 0, empty_in_a_row: 0, seen }
    }

    /// The next request, or `None` after the last page.
    pub fn call(&mut self) -> Result<Option<Call>> {
        let (paging, mut call) = (self.paging, self.first.clone());
        let position = match self.next.take() {
            None => return Ok(None),
            Some(Next::Link(url)) => return Ok(Some(Call { url, ..call })),
            Some(Next::Position(position)) => position,
        };
        if let (Some(name), Some(size)) = (&paging.size_param, paging.size) {
            call = paging.with(call, name, size.into())?;
        }
        position.map_or(Ok(call.clone()), |position| paging.with(call, &paging.param, position)).map(Some)
    }

    /// A 404 could as well be a gateway's, so it ends paging only if config says that it does.
    pub fn not_found(&self, reply: &Reply) -> Result<()> {
        let remedy = match self.pages {
            0 => "check the source's `url`",
            _ if self.paging.ends_on_404 => return Ok(()),
            _ => "if that is how this API marks the end of its pages, set `ends_on_404: true` in `paginate`",
        };
        Err(Error::config(format!("the API answered 404: {}", reply.excerpt())).with_remedy(remedy))
    }

    pub fn advance(&mut self, api: &Api, page: &Page<'_>) -> Result<()> {
        let paging = self.paging;
        self.pages += 1;
        self.empty_in_a_row = if page.rows == 0 { self.empty_in_a_row + 1 } else { 0 };
        if self.empty_in_a_row > MOST_EMPTY_PAGES {
            return Err(misread(page, format!("{MOST_EMPTY_PAGES} pages in a row are empty, and paging does not end")));
        }
        let has_more = paging.has_more.iter().find_map(|path| page.scan.flag(path));
        let path = paging.path.as_deref().unwrap_or_default();
        self.next = match paging.kind {
            _ if has_more == Some(false) => None,
            Kind::None => None,
            Kind::Cursor => page
                .scan
                .text(path)
                .filter(|cursor| cursor != "false")
                .map(|cursor| {
                    let as_sent = page.scan.json(path).and_then(|json| serde_json::from_str::<u64>(json).ok());
                    self.seen.follow(&cursor).map(|()| Next::Position(Some(as_sent.map_or(cursor.into(), Json::from))))
                })
                .transpose()?,
            Kind::NextUrl => page.scan.text(path).map(|link| self.follow(api, page.reply, &link)).transpose()?,
            Kind::LinkHeader => next_link(page.reply).map(|link| self.follow(api, page.reply, &link)).transpose()?,
            Kind::Offset | Kind::Page => self.count_on(page, has_more, page.scan.number(path))?,
        };
        if self.next.is_some() || paging.is_declined || has_more == Some(false) {
            Ok(())
        } else if has_more == Some(true) {
            Err(misread(page, "the reply says that there is more, but not where"))
        } else {
            self.doubt_single_page(page)
        }
    }

    /// A missing or mistyped `paginate` shows as a first page that is also the last.
    fn doubt_single_page(&self, page: &Page<'_>) -> Result<()> {
        let (kind, path) = (self.paging.kind, self.paging.path.as_deref().unwrap_or_default());
        let reads_path = matches!(kind, Kind::Cursor | Kind::NextUrl);
        if self.pages > 1
            || page.rows == 0
            || page.is_complete
            || page.scan.has(path)
            || matches!(kind, Kind::Offset | Kind::Page)
        {
            return Ok(());
        }
        let sign = SIGNS_OF_MORE.into_iter().find(|sign| page.scan.filled(sign).is_some());
        match sign.or(next_link(page.reply).map(|_| "Link")) {
            Some(sign) => Err(misread(page, format!("the reply has `{sign}`, so there seems to be a next page"))),
            None if reads_path && !page.is_json => {
                Err(misread(page, "`next` is a path in JSON, and the reply is not JSON"))
            }
            None if reads_path => {
                tracing::warn!("the first page has no `{path}`, so it is taken for the only one");
                Ok(())
            }
            None => Ok(()),
        }
    }

    fn follow(&mut self, api: &Api, reply: &Reply, link: &str) -> Result<Next> {
        let url = api.link(reply, link)?;
        self.seen.follow(url.as_str())?;
        Ok(Next::Link(url))
    }

    /// A short page proves nothing, since a server may cap the size. An empty one, or a stated end, does.
    fn count_on(&mut self, page: &Page<'_>, has_more: Option<bool>, total_pages: Option<u64>) -> Result<Option<Next>> {
        let is_last =
            total_pages.map_or(page.rows == 0 || (page.is_complete && has_more.is_none()), |pages| self.pages >= pages);
        if page.rows > 0 {
            // A server that ignores the parameter gives the same page for ever.
            let mut summer = Checksummer::default();
            match &page.scan.checksum {
                Some(of_records) => summer.update(of_records.to_string().as_bytes()),
                None => drop(
                    io::copy(&mut page.reply.reader()?, &mut summer)
                        .map_err(|cause| Error::io("read the reply", cause))?,
                ),
            }
            self.seen.follow(&summer.checksum().to_string())?;
        } else if self.pages > 1 && total_pages.is_some() {
            return Err(misread(
                page,
                "a page within `total_pages` is empty, as when pages count from 0 and `start` is 1",
            ));
        }
        self.number += if self.paging.kind == Kind::Page { 1 } else { page.rows };
        Ok((!is_last).then(|| Next::Position(Some(self.number.into()))))
    }
}

/// The target of `rel="next"` in the reply's Link headers.
fn next_link(reply: &Reply) -> Option<String> {
    // A server may leave a URL or a title unescaped, and passing over that header would end paging early.
    let headers = reply.headers.get_all("Link").into_iter().map(|header| String::from_utf8_lossy(header.as_bytes()));
    headers.collect::<Vec<_>>().join(",").split('<').skip(1).find_map(|link| {
        let (target, parameters) = link.split_once('>')?;
        let mut relations = parameters
            .split(';')
            .filter_map(|part| part.split_once('=').filter(|(name, _)| name.trim().eq_ignore_ascii_case("rel")));
        relations
            .any(|(_, kinds)| kinds.split(['"', ' ', ',']).any(|kind| kind.eq_ignore_ascii_case("next")))
            .then(|| target.to_owned())
    })
}

fn misread(page: &Page<'_>, problem: impl std::fmt::Display) -> Error {
    Error::refused(format!("{}: {problem}", page.reply.origin()))
        .with_remedy("add or correct `paginate`; if one page is all that you want, set `paginate: { type: none }`")
}
