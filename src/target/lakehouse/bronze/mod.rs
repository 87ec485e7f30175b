//! A bronze table in a lake, as a [`Target`]. A commit's files are written first, and count once one version of the
//! table's log names them.

mod commit;
mod files;
mod ledger;
mod removal;

use std::{collections::BTreeSet, sync::Arc, time::Duration};

pub use files::{Destination, batch_of, contents, write_staged};
pub use ledger::{State, Token, folder as ledger_folder, purge as purge_ledger};

use super::{
    delta::{self, Action, Field, Snapshot},
    tables::Tables,
};
use crate::{
    domain::{
        BatchId, Error, Ident, Result, TableName,
        naming::{BATCH_ID, DATE_TO_WAREHOUSE, METADATA},
    },
    history::{Contents, History},
    target::{Catalog, Relation, StagedBatch, Target, Waiting, Write, peeked},
};

/// A lost race means that another writer won, so only one that never rests uses these up.
const MOST_LOST_RACES: usize = 50;

#[derive(Clone, Copy)]
pub struct Bronze<'a> {
    pub tables: &'a Tables,
    pub table: &'a TableName,
}

impl<'a> Bronze<'a> {
    /// As it is now, if it exists. It refuses a table that medalist cannot write.
    fn snapshot(self) -> Result<Option<Arc<Snapshot>>> {
        let snapshot = self.tables.snapshot(self.table)?;
        snapshot.iter().try_for_each(|snapshot| delta::require_writable(self.table, snapshot))?;
        Ok(snapshot)
    }

    fn beside<'b>(self, table: &'b TableName) -> Bronze<'b>
    where
        'a: 'b,
    {
        Bronze { tables: self.tables, table }
    }

    /// Calls `attempt` until it gives a value.
    fn until_settled<T>(self, mut attempt: impl FnMut() -> Result<Option<T>>) -> Result<T> {
        (0..MOST_LOST_RACES).find_map(|_| attempt().transpose()).unwrap_or_else(|| {
            Err(Error::transient(format!("other writers keep changing {}", self.table.label())).without_retry())
        })
    }

    fn add_columns(self, columns: &[Ident]) -> Result<()> {
        let field = |name: &Ident| {
            Field::new(name.as_str(), if name.as_str() == DATE_TO_WAREHOUSE { "timestamp" } else { "string" })
        };
        self.until_settled(|| {
            let snapshot = self.snapshot()?;
            let mut names = Vec::from_iter(
                snapshot.iter().map(|it| it.fields()).collect::<Result<Vec<_>>>()?.concat().iter().map(Field::ident),
            );
            let known = names.len();
            for name in columns.iter().cloned().chain(METADATA.map(Ident::exact)) {
                names.extend((!names.contains(&name)).then_some(name));
            }
            let lacking = Vec::from_iter(names[known..].iter().map(field));
            let actions = match &snapshot {
                _ if lacking.is_empty() => return Ok(Some(())),
                Some(snapshot) => vec![Action::info("ADD COLUMNS", None), snapshot.widened(&lacking)?],
                None => delta::creation(&lacking, &[BATCH_ID]),
            };
            Ok(self.tables.log(self.table)?.append(snapshot.as_deref(), &actions)?.then_some(()))
        })
    }

    fn relation(self) -> Result<Option<Relation>> {
        self.snapshot()?.map(|snapshot| relation(&snapshot)).transpose()
    }
}

pub fn relation(snapshot: &Snapshot) -> Result<Relation> {
    let mut columns = Vec::from_iter(snapshot.fields()?.iter().map(Field::column));
    // It is stored as an instant, which readers of the oldest protocol know too, and read in UTC.
    for stamp in columns.iter_mut().filter(|it| it.name.as_str() == DATE_TO_WAREHOUSE && it.data_type == "TIMESTAMP_TZ")
    {
        "TIMESTAMP_NTZ".clone_into(&mut stamp.data_type);
    }
    Ok(Relation { is_view: false, columns })
}

impl Target for Bronze<'_> {
    fn history(&mut self) -> Result<History> {
        Ok(self.state()?.map(|state| state.history).unwrap_or_default())
    }

    /// A table with no column of a source's is only there to have a ledger.
    fn describe(&mut self) -> Result<Option<Relation>> {
        let has_rows = self.snapshot()?.is_some_and(|it| !it.files.is_empty());
        Ok(self.relation()?.filter(|it| has_rows || it.columns.len() > METADATA.len()))
    }

    fn contents(&mut self, only: Option<&BatchId>) -> Result<Contents> {
        self.snapshot()?.map_or(Ok(Contents::default()), |snapshot| contents(*self, &snapshot, only))
    }

    fn is_empty(&mut self) -> Result<bool> {
        Ok(self.snapshot()?.is_none_or(|snapshot| snapshot.rows() == Some(0)))
    }

    fn require_clear_sight(&mut self) -> Result<()> {
        Ok(())
    }

    fn evolve(&mut self, columns: &[Ident]) -> Result<()> {
        self.add_columns(columns)
    }

    fn describe_children(&mut self, tables: &[&TableName]) -> Result<Catalog> {
        let found = tables.iter().map(|&table| Ok(self.beside(table).relation()?.map(|it| (table.clone(), it))));
        found.filter_map(Result::transpose).collect()
    }

    fn is_child_empty(&mut self, table: &TableName) -> Result<bool> {
        self.beside(table).is_empty()
    }

    fn evolve_child(&mut self, table: &TableName, columns: &[Ident]) -> Result<()> {
        if columns.is_empty() { Ok(()) } else { self.beside(table).add_columns(columns) }
    }

    fn count(&mut self, batch: &StagedBatch<'_>, _: &peeked::Scrutiny) -> Result<peeked::Counts> {
        files::refuse_peeked(batch).map(|()| peeked::Counts::new())
    }

    fn pipe(&mut self, _: &StagedBatch<'_>, _: Duration) -> Result<()> {
        Err(Error::other("a table in a lake has no pipe"))
    }

    fn waiting(&mut self) -> Result<Waiting> {
        Ok(Waiting::default())
    }

    fn stored_rows(&mut self) -> Result<Option<u64>> {
        Ok(self.snapshot()?.map_or(Some(0), |snapshot| snapshot.rows()))
    }

    fn commit(&mut self, write: &Write<'_>) -> Result<bool> {
        let has_committed = self.until_settled(|| self.try_commit(write))?;
        self.publish(write.children.iter().map(|child| &child.table).collect()).map(|()| has_committed)
    }

    fn publish(&mut self, children: Vec<&TableName>) -> Result<()> {
        let Some(hive) = &self.tables.hive else { return Ok(()) };
        self.state()?;
        children.into_iter().chain([self.table]).try_for_each(|table| hive.publish(self.tables, table))
    }

    fn unpublished(&mut self, children: Vec<&TableName>) -> Result<BTreeSet<String>> {
        let Some(hive) = &self.tables.hive else { return Ok(BTreeSet::new()) };
        let each = children.into_iter().chain([self.table]).map(|table| hive.unpublished(self.tables, table));
        Ok(each.collect::<Result<Vec<_>>>()?.into_iter().flatten().collect())
    }

    fn close(&mut self) {}
}
