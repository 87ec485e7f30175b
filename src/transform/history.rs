//! History is never rebuilt away: the guard on rebuilding a silver table.

use std::collections::BTreeSet;

use crate::{
    domain::{Error, Result, TableName, wording},
    target::{
        Session,
        ops::{
            self,
            builds::{BuildLog, History},
            loads::Ledger,
        },
    },
};

/// The batches that the ledger says `bronze` held, and that it no longer has.
pub fn lost_batches(session: &mut dyn Session, bronze: &TableName) -> Result<Vec<String>> {
    let ledger = Ledger::of(bronze).table().name;
    let catalog = session.describe(&[bronze, &ledger])?;
    if !catalog.contains_key(&ledger) {
        return Ok(Vec::new());
    }
    let held =
        catalog.contains_key(bronze).then(|| ops::batch_sizes(session, bronze, None)).transpose()?.unwrap_or_default();
    let loads = Ledger::of(bronze).since(session, 0)?.into_iter();
    Ok(loads
        .filter(|load| load.batch_rows > 0 && !held.contains_key(&load.batch_id))
        .map(|load| load.batch_id)
        .collect())
}

pub fn refuse_foreign(table: &TableName, history: &History) -> Result<()> {
    if history.made_here {
        return Ok(());
    }
    let error =
        Error::config(format!("{} was not made by medalist, and a rebuild would replace its rows", table.label()));
    Err(error.with_remedy("rename that table or the model, or pass --force to replace it"))
}

/// Refuses to rebuild a table whose rows may be the only record of some batches.
pub fn refuse_losing_batches(
    session: &mut dyn Session,
    table: &TableName,
    history: &History,
    bronze: &[&TableName],
) -> Result<()> {
    const SHOWN: usize = 5;
    let label = table.label();
    // The table's rows came from what it read before, which a changed definition may no longer name.
    let sources: BTreeSet<TableName> = BuildLog::of(table)
        .sources(history)
        .into_iter()
        .filter_map(|(bronze, taken)| taken.direct.then_some(bronze))
        .chain(bronze.iter().copied().cloned())
        .collect();
    for bronze in sources.iter().filter(|_| history.ever_finished) {
        let lost = lost_batches(session, bronze)?;
        if !lost.is_empty() {
            let batches = wording::first_few(&lost, SHOWN);
            let message = format!("a rebuild would lose history: {} no longer has batch {batches}", bronze.label());
            let remedy = format!(
                "undo the change or --full-refresh that asks for it, or pass --force to rebuild {label} without them. \
                 A SQL model that should only mirror bronze can say `config(full_refresh=true)`"
            );
            return Err(Error::config(message).with_remedy(remedy));
        }
    }
    Ok(())
}

pub fn never_loaded(bronze: &TableName) -> Error {
    Error::no_data(format!("{} has never been loaded", bronze.full_label())).with_remedy("run its pipeline first")
}
