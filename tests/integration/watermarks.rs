//! Where a batch starts reading, through reruns, failures and resets. The source is SQLite.

use serde_json::{Value, json};

use crate::harness::{DAY1, DAY2, DAY3, Output, Project, with};

on_both_warehouses!(a_rerun_of_any_batch_goes_on_from_the_watermark, a_failed_load_moves_nothing);

pub fn shop(project: &Project, watermark: Value, more: Value) {
    change(project, "CREATE TABLE IF NOT EXISTS t (id INTEGER, at TEXT, x TEXT)");
    let url = format!("sqlite://{}", project.path("shop.db").display());
    let settings = json!({"source": {"type": "database", "url": url, "table": "t", "watermark": watermark}});
    project.pipeline(with(settings, more));
}

pub fn change(project: &Project, sql: &str) {
    rusqlite::Connection::open(project.path("shop.db")).unwrap().execute_batch(sql).unwrap();
}

pub fn run_after(project: &Project, sql: &str, batch: &str) -> Output {
    change(project, sql);
    project.medalist(&["run", "--batch-id", batch])
}

/// The ids in bronze, by batch.
fn bronze(project: &Project) -> Vec<String> {
    project.rows(
        "SELECT LISTAGG(ID, ',') WITHIN GROUP (ORDER BY ID::INT) FROM BRONZE.SRC_T GROUP BY BATCH_ID ORDER BY BATCH_ID",
    )
}

fn watermark(project: &Project) -> Value {
    project.medalist(&["state", "--json"]).succeeds().summary()["state"][0]["watermark"].clone()
}

fn a_rerun_of_any_batch_goes_on_from_the_watermark(project: &Project) {
    shop(project, json!("id"), json!({}));
    run_after(project, "INSERT INTO t (id) VALUES (8), (9)", DAY1).succeeds();
    run_after(project, "INSERT INTO t (id) VALUES (10)", DAY2).succeeds();
    run_after(project, "INSERT INTO t (id) VALUES (11)", DAY2).succeeds();
    assert_eq!(bronze(project), ["8,9", "10,11"]);

    run_after(project, "DELETE FROM t WHERE id = 8; INSERT INTO t (id) VALUES (12)", DAY1).succeeds();
    assert_eq!((bronze(project), watermark(project)), (vec!["8,9,12".to_owned(), "10,11".to_owned()], json!("12")));
    run_after(project, "INSERT INTO t (id) VALUES (13)", DAY3).succeeds();
    assert_eq!(bronze(project), ["8,9,12", "10,11", "13"]);
    assert_eq!(project.rows("SELECT WATERMARK FROM OPS.LOADS ORDER BY LOAD_NUMBER"), ["9", "10", "11", "12", "13"]);
    assert!(project.lake_objects().iter().any(|(key, _)| key.ends_with("acme/t/incremental/2026-01-17/manifest.json")));
}

fn a_failed_load_moves_nothing(project: &Project) {
    shop(project, json!("id"), json!({}));
    run_after(project, "INSERT INTO t (id) VALUES (10)", DAY1).succeeds();
    project.rows("ALTER TABLE BRONZE.SRC_T DROP COLUMN X");
    project.rows("ALTER TABLE BRONZE.SRC_T ADD COLUMN X INTEGER");
    let failed = run_after(project, "INSERT INTO t (id, x) VALUES (11, 'no number'), (15, NULL)", DAY2);
    assert_ne!(failed.code, Some(0));
    assert_eq!(watermark(project), "10");

    project.rows("ALTER TABLE BRONZE.SRC_T DROP COLUMN X");
    run_after(project, "", DAY3).succeeds();
    assert_eq!(bronze(project), ["10", "11,15"]);
}

#[test]
fn equal_late_finer_and_missing_times_all_land_once() {
    let project = &Project::new();
    shop(project, json!({"column": "at", "overlap": "10m"}), json!({}));
    let first = "(1, '2026-01-15 08:00:00'), (2, '2026-01-15 09:05:00.0000011'), (3, NULL), (4, '2999-01-01')";
    run_after(project, &format!("INSERT INTO t (id, at) VALUES {first}"), DAY1).succeeds();
    assert_eq!(watermark(project), "2026-01-15T09:05:00.0000011");
    let second =
        "(5, '2026-01-15 09:05:00.0000011'), (6, '2026-01-15T09:05:00.0000015'), (7, '2026-01-15 09:04:00'), (8, NULL)";
    run_after(project, &format!("INSERT INTO t (id, at) VALUES {second}"), DAY2).succeeds();
    run_after(project, "UPDATE t SET x = 'changed' WHERE id = 7", DAY3).succeeds();
    assert_eq!(bronze(project), ["1,2,3,4", "5,6,7,8", "7"]);
}

