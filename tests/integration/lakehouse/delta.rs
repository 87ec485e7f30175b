//! Bronze as Delta tables, with no engine.

use std::fs;

use serde_json::{Value, json};

use super::{BRONZE, files_with};
use crate::harness::{Cloud, DAY1, DAY2, Project, Running, lakehouse::judge};

const LOG: &str = "tables/ACME_DB/BRONZE/SRC_T/_delta_log";
const LOAD: [&str; 3] = ["extract", "stage", "load"];

fn commits(project: &Project) -> Vec<Vec<Value>> {
    let lines = |file: String| project.read(&file).lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    project.files(&format!("{LOG}/*.json")).into_iter().map(lines).collect()
}

fn commit_by_hand(project: &Project, action: &Value) {
    project.write(&format!("{LOG}/{:020}.json", commits(project).len()), format!("{action}\n"));
}

#[test]
fn replacing_a_batch_is_one_commit_that_holds_ours_and_needs_no_engine() {
    let project = Project::on_delta().with_variables([("MEDALIST_DUCKDB_LIB", "/nowhere")]);
    project.pipeline(json!({}));
    for content in ["id,v\n1,a\n2,b\n", "id,v\n1,c\n"] {
        project.steps(&LOAD, "2026-01-15T09:15", content).succeeds();
    }
    assert!(!project.path(".medalist/lake/warehouse").exists());
    let all = commits(&project);
    let kinds = Vec::from_iter(all[2].iter().flat_map(|action| action.as_object().unwrap().keys()));
    assert_eq!((all.len(), kinds), (3, ["commitInfo", "txn", "remove", "add"].map(String::from).iter().collect()));
    let ours: Value = serde_json::from_str(all[2][0]["commitInfo"]["userMetadata"].as_str().unwrap()).unwrap();
    assert_eq!([&ours[0]["seq"], &ours[0]["rows"], &ours[0]["rows_deleted"]], [2, 1, 2]);
    assert_eq!(all[2][3]["add"]["partitionValues"], json!({"BATCH_ID": "2026-01-15T09:15"}));
}

#[test]
#[ignore = "needs Python's deltalake: run tests/run"]
fn deltalake_reads_the_same_rows_and_a_table_that_it_has_compacted_goes_on() {
    let (project, batch) = (Project::on_delta(), "2026-01-15T09:15+01:00");
    project.pipeline(json!({"strategy": "append", "key": "id"}));
    for number in 10..22 {
        let more = if number > 15 { (",né", ",\"a,\"\"b\"\"\n\"") } else { ("", "") };
        project
            .steps(&LOAD, batch, format!("id,v{}\n{number},person{number}@example.com{}\n", more.0, more.1))
            .succeeds();
    }
    let table = project.table_folder("BRONZE/SRC_T");
    let agree = |rows: usize| {
        let ours = project.rows("SELECT ID, V, \"NÉ\", BATCH_ID, RECORD_HASH FROM BRONZE.SRC_T ORDER BY ID");
        assert_eq!(
            (ours.len(), &ours),
            (rows, &judge(&["deltalake", &table, "ID", "V", "NÉ", "BATCH_ID", "RECORD_HASH"]))
        );
    };
    // Only our checkpoint is left to tell of the first commits.
    assert_eq!(project.files(&format!("{LOG}/*.checkpoint.parquet")).len(), 1);
    project.files(&format!("{LOG}/*.json"))[..10].iter().for_each(|file| fs::remove_file(project.path(file)).unwrap());
    agree(12);

    assert_eq!(judge(&["compact", &table]), ["12"]);
    project.medalist(&["verify"]).succeeds();
    project.medalist(&["rollback", "--batch-id", batch, "--yes"]).succeeds();
    project.medalist(&["erase", "--column", "v", "--value", "person12@example.com", "--yes"]).succeeds();
    agree(10);
    assert_eq!(files_with(&project, "person12@"), [""; 0]);
    assert_eq!(files_with(&project, "person13@").len(), 1);
    project.medalist(&["verify"]).succeeds();
}

