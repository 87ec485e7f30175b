//! OPS.LOADS, the ledger: one row for each load, written in the load's own transaction and never changed.

use std::{
    collections::{BTreeMap, HashMap},
    ops::Range,
};

use jiff::{Timestamp, civil::DateTime, tz::TimeZone};

use super::OpsTable;
use crate::{
    domain::{
        AttemptId, BatchId, Cells, Error, Ident, Result, Schema, TableName,
        sql::{self, literal},
    },
    history::position::Position,
    target::{Relation, Session},
};

static COLUMNS: [(&str, &str); 23] = [
    ("TABLE_NAME", "VARCHAR"),
    ("LOAD_NUMBER", "NUMBER(38,0)"),
    ("LOAD_ID", "VARCHAR"),
    ("PIPELINE", "VARCHAR"),
    ("BATCH_ID", "VARCHAR"),
    ("BATCH_ORDER", "TIMESTAMP_NTZ"),
    ("STRATEGY", "VARCHAR"),
    ("INGEST_ATTEMPT", "VARCHAR"),
    ("STAGE_ATTEMPT", "VARCHAR"),
    ("ROWS_READ", "NUMBER(38,0)"),
    ("ROWS_REJECTED", "NUMBER(38,0)"),
    ("ROWS_STAGED", "NUMBER(38,0)"),
    ("ROWS_LOADED", "NUMBER(38,0)"),
    ("ROWS_DELETED", "NUMBER(38,0)"),
    ("BATCH_ROWS", "NUMBER(38,0)"),
    ("CONTENT_DIGEST", "VARCHAR"),
    ("RUN_ID", "VARCHAR"),
    ("STAGED_AT", "TIMESTAMP_NTZ"),
    ("LOADED_AT", "TIMESTAMP_NTZ"),
    ("WATERMARK", "VARCHAR"),
    ("SOURCE_POSITION", "VARCHAR"),
    ("NEW_COLUMNS", "VARCHAR"),
    ("VANISHED_COLUMNS", "VARCHAR"),
];
/// The columns of a [`Load`], which the table has had in every release.
const OF_LOAD: Range<usize> = 1..19;

#[derive(Clone, Debug)]
pub struct Load {
    /// Counts the table's loads from 1. It is chosen under the table's lock, so it is also the order of commits.
    pub number: u64,
    /// Lets a loader that lost its COMMIT's reply recognise its own row.
    pub id: String,
    pub pipeline: String,
    pub batch_id: String,
    pub batch_order: Timestamp,
    pub strategy: String,
    pub ingest_attempt: String,
    pub stage_attempt: String,
    pub rows_read: u64,
    pub rows_rejected: u64,
    pub rows_staged: u64,
    pub rows_loaded: u64,
    pub rows_deleted: u64,
    /// The rows of this batch in the table once the load had committed.
    pub batch_rows: u64,
    pub content_digest: String,
    pub run_id: String,
    /// The DATE_TO_WAREHOUSE of the rows that this load added, or found already there.
    pub staged_at: Timestamp,
    pub loaded_at: Timestamp,
}

impl Load {
    /// Its place in batch order, and when it loaded.
    pub fn age(&self) -> (Timestamp, Timestamp) {
        (self.batch_order, self.loaded_at)
    }

    /// How far the pipeline had got. A batch dated in the future counts from when it loaded.
    pub fn reached(&self) -> Timestamp {
        self.batch_order.min(self.loaded_at)
    }

    /// Its batch, ingest attempt and stage attempt.
    pub fn ids(&self) -> Result<(BatchId, AttemptId, AttemptId)> {
        let ids = || {
            Ok((
                self.batch_id.parse()?,
                self.ingest_attempt.clone().try_into()?,
                self.stage_attempt.clone().try_into()?,
            ))
        };
        ids().map_err(|why: String| Error::other(format!("load {} of OPS.LOADS is damaged: {why}", self.number)))
    }
}

/// Every load of a database, by table and oldest first. Its ledger must exist.
pub fn all_of_database(session: &mut dyn Session, database: &Ident) -> Result<BTreeMap<String, Vec<Load>>> {
    let ledger = ledger_of(database);
    let query = format!(r#"SELECT "TABLE_NAME", {} FROM {ledger} ORDER BY "LOAD_NUMBER""#, load_columns());
    let mut tables = BTreeMap::<String, Vec<Load>>::new();
    for (table, load) in session.execute(&query)?.read::<_, Vec<_>>(|cells| Ok((cells.next()?, read_load(cells)?)))? {
        tables.entry(table).or_default().push(load);
    }
    Ok(tables)
}

/// The columns that a load added to its table, and those of the table that its batch lacked.
#[derive(Clone, Debug, Default)]
pub struct ColumnChanges {
    pub new: Vec<String>,
    pub vanished: Vec<String>,
}

/// The ledger of one bronze table.
pub struct Ledger<'a> {
    bronze: &'a TableName,
    name: TableName,
}

