//! One ADBC connection, which runs DuckDB's own SQL and puts its errors into plain words.

use std::{
    path::Path,
    sync::{
        LazyLock,
        mpsc::{self, RecvTimeoutError},
    },
    thread,
    time::Duration,
};

use adbc_core::{Connection as _, Database as _, Statement as _};
use adbc_driver_manager::{ManagedConnection, ManagedDatabase};
use regex::Regex;

use super::{
    cells,
    damage::{self, Suspects},
};
use crate::{
    domain::{Error, Ident, Missing, Reason, Result, Rows},
    runtime::shutdown,
};

const SIGNAL_POLL: Duration = Duration::from_millis(100);
const LONGEST_MESSAGE: usize = 1000;

pub struct Connection {
    inner: ManagedConnection,
    suspects: Suspects,
}

#[derive(Debug)]
pub struct Failure {
    pub error: Error,
    /// The database that DuckDB does not know, which attaching it may cure.
    pub missing_database: Option<Ident>,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self { error, missing_database: None }
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        failure.error
    }
}

impl Connection {
    pub fn open(engine: &ManagedDatabase, suspects: Suspects) -> Result<Self> {
        let inner = engine.new_connection().map_err(|cause| explain(&cause.message, &suspects))?;
        Ok(Self { inner, suspects })
    }

    /// Runs a statement to its end, even after a signal.
    pub fn run(&mut self, sql: &str) -> Result<Rows> {
        Ok(self.attempt(sql, &self.suspects.clone())?)
    }

    /// The same, for a statement that reads no file but this one.
    pub fn run_on(&mut self, file: &Path, sql: &str) -> Result<Rows> {
        let only = Suspects::default();
        only.add(file);
        Ok(self.attempt(sql, &only)?)
    }

    fn attempt(&mut self, sql: &str, suspects: &Suspects) -> Result<Rows, Failure> {
        let failed = |cause: adbc_core::error::Error| explain(&cause.message, suspects);
        let mut statement = self.inner.new_statement().map_err(failed)?;
        statement.set_sql_query(sql).map_err(failed)?;
        let batches = statement.execute().map_err(failed)?;
        let schema = batches.schema();
        let mut rows = Vec::new();
        for batch in batches {
            let batch = batch.map_err(|cause| explain(&cause.to_string(), suspects))?;
            for row in 0..batch.num_rows() {
                let columns = schema.fields().iter().zip(batch.columns());
                rows.push(columns.map(|(field, column)| cells::text(field, column, row)).collect::<Result<_>>()?);
            }
        }
        Ok(Rows { columns: schema.fields().iter().map(|field| field.name().clone()).collect(), rows })
    }

    /// Runs a statement that may take long, and interrupts it on a signal.
    pub fn run_interruptibly(&mut self, sql: &str) -> Result<Rows, Failure> {
        shutdown::check()?;
        self.run_while(sql, shutdown::check)
    }

    fn run_while(&mut self, sql: &str, may_go_on: fn() -> Result<()>) -> Result<Rows, Failure> {
        let mut handle = self.inner.clone();
        let (running, ended) = mpsc::channel::<()>();
        let outcome = thread::scope(|scope| {
            scope.spawn(move || {
                while ended.recv_timeout(SIGNAL_POLL) == Err(RecvTimeoutError::Timeout) {
                    if may_go_on().is_err() {
                        let _ = handle.cancel();
                    }
                }
            });
            let _running = running;
            self.attempt(sql, &self.suspects.clone())
        });
        // An interrupted stream can look like a short result, so even a success is not trusted.
        may_go_on()?;
        outcome
    }
}

