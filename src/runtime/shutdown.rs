//! The request to stop that a signal leaves for work in progress.

use std::sync::LazyLock;

use tokio::sync::watch;

use crate::domain::{Error, Reason, Result};

static REQUESTED: LazyLock<watch::Sender<bool>> = LazyLock::new(|| watch::Sender::new(false));

pub fn request() {
    REQUESTED.send_replace(true);
}

/// Long loops call this between pieces of work, so that unwinding rolls back and aborts what is open.
pub fn check() -> Result<()> {
    if *REQUESTED.borrow() { Err(interrupted()) } else { Ok(()) }
}

/// Runs a clean-up to its end, whether the request came before or during it. It must be safe to repeat, and no other
/// work may be going on. The grace period still ends the process.
pub fn despite_request<T>(mut clean_up: impl FnMut() -> T) -> T {
    let came_before = REQUESTED.send_replace(false);
    let mut outcome = clean_up();
    let came_during = REQUESTED.send_replace(false);
    if came_during {
        outcome = clean_up();
    }
    if came_before || came_during {
        request();
    }
    outcome
}

/// Waits for the request, and gives the error to stop with.
pub async fn requested() -> Error {
    // The sender is static, so the channel never closes.
    let _ = REQUESTED.subscribe().wait_for(|requested| *requested).await;
    interrupted()
}

fn interrupted() -> Error {
    Error::transient("stopped by a signal").because(Reason::Cancelled).with_remedy("run the same command again")
}
