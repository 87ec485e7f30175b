//! Change records become a table of present rows.

use std::{fs::File, time::SystemTime};

use serde_json::json;

use crate::harness::{DAY1, DAY2, DAY3, Project};

on_both_warehouses!(the_example_applies_changes_in_sequence, a_feed_may_start_with_deletes);

/// Sets up the example, and runs a batch on each of its `files` in turn. Gives silver after each.
fn replay(project: &Project, files: &[&str]) -> Vec<Vec<String>> {
    project.copy_from_repository("examples/change-feed/**/*");
    let example = |file: &str| project.read(&format!("examples/change-feed/{file}"));
    project.write("config/clients/acme.yml", example("config/clients/acme.yml"));
    let deliver = |(file, batch): (&&str, &str)| {
        let dropped = format!("drop/{batch}.jsonl");
        project.write(&dropped, example(file));
        // Old enough to have settled.
        File::open(project.path(&dropped)).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
        project.medalist(&["run", "--batch-id", batch]).succeeds();
        project.rows("SELECT ID, NAME, EMAIL, LSN FROM SILVER.CUSTOMERS ORDER BY ID")
    };
    files.iter().zip([DAY1, DAY2, DAY3]).map(deliver).collect()
}

fn the_example_applies_changes_in_sequence(project: &Project) {
    let ana = "1|Ana Ruiz|∅|10";
    let expected = [
        vec![ana, "2|Bo|bo@example.com|5", "3|Cy|cy@example.com|6"],
        vec![ana],
        vec![ana, "3|Cyra|cyra@example.com|14"],
    ];
    assert_eq!(replay(project, &["drop/001.jsonl", "later/002.jsonl", "later/003.jsonl"]), expected);
    let counts =
        "SELECT COUNT(*), COUNT(BEFORE_ID), COUNT(SCHEMA_NAME), (SELECT COUNT(*) FROM SILVER.CUSTOMERS_QUARANTINE)";
    assert_eq!(project.rows(&format!("{counts} FROM BRONZE.CUSTOMER_CHANGES")), ["11|2|4|0"]);
}

fn a_feed_may_start_with_deletes(project: &Project) {
    assert_eq!(replay(project, &["later/002.jsonl", "drop/001.jsonl"]), [vec![], vec!["1|Ana Ruiz|∅|10"]]);
}

#[test]
fn the_example_fails_on_one_change_that_it_cannot_apply() {
    let project = Project::new();
    replay(&project, &[]);
    let changes = project.read("examples/change-feed/drop/001.jsonl");
    project.write("drop/a.jsonl", changes + "{\"op\":\"t\",\"source\":{\"lsn\":99}}\n");
    File::open(project.path("drop/a.jsonl")).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
    project.medalist(&["run", "--batch-id", DAY1]).exits(65).says(&["is beyond `max_quarantined`"]);
}

#[test]
fn a_table_of_changes_needs_only_its_operation_and_sequence() {
    let project = Project::new();
    let columns = json!({"id": "INTEGER", "name": {"type": "VARCHAR", "required": true}, "seq": "INTEGER"});
    project
        .pipeline(json!({"key": "id", "silver": {"latest_by": "seq", "deleted_when": "OP = 'D'", "columns": columns}}));
    project.run(DAY1, "seq,op,id,name\n10,U,1,ten\n9,I,1,nine\n12,D,2,\n7,I,3,three\n").succeeds();
    project.run(DAY2, "seq,op,id,name\n11,I,2,late\n100,D,3,\n").succeeds();
    assert_eq!(project.rows("SELECT ID, NAME, SEQ FROM SILVER.T"), ["1|ten|10"]);
}

#[test]
fn mistakes_name_their_remedy() {
    let project = Project::new();
    let columns = json!({"id": {"type": "INTEGER", "from": ["after.id", "before.id"]}});
    project.pipeline(json!({"key": "id", "silver": {"columns": columns}}));
    project.run(DAY1, "").exits(2).says(&["move the pipeline's `key` into `silver`"]);
    project.pipeline(json!({"silver": {"key": "id", "columns": columns}}));
    project.run(DAY1, "{\"before\":{\"id\":1}}\nnull\n").exits(65).says(&["skip_null_lines"]);
    project.run(DAY1, "{\"id\":1}\n").exits(65).says(&["the `key` column AFTER_ID is missing"]);
}
