//! Running a range of batches. Several are extracted at once; they are staged and loaded one by one, in batch order.

use std::{
    collections::BTreeMap,
    sync::{Mutex, PoisonError, mpsc},
    thread,
};

use jiff::Timestamp;

use super::Range;
use crate::{
    domain::{BatchId, Error, ErrorKind, Result, Window},
    engine::{BatchRun, Engine, Feed, PipelineSummary, Status, Step, Summary, dbt, migrations, place},
    history::History,
    lake::notes::Backfilling,
    project::{Client, Pipeline},
    target::Target,
};

/// More is surely a slip in a year.
const MOST_BATCHES: i64 = 200_000;

pub struct Options {
    pub range: Range,
    pub missing_only: bool,
    pub parallel: usize,
}

pub fn backfill(engine: Engine<'_>, options: &Options, summary: &mut Summary) -> Result<()> {
    let (selection, ranges) = (engine.scope.selection()?, ranges(engine, &options.range, summary)?);
    let held = migrations::before_run(engine.scope, engine.site, summary);
    let mut begun = Vec::new();
    for (client, pipeline, batches) in ranges.into_iter().filter(|(client, ..)| !held.contains(&&client.name)) {
        let feed = engine.site.feed(client, pipeline)?;
        match fill(engine, feed, &batches, options, summary) {
            Ok(()) => begun.push(feed),
            Err(error) => summary.fail(error.of(place(client, pipeline))),
        }
    }
    // The notes go together, or resuming one pipeline would start those before it over.
    let is_cut_short = summary.errors.iter().any(|error| error.kind() == ErrorKind::Transient);
    for feed in begun.into_iter().filter(|_| !is_cut_short) {
        if let Err(error) = feed.folder.change_note(|note: &mut Backfilling| note.range = None) {
            summary.fail(error.of(place(feed.client, feed.pipeline)));
        }
    }
    // Models take the batches that did load.
    dbt::run_among_models(engine, &[Step::Transform, Step::Test], &selection, &[], summary);
    Ok(())
}

/// Each pipeline's batches. One whose source has no past is refused if it was asked for, or nothing else is left.
fn ranges<'a>(
    engine: Engine<'a>,
    range: &Range,
    summary: &mut Summary,
) -> Result<Vec<(&'a Client, &'a Pipeline, Vec<BatchId>)>> {
    let (mut ranges, mut refusal) = (Vec::new(), None);
    for &(client, pipeline) in &engine.scope.pipelines {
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
        let request = engine.site.project.request(pipeline, first, engine.site.run)?;
        if engine.options.sample || pipeline.source.kind(&request)?.has_past() {
            ranges.push((client, pipeline, batches));
            continue;
        }
        let why = "its source shows only its present state";
        let error = Error::config(format!("pipeline {} of {} cannot be backfilled: {why}", pipeline.name, client.name));
        refusal = Some(error.with_remedy("use `medalist run`, or `medalist replay` for batches that it has loaded"));
        summary.pipelines.push(skipped(client, pipeline, first, why));
    }
    refusal.filter(|_| ranges.is_empty() || !engine.scope.choice.pipelines.is_empty()).map_or(Ok(ranges), Err)
}

fn skipped(client: &Client, pipeline: &Pipeline, batch: &BatchId, why: &str) -> PipelineSummary {
    let report = PipelineSummary::new(&client.name, &pipeline.name, batch, &pipeline.table);
    PipelineSummary { status: Status::Skipped, error: Some(why.to_owned()), ..report }
}

fn fill(
    engine: Engine<'_>,
    feed: Feed<'_>,
    batches: &[BatchId],
    options: &Options,
    summary: &mut Summary,
) -> Result<()> {
    let Feed { client, pipeline, .. } = feed;
    let history = engine.prepare(feed, None, &Step::ALL, summary)?;
    let covered = begin(feed, &history, batches, options.missing_only)?;
    let is_done = |batch: &&BatchId| {
        let Ok(Some(Window { start, .. })) = pipeline.schedule.window(batch) else { return false };
        covered.range(..=start).next_back().is_some_and(|(_, end)| start < *end)
    };
    let (done, left): (Vec<_>, Vec<_>) = batches.iter().partition(is_done);
    if !done.is_empty() {
        tracing::info!("{} of these batches of {} have loaded already", done.len(), pipeline.name);
    }
    summary.pipelines.extend(done.into_iter().map(|batch| skipped(client, pipeline, batch, "already loaded")));

    let runs = left.into_iter().map(|batch| BatchRun::new(engine, feed, batch.clone()));
    extracted_in_order(runs, &history, options.parallel, |mut run, extracting| {
        summary.absorb(extracting);
        // Staging stamps DATE_TO_WAREHOUSE, by which a SQL model may pick the newest row, so it too goes in order.
        run.stage(&Step::ALL, summary);
        run.load(&Step::ALL, summary);
        summary.pipelines.push(run.report);
    });
    Ok(())
}

/// Notes the backfill in the lake, and gives the windows that need no run: for each start, the furthest end so far.
fn begin(
    feed: Feed<'_>,
    history: &History,
    batches: &[BatchId],
    missing_only: bool,
) -> Result<BTreeMap<Timestamp, Timestamp>> {
    let contents = feed.target(None)?.contents(None)?;
    let (range, earlier) = (batches.first().cloned().zip(batches.last().cloned()), feed.folder.note::<Backfilling>()?);
    let began_at = if earlier.range == range { earlier.began_at } else { Timestamp::now() };
    feed.folder.change_note(|note| *note = Backfilling { range: range.clone(), began_at })?;

    // A replay keeps the time of the first staging, so its loads are not taken for this backfill's.
    let is_own = |batch: &str| {
        batch.parse().is_ok_and(|batch| history.of_batch(&batch).any(|delivery| delivery.staged.staged_at >= began_at))
    };
    let done = history.present_batches(&contents).into_iter().filter(|batch| missing_only || is_own(batch));
    // By window, as `status` goes: `2026-01-15T00:00:00+00:00` stands for `2026-01-15`.
    let mut windows = Vec::from_iter(done.filter_map(|batch| feed.pipeline.schedule.window_of_loaded(batch)));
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
    runs: impl Iterator<Item = BatchRun<'a>> + Send,
    history: &History,
    parallel: usize,
    mut finish: impl FnMut(BatchRun<'a>, Summary),
) {
    let (queue, (sender, extracted)) = (Mutex::new(runs.enumerate()), mpsc::channel());
    let next = || queue.lock().unwrap_or_else(PoisonError::into_inner).next();
    thread::scope(|scope| {
        for sender in vec![sender; parallel] {
            scope.spawn(move || {
                while let Some((index, mut run)) = next() {
                    let mut extracting = Summary::default();
                    run.extract(history, &Step::ALL, &mut extracting);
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
