//! `cleared_when`: a marker in a change feed empties silver up to its place.

use serde_json::{Value, json};

use crate::harness::{DAY1, DAY2, DAY3, Project, with};

on_both_warehouses!(a_marker_clears_what_came_before_it, a_withdrawn_marker_brings_the_rows_back);

const HEADER: &str = "_sequence,_operation,id,n\n";

fn feed(project: &Project, strategy: &str, more: Value) {
    let columns = json!({"id": {"type": "INTEGER", "required": true}, "n": "INTEGER", "_SEQUENCE": "INTEGER"});
    let silver = json!({
        "key": "id", "latest_by": "_SEQUENCE", "deleted_when": "_OPERATION = 'D'", "cleared_when": "_OPERATION = 'T'",
        "max_quarantined": 0, "columns": columns,
    });
    project.pipeline(json!({"strategy": strategy, "silver": with(silver, more)}));
}

fn deliver(project: &Project, batch: &str, rows: &str) -> crate::harness::Output {
    project.run(batch, format!("{HEADER}{rows}"))
}

/// Silver's rows, then the quarantine's with a `?`.
fn shown(project: &Project) -> Vec<String> {
    project.rows(
        "SELECT '' AS Q, CAST(ID AS STRING) AS I, CAST(N AS STRING) AS V FROM SILVER.T \
         UNION ALL SELECT '?', ID, N FROM SILVER.T_QUARANTINE ORDER BY 1, 2, 3",
    )
}

#[track_caller]
fn assert_also_when_rebuilt(project: &Project, expected: &[&str]) {
    assert_eq!(shown(project), expected);
    project.medalist(&["transform", "--full-refresh"]).succeeds();
    assert_eq!(shown(project), expected, "rebuilt");
}

fn a_marker_clears_what_came_before_it(project: &Project) {
    feed(project, "batch_replace", json!({}));
    deliver(project, DAY1, ",,1,1\n,,7,old\n2,I,2,2\n3,I,3,old\n").exits(65);
    deliver(project, DAY2, "4,I,4,old\n5,T,,\n6,I,5,5\n7,T,,\n7,I,2,20\n8,I,6,6\n").succeeds();
    assert_also_when_rebuilt(project, &["|2|20", "|6|6"]);
    deliver(project, DAY3, "1,I,8,8\n1,I,9,old\n").succeeds();
    feed(project, "batch_replace", json!({"deleted_when": "_OPERATION IN ('D', 'X')"}));
    project.medalist(&["transform"]).succeeds();
    assert_eq!(shown(project), ["|2|20", "|6|6"]);
    deliver(project, "2026-01-18", "9,T,,\n").succeeds();
    assert_also_when_rebuilt(project, &[]);
}

fn a_withdrawn_marker_brings_the_rows_back(project: &Project) {
    feed(project, "batch_replace", json!({}));
    deliver(project, DAY1, "1,I,1,1\n2,I,2,2\n").succeeds();
    deliver(project, DAY2, "3,T,,\n4,I,3,3\n").succeeds();
    deliver(project, DAY3, "5,U,1,10\n").succeeds();
    // The runner-up of key 1 is from before the marker.
    deliver(project, DAY3, "5,U,3,30\n").succeeds();
    assert_eq!(shown(project), ["|3|30"]);
    project.medalist(&["rollback", "--batch-id", DAY2, "--yes"]).succeeds();
    assert_also_when_rebuilt(project, &["|1|1", "|2|2", "|3|30"]);
}

#[test]
fn markers_count_after_they_have_left_bronze() {
    let project = Project::new();
    feed(&project, "truncate_insert", json!({}));
    deliver(&project, DAY1, "1,I,1,1\n2,I,2,2\n").succeeds();
    deliver(&project, DAY2, "3,T,,\n4,I,3,3\n").succeeds();
    deliver(&project, DAY3, "5,I,4,4\n6,I,5,5\n").succeeds();
    project.medalist(&["erase", "--column", "id", "--value", "5", "--yes"]).succeeds();
    assert_also_when_rebuilt(&project, &["|3|3", "|4|4"]);
    project.lose_warehouse();
    project.medalist(&["replay"]).succeeds();
    assert_eq!(shown(&project), ["|3|3", "|4|4"]);
    deliver(&project, "2026-01-18", "7,T,,\n").succeeds();
    project.medalist(&["rollback", "--batch-id", "2026-01-18", "--yes"]).succeeds();
    assert_eq!(shown(&project), ["|3|3", "|4|4"]);
}

#[test]
fn the_sequence_may_be_the_key_and_a_json_marker_may_come_alone() {
    let project = Project::new();
    feed(&project, "batch_replace", json!({"key": "_SEQUENCE"}));
    deliver(&project, DAY1, "1,I,1,1\n2,T,,\n3,I,1,1\n4,I,1,1\n").succeeds();
    assert_also_when_rebuilt(&project, &["|1|1", "|1|1"]);

    let project = Project::new();
    feed(&project, "batch_replace", json!({}));
    project.run(DAY1, "{\"_sequence\":1,\"_operation\":\"I\",\"id\":1,\"n\":1}\n").succeeds();
    project.run(DAY2, "{\"_sequence\":2,\"_operation\":\"T\"}\n").succeeds();
    assert_also_when_rebuilt(&project, &[]);
}

#[test]
fn a_row_that_cannot_be_placed_is_quarantined() {
    let project = Project::new();
    feed(&project, "batch_replace", json!({}));
    deliver(&project, DAY1, "1,I,1,1\n,T,,\n").exits(65).says(&["_SEQUENCE is NULL in a row that meets"]);
    deliver(&project, DAY1, "1,I,1,1\nsoon,I,2,2\n").exits(65);
    deliver(&project, DAY2, "2,T,,\n").succeeds();
    assert_also_when_rebuilt(&project, &["?|2|2"]);
}

#[test]
fn mistakes_name_their_remedy() {
    let project = Project::new();
    for (more, message) in [
        (json!({"latest_by": []}), "add `latest_by`"),
        (json!({"snapshot": true}), "cannot go with `snapshot`"),
        (json!({"cleared_when": "OP = 'T'; SELECT 1"}), "is not one SQL condition"),
    ] {
        feed(&project, "batch_replace", more);
        project.medalist(&["validate"]).exits(2).says(&[message]);
    }
}
