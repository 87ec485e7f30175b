//! Watermarks whose bound goes to the server.

use serde_json::{Value, json};

use super::{
    extract_each,
    relay::{Then, relay},
    run,
    server::{Connection, Database},
    source,
};
use crate::harness::{DAY1, DAY2, Project};

on_both_servers!(no_row_is_skipped_or_doubled, the_server_leaves_out_old_rows);

const IDS: &str = "SELECT LISTAGG(id, ',') WITHIN GROUP (ORDER BY id) FROM";

fn no_row_is_skipped_or_doubled(database: &Database) {
    database.sql(database.either("SET TimeZone = 'UTC'", "SET time_zone = '+00:00'"));
    database.sql(&format!(
        "CREATE TABLE t (id INT, changed {}, size FLOAT4);
         INSERT INTO t VALUES (1, '2026-01-15 08:00:00', 1), (2, '2026-01-15 09:05:00.000002', 1.2345679e20)",
        database.either("TIMESTAMPTZ", "TIMESTAMP(6) NULL")
    ));
    let late = Connection::open(&database.url);
    late.sql(database.either("SET TimeZone = 'UTC'", "SET time_zone = '+00:00'"));
    late.sql("BEGIN; INSERT INTO t VALUES (3, '2026-01-15 09:04:00', 2)");
    let pipeline = |table: &str, settings: Value| {
        json!({"source": source(database.url.as_str(), settings), "table": table, "key": ["id"],
               "silver": {"table": table, "columns": {"id": "INTEGER", "changed": "TIMESTAMP_NTZ"}}})
    };
    let project = Project::new();
    let pipelines = json!({
        "late": pipeline("LATE", json!({"table": "t", "watermark": {"column": "changed", "overlap": "10m"}})),
        "edge": pipeline("EDGE", json!({"query": "SELECT * FROM t -- all\n;", "watermark": "CHANGED"})),
        "floats": pipeline("FLOATS", json!({"table": "t", "watermark": "size"})),
    });
    project.client("acme", &json!({"pipelines": pipelines}));
    run(&project, DAY1);
    late.sql("COMMIT");
    database.sql(
        "INSERT INTO t VALUES (4, '2026-01-15 09:05:00.000001', 3), (5, '2026-01-15 09:05:00.000002', 1.2345679e20),
                              (6, '2026-01-15 09:05:00.000003', 2e20), (7, NULL, NULL)",
    );
    run(&project, DAY2);
    let tables = ["BRONZE.LATE", "SILVER.LATE", "BRONZE.EDGE", "BRONZE.FLOATS"];
    let ids = tables.map(|table| format!("({IDS} {table}) AS {}", table.replace('.', "_")));
    let ids = project.rows(&format!("SELECT {}", ids.join(", ")));
    assert_eq!(ids, ["1,2,3,4,5,6,7|1,2,3,4,5,6,7|1,2,3,4,5,6,7|1,2,3,4,5,6,7"]);
}

/// The old rows are more than the relay would pass.
fn the_server_leaves_out_old_rows(database: &Database) {
    database.sql(database.either("SELECT 1", "SET sql_mode = ''"));
    database.sql(&format!(
        "CREATE TABLE t (id INT, changed DATE, filler TEXT);
         INSERT INTO t VALUES (1, '2026-01-01', repeat('x', 60000)), (2, '2026-01-02', ''), (3, '{}', '')",
        database.either("-infinity", "0000-00-00")
    ));
    let url = relay(&database.url, "127.0.0.1", 30_000, Then::HangUp);
    let by_date = json!({"column": "changed", "start": "2026-01-02"});
    let sources = [
        source(url.as_str(), json!({"table": "t", "watermark": {"column": "id", "start": 2}})),
        source(url.as_str(), json!({"query": "SELECT * FROM t", "watermark": by_date})),
    ];
    let project = Project::new();
    extract_each(&project, &sources).succeeds();
    let files = project.files(".medalist/ingest/**/*.jsonl");
    assert_eq!(files.iter().map(|file| project.read(file).lines().count()).collect::<Vec<_>>(), [2, 2]);
}
