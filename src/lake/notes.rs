//! Small documents at the top of a pipeline's ingest folder. A field is only ever added, with a default.

use jiff::Timestamp;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::{PipelineFolder, layout};
use crate::{
    domain::{AttemptId, BatchId, Result},
    history::position::Reset,
    lake::manifest::FORMAT_VERSION,
};

pub trait Note: Default + Serialize + DeserializeOwned {
    /// No batch id starts with `_`, so it cannot clash with a batch's folder.
    const FILE: &str;
}

impl PipelineFolder<'_> {
    pub fn note<T: Note>(&self) -> Result<T> {
        layout::read(self.ingest, &self.key(T::FILE)).map(Option::unwrap_or_default)
    }

    /// `change` is called again after a lost race.
    pub fn change_note<T: Note>(&self, mut change: impl FnMut(&mut T)) -> Result<()> {
        #[derive(Serialize)]
        struct Versioned<T> {
            format_version: u32,
            #[serde(flatten)]
            note: T,
        }
        let key = self.key(T::FILE);
        self.ingest.update(&key, &mut |current| {
            let mut note =
                current.map_or_else(|| Ok(T::default()), |bytes| layout::decode(bytes, &self.ingest.url(&key)))?;
            change(&mut note);
            let content = layout::encode(&Versioned { format_version: FORMAT_VERSION, note })?;
            Ok((current != Some(&content[..])).then_some(content))
        })
    }

    pub fn pruned(&self) -> Result<Pruned> {
        self.note()
    }
}

impl Note for Reset {
    const FILE: &str = "_reset.json";
}

/// What `watch` must still know after a restart.
#[derive(Default, Serialize, Deserialize)]
pub struct Watching {
    /// A batch whose run has begun and is not known to have finished.
    pub unfinished: Option<BatchId>,
    /// That batch's newest ingest before the run. A newer one is the run's own.
    pub began_after: Option<AttemptId>,
    /// The batch that the condition started. It is cleared when the condition turns false.
    pub triggered: Option<BatchId>,
}

impl Note for Watching {
    const FILE: &str = "_watch.json";
}

/// A backfill that was cut short.
#[derive(Default, Serialize, Deserialize)]
pub struct Backfilling {
    /// Its first and last batch.
    pub range: Option<(BatchId, BatchId)>,
    #[serde(default)]
    pub began_at: Timestamp,
}

impl Note for Backfilling {
    const FILE: &str = "_backfill.json";
}

/// How far `prune` has come in each layer. It is written before anything is removed.
#[derive(Default, Serialize, Deserialize)]
pub struct Pruned {
    pub ingest: Horizon,
    pub stage: Horizon,
    pub bronze: Horizon,
}

impl Note for Pruned {
    const FILE: &str = "_pruned.json";
}

/// What was pruned had loaded by `loaded_at`, and stood no later than `batch_order`.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Horizon {
    batch_order: Option<Timestamp>,
    loaded_at: Option<Timestamp>,
}

impl Horizon {
    /// Whether a load's rows or files may be gone on purpose.
    pub fn covers(self, (batch_order, loaded_at): (Timestamp, Timestamp)) -> bool {
        Some(batch_order) <= self.batch_order && Some(loaded_at) <= self.loaded_at
    }

    pub fn reach(&mut self, (batch_order, loaded_at): (Timestamp, Timestamp)) {
        *self = Self {
            batch_order: self.batch_order.max(Some(batch_order)),
            loaded_at: self.loaded_at.max(Some(loaded_at)),
        };
    }
}
