//! All that `status` reads of one database, in the same few queries however many tables and days it has.

use std::collections::{BTreeMap, HashMap};

use crate::{
    domain::{BatchId, Ident, Result, Schema, TableName, naming::BATCH_ID, sql},
    target::{
        Catalog, Session,
        ops::{
            builds::{self, BuildLog, History},
            loads::{self, ColumnChanges, Ledger, Load},
        },
    },
};

/// A table, and whether to count its rows by batch and reason.
pub type Wanted = (TableName, bool);

#[derive(Clone)]
pub struct Tally {
    /// Empty for rows that have none, here and in `reason`.
    pub batch: String,
    pub reason: String,
    pub rows: u64,
}

#[derive(Clone, Default)]
pub struct Facts {
    catalog: Catalog,
    tallies: HashMap<TableName, Vec<Tally>>,
    loads: BTreeMap<String, Vec<Load>>,
    /// By table name and load number.
    pub column_changes: HashMap<(String, u64), ColumnChanges>,
    /// By the model's label.
    pub builds: HashMap<String, History>,
    /// From the lake: the batches of each bronze table that have a receipt and no load.
    pub unledgered: HashMap<TableName, Vec<BatchId>>,
}

impl Facts {
    pub fn read(session: &mut dyn Session, database: &Ident, wanted: &[Wanted]) -> Result<Self> {
        let Some((any, _)) = wanted.first() else { return Ok(Self::default()) };
        let (ledger, log) = (Ledger::of(any).table().name, BuildLog::of(any).table().name);
        let names: Vec<&TableName> = wanted.iter().map(|(table, _)| table).chain([&ledger, &log]).collect();
        let mut facts = Self { catalog: session.describe(&names)?, ..Self::default() };
        facts.count(session, wanted, &ledger)?;
        if let Some(relation) = facts.catalog.get(&ledger) {
            facts.column_changes = loads::column_changes(session, &ledger, relation)?;
            facts.loads = loads::all_of_database(session, database)?;
            // A load that committed after the counting would look like lost rows.
            let counted = facts.tallies.remove(&ledger).unwrap_or_default();
            for (table, loads) in &mut facts.loads {
                let newest = counted.iter().find(|tally| tally.batch == *table).map_or(0, |tally| tally.rows);
                loads.retain(|load| load.number <= newest);
            }
        }
        if facts.exists(&log) {
            facts.builds = builds::histories(session, &log)?;
        }
        Ok(facts)
    }

    /// One statement, so that the counts and each table's newest load number are of one moment.
    fn count(&mut self, session: &mut dyn Session, wanted: &[Wanted], ledger: &TableName) -> Result<()> {
        const NOTHING: &str = "CAST(NULL AS VARCHAR)";
        let mut selects = Vec::new();
        for (table, in_detail) in wanted {
            // Counting a silver or gold view would run it.
            let is_counted = |is_view: bool| !is_view || table.schema == Schema::Bronze;
            let Some(relation) = self.catalog.get(table).filter(|found| is_counted(found.is_view)) else { continue };
            let key = |name: &str, applies: bool| relation.column(&Ident::exact(name)).filter(|_| applies);
            let keys = [key(BATCH_ID, *in_detail), key("REASON", *in_detail && table.schema == Schema::Silver)];
            let cells = keys.map(|key| key.map_or(NOTHING.to_owned(), |key| format!("CAST({} AS VARCHAR)", key.name)));
            let groups = sql::list(keys.iter().flatten().map(|key| &key.name));
            let groups = if groups.is_empty() { groups } else { format!(" GROUP BY {groups}") };
            selects.push((table, format!("{}, COUNT(*) FROM {table}{groups}", sql::list(cells))));
        }
        if self.exists(ledger) {
            let newest = format!(r#""TABLE_NAME", {NOTHING}, MAX("LOAD_NUMBER") FROM {ledger} GROUP BY "TABLE_NAME""#);
            selects.push((ledger, newest));
        }
        if selects.is_empty() {
            return Ok(());
        }
        let numbered = selects.iter().enumerate().map(|(index, (_, rest))| format!("SELECT {index}, {rest}"));
        let rows: Vec<(usize, Tally)> = session.execute(&sql::joined(numbered, "\nUNION ALL "))?.read(|cells| {
            let (index, batch, reason) = (cells.next()?, cells.optional()?, cells.optional()?);
            let rows = cells.next()?;
            Ok((index, Tally { batch: batch.unwrap_or_default(), reason: reason.unwrap_or_default(), rows }))
        })?;
        self.tallies = selects.iter().map(|(table, _)| ((*table).clone(), Vec::new())).collect();
        for (index, tally) in rows {
            if let Some(tallies) = selects.get(index).and_then(|(table, _)| self.tallies.get_mut(*table)) {
                tallies.push(tally);
            }
        }
        Ok(())
    }

    pub fn exists(&self, table: &TableName) -> bool {
        self.catalog.contains_key(table)
    }

    pub fn rows(&self, table: &TableName) -> Option<u64> {
        Some(self.tallies.get(table)?.iter().map(|tally| tally.rows).sum())
    }

    pub fn rows_by(&self, table: &TableName, key: fn(&Tally) -> &String) -> BTreeMap<&str, u64> {
        let mut sums = BTreeMap::new();
        for tally in self.tallies.get(table).into_iter().flatten() {
            *sums.entry(key(tally).as_str()).or_default() += tally.rows;
        }
        sums
    }

    /// In the order of their commits.
    pub fn loads(&self, bronze: &TableName) -> &[Load] {
        self.loads.get(bronze.table.as_str()).map_or(&[], Vec::as_slice)
    }
}
