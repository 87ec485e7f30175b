//! What a table really holds, set against what its history says that it should.

use std::collections::{BTreeMap, BTreeSet};

use super::{Delivery, History, State};
use crate::domain::AttemptId;

/// The rows of one batch that one extract delivered. Another loader's have no attempt, or one that no commit names.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Share {
    /// Empty for rows that have none.
    pub batch: String,
    pub attempt: Option<AttemptId>,
    pub rows: u64,
    /// The greatest DATE_TO_WAREHOUSE, as text.
    pub stamp: String,
}

/// A table's rows, or one batch's.
#[derive(Clone, Debug, Default)]
pub struct Contents(BTreeMap<(String, Option<AttemptId>), Share>);

/// The rows that a commit deletes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Removal {
    pub is_everything: bool,
    pub batches: BTreeSet<String>,
    pub deliveries: BTreeSet<(String, AttemptId)>,
    /// How many they were when the commit was decided. Finding more means that someone else is writing.
    pub rows: u64,
}

impl FromIterator<Share> for Contents {
    fn from_iter<I: IntoIterator<Item = Share>>(shares: I) -> Self {
        Self(shares.into_iter().map(|share| ((share.batch.clone(), share.attempt.clone()), share)).collect())
    }
}

impl Contents {
    pub fn shares(&self) -> impl Iterator<Item = &Share> {
        self.0.values()
    }

    pub fn rows_of(&self, delivery: &Delivery) -> u64 {
        let key = (delivery.batch().to_string(), Some(delivery.staged.ingest_attempt.clone()));
        self.0.get(&key).map_or(0, |share| share.rows)
    }

    pub fn has_whole(&self, delivery: &Delivery) -> bool {
        self.rows_of(delivery) == delivery.rows()
    }
}

impl Removal {
    pub fn of<'a>(deliveries: impl IntoIterator<Item = &'a Delivery>, contents: &Contents) -> Self {
        let key = |delivery: &Delivery| (delivery.batch().to_string(), delivery.staged.ingest_attempt.clone());
        Self { deliveries: deliveries.into_iter().map(key).collect(), ..Self::default() }.counted(contents)
    }

    pub fn takes(&self, share: &Share) -> bool {
        let is_listed = |attempt: &AttemptId| self.deliveries.contains(&(share.batch.clone(), attempt.clone()));
        self.is_everything || self.batches.contains(&share.batch) || share.attempt.as_ref().is_some_and(is_listed)
    }

    /// Counts the rows, and leaves out deliveries that a whole batch or the table takes along.
    pub(super) fn counted(mut self, contents: &Contents) -> Self {
        self.deliveries.retain(|(batch, _)| !self.is_everything && !self.batches.contains(batch));
        self.rows = contents.shares().filter(|share| self.takes(share)).map(|share| share.rows).sum();
        self
    }
}

impl History {
    /// The delivery that these rows are of, unless they are another loader's.
    pub fn owner(&self, batch: &str, attempt: Option<&AttemptId>) -> Option<&Delivery> {
        self.of_attempt(attempt?).filter(|delivery| delivery.batch().as_str() == batch)
    }

    /// The rows that medalist did not load.
    pub fn foreign<'a>(&'a self, contents: &'a Contents) -> impl Iterator<Item = &'a Share> {
        contents.shares().filter(|share| self.owner(&share.batch, share.attempt.as_ref()).is_none())
    }

    /// What the table holds if nobody else has touched it.
    pub fn expected_contents(&self) -> Contents {
        let share = |delivery: &Delivery| Share {
            batch: delivery.batch().to_string(),
            attempt: Some(delivery.staged.ingest_attempt.clone()),
            rows: delivery.rows(),
            stamp: String::new(),
        };
        self.deliveries().filter(|delivery| delivery.state == State::Held && delivery.rows() > 0).map(share).collect()
    }

    /// The deliveries that count for silver and that the table does not have, by rank.
    pub fn absent<'a>(&'a self, contents: &Contents) -> Vec<&'a Delivery> {
        self.standing().filter(|delivery| delivery.rows() > 0 && contents.rows_of(delivery) == 0).collect()
    }

    /// Whether another loader's batches were truncated, so that only silver may still have them.
    pub fn has_dropped_foreign_rows(&self) -> bool {
        self.loads().any(|(_, load)| load.foreign_rows_dropped > 0)
    }

    /// The batches that a backfill of what is missing leaves alone: those of ours that are whole or gone on purpose,
    /// those that only a replay can mend, and other loaders'.
    pub fn present_batches<'a>(&'a self, contents: &'a Contents) -> BTreeSet<&'a str> {
        let needs_its_source =
            |delivery: &&Delivery| delivery.is_whole_batch && contents.rows_of(delivery) != delivery.rows_due();
        let is_present = |batch: &super::Batch<'_>| {
            !batch.is_abandoned() && !batch.last.staged.is_sample && !batch.deliveries.iter().any(needs_its_source)
        };
        let own = self.batches().into_iter().filter(is_present).map(|batch| batch.id().as_str());
        own.chain(self.foreign(contents).map(|share| share.batch.as_str())).collect()
    }
}
