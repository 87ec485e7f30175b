//! Counting a bronze table's rows and hashing their values again, inside the warehouse.

use std::collections::BTreeMap;

use crate::{
    domain::{
        HashSum, Ident, Result, TableName,
        naming::METADATA,
        sql::{self, literal},
    },
    history::{Batch, History},
    target::{Session, ops},
};

/// Snowflake takes at most 16,384 values in a list, so for more batches than this the whole table is read.
const MOST_LISTED: usize = 1000;
const STORED_HASH: &str = r#""RECORD_HASH""#;

/// One batch's rows.
#[derive(Clone, Copy, Default)]
pub struct Tally {
    pub rows: u64,
    /// Rows whose values no longer give their RECORD_HASH.
    pub changed: u64,
    digest: HashSum,
}

impl Tally {
    /// A digest that the ledger has damaged agrees with nothing.
    pub fn agrees_with(&self, batch: &Batch<'_>) -> bool {
        let due = batch.deliveries.iter().filter(|delivery| delivery.rows_due() > 0);
        let digest =
            due.map(|it| it.staged.content_digest.parse().ok()).try_fold(HashSum::default(), |mut sum, own| {
                sum.add(own?);
                Some(sum)
            });
        self.rows == batch.rows_due() && self.changed == 0 && Some(self.digest) == digest
    }
}

#[derive(Default)]
pub struct Survey {
    tallies: Tallies,
    text_columns: Vec<Ident>,
    typed_columns: Vec<Ident>,
}

/// By batch. Rows with no batch id count under the empty one.
#[derive(Default)]
struct Tallies {
    own: BTreeMap<String, Tally>,
    foreign: BTreeMap<String, u64>,
}

pub fn survey(
    session: &mut dyn Session,
    table: &TableName,
    history: &History,
    only: Option<&[&str]>,
) -> Result<Survey> {
    let Some(relation) = session.relation(table)? else { return Ok(Survey::default()) };
    let columns = relation.columns.into_iter().filter(|column| !METADATA.contains(&column.name.as_str()));
    let (text, typed): (Vec<_>, Vec<_>) = columns.partition(|column| column.data_type.starts_with("VARCHAR"));
    let [text_columns, typed_columns] =
        [text, typed].map(|kind| Vec::from_iter(kind.into_iter().map(|column| column.name)));
    let tallies =
        tallies(session, (table, history), &record_hash(&text_columns), only.filter(|only| only.len() <= MOST_LISTED))?;
    Ok(Survey { tallies, text_columns, typed_columns })
}

impl Survey {
    pub fn tally(&self, batch: &str) -> Tally {
        self.tallies.own.get(batch).copied().unwrap_or_default()
    }

    /// The rows of each batch that no load put there.
    pub fn foreign(&self) -> &BTreeMap<String, u64> {
        &self.tallies.foreign
    }

    pub fn batches(&self) -> impl Iterator<Item = (&String, &Tally)> {
        self.tallies.own.iter()
    }

    /// Tallies a batch again where the table's own DDL explains a difference, and says whether that proves its values.
    /// A column's default is no part of a hash, and a typed column has lost the text that was hashed.
    pub fn allowing_for_ddl(
        &self,
        session: &mut dyn Session,
        (table, history): (&TableName, &History),
        batch: &str,
        staged: Option<&[Ident]>,
    ) -> Result<Option<(Tally, bool)>> {
        let was_staged = |name: &Ident| staged.is_none_or(|staged| staged.contains(name));
        let is_provable = !self.typed_columns.iter().any(was_staged);
        let hash = if is_provable {
            let defaulted = defaulted_columns(session, table)?;
            let is_hashed =
                |name: &&Ident| !defaulted.contains(name) || staged.is_some_and(|staged| staged.contains(name));
            let hashed: Vec<Ident> = self.text_columns.iter().filter(is_hashed).cloned().collect();
            if hashed.len() == self.text_columns.len() {
                return Ok(None);
            }
            record_hash(&hashed)
        } else {
            STORED_HASH.to_owned()
        };
        Ok(tallies(session, (table, history), &hash, Some(&[batch]))?
            .own
            .remove(batch)
            .map(|tally| (tally, is_provable)))
    }
}

/// RECORD_HASH, as SQL over the values.
fn record_hash(columns: &[Ident]) -> String {
    let mut columns: Vec<&Ident> = columns.iter().collect();
    columns.sort_by_key(|name| name.as_str());
    let term = |name: &Ident| {
        format!(" || COALESCE({} || OCTET_LENGTH({name}) || ':' || {name}, '')", literal(format!("{}=", name.as_str())))
    };
    format!("SHA2(''{}, 256)", columns.into_iter().map(term).collect::<String>())
}

fn tallies(
    session: &mut dyn Session,
    (table, history): (&TableName, &History),
    hash: &str,
    only: Option<&[&str]>,
) -> Result<Tallies> {
    let attempt = ops::attempt_in(r#""SOURCE_FILE""#);
    let word =
        |start| format!(r#"COALESCE(SUM(TO_NUMBER(UPPER(SUBSTR("HASH", {start}, 16)), 'XXXXXXXXXXXXXXXX')), 0)"#);
    let query = format!(
        r#"SELECT "BATCH_ID", "ATTEMPT", COUNT(*), SUM(IFF("HASH" = "RECORD_HASH", 0, 1)), {}
FROM (SELECT "BATCH_ID", {attempt} AS "ATTEMPT", "RECORD_HASH", {hash} AS "HASH" FROM {table} WHERE {}) AS "HASHED" GROUP BY 1, 2"#,
        sql::list([1, 17, 33, 49].map(word)),
        only.map_or_else(|| "TRUE".to_owned(), ops::in_batches),
    );
    let shares: Vec<(String, Option<String>, Tally)> = session.execute(&query)?.read(|cells| {
        let (batch, attempt) = (cells.optional()?.unwrap_or_default(), cells.optional()?);
        let (rows, changed) = (cells.next()?, cells.next()?);
        let digest = HashSum::of_words([cells.next()?, cells.next()?, cells.next()?, cells.next()?]);
        Ok((batch, attempt, Tally { rows, changed, digest }))
    })?;
    let mut tallies = Tallies::default();
    for (batch, attempt, share) in shares {
        if history.owner(&batch, attempt.and_then(|text| text.try_into().ok()).as_ref()).is_none() {
            *tallies.foreign.entry(batch).or_default() += share.rows;
            continue;
        }
        let sum = tallies.own.entry(batch).or_default();
        (sum.rows, sum.changed) = (sum.rows + share.rows, sum.changed + share.changed);
        sum.digest.add(share.digest);
    }
    Ok(tallies)
}

fn defaulted_columns(session: &mut dyn Session, table: &TableName) -> Result<Vec<Ident>> {
    let query = format!(
        r#"SELECT "COLUMN_NAME" FROM {}."INFORMATION_SCHEMA"."COLUMNS"
WHERE "TABLE_SCHEMA" = 'BRONZE' AND "TABLE_NAME" = {} AND "COLUMN_DEFAULT" IS NOT NULL"#,
        table.database,
        literal(table.table.as_str())
    );
    session.execute(&query)?.read(|cells| cells.next::<String>().map(Ident::exact))
}
