//! The tables below one folder, each at `DATABASE/SCHEMA/TABLE/`, and what this process has read of their logs.

use std::{
    collections::HashMap,
    io::{Read, Write},
    sync::{Arc, Mutex, OnceLock},
};

use serde::{Serialize, de::DeserializeOwned};

use super::{
    Hive, Opener, Place,
    delta::{Log, Snapshot},
    hive::Publisher,
};
use crate::{
    domain::{Error, Ident, Reason, Result, Schema, TableName},
    runtime::locked,
    storage::Lake,
    target::ops::Histories,
};

pub struct Tables {
    open: Opener,
    place: OnceLock<Result<Place>>,
    pub hive: Option<Publisher>,
    pub histories: Histories,
    seen: Mutex<HashMap<TableName, Arc<Snapshot>>>,
}

impl Tables {
    pub fn new(open: Opener, hive: Option<Hive>) -> Self {
        let (place, histories, seen) = Default::default();
        Self { open, place, hive: hive.map(Publisher::new), histories, seen }
    }

    fn place(&self) -> Result<&Place> {
        self.place.get_or_init(&self.open).as_ref().map_err(Clone::clone)
    }

    pub fn lake(&self) -> Result<&dyn Lake> {
        Ok(&*self.place()?.lake)
    }

    /// Where Spark or Hive finds `key`.
    pub fn address(&self, key: &str) -> Result<String> {
        let root = &self.place()?.seen_as;
        if root.contains(['*', '?', '[', '{', '\\', '`']) {
            return Err(Error::config(format!("Hadoop would take the location {root} for a pattern"))
                .with_remedy("choose a `location` with none of * ? [ { \\ and `"));
        }
        if self.hive.is_some() && root.contains(' ') {
            return Err(Error::config(format!("Hive cannot move a partition below {root}, which has a space"))
                .with_remedy("choose a `location` with none"));
        }
        Ok(format!("{root}/{}", key.trim_end_matches('/')))
    }

    pub fn log(&self, table: &TableName) -> Result<Log<'_>> {
        // Spark refuses to read a Hive table whose folder has a log under Delta's name, and Delta's tools would
        // compact it behind Hive's back.
        let name = if self.hive.is_some() { "_medalist_log" } else { "_delta_log" };
        Ok(Log { lake: self.lake()?, folder: format!("{}{name}/", folder_of(table)) })
    }

    /// The table as it is now, if it exists.
    pub fn snapshot(&self, table: &TableName) -> Result<Option<Arc<Snapshot>>> {
        let now = self.log(table)?.read(self.last_seen(table))?;
        match &now {
            Some(snapshot) => locked(&self.seen).insert(table.clone(), snapshot.clone()),
            None => locked(&self.seen).remove(table),
        };
        Ok(now)
    }

    pub fn last_seen(&self, table: &TableName) -> Option<Arc<Snapshot>> {
        locked(&self.seen).get(table).cloned()
    }

    pub fn all_seen(&self, database: &Ident) -> Vec<TableName> {
        locked(&self.seen).keys().filter(|table| table.database == *database).cloned().collect()
    }

    /// The folders that may be tables.
    pub fn names(&self, database: &Ident, schema: Schema) -> Result<Vec<TableName>> {
        let folders = self.lake()?.folders(&format!("{}/{}", database.as_str(), schema.as_str()))?;
        let tables = folders.into_iter().filter(|name| !name.starts_with("_medalist"));
        Ok(tables.map(|name| TableName::new(database, schema, Ident::exact(name))).collect())
    }
}

/// With its final `/`.
pub fn folder_of(table: &TableName) -> String {
    format!("{}/{}/{}/", table.database.as_str(), table.schema.as_str(), table.table.as_str())
}

/// The folder of what belongs to no one table, with its final `/`.
pub fn shared_folder(database: &Ident, name: &str) -> String {
    format!("{}/OPS/_medalist/{name}/", database.as_str())
}

pub fn read(lake: &dyn Lake, key: &str) -> Result<Option<Vec<u8>>> {
    let Some(mut stream) = lake.open(key)? else { return Ok(None) };
    let mut content = Vec::new();
    stream.read_to_end(&mut content).map_err(|cause| Error::io(format_args!("read {}", lake.url(key)), cause))?;
    Ok(Some(content))
}

pub fn write(lake: &dyn Lake, key: &str, content: &[u8]) -> Result<()> {
    let mut upload = lake.create(key)?;
    upload.write_all(content).map_err(|cause| Error::io(format_args!("write {}", lake.url(key)), cause))?;
    upload.finish()
}

pub fn read_json<T: DeserializeOwned>(lake: &dyn Lake, key: &str) -> Result<Option<T>> {
    read(lake, key)?
        .map(|content| serde_json::from_slice(&content).map_err(|cause| damaged(&lake.url(key), cause)))
        .transpose()
}

/// Changes a document with no other change in between, and gives what `change` does. That may be called again.
pub fn change_json<T: Default + DeserializeOwned + Serialize, R>(
    lake: &dyn Lake,
    key: &str,
    mut change: impl FnMut(&mut T) -> R,
) -> Result<R> {
    let mut outcome = None;
    lake.update(key, &mut |stored| {
        let parsed = stored.map(serde_json::from_slice).transpose().map_err(|cause| damaged(&lake.url(key), cause))?;
        let mut document: T = parsed.unwrap_or_default();
        let before = json(&document)?;
        outcome = Some(change(&mut document));
        Ok(Some(json(&document)?).filter(|after| *after != before))
    })?;
    outcome.ok_or_else(|| Error::other(format!("{} was not looked at", lake.url(key))))
}

pub fn json(document: &impl Serialize) -> Result<Vec<u8>> {
    serde_json::to_vec(document).map_err(|cause| Error::other(cause.to_string()))
}

pub fn damaged(url: &str, why: impl std::fmt::Display) -> Error {
    Error::refused(format!("{url} is damaged: {why}")).because(Reason::Damaged).with_remedy(
        "restore it from the store's versions, or delete the table's whole folder, which the next run makes again",
    )
}
