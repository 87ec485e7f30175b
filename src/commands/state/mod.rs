//! Showing and resetting the positions of sources that remember one.

use jiff::Timestamp;
use serde::Serialize;

use crate::{
    domain::{Error, Result, Slug},
    engine::Job,
    history::{
        Mark,
        position::{Reset, SeenFile},
    },
    lake::PipelineFolder,
    load,
    project::{Client, Pipeline},
    source::Memory,
};

#[derive(Serialize)]
pub struct State {
    pub client: Slug,
    pub pipeline: Slug,
    /// The watermark's column. Without one, the source remembers files.
    pub column: Option<String>,
    /// Where the next batch starts, before any overlap.
    pub watermark: Option<Mark>,
    pub files: Vec<SeenFile>,
    pub last_batch: Option<String>,
    pub reset_at: Option<Timestamp>,
}

/// What `batch` starts from.
pub fn memory(
    job: &Job<'_>,
    client: &Client,
    pipeline: &Pipeline,
    folder: PipelineFolder<'_>,
    batch: &str,
) -> Result<Memory> {
    // A warehouse of its own, so that the embedded one is free again while the source is read.
    let job = job.afresh();
    let only = pipeline.source.watermark().map(|_| batch);
    let positions = job
        .in_session(client, |session| load::positions(session, folder, &pipeline.table, only))
        .map_err(|error| error.within("cannot read the source's position"))?;
    Ok(Memory { positions, reset: folder.note()?, replaces: pipeline.load.strategy.replaces() })
}

pub fn show(job: &Job<'_>) -> Result<Vec<State>> {
    let lakes = job.lakes()?;
    let state = |(client, pipeline): &(&Client, &Pipeline)| {
        let Memory { positions, reset, .. } = memory(job, client, pipeline, lakes.folder(client, pipeline), "")?;
        let watermark = pipeline.source.watermark();
        let chosen = || reset.to.or(watermark?.start);
        Ok(State {
            client: client.name.clone(),
            pipeline: pipeline.name.clone(),
            column: watermark.map(|watermark| watermark.column.clone()),
            watermark: positions.watermark(reset.epoch).map_or_else(chosen, |stretch| stretch.end.mark),
            files: positions.latest_files(reset.epoch).into_values().cloned().collect(),
            last_batch: positions.0.last().map(|(batch, _)| batch.clone()),
            reset_at: (reset.epoch > 0).then_some(reset.reset_at),
        })
    };
    job.pipelines.iter().filter(|(_, pipeline)| pipeline.source.remembers_position()).map(state).collect()
}

/// Makes the chosen pipeline's next batch start over, or start at `to`. No table changes.
pub fn reset(job: &Job<'_>, to: Option<Mark>) -> Result<()> {
    let chosen: Vec<_> = job.pipelines.iter().filter(|(_, pipeline)| pipeline.source.remembers_position()).collect();
    let (client, pipeline) = match chosen[..] {
        [one] => *one,
        [] => return Err(Error::config("no chosen pipeline has a `watermark` or `new_files_only`")),
        _ => return Err(Error::config("a reset takes one pipeline").with_remedy("pass --client and --pipeline")),
    };
    if to.is_some() && pipeline.source.watermark().is_none() {
        let error = Error::config(format!("pipeline {} remembers files, not a watermark", pipeline.name));
        return Err(error.with_remedy("leave out --to"));
    }
    let lakes = job.lakes()?;
    let folder = lakes.folder(client, pipeline);
    let Memory { positions, reset, .. } = memory(job, client, pipeline, folder, "")?;
    let epoch = positions.0.iter().map(|(_, position)| position.epoch).fold(reset.epoch, u64::max) + 1;
    folder.change_note(|reset| *reset = Reset { epoch, to, reset_at: Timestamp::now() })?;
    tracing::info!("the position of {} is reset; bronze keeps its rows, so those read again land again", pipeline.name);
    Ok(())
}
