//! A load's manifests and files in the two lakes, against the ledger and their checksums.

use super::Verifier;
use crate::{
    domain::{Error, ErrorKind, Reason, Result},
    lake::{
        Attempt,
        manifest::{StageManifest, StoredFile},
    },
    target::ops::loads::Load,
};

impl Verifier<'_> {
    pub(super) fn check_ingest(&mut self, load: &Load) -> Result<()> {
        let (batch, attempt, _) = load.ids()?;
        let (folder, may_be_gone) = (self.folder.ingested(&batch), self.pruned.ingest.covers(load.age()));
        let problem = match folder.manifest(&attempt) {
            Ok(Some(ingest)) => {
                self.damage(&folder.attempt(&attempt), ingest.files.iter().map(|file| &file.stored), may_be_gone)?
            }
            Ok(None) => (!may_be_gone).then(|| format!("{}{attempt} has no manifest", folder.url())),
            Err(error) => Some(as_difference(error)?),
        };
        if let Some(problem) = problem {
            let request = self.job.extract_request(self.pipeline, &batch)?;
            let can_reread =
                self.pipeline.load.strategy.replaces() && self.pipeline.source.has_no_past(&request) == Ok(false);
            let reread = format!(", or read the source again: {}", self.command("run", &load.batch_id));
            let repair = format!("restore it from the bucket's versions{}", if can_reread { &reread } else { "" });
            self.differs(&load.batch_id, "ingest", problem, repair);
        } else if !may_be_gone && !self.folder.has_receipt(&batch, &attempt)? {
            let problem = format!("attempt {attempt} has loaded, but has no receipt");
            self.differs(&load.batch_id, "ingest", problem, self.command("replay", &load.batch_id));
        }
        Ok(())
    }

    pub(super) fn check_stage(&mut self, load: &Load) -> Result<Option<StageManifest>> {
        let (batch, ingest_attempt, attempt) = load.ids()?;
        let may_be_gone = self.pruned.stage.covers(load.age()) || self.pruned.ingest.covers(load.age());
        let is_as_loaded = |stage: &StageManifest| {
            let in_parts = stage.parts.iter().map(|part| part.rows).sum();
            (&stage.ingest_attempt, in_parts, &stage.content_digest)
                == (&ingest_attempt, load.rows_staged, &load.content_digest)
        };
        let (problem, manifest) = match self.folder.find_stage(&batch, &attempt) {
            Ok(Some((folder, stage))) if is_as_loaded(&stage) => {
                let files = stage.parts.iter().map(|part| &part.stored).chain(&stage.rejects);
                (self.damage(&folder.staged(&batch).attempt(&attempt), files, may_be_gone)?, Some(stage))
            }
            Ok(Some(_)) => {
                (Some(format!("the manifest of stage attempt {attempt} is not what the ledger says loaded")), None)
            }
            Ok(None) => {
                ((!may_be_gone).then(|| format!("{}{attempt} is missing", self.folder.staged(&batch).url())), None)
            }
            Err(error) => (Some(as_difference(error)?), None),
        };
        if let Some(problem) = problem {
            self.differs(&load.batch_id, "stage", problem, self.command("replay", &load.batch_id));
        }
        Ok(manifest)
    }

    /// What is wrong with the first of `files` that is not as its manifest has it.
    fn damage<'f>(
        &mut self,
        attempt: &Attempt<'_>,
        files: impl Iterator<Item = &'f StoredFile>,
        may_be_gone: bool,
    ) -> Result<Option<String>> {
        for file in files {
            if may_be_gone && attempt.lacks_any([file])? {
                continue;
            }
            match attempt.verify(file) {
                Ok(()) => self.proof.files += 1,
                Err(error) if error.kind() == ErrorKind::Refused => return Ok(Some(error.message())),
                Err(error) => return Err(error),
            }
        }
        Ok(None)
    }
}

/// A manifest that cannot be understood is a finding. A lake that cannot be reached is not.
fn as_difference(error: Error) -> Result<String> {
    if error.is(Reason::Damaged) { Ok(error.message()) } else { Err(error) }
}
