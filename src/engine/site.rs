//! An environment's lakes and warehouse, as one run uses them. Each is opened when it is first needed.

use std::sync::OnceLock;

use super::Feed;
use crate::{
    domain::{Result, RunId},
    project::{Client, Pipeline, Project},
    runtime::retry,
    storage::Lake,
    target::{Capabilities, Session, SqlEngine},
};

pub struct Site<'a> {
    pub project: &'a Project,
    pub run: &'a RunId,
    pub sql: Box<dyn SqlEngine>,
    ingest: OnceLock<Result<Box<dyn Lake>>>,
    stage: OnceLock<Result<Box<dyn Lake>>>,
}

impl<'a> Site<'a> {
    pub fn new(project: &'a Project, run: &'a RunId) -> Self {
        let sql = project.environment.sql_engine(&project.root);
        Self { project, run, sql, ingest: OnceLock::new(), stage: OnceLock::new() }
    }

    pub fn capabilities(&self) -> Capabilities {
        self.project.environment.capabilities()
    }

    pub fn feed(&'a self, client: &'a Client, pipeline: &'a Pipeline) -> Result<Feed<'a>> {
        let feed = self.feed_without_stage(client, pipeline)?;
        let stage = self.stage.get_or_init(|| self.project.environment.open_stage(&self.project.root));
        Ok(Feed { folder: client.folder(pipeline, feed.folder.ingest, opened(stage)?), ..feed })
    }

    /// For `extract`, which needs none of the stage's settings.
    pub fn feed_without_stage(&'a self, client: &'a Client, pipeline: &'a Pipeline) -> Result<Feed<'a>> {
        let ingest = opened(self.ingest.get_or_init(|| self.project.environment.open_ingest(&self.project.root)))?;
        Ok(Feed { site: self, client, pipeline, folder: client.folder(pipeline, ingest, ingest) })
    }

    /// After a passing fault, `work` starts again in a new session.
    pub fn in_session<T>(&self, client: &Client, mut work: impl FnMut(&mut dyn Session) -> Result<T>) -> Result<T> {
        let login = client.login(self.run)?;
        retry::repeat(|| work(&mut *self.sql.connect(&login)?))
    }
}

fn opened(lake: &Result<Box<dyn Lake>>) -> Result<&dyn Lake> {
    lake.as_deref().map_err(Clone::clone)
}
