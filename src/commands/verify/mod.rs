//! Proving, long after the loads, that ingest, the stage and bronze still agree. It changes nothing.

pub(super) mod bronze;
mod children;
mod files;

use serde::Serialize;

use self::bronze::{Survey, Tally};
use super::{Range, ShellLine};
use crate::{
    domain::{
        BatchId, Error, Ident, Reason, Result, Slug, TableName,
        wording::{count, thousands},
    },
    engine::{Feed, Need, Next, Scope, Site, Summary, place, side_by_side},
    history::{Batch, History},
    lake::Search,
    runtime::shutdown,
    stage,
};

/// What was looked at in one pipeline.
#[derive(Serialize)]
pub struct Proof {
    pub client: Slug,
    pub pipeline: Slug,
    pub batches: u64,
    /// Ingest objects and staged parts whose size and checksum are their manifest's.
    pub files: u64,
    /// Bronze rows whose values give the digest that was staged.
    pub rows: u64,
    pub differences: Vec<Difference>,
}

#[derive(Serialize)]
pub struct Difference {
    pub batch_id: String,
    pub layer: &'static str,
    pub problem: String,
    pub repair: String,
}

/// Which batches to look at, and how to spell a repair.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub range: &'a Range,
    pub batch: Option<&'a BatchId>,
    pub shell_line: ShellLine<'a>,
}

pub fn verify(scope: &Scope<'_>, site: &Site<'_>, request: Request<'_>, summary: &mut Summary) -> Result<Vec<Proof>> {
    site.sql.lakehouse().into_iter().for_each(|lakehouse| lakehouse.distrust_copies());
    let (mut tasks, mut proofs) = (Vec::new(), Vec::new());
    for &(client, pipeline) in &scope.pipelines {
        let (feed, client, pipeline) = (site.feed(client, pipeline)?, client.name.clone(), pipeline.name.clone());
        let proof = Proof { client, pipeline, batches: 0, files: 0, rows: 0, differences: Vec::new() };
        tasks.push(feed.task(vec![Need::Session], move || Next::Done(Verifier { feed, request, proof }.run())));
    }
    for ((client, pipeline), outcome) in scope.pipelines.iter().zip(side_by_side(site, tasks.into_iter())?) {
        let place = place(client, pipeline);
        match outcome {
            Ok(proof) => {
                for Difference { batch_id, problem, repair, .. } in &proof.differences {
                    let place = if batch_id.is_empty() { place.clone() } else { place.clone().and("batch", batch_id) };
                    summary.fail(Error::refused(problem).of(place).with_remedy(repair));
                }
                proofs.push(proof);
            }
            Err(error) => summary.fail(error.of(place)),
        }
    }
    if summary.errors.is_empty() && proofs.iter().all(|proof| proof.batches == 0) {
        return Err(Error::no_data("no batch that was asked for has loaded, so nothing is proven")
            .with_remedy("check --env and the range"));
    }
    Ok(proofs)
}

struct Verifier<'a> {
    feed: Feed<'a>,
    request: Request<'a>,
    proof: Proof,
}

