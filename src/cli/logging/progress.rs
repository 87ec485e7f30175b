//! The running tasks: bars on a terminal, and elsewhere a log line now and then.

use std::{
    env,
    sync::{Arc, Mutex, OnceLock, PoisonError},
    thread,
    time::Duration,
};

use indicatif::{HumanBytes, MultiProgress, ProgressBar, ProgressStyle};

use crate::{
    cli::table::printable,
    runtime::activity::{self, Task},
};

const FRAME: Duration = Duration::from_millis(100);
const SECONDS_BETWEEN_LINES: u64 = 10;

static SCREEN: OnceLock<MultiProgress> = OnceLock::new();
static BARS: Mutex<Vec<(Arc<Task>, ProgressBar)>> = Mutex::new(Vec::new());

pub fn show(may_draw: bool) {
    let screen = MultiProgress::new();
    if may_draw && !screen.is_hidden() {
        SCREEN.get_or_init(|| screen);
        activity::on_end(draw);
        return every(FRAME, draw);
    }
    let seconds = env::var("MEDALIST_PROGRESS_SECONDS").ok().and_then(|seconds| seconds.parse().ok());
    let pause = Duration::from_secs(seconds.unwrap_or(SECONDS_BETWEEN_LINES));
    if !pause.is_zero() {
        let is_long = move |task: &&Arc<Task>| task.started.elapsed() >= pause / 2;
        every(pause, move || activity::running().iter().filter(is_long).for_each(|task| log(task)));
    }
}

/// Takes the bars off the screen while `write` runs.
pub fn above_bars(write: impl FnOnce()) {
    match SCREEN.get() {
        Some(screen) => screen.suspend(write),
        None => write(),
    }
}

fn every(pause: Duration, act: impl Fn() + Send + 'static) {
    // A run that cannot have this thread goes on without showing progress.
    let _ = thread::Builder::new().spawn(move || {
        loop {
            thread::sleep(pause);
            act();
        }
    });
}

fn log(task: &Task) {
    let amount = task.bytes().map(|bytes| {
        let total = task.total().map(|total| format!(" of {}", HumanBytes(total))).unwrap_or_default();
        format!(": {}{total}, {}", HumanBytes(bytes), rate(task))
    });
    let (work, seconds) = (task.work.as_str(), task.started.elapsed().as_secs());
    task.span.in_scope(|| tracing::info!("still {work} after {seconds} s{}", amount.unwrap_or_default()));
}

/// Since the task began. A bar's own estimate would take all that came before its first frame for an instant's work.
fn rate(task: &Task) -> String {
    format!("{}/s", HumanBytes((task.bytes().unwrap_or(0) as f64 / task.started.elapsed().as_secs_f64()) as u64))
}

fn draw() {
    let Some(screen) = SCREEN.get() else { return };
    let mut bars = BARS.lock().unwrap_or_else(PoisonError::into_inner);
    let running = activity::running();
    for (_, ended) in bars.extract_if(.., |(task, _)| !running.iter().any(|other| Arc::ptr_eq(task, other))) {
        ended.finish_and_clear();
        screen.remove(&ended);
    }
    for task in running {
        if !bars.iter().any(|(other, _)| Arc::ptr_eq(&task, other)) {
            let label = printable(&format!("{} {}", task.work.as_str(), task.subject));
            let bar = ProgressBar::hidden().with_message(label).with_elapsed(task.started.elapsed());
            bars.push((task, screen.add(bar)));
        }
    }
    for (task, bar) in bars.iter() {
        let template = match (task.bytes(), task.total()) {
            (None, _) => "{spinner} {msg}  {elapsed}",
            (Some(_), None) => "{spinner} {msg}  {bytes}  {prefix}  {elapsed}",
            (Some(_), Some(_)) => "{spinner} {msg} {wide_bar} {percent}%  {prefix}  {eta} left",
        };
        if let Ok(style) = ProgressStyle::with_template(template) {
            bar.set_style(style);
        }
        bar.set_prefix(rate(task));
        bar.update(|state| {
            task.total().into_iter().for_each(|total| state.set_len(total));
            state.set_pos(task.bytes().unwrap_or(0));
        });
    }
}
