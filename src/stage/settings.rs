//! The pipeline settings that staging reads.

use std::{num::NonZero, thread};

use super::hide::Hidden;
use crate::{
    config::{Choice, Fields},
    domain::{Error, Ident, Result, naming::ConfiguredColumn, wording},
    format::{
        self,
        columns::Columns,
        settings::{KB, MB, size},
    },
    lake::manifest::Compression,
};

#[derive(Clone, Debug)]
pub struct Settings {
    pub key: Vec<Ident>,
    /// Besides the key: a setting, and the columns of which it needs one in a batch with rows.
    pub required_columns: Vec<(&'static str, Vec<Ident>)>,
    pub(super) reader: format::Settings,
    pub(super) hidden: Hidden,
    pub compression: Compression,
    pub(super) max_rejected: u64,
    pub(super) names_rejects_file: bool,
    pub(super) part_size: usize,
    pub(super) workers: usize,
    /// How much input a worker takes at a time.
    pub(super) block_size: usize,
}

impl Default for Settings {
    fn default() -> Self {
        let workers = thread::available_parallelism().map_or(1, NonZero::get);
        Self {
            key: Vec::new(),
            required_columns: Vec::new(),
            reader: format::Settings::default(),
            hidden: Hidden::default(),
            compression: Compression::default(),
            max_rejected: 0,
            names_rejects_file: true,
            part_size: 128 * MB,
            workers,
            // More cores get smaller blocks, so that memory does not grow with the machine.
            block_size: (2 * MB / workers).clamp(16 * KB, 256 * KB),
        }
    }
}

impl Settings {
    /// For a lake that will be gone before anyone could open the rejects file.
    pub fn in_passing_lake(self) -> Self {
        Self { names_rejects_file: false, ..self }
    }

    /// Reads a pipeline's mapping. A bad value is reported through `fields` and keeps its default.
    pub fn read(fields: &mut Fields) -> Self {
        let defaults = Self::default();
        let key = key(fields);
        let mut settings = Self {
            hidden: Hidden::read(fields, &key),
            key,
            reader: format::Settings::read(fields),
            compression: fields.optional("compression", "Of the staged parts").unwrap_or_default(),
            max_rejected: fields
                .optional("max_rejected", "How many broken rows a batch may have and still load. Default: 0")
                .unwrap_or(defaults.max_rejected),
            // 230MB leaves a part under 250 million bytes.
            part_size: size(
                fields,
                "part_size",
                "The compressed size at which the next part starts. Default: 128MB",
                KB..=230 * MB,
            )
            .unwrap_or(defaults.part_size),
            ..defaults
        };
        settings.read_file_settings(fields);
        settings
    }

    /// Reads how the files were saved, from the pipeline and then from its source, whose own keys are left to it.
    pub fn read_file_settings(&mut self, fields: &mut Fields) {
        self.reader.read_file_settings(fields);
    }

    /// Checks for the columns that a batch with rows must have.
    pub(super) fn check_required(&self, found: &Columns) -> Result<()> {
        const SHOWN: usize = 40;
        let key = self.key.chunks(1).map(|column| ("key", column));
        let others = self.required_columns.iter().map(|(setting, columns)| (*setting, columns.as_slice()));
        let are_absent = |columns: &[Ident]| columns.iter().all(|column| found.index(column).is_none());
        let Some((setting, [missing, ..])) = key.chain(others).find(|(_, columns)| are_absent(columns)) else {
            return Ok(());
        };
        let names = || found.staged.iter().map(|column| column.name.as_str());
        let present = wording::first_few(names(), SHOWN);
        let hint = wording::nearest(missing.as_str(), names()).map(|name| format!("did you mean {name}? "));
        let message = format!("the `{setting}` column {} is missing; the columns are: {present}", missing.as_str());
        Err(Error::refused(message).with_remedy(format!(
            "{}correct `{setting}`, or map the source's name to it with `rename:`",
            hint.unwrap_or_default()
        )))
    }
}

fn key(fields: &mut Fields) -> Vec<Ident> {
    let mut key = Vec::new();
    for ConfiguredColumn(column) in
        fields.optional::<Vec<_>>("key", "The columns of RECORD_KEY, by their names after `rename`").unwrap_or_default()
    {
        if key.contains(&column) {
            fields.report("key", format_args!("names {} twice", column.as_str()), "list each column once");
        } else {
            key.push(column);
        }
    }
    key
}

impl Choice for Compression {
    const OPTIONS: &[(&str, Self)] = &[("zstd", Self::Zstd), ("gzip", Self::Gzip)];
}
