//! The warnings of a query, which are all that a server says of some rows and values that it left out.

use std::collections::BTreeMap;

use mysql_async::{Conn, prelude::Queryable};

use super::failure;
use crate::domain::{Error, Result};

/// A limit was reached: of `UNCOMPRESS`, `GROUP_CONCAT`, a packet, time, or recursion and examined rows.
const LIMITS: [u32; 7] = [1256, 1260, 1301, 1317, 1931, 1969, 3024];
/// A value did not fit its type or character set.
const MISFITS: [u32; 5] = [1264, 1265, 1406, 1916, 1977];

/// Refuses the last query's result if it is not whole, and logs each other kind of warning once.
pub async fn check(connection: &mut Conn) -> Result<()> {
    let listed: Vec<(String, u32, String)> = connection.query("SHOW WARNINGS").await.map_err(failure)?;
    let raised: Option<usize> = connection.query_first("SHOW COUNT(*) WARNINGS").await.map_err(failure)?;
    let mut kinds = BTreeMap::new();
    for (_, code, message) in &listed {
        if let Some(remedy) = remedy_for_loss(*code, message) {
            let message = format!("the server cut the result short: {message} (warning {code})");
            return Err(Error::refused(message).with_remedy(remedy));
        }
        kinds.entry(code).or_insert((message, 0_usize)).1 += 1;
    }
    for (code, (first, count)) in kinds {
        tracing::warn!("the server warned: {first} (warning {code}, {count} in all)");
    }
    match raised.filter(|raised| *raised > listed.len()) {
        None => Ok(()),
        Some(raised) => Err(Error::refused(format!(
            "the server kept only {} of {raised} warnings, so the result may not be whole",
            listed.len()
        ))
        .with_remedy("change the query so that it raises fewer, as with NULLIF(divisor, 0)")),
    }
}

fn remedy_for_loss(code: u32, message: &str) -> Option<&'static str> {
    // Only newer servers warn of a cut sort key, so it is known by the setting's name.
    if LIMITS.contains(&code) || message.contains("max_sort_length") {
        return Some("raise that limit on the server, or change the query to stay within it");
    }
    MISFITS.contains(&code).then_some("cast the value to a type that holds it")
}
