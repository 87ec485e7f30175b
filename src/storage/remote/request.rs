//! Sending one request to an object store, under a time limit and the retry policy.

use std::time::Duration;

use tokio::time::error::Elapsed;

use crate::{
    domain::{Error, Result},
    runtime::{block_on, retry::Backoff},
};

/// How long a store may stay silent when it has little to do.
pub const PATIENCE: Duration = Duration::from_secs(30);
const SLOWEST_BYTES_PER_SECOND: u64 = 32 << 10;
const LONGEST_REQUEST: Duration = Duration::from_mins(30);

/// A request that failed, with what callers need to tell an expected refusal from an error.
pub struct Failure {
    pub meaning: Meaning,
    /// An earlier try may have taken effect.
    pub was_resent: bool,
    pub error: Error,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Meaning {
    /// No refusal came from the server.
    Unanswered,
    NoSuchObject,
    ConditionFailed,
    /// Another write to the object was under way.
    Conflict,
    /// The server does not know an upload's parts, as after it has joined them.
    NoSuchParts,
    OtherRefusal,
}

impl Failure {
    pub fn new(meaning: Meaning, error: Error) -> Self {
        Self { meaning, was_resent: false, error }
    }

    /// Whether the object is no longer the one that the request's condition names.
    pub fn is_stale(&self) -> bool {
        matches!(self.meaning, Meaning::NoSuchObject | Meaning::ConditionFailed)
    }

    /// The error of a request that was pinned to one version of `url`.
    pub fn reading(self, url: &str) -> Error {
        if self.is_stale() { super::changed(url) } else { self.error }
    }

    /// `None` if the failure says only that there is no such object.
    pub fn unless_missing<T>(outcome: Result<T, Self>) -> Result<Option<T>> {
        match outcome {
            Err(failure) if failure.meaning == Meaning::NoSuchObject => Ok(None),
            outcome => Ok(Some(outcome?)),
        }
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        failure.error
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::new(Meaning::Unanswered, error)
    }
}

/// Sends what `request` starts until it stops failing with a passing fault. `bytes` is how much it moves.
pub async fn send<T, E, F: Future<Output = Result<T, E>>>(
    bytes: u64,
    request: impl Fn() -> F,
    explain: impl Fn(Result<E, Elapsed>) -> Failure,
) -> Result<T, Failure> {
    let time_limit = (PATIENCE + Duration::from_secs(bytes / SLOWEST_BYTES_PER_SECOND)).min(LONGEST_REQUEST);
    let (mut backoff, mut was_resent) = (Backoff::default(), false);
    loop {
        // The AWS SDK's futures are large enough to crowd a worker's stack.
        let Failure { meaning, error, .. } = match tokio::time::timeout(time_limit, Box::pin(request())).await {
            Ok(Ok(reply)) => return Ok(reply),
            Ok(Err(cause)) => explain(Ok(cause)),
            Err(elapsed) => explain(Err(elapsed)),
        };
        backoff.pause(error).await.map_err(|error| Failure { meaning, was_resent, error })?;
        was_resent = true;
    }
}

/// Blocks on a request, or gives it up when a signal asks the process to stop.
pub fn wait<T>(request: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
    block_on(async { Ok(request.await) })?
}
