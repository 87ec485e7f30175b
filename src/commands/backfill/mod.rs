//! Running a range of batches. Several are extracted at once; they are staged and loaded one by one, in batch order.

use std::{
    collections::{BTreeMap, HashMap},
    sync::{Mutex, PoisonError, mpsc},
    thread,
};

use jiff::Timestamp;

use crate::{
    domain::{BatchId, Error, ErrorKind, Result, Window},
    engine::{Job, Lakes, PipelineSummary, Range, Status, Step, Summary, batch::Run, dbt, migrations, place},
    lake::{PipelineFolder, notes::Backfilling},
    project::{Client, Pipeline},
    target::ops::{self, holdings},
};

/// More is surely a slip in a year.
const MOST_BATCHES: i64 = 200_000;

pub struct Options {
    pub range: Range,
    pub missing_only: bool,
    pub parallel: usize,
}

pub fn backfill(job: &Job<'_>, options: &Options, summary: &mut Summary) -> Result<()> {
    let (selection, lakes) = (job.selection()?, job.lakes()?);
    let ranges = ranges(job, &options.range, summary)?;
    let held = migrations::before_run(job, summary);
    let mut begun = Vec::new();
    for (client, pipeline, batches) in ranges.into_iter().filter(|(client, ..)| !held.contains(&&client.name)) {
        match fill(job, &lakes, (client, pipeline), &batches, options, summary) {
            Ok(()) => begun.push((client, pipeline)),
            Err(error) => summary.fail(error.of(place(client, pipeline))),
        }
    }
    // The notes go together, or resuming one pipeline would start those before it over.
    let is_cut_short = summary.errors.iter().any(|error| error.kind() == ErrorKind::Transient);
    for (client, pipeline) in begun.into_iter().filter(|_| !is_cut_short) {
        if let Err(error) = lakes.folder(client, pipeline).change_note(|note: &mut Backfilling| note.range = None) {
            summary.fail(error.of(place(client, pipeline)));
        }
    }
    // Models take the batches that did load.
    dbt::run_among_models(job, &[Step::Transform, Step::Test], &selection, &[], summary);
    Ok(())
}

/// Each pipeline's batches. One whose source has no past is refused if it was asked for, or nothing else is left.
fn ranges<'a>(
    job: &Job<'a>,
    range: &Range,
    summary: &mut Summary,
) -> Result<Vec<(&'a Client, &'a Pipeline, Vec<BatchId>)>> {
    let (mut ranges, mut refusal) = (Vec::new(), None);
    for &(client, pipeline) in &job.pipelines {
        let (window, now) = (range.window(&pipeline.schedule)?, Timestamp::now());
        if window.end.duration_since(window.start).as_secs() / pipeline.schedule.every.as_secs().max(1) > MOST_BATCHES {
            return Err(
                Error::config(format!("the range has more than {MOST_BATCHES} batches")).with_remedy("narrow it")
            );
        }
        let mut batches = pipeline.schedule.batches(window.start, window.end.min(now))?;
        let is_open = |last: &mut BatchId| {
            pipeline.schedule.window(last).is_ok_and(|last| last.is_some_and(|last| last.end > now))
        };
        if let Some(open) = batches.pop_if(is_open) {
            summary.pipelines.push(skipped(client, pipeline, &open, "its window has not ended"));
        }
        let Some(first) = batches.first() else {
            return Err(Error::config("no window of the range has ended yet").with_remedy("correct --from"));
        };
        if job.request.sample || !pipeline.source.has_no_past(&job.extract_request(pipeline, first)?)? {
            ranges.push((client, pipeline, batches));
            continue;
        }
        let why = "its source shows only its present state";
        let error = Error::config(format!("pipeline {} of {} cannot be backfilled: {why}", pipeline.name, client.name));
        refusal = Some(error.with_remedy("use `medalist run`, or `medalist replay` for batches that it has loaded"));
        summary.pipelines.push(skipped(client, pipeline, first, why));
    }
    refusal.filter(|_| ranges.is_empty() || !job.request.pipelines.is_empty()).map_or(Ok(ranges), Err)
}

fn skipped(client: &Client, pipeline: &Pipeline, batch: &BatchId, why: &str) -> PipelineSummary {
    let report = PipelineSummary::new(&client.name, &pipeline.name, batch, &pipeline.table);
    PipelineSummary { status: Status::Skipped, error: Some(why.to_owned()), ..report }
}

