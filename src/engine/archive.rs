//! Getting the rows of a delivery that has loaded before out of the lake again.

use jiff::Timestamp;

use super::{Feed, Site};
use crate::{
    domain::{Error, ErrorKind, Ident, Result, TableName, naming::bronze_type, sql, wording::count},
    history::{Delivery, History, Staged},
    lake::{
        PipelineFolder,
        manifest::{IngestManifest, StageManifest},
    },
    project::{Client, Pipeline},
    stage,
    target::{Session, StagedBatch, copy_whole, ops::ledger::Ledger},
    transform::{self, Archive},
};

/// The delivery's manifests, and the folder of its stage. That is the stage that it loaded from, if it is sound and
/// not `anew`, and otherwise a new one whose rows have the metadata that they had then.
pub fn staged<'a>(
    feed: Feed<'a>,
    delivery: &'a Delivery,
    history: &History,
    anew: bool,
) -> Result<(PipelineFolder<'a>, IngestManifest, StageManifest)> {
    let (folder, ingest, settings) = (feed.folder.of(delivery), feed.folder.ingest_of(delivery)?, feed.staging()?);
    let ingest = stage::erase::catch_up(folder, &ingest, &settings, ingest.rows_left_of(delivery))?;
    let is_thinned = |ingest: &IngestManifest| ingest.handling.rewrites > delivery.staged.handling.rewrites;
    let (batch, as_loaded) = (folder.staged(delivery.batch()), &delivery.staged);
    let sound = || {
        let Some(stage) = batch.manifest(&as_loaded.stage_attempt)? else { return Ok(None) };
        stage.all_parts().try_for_each(|part| batch.attempt(&stage.attempt).verify(&part.stored))?;
        let has_children = delivery.is_heirloom() || stage.has_children(settings.unnest.names());
        Ok::<_, Error>(Some(stage).filter(|stage| has_children && stage.content_digest == as_loaded.content_digest))
    };
    match (!anew && !is_thinned(&ingest)).then(sound) {
        Some(Ok(Some(stage))) => return Ok((folder, ingest, stage)),
        Some(Err(error)) if error.kind() != ErrorKind::Refused => return Err(error),
        _ => {}
    }
    let ingest = match is_thinned(&ingest) {
        true => ingest,
        false => stage::erase::clear(folder, &ingest, &settings, Some(ingest.rows_left_of(delivery)))?,
    };
    let run = feed.receipts().stage_run(delivery, history)?;
    let Staged { staged_at, rows_rejected, ref content_digest, ref stage_attempt, .. } = *as_loaded;
    let (rows, content_digest) =
        (ingest.rows_left_of(delivery), (!is_thinned(&ingest)).then_some(content_digest.as_str()));
    let loaded = stage::AsLoaded { stage_attempt, run: &run, staged_at, rows, rows_rejected, content_digest };
    let stage = stage::restage(folder, &ingest, loaded, &settings)?;
    if content_digest.is_some_and(|digest| digest != stage.content_digest) {
        tracing::warn!("today's config gives other rows than the {} that first loaded", count(as_loaded.rows, "row"));
    }
    Ok((folder, ingest, stage))
}

impl Site<'_> {
    /// For a build that no flag bears on.
    pub fn build_options(&self) -> transform::Options<'_> {
        transform::Options {
            run: self.run,
            full_refresh: false,
            force: false,
            is_replay: false,
            stores_nanoseconds: self.capabilities().stores_nanoseconds,
            dialect: self.capabilities().dialect,
            archive: self,
            histories: &self.histories,
        }
    }

    fn owner_of(&self, bronze: &TableName) -> Option<(&Client, &Pipeline)> {
        let mut all =
            self.project.clients.iter().flat_map(|client| client.pipelines.iter().map(move |it| (client, it)));
        all.find(|(_, pipeline)| pipeline.tables().contains(bronze))
    }
}

impl Archive for Site<'_> {
    fn recall(
        &self,
        session: &mut dyn Session,
        (bronze, history): (&TableName, &History),
        deliveries: &[&Delivery],
        into: &TableName,
    ) -> Result<u64> {
        let unowned = || Error::config(format!("no pipeline loads {}, so its ingest cannot be found", bronze.label()));
        let (client, pipeline) = self.owner_of(bronze).ok_or_else(unowned)?;
        let feed = self.feed(client, pipeline)?;
        // A child's rows are staged with its parent's, by what the parent's own history says of them.
        let child = self.as_child(bronze).map(|(_, name)| name);
        let of_parent = child.as_ref().map(|_| Ledger::of(&pipeline.table).history(session)).transpose()?;
        let history = of_parent.as_ref().unwrap_or(history);
        let stages = deliveries.iter().map(|&delivery| {
            let child = child.as_ref().filter(|_| !delivery.is_heirloom());
            let delivery = child.and_then(|_| history.delivery(delivery.id)).unwrap_or(delivery);
            let within =
                |error: Error| error.within(format_args!("cannot take batch {} from the lake", delivery.batch()));
            let (folder, _, stage) = staged(feed, delivery, history, false).map_err(within)?;
            let lacking = || within(Error::refused(format!("today's config gives no rows of {}", bronze.label())));
            Ok((folder, child.map_or(Some(stage.clone()), |name| stage.of_child(name)).ok_or_else(lacking)?))
        });
        let stages: Vec<_> = stages.collect::<Result<_>>()?;
        let mut columns = Vec::from_iter(stages.iter().flat_map(|(_, stage)| stage.header()));
        columns.sort();
        columns.dedup();
        session.execute(&format!("DROP TABLE IF EXISTS {into}"))?;
        // A lasting table would take the future grants of OPS, and show what bronze's policies hide.
        let lifetime = if self.capabilities().has_policies { "TEMPORARY" } else { "TRANSIENT" };
        let typed = sql::list(columns.iter().map(|name| format!("{name} {}", bronze_type(name))));
        session.execute(&format!("CREATE {lifetime} TABLE {into} ({typed})"))?;
        for (folder, manifest) in &stages {
            let batch = StagedBatch { attempt: folder.staged(&manifest.batch_id).attempt(&manifest.attempt), manifest };
            session.prepare_copy(&batch)?;
            copy_whole(session, into, &batch)?;
            session.finish_copy();
        }
        Ok(stages.iter().map(|(_, stage)| stage.rows.staged).sum())
    }

    fn as_child(&self, bronze: &TableName) -> Option<(&TableName, Ident)> {
        let (_, pipeline) = self.owner_of(bronze)?;
        Some((&pipeline.table, pipeline.children().into_iter().find(|child| child.table == *bronze)?.name))
    }

    fn erases_only_by_key(&self, bronze: &TableName) -> Result<bool> {
        let Some((client, pipeline)) = self.owner_of(bronze) else { return Ok(false) };
        Ok(self.feed(client, pipeline)?.staging()?.erases_only_by_key())
    }

    fn window_end(&self, bronze: &TableName, batch: &str) -> Option<Timestamp> {
        Some(self.owner_of(bronze)?.1.schedule.window_of_loaded(batch)?.end)
    }
}
