//! What reading a file shows about how it was saved, for the log and the manifest.

use std::sync::OnceLock;

use encoding_rs::{Encoding, UTF_8};
use tracing::{info, warn};

use crate::{
    domain::wording::count,
    format::{Detected, ReplyFormat},
};

/// Some of it is known only once the file has been read to its end.
#[derive(Default)]
pub struct Findings {
    pub encoding: OnceLock<&'static Encoding>,
    pub guessed_encoding: OnceLock<&'static Encoding>,
    /// The delimiter, and the header's line.
    pub table: OnceLock<(u8, Option<u64>)>,
    pub skipped_lines: OnceLock<u64>,
    pub omitted: OnceLock<u64>,
}

impl Findings {
    pub fn detected(&self, origin: &str, format: ReplyFormat) -> Detected {
        let guessed = self.guessed_encoding.get();
        Detected {
            origin: origin.to_owned(),
            containers: Vec::new(),
            sheet: None,
            format,
            encoding: self.encoding.get().or(guessed).unwrap_or(&UTF_8).name().to_lowercase(),
            encoding_is_guess: guessed.is_some(),
            delimiter: self.table.get().map(|(delimiter, _)| char::from(*delimiter)),
            header_row: self.table.get().and_then(|(_, line)| *line),
            skipped_lines: self.skipped_lines.get().copied().unwrap_or_default(),
        }
    }
}

/// Says how a file differs from plain comma-separated UTF-8 or JSON, if it does.
pub fn log(file: &Detected) {
    let Detected { origin, encoding, .. } = file;
    if file.encoding_is_guess {
        warn!("{origin} is not UTF-8, and was read as {encoding}; set `encoding` to confirm that, or to name another");
    }
    let differences = [
        (!file.containers.is_empty()).then(|| format!("unpacked from {}", file.containers.join(", then "))),
        (encoding != "utf-8" && !file.encoding_is_guess).then(|| format!("encoding {encoding}")),
        file.delimiter.filter(|delimiter| *delimiter != ',').map(|delimiter| format!("delimiter {delimiter:?}")),
        file.header_row.filter(|line| *line > 1).map(|line| format!("header on line {line}")),
        (file.skipped_lines > 0).then(|| format!("{} skipped", count(file.skipped_lines, "line"))),
    ];
    let differences: Vec<_> = differences.into_iter().flatten().collect();
    if !differences.is_empty() {
        info!("{origin}: {}", differences.join(", "));
    }
}
