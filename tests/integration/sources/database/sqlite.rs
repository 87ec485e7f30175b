//! SQLite files.

use std::time::Duration;

use rusqlite::Connection;
use serde_json::json;

use super::{assert_nothing_published, each_fails, extract_each, run, source};
use crate::harness::{DAY1, Project, Running};

const URL: &str = "sqlite:shop.db";

fn shop(sql: &str) -> (Project, Connection) {
    let project = Project::new();
    let connection = Connection::open(project.path("shop.db")).unwrap();
    connection.execute_batch(sql).unwrap();
    (project, connection)
}

#[test]
fn each_value_keeps_its_own_type_and_an_empty_table_its_columns() {
    let (project, _shop) = shop(
        r#"PRAGMA journal_mode = WAL; CREATE TABLE "order" (id, v); CREATE TABLE none (a, "b,c");
           INSERT INTO "order" VALUES (1, NULL), (2, ''), (3, '007'), (4, 9223372036854775807), (5, 0.1 + 0.2),
                                      (6, 2.0), (7, 1e300), (8, x'00ff41'), (9, '{"a": 1}')"#,
    );
    let absolute = format!("sqlite://{}", project.path("shop.db").display());
    let pipelines = json!({
        "t": {"source": source(&absolute, json!({"table": "order"})), "table": "SRC_T",
              "silver": {"columns": {"id": "INTEGER", "v": "VARCHAR"}}},
        "none": {"source": source(URL, json!({"table": "main.none"})), "table": "SRC_NONE"},
    });
    project.client("acme", &json!({"pipelines": pipelines}));
    run(&project, DAY1);
    assert_eq!(
        project.rows("SELECT v FROM SILVER.T ORDER BY id"),
        ["∅", "", "007", "9223372036854775807", "0.30000000000000004", "2.0", "1e300", "AP9B", r#"{"a": 1}"#]
    );
    assert_eq!(project.rows("SELECT COUNT(a) + COUNT(b_c) FROM BRONZE.SRC_NONE"), ["0"]);
}

#[test]
fn a_mistake_is_named_and_nothing_is_written() {
    let (project, shop) = shop("CREATE TABLE t (id); INSERT INTO t VALUES (1)");
    project.write("notes.txt", "This is long enough to have a header, and is no database.");
    each_fails(
        &project,
        2,
        &[
            (source("sqlite:missing.db", json!({"table": "t"})), "no such file"),
            (source("sqlite:notes.txt", json!({"table": "t"})), "not a database"),
            (source(URL, json!({"table": "u"})), "no such table: u"),
            (source(URL, json!({"table": "t", "columns": ["idd"]})), "no such column: idd"),
            (source(URL, json!({"query": "DELETE FROM t RETURNING id"})), "readonly"),
            (source(URL, json!({"query": "VACUUM INTO 'copy.db'"})), "no columns"),
            (source(URL, json!({"query": "SELECT 1; SELECT 2"})), "one SELECT"),
        ],
    );
    assert_eq!(project.files("*.db"), ["shop.db"]);
    assert_eq!(shop.query_row("SELECT id FROM t", [], |row| row.get(0)), Ok(1));
}

#[test]
fn text_that_is_not_utf8_is_refused() {
    let (project, _shop) = shop(
        "CREATE TABLE t (v); INSERT INTO t VALUES ('ok'), (CAST(x'e9' AS TEXT));
         CREATE TABLE u (v); PRAGMA writable_schema = ON;
         UPDATE sqlite_master SET sql = 'CREATE TABLE u (' || CAST(x'e9' AS TEXT) || ')' WHERE name = 'u'",
    );
    let output = extract_each(&project, &["t", "u"].map(|table| source(URL, json!({"table": table}))));
    output.exits(65).says(&["row 2, column `v`: its text is not valid UTF-8", "a column's name is not valid UTF-8"]);
    assert_nothing_published(&project);
}

#[test]
fn a_file_that_stays_locked_is_a_passing_fault() {
    let (project, _writer) = shop("CREATE TABLE t (id); BEGIN EXCLUSIVE");
    extract_each(&project, &[source(URL, json!({"table": "t", "timeout": "1s"}))]).exits(75).says(&["locked"]);
}

#[test]
fn a_signal_stops_a_query_that_gives_no_row() {
    let (project, shop) = shop("CREATE TABLE t (id)");
    let endless = "WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT count(*) FROM n";
    project.pipeline(json!({"source": source(URL, json!({"query": endless}))}));
    shop.busy_timeout(Duration::ZERO).unwrap();
    let is_being_read = |_: &str| shop.execute_batch("BEGIN EXCLUSIVE; ROLLBACK").is_err();
    let running = Running::start(&mut project.command(&["extract", "--batch-id", DAY1]));
    running.until(is_being_read).signal("TERM").finish().exits(75).says(&["shop.db: stopped by a signal"]);
}
