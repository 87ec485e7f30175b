//! The loads that ingest has a receipt for and the ledger lacks, as after a lost or restored warehouse.

use std::collections::{HashMap, HashSet};

use jiff::Timestamp;

use super::facts::Facts;
use crate::{
    domain::{BatchId, Result, TableName},
    engine::Lakes,
    project::{Client, Pipeline},
};

/// By bronze table. It takes one listing for each pipeline, and reads no receipt of a batch that the ledger has.
pub fn unledgered(
    lakes: &Lakes,
    (client, pipelines): (&Client, &[&Pipeline]),
    facts: &Facts,
    now: Timestamp,
) -> Result<HashMap<TableName, Vec<BatchId>>> {
    let of_pipeline = |pipeline: &&Pipeline| {
        let known: HashSet<&str> = facts.loads(&pipeline.table).iter().map(|load| load.batch_id.as_str()).collect();
        let mut receipts = lakes.folder(client, pipeline).receipts_where(|batch| !known.contains(batch.as_str()))?;
        // A later one may have loaded since the ledger was read.
        receipts.retain(|receipt| receipt.loaded_at < now);
        receipts.sort_by_key(|receipt| receipt.batch_order);
        Ok((pipeline.table.clone(), receipts.into_iter().map(|receipt| receipt.batch_id).collect()))
    };
    pipelines.iter().map(of_pipeline).collect()
}