impl Verifier<'_> {
    fn run(mut self) -> Result<Proof> {
        shutdown::check()?;
        let (feed, Request { range, batch, .. }) = (self.feed, self.request);
        let (table, is_whole) = (&feed.pipeline.table, range.is_open() && batch.is_none());
        let is_in_range = range.chooser(&feed.pipeline.schedule, batch)?;
        let is_chosen = |batch: &Batch<'_>| is_in_range(batch.id().as_str(), batch.order());
        let search = feed.search()?;
        feed.take_in()?;
        let (mut history, found, children) = steady_view(feed, |history| {
            (!is_whole).then(|| history.batches().into_iter().filter(is_chosen).map(|it| it.id().to_string()).collect())
        })?;
        self.check_receipts(&search, &history, &is_in_range)?;

        self.check_cursor(&history)?;
        self.check_erasures(&history)?;
        history.heirlooms().filter(|_| is_whole).try_for_each(|heirloom| self.check_ingest(heirloom))?;

        let (head, mut target) = (history.head(), feed.target(None)?);
        let unrecorded = match search.unrecorded(&history, feed.site.run, &mut || target.contents(None)) {
            Err(error) if error.is(Reason::Damaged) => {
                self.differs("", "ingest", error.message(), error.remedy().unwrap_or_default());
                Vec::new()
            }
            unrecorded => unrecorded?,
        };
        for load in unrecorded.iter().filter_map(|commit| commit.load()).map(|load| &load.staged) {
            if is_in_range(load.batch.as_str(), load.batch_order) {
                let problem =
                    format!("ingest has a receipt for {}, but the ledger has no such load", count(load.rows, "row"));
                self.differs(load.batch.as_str(), "bronze", problem, self.command("replay", None));
            }
        }
        if unrecorded.is_empty() {
            self.check_children(&history, &children, &is_chosen, is_whole)?;
        }
        let family = feed.pipeline.children();
        let chosen = Vec::from_iter(history.batches().into_iter().filter(is_chosen).map(|it| it.id().to_string()));
        let unpublished = target.unpublished(family.iter().map(|child| &child.table).collect())?;
        for batch in unpublished.into_iter().filter(|batch| is_whole || chosen.contains(batch)) {
            let problem = "Hive does not show the batch as it was committed".to_owned();
            self.differs(&batch, "bronze", problem, self.command("replay", None));
        }
        history.extend(unrecorded);
        let batches = history.batches();
        for batch in batches.iter().filter(|batch| is_chosen(batch) && batch.loaded() <= head) {
            self.check_batch(batch, &history, &found)?;
        }
        let withdrawn = found.batches().filter(|(name, _)| batches.iter().all(|batch| batch.id().as_str() != *name));
        let strays = found.foreign().iter().chain(withdrawn.map(|(name, tally)| (name, &tally.rows)));
        for (batch, rows) in strays.filter(|_| is_whole) {
            let problem = format!("{} has {} that no load put there", table.label(), count(*rows, "row"));
            let repair = format!("if they are another loader's, take them over: {}", self.command("adopt", None));
            self.differs(batch, "bronze", problem, repair);
        }
        Ok(self.proof)
    }

    fn check_receipts(
        &mut self,
        search: &Search<'_>,
        history: &History,
        is_in_range: &dyn Fn(&str, jiff::Timestamp) -> bool,
    ) -> Result<()> {
        let (receipts, replay) = (self.feed.receipts(), self.command("replay", None));
        let mut flaws = Vec::new();
        for delivery in history.standing().filter(|it| is_in_range(it.batch().as_str(), it.staged.batch_order)) {
            flaws.extend(receipts.flaw_of_copy(delivery)?.map(|problem| (delivery.batch().to_string(), problem)));
        }
        // Listed again, since a commit of the last moments may not have had its receipt the first time.
        let in_log = if search.has_receipts() { receipts.flaws(history)? } else { Vec::new() };
        for (span, problem) in in_log {
            let load = history.loads().find(|(commit, _)| span.contains(&commit.seq));
            let batch = load.map(|(_, load)| load.staged.batch.to_string()).unwrap_or_default();
            if flaws.iter().all(|(other, _)| *other != batch) {
                flaws.push((batch, problem));
            }
        }
        flaws.into_iter().for_each(|(batch, problem)| self.differs(&batch, "ingest", problem, replay.clone()));
        Ok(())
    }

    fn check_erasures(&mut self, history: &History) -> Result<()> {
        let feed = self.feed;
        feed.folder.require_rules(history.revision())?;
        let (erasures, names) = (feed.folder.rules()?.erasures, feed.names());
        for erasure in erasures.iter().filter(|it| !it.is_finished && it.sought_in(&feed.client.name, &names).is_some())
        {
            let problem = format!("the erasure that began at {:.0} has not finished", erasure.at);
            self.differs("", "ingest", problem, "run that `medalist erase` again".to_owned());
        }
        for batch in stage::erase::batches_with_erased_rows(feed.folder, history, &feed.staging()?)? {
            let problem = "an extract that has not loaded may have rows that `erase` keeps out".to_owned();
            let run = self.command("run", Some(batch.as_str()));
            self.differs(
                batch.as_str(),
                "ingest",
                problem,
                format!("run `medalist erase` again, or mend the batch and run: {run}"),
            );
        }
        Ok(())
    }

    fn check_batch(&mut self, batch: &Batch<'_>, history: &History, found: &Survey) -> Result<()> {
        self.proof.batches += 1;
        let mut staged = Some(Vec::new());
        for delivery in batch.deliveries.iter().filter(|delivery| !delivery.is_repeat) {
            self.check_ingest(delivery)?;
            let columns = self.check_stage(delivery)?.map(|manifest| manifest.header());
            staged = staged.zip(columns).map(|(so_far, columns)| [so_far, columns].concat());
        }
        self.check_bronze(batch, (&self.feed.pipeline.table, history), found, staged.as_deref())
    }

    fn check_bronze(
        &mut self,
        batch: &Batch<'_>,
        (table, history): (&TableName, &History),
        found: &Survey,
        staged: Option<&[Ident]>,
    ) -> Result<()> {
        let (feed, id) = (self.feed, batch.id().as_str());
        let (mut tally, mut is_proven) = (found.tally(id), true);
        if tally.rows == batch.rows_due() && !tally.agrees_with(batch) {
            let again = feed
                .site
                .in_session(feed.client, |session| found.allowing_for_ddl(session, (table, history), batch, staged))?;
            (tally, is_proven) = again.unwrap_or((tally, true));
        }
        let can_come_back = batch.deliveries.iter().all(|delivery| delivery.can_come_back());
        let repair = match tally.rows > batch.rows_due() && batch.deliveries.iter().any(|it| it.adopted().is_some()) {
            true => self.command("adopt", None),
            false => self.command(if can_come_back { "replay" } else { "run" }, Some(id)),
        };
        match (tally.agrees_with(batch), is_proven) {
            (false, _) => self.differs(id, "bronze", describe(&tally, batch, &table.label()), repair),
            (true, true) => self.proof.rows += tally.rows,
            (true, false) => tracing::warn!(
                "{} has a column that is not VARCHAR, so batch {id} is checked by its stored hashes, not its values",
                table.label()
            ),
        }
        Ok(())
    }

    fn differs(&mut self, batch: &str, layer: &'static str, problem: String, repair: String) {
        self.proof.differences.push(Difference { batch_id: batch.to_owned(), layer, problem, repair });
    }

    fn command(&self, command: &str, batch: Option<&str>) -> String {
        let (client, pipeline) = (self.feed.client.name.as_str(), self.feed.pipeline.name.as_str());
        let mut words = vec![command, "--client", client, "--pipeline", pipeline];
        words.extend(batch.into_iter().flat_map(|batch| ["--batch-id", batch]));
        (self.request.shell_line)(&words)
    }
}