impl<'a> Ledger<'a> {
    pub fn of(bronze: &'a TableName) -> Self {
        Self { bronze, name: ledger_of(&bronze.database) }
    }

    pub fn table(&self) -> OpsTable {
        OpsTable::new(self.name.clone(), &COLUMNS)
    }

    pub fn record(
        &self,
        session: &mut dyn Session,
        load: &Load,
        position: Option<&Position>,
        changes: &ColumnChanges,
    ) -> Result<()> {
        let watermark = position.and_then(|position| position.stretch()?.end.mark).map(|mark| mark.to_string());
        let position =
            position.map(serde_json::to_string).transpose().map_err(|cause| Error::other(cause.to_string()))?;
        let or_null = |text: Option<String>| text.map_or_else(|| "NULL".to_owned(), literal);
        let as_json = |names: &[String]| (!names.is_empty()).then(|| serde_json::json!(names).to_string());
        let row = vec![
            literal(self.bronze.table.as_str()),
            load.number.to_string(),
            literal(&load.id),
            literal(&load.pipeline),
            literal(&load.batch_id),
            sql::timestamp(load.batch_order),
            literal(&load.strategy),
            literal(&load.ingest_attempt),
            literal(&load.stage_attempt),
            load.rows_read.to_string(),
            load.rows_rejected.to_string(),
            load.rows_staged.to_string(),
            load.rows_loaded.to_string(),
            load.rows_deleted.to_string(),
            load.batch_rows.to_string(),
            literal(&load.content_digest),
            literal(&load.run_id),
            sql::timestamp(load.staged_at),
            sql::timestamp(load.loaded_at),
            or_null(watermark),
            or_null(position),
            or_null(as_json(&changes.new)),
            or_null(as_json(&changes.vanished)),
        ];
        super::insert(session, &self.name, &COLUMNS, &[row])
    }

