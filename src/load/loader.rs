//! Making commits: deciding against the history as it was read, and deciding again if the table has moved on.

use super::{Drift, OnDrift, Piping, drift};
use crate::{
    domain::{BatchId, Error, Result, RunId, Slug, TableName, child::Child},
    history::{Change, Commit, Contents, History, Landing, Plan, Policy, Verdict},
    lake::{
        PipelineFolder, Receipts,
        manifest::{IngestManifest, StageManifest},
    },
    target::{StagedBatch, Target, Write},
};

/// A lost race means that another writer won, so only one that never rests uses these up.
const MOST_LOST_RACES: usize = 50;

/// Writes one bronze table.
pub struct Loader<'a> {
    pub target: Box<dyn Target + 'a>,
    pub table: &'a TableName,
    /// The tables that `unnest` makes, each after its parents.
    pub children: Vec<Child>,
    /// A rehearsal has none.
    pub receipts: Option<Receipts<'a>>,
    pub run: &'a RunId,
    pub policy: Policy,
    pub on_drift: OnDrift,
    /// A migration can make the table and add its columns.
    pub has_migrations: bool,
    pub allows_typed_columns: bool,
    /// As it was last read, with this loader's own commits since.
    pub history: History,
    pub piping: Piping<'a>,
}

/// A staged delivery.
#[derive(Clone, Copy)]
pub struct Offer<'a> {
    /// The one that it was staged to.
    pub folder: PipelineFolder<'a>,
    pub ingest: &'a IngestManifest,
    pub stage: &'a StageManifest,
}

#[derive(Clone, Copy)]
pub enum Admission<'a> {
    /// It passes the guards. These are the table's readers, each with the last load that it has taken.
    Guarded(&'a [(String, u64)]),
    /// It has passed them before.
    Restored,
    /// It is what an erasure has left of a delivery.
    Thinned,
}

#[derive(Default)]
pub struct Loaded {
    pub rows_loaded: u64,
    pub rows_deleted: u64,
    /// Why bronze did not get its rows, if it did not.
    pub passed_over: Option<&'static str>,
    pub drift: Drift,
    /// Its rows wait in the inbox.
    pub is_piped: bool,
}