#[test]
fn columns_of_any_variety_come_back_from_several_groups_of_rows() {
    let project = Project::on_delta();
    project.pipeline(json!({}));
    // `wide` outgrows its dictionary within the first group, and `late` has no value there.
    let row = |id: usize| {
        let (few, late) = (["a", "", "\"\""][id % 3], if id > 2900 { "é" } else { "" });
        format!("{id},{few},{late},{}\n", if id % 7 == 3 { String::new() } else { format!("{id:010500}") })
    };
    project.run(DAY1, format!("id,few,late,wide\n{}", String::from_iter((0..3003).map(row)))).succeeds();
    let counts = "COUNT(*), COUNT_IF(FEW = 'a'), COUNT(LATE), COUNT_IF(LTRIM(WIDE, '0') = LTRIM(ID, '0'))";
    assert_eq!(project.rows(&format!("SELECT {counts} FROM BRONZE.SRC_T")), ["3003|1001|102|2574"]);
    project.medalist(&["erase", "--column", "id", "--value", "5", "--yes"]).succeeds();
    project.medalist(&["verify"]).succeeds();
}

#[test]
fn racing_loads_each_land_once() {
    let project = Project::on_delta();
    project.pipeline(json!({}));
    let batches = Vec::from_iter((10..16).map(|day| format!("2026-01-{day}")));
    for (number, batch) in batches.iter().enumerate() {
        project.steps(&["extract", "stage"], batch, format!("id,v,c{number}\n{number},x,y\n")).succeeds();
    }
    let twice = batches.iter().chain(&batches);
    let loads = Vec::from_iter(twice.map(|batch| Running::start(&mut project.command(&["load", "--batch-id", batch]))));
    loads.into_iter().for_each(|load| drop(load.finish().succeeds()));
    assert_eq!(project.rows(BRONZE), Vec::from_iter((0..6).map(|id| format!("{id}|x"))));
    assert_eq!(project.rows("SELECT COUNT(*) FROM BRONZE.SRC_T WHERE COALESCE(C0, C1, C2, C3, C4, C5) = 'y'"), ["6"]);
    project.medalist(&["verify"]).succeeds();
}

#[test]
fn a_table_with_a_feature_that_cannot_be_written_is_refused_by_name() {
    let project = Project::on_delta();
    project.pipeline(json!({}));
    project.run(DAY1, "id,v\n1,a\n").succeeds();
    let made = commits(&project).swap_remove(0);
    let changed = |key: &str, value: Value| {
        let mut metadata = made[2].clone();
        metadata["metaData"][key] = value;
        metadata
    };
    let features = json!({"minReaderVersion": 3, "minWriterVersion": 7, "readerFeatures": ["deletionVectors"],
        "writerFeatures": ["deletionVectors", "rowTracking", "invariants"]});
    for (action, undo, named) in [
        (json!({"protocol": features}), &made[1], "feature deletionVectors, rowTracking, which"),
        (changed("configuration", json!({"delta.appendOnly": "true"})), &made[2], "appendOnly"),
        (changed("configuration", json!({"delta.columnMapping.mode": "name"})), &made[2], "columnMapping"),
        (changed("partitionColumns", json!([])), &made[2], "is not partitioned by BATCH_ID"),
    ] {
        commit_by_hand(&project, &action);
        let versions = commits(&project).len();
        project.run(DAY2, "id,v\n2,b\n").exits(2).says(&[named]);
        assert_eq!(commits(&project).len(), versions);
        commit_by_hand(&project, undo);
    }
    project.run(DAY2, "id,v\n2,b\n").succeeds();
    assert_eq!(project.rows(BRONZE), ["1|a", "2|b"]);
}