#[test]
fn any_number_of_ties_land_once() {
    let project = &Project::new();
    shop(project, json!("at"), json!({}));
    let ties = |from| {
        format!(
            "WITH RECURSIVE n(i) AS (SELECT {from} UNION ALL SELECT i + 1 FROM n WHERE i < {from} + 1499) INSERT INTO t (id, at) SELECT i, '2026-01-15' FROM n"
        )
    };
    run_after(project, &ties(0), DAY1).succeeds();
    run_after(project, &ties(1500), DAY2).succeeds();
    assert_eq!(project.rows("SELECT COUNT(DISTINCT ID), COUNT(*) FROM BRONZE.SRC_T"), ["3000|3000"]);
}

#[test]
fn a_kill_around_the_commit_loses_no_row_and_no_receipt() {
    for point in ["before COMMIT", "after COMMIT"] {
        let staged = || {
            let project = Project::new();
            shop(&project, json!("id"), json!({}));
            change(&project, "INSERT INTO t (id) VALUES (1)");
            project.steps(&["extract", "stage"], DAY1, "").succeeds();
            project
        };
        let project = &Project::killed_at(point, &["load", "--batch-id", DAY1], staged);
        run_after(project, "DELETE FROM t; INSERT INTO t (id) VALUES (2)", DAY2).succeeds();
        assert_eq!(bronze(project), ["1", "2"], "{point}");
        assert_eq!(project.files(".medalist/ingest/acme/t/_history/SRC_T/*.json").len(), 2);
    }
}

#[test]
fn a_reset_reads_again_and_append_goes_on() {
    let project = &Project::new();
    shop(project, json!({"column": "id", "start": 2}), json!({"strategy": "append"}));
    run_after(project, "INSERT INTO t (id) VALUES (1), (2), (3)", DAY1).succeeds();
    run_after(project, "INSERT INTO t (id) VALUES (4)", DAY1).succeeds();
    project.medalist(&["state", "--reset", "--to", "4"]).succeeds();
    run_after(project, "INSERT INTO t (id) VALUES (5)", DAY2).succeeds();
    assert_eq!(bronze(project), ["2,3,4", "4,5"]);

    shop(project, json!("at"), json!({}));
    run_after(project, "", DAY2).exits(2).says(&["medalist state --reset"]);
    project.medalist(&["state", "--reset"]).succeeds();
    run_after(project, "UPDATE t SET at = '2026-01-15'", DAY2).succeeds();
    assert_eq!(bronze(project), ["2,3,4", "1,2,3,4,4,5,5"]);
}

#[test]
fn a_batch_read_against_a_lost_ledger_loads_after_the_earlier_ones() {
    let project = &Project::new();
    shop(project, json!("id"), json!({}));
    run_after(project, "INSERT INTO t (id) VALUES (1)", DAY1).succeeds();
    change(project, "INSERT INTO t (id) VALUES (2)");
    project.steps(&["extract", "stage"], DAY2, "").succeeds();
    std::fs::remove_dir_all(project.path(".medalist/warehouse")).unwrap();
    project.medalist(&["load", "--batch-id", DAY2]).succeeds();
    assert_eq!(bronze(project), ["1", "2"]);
}

#[test]
fn a_source_that_purges_its_rows_loses_none_to_a_watcher_or_a_rerun() {
    let project = &Project::new();
    shop(project, json!("id"), json!({}));
    run_after(project, "INSERT INTO t (id) VALUES (0), (1)", DAY1).succeeds();
    run_after(project, "DELETE FROM t WHERE id = 0", DAY1).succeeds();
    // Shortening the lag stands for a day passing.
    for (id, lag) in [(2, "2d"), (3, "2d"), (4, "1d")] {
        shop(project, json!("id"), json!({"lag": lag, "watch": {"command": ["test", "-e", "ready"]}}));
        change(project, &format!("DELETE FROM t; INSERT INTO t (id) VALUES ({id})"));
        project.write("ready", "");
        project.medalist(&["watch", "--once"]).succeeds();
        std::fs::remove_file(project.path("ready")).unwrap();
        project.medalist(&["watch", "--once"]).succeeds();
    }
    assert_eq!(bronze(project), ["0,1", "2,3", "4"]);
}

#[test]
fn rows_that_staging_refused_are_read_again_once_the_source_is_mended() {
    let project = &Project::new();
    shop(project, json!("id"), json!({"max_value_size": "4"}));
    run_after(project, "INSERT INTO t (id, x) VALUES (1, 'too long')", DAY1).exits(65);
    run_after(project, "", DAY1).exits(65);
    run_after(project, "UPDATE t SET x = 'fits'", DAY2).succeeds();
    assert_eq!(project.rows("SELECT ID, X FROM BRONZE.SRC_T"), ["1|fits"]);
}

#[test]
fn rows_that_config_refused_land_once_it_is_mended_although_the_source_has_purged_them() {
    let project = &Project::new();
    shop(project, json!("id"), json!({"key": ["misspelt"]}));
    run_after(project, "INSERT INTO t (id) VALUES (1)", DAY1).exits(65);
    shop(project, json!("id"), json!({"key": ["id"]}));
    run_after(project, "DELETE FROM t; INSERT INTO t (id) VALUES (2)", DAY2).succeeds();
    assert_eq!(bronze(project), ["1", "2"]);
}
