//! The windows that no loaded batch covers. The work grows with the loads, not with the length of a gap.

use jiff::{SignedDuration, Timestamp};

use super::Gap;
use crate::domain::{BatchId, Result, Schedule, Window};

/// The scheduled batches that start within `span` and outside all of `loaded`. Going by windows and not by ids lets
/// `2026-01-15T00:00:00+00:00` stand for `2026-01-15`.
pub fn find(schedule: &Schedule, mut loaded: Vec<Window>, span: Window) -> Result<Vec<Gap>> {
    loaded.sort_by_key(|window| window.start);
    let (mut gaps, mut reached) = (Vec::new(), span.start);
    for window in loaded.into_iter().chain([Window { start: span.end, end: span.end }]) {
        gaps.extend(starting_within(schedule, reached, window.start.min(span.end))?);
        reached = reached.max(window.end);
    }
    Ok(gaps)
}

/// The scheduled batch that `instant` falls in.
pub fn around(schedule: &Schedule, instant: Timestamp) -> Result<Option<(BatchId, Window)>> {
    let Some(batch) = schedule.batches(instant, shifted(instant, 1))?.pop() else { return Ok(None) };
    Ok(schedule.window(&batch)?.map(|window| (batch, window)))
}

fn starting_within(schedule: &Schedule, start: Timestamp, end: Timestamp) -> Result<Option<Gap>> {
    if start >= end {
        return Ok(None);
    }
    let first = match around(schedule, start)? {
        Some((_, begun)) if begun.start < start => around(schedule, begun.end)?,
        whole => whole,
    };
    let (Some((from, first)), Some((to, last))) = (first, around(schedule, shifted(end, -1))?) else { return Ok(None) };
    let (seconds, every) = (last.end.as_second() - first.start.as_second(), schedule.every.as_secs().max(1));
    // Rounded, because a day on which the clocks change is not 24 hours long.
    let batches = u64::try_from((seconds + every / 2) / every).unwrap_or(0);
    Ok((first.start < end).then_some(Gap { from, to, batches, span: Window { start: first.start, end: last.end } }))
}

fn shifted(instant: Timestamp, nanoseconds: i64) -> Timestamp {
    instant.checked_add(SignedDuration::from_nanos(nanoseconds)).unwrap_or(instant)
}
