//! What happens around a load: the table gets what it is owed first, and its readers take what it is about to lose.

use super::{Engine, Feed, PipelineSummary, Step, Summary, archive, dbt, models};
use crate::{
    domain::{BatchId, Error, ErrorKind, Result},
    history::{Delivery, History},
    lake::{manifest::IngestManifest, notes::Pending},
    load::{Admission, Loaded, Loader, Offer},
    stage,
};

impl<'a> Engine<'a> {
    /// Brings the table up to date with all that ingest has, before a source is read. What loads is added to `summary`.
    pub fn prepare(
        self,
        feed: Feed<'a>,
        batch: Option<&BatchId>,
        steps: &[Step],
        summary: &mut Summary,
    ) -> Result<History> {
        let mut loader = feed.loader(batch, self.options.force, false)?;
        self.restore_owed(feed, &mut loader, summary)?;
        if feed.pipeline.source.cursor().is_some() && !self.options.sample {
            self.load_pending(feed, &mut loader, steps, summary)?;
        }
        Ok(loader.history)
    }

    pub fn load(
        self,
        feed: Feed<'a>,
        loader: &mut Loader<'_>,
        offer: Offer<'_>,
        steps: &[Step],
        summary: &mut Summary,
    ) -> Result<Loaded> {
        self.restore_owed(feed, loader, summary)?;
        let mut readers = Vec::new();
        if loader.policy.strategy.truncates() {
            if let Some(problem) = self.scope.model_problems(feed.client).into_iter().next() {
                return Err(problem.within("cannot tell which models read the table"));
            }
            readers = self.scope.readers(feed.client, feed.pipeline);
        }
        if steps.contains(&Step::Transform) && !readers.is_empty() {
            models::catch_up(self, &readers, summary);
            dbt::catch_up(self, feed, loader, &offer.stage.batch_id)?;
        }
        let loaded = loader.load(offer, Admission::Guarded(&feed.taken_by(&readers)?))?;
        feed.pipeline.source.cursor().iter().try_for_each(|source| source.acknowledge(loader.history.cursor()))?;
        self.restore_owed(feed, loader, summary)?;
        Ok(loaded)
    }

    /// Loads `delivery` again, from the stage that it has unless `stages_anew`.
    pub fn restore(
        self,
        feed: Feed<'a>,
        loader: &mut Loader<'_>,
        delivery: &Delivery,
        stages_anew: bool,
    ) -> Result<PipelineSummary> {
        let Feed { client, pipeline, .. } = feed;
        let feed = self.site.feed(client, pipeline)?;
        let (folder, ingest, stage) = archive::staged(feed, delivery, &loader.history, stages_anew)?;
        if loader.policy.strategy.truncates() {
            dbt::catch_up(self, feed, loader, delivery.batch())?;
        }
        let loaded = loader.load(Offer { folder, ingest: &ingest, stage: &stage }, Admission::Restored)?;
        let mut report = PipelineSummary::new(&client.name, &pipeline.name, delivery.batch(), &pipeline.table);
        report.count_load(&stage, &loaded);
        Ok(report)
    }

    pub fn restore_owed(self, feed: Feed<'a>, loader: &mut Loader<'_>, summary: &mut Summary) -> Result<()> {
        for delivery in Vec::from_iter(loader.history.owed().cloned()) {
            let batch = delivery.batch();
            let restored = match delivery.is_ingest_pruned {
                true => Err(Error::refused("its ingest was pruned")
                    .with_remedy("go on without those rows with `medalist replay`")),
                false => self.restore(feed, loader, &delivery, false),
            };
            let table = feed.pipeline.table.label();
            summary.pipelines.push(restored.map_err(|error| {
                let error = error.within(format_args!("{table} lacks batch {batch}, which cannot come back"));
                match error.kind() == ErrorKind::Refused && !delivery.is_ingest_pruned {
                    true => error.or_else_remedy("go on without those rows with `medalist replay --force`"),
                    false => error,
                }
            })?);
        }
        Ok(())
    }

    /// A source may no longer have what an earlier run extracted and never loaded, so that goes in first.
    fn load_pending(
        self,
        feed: Feed<'a>,
        loader: &mut Loader<'_>,
        steps: &[Step],
        summary: &mut Summary,
    ) -> Result<()> {
        for (batch, attempt) in feed.folder.note::<Pending>()?.deliveries {
            if loader.history.of_attempt(&attempt).is_some() {
                continue;
            }
            // Without a manifest it may still be running, or else it was killed and has no rows to lose.
            let Some(ingest) = feed.folder.ingested(&batch).manifest(&attempt)? else { continue };
            if ingest.position.as_ref().is_some_and(|position| loader.history.awaits(position)) {
                let within =
                    |error: Error| error.within(format_args!("batch {batch} was extracted and must load first"));
                self.load_extracted(feed, loader, &ingest, steps, summary).map_err(within)?;
            }
            if loader.history.of_attempt(&attempt).is_none() {
                feed.folder.change_note(|note: &mut Pending| note.deliveries.retain(|(_, other)| *other != attempt))?;
            }
        }
        Ok(())
    }

    fn load_extracted(
        self,
        Feed { client, pipeline, .. }: Feed<'a>,
        loader: &mut Loader<'_>,
        ingest: &IngestManifest,
        steps: &[Step],
        summary: &mut Summary,
    ) -> Result<()> {
        let (feed, batch) = (self.site.feed(client, pipeline)?, &ingest.batch_id);
        let stage = match stage::stage(feed.folder, ingest, self.site.run, &pipeline.stage) {
            // The cursor has not moved, so the source is asked for the same rows, which may have been mended.
            Err(refusal) if refusal.kind() == ErrorKind::Refused => return Ok(()),
            staged => staged?,
        };
        tracing::info!("batch {batch} was extracted and never loaded, so it loads first");
        let loaded = self.load(feed, loader, Offer { folder: feed.folder, ingest, stage: &stage }, steps, summary)?;
        let mut report = PipelineSummary::new(&client.name, &pipeline.name, batch, &pipeline.table);
        report.count_load(&stage, &loaded);
        summary.pipelines.push(report);
        Ok(())
    }
}
