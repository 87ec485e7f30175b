//! The bridge from blocking steps to async clients.

use std::{sync::LazyLock, time::Duration};

use tokio::runtime::{Builder, Runtime};

use crate::{
    domain::{Error, Result},
    runtime::shutdown,
};

/// Clean-up after a signal has to leave time for the process to exit within ten seconds.
const CLEANUP_LIMIT: Duration = Duration::from_secs(3);

pub fn runtime() -> Result<&'static Runtime> {
    static RUNTIME: LazyLock<std::io::Result<Runtime>> =
        LazyLock::new(|| Builder::new_multi_thread().worker_threads(2).enable_all().build());
    RUNTIME.as_ref().map_err(|cause| Error::other(format!("cannot start the network threads: {cause}")))
}

/// Runs `work` to its end, or drops it when a signal asks the process to stop.
pub fn block_on<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    runtime()?.block_on(async {
        tokio::select! {
            biased;
            interrupted = shutdown::requested() => Err(interrupted),
            done = work => done,
        }
    })
}

/// Waits for `length`, or fails as soon as a signal asks the process to stop.
pub fn sleep(length: Duration) -> Result<()> {
    block_on(async {
        tokio::time::sleep(length).await;
        Ok(())
    })
}

/// Runs a rollback or an abort. It goes on after a signal, but only briefly.
pub fn block_on_cleanup<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    runtime()?.block_on(async {
        let out_of_time = async {
            let interrupted = shutdown::requested().await;
            tokio::time::sleep(CLEANUP_LIMIT).await;
            interrupted
        };
        tokio::select! {
            interrupted = out_of_time => Err(interrupted),
            done = work => done,
        }
    })
}
