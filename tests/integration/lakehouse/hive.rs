//! Bronze as Hive's external tables, read through HiveServer2.

use serde_json::{Value, json};

use crate::harness::{
    DAY1, DAY2, Project, Running,
    lakehouse::{judge, service},
    with,
};

/// With the name of its table in Hive.
fn on_hive(location: &str, more: Value) -> (Project, String) {
    let (port, suffix) = (std::fs::read_to_string(service("SPARK_DIR") + "/hive_port").unwrap(), fastrand::u32(..));
    let hive = json!({"location": location, "host": "127.0.0.1", "port": port.trim()});
    let project =
        Project::new().in_environment(with(json!({"database_suffix": format!("_{suffix}"), "hive": hive}), more));
    (project, format!("acme_db_{suffix}_bronze.src_t"))
}

fn in_hive(columns: &str, table: &str) -> Vec<String> {
    judge(&["hive", &format!("SELECT {columns} FROM {table}")])
}

#[test]
#[cfg(feature = "hdfs")]
#[ignore = "needs Spark and HDFS: run tests/run"]
fn each_strategy_shows_in_hive_with_new_columns() {
    use super::hdfs::Folder;
    let ((project, table), batch) =
        (on_hive(&Folder::new().url("tables"), json!({"hdfs": Folder::settings()})), "2026-01-15T09:15");
    let pipeline = |table: &str, strategy: &str| json!({"source": {"type": "file", "path": "data/{batch_id}.csv"}, "table": table, "strategy": strategy});
    let pipelines = json!({"t": pipeline("SRC_T", "batch_replace"), "a": pipeline("SRC_T_A", "append"), "b": pipeline("SRC_T_B", "truncate_insert")});
    project.client("acme", &json!({"pipelines": pipelines}));
    project.run(batch, "id,v\n1,\"a\nb\"\n2,b\n").succeeds();
    project.run(batch, "id,v,new\n3,c,é\n").succeeds();
    project.run(DAY2, "id,v\n4,d\n").succeeds();
    let each = ["", "_a", "_b"].map(|name| format!("SELECT 't{name}' AS t, id, v, new, batch_id FROM {table}{name}"));
    let expected = [
        "t_a|1|a\nb|∅|2026-01-15T09:15",
        "t_a|2|b|∅|2026-01-15T09:15",
        "t_a|3|c|é|2026-01-15T09:15",
        "t_a|4|d|∅|2026-01-16",
        "t_b|4|d|∅|2026-01-16",
        "t|3|c|é|2026-01-15T09:15",
        "t|4|d|∅|2026-01-16",
    ];
    assert_eq!(in_hive("*", &format!("({})", each.join(" UNION ALL "))), expected);
    let stamp = project.rows("SELECT DATE_PART(EPOCH_MICROSECOND, DATE_TO_WAREHOUSE) FROM BRONZE.SRC_T_B");
    assert_eq!(in_hive("unix_micros(date_to_warehouse)", &format!("{table}_b")), stamp);
    project.medalist(&["verify"]).succeeds();
}

#[test]
#[ignore = "needs Spark: run tests/run"]
fn readers_see_a_whole_batch_wherever_its_load_is_killed() {
    let (project, table) = on_hive("tables", json!({}));
    project.pipeline(json!({}));
    let deliver = |number: usize| {
        project.write(&format!("data/{DAY1}.csv"), format!("id,v\n1,{number}\n2,{number}\n"));
        project.command(&["run", "--batch-id", DAY1])
    };
    Running::start(&mut deliver(0)).finish().succeeds();
    let listed = Running::start(deliver(1).env("MEDALIST_CRASH_POINT", "0")).finish().succeeds().stderr;
    let points = Vec::from_iter(listed.lines().filter_map(|line| line.strip_prefix("crash point: ")));
    let place =
        |side: &str, part: &str| points.iter().position(|it| it.starts_with(side) && it.contains(part)).unwrap() + 1;
    let (mut number, whole) = (1, |number: usize| [1, 2].map(|id| format!("{id}|{number}")));
    for (point, is_new) in [
        (place("after", ".parquet"), false),
        (place("after", "_medalist_log"), false),
        (place("after", "SET LOCATION"), true),
    ] {
        number += 1;
        Running::start(deliver(number).env("MEDALIST_CRASH_POINT", point.to_string()))
            .until(|it| it.contains("waiting to be killed"))
            .kill();
        assert_eq!(in_hive("id, v", &table), whole(number - usize::from(!is_new)), "{}", points[point - 1]);
        // With nothing new to load, it must still bring Hive along.
        project.step("load", DAY1).succeeds();
        assert_eq!(in_hive("id, v", &table), whole(number), "{}", points[point - 1]);
    }

    for loss in [format!("ALTER TABLE {table} DROP PARTITION (batch_id = '{DAY1}')"), format!("DROP TABLE {table}")] {
        judge(&["hive", &loss]);
        project.medalist(&["verify"]).exits(65).says(&[DAY1, "Hive does not show the batch", "medalist replay"]);
        project.medalist(&["replay"]).succeeds();
    }
    assert_eq!(in_hive("id, v", &table), whole(number));

    judge(&["hive", &format!("DROP TABLE {table}"), &format!("CREATE TABLE {table} (own INT)")]);
    project.run(DAY2, "id,v\n3,x\n").exits(2).says(&["that medalist did not make"]);
    judge(&["hive", &format!("DROP TABLE {table}")]);
    project.run(DAY2, "id,v\n3,x\n").succeeds();
    project.medalist(&["erase", "--column", "id", "--value", "1", "--yes"]).succeeds();
    assert_eq!(in_hive("id, v", &table), [format!("2|{number}"), "3|x".to_owned()]);
    assert_eq!(project.files("tables/**/part-*.parquet").len(), 2);
}
