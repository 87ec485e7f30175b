//! Giving a batch what was extracted for it before, when its source has moved on.

use super::Memory;
use crate::{
    domain::Result,
    history::position::{Position, Progress, SeenFile},
    lake::{
        Attempt, BatchFolder,
        manifest::{IngestFile, IngestManifest},
    },
};

/// Makes `kept` the batch's newest attempt. A refused one may stand in front of it, and the batch's manifest never
/// moves back, so it is then copied `into` a new one.
pub fn restore(
    batch: &BatchFolder<'_, IngestManifest>,
    mut kept: IngestManifest,
    into: &Attempt<'_>,
) -> Result<IngestManifest> {
    let is_newest = |newest: IngestManifest| newest.attempt == kept.attempt && newest.files.len() == kept.files.len();
    if !batch.newest()?.is_some_and(is_newest) {
        let from = batch.attempt(&kept.attempt);
        kept.files =
            kept.files.iter().map(|file| carry(file, &from, into, &file.stored.name)).collect::<Result<_>>()?;
        kept.attempt = into.id.clone();
        batch.publish(&kept)?;
    }
    Ok(kept)
}

/// For an attempt that never loaded: later batches have taken those of its files that were still there.
pub fn without_landed_files(mut kept: IngestManifest, memory: &Memory) -> IngestManifest {
    if let Some(Position { progress: Progress::Files(seen), .. }) = &mut kept.position {
        let latest = memory.positions.latest_files(memory.reset.epoch);
        seen.retain(|file: &SeenFile| latest.get(&*file.origin).is_none_or(|last| last.revision < file.revision));
        kept.files.retain(|file| seen.iter().any(|seen| seen.origin == file.origin));
    }
    kept
}

pub fn carry(file: &IngestFile, from: &Attempt<'_>, into: &Attempt<'_>, name: &str) -> Result<IngestFile> {
    Ok(IngestFile { stored: into.store(name, from.open(&file.stored)?, &file.origin)?, ..file.clone() })
}
