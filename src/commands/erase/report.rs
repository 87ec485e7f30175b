//! What an erasure has removed, and what it has not.

use std::collections::BTreeSet;

use serde::Serialize;

use super::{Eraser, Tables};
use crate::{
    domain::{Error, Slug},
    transform::Selection,
};

#[derive(Serialize)]
pub struct Report {
    pub client: Slug,
    /// Every place that medalist can search has been.
    pub is_complete: bool,
    pub removed: Vec<Removed>,
    /// Places that it should have searched, and could not.
    pub skipped: Vec<Left>,
    /// Places that it never can.
    pub beyond_reach: Vec<Left>,
    #[serde(skip)]
    pub(super) errors: Vec<Error>,
}

#[derive(Serialize)]
pub struct Removed {
    /// `ingest`, `stage`, `rejects`, `bronze`, `silver`, `quarantine`, `gold` or `bookkeeping`.
    pub layer: &'static str,
    pub place: String,
    pub rows: u64,
    pub files: u64,
}

#[derive(Serialize)]
pub struct Left {
    pub place: String,
    pub why: String,
    pub command: String,
}

impl Report {
    pub(super) fn new(client: &Slug) -> Self {
        let (removed, skipped, beyond_reach, errors) = Default::default();
        Self { client: client.clone(), is_complete: false, removed, skipped, beyond_reach, errors }
    }

    pub(super) fn add(&mut self, layer: &'static str, place: impl ToString, rows: u64, files: u64) {
        let place = place.to_string();
        match self.removed.iter_mut().find(|it| (it.layer, &it.place) == (layer, &place)) {
            Some(known) => (known.rows, known.files) = (known.rows + rows, known.files + files),
            None => self.removed.extend((rows + files > 0).then_some(Removed { layer, place, rows, files })),
        }
    }

    pub(super) fn skip(&mut self, place: String, error: Error) {
        let command = error.remedy().unwrap_or_else(|| "run the same command again".to_owned());
        self.errors.push(error.clone().within(format_args!("{place} may still have such rows")));
        self.skipped.push(Left { place, why: error.message(), command });
    }

    pub(super) fn name(&mut self, place: impl ToString, why: &str, command: impl ToString) {
        self.beyond_reach.push(Left { place: place.to_string(), why: why.to_owned(), command: command.to_string() });
    }
}

impl Eraser<'_> {
    pub(super) fn name_what_is_beyond_reach(&mut self, tables: &Tables) {
        let (site, client, shell_line) = (self.engine.site, self.client, self.request.shell_line);
        let downstream = Selection::downstream_of(self.engine.scope.graph(), &Vec::from_iter(self.loaded(tables)));
        for (reader, mut command) in crate::commands::left_to_others(self.engine, client, &downstream, shell_line) {
            if *reader != client.name {
                command += &format!(", and then this same erase with --client {reader}");
            }
            self.report.name("models that this command does not rebuild", "they keep what they have taken", command);
        }
        match site.sql.file_of(&client.database).ok().flatten() {
            Some(file) => self.report.name(
                file.display(),
                "its free space may hold deleted rows until it is reused",
                // A newer shell would otherwise write a file that the embedded warehouse cannot open.
                format!(
                    "in the duckdb shell: ATTACH '{}.duckdb' AS old; ATTACH 'copy.duckdb' AS new (STORAGE_VERSION 'v1.5.0'); \
                     COPY FROM DATABASE old TO new; then put the copy in its place",
                    client.database.as_str()
                ),
            ),
            None if !site.capabilities().holds_bronze => {}
            None => {
                let table = format!("{}.<schema>.<table>", client.database.as_str());
                let command = format!(
                    "ALTER TABLE {table} SET DATA_RETENTION_TIME_IN_DAYS = 0 for each table above, then set it back"
                );
                self.report.name(
                    "Time Travel",
                    "it keeps deleted rows and replaced tables for their retention time",
                    command,
                );
                self.report.name("Fail-safe", "Snowflake keeps a permanent table's rows for 7 days more", "none: wait");
                self.report.name("clones and shares' copies", "each has rows of its own", "drop or refresh them");
            }
        }
        if !site.capabilities().holds_bronze && site.sql.file_of(&client.database).is_ok_and(|file| file.is_some()) {
            let why = "each has its own copy of bronze, and its own silver and gold";
            self.report.name("other machines' embedded warehouses", why, "run this same erase on each");
        }
        let lakes = self.feeds.iter().flat_map(|feed| [feed.folder.ingest, feed.folder.stage]);
        let tables = site.project.environment.lakehouse.as_ref();
        let tables = tables.map(|it| it.location.url(&format!("{}/", client.database.as_str())));
        for url in BTreeSet::from_iter(lakes.map(|lake| lake.url(&format!("{}/", client.domain))).chain(tables)) {
            let Some((scheme, (bucket, prefix))) =
                url.split_once("://").and_then(|(it, rest)| Some((it, rest.split_once('/')?)))
            else {
                continue;
            };
            let command = match scheme {
                "s3" => format!(
                    "aws s3api list-object-versions --bucket {bucket} --prefix {prefix}, then delete-object --version-id for each old one"
                ),
                "hdfs" | "webhdfs" | "swebhdfs" => {
                    "hdfs lsSnapshottableDir, then -deleteSnapshot for each old one".into()
                }
                _ => format!(
                    "az storage blob list --include dv --prefix {}, then delete each old version",
                    prefix.split_once('/').map_or(prefix, |it| it.1)
                ),
            };
            self.report.name(
                format!("old object versions in {url}"),
                "versioning keeps the files as they were",
                command,
            );
        }

        self.report.name(
            "the sources, backups, logs and posted alerts",
            "medalist does not write there",
            "erase the rows there",
        );
    }
}
