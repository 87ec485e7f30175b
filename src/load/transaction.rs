//! One try at a load: the DDL, then the transaction.

use std::cell::{Cell, OnceCell};

use jiff::Timestamp;

use super::{Drift, Loaded, Request, Strategy, counts, drift, found::Found, guards, position, settings::OnDrift};
use crate::{
    domain::{Error, Ident, Result, naming::BATCH_ID},
    target::{
        Session, StagedBatch,
        ops::{
            self, Lock,
            loads::{Ledger, Load},
        },
    },
};

/// What stays the same from one try to the next.
pub struct Loader<'a> {
    request: &'a Request<'a>,
    batch: StagedBatch<'a>,
    id: String,
    may_have_committed: Cell<bool>,
    /// As the first try saw it: a later one finds the columns already added.
    drift: OnceCell<Drift>,
}

impl<'a> Loader<'a> {
    pub fn new(request: &'a Request<'a>, batch: StagedBatch<'a>) -> Self {
        Self {
            request,
            batch,
            id: uuid::Uuid::now_v7().to_string(),
            may_have_committed: Cell::new(false),
            drift: OnceCell::new(),
        }
    }

    pub fn run(&self, session: &mut dyn Session) -> Result<Loaded> {
        let lock = Lock::of(self.request.table);
        session.prepare_copy(&self.batch)?;
        let drift = self.fit_table(session, &lock)?;
        let drift = self.drift.get_or_init(|| drift).clone();
        let entry = lock.transaction(session, |session| self.write(session, &drift))?;
        drift.log(self.request.table);
        Ok(Loaded { entry, drift })
    }

    /// Sends all the DDL, which on Snowflake would commit an open transaction.
    fn fit_table(&self, session: &mut dyn Session, lock: &Lock) -> Result<Drift> {
        let (table, manifest) = (self.request.table, self.batch.manifest);
        let mut existing = ops::prepare(session, &[Ledger::of(table).table(), lock.table()], &[table])?.remove(table);
        if existing.as_ref().is_some_and(|relation| relation.is_view) {
            let error = Error::config(format!("{} is a view", table.label()));
            return Err(error.with_remedy("drop it, or give the pipeline another `table`"));
        }
        let drift = Drift::between(existing.as_ref(), manifest);
        if self.request.settings.schema_drift == OnDrift::Fail
            && let Some(refusal) = drift.refusal(table)
        {
            drift.log(table);
            return Err(refusal);
        }
        if existing.is_none()
            && let Some(create) = drift.ddl(&table.to_string())
        {
            session.execute(&create)?;
            // Another batch's first load may have made the table just now, with other columns.
            existing = session.relation(table)?;
        }
        let drift = Drift::between(existing.as_ref(), manifest);
        if let Some(alter) = drift.ddl(&table.to_string()) {
            // Columns cannot be rolled back, so a batch that is going to be refused adds none.
            if !drift.added.contains(&Ident::exact(BATCH_ID)) {
                guards::admit(&Found::read(session, self.request)?, session, self.request, manifest)?;
            }
            session.execute(&alter)?;
        }
        if let Some(existing) = &existing {
            drift::warn_of_typed_columns(table, existing, manifest);
        }
        Ok(drift)
    }

    fn write(&self, session: &mut dyn Session, drift: &Drift) -> Result<Load> {
        let (request, manifest) = (self.request, self.batch.manifest);
        let (table, strategy) = (request.table, request.settings.strategy);
        if self.may_have_committed.get()
            && let Some(own) = Ledger::of(table).with_id(session, &self.id)?
        {
            tracing::info!("the COMMIT whose reply was lost did take effect");
            return Ok(own);
        }
        let deletes = match strategy {
            Strategy::Append => request.replay.is_some_and(|replay| replay.is_first),
            Strategy::BatchReplace => true,
            Strategy::TruncateInsert => false,
        };
        let found = if deletes { Found::delete_batch(session, request) } else { Found::read(session, request) }?;
        let previous = found.latest_load(request.batch.as_str());
        guards::admit(&found, session, request, manifest)?;
        guards::warn_of_going_back(&found, request, manifest);
        guards::warn_of_purged_rows(&found, request, manifest);
        let position = manifest.position.as_ref().map(|offered| position::advance(session, request, offered));
        let position = position.transpose()?;

        let (rows_deleted, rows_kept) = match strategy {
            Strategy::Append if !deletes => (0, found.rows()),
            Strategy::BatchReplace | Strategy::Append => (found.rows(), 0),
            Strategy::TruncateInsert => {
                session.execute(&format!("TRUNCATE TABLE {table}")).map(|_| (found.rows(), 0))?
            }
        };
        // The ledger alone is not believed: the rows must still be in the table.
        let already_there = rows_kept >= manifest.rows.staged
            && previous.is_some_and(|load| load.content_digest == manifest.content_digest);
        let rows_loaded = if already_there { 0 } else { self.copy(session)? };

        let entry = Load {
            number: found.next_number(),
            id: self.id.clone(),
            pipeline: request.folder.pipeline.to_string(),
            batch_id: request.batch.to_string(),
            batch_order: manifest.batch_order,
            strategy: strategy.as_str().to_owned(),
            ingest_attempt: manifest.ingest_attempt.to_string(),
            stage_attempt: manifest.attempt.to_string(),
            rows_read: manifest.rows.read,
            rows_rejected: manifest.rows.rejected,
            rows_staged: manifest.rows.staged,
            rows_loaded,
            rows_deleted,
            batch_rows: rows_kept + rows_loaded,
            content_digest: manifest.content_digest.clone(),
            run_id: request.run.as_str().to_owned(),
            staged_at: previous.filter(|_| already_there).map_or(manifest.staged_at, |load| load.staged_at),
            loaded_at: Timestamp::now(),
        };
        Ledger::of(table).record(session, &entry, position.as_ref(), &drift.changes())?;
        self.may_have_committed.set(true);
        Ok(entry)
    }

    fn copy(&self, session: &mut dyn Session) -> Result<u64> {
        let manifest = self.batch.manifest;
        let copied =
            if manifest.parts.is_empty() { Vec::new() } else { session.copy(self.request.table, &self.batch)? };
        counts::check(manifest, &copied)?;
        Ok(copied.iter().map(|file| file.rows_loaded).sum())
    }
}
