//! Showing a table's commits to Hive: an external table, with each batch's partition at the folder that has its files.
//!
//! The table's own log is the record, and Hive follows it. A note beside the log says where Hive's partitions point, and
//! which of them a process was about to change, so that neither a kill nor a race leaves one behind for long.

mod client;
mod wire;

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::{Arc, Mutex},
};

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use self::client::Client;
use super::{
    Hive,
    bronze::batch_of,
    delta::{Field, Snapshot},
    tables::{self, Tables, folder_of},
};
use crate::{
    dialect::spark::{name, text},
    domain::{Error, ErrorKind, Result, TableName, naming::BATCH_ID, sql},
    runtime::{locked, retry},
};

/// The table property by which medalist knows a Hive table for that of one folder.
const OWNER: &str = "medalist.folder";
/// How Hive and Spark say that they lack a table or its database.
const NO_TABLE: [&str; 4] =
    ["Table not found", "Database does not exist", "TABLE_OR_VIEW_NOT_FOUND", "SCHEMA_NOT_FOUND"];
/// By then, the last statement of a process that was killed has long since run.
const LONGEST_DOUBT: SignedDuration = SignedDuration::from_hours(1);

pub struct Publisher {
    settings: Hive,
    /// What this process has seen Hive show.
    shown: Mutex<HashMap<TableName, Arc<Snapshot>>>,
}

#[derive(Default, Serialize, Deserialize)]
struct Note {
    /// Each batch's, below the table's own.
    folders: BTreeMap<String, String>,
    /// By the process: when it began to change some batches, and which.
    doubts: BTreeMap<String, (Timestamp, BTreeSet<String>)>,
}

impl Note {
    fn key(table: &TableName) -> String {
        format!("{}_medalist/hive.json", folder_of(table))
    }

    /// Those whose partition is missing, left over, or at another folder than the `wanted` one.
    fn wrong_batches(&self, wanted: &BTreeMap<String, String>, present: &BTreeSet<String>) -> BTreeSet<String> {
        let is_right = |batch: &String| {
            present.contains(batch) && wanted.get(batch).is_some_and(|folder| self.folders.get(batch) == Some(folder))
        };
        wanted.keys().chain(present).filter(|batch| !is_right(batch)).cloned().collect()
    }
}

impl Publisher {
    pub fn new(settings: Hive) -> Self {
        Self { settings, shown: Mutex::default() }
    }

    pub fn greet(&self) -> Result<String> {
        let databases = retry::repeat(|| Client::open(&self.settings)?.query("SHOW DATABASES"))?;
        Ok(format!("Hive has {}", crate::domain::wording::count(databases.len() as u64, "database")))
    }

    /// The batches that Hive does not show as the log has them.
    pub fn unpublished(&self, tables: &Tables, table: &TableName) -> Result<BTreeSet<String>> {
        let Some(snapshot) = tables.snapshot(table)? else { return Ok(BTreeSet::new()) };
        let present = retry::repeat(|| match partitions(&mut Client::open(&self.settings)?, &names_of(table).1) {
            Err(error) if NO_TABLE.iter().any(|words| error.message().contains(words)) => Ok(BTreeSet::new()),
            present => present,
        })?;
        let note: Note = tables::read_json(tables.lake()?, &Note::key(table))?.unwrap_or_default();
        Ok(note.wrong_batches(&folders_in(&snapshot), &present))
    }

    /// Afterwards Hive shows the table as it was when this was called, or as it has been since.
    pub fn publish(&self, tables: &Tables, table: &TableName) -> Result<()> {
        let is_shown = |now: &Snapshot| locked(&self.shown).get(table).is_some_and(|shown| shown.is_same_as(now));
        if tables.snapshot(table)?.is_none_or(|now| is_shown(&now)) {
            return Ok(());
        }
        let id = uuid::Uuid::now_v7().to_string();
        let published = retry::repeat(|| {
            let mut external = External { client: Client::open(&self.settings)?, tables, table, id: &id };
            // A slower process may undo a faster one's work, so each goes on until it has shown the newest version.
            while let Some(now) = tables.snapshot(table)?.filter(|now| !is_shown(now)) {
                external.show(&now)?;
                locked(&self.shown).insert(table.clone(), now);
            }
            external.change_note(|note| drop(note.doubts.remove(&id)))
        });
        published.map_err(|error| error.within(format_args!("Hive does not show all of {} yet", table.label())))
    }
}

/// Hive's name for the database, and its full name for the table.
fn names_of(table: &TableName) -> (String, String) {
    let database = name(&format!("{}_{}", table.database.as_str(), table.schema.as_str()).to_lowercase());
    let table = format!("{database}.{}", name(&table.table.as_str().to_lowercase()));
    (database, table)
}

/// Each batch's.
fn folders_in(snapshot: &Snapshot) -> BTreeMap<String, String> {
    let folders = snapshot.files.iter().filter_map(|(name, file)| Some((batch_of(file), name.rsplit_once('/')?.0)));
    folders.map(|(batch, folder)| (batch.to_owned(), folder.to_owned())).collect()
}

