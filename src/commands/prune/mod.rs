//! Removing batches that are past their `retention`, and attempts that nothing refers to.

mod objects;
mod rows;

use jiff::{SignedDuration, Timestamp};
use serde::Serialize;

use crate::{
    domain::{Result, Schema, Slug, TableName},
    engine::{Job, Summary, place},
    lake::PipelineFolder,
    project::{Client, Pipeline},
    target::ops::{
        builds::BuildLog,
        holdings::{self, Holding},
    },
};

pub struct Options {
    /// Without it, nothing changes.
    pub removes: bool,
    /// A younger attempt may still be running.
    pub abandoned_after: SignedDuration,
}

#[derive(Serialize)]
pub struct Removal {
    pub client: Slug,
    pub pipeline: Slug,
    pub layer: &'static str,
    pub batch_id: String,
    /// Set for an abandoned attempt.
    pub attempt: Option<String>,
    pub rows: Option<u64>,
    pub objects: Option<u64>,
    pub bytes: Option<u64>,
    /// Why it stays although it is past its retention.
    pub kept: Option<String>,
}

pub fn prune(job: &Job<'_>, options: &Options, summary: &mut Summary) -> Result<Vec<Removal>> {
    let (lakes, mut removals) = (job.lakes()?, Vec::new());
    for &(client, pipeline) in &job.pipelines {
        if let Err(error) =
            prune_pipeline(job, (client, pipeline), lakes.folder(client, pipeline), options, &mut removals)
        {
            summary.fail(error.of(place(client, pipeline)));
        }
    }
    Ok(removals)
}

fn prune_pipeline(
    job: &Job<'_>,
    (client, pipeline): (&Client, &Pipeline),
    folder: PipelineFolder<'_>,
    options: &Options,
    removals: &mut Vec<Removal>,
) -> Result<()> {
    let loads = job.loads(client, pipeline)?;
    let taken = job.in_session(client, |session| {
        let through = |reader: TableName| {
            // The log outlives a dropped table. What stands for a dbt project in OPS is no table at all.
            let exists = reader.schema == Schema::Ops || session.exists(&reader)?;
            let number = if exists { BuildLog::of(&reader).through(session, &pipeline.table)? } else { 0 };
            Ok((reader, number))
        };
        job.readers(client, pipeline).into_iter().map(through).collect()
    })?;
    let holdings = holdings::of(&loads);
    let pruner = Pruner { job, client, pipeline, folder, options, holdings, taken, now: Timestamp::now() };
    pruner.prune_rows(removals)?;
    pruner.prune_objects(&loads, removals)
}

struct Pruner<'a> {
    job: &'a Job<'a>,
    client: &'a Client,
    pipeline: &'a Pipeline,
    folder: PipelineFolder<'a>,
    options: &'a Options,
    holdings: Vec<Holding<'a>>,
    /// Each silver table that reads the pipeline's, and the last load that it has taken.
    taken: Vec<(TableName, u64)>,
    now: Timestamp,
}

impl Pruner<'_> {
    /// The loaded batches that are past `retention`, each with the reason to keep it, if there is one.
    fn expired(&self, retention: Option<SignedDuration>) -> Vec<(&Holding<'_>, Option<String>)> {
        let is_old = |holding: &&Holding<'_>| {
            retention.is_some_and(|kept| self.now.duration_since(holding.latest.batch_order) > kept)
        };
        let newest = self.holdings.iter().map(|holding| holding.latest.reached()).max();
        let last_load = self.holdings.iter().map(|holding| holding.latest.number).max();
        let reason = |holding: &Holding<'_>| {
            let behind = self.taken.iter().find(|(_, through)| *through < holding.latest.number);
            let behind = behind.map(|(reader, _)| format!("{} has not taken it", reader.label()));
            // A rerun of the newest batch needs what it has.
            let is_newest = Some(holding.latest.batch_order) >= newest || Some(holding.latest.number) == last_load;
            behind.or_else(|| is_newest.then(|| "it is the newest batch, or the last to load".to_owned()))
        };
        self.holdings.iter().filter(is_old).map(|holding| (holding, reason(holding))).collect()
    }

    /// With no silver, nothing has taken any batch.
    fn lacks_silver(&self) -> Option<String> {
        self.taken.is_empty().then(|| "no silver reads the table".to_owned())
    }

    fn removal(&self, layer: &'static str, batch: &str, kept: Option<String>) -> Removal {
        let (client, pipeline, batch_id) = (self.client.name.clone(), self.pipeline.name.clone(), batch.to_owned());
        Removal { client, pipeline, layer, batch_id, attempt: None, rows: None, objects: None, bytes: None, kept }
    }
}
