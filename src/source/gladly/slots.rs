//! Gladly works on two reports at once for an organisation, so this process never asks for a third.

use std::sync::{Condvar, Mutex, PoisonError};

use url::Origin;

const AT_ONCE: usize = 2;

static TAKEN: Mutex<Vec<Origin>> = Mutex::new(Vec::new());
static FREED: Condvar = Condvar::new();

/// Leave to ask a host for one report, until it is dropped.
pub struct Slot(Origin);

impl Slot {
    pub fn wait_for(host: Origin) -> Self {
        let is_full = |taken: &mut Vec<Origin>| taken.iter().filter(|other| **other == host).count() >= AT_ONCE;
        let taken = TAKEN.lock().unwrap_or_else(PoisonError::into_inner);
        FREED.wait_while(taken, is_full).unwrap_or_else(PoisonError::into_inner).push(host.clone());
        Self(host)
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        let mut taken = TAKEN.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(index) = taken.iter().position(|host| *host == self.0) {
            taken.swap_remove(index);
        }
        FREED.notify_all();
    }
}
