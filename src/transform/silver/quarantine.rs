//! The data test that every declared silver table has: not too much of a batch may be quarantined.

use std::collections::HashMap;

use jiff::{civil::DateTime, tz::TimeZone};

use super::{Spec, quarantine_of, spec::Allowance};
use crate::{
    domain::{Error, Result, TableName, wording::count},
    target::{
        Session,
        ops::{
            builds::BuildLog,
            loads::{Ledger, Load},
        },
    },
    transform::data_test::Finding,
};

/// Judges what the table's latest build took.
pub fn test(session: &mut dyn Session, spec: &Spec, silver: &TableName, bronze: &TableName) -> Result<Option<Finding>> {
    let log = BuildLog::of(silver);
    let taken = log.taken(&log.history(session)?, bronze).unwrap_or_default();
    let loads = Ledger::of(bronze).between(session, taken.after, taken.through)?;
    Ok(judge(session, spec, &quarantine_of(silver), &loads)?.1)
}

/// Counts the quarantine's rows, and judges the batches of `loads`. Those are the latest build's, so a failure
/// stands until a further load, however often `transform` runs.
pub fn judge(
    session: &mut dyn Session,
    spec: &Spec,
    table: &TableName,
    loads: &[Load],
) -> Result<(u64, Option<Finding>)> {
    // Under `append` a batch holds several deliveries, which their staging times tell apart.
    let query =
        format!(r#"SELECT "BATCH_ID", "DATE_TO_WAREHOUSE", COUNT(*), MIN("REASON") FROM {table} GROUP BY 1, 2"#);
    let by_delivery: HashMap<(Option<String>, Option<DateTime>), (u64, String)> = session
        .execute(&query)?
        .read(|cells| Ok(((cells.optional()?, cells.optional()?), (cells.next()?, cells.next()?))))?;
    let mut failures = Vec::new();
    for load in loads {
        let delivery = (Some(load.batch_id.clone()), Some(TimeZone::UTC.to_datetime(load.staged_at)));
        let Some((failed, reason)) = by_delivery.get(&delivery) else { continue };
        let verdict = match spec.max_quarantined {
            _ if *failed >= load.rows_staged => "is quarantined whole",
            Some(Allowance::Rows(most)) if *failed > most => "is beyond `max_quarantined`",
            Some(Allowance::Share(most)) if *failed as f64 > load.rows_staged as f64 * most => {
                "is beyond `max_quarantined`"
            }
            _ => continue,
        };
        let rows = count(load.rows_staged, "row");
        failures.push(format!("batch {} {verdict}: {failed} of {rows}, such as \"{reason}\"", load.batch_id));
    }
    let remedy = format!("see REASON in {}, then correct the source's data or the `silver:` block", table.label());
    let failure = (!failures.is_empty()).then(|| Finding {
        failures: failures.len() as u64,
        error: Error::refused(failures.join("; ")).with_remedy(remedy),
    });
    Ok((by_delivery.values().map(|(rows, _)| rows).sum(), failure))
}
