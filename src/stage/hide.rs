//! `exclude` and `mask`: columns whose values never leave ingest.

use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;

use crate::{
    config::{Fields, Lazy, Value},
    domain::{
        Error, Ident, Result, Secret,
        naming::{self, ConfiguredColumn},
        wording,
    },
    format::row::Row,
    lake::manifest::StagedColumn,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Treatment {
    Exclude,
    Null,
    Hash,
}

#[derive(Clone, Default)]
pub struct Hidden {
    columns: Vec<(Ident, Treatment)>,
    key: Option<Lazy<Secret>>,
}

impl std::fmt::Debug for Hidden {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.columns.fmt(f)
    }
}

impl Hidden {
    pub fn read(fields: &mut Fields<'_>, record_key: &[Ident]) -> Self {
        let problems = fields.problems();
        let excluded: Vec<ConfiguredColumn> =
            fields.optional("exclude", "Columns to leave out of stage and bronze").unwrap_or_default();
        let mut columns: Vec<_> =
            excluded.into_iter().map(|ConfiguredColumn(name)| (name, Treatment::Exclude)).collect();
        columns.extend(fields.named(
            "mask",
            "Columns to hash or blank",
            |ConfiguredColumn(name), node| match node.value {
                Value::Null => Some((name, Treatment::Null)),
                _ => {
                    let ways = [("sha256", Treatment::Hash), ("hash", Treatment::Hash), ("null", Treatment::Null)];
                    Some((name, problems.choice(node, "mask", &ways)?))
                }
            },
        ));
        if columns.iter().any(|(_, treatment)| *treatment == Treatment::Hash) && !fields.has("mask_key") {
            let remedy = "add `mask_key: ${MASK_KEY}`; without a key, anyone could hash a guess and compare";
            fields.report("mask", "hashes a column, and there is no `mask_key`", remedy);
        }
        for (name, treatment) in
            columns.iter().filter(|(name, treatment)| record_key.contains(name) && *treatment != Treatment::Hash)
        {
            let setting = if *treatment == Treatment::Exclude { "exclude" } else { "mask" };
            fields.report(
                setting,
                format_args!("removes {}, which is in `key`", name.as_str()),
                "mask it with sha256 instead",
            );
        }
        Self { columns, key: fields.optional("mask_key", "The secret that keys the hashes of `mask`") }
    }

    /// A record that could not be read cannot be masked, so none of its text may be repeated.
    pub fn is_anything(&self) -> bool {
        !self.columns.is_empty()
    }

    /// A name covers its column, the same heading renamed or repeated, and whatever is nested under it.
    fn covers(name: &Ident, column: &StagedColumn) -> bool {
        let is_named = |source: &str| naming::column(source, 0).is_ok_and(|spelt| spelt == *name);
        let within = |source: &String| source.match_indices('.').any(|(dot, _)| is_named(&source[..dot]));
        column.name == *name || column.source_names.iter().any(|source| is_named(source) || within(source))
    }

    fn treatment(&self, column: &StagedColumn) -> Option<Treatment> {
        self.columns.iter().find(|(name, _)| Self::covers(name, column)).map(|(_, treatment)| *treatment)
    }

    /// The columns that reach the stage.
    pub fn kept(&self, columns: &[StagedColumn]) -> Vec<StagedColumn> {
        columns.iter().filter(|column| self.treatment(column) != Some(Treatment::Exclude)).cloned().collect()
    }

    pub fn warn_of_unused(&self, columns: &[StagedColumn]) {
        for (name, _) in
            self.columns.iter().filter(|(name, _)| !columns.iter().any(|column| Self::covers(name, column)))
        {
            let nearest = wording::nearest(name.as_str(), columns.iter().map(|column| column.name.as_str()));
            let hint = nearest.map(|nearest| format!("; {nearest} was staged as it is")).unwrap_or_default();
            tracing::warn!("`exclude` or `mask` names {}, which this batch does not have{hint}", name.as_str());
        }
    }

    /// Gives `None` if there is nothing to do to rows with these columns.
    pub fn masker(&self, columns: &[StagedColumn]) -> Result<Option<Masker>> {
        let treatments: Vec<_> = columns.iter().map(|column| self.treatment(column)).collect();
        let mut mac = None;
        if let Some(key) = self.key.as_ref().filter(|_| treatments.contains(&Some(Treatment::Hash))) {
            let secret = key.get()?;
            if secret.expose().is_empty() {
                return Err(key.place().error("`mask_key` is empty").with_remedy("give it a long random value"));
            }
            mac = Some(
                Hmac::new_from_slice(secret.expose().as_bytes()).map_err(|cause| Error::other(cause.to_string()))?,
            );
        }
        Ok(treatments.iter().any(Option::is_some).then_some(Masker { treatments, mac }))
    }
}

#[derive(Clone)]
pub struct Masker {
    treatments: Vec<Option<Treatment>>,
    mac: Option<Hmac<Sha256>>,
}

impl Masker {
    /// Fills `shown`, which has a cell for each kept column.
    pub fn apply(&self, row: &Row, shown: &mut Row) {
        shown.clear();
        let kept = self.treatments.iter().enumerate().filter(|(_, treatment)| **treatment != Some(Treatment::Exclude));
        for (cell, (column, treatment)) in shown.cells.iter_mut().zip(kept) {
            let start = shown.text.len();
            match (row.value(column), treatment, &self.mac) {
                (Some(value), None, _) => shown.text.extend_from_slice(value),
                (Some(value), Some(Treatment::Hash), Some(mac)) => {
                    let digest = mac.clone().chain_update(value).finalize().into_bytes();
                    shown.text.extend_from_slice(&super::encode::hex_digits(&digest.into()));
                }
                _ => continue,
            }
            *cell = Some(start..shown.text.len());
        }
    }
}
