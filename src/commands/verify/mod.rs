//! Proving, long after the loads, that ingest, the stage and bronze still agree. It changes nothing.

pub(super) mod bronze;
mod files;

use std::collections::{HashMap, HashSet};

use serde::Serialize;

use self::bronze::{Survey, Tally};
use crate::{
    domain::{
        Error, Ident, Result, Slug,
        wording::{count, thousands},
    },
    engine::{Job, Range, ShellLine, Summary, place},
    lake::{PipelineFolder, notes::Pruned},
    project::{Client, Pipeline},
    target::ops::{
        holdings::{self, Holding},
        loads::Load,
    },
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

pub fn verify(job: &Job<'_>, range: &Range, shell_line: ShellLine<'_>, summary: &mut Summary) -> Result<Vec<Proof>> {
    let (lakes, mut proofs) = (job.lakes()?, Vec::new());
    for &(client, pipeline) in &job.pipelines {
        let place = place(client, pipeline);
        match Verifier::run(job, client, pipeline, lakes.folder(client, pipeline), range, shell_line) {
            Ok(proof) => {
                for Difference { batch_id, problem, repair, .. } in &proof.differences {
                    summary.fail(Error::refused(problem).of(place.clone().and("batch", batch_id)).with_remedy(repair));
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
    job: &'a Job<'a>,
    client: &'a Client,
    pipeline: &'a Pipeline,
    folder: PipelineFolder<'a>,
    shell_line: ShellLine<'a>,
    pruned: Pruned,
    proof: Proof,
}

impl<'a> Verifier<'a> {
    fn run(
        job: &'a Job<'a>,
        client: &'a Client,
        pipeline: &'a Pipeline,
        folder: PipelineFolder<'a>,
        range: &Range,
        shell_line: ShellLine<'a>,
    ) -> Result<Proof> {
        let is_chosen = range.chooser(&pipeline.schedule, job.request.batch.as_ref())?;
        let is_whole = range.is_open() && job.request.batch.is_none();
        // A receipt is written after its COMMIT, so each one read here is in the ledger read next.
        let receipts = folder.receipts()?;
        let (loads, found) = steady_view(job, client, pipeline, |loads| {
            let chosen = loads.iter().filter(|load| is_chosen(&load.batch_id, load.batch_order));
            (!is_whole).then(|| chosen.map(|load| load.batch_id.clone()).collect())
        })?;
        let (name, pipeline_name) = (client.name.clone(), pipeline.name.clone());
        let proof =
            Proof { client: name, pipeline: pipeline_name, batches: 0, files: 0, rows: 0, differences: Vec::new() };
        let mut verifier = Self { job, client, pipeline, folder, shell_line, pruned: folder.pruned()?, proof };

        let holdings = holdings::of(&loads);
        for holding in holdings.iter().filter(|holding| is_chosen(&holding.latest.batch_id, holding.latest.batch_order))
        {
            verifier.check_batch(holding, &found)?;
        }
        let mut known: HashSet<&str> = loads.iter().map(|load| load.batch_id.as_str()).collect();
        let loaded: HashMap<_, _> = loads.iter().map(|load| (&*load.batch_id, &*load.ingest_attempt)).collect();
        for receipt in receipts.iter().filter(|receipt| is_chosen(receipt.batch_id.as_str(), receipt.batch_order)) {
            let batch = receipt.batch_id.as_str();
            if loaded.get(batch).is_none_or(|latest| *latest < receipt.ingest_attempt.as_str()) {
                let problem =
                    format!("ingest has a receipt for {}, but the ledger has no such load", count(receipt.rows, "row"));
                verifier.differs(batch, "bronze", problem, verifier.command("replay", batch));
                known.insert(batch);
            }
        }
        for (batch, tally) in found.batches.iter().filter(|(batch, _)| is_whole && !known.contains(batch.as_str())) {
            let problem = format!("{} has {} that no load put there", pipeline.table.label(), count(tally.rows, "row"));
            let repair = "delete them; if they are another loader's, verify with --from".to_owned();
            verifier.differs(batch, "bronze", problem, repair);
        }
        Ok(verifier.proof)
    }

    fn check_batch(&mut self, holding: &Holding<'_>, found: &Survey) -> Result<()> {
        self.proof.batches += 1;
        let mut staged = Some(Vec::new());
        for load in holding.loads() {
            self.check_ingest(load)?;
            let columns = self.check_stage(load)?.map(|manifest| manifest.header());
            staged = staged.zip(columns).map(|(so_far, columns)| [so_far, columns].concat());
        }
        self.check_bronze(holding, found, staged.as_deref())
    }

    fn check_bronze(&mut self, holding: &Holding<'_>, found: &Survey, staged: Option<&[Ident]>) -> Result<()> {
        let (batch, table) = (holding.latest.batch_id.as_str(), &self.pipeline.table);
        let (mut tally, mut is_proven) = (found.tally(batch), true);
        if tally.rows == 0 && holding.may_be_gone(self.pruned.bronze) {
            return Ok(());
        }
        if tally.rows == holding.rows() && !tally.agrees_with(holding) {
            let again =
                self.job.in_session(self.client, |session| found.allowing_for_ddl(session, table, batch, staged))?;
            (tally, is_proven) = again.unwrap_or((tally, true));
        }
        let repair =
            self.command(if self.pruned.ingest.covers(holding.latest.age()) { "run" } else { "replay" }, batch);
        match (tally.agrees_with(holding), is_proven) {
            (false, _) => self.differs(batch, "bronze", describe(&tally, holding, &table.label()), repair),
            (true, true) => self.proof.rows += tally.rows,
            (true, false) => tracing::warn!(
                "{} has a column that is not VARCHAR, so batch {batch} is checked by its stored hashes, not its values",
                table.label()
            ),
        }
        Ok(())
    }

    fn differs(&mut self, batch: &str, layer: &'static str, problem: String, repair: String) {
        self.proof.differences.push(Difference { batch_id: batch.to_owned(), layer, problem, repair });
    }

    fn command(&self, command: &str, batch: &str) -> String {
        let (client, pipeline) = (self.client.name.as_str(), self.pipeline.name.as_str());
        (self.shell_line)(&[command, "--client", client, "--pipeline", pipeline, "--batch-id", batch])
    }
}

/// The ledger, and the rows as they were at that ledger. A load that commits in between is no difference.
fn steady_view(
    job: &Job<'_>,
    client: &Client,
    pipeline: &Pipeline,
    batches_of: impl Fn(&[Load]) -> Option<Vec<String>>,
) -> Result<(Vec<Load>, Survey)> {
    const TRIES: usize = 3;
    let mut loads = job.loads(client, pipeline)?;
    for _ in 0..TRIES {
        let batches = batches_of(&loads);
        let only: Option<Vec<&str>> = batches.as_ref().map(|batches| batches.iter().map(String::as_str).collect());
        let found = job.in_session(client, |session| bronze::survey(session, &pipeline.table, only.as_deref()))?;
        let after = job.loads(client, pipeline)?;
        if after.len() == loads.len() {
            return Ok((loads, found));
        }
        loads = after;
    }
    Err(Error::transient("the table is being loaded faster than it can be read")
        .with_remedy("verify fewer batches at once"))
}

fn describe(tally: &Tally, holding: &Holding<'_>, table: &str) -> String {
    if tally.rows != holding.rows() {
        format!("{table} has {} of it, and {} were loaded", count(tally.rows, "row"), thousands(holding.rows()))
    } else if tally.changed > 0 {
        format!("in {table}, the values of {} no longer give their RECORD_HASH", count(tally.changed, "row"))
    } else {
        format!("{table} has as many rows as were loaded, but not the same ones")
    }
}