    /// Every load, oldest first. The ledger need not exist.
    pub fn all(&self, session: &mut dyn Session) -> Result<Vec<Load>> {
        if !session.exists(&self.name)? {
            return Ok(Vec::new());
        }
        let query = format!(r#"SELECT {} {} ORDER BY "LOAD_NUMBER""#, load_columns(), self.rows());
        session.execute(&query)?.read(read_load).map_err(|error| error.within(self.name.label()))
    }

    /// The latest load of each batch that has loaded since load `number`, oldest first.
    pub fn since(&self, session: &mut dyn Session, number: u64) -> Result<Vec<Load>> {
        self.latest(session, &format!(r#""LOAD_NUMBER" > {number}"#))
    }

    pub fn with_id(&self, session: &mut dyn Session, id: &str) -> Result<Option<Load>> {
        Ok(self.latest(session, &format!(r#""LOAD_ID" = {}"#, literal(id)))?.pop())
    }

    /// Each batch's latest load among those numbered above `after`, up to and including `through`.
    pub fn between(&self, session: &mut dyn Session, after: u64, through: u64) -> Result<Vec<Load>> {
        self.latest(session, &format!(r#""LOAD_NUMBER" > {after} AND "LOAD_NUMBER" <= {through}"#))
    }

    /// The latest load of each of `batches`, oldest first, and last of all the table's newest load.
    pub fn of_batches(&self, session: &mut dyn Session, batches: &[&str]) -> Result<Vec<Load>> {
        let newest = format!(r#"SELECT MAX("LOAD_NUMBER") {}"#, self.rows());
        self.latest(session, &format!(r#"({} OR "LOAD_NUMBER" = ({newest}))"#, super::in_batches(batches)))
    }

    pub fn newest(&self, session: &mut dyn Session) -> Result<Option<Load>> {
        Ok(self.of_batches(session, &[])?.pop())
    }

    /// False for a ledger that is not there yet, or that no release with positions has written to.
    pub fn has_positions(&self, session: &mut dyn Session) -> Result<bool> {
        Ok(session
            .relation(&self.name)?
            .is_some_and(|ledger| ledger.column(&Ident::exact("SOURCE_POSITION")).is_some()))
    }

    /// The loads that moved the source's position and have not been replaced, oldest first. A watermark is told by
    /// the last one, so `only` narrows them to that and one batch's own.
    pub fn positions(&self, session: &mut dyn Session, only: Option<&str>) -> Result<Vec<(Load, Position)>> {
        let rows = format!(r#"{} AND "SOURCE_POSITION" IS NOT NULL"#, self.rows());
        let wanted = only.map_or_else(String::new, |batch| {
            format!(r#" AND ({} OR "LOAD_NUMBER" = (SELECT MAX("LOAD_NUMBER") {rows}))"#, super::in_batches(&[batch]))
        });
        let query = format!(
            r#"SELECT {}, "SOURCE_POSITION" {rows}{wanted} {LATEST_OF_BATCH} OR "STRATEGY" = 'append' ORDER BY "LOAD_NUMBER""#,
            load_columns()
        );
        let read = |cells: &mut Cells<'_>| {
            let (load, json): (Load, String) = (read_load(cells)?, cells.next()?);
            let unreadable = |cause| Error::other(format!("the position of load {} is damaged: {cause}", load.number));
            let position = serde_json::from_str(&json).map_err(unreadable)?;
            Ok((load, position))
        };
        session.execute(&query)?.read(read).map_err(|error| error.within(self.name.label()))
    }

    /// A query for each BATCH_ID's BATCH_ORDER.
    pub fn batch_orders(&self) -> String {
        format!(r#"SELECT "BATCH_ID", "BATCH_ORDER" {} {LATEST_OF_BATCH}"#, self.rows())
    }

    fn rows(&self) -> String {
        format!(r#"FROM {} WHERE "TABLE_NAME" = {}"#, self.name, literal(self.bronze.table.as_str()))
    }

    fn latest(&self, session: &mut dyn Session, condition: &str) -> Result<Vec<Load>> {
        let columns = load_columns();
        let query =
            format!(r#"SELECT {columns} {} AND {condition} {LATEST_OF_BATCH} ORDER BY "LOAD_NUMBER""#, self.rows());
        session.execute(&query)?.read(read_load).map_err(|error| error.within(self.name.label()))
    }
}

/// By table name and load number. `described` tells whether `ledger` is of a release that kept them.
pub fn column_changes(
    session: &mut dyn Session,
    ledger: &TableName,
    described: &Relation,
) -> Result<HashMap<(String, u64), ColumnChanges>> {
    if ["NEW_COLUMNS", "VANISHED_COLUMNS"].iter().any(|name| described.column(&Ident::exact(*name)).is_none()) {
        return Ok(HashMap::new());
    }
    let query = format!(
        r#"SELECT "TABLE_NAME", "LOAD_NUMBER", "NEW_COLUMNS", "VANISHED_COLUMNS" FROM {ledger} WHERE "NEW_COLUMNS" IS NOT NULL OR "VANISHED_COLUMNS" IS NOT NULL"#
    );
    let names = |json: Option<String>| -> Result<Vec<String>> {
        let damaged = |cause| Error::other(format!("a list of columns is damaged: {cause}"));
        serde_json::from_str(json.as_deref().unwrap_or("[]")).map_err(damaged)
    };
    let read = |cells: &mut Cells<'_>| {
        let load = (cells.next()?, cells.next()?);
        Ok((load, ColumnChanges { new: names(cells.optional()?)?, vanished: names(cells.optional()?)? }))
    };
    session.execute(&query)?.read(read).map_err(|error| error.within(ledger.label()))
}

const LATEST_OF_BATCH: &str = r#"QUALIFY ROW_NUMBER() OVER (PARTITION BY "BATCH_ID" ORDER BY "LOAD_NUMBER" DESC) = 1"#;

fn ledger_of(database: &Ident) -> TableName {
    TableName::new(database, Schema::Ops, Ident::exact("LOADS"))
}

fn load_columns() -> String {
    sql::list(COLUMNS[OF_LOAD].iter().map(|(name, _)| Ident::exact(*name)))
}

fn read_load(cells: &mut Cells<'_>) -> Result<Load> {
    let utc = |time: DateTime| TimeZone::UTC.to_timestamp(time).map_err(|cause| Error::other(cause.to_string()));
    Ok(Load {
        number: cells.next()?,
        id: cells.next()?,
        pipeline: cells.next()?,
        batch_id: cells.next()?,
        batch_order: utc(cells.next()?)?,
        strategy: cells.next()?,
        ingest_attempt: cells.next()?,
        stage_attempt: cells.next()?,
        rows_read: cells.next()?,
        rows_rejected: cells.next()?,
        rows_staged: cells.next()?,
        rows_loaded: cells.next()?,
        rows_deleted: cells.next()?,
        batch_rows: cells.next()?,
        content_digest: cells.next()?,
        run_id: cells.next()?,
        staged_at: utc(cells.next()?)?,
        loaded_at: utc(cells.next()?)?,
    })
}
