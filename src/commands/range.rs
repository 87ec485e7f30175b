//! A run of batches, from `--from` to `--to`.

use jiff::Timestamp;

use crate::domain::{BatchId, Error, Result, Schedule, Window};

/// Both ends are included, and either may be open.
#[derive(Clone, Default)]
pub struct Range {
    pub from: Option<BatchId>,
    pub to: Option<BatchId>,
}

impl Range {
    pub fn is_open(&self) -> bool {
        self.from.is_none() && self.to.is_none()
    }

    /// From the start of the first batch's window to the end of the last one's.
    pub fn window(&self, schedule: &Schedule) -> Result<Window> {
        let window = |flag: &str, batch: &BatchId| {
            schedule.window(batch)?.ok_or_else(|| {
                Error::config(format!("--{flag} {batch} is no day or time"))
                    .with_remedy("write 2026-01-15 or 2026-01-15T09:15")
            })
        };
        let start =
            self.from.as_ref().map_or(Ok(Timestamp::MIN), |from| window("from", from).map(|first| first.start))?;
        let end = self.to.as_ref().map_or(Ok(Timestamp::MAX), |to| window("to", to).map(|last| last.end))?;
        if start >= end {
            return Err(Error::config("--from is later than --to").with_remedy("swap them"));
        }
        Ok(Window { start, end })
    }

    /// Tells a batch that overlaps the range, by its id and its date. With `only`, it must be that one.
    pub fn chooser<'a>(
        &self,
        schedule: &Schedule,
        only: Option<&'a BatchId>,
    ) -> Result<impl Fn(&str, Timestamp) -> bool + use<'a>> {
        let Window { start, end } = self.window(schedule)?;
        let schedule = schedule.clone();
        Ok(move |batch: &str, order| {
            let begins_in_time = schedule.window_of_loaded(batch).map_or(order <= end, |window| window.start < end);
            start < order && begins_in_time && only.is_none_or(|only| only.as_str() == batch)
        })
    }
}
