//! What each kind of commit does, and the state that a table's commits add up to.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::{Batch, Change, Commit, Cursor, Delivery, Landing, Layer, Load, Rank, State};
use crate::domain::{AttemptId, BatchId};

#[derive(Clone, Default)]
pub struct History {
    commits: Vec<Commit>,
    deliveries: BTreeMap<u64, Delivery>,
    by_attempt: HashMap<AttemptId, u64>,
    by_batch: HashMap<BatchId, Vec<u64>>,
    by_rank: BTreeSet<(Rank, u64)>,
    /// Those that are held or owed, and the samples that stand. A load looks at these, and not at all of the past.
    present: BTreeSet<u64>,
    samples: BTreeSet<u64>,
    cursor: Cursor,
}

impl FromIterator<Commit> for History {
    fn from_iter<I: IntoIterator<Item = Commit>>(commits: I) -> Self {
        let mut history = Self::default();
        history.extend(commits);
        history
    }
}

impl Extend<Commit> for History {
    fn extend<I: IntoIterator<Item = Commit>>(&mut self, commits: I) {
        for commit in commits {
            self.apply(&commit);
            self.commits.push(commit);
        }
    }
}

impl History {
    fn apply(&mut self, commit: &Commit) {
        match &commit.change {
            Change::Load(load) => self.apply_load(commit, load),
            Change::Prune { layer, deliveries } => deliveries.iter().for_each(|id| self.prune(*layer, *id)),
            Change::Reset { epoch, to } => self.cursor.reset(commit, *epoch, *to),
            Change::Lost { deliveries } => {
                for id in deliveries {
                    if self.deliveries.get(id).is_some_and(Delivery::stands) {
                        self.set(*id, State::Owed);
                    }
                }
            }
            Change::Sampled { deliveries } => {
                for id in deliveries {
                    let Some(delivery) = self.deliveries.get_mut(id) else { continue };
                    delivery.staged.is_sample = true;
                    self.samples.extend(delivery.stands().then_some(*id));
                }
            }
        }
    }

    fn apply_load(&mut self, commit: &Commit, load: &Load) {
        for (id, state) in Vec::from_iter(self.displaced_by(load).into_iter().map(|(other, state)| (other.id, state))) {
            self.set(id, state);
            if let Some(withdrawn) = self.deliveries.get_mut(&id).filter(|_| state == State::Withdrawn) {
                withdrawn.withdrawn_by = Some(commit.seq);
            }
        }
        let staged = &load.staged;
        let id = *self.by_attempt.entry(staged.ingest_attempt.clone()).or_insert(commit.seq);
        match self.deliveries.get_mut(&id) {
            Some(_) if load.landing == Landing::Nowhere => return,
            Some(known) => {
                let (position, is_sample) = (known.staged.position.take(), known.staged.is_sample);
                known.staged = super::Staged { position, is_sample, ..staged.clone() };
                (known.loaded, known.loaded_at) = (commit.seq, commit.at);
                (known.is_stage_pruned, known.is_repeat) = (false, false);
            }
            None => {
                self.by_batch.entry(staged.batch.clone()).or_default().push(id);
                self.by_rank.insert((load.rank, id));
                self.samples.extend(staged.is_sample.then_some(id));
                staged.position.iter().for_each(|position| self.cursor.advance(id, &staged.batch, position));
                let delivery = Delivery {
                    id,
                    pipeline: commit.pipeline.clone(),
                    rank: load.rank,
                    state: State::Held,
                    staged: staged.clone(),
                    loaded: commit.seq,
                    loaded_at: commit.at,
                    is_ingest_pruned: false,
                    is_stage_pruned: false,
                    withdrawn_by: None,
                    strategy: load.strategy,
                    is_whole_batch: load.strategy.supersedes(staged.position.is_some()).withdraws(),
                    is_repeat: load.landing == Landing::Nowhere,
                };
                self.deliveries.insert(id, delivery);
            }
        }
        self.set(id, load.landing.state());
    }

    /// The other deliveries whose state `load` changes, each with its new one.
    pub(super) fn displaced_by(&self, load: &Load) -> Vec<(&Delivery, State)> {
        let (staged, mut displaced) = (&load.staged, BTreeMap::new());
        if load.supersedes.truncates() {
            for other in self.each(&self.present).filter(|other| *other.batch() != staged.batch) {
                // A table that shows an old batch for a while owes its readers the later one.
                let is_later = other.rank > load.rank && other.rows() > 0;
                displaced.insert(other.id, (other, if is_later { State::Owed } else { State::Truncated }));
            }
        }
        let corrected = self.of_batch(&staged.batch).filter(|_| load.supersedes.withdraws());
        let is_real = !staged.is_sample && self.of_attempt(&staged.ingest_attempt).is_none();
        for other in corrected.chain(self.each(&self.samples).filter(|_| is_real)) {
            displaced.insert(other.id, (other, State::Withdrawn));
        }
        displaced.into_values().filter(|(other, _)| other.staged.ingest_attempt != staged.ingest_attempt).collect()
    }

