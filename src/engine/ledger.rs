//! Asking the warehouse about a pipeline's past.

use super::Job;
use crate::{
    domain::{Result, TableName},
    lake::PipelineFolder,
    load,
    project::{Client, Pipeline},
    runtime::retry,
    target::{
        Session,
        ops::{
            holdings::{self, Holding},
            loads::{Ledger, Load},
        },
    },
    transform::dbt::Progress,
};

impl Job<'_> {
    /// After a passing fault, `work` starts again in a new session.
    pub fn in_session<T>(&self, client: &Client, mut work: impl FnMut(&mut dyn Session) -> Result<T>) -> Result<T> {
        let login = client.login(self.run)?;
        retry::repeat(|| work(&mut *self.warehouse().connect(&login)?))
    }

    /// Every load of the pipeline's table, oldest first.
    pub fn loads(&self, client: &Client, pipeline: &Pipeline) -> Result<Vec<Load>> {
        self.in_session(client, |session| Ledger::of(&pipeline.table).all(session))
    }

    /// The same, after writing each receipt that a kill just after COMMIT left unwritten.
    pub fn loads_with_receipts(
        &self,
        client: &Client,
        pipeline: &Pipeline,
        folder: PipelineFolder<'_>,
    ) -> Result<Vec<Load>> {
        let loads = self.loads(client, pipeline)?;
        holdings::of(&loads)
            .iter()
            .flat_map(Holding::loads)
            .try_for_each(|load| load::complete_receipt(folder, load))?;
        Ok(loads)
    }

    /// The models that keep the rows of the pipeline's table. A dbt project counts as one.
    pub fn readers(&self, client: &Client, pipeline: &Pipeline) -> Vec<TableName> {
        let dbt = client.dbt.as_ref().map(|_| Progress::of(&client.database).reader);
        self.graph().readers(&pipeline.table).into_iter().chain(dbt).collect()
    }
}
