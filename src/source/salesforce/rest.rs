//! A query through the REST API, page by page.

use std::collections::HashMap;

use serde::Deserialize;
use serde_json::Value;

use super::org::Org;
use crate::{
    domain::{Error, Result},
    lake::manifest::Reading,
    source::{
        api::{Cursors, Pages, Scan},
        http::{Call, Reply},
    },
};

const LONGEST_URL: usize = 16_384;

pub fn read(org: &mut Org, operation: &str, query: &str, pages: &mut Pages<'_>) -> Result<()> {
    let mut call = Call::get(org.url(&[operation])).param("q", query);
    if call.url.as_str().len() >= LONGEST_URL {
        return Err(Error::config(format!("the query makes a URL of more than {LONGEST_URL} bytes"))
            .with_remedy("list fewer `fields`, or set `api: bulk`"));
    }
    let has_subquery = query.to_lowercase().matches("select").count() > 1;
    let (mut cursors, mut total) = (Cursors::default(), None);
    loop {
        let (reply, (rows, scan)) = org.api.send_checked(&call, |reply| {
            let scan = Scan::of(reply, "records", &["totalSize", "done", "nextRecordsUrl"])?;
            Ok((scan.count(reply, "records")?, scan))
        })?;
        if has_subquery {
            check_children(&reply)?;
        }
        pages.keep(&reply, Reading { drop: vec!["attributes".to_owned()], ..Reading::json("records", rows) })?;
        total = total.or(scan.number("totalSize"));
        if scan.flag("done") == Some(true) {
            return Pages::check_total(pages.rows(), total);
        }
        let next = scan.text("nextRecordsUrl");
        let next = next.ok_or_else(|| Error::refused("the query is not done, but has no `nextRecordsUrl`"))?;
        cursors.follow(&next)?;
        call = Call::get(org.api.link(&reply, &next)?);
    }
}

/// A subquery's rows have pages of their own, which a record that is kept as sent has no room for.
fn check_children(reply: &Reply) -> Result<()> {
    #[derive(Deserialize)]
    struct Page {
        records: Vec<HashMap<String, Value>>,
    }
    match reply.json::<Page>()?.records.iter().flatten().find(|(_, value)| value["done"] == false) {
        Some((name, _)) => Err(Error::refused(format!("Salesforce sent only some of a record's {name}"))
            .with_remedy("read the child object in a pipeline of its own")),
        None => Ok(()),
    }
}
