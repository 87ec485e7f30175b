//! Running tasks that wait for one another, independent ones side by side.

use std::{
    panic::{self, AssertUnwindSafe},
    sync::mpsc,
    thread,
};

use crate::runtime::activity::in_this_span;

/// Parsing SQL recurses as deep as the SQL nests.
const STACK: usize = 16 << 20;

/// Runs each of `tasks` once those of its `parents` that are among them have finished, earlier ones first.
/// `work` gets the task and its parents' outcomes. The result is indexed by task.
pub fn run<T: Send + Sync + Clone>(
    tasks: &[usize],
    parents: &[Vec<usize>],
    at_once: usize,
    work: &(impl Fn(usize, Vec<(usize, T)>) -> T + Sync),
) -> Vec<Option<T>> {
    let mut outcomes: Vec<Option<T>> = vec![None; parents.len()];
    let mut waiting = tasks.to_vec();
    let (sender, finished) = mpsc::channel();
    thread::scope(|threads| {
        let mut running = 0;
        loop {
            let inputs = |task: usize| -> Option<Vec<(usize, T)>> {
                let awaited = parents[task].iter().filter(|parent| tasks.contains(parent));
                awaited.map(|parent| Some((*parent, outcomes[*parent].clone()?))).collect()
            };
            let ready = waiting.iter().enumerate().find_map(|(place, task)| Some((place, inputs(*task)?)));
            if let Some((place, inputs)) = ready.filter(|_| running < at_once.max(1)) {
                let (task, sender, spare) = (waiting.remove(place), sender.clone(), inputs.clone());
                // A thread that panicked without a word would be waited for for ever.
                let caught = move || panic::catch_unwind(AssertUnwindSafe(|| work(task, inputs)));
                let on_thread = move || sender.send((task, caught())).is_ok();
                match thread::Builder::new().stack_size(STACK).spawn_scoped(threads, in_this_span(on_thread)) {
                    Ok(_) => running += 1,
                    Err(_) => outcomes[task] = Some(work(task, spare)),
                }
            } else if running > 0
                && let Ok((task, outcome)) = finished.recv()
            {
                running -= 1;
                outcomes[task] = Some(outcome.unwrap_or_else(|cause| panic::resume_unwind(cause)));
            } else {
                break;
            }
        }
    });
    outcomes
}

/// Whether `task` waits, directly or not, for `other`.
pub fn waits_for(parents: &[Vec<usize>], task: usize, other: usize) -> bool {
    let (mut seen, mut open) = (vec![false; parents.len()], vec![task]);
    while let Some(next) = open.pop() {
        open.extend(parents[next].iter().filter(|parent| !std::mem::replace(&mut seen[**parent], true)));
    }
    seen[other]
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_panic_in_a_task_ends_the_run() {
        let (sender, ended) = mpsc::channel();
        thread::spawn(move || {
            let work = |task, _| assert_ne!(task, 0, "planted");
            sender.send(panic::catch_unwind(|| run(&[0, 1], &[vec![], vec![0]], 2, &work)).is_err())
        });
        assert_eq!(ended.recv_timeout(Duration::from_secs(60)), Ok(true));
    }
}
