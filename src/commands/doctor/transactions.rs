//! Whether a load that fails leaves the old rows, and whether two loads take turns.

use std::{
    sync::mpsc,
    thread,
    time::{Duration, Instant},
};

use super::{Finding, REPORT, Scratch, batch};
use crate::{
    domain::{Error, Result, wording::count},
    lake::PipelineFolder,
    target::{StagedBatch, ops::Lock},
};

const SHORTEST_HOLD: Duration = Duration::from_secs(1);
/// The lock is held this many times as long as it took to get, so that a slow connection is not taken for a wait.
const HOLD_FACTOR: u32 = 4;

/// `emptying` starts the statement that removes the old rows.
pub fn rollback(scratch: &Scratch<'_>, folder: PipelineFolder<'_>, emptying: &str) -> Result<Finding> {
    let (table, staged) = (&scratch.bronze, folder.staged(&batch::id()?));
    let manifest = staged.newest()?.ok_or_else(|| Error::other(format!("{} has lost its manifest", staged.url())))?;
    let batch = StagedBatch { attempt: staged.attempt(&manifest.attempt), manifest: &manifest };
    let (writer, reader) = (&mut *scratch.connect()?, &mut *scratch.connect()?);
    // With one row more than the batch, the old rows can be told from a new copy.
    writer.execute(&format!(r#"INSERT INTO {table} ("LABEL") VALUES ('old')"#))?;
    let old = writer.count_rows(table)?;

    writer.prepare_copy(&batch)?;
    writer.execute("BEGIN")?;
    writer.execute(&format!("{emptying} {table}"))?;
    writer.copy(table, &batch)?;
    let (inside, outside) = (writer.count_rows(table)?, reader.count_rows(table)?);
    writer.execute("ROLLBACK")?;
    for (when, found, expected) in [
        ("inside the transaction", inside, manifest.rows.staged),
        ("for another connection meanwhile", outside, old),
        ("after ROLLBACK", writer.count_rows(table)?, old),
    ] {
        if found != expected {
            return Err(broken(format!("{when} the table had {}, not {expected}", count(found, "row"))));
        }
    }
    Ok(Finding::Sound("readers kept the old rows, during the COPY and after ROLLBACK".to_owned()))
}

pub fn lock(scratch: &Scratch<'_>) -> Result<Finding> {
    if !scratch.site.capabilities().serves_many_processes {
        return Ok(Finding::Skipped("one process at a time holds the whole embedded warehouse".to_owned()));
    }
    let table = &scratch.contested_table();
    let lock = &Lock::of(table);
    let (mut first, mut second) = (scratch.connect()?, scratch.connect()?);
    first.execute(&format!("CREATE TABLE {table} (N NUMBER)"))?;
    first.execute(&lock.table().create)?;

    let (seen, waited) = thread::scope(|threads| {
        let (entered, entry) = mpsc::channel();
        let start = Instant::now();
        let held = lock.transaction(&mut *first, |first| {
            let hold = (start.elapsed() * HOLD_FACTOR).max(SHORTEST_HOLD);
            first.execute(&format!("INSERT INTO {table} (N) VALUES (1)"))?;
            let rival = threads.spawn(move || {
                lock.transaction(&mut *second, |second| {
                    let _ = entered.send(());
                    second.count_rows(table)
                })
            });
            Ok((rival, entry.recv_timeout(hold).is_err()))
        });
        // After a failed COMMIT only closing the session frees the rival, whom the scope waits for.
        drop(first);
        let (rival, waited) = held?;
        let seen = rival.join().map_err(|_| Error::other("the second connection's thread failed"))?;
        Ok::<_, Error>((seen.map_err(|error| error.within("the second connection"))?, waited))
    })?;
    match (waited, seen) {
        (false, _) => Err(broken("the second connection got the lock while the first held it".to_owned())),
        (true, 1) => Ok(Finding::Sound("the second connection waited, then saw the first's commit".to_owned())),
        (true, _) => Err(broken("the second connection waited, but did not see the first's commit".to_owned())),
    }
}

fn broken(how: String) -> Error {
    Error::other(how).with_remedy(REPORT)
}
