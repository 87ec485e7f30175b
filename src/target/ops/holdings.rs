//! What a bronze table should hold, worked out from its loads.

use std::collections::HashMap;

use super::loads::Load;
use crate::{domain::HashSum, lake::notes::Horizon};

/// One batch.
pub struct Holding<'a> {
    pub latest: &'a Load,
    /// The loads that added its rows: one, or under `append` several.
    pub deliveries: Vec<&'a Load>,
    /// A later `truncate_insert` removed its rows.
    pub is_truncated: bool,
}

impl<'a> Holding<'a> {
    /// Its deliveries, and its latest load if that added nothing.
    pub fn loads(&self) -> impl Iterator<Item = &'a Load> {
        let is_delivery = self.deliveries.last().is_some_and(|load| load.number == self.latest.number);
        self.deliveries.iter().copied().chain((!is_delivery).then_some(self.latest))
    }

    /// How many rows it had before any truncation or pruning.
    pub fn rows(&self) -> u64 {
        match self.deliveries[..] {
            [] => self.latest.batch_rows,
            _ => self.deliveries.iter().map(|load| load.rows_loaded).sum(),
        }
    }

    /// Whether bronze may rightly have none of its rows, given how far bronze was `pruned`.
    pub fn may_be_gone(&self, pruned: Horizon) -> bool {
        self.is_truncated || pruned.covers(self.latest.age())
    }

    /// `None` if the ledger's digests are damaged.
    pub fn digest(&self) -> Option<HashSum> {
        let mut sum = HashSum::default();
        for load in &self.deliveries {
            sum.add(load.content_digest.parse().ok()?);
        }
        Some(sum)
    }
}

/// `loads` are all of one table's, oldest first. The result is in batch order.
pub fn of<'a>(loads: &'a [Load]) -> Vec<Holding<'a>> {
    let last_truncation = loads.iter().rfind(|load| load.strategy == "truncate_insert").map_or(0, |load| load.number);
    let mut batches = HashMap::<&str, Vec<&Load>>::new();
    loads.iter().for_each(|load| batches.entry(&load.batch_id).or_default().push(load));
    let holding = |own: Vec<&'a Load>| {
        let latest = *own.last()?;
        let fresh_start = own.iter().rposition(|load| load.rows_loaded == load.batch_rows).unwrap_or(0);
        let deliveries = own.into_iter().skip(fresh_start).filter(|load| load.rows_loaded > 0).collect();
        Some(Holding { latest, deliveries, is_truncated: latest.number < last_truncation })
    };
    let mut holdings: Vec<_> = batches.into_values().filter_map(holding).collect();
    holdings.sort_by_key(|holding| (holding.latest.batch_order, holding.latest.number));
    holdings
}