/// A string literal in DuckDB's SQL, where a backslash is an ordinary character.
pub fn literal(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

pub fn path_text(path: &Path) -> Result<&str> {
    path.to_str().ok_or_else(|| {
        Error::config(format!("the embedded warehouse cannot open {}: the path is not UTF-8", path.display()))
            .with_remedy("rename that folder")
    })
}

pub fn no_such_database(name: &str) -> Error {
    Error::other(format!("database {name} does not exist"))
        .because(Reason::NotFound(Missing::Database))
        .with_remedy("check the name; a client's database is made by its first `medalist run`")
}

/// The one place that reads DuckDB's words.
fn explain(report: &str, suspects: &Suspects) -> Failure {
    static MISSING: LazyLock<Option<Regex>> =
        LazyLock::new(|| Regex::new(r#"^(Catalog|Schema|Table|View) (?:with name )?"?(.+?)"? does not exist"#).ok());

    let report = report.strip_prefix("C Data interface error: ").unwrap_or(report);
    let (class, report) = report.split_once(" Error: ").unwrap_or(("", report));
    // What follows these is translated SQL or advice on DuckDB's options, neither of which the user wrote.
    let is_noise =
        |line: &str| ["LINE ", "Candidate functions", "Possible "].iter().any(|start| line.starts_with(start));
    let lines = report.lines().map(str::trim).take_while(|line| !is_noise(line));
    let lines: Vec<_> = lines.filter(|line| !line.is_empty() && !line.starts_with("Original Line")).collect();
    let message: String = lines.join(" ").chars().take(LONGEST_MESSAGE).collect();

    let lost_race = ["conflict", "another transaction"].iter().any(|sign| message.to_lowercase().contains(sign));
    if class == "TransactionContext" && lost_race {
        return Error::transient(format!("another session changed the same table: {message}")).into();
    } else if damage::is_reported(class, &message) {
        return suspects.blame(&message).into();
    }
    let error = match MISSING.as_ref().and_then(|pattern| pattern.captures(&message)).map(|found| found.extract().1) {
        Some(["Catalog", name]) => {
            return Failure { error: no_such_database(name), missing_database: Some(Ident::exact(name)) };
        }
        Some([kind, name]) => {
            let reason = Reason::NotFound(if kind == "Schema" { Missing::Schema } else { Missing::Table });
            let error = Error::other(format!("{} {name} does not exist", kind.to_lowercase())).because(reason);
            // Neither DuckDB's own catalog views, which are in lower case, nor the bookkeeping tables are any help.
            let is_helpful = |guess: &str| !guess.contains(char::is_lowercase) && !guess.contains("OPS.");
            match message.split_once("Did you mean ").filter(|(_, guess)| is_helpful(guess)) {
                Some((_, guess)) => error.with_remedy(format!("did you mean {}", guess.replace('"', "`"))),
                None => error,
            }
        }
        None if class == "IO" && message.contains("Conflicting lock") => Error::other(message).because(Reason::Locked),
        None if message.contains("when casting from source column") => {
            Error::other(message).because(Reason::UnfitValue)
        }
        None => Error::other(message),
    };
    error.into()
}

#[cfg(test)]
mod tests {
    use super::{super::library, *};

    fn connect() -> Connection {
        Connection::open(&library::start().unwrap(), Suspects::default()).unwrap()
    }

    #[test]
    fn a_signal_interrupts_an_endless_statement() {
        let endless = "SELECT max(hash(range)) FROM range(1000000000000000)";
        let stopped = connect().run_while(endless, || Err(Error::transient("stop")));
        assert_eq!(stopped.unwrap_err().error, Error::transient("stop"));
    }

    #[test]
    fn errors_are_plain_and_quote_no_sql() {
        let mut connection = connect();
        connection.run("CREATE TABLE ORDERS (ID INT)").unwrap();
        for (sql, expected) in [
            ("SELECT 'x'::INT", "Could not convert string 'x' to INT32"),
            ("SELECT if(range = 999999, error('late'), 1) FROM range(1000000)", "late"),
            ("FROM ORDRS", "table ORDRS does not exist\n  fix: did you mean `ORDERS`?"),
            ("FROM GOLD.T", "table GOLD.T does not exist"),
            ("CREATE TABLE GOLD.T (ID INT)", "schema GOLD does not exist"),
        ] {
            assert_eq!(connection.run(sql).unwrap_err().to_string(), expected);
        }
        let failure = connection.run_interruptibly("FROM X_DB.GOLD.T").unwrap_err();
        assert_eq!(failure.missing_database, Some(Ident::exact("X_DB")));
    }

    #[test]
    fn words_that_a_statement_makes_up_are_no_report_of_damage() {
        let error = connect().run("SELECT error('Corrupt database file')").unwrap_err();
        assert_eq!(error, Error::other("Corrupt database file"));
    }
}