fn fill(
    job: &Job<'_>,
    lakes: &Lakes,
    (client, pipeline): (&Client, &Pipeline),
    batches: &[BatchId],
    options: &Options,
    summary: &mut Summary,
) -> Result<()> {
    let folder = lakes.folder(client, pipeline);
    let covered = begin(job, folder, (client, pipeline), batches, options.missing_only)?;
    let is_done = |batch: &&BatchId| {
        let Ok(Some(Window { start, .. })) = pipeline.schedule.window(batch) else { return false };
        covered.range(..=start).next_back().is_some_and(|(_, end)| start < *end)
    };
    let (done, left): (Vec<_>, Vec<_>) = batches.iter().partition(is_done);
    if !done.is_empty() {
        tracing::info!("{} of these batches of {} have loaded already", done.len(), pipeline.name);
    }
    summary.pipelines.extend(done.into_iter().map(|batch| skipped(client, pipeline, batch, "already loaded")));

    let runs = left.into_iter().map(|batch| Run::new(job, client, pipeline, batch.clone(), folder));
    extracted_in_order(runs, options.parallel, |mut run, extracting| {
        summary.absorb(extracting);
        // Staging stamps DATE_TO_WAREHOUSE, by which models pick the newest row, so it too goes in batch order.
        run.take(Step::Stage, &Step::ALL, summary);
        run.load_in_series(summary);
    });
    Ok(())
}

/// Notes the backfill in the lake, and gives the windows that need no run: for each start, the furthest end so far.
fn begin(
    job: &Job<'_>,
    folder: PipelineFolder<'_>,
    (client, pipeline): (&Client, &Pipeline),
    batches: &[BatchId],
    missing_only: bool,
) -> Result<BTreeMap<Timestamp, Timestamp>> {
    let loads = job.loads_with_receipts(client, pipeline, folder)?;
    let sizes = if loads.is_empty() {
        HashMap::new()
    } else {
        job.in_session(client, |session| ops::batch_sizes_if_any(session, &pipeline.table))?
    };
    let (range, earlier) = (batches.first().cloned().zip(batches.last().cloned()), folder.note::<Backfilling>()?);
    let began_at = if earlier.range == range { earlier.began_at } else { Timestamp::now() };
    folder.change_note(|note| *note = Backfilling { range: range.clone(), began_at })?;

    let pruned = folder.pruned()?.bronze;
    let is_done = |holding: &holdings::Holding<'_>| {
        let (load, held) = (holding.latest, sizes.get(&holding.latest.batch_id).copied().unwrap_or(0));
        // With no delivery it is a batch that a replay could not bring back, and its source still may.
        let is_gone_on_purpose =
            holding.may_be_gone(pruned) && (holding.is_truncated || !holding.deliveries.is_empty());
        // Under `append` a run would add to the rows that are left, so only `replay` can mend such a batch.
        let is_whole =
            held == holding.rows() || if held == 0 { is_gone_on_purpose } else { !pipeline.load.strategy.replaces() };
        // A replay keeps the time of the first staging, so its loads are not taken for this backfill's.
        is_whole && (missing_only || load.staged_at >= began_at)
    };
    // By window, as `status` goes: `2026-01-15T00:00:00+00:00` stands for `2026-01-15`.
    let window = |holding: holdings::Holding<'_>| pipeline.schedule.window_of_loaded(&holding.latest.batch_id);
    let mut windows = Vec::from_iter(holdings::of(&loads).into_iter().filter(is_done).filter_map(window));
    windows.sort_by_key(|window| window.start);
    let mut reached = Timestamp::MIN;
    let reach = |window: Window| {
        reached = reached.max(window.end);
        (window.start, reached)
    };
    Ok(windows.into_iter().map(reach).collect())
}

/// Extracts on `parallel` threads, and hands each run to `finish` on this one, in the order given.
fn extracted_in_order<'a>(
    runs: impl Iterator<Item = Run<'a>> + Send,
    parallel: usize,
    mut finish: impl FnMut(Run<'a>, Summary),
) {
    let (queue, (sender, extracted)) = (Mutex::new(runs.enumerate()), mpsc::channel());
    let next = || queue.lock().unwrap_or_else(PoisonError::into_inner).next();
    thread::scope(|scope| {
        for sender in vec![sender; parallel] {
            scope.spawn(move || {
                while let Some((index, mut run)) = next() {
                    let mut extracting = Summary::default();
                    run.take(Step::Extract, &Step::ALL, &mut extracting);
                    // The receiver lives until every thread has ended.
                    let _ = sender.send((index, (run, extracting)));
                }
            });
        }
        let (mut waiting, mut turn) = (BTreeMap::new(), 0);
        for (index, ready) in extracted {
            waiting.insert(index, ready);
            while let Some((run, extracting)) = waiting.remove(&turn) {
                finish(run, extracting);
                turn += 1;
            }
        }
    });
}