#[test]
fn verify_reads_the_tables_own_files_and_replay_mends_them() {
    let project = Project::on_delta();
    project.pipeline(json!({}));
    project.run(DAY1, "id,v\n1,a\n").succeeds();
    project.run(DAY2, "id,v\n2,b\n").succeeds();
    project.medalist(&["verify"]).succeeds();
    let [first, second] = &project.files("tables/**/part-*.parquet")[..] else { panic!() };
    fs::copy(project.path(first), project.path(second)).unwrap();
    project.medalist(&["verify"]).exits(65).says(&[DAY2]);
    project.medalist(&["replay"]).succeeds();
    project.medalist(&["verify"]).succeeds();

    fs::remove_dir_all(project.path("tables")).unwrap();
    project.medalist(&["status", "--check"]).exits(65).prints(&["replay"]);
    project.medalist(&["replay"]).succeeds();
    assert_eq!(project.rows(BRONZE), ["1|a", "2|b"]);
}

#[test]
fn no_statement_changes_the_copy_of_bronze() {
    let project = Project::on_delta();
    project.pipeline(json!({}));
    project.run(DAY1, "id,v\n1,a\n").succeeds();
    for statement in [
        "/* tidy */ delete -- all\n from acme_db . bronze.src_t",
        "UPDATE bronze.src_t AS t SET v = 'b'",
        "INSERT OVERWRITE INTO bronze.src_t (id) SELECT 2",
        "MERGE INTO bronze.src_t USING (SELECT '1' AS k) ON id = k WHEN MATCHED THEN DELETE",
        "TRUNCATE bronze.src_t",
        "CREATE OR REPLACE TABLE bronze.src_t AS SELECT 1 AS id",
        "ALTER TABLE bronze.src_t DROP COLUMN v",
        "DROP TABLE IF EXISTS bronze.src_t",
        "DROP SCHEMA bronze",
        "USE SCHEMA bronze",
    ] {
        project.medalist(&["query", statement]).exits(2).says(&["only this machine's copy"]);
    }
    project.medalist(&["query", "DELETE FROM src_t"]).exits(1);
    project.medalist(&["query", "CREATE TABLE silver.own AS SELECT * FROM bronze.src_t"]).succeeds();
    assert_eq!(project.rows(BRONZE), ["1|a"]);
}

#[test]
fn a_damaged_table_stops_only_what_reads_it() {
    let project = Project::on_delta();
    let pipeline = |table: &str| {
        let silver = json!({"table": table, "columns": {"id": "INTEGER"}});
        json!({"source": {"type": "file", "path": "data/{batch_id}.csv"}, "table": format!("SRC_{table}"), "key": "id", "silver": silver})
    };
    project.client("acme", &json!({"pipelines": {"t": pipeline("T"), "u": pipeline("U")}}));
    project.steps(&["extract", "stage", "load"], DAY1, "id,v\n1,a\n").succeeds();
    project.write(&project.files("tables/**/SRC_U/**/part-*.parquet")[0], "cut short, and of no format");
    project.medalist(&["transform"]).exits(65).says(&["is damaged", &format!("medalist replay --batch-id {DAY1}")]);
    assert_eq!(project.rows("SELECT ID FROM SILVER.T"), ["1"]);
    project.medalist(&["replay", "--batch-id", DAY1]).succeeds();
    project.medalist(&["transform"]).succeeds();
    assert_eq!(project.rows("SELECT ID FROM SILVER.U"), ["1"]);
}

