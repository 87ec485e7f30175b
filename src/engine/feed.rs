//! One pipeline's place in an environment: its folder in the lakes, and its table.

use super::Site;
use crate::{
    domain::{BatchId, Result, Schema, TableName},
    history::{Commit, Contents, History, Policy},
    lake::{PipelineFolder, Receipts, Search},
    load::{Loader, Occasion},
    project::{Client, Pipeline},
    source,
    target::{SqlTarget, ops::builds::BuildLog},
};

#[derive(Clone, Copy)]
pub struct Feed<'a> {
    pub site: &'a Site<'a>,
    pub client: &'a Client,
    pub pipeline: &'a Pipeline,
    pub folder: PipelineFolder<'a>,
}

impl<'a> Feed<'a> {
    pub fn receipts(self) -> Receipts<'a> {
        Receipts { folder: self.folder, table: &self.pipeline.table.table }
    }

    pub fn request<'r>(self, batch: &'r BatchId) -> Result<source::Request<'r>>
    where
        'a: 'r,
    {
        self.site.project.request(self.pipeline, batch, self.site.run)
    }

    /// `batch` is for the warehouse's query history.
    pub fn target(self, batch: Option<&BatchId>) -> Result<SqlTarget<'a>> {
        let mut login = self.client.login(self.site.run)?;
        (login.tag.pipeline, login.tag.batch) = (Some(self.pipeline.name.to_string()), batch.map(ToString::to_string));
        Ok(SqlTarget::new(&*self.site.sql, login, &self.pipeline.table))
    }

    /// A loader whose ledger agrees with ingest.
    pub fn loader(self, batch: Option<&BatchId>, force: bool, is_replay: bool) -> Result<Loader<'a>> {
        let (table, settings) = (&self.pipeline.table, &self.pipeline.load);
        let mut loader = Loader {
            target: Box::new(self.target(batch)?),
            table,
            receipts: Some(self.receipts()),
            run: self.site.run,
            policy: Policy { force, shows_every_batch: self.client.dbt.is_some(), ..settings.policy(table) },
            on_drift: settings.schema_drift,
            history: History::default(),
        };
        let occasion = Occasion { is_replay, may_have_samples: self.site.capabilities().is_disposable };
        loader.reconcile(&self.pipeline.renamed_from, occasion)?;
        Ok(loader)
    }

    /// For a command that changes nothing. It must begin before the ledger is read.
    pub fn search(self) -> Result<Search<'a>> {
        Search::begin(self.receipts(), &self.pipeline.renamed_from)
    }

    /// The latest delivery and those of `batch`, from ingest alone, which leaves the warehouse asleep.
    pub fn glimpse(self, batch: Option<&BatchId>) -> Result<History> {
        // A renamed pipeline has some of its deliveries in another folder.
        let is_whole = batch.is_none() || self.pipeline.renamed_from.is_empty();
        if let Some(history) = is_whole.then(|| self.receipts().glimpse(batch)).transpose()?.flatten() {
            return Ok(history);
        }
        let all: Vec<Commit> =
            self.search()?.unrecorded(&History::default(), self.site.run, &mut || Ok(Contents::default()))?;
        Ok(all.into_iter().collect())
    }

    /// Each of `readers` with the last load of the table that it has taken.
    pub fn taken_by(self, readers: &[TableName]) -> Result<Vec<(String, u64)>> {
        if readers.is_empty() {
            return Ok(Vec::new());
        }
        self.site.in_session(self.client, |session| {
            let through = |reader: &TableName| {
                // The log outlives a dropped table. What stands for a dbt project in OPS is no table at all.
                let exists = reader.schema == Schema::Ops || session.exists(reader)?;
                let seq = if exists { BuildLog::of(reader).through(session, &self.pipeline.table)? } else { 0 };
                Ok((if reader.database == self.client.database { reader.label() } else { reader.full_label() }, seq))
            };
            readers.iter().map(through).collect()
        })
    }
}