/// The batches that have one.
fn partitions(client: &mut Client, table: &str) -> Result<BTreeSet<String>> {
    let listed = client.query(&format!("SHOW PARTITIONS {table}"))?;
    let values = listed.iter().filter_map(|row| Some(row.first()?.split_once('=')?.1));
    Ok(values.map(|it| percent_encoding::percent_decode_str(it).decode_utf8_lossy().into_owned()).collect())
}

struct External<'a> {
    client: Client,
    tables: &'a Tables,
    table: &'a TableName,
    id: &'a str,
}

impl External<'_> {
    fn show(&mut self, snapshot: &Snapshot) -> Result<()> {
        let table = self.declare(snapshot)?;
        let (wanted, present) = (folders_in(snapshot), partitions(&mut self.client, &table)?);
        let due = self.change_note(|note| {
            let doubted = note.doubts.values().flat_map(|(_, batches)| batches);
            let mut due = note.wrong_batches(&wanted, &present);
            due.extend(doubted.filter(|batch| wanted.contains_key(*batch)).cloned());
            if !due.is_empty() {
                note.doubts.insert(self.id.to_owned(), (Timestamp::now(), due.clone()));
            }
            due
        })?;
        let partition = |batch: &str| format!("PARTITION ({} = {})", name(&BATCH_ID.to_lowercase()), text(batch));
        for (batch, folder) in due.iter().filter_map(|batch| Some((batch, wanted.get(batch)?))) {
            let location = text(&self.tables.address(&format!("{}{folder}", folder_of(self.table)))?);
            let partition = partition(batch);
            if !present.contains(batch) {
                self.client.query(&format!("ALTER TABLE {table} ADD IF NOT EXISTS {partition} LOCATION {location}"))?;
            }
            // Also after adding it, since another process may have been first.
            self.client.query(&format!("ALTER TABLE {table} {partition} SET LOCATION {location}"))?;
        }
        // Last, so that a table which keeps one batch is never empty.
        for batch in due.iter().filter(|batch| !wanted.contains_key(*batch)) {
            self.client.query(&format!("ALTER TABLE {table} DROP IF EXISTS {}", partition(batch)))?;
        }
        self.change_note(|note| {
            note.folders.clone_from(&wanted);
            note.doubts.retain(|_, (since, _)| Timestamp::now().duration_since(*since) < LONGEST_DOUBT);
        })
    }

    /// Makes the table, or adds the columns that it lacks. Gives its name in Hive.
    fn declare(&mut self, snapshot: &Snapshot) -> Result<String> {
        let (database, table) = names_of(self.table);
        let location = self.tables.address(&folder_of(self.table))?;
        let (key, owner) = (text(OWNER), hex::encode(&Sha256::digest(&location)[..8]));
        let mut fields = snapshot.fields()?;
        fields.retain(|field| field.name != BATCH_ID);
        let columns = |fields: &[Field]| {
            sql::list(fields.iter().map(|it| format!("{} {}", name(&it.name.to_lowercase()), it.spark_type())))
        };
        self.client.query(&format!("CREATE DATABASE IF NOT EXISTS {database}"))?;
        self.client.query(&format!(
            "CREATE EXTERNAL TABLE IF NOT EXISTS {table} ({}) PARTITIONED BY ({} STRING) STORED AS PARQUET LOCATION {} \
             TBLPROPERTIES ({key} = '{owner}', 'discover.partitions' = 'false', 'external.table.purge' = 'false')",
            columns(&fields),
            name(&BATCH_ID.to_lowercase()),
            text(&location),
        ))?;
        if !self
            .client
            .query(&format!("SHOW TBLPROPERTIES {table} ({key})"))?
            .concat()
            .iter()
            .any(|it| it.trim() == owner)
        {
            return Err(Error::config(format!("Hive has a table {table} that medalist did not make for {location}"))
                .with_remedy(
                    "drop or rename it, or give the pipeline another `table` or the environment a `database_suffix`",
                ));
        }
        let described = self.client.query(&format!("DESCRIBE {table}"))?;
        fields.retain(|field| {
            !described.iter().filter_map(|row| row.first()).any(|it| it.trim() == field.name.to_lowercase())
        });
        if !fields.is_empty() {
            // Hive keeps each partition's columns apart unless it is told otherwise. Spark does not, and lacks the word.
            let add = format!("ALTER TABLE {table} ADD COLUMNS ({})", columns(&fields));
            match self.client.query(&format!("{add} CASCADE")) {
                Err(error) if error.kind() == ErrorKind::Other && error.message().contains("PARSE_SYNTAX_ERROR") => {
                    self.client.query(&add)
                }
                added => added,
            }?;
        }
        Ok(table)
    }

    fn change_note<R>(&self, change: impl FnMut(&mut Note) -> R) -> Result<R> {
        tables::change_json(self.tables.lake()?, &Note::key(self.table), change)
    }
}