impl Loader<'_> {
    pub fn load(&mut self, offer: Offer<'_>, admission: Admission<'_>) -> Result<Loaded> {
        if !offer.stage.is_counted() {
            return Err(Error::other("the rows of a peeked batch were not counted before its load")
                .with_remedy("this is a fault in medalist: please report it"));
        }
        let attempt = offer.folder.staged(&offer.stage.batch_id).attempt(&offer.stage.attempt);
        let (rows, mut staged) = (StagedBatch { attempt, manifest: offer.stage }, offer.stage.offer(offer.ingest));
        // As it was first seen: a later try finds the columns already added.
        let existing = self.target.describe()?;
        let (drift, children) = (Drift::between(existing.as_ref(), offer.stage), self.shares_of_children(offer.stage)?);
        let of_children = children.iter().map(|it| (&it.table, it.existing.as_ref(), &it.manifest, &it.drift));
        let tables =
            Vec::from_iter([(self.table, existing.as_ref(), offer.stage, &drift)].into_iter().chain(of_children));
        if !self.allows_typed_columns && matches!(admission, Admission::Guarded(_)) {
            for (table, existing, manifest, _) in tables.iter().filter(|(_, _, it, _)| it.rows.staged > 0) {
                existing.iter().try_for_each(|existing| drift::refuse_typed_columns(table, existing, manifest))?;
            }
        }
        (staged.new_columns, staged.vanished_columns) = drift.names();
        let is_pipe_fit = matches!(admission, Admission::Guarded(_)) && offer.stage.peeked.is_none();
        let (pipe_wait, mut is_handed_over) = (self.piping.wait.filter(|_| is_pipe_fit), false);
        let loaded = self.until_settled(|loader| {
            let contents = loader.contents(loader.history.concern(&staged, &loader.policy))?;
            let (history, policy) = (&loader.history, &loader.policy);
            let verdict = match admission {
                Admission::Guarded(readers) => history.admit(staged.clone(), policy, &contents, readers),
                Admission::Restored => history.restore(staged.clone(), policy, &contents),
                Admission::Thinned => history.thinning(staged.clone(), policy, &contents),
            };
            let plan = match verdict {
                Ok(Verdict::Commit(plan)) => plan,
                _ if loader.has_moved_on()? => return Ok(None),
                Ok(Verdict::Unneeded(why)) => return Ok(Some(Loaded { passed_over: Some(why), ..Loaded::default() })),
                Err(refusal) => return Err(refusal),
            };
            let piped = pipe_wait.and_then(|wait| Some((loader.history.as_piped(&plan)?, wait)));
            if piped.is_none() && loader.is_asleep() {
                return loader.wake().map(|()| None);
            }
            for (table, existing, _, drift) in tables.iter().filter(|_| loader.on_drift == OnDrift::Fail) {
                if let Some(refusal) = drift.refusal(table, *existing, loader.has_migrations) {
                    drift.log(table);
                    return Err(refusal);
                }
            }
            // Columns cannot be rolled back, so they are added only once the batch is admitted.
            loader.target.evolve(&drift.needed)?;
            children.iter().try_for_each(|child| loader.target.evolve_child(&child.table, &child.drift.needed))?;
            let Some(Change::Load(load)) = plan.changes.last().cloned() else { return Ok(Some(Loaded::default())) };
            let rows = (load.landing == Landing::Bronze).then_some(&rows);
            let passed_over = match load.landing {
                Landing::Bronze => None,
                Landing::Aside => Some("bronze keeps a later batch"),
                Landing::Nowhere => Some("already loaded"),
            };
            let (rows_loaded, rows_deleted, drift) = (load.rows_loaded(), load.rows_deleted, drift.clone());
            let is_piped = piped.is_some();
            let has_committed = match piped {
                Some((change, wait)) => {
                    if let Some(rows) = rows.filter(|_| rows_loaded > 0 && !is_handed_over) {
                        loader.hand_over(rows, wait)?;
                        is_handed_over = true;
                    }
                    loader.try_commit_in_lake(change, offer.folder.pipeline)?
                }
                None => loader.try_commit(Vec::new(), plan, offer.folder.pipeline, rows)?,
            };
            Ok(has_committed.then_some(Loaded { rows_loaded, rows_deleted, passed_over, drift, is_piped }))
        })?;
        if !matches!(admission, Admission::Thinned) {
            loaded.drift.log(self.table);
            children.iter().filter(|_| loaded.rows_loaded > 0).for_each(|child| child.drift.log(&child.table));
        }
        if matches!(admission, Admission::Guarded(_)) {
            self.warn_of_unfilled_children();
        }
        Ok(loaded)
    }

    /// Commits what `decide` makes of the history and of the table's rows, or of those of `only`.
    pub fn commit(
        &mut self,
        pipeline: &Slug,
        only: Option<&BatchId>,
        decide: impl Fn(&History, &Contents) -> Result<Plan>,
    ) -> Result<()> {
        self.until_settled(|loader| {
            loader.wake()?;
            let contents = loader.contents(only)?;
            let plan = decide(&loader.history, &contents)?;
            Ok(loader.try_commit(Vec::new(), plan, pipeline, None)?.then_some(()))
        })
    }

    /// Commits a change that touches no row.
    pub fn record(&mut self, pipeline: &Slug, change: impl Fn(&History) -> Change) -> Result<()> {
        self.until_settled(|loader| {
            loader.wake()?;
            let plan = Plan { changes: vec![change(&loader.history)], ..Plan::default() };
            Ok(loader.try_commit(Vec::new(), plan, pipeline, None)?.then_some(()))
        })
    }

    /// Rows that seem lost may only be hidden. DELETE would miss them, and loading them again would double them.
    pub(super) fn contents(&mut self, only: Option<&BatchId>) -> Result<Contents> {
        if self.is_asleep() {
            return Ok(self.history.expected_contents());
        }
        let contents = self.target.contents(only)?;
        if self.history.misses_rows(&contents, only) {
            self.target.require_clear_sight()?;
        }
        Ok(contents)
    }

    /// Calls `attempt` until it gives a value.
    pub(super) fn until_settled<T>(&mut self, mut attempt: impl FnMut(&mut Self) -> Result<Option<T>>) -> Result<T> {
        for _ in 0..MOST_LOST_RACES {
            if let Some(value) = attempt(self)? {
                return Ok(value);
            }
        }
        Err(Error::transient(format!("other writers keep changing {}", self.table.label())).without_retry())
    }

    /// Commits `recorded`, and then `plan` as the next commits. After a lost race it gives false, with the history
    /// read again, or with the loader asleep if the winner was a piped load.
    pub(super) fn try_commit(
        &mut self,
        mut commits: Vec<Commit>,
        plan: Plan,
        pipeline: &Slug,
        rows: Option<&StagedBatch<'_>>,
    ) -> Result<bool> {
        let (head, has_recorded) = (self.history.head(), !commits.is_empty());
        let recorded = commits.len();
        let next = commits.last().map_or(head, |commit| commit.seq) + 1;
        commits.extend((next..).zip(plan.changes).map(|(seq, change)| Commit::new(seq, pipeline, self.run, change)));
        let children = &self.existing_children()?;
        if !self.reserve(&commits[..recorded], &commits[recorded..])? {
            return Ok(false);
        }
        if !self.target.commit(&Write { commits: &commits, removal: &plan.removal, rows, piped: &[], children })? {
            return self.has_moved_on().map(|_| false);
        }
        self.history.extend(commits);
        // Reconciling writes whichever receipts are missing by itself.
        if let Some(receipts) = self.receipts.filter(|_| !has_recorded) {
            receipts.write_after(head, &self.history).map_err(|error| {
                error.within("the load committed, but its receipt was not written").with_remedy("run the load again")
            })?;
        }
        Ok(true)
    }

    pub(super) fn has_moved_on(&mut self) -> Result<bool> {
        let head = self.history.head();
        if self.is_asleep() {
            self.read_again()?;
        } else {
            self.history = self.target.history()?;
        }
        if self.history.head() < head {
            let error = Error::transient(format!("the ledger of {} has just lost commits", self.table.label()));
            return Err(error.with_remedy("run the same command again").without_retry());
        }
        Ok(self.history.head() > head)
    }
}
