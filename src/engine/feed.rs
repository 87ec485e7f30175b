//! One pipeline's place in an environment: its folder in the lakes, and its table.

use super::{Claim, Need, Next, Site, Step, Task};
use crate::{
    domain::{BatchId, Error, ErrorKind, Result, Schema, Slug, TableName},
    history::{Commit, Contents, History, Policy},
    lake::{
        PipelineFolder, Receipts, Search,
        manifest::{IngestManifest, StageManifest},
    },
    load::{self, Loader, Occasion, Piping},
    project::{Client, Pipeline},
    source, stage,
    target::{
        Foresight, SqlTarget, Target,
        ops::{builds::BuildLog, ledger::Ledger},
    },
};

#[derive(Clone, Copy)]
pub struct Feed<'a> {
    pub site: &'a Site<'a>,
    pub client: &'a Client,
    pub pipeline: &'a Pipeline,
    pub folder: PipelineFolder<'a>,
}

impl<'a> Feed<'a> {
    /// Its log lines name the client and the pipeline.
    pub fn task<T>(self, needs: Vec<Need>, work: impl FnOnce() -> Next<'a, T> + Send + 'a) -> Task<'a, T> {
        let (client, pipeline) = (&self.client.name, &self.pipeline.name);
        let span = tracing::info_span!(parent: &self.site.span, "pipeline", %client, %pipeline);
        Task::new(Claim::of(self.client, needs), span, |_| work())
    }

    /// Its own name, and then its earlier ones.
    pub fn names(self) -> Vec<&'a Slug> {
        [&self.pipeline.name].into_iter().chain(&self.pipeline.renamed_from).collect()
    }

    /// Under the client's rules as they are now.
    pub fn staging(self) -> Result<stage::Settings> {
        let settings = self.pipeline.stage.clone().on_cores(self.site.budget.cores);
        Ok(settings.under(self.folder.rules()?, &self.client.name, &self.names()))
    }

    /// Stages an extract that has not loaded, in the `folder` that has it. Erasures may change `ingest` first, even if it fails.
    pub fn stage(self, folder: PipelineFolder<'_>, ingest: &mut IngestManifest) -> Result<StageManifest> {
        let settings = self.staging()?;
        *ingest = stage::erase::clear(folder, ingest, &settings, None)?;
        let staged = stage::stage(folder, ingest, self.site.run, &settings);
        if staged.as_ref().is_err_and(|error| error.kind() == ErrorKind::Refused) {
            // Another batch's load may have taken this one off the note before it had a file.
            stage::erase::note_extract(folder, &ingest.batch_id, &settings)?;
        }
        staged
    }

    /// The ledger's commits, and those that only ingest has. It changes nothing.
    pub fn whole_history(self) -> Result<History> {
        let (search, mut target) = (self.search()?, self.target(None)?);
        let mut history = target.history()?;
        history.extend(search.unrecorded(&history, self.site.run, &mut || target.contents(None))?);
        Ok(history)
    }

    /// Refuses a table that models must not be built from until it has caught up. It changes nothing.
    pub fn admit_readers(self) -> Result<()> {
        let (search, mut target) = (self.search()?, self.target_foreseeing(None, Some(Foresight::Emptiness))?);
        let (mut history, children) = (target.history()?, self.pipeline.children());
        loop {
            // A table that seems gone may only be hidden from the role, which its readers find out.
            let is_empty = history.holds_rows() && target.describe()?.is_some() && target.is_empty()?;
            let mut recorded = search.unrecorded(&history, self.site.run, &mut || target.contents(None))?;
            // The table has just been woken, so these came meanwhile, and are for the next command.
            recorded.retain(|commit| !(self.is_piped() && commit.is_piped()));
            let mut verdict = history.admit_readers(&recorded, is_empty, &self.pipeline.table.label());
            if verdict.is_ok() && (children.is_empty() || target.describe()?.is_some()) {
                let lost = load::lost_children(&mut *target, (&self.pipeline.table, &children), &history)?;
                verdict = lost.iter().try_for_each(|child| history.admit_readers(&[], true, &child.table.label()));
            }
            let Err(refusal) = verdict else { return Ok(()) };
            // Another run may have committed since the ledger was read.
            if std::mem::replace(&mut history, target.history()?).head() == history.head() {
                return target.require_clear_sight().and(Err(refusal));
            }
        }
    }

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
    pub fn target(self, batch: Option<&BatchId>) -> Result<Box<dyn Target + 'a>> {
        self.target_foreseeing(batch, None)
    }

    fn target_foreseeing(self, batch: Option<&BatchId>, foresight: Option<Foresight>) -> Result<Box<dyn Target + 'a>> {
        if let Some(lakehouse) = self.site.sql.lakehouse() {
            return Ok(lakehouse.target(&self.pipeline.table));
        }
        let mut login = self.client.login(self.site.run)?;
        (login.tag.pipeline, login.tag.batch) = (Some(self.pipeline.name.to_string()), batch.map(ToString::to_string));
        let target = SqlTarget::new(&*self.site.sql, login, &self.pipeline.table, &self.site.histories);
        Ok(Box::new(target.sparing(self.is_piped()).foreseeing(foresight)))
    }

    /// A loader whose ledger agrees with ingest.
    pub fn loader(self, batch: Option<&BatchId>, force: bool, is_replay: bool) -> Result<Loader<'a>> {
        let mut loader = self.unreconciled_loader(self.foresight(batch), batch, force)?;
        loader.reconcile(&self.pipeline.renamed_from, self.occasion(is_replay))?;
        Ok(loader)
    }

    /// The same, for a command that takes `steps`. Unless those read bronze, a piped table's ledger may stay behind.
    pub fn loader_for(self, steps: &[Step], batch: &BatchId, force: bool) -> Result<Loader<'a>> {
        self.reconciled_for(steps, self.unreconciled_loader(self.foresight(Some(batch)), Some(batch), force)?)
    }

    /// The same, before the source is read.
    pub fn early_loader(self, steps: &[Step], batch: Option<&BatchId>, force: bool) -> Result<Loader<'a>> {
        self.reconciled_for(steps, self.unreconciled_loader(Some(Foresight::Emptiness), batch, force)?)
    }

    fn reconciled_for(self, steps: &[Step], mut loader: Loader<'a>) -> Result<Loader<'a>> {
        let (names, occasion) = (&self.pipeline.renamed_from, self.occasion(false));
        steps.first().map(|_| self.check_pipe()).transpose()?;
        match self.is_piped() && !steps.iter().any(Step::needs_models) {
            true => loader.reconcile_asleep(names, occasion)?,
            false => loader.reconcile(names, occasion)?,
        }
        Ok(loader)
    }

    fn foresight(self, batch: Option<&BatchId>) -> Option<Foresight> {
        batch.map(|batch| Foresight::Contents((!self.pipeline.load.strategy.truncates()).then(|| batch.clone())))
    }

    fn occasion(self, is_replay: bool) -> Occasion {
        Occasion { is_replay, may_have_samples: self.site.capabilities().is_disposable }
    }

    pub(super) fn unreconciled_loader(
        mut self,
        foresight: Option<Foresight>,
        batch: Option<&BatchId>,
        force: bool,
    ) -> Result<Loader<'a>> {
        let (table, settings) = (&self.pipeline.table, &self.pipeline.load);
        if self.is_piped() {
            // Its manifests say what waits in the inbox. `extract` need not have its settings.
            self.folder.stage = self.site.stage().unwrap_or(self.folder.stage);
        }
        Ok(Loader {
            target: self.target_foreseeing(batch, foresight)?,
            table,
            children: self.pipeline.children(),
            receipts: Some(self.receipts()),
            run: self.site.run,
            policy: Policy { force, shows_every_batch: self.client.dbt.is_some(), ..settings.policy(table) },
            on_drift: settings.schema_drift,
            has_migrations: self.site.capabilities().has_migrations,
            allows_typed_columns: settings.allow_typed_columns,
            history: History::default(),
            piping: Piping::waiting_for(self.site.pipe_wait(self.pipeline)),
        })
    }

    /// For a table with no history. Loads that neither a pipeline nor the ledger accounts for may be its own, under
    /// an earlier name.
    pub fn refuse_orphans(self) -> Result<()> {
        let names = || self.client.pipelines.iter().flat_map(|it| it.renamed_from.iter().chain([&it.name]));
        for orphan in self.folder.loaded_by_version_1(|name| names().any(|known| known == name))? {
            if !self.site.in_session(self.client, |session| Ledger::of(&self.pipeline.table).knows(session, &orphan))? {
                let message = format!("ingest has loads of pipeline `{orphan}`, which config and the warehouse lack");
                return Err(Error::config(message).with_remedy(format!(
                    "if this is that pipeline under a new name, add `renamed_from: {orphan}`; otherwise pass --force once"
                )));
            }
        }
        Ok(())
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
                let seq = if exists { BuildLog::of(reader).through(session, &self.pipeline.tables())? } else { 0 };
                Ok((if reader.database == self.client.database { reader.label() } else { reader.full_label() }, seq))
            };
            readers.iter().map(through).collect()
        })
    }
}