#[test]
fn an_erasure_leaves_no_file_that_the_log_does_not_name() {
    let project = Project::on_delta();
    project.pipeline(json!({}));
    project.steps(&["extract", "stage"], DAY1, "id,v\n1,gone@example.com\n2,b\n").succeeds();
    let point = "after PUT ./tables/ACME_DB/BRONZE/SRC_T/BATCH_ID";
    let load = Running::start(project.command(&["load", "--batch-id", DAY1]).env("MEDALIST_CRASH_POINT", point));
    load.until(|stderr| stderr.contains("waiting to be killed")).kill();
    let content = fs::read(project.path(&files_with(&project, "gone@")[0])).unwrap();
    let erase = |more: &[&str]| {
        project.medalist(&[&["erase", "--column", "v", "--value", "gone@example.com", "--yes"], more].concat())
    };
    erase(&[]).exits(65).says(&["a write that is running or was killed", "--force"]);
    erase(&["--force"]).succeeds().prints(&["other machines' embedded warehouses"]);
    assert_eq!(files_with(&project, "gone@"), [""; 0]);

    project.steps(&["stage", "load"], DAY1, "").succeeds();
    project.write("tables/ACME_DB/BRONZE/SRC_T/_change_data/cdc-0.parquet", &content);
    erase(&[]).succeeds();
    project.write("tables/ACME_DB/BRONZE/SRC_T/compacted.parquet", &content);
    erase(&[]).exits(65).says(&["compacted.parquet"]);
    erase(&["--force"]).succeeds();
    assert_eq!(files_with(&project, "gone@"), [""; 0]);
    assert_eq!(project.rows(BRONZE), ["2|b"]);
}

#[test]
fn a_long_ledger_comes_back_whole() {
    let project = Project::on_delta();
    project.pipeline(json!({}));
    for day in jiff::civil::date(2025, 1, 1).series(jiff::Span::new().days(1)).take(70) {
        project.write(&format!("data/{day}.csv"), format!("id,v\n{day},a\n"));
    }
    project.medalist(&["backfill", "--from", "2025-01-01", "--to", "2025-03-11"]).succeeds();
    assert_eq!(project.files("tables/**/ledger/*").len(), 2);
    assert_eq!(project.rows("SELECT COUNT(*), MAX(LOAD_NUMBER), SUM(ROWS_LOADED) FROM OPS.LOADS"), ["70|70|70"]);
}

#[test]
#[ignore = "needs LocalStack and Azurite: run tests/run"]
fn the_tables_may_be_on_s3_or_azure() {
    let cloud = Cloud::new(&[]);
    let s3 = json!({"delta": {"location": format!("{}/tables", cloud.drop_url())}, "s3": {"endpoint": std::env::var("MEDALIST_TEST_S3_URL").unwrap()}});
    for settings in [s3, crate::azure::delta_environment()] {
        let project = Project::new().in_environment(settings);
        project.pipeline(json!({"key": "id", "silver": {"columns": {"id": "INTEGER", "v": "VARCHAR"}}}));
        project.run("2026-01-15T09:15", "id,v\n1,a\n2,b\n").succeeds();
        project.run("2026-01-15T09:15", "id,v\n1,c\n3,d\n").succeeds();
        project.medalist(&["erase", "--column", "id", "--value", "3", "--yes"]).succeeds();
        assert_eq!(project.rows("SELECT ID, V FROM SILVER.T"), ["1|c"]);
        project.medalist(&["verify"]).succeeds();
        project.medalist(&["doctor"]).succeeds().prints(&["tables' conditional write"]);
        project.medalist(&["run", "--sample"]).exits(2);
    }
}

#[test]
fn settings_that_do_not_go_together_are_named() {
    for (settings, said) in [
        (json!({"spark": {"url": "sc://localhost"}}), "builds on Delta tables"),
        (json!({"delta": {"location": "a"}, "hive": {"location": "b", "host": "h"}}), "cannot stand beside `delta`"),
        (json!({"delta": {"location": "a"}, "spark": {"url": "spark://localhost:7077"}}), "write sc://HOST:15002"),
        (json!({"delta": {"location": "gs://a"}}), "give a folder, or an s3://"),
    ] {
        let project = Project::new().in_environment(settings);
        project.pipeline(json!({}));
        project.medalist(&["validate"]).exits(2).says(&[said]);
    }
    let project = Project::new();
    project.pipeline(json!({}));
    project.write("config/environments.yml", "local: { delta: { location: 's3://bucket/tables' } }");
    project.medalist(&["validate"]).exits(2).says(&["off this machine"]);
}