/// The ledger, and the rows as they were at that ledger. A load that commits in between is no difference.
fn steady_view(
    feed: Feed<'_>,
    batches_of: impl Fn(&History) -> Option<Vec<String>>,
) -> Result<(History, Survey, Vec<children::Seen>)> {
    const TRIES: usize = 3;
    let (table, mut target) = (&feed.pipeline.table, feed.target(None)?);
    let mut history = target.history()?;
    for _ in 0..TRIES {
        let batches = batches_of(&history);
        let only: Option<Vec<&str>> = batches.as_ref().map(|batches| batches.iter().map(String::as_str).collect());
        let found =
            feed.site.in_session(feed.client, |session| bronze::survey(session, table, &history, only.as_deref()))?;
        let children = children::survey(feed, &history, only.as_deref())?;
        let after = target.history()?;
        if after.head() == history.head() {
            return Ok((history, found, children));
        }
        history = after;
    }
    Err(Error::transient("the table is being loaded faster than it can be read")
        .with_remedy("verify fewer batches at once"))
}

fn describe(tally: &Tally, batch: &Batch<'_>, table: &str) -> String {
    if tally.rows != batch.rows_due() {
        format!("{table} has {} of it, and {} were loaded", count(tally.rows, "row"), thousands(batch.rows_due()))
    } else if tally.changed > 0 {
        format!("in {table}, the values of {} no longer give their RECORD_HASH", count(tally.changed, "row"))
    } else {
        format!("{table} has as many rows as were loaded, but not the same ones")
    }
}
