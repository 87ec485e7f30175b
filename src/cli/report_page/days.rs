//! A pipeline's batches by day, for the grid and the volume charts.

use std::{collections::HashMap, iter};

use jiff::civil::{Date, Weekday};
use serde_json::{Value, json};

use crate::{
    commands::status::{Batch, Overview, PipelineStatus},
    domain::wording::{count, thousands},
};

/// A style, a sign that says the same without colour, and what both mean.
type Mark = (&'static str, &'static str, &'static str);

const LOADED: Mark = ("loaded", "✓", "loaded");
const EMPTY: Mark = ("empty", "0", "loaded with no rows");
const MISSING: Mark = ("missing", "✕", "missing");
const PARTIAL: Mark = ("partial", "½", "partly missing");
const DIFFERS: Mark = ("differs", "≠", "bronze differs from the ledger");
const UNUSUAL: Mark = ("unusual", "!", "unusual volume");
const DRIFT: Mark = ("drift", "Δ", "columns changed");
const QUARANTINE: Mark = ("quarantine", "Q", "rows quarantined");
const IDLE: Mark = ("idle", "·", "no batch");

pub fn legend() -> Value {
    json!([LOADED, EMPTY, MISSING, PARTIAL, DIFFERS, UNUSUAL, DRIFT, QUARANTINE, IDLE])
}

pub struct Calendar {
    /// The oldest first.
    days: Vec<Date>,
    ends_early: bool,
}

impl Calendar {
    /// Ends today, or at the newest batch if none would be in sight.
    pub fn new(overview: &Overview, length: usize) -> Self {
        let pipelines = || overview.clients.iter().flat_map(|client| &client.pipelines);
        let up_to = |last: Option<Date>| {
            let mut days = Vec::from_iter(iter::successors(last, |day| day.yesterday().ok()).take(length));
            days.reverse();
            days
        };
        let days = up_to(pipelines().map(|it| it.timezone.to_datetime(overview.checked_at).date()).max());
        let newest = pipelines().filter_map(|it| Some(it.batches.last()?.day(&it.timezone))).max();
        let ends_early = newest.zip(days.first()).is_some_and(|(newest, first)| newest < *first);
        Self { days: if ends_early { up_to(newest) } else { days }, ends_early }
    }

    pub fn heading(&self) -> Value {
        let months = self.days.chunk_by(|one, next| one.month() == next.month());
        let months = months.filter_map(|days| Some((days.first()?.strftime("%b").to_string(), days.len())));
        let day = |day: &Date| (day.day(), matches!(day.weekday(), Weekday::Saturday | Weekday::Sunday));
        json!({
            "first": self.days.first(),
            "last": self.days.last(),
            "ends_early": self.ends_early,
            "months": Vec::from_iter(months),
            "days": Vec::from_iter(self.days.iter().map(day)),
        })
    }

    /// Days are those of the client's time zone. A bar's `height` is in hundredths of the highest.
    pub fn days_of(&self, pipeline: &PipelineStatus) -> Value {
        let mut by_day = HashMap::<Date, Vec<&Batch>>::new();
        for batch in &pipeline.batches {
            by_day.entry(batch.day(&pipeline.timezone)).or_default().push(batch);
        }
        let batches = |day: &Date| by_day.get(day).map_or(&[][..], Vec::as_slice);
        let rows = |day: &Date| batches(day).iter().map(|batch| batch.rows).sum::<u64>();
        let peak = self.days.iter().map(rows).max().unwrap_or(0);
        let cell = |day: &Date| {
            let marks = marks(batches(day), is_in_gap(pipeline, *day));
            let (style, sign, _) = marks.first().copied().unwrap_or(IDLE);
            let size = (!batches(day).is_empty()).then(|| count(rows(day), "row"));
            let words = Vec::from_iter(marks.iter().map(|mark| mark.2.to_owned()).chain(size)).join(", ");
            let height = rows(day).saturating_mul(100).div_ceil(peak.max(1));
            json!({"style": style, "sign": sign, "title": format!("{day}: {words}"), "height": height})
        };
        json!({"peak": thousands(peak), "cells": Vec::from_iter(self.days.iter().map(cell))})
    }
}

fn is_in_gap(pipeline: &PipelineStatus, day: Date) -> bool {
    let midnight = |day: Date| Some(day.to_zoned_datetime(pipeline.timezone.clone()).ok()?.timestamp());
    let Some((start, end)) = midnight(day).zip(day.tomorrow().ok().and_then(midnight)) else { return false };
    pipeline.missing.iter().any(|gap| gap.span.start < end && start < gap.span.end)
}

/// The gravest first.
fn marks(batches: &[&Batch], is_in_gap: bool) -> Vec<Mark> {
    let any = |test: fn(&Batch) -> bool| batches.iter().any(|batch| test(batch));
    let troubles = [
        (DIFFERS, any(|batch| batch.differs.is_some())),
        (if batches.is_empty() { MISSING } else { PARTIAL }, is_in_gap),
        (UNUSUAL, any(|batch| batch.unusual.is_some())),
        (DRIFT, any(Batch::drifts)),
        (QUARANTINE, any(|batch| batch.quarantined > 0)),
    ];
    let marks = Vec::from_iter(troubles.into_iter().filter_map(|(mark, applies)| applies.then_some(mark)));
    match (marks.is_empty(), batches.is_empty()) {
        (false, _) => marks,
        (true, true) => vec![IDLE],
        (true, false) => vec![if any(|batch| batch.rows > 0) { LOADED } else { EMPTY }],
    }
}
