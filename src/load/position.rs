//! A source's position, as the ledger has it.

use super::{Request, receipt};
use crate::{
    domain::{Result, TableName},
    history::position::{Position, Positions},
    lake::PipelineFolder,
    target::{
        Session,
        ops::loads::{Ledger, Load},
    },
};

/// The positions that an extract starts from; for `only`, see [`Ledger::positions`].
///
/// The source will move on, and nobody need run the last batch again. So its receipt is written here if it is missing.
pub fn positions(
    session: &mut dyn Session,
    folder: PipelineFolder<'_>,
    table: &TableName,
    only: Option<&str>,
) -> Result<Positions> {
    let ledger = Ledger::of(table);
    let loads = if ledger.has_positions(session)? { ledger.positions(session, only)? } else { Vec::new() };
    if let Some((last, _)) = loads.last() {
        receipt::complete(folder, last)?;
        if !session.exists(table)? {
            tracing::warn!(
                "{} is gone, but its source goes on from where it was: use `medalist replay`",
                table.label()
            );
        }
    } else if let Some(last) = folder.latest_receipt()?
        && folder.last_loaded(&last.batch_id)?.is_some_and(|loaded| loaded.position.is_some())
    {
        tracing::warn!(
            "the ledger has lost the position that batch {} reached, so the source is read from its start. \
             After `medalist replay`, bronze has those rows twice; replay first to go on from that position",
            last.batch_id
        );
    }
    Ok(by_batch(loads))
}

/// What to record for a batch that offers this position. It needs the table's lock.
pub(super) fn advance(session: &mut dyn Session, request: &Request<'_>, offered: &Position) -> Result<Position> {
    let batch = request.batch.as_str();
    let so_far = so_far(session, request.table, batch, offered)?;
    if request.replay.is_none() {
        so_far.admit(batch, offered, request.settings.strategy.replaces())?;
    }
    Ok(so_far.advanced(offered))
}

pub(super) fn so_far(
    session: &mut dyn Session,
    table: &TableName,
    batch: &str,
    offered: &Position,
) -> Result<Positions> {
    Ledger::of(table).positions(session, offered.stretch().map(|_| batch)).map(by_batch)
}

fn by_batch(loads: Vec<(Load, Position)>) -> Positions {
    Positions(loads.into_iter().map(|(load, position)| (load.batch_id, position)).collect())
}
