//! Declared silver over a bronze table that only another loader fills.

use serde_json::{Value, json};

use crate::harness::{DAY1, DAY2, DAY3, Project, with};

fn declare(project: &Project, more: Value) {
    let silver = json!({"table": "T", "columns": {"id": "INTEGER", "v": "INTEGER"}});
    project.pipeline(json!({"key": ["id"], "silver": with(silver, more)}));
}

fn project(silver: Value) -> Project {
    let project = Project::new();
    declare(&project, silver);
    let text = ["ID", "V", "RECORD_KEY", "RECORD_HASH", "SOURCE_FILE", "BATCH_ID", "PIPELINE_RUN_ID"];
    let columns = text.map(|name| format!("{name} VARCHAR")).join(", ");
    let create = format!("CREATE TABLE {{{{ DB_NAME }}}}.BRONZE.SRC_T ({columns}, DATE_TO_WAREHOUSE TIMESTAMP_NTZ)");
    project.write("schemachange/acme/V1__bronze.sql", create);
    project.medalist(&["migrate"]).succeeds();
    project
}

/// `rows` are each `id v`.
fn insert(project: &Project, batch: &str, rows: &str) {
    let row = |row: &str| {
        let (id, v) = row.split_once(' ').unwrap();
        format!("('{id}', '{v}', '{id}', '{row}', 'theirs.csv', '{batch}', 'theirs', '{batch} 23:00:00')")
    };
    project.rows(&format!("INSERT INTO BRONZE.SRC_T VALUES {}", Vec::from_iter(rows.split(", ").map(row)).join(", ")));
}

fn values(project: &Project, table: &str) -> String {
    project.rows(&format!("SELECT V FROM {table} ORDER BY 1")).join(" ")
}

#[test]
fn a_batch_is_tested_once_and_followed_through_updates() {
    let project = &project(json!({"max_quarantined": 1}));
    let model = "{{ config(materialized='incremental') }} SELECT V FROM {{ source('bronze', 'src_t') }} \
                 {% if is_incremental() %} WHERE FALSE {% endif %}";
    project.write("sql/acme/silver/copied.sql", model);
    insert(project, DAY1, "1 1, 2 x, 3 y");
    for command in ["transform", "transform", "test"] {
        project.medalist(&[command]).exits(65).says(&[DAY1, "beyond `max_quarantined`: 2 of 3 rows"]);
    }
    insert(project, DAY2, "4 4");
    project.medalist(&["transform"]).succeeds();

    // What a release that noted only the counts and stamps has stored for these rows.
    let outline = "9173137e10e4fffd14a0a0a6b8d1c6d6ee323fc9f8dad44c0c9ecae8a2646de4";
    project.rows(&format!("UPDATE OPS.BUILDS SET FOREIGN_ROWS = '{outline}'"));
    project.medalist(&["transform"]).succeeds();

    project.rows("UPDATE BRONZE.SRC_T SET V = '5' WHERE ID = '4'");
    project.medalist(&["transform"]).succeeds();
    assert_eq!([values(project, "SILVER.T"), values(project, "SILVER.COPIED")], ["1 5", "1 5 x y"]);
    project.rows("UPDATE BRONZE.SRC_T SET V = 'z' WHERE ID = '4'");
    project.medalist(&["transform"]).exits(65).says(&[DAY2, "quarantined whole"]);
}

#[test]
fn a_rebuild_that_would_lose_a_departed_batch_is_refused() {
    let project = &project(json!({}));
    insert(project, DAY1, "1 1");
    project.medalist(&["transform"]).succeeds();
    project.rows("TRUNCATE TABLE BRONZE.SRC_T");
    insert(project, DAY2, "2 2");
    project.medalist(&["transform", "--full-refresh"]).exits(2).says(&[DAY1, "--force"]);
    declare(project, json!({"latest_by": "v"}));
    project.medalist(&["transform"]).exits(2).says(&[DAY1, "--force"]);
    declare(project, json!({}));
    project.medalist(&["transform"]).succeeds();
    assert_eq!(values(project, "SILVER.T"), "1 2");
    declare(project, json!({"latest_by": "v"}));
    project.medalist(&["transform", "--force"]).succeeds();
    assert_eq!(values(project, "SILVER.T"), "2");
}

#[test]
fn a_history_quarantines_the_failing_rows_of_every_snapshot() {
    let project = &project(json!({"snapshot": true, "history": true}));
    insert(project, DAY1, "1 1");
    project.medalist(&["transform"]).succeeds();
    insert(project, DAY2, "1 x");
    project.steps(&["extract", "stage", "load"], DAY3, "id,v\n1,3\n2,y\n").succeeds();
    project.steps(&["extract", "stage", "load"], "2026-01-20", "id,v\n1,4\n").succeeds();
    for command in [&["transform"][..], &["transform", "--full-refresh"]] {
        project.medalist(command).succeeds();
        let tables = ["SILVER.T", "SILVER.T_HISTORY", "SILVER.T_QUARANTINE"];
        assert_eq!(tables.map(|table| values(project, table)), ["4", "1 3 4", "x y"]);
    }
}

#[test]
fn typed_columns_keep_their_last_digits() {
    let types = json!({"f": "FLOAT", "t": "TIME", "n": "TIMESTAMP_NTZ", "z": "TIMESTAMP_TZ"});
    let project = &project(json!({"columns": with(json!({"id": "INTEGER"}), types.clone())}));
    for (name, data_type) in types.as_object().unwrap() {
        project.rows(&format!("ALTER TABLE BRONZE.SRC_T ADD COLUMN {name} {}", data_type.as_str().unwrap()));
    }
    project.rows(&format!("INSERT INTO BRONZE.SRC_T (ID, BATCH_ID) VALUES ('1', '{DAY1}'), ('2', '{DAY1}')"));
    // The second differs only in digits that a plain cast drops.
    for last in [1, 2] {
        let time = format!("09:30:00.12345{last}");
        project.rows(&format!(
            "UPDATE BRONZE.SRC_T SET F = 1234567.12345678{last}, T = '{time}', N = '{DAY1} {time}', Z = '{DAY1} {time} +02:00' \
             WHERE ID = '1'"
        ));
        project.medalist(&["transform"]).succeeds();
        let row = format!("1234567.12345678{last}|{time}|{DAY1} {time}|{DAY1} 07:30:00.12345{last} +00:00");
        assert_eq!(project.rows("SELECT F, T, N, Z FROM SILVER.T ORDER BY ID"), [&row, "∅|∅|∅|∅"]);
    }
}