    fn prune(&mut self, layer: Layer, id: u64) {
        let Some(delivery) = self.deliveries.get_mut(&id) else { return };
        match (layer, delivery.state) {
            (Layer::Ingest, _) => delivery.is_ingest_pruned = true,
            (Layer::Stage, _) => delivery.is_stage_pruned = true,
            (Layer::Bronze, State::Held) => self.set(id, State::Pruned),
            (Layer::Bronze, State::Owed) => self.set(id, State::Abandoned),
            (Layer::Bronze, _) => {}
        }
    }

    fn set(&mut self, id: u64, state: State) {
        let Some(delivery) = self.deliveries.get_mut(&id) else { return };
        delivery.state = state;
        match state {
            State::Held | State::Owed => self.present.insert(id),
            State::Truncated | State::Pruned | State::Abandoned => self.present.remove(&id),
            State::Withdrawn => self.present.remove(&id) | self.samples.remove(&id),
        };
    }

    fn each<'a>(&'a self, ids: impl IntoIterator<Item = &'a u64>) -> impl Iterator<Item = &'a Delivery> {
        ids.into_iter().filter_map(|id| self.deliveries.get(id))
    }

    pub fn commits(&self) -> &[Commit] {
        &self.commits
    }

    /// The `seq` of the last commit, or 0.
    pub fn head(&self) -> u64 {
        self.commits.last().map_or(0, |commit| commit.seq)
    }

    pub fn loads(&self) -> impl DoubleEndedIterator<Item = (&Commit, &Load)> {
        self.commits.iter().filter_map(|commit| Some((commit, commit.load()?)))
    }

    /// The `seq` of the last load, or 0.
    pub fn last_load(&self) -> u64 {
        self.loads().next_back().map_or(0, |(commit, _)| commit.seq)
    }

    /// As it was once commit `seq` had been made.
    pub fn until(&self, seq: u64) -> Self {
        self.commits.iter().take_while(|commit| commit.seq <= seq).cloned().collect()
    }

    pub fn cursor(&self) -> &Cursor {
        &self.cursor
    }

    /// The delivery that brought the cursor to where it is.
    pub fn at_cursor(&self) -> Option<&Delivery> {
        self.deliveries.get(&self.cursor.moved_by)
    }

    /// In the order of their first loads, the withdrawn ones too.
    pub fn deliveries(&self) -> impl DoubleEndedIterator<Item = &Delivery> {
        self.deliveries.values()
    }

    /// By rank, the latest last.
    pub fn standing(&self) -> impl DoubleEndedIterator<Item = &Delivery> {
        self.by_rank.iter().filter_map(|(_, id)| self.deliveries.get(id)).filter(|delivery| delivery.stands())
    }

    pub fn of_attempt(&self, attempt: &AttemptId) -> Option<&Delivery> {
        self.deliveries.get(self.by_attempt.get(attempt)?)
    }

    /// Those that stand, in the order of their first loads.
    pub fn of_batch<'a>(&'a self, batch: &BatchId) -> impl Iterator<Item = &'a Delivery> + use<'a> {
        self.each(self.by_batch.get(batch).into_iter().flatten()).filter(|delivery| delivery.stands())
    }

    /// The delivery that makes its batch the table's latest.
    pub fn latest(&self) -> Option<&Delivery> {
        self.standing().rfind(|delivery| !delivery.is_repeat)
    }

    /// By date.
    pub fn batches(&self) -> Vec<Batch<'_>> {
        let batch = |id| {
            let deliveries: Vec<&Delivery> = self.of_batch(id).collect();
            Some(Batch { last: deliveries.last()?, deliveries })
        };
        let mut batches: Vec<Batch<'_>> = self.by_batch.keys().filter_map(batch).collect();
        batches.sort_by_key(|batch| (batch.order(), batch.last.id));
        batches
    }

    pub(super) fn has_samples(&self) -> bool {
        !self.samples.is_empty()
    }

    /// The rank of a new delivery: the first that is free from `wanted` on, or else one above all.
    pub(super) fn free_rank(&self, wanted: Option<Rank>, now: Rank) -> Rank {
        let above_all = || self.by_rank.last().map_or(now, |(top, _)| now.max(top.next()));
        let mut rank = wanted.unwrap_or_else(above_all);
        for (taken, _) in self.by_rank.range((rank, 0)..) {
            match rank.cmp(taken) {
                std::cmp::Ordering::Less => break,
                _ => rank = taken.next(),
            }
        }
        rank
    }
}
