//! Seeded stories, told to `History` alone. `tests/integration/stories.rs` tells the same ones to the binary.

mod simulation;
mod story;

use story::{Kind, Strategy};

/// For each source kind and strategy, unless `MEDALIST_TEST_STORIES` says otherwise.
const STORIES: u64 = 10_000;

fn tell(kind: Kind) {
    for strategy in Strategy::ALL {
        for seed in story::seeds(STORIES) {
            story::tell(kind, strategy, seed, &mut simulation::Simulation::new(kind, strategy));
        }
    }
}

#[test]
fn a_windowed_source_loses_and_doubles_no_row() {
    tell(Kind::Windowed);
}

#[test]
fn a_snapshot_loses_and_doubles_no_row() {
    tell(Kind::Snapshot);
}

#[test]
fn a_watermark_loses_and_doubles_no_row() {
    tell(Kind::Watermark);
}

#[test]
fn a_file_drop_loses_and_doubles_no_row() {
    tell(Kind::Drop);
}
