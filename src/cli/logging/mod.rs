//! Logs on stderr, as text or JSON, with secrets removed. `MEDALIST_LOG` sets the level.

mod json;
mod progress;

use std::{
    env,
    io::{self, IsTerminal, Write},
    sync::OnceLock,
};

use base64::prelude::{BASE64_STANDARD, Engine};
use clap::ValueEnum;
use percent_encoding::percent_decode_str;
use tracing::{Level, Metadata, level_filters::LevelFilter};
use tracing_subscriber::{
    filter::{Targets, filter_fn},
    fmt,
    prelude::*,
};

use super::table::printable;
use crate::{
    domain::{Error, ErrorKind, RunId, Secret, secret::redact},
    runtime::activity::relay,
};

/// Set when the lines are JSON.
static JSON: OnceLock<json::Lines> = OnceLock::new();

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

impl LogFormat {
    /// For a command line that could not be parsed.
    pub fn guess() -> Self {
        let words: Vec<String> = env::args_os().map(|word| word.to_string_lossy().into_owned()).collect();
        let words = || words.iter().flat_map(|word| word.splitn(2, '='));
        let flag = words().zip(words().skip(1)).find(|(flag, _)| *flag == "--log-format");
        let asked = flag.map(|(_, value)| value.to_owned()).or_else(|| env::var("MEDALIST_LOG_FORMAT").ok());
        if asked.as_deref() == Some("json") { Self::Json } else { Self::Text }
    }
}

pub fn start(format: LogFormat, run: Option<&RunId>) {
    mask_proxy_logins();
    let level = env::var("MEDALIST_LOG").ok().and_then(|level| level.parse().ok()).unwrap_or(LevelFilter::INFO);
    // The HTTP and Snowflake crates log tokens and whole requests, so only our own lines are ever shown.
    let ours = Targets::new().with_target(env!("CARGO_CRATE_NAME"), level);
    let filter = filter_fn(move |line| match line.is_span() {
        // People have no use for the run's id on every line.
        true if line.name() == "run" && format == LogFormat::Text => false,
        // Spans pass at any level, so that a warning still says which client and pipeline it is about.
        true => ours.would_enable(line.target(), &Level::ERROR),
        false => ours.would_enable(line.target(), line.level()),
    });
    match format {
        LogFormat::Text => {
            let lines = fmt::layer().with_writer(TextLines).with_ansi(false).with_target(false).with_timer(Clock);
            tracing_subscriber::registry().with(lines.with_filter(filter)).init();
        }
        LogFormat::Json => {
            let lines = JSON.get_or_init(|| json::Lines { run: run.cloned() });
            tracing_subscriber::registry().with(lines.clone().with_filter(filter)).init();
            relay::through_log();
            std::panic::set_hook(Box::new(|panic| error(&Error::other(panic.to_string()))));
        }
    }
    if level >= LevelFilter::INFO {
        progress::show(format == LogFormat::Text);
    }
}

/// Reports what a command failed with, whatever `MEDALIST_LOG` says.
pub fn error(error: &Error) {
    let (level, label) = match error.kind() {
        ErrorKind::NoData => (Level::WARN, "no data"),
        _ => (Level::ERROR, "error"),
    };
    match JSON.get() {
        Some(lines) => lines.error(level, error),
        None => write_text(&format!("{label}: {error}\n"), label, level),
    }
}

/// A proxy's error page can quote the header that carried the login.
fn mask_proxy_logins() {
    for name in ["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "http_proxy", "https_proxy", "all_proxy"] {
        let proxy = std::env::var(name).unwrap_or_default();
        if let Some((login, _)) = proxy.split_once("://").map_or(&*proxy, |(_, rest)| rest).rsplit_once('@') {
            Secret::new(BASE64_STANDARD.encode(percent_decode_str(login).collect::<Vec<_>>()));
        }
    }
}

struct Clock;

impl fmt::time::FormatTime for Clock {
    fn format_time(&self, line: &mut fmt::format::Writer<'_>) -> std::fmt::Result {
        write!(line, "{}", jiff::Timestamp::now().strftime("%H:%M:%SZ"))
    }
}

struct TextLines;

impl fmt::MakeWriter<'_> for TextLines {
    type Writer = TextLine;

    fn make_writer(&self) -> TextLine {
        TextLine(Level::INFO)
    }

    fn make_writer_for(&self, line: &Metadata<'_>) -> TextLine {
        TextLine(*line.level())
    }
}

/// Each write is a whole log line, so a secret cannot be split across two.
struct TextLine(Level);

impl Write for TextLine {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        write_text(&String::from_utf8_lossy(line), self.0.as_str(), self.0);
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Messages quote users' data, which must not be able to drive the terminal. So `label` gets its colour last.
fn write_text(text: &str, label: &str, level: Level) {
    let mut safe = redact(text).split('\n').map(printable).collect::<Vec<_>>().join("\n");
    if has_colour() {
        let colour = match level {
            Level::ERROR => 31,
            Level::WARN => 33,
            Level::INFO => 32,
            _ => 34,
        };
        safe = safe.replacen(label, &format!("\x1b[{colour}m{label}\x1b[0m"), 1);
    }
    progress::above_bars(|| drop(io::stderr().write_all(safe.as_bytes())));
}

fn has_colour() -> bool {
    io::stderr().is_terminal()
        && env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
        && env::var_os("TERM").is_some_and(|name| name != "dumb")
}
