//! The table and its ledger as a load finds them.

use std::collections::HashMap;

use super::{Request, Strategy};
use crate::{
    domain::{Result, sql::literal},
    target::{
        Session,
        ops::{
            self,
            loads::{Ledger, Load},
        },
    },
};

pub struct Found {
    /// Rows by batch: of this batch, and under `truncate_insert` of all.
    pub sizes: HashMap<String, u64>,
    /// The latest load of those batches, then the table's newest.
    pub loads: Vec<Load>,
}

impl Found {
    /// Deletes the batch's rows, whose count then saves a query. A refusal must roll that back.
    pub fn delete_batch(session: &mut dyn Session, request: &Request<'_>) -> Result<Self> {
        let batch = request.batch.as_str();
        let loads = Ledger::of(request.table).of_batches(session, &[batch])?;
        let delete = format!(r#"DELETE FROM {} WHERE "BATCH_ID" = {}"#, request.table, literal(batch));
        Ok(Self { loads, sizes: HashMap::from([(batch.to_owned(), session.execute(&delete)?.count()?)]) })
    }

    pub fn read(session: &mut dyn Session, request: &Request<'_>) -> Result<Self> {
        let this_batch = [request.batch.as_str()];
        let only = (request.settings.strategy != Strategy::TruncateInsert).then_some(&this_batch[..]);
        let sizes = ops::batch_sizes(session, request.table, only)?;
        let batches: Vec<&str> = sizes.keys().map(String::as_str).chain(this_batch).collect();
        Ok(Self { loads: Ledger::of(request.table).of_batches(session, &batches)?, sizes })
    }

    pub fn latest_load(&self, batch: &str) -> Option<&Load> {
        self.loads.iter().find(|load| load.batch_id == batch)
    }

    pub fn next_number(&self) -> u64 {
        self.loads.last().map_or(0, |load| load.number) + 1
    }

    /// The rows that the strategy would replace; under `append`, the batch's rows.
    pub fn rows(&self) -> u64 {
        self.sizes.values().sum()
    }
}
