//! All that `status` reads of one database, in the same few queries however many tables and days it has.

use std::collections::{BTreeMap, HashMap};

use crate::{
    domain::{
        BatchId, Ident, Result, Schema, TableName,
        naming::{BATCH_ID, SOURCE_FILE},
        sql,
    },
    history::{Contents, History, Share},
    target::{
        Catalog, Session,
        ops::{
            self,
            builds::{self, BuildLog, Builds},
            ledger::Ledger,
        },
    },
};

/// A table, and whether to count its rows by batch and reason.
pub type Wanted = (TableName, bool);

#[derive(Clone)]
pub struct Tally {
    /// Empty for rows that have none, here and in `reason`.
    pub batch: String,
    /// In a quarantine, the REASON. In bronze, the attempt that delivered them.
    pub reason: String,
    pub rows: u64,
}

#[derive(Clone, Default)]
pub struct Facts {
    catalog: Catalog,
    tallies: HashMap<TableName, Vec<Tally>>,
    /// By table name.
    pub histories: BTreeMap<String, History>,
    /// By the model's label.
    pub builds: HashMap<String, Builds>,
    no_history: History,
    /// From the lake: the batches of each bronze table that have a receipt and no load.
    pub unledgered: HashMap<TableName, Vec<BatchId>>,
}

impl Facts {
    pub fn read(session: &mut dyn Session, wanted: &[Wanted]) -> Result<Self> {
        let Some((any, _)) = wanted.first() else { return Ok(Self::default()) };
        let (ledger, log) = (Ledger::of(any).table().name, BuildLog::of(any).table().name);
        let names: Vec<&TableName> = wanted.iter().map(|(table, _)| table).chain([&ledger, &log]).collect();
        let mut facts = Self { catalog: session.describe(&names)?, ..Self::default() };
        facts.count(session, wanted, &ledger)?;
        if let Some(relation) = facts.catalog.get(&ledger) {
            let tables = Ledger::of(any).of_all_tables(session, relation)?;
            // A commit that came after the counting would look like lost rows.
            let counted = facts.tallies.remove(&ledger).unwrap_or_default();
            for (table, commits) in tables {
                let head = counted.iter().find(|tally| tally.batch == table).map_or(0, |tally| tally.rows);
                facts.histories.insert(table, commits.into_iter().filter(|commit| commit.seq <= head).collect());
            }
        }
        if facts.exists(&log) {
            facts.builds = builds::of_all_models(session, &log)?;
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
            if let (Some(batch), Some(file)) = (key(BATCH_ID, table.schema == Schema::Bronze), key(SOURCE_FILE, true)) {
                let (batch, file) = (&batch.name, &file.name);
                let files = format!(r#"SELECT {batch}, {file}, COUNT(*) AS "COUNTED" FROM {table} GROUP BY 1, 2"#);
                let cells = format!("CAST({batch} AS VARCHAR), {}", ops::attempt_in(&file.to_string()));
                selects.push((table, format!(r#"{cells}, SUM("COUNTED") FROM ({files}) AS "FILES" GROUP BY 2, 3"#)));
                continue;
            }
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

    pub fn history(&self, bronze: &TableName) -> &History {
        self.histories.get(bronze.table.as_str()).unwrap_or(&self.no_history)
    }

    pub fn contents(&self, bronze: &TableName) -> Contents {
        let share = |Tally { batch, reason, rows }: Tally| Share {
            batch,
            attempt: reason.try_into().ok(),
            rows,
            stamp: String::new(),
        };
        self.tallies.get(bronze).into_iter().flatten().cloned().map(share).collect()
    }
}
