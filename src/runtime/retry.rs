//! The one retry policy: capped exponential backoff with jitter, for passing faults only.

use std::time::Duration;

use super::block_on;
use crate::{
    domain::{Error, Result},
    runtime::shutdown,
};

const DEFAULT_RETRIES: u32 = 4;
const DEFAULT_FIRST_WAIT_MS: u32 = 500;
const LONGEST_WAIT: Duration = Duration::from_secs(30);

/// Counts the failures of one operation.
pub struct Backoff {
    retries_left: u32,
    wait: Duration,
    is_patient: bool,
}

impl Default for Backoff {
    fn default() -> Self {
        let setting = |name, default| std::env::var(name).ok().and_then(|text| text.parse().ok()).unwrap_or(default);
        Self {
            retries_left: setting("MEDALIST_RETRIES", DEFAULT_RETRIES),
            wait: Duration::from_millis(setting("MEDALIST_RETRY_WAIT_MS", DEFAULT_FIRST_WAIT_MS).into()),
            is_patient: false,
        }
    }
}

impl Backoff {
    /// Waits before the next try, or gives `error` back if it is not passing or the retries are used up.
    pub async fn pause(&mut self, error: Error) -> Result<()> {
        self.pause_for(error, None).await
    }

    /// Doubles the tries that are left, once: a rate limit often counts by the minute.
    pub fn be_patient(&mut self) {
        if !std::mem::replace(&mut self.is_patient, true) {
            self.retries_left = self.retries_left.saturating_mul(2);
        }
    }

    /// Like [`Backoff::pause`], but for as long as the server asked, if it did.
    pub async fn pause_for(&mut self, error: Error, asked: Option<Duration>) -> Result<()> {
        if !error.is_worth_retrying() || self.retries_left == 0 || shutdown::check().is_err() {
            // An outer retry would otherwise multiply the tries of this one.
            return Err(if self.retries_left == 0 { error.without_retry() } else { error });
        }
        let wait = asked.unwrap_or_else(|| self.wait.mul_f64(0.5 + fastrand::f64() / 2.0));
        tracing::warn!("{}; trying again in {:.1} s", error.message(), wait.as_secs_f64());
        self.retries_left -= 1;
        self.wait = (self.wait * 2).min(LONGEST_WAIT);
        tokio::time::sleep(wait).await;
        Ok(())
    }
}

/// Calls `operation` until it stops failing with a passing fault. It must be safe to repeat.
pub fn repeat<T>(mut operation: impl FnMut() -> Result<T>) -> Result<T> {
    let mut backoff = Backoff::default();
    loop {
        match operation() {
            Ok(value) => return Ok(value),
            Err(error) => block_on(backoff.pause(error))?,
        }
    }
}
