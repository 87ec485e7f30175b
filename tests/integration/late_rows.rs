//! Under default settings, a row that commits late at a watermark source arrives, and no row lands twice.

use std::{
    fs,
    sync::{Arc, Mutex},
};

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::harness::{DAY1, DAY2, DAY3, Output, Project, Request, Response, Server, with};

on_both_warehouses!(times_and_ids_that_commit_out_of_order_land_once);

fn read_from(project: &Project, source: Value) {
    project.pipeline(json!({"source": source, "strategy": "append"}));
}

fn shop(project: &Project, settings: Value) {
    change(project, "CREATE TABLE IF NOT EXISTS t (id INTEGER, at TEXT, x TEXT)");
    read_from(project, with(json!({"type": "database", "url": "sqlite:shop.db", "table": "t"}), settings));
}

fn change(project: &Project, sql: &str) {
    rusqlite::Connection::open(project.path("shop.db")).unwrap().execute_batch(sql).unwrap();
}

fn run_after(project: &Project, sql: &str, batch: &str) -> Output {
    change(project, sql);
    project.step("run", batch)
}

/// Inserts the ids and times that `values` gives for each `i` from 1 to `count`.
fn many(count: u32, values: &str) -> String {
    format!(
        "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {count})
         INSERT INTO t (id, at) SELECT {values} FROM n;"
    )
}

/// The ids in bronze, by batch.
fn bronze(project: &Project) -> Vec<String> {
    project.rows(
        "SELECT LISTAGG(ID, ',') WITHIN GROUP (ORDER BY ID) FROM BRONZE.SRC_T GROUP BY BATCH_ID ORDER BY BATCH_ID",
    )
}

fn counts(project: &Project) -> Vec<String> {
    project.rows("SELECT COUNT(*) FROM BRONZE.SRC_T GROUP BY BATCH_ID ORDER BY BATCH_ID")
}

fn stretch(project: &Project, batch: &str) -> Value {
    let manifest = project.read(&format!(".medalist/ingest/acme/t/{batch}/manifest.json"));
    serde_json::from_str::<Value>(&manifest).unwrap()["position"]["watermark"].take()
}

/// Runs the last command that a refusal names.
fn follow_remedy(project: &Project, refusal: &Output) {
    let command = refusal.stderr.rsplit_once("`medalist ").unwrap().1.split('`').next().unwrap();
    project.medalist(&command.split(' ').collect::<Vec<_>>()).succeeds();
}

fn times_and_ids_that_commit_out_of_order_land_once(project: &Project) {
    let cases = [
        ("instants", ["2026-01-15T10:00:00Z", "2026-01-15T09:00:00Z", "2026-01-15T08:59:59Z"]),
        ("zoneless", ["2026-01-15 10:00:00", "2026-01-15 08:00:00", "2026-01-15 07:59:59"]),
        ("dates", ["2026-01-15", "2026-01-14", "2026-01-13"]),
        ("ids", ["50000", "40000", "39999"]),
        ("low_ids", ["7", "0", "-1"]),
    ];
    let mut pipelines = json!({});
    for (name, [first, ..]) in cases {
        change(project, &format!("CREATE TABLE {name} AS SELECT 'first' AS id, '{first}' AS at"));
        let source = json!({"type": "database", "url": "sqlite:shop.db", "table": name, "watermark": "at"});
        pipelines[name] = json!({"source": source, "table": name, "strategy": "append"});
    }
    project.client("acme", &json!({"pipelines": pipelines}));
    project.step("run", DAY1).succeeds();
    for (name, [_, late, beyond]) in cases {
        change(project, &format!("INSERT INTO {name} VALUES ('late', '{late}'), ('beyond', '{beyond}')"));
    }
    for _ in 0..2 {
        project.step("run", DAY2).succeeds();
    }
    for (name, _) in cases {
        assert_eq!(project.rows(&format!("SELECT ID FROM BRONZE.{name} ORDER BY 1")), ["first", "late"], "{name}");
    }
}

#[test]
fn numbers_go_back_by_rows_and_the_bound_never_falls() {
    let project = &Project::new();
    shop(project, json!({"watermark": {"column": "id", "start": 500}}));
    run_after(project, &many(12_000, "i * 1000, NULL"), DAY1).succeeds();
    run_after(project, "DELETE FROM t; INSERT INTO t (id) VALUES (2001001), (2000999)", DAY2).succeeds();
    run_after(project, "INSERT INTO t (id) VALUES (12000001)", DAY3).succeeds();
    assert_eq!(counts(project), ["12000", "1", "1"]);
    let stretches = [DAY1, DAY2, DAY3].map(|batch| stretch(project, batch));
    assert_eq!(stretches.each_ref().map(|stretch| &stretch["bound"]), ["500", "2001000", "2001000"]);
    assert_eq!(stretches.map(|stretch| stretch["has_late_rows"] == true), [false, true, false]);
}

#[test]
fn the_overlap_stays_above_start_and_a_reset() {
    let project = &Project::new();
    shop(project, json!({"watermark": {"column": "id", "start": 2}}));
    run_after(project, &many(3, "i, NULL"), DAY1).succeeds();
    run_after(project, "INSERT INTO t (id) VALUES (4)", DAY1).succeeds();
    project.medalist(&["state", "--reset", "--to", "5"]).succeeds();
    run_after(project, "INSERT INTO t (id) VALUES (6)", DAY2).succeeds();
    run_after(project, "INSERT INTO t (id) VALUES (5)", DAY3).succeeds();
    assert_eq!(bronze(project), ["2,3,4", "6", "5"]);
}

#[test]
fn any_number_of_ties_are_a_multiset_outside_the_ledger() {
    let project = &Project::new();
    shop(project, json!({"watermark": "at"}));
    let ties = |count| many(count, "i % 40000, '2026-01-15T10:00:00Z'");
    run_after(project, &ties(70_000), DAY1).succeeds();
    run_after(project, &(ties(3) + "UPDATE t SET x = 'changed' WHERE id = 39999"), DAY2).succeeds();
    run_after(project, "UPDATE t SET x = NULL", DAY3).succeeds();
    assert_eq!(counts(project), ["70000", "4", "1"]);
    assert_eq!(project.rows("SELECT COUNT(*) FROM OPS.LOADS WHERE LENGTH(SOURCE_POSITION) < 600"), ["3"]);
}

#[test]
fn a_lost_or_damaged_side_file_is_refused_with_a_way_on() {
    for (content, phrase) in [(None, "is missing"), (Some("other"), "has changed")] {
        let project = &Project::new();
        shop(project, json!({"watermark": "at"}));
        run_after(project, &many(2, "i, '2026-01-1' || i || 'T10:00:00Z'"), DAY1).succeeds();
        let file = format!(".medalist/ingest/{}", stretch(project, DAY1)["end"]["digests"]["key"].as_str().unwrap());
        fs::remove_file(project.path(&file)).unwrap();
        content.into_iter().for_each(|content| project.write(&file, content));
        let late = "INSERT INTO t (id, at) VALUES (3, '2026-01-12T09:30:00Z')";
        follow_remedy(project, &run_after(project, late, DAY2).exits(65).says(&[phrase]));
        project.step("run", DAY2).succeeds();
        assert_eq!(bronze(project), ["1,2", "2,3"]);
    }
}

#[test]
fn another_source_is_refused_and_one_that_moved_is_not() {
    let project = &Project::new();
    shop(project, json!({"watermark": "id"}));
    run_after(project, &many(2, "i, NULL"), DAY1).succeeds();
    change(project, "INSERT INTO t (id) VALUES (3); CREATE TABLE u AS SELECT * FROM t");
    project.write("moved/shop.db", fs::read(project.path("shop.db")).unwrap());
    project.write("other.db", fs::read(project.path("shop.db")).unwrap());
    shop(project, json!({"watermark": "id", "url": "sqlite:moved/shop.db", "table": null, "query": "SELECT * FROM t"}));
    project.step("run", DAY2).succeeds();

    let query = json!({"table": null, "query": "WITH t AS (SELECT * FROM u) SELECT * FROM t"});
    let refusals = [json!({"url": "sqlite:other.db"}), query, json!({"table": "u"})].map(|other| {
        shop(project, with(json!({"watermark": "id"}), other));
        project.step("run", DAY3).exits(2).says(&["the source is now"])
    });
    follow_remedy(project, &refusals[2]);
    run_after(project, "INSERT INTO u (id) VALUES (4)", DAY3).succeeds();
    assert_eq!(bronze(project), ["1,2", "3", "3,4"]);
}

/// A mock API whose records the test replaces between runs.
struct Api {
    server: Server,
    records: Arc<Mutex<Vec<Value>>>,
}

impl Api {
    fn start(answer: fn(&Request, Vec<Value>) -> Response) -> Self {
        let records = Arc::<Mutex<Vec<Value>>>::default();
        let served = Arc::clone(&records);
        Self { server: Server::start(move |request| answer(request, served.lock().unwrap().clone())), records }
    }

    fn source(&self, path: &str) -> Value {
        let url = format!("{}/{path}", self.server.url);
        json!({"type": "rest", "url": url, "params": {"since": "{watermark}"}, "watermark": "at"})
    }

    /// Runs a batch over these records, each an id, a time of day and a value.
    fn run(&self, project: &Project, batch: &str, records: &[(u32, &str, &str)]) {
        let record = |(id, at, x): &(u32, &str, &str)| json!({"id": id, "at": format!("2026-01-15T{at}:00Z"), "x": x});
        *self.records.lock().unwrap() = records.iter().map(record).collect();
        project.step("run", batch).succeeds();
    }
}

fn since(request: &Request, mut records: Vec<Value>) -> Vec<Value> {
    records.retain(|record| record["at"].as_str() >= request.param("since"));
    records
}

fn listing(request: &Request, all: Vec<Value>) -> Response {
    let records = since(request, all.clone());
    let lines = |line: fn(&Value) -> String| records.iter().map(line).collect::<String>();
    match &*request.path {
        "/jsonl" => Response::new(200, "application/x-ndjson", lines(|record| format!("\n{record}\n"))),
        "/csv" => {
            let rows = lines(|record| format!("{},{},{}\r\n", record["id"], record["at"], record["x"]));
            Response::new(200, "text/csv", format!("id,at,x\r\n{rows}"))
        }
        "/unfiltered" => Response::json(200, all.into()),
        // Later replies have another spacing and order of keys.
        _ if request.param("since").is_some() => {
            let turned = |record: &Value| json!({"x": record["x"], "at": record["at"], "id": record["id"]});
            Response::new(200, "application/json", format!("{:#}", records.iter().map(turned).collect::<Value>()))
        }
        _ => Response::json(200, records.into()),
    }
}

#[test]
fn replies_are_kept_whole_and_only_their_new_records_land() {
    for path in ["json", "jsonl", "csv", "unfiltered"] {
        let (project, api) = (&Project::new(), Api::start(listing));
        read_from(project, api.source(path));
        let (old, kept) = ((1, "06:00", "a"), (2, "10:00", "a"));
        api.run(project, DAY1, &[old, kept, (3, "09:30", "a")]);
        let second = [old, (4, "09:15", "a"), kept, kept, (3, "09:30", "b")];
        api.run(project, DAY2, &second);
        api.run(project, DAY2, &second);
        api.run(project, DAY3, &[old, kept, (3, "09:30", "a")]);
        assert_eq!(bronze(project), ["1,2,3", "2,3,4", "3"], "{path}");
        let page = project.read(&project.files(&format!(".medalist/ingest/acme/t/{DAY3}/*/page-*"))[0]);
        assert!(page.contains("T10:00"), "{page}");

        for folder in [".medalist/warehouse", ".medalist/stage"] {
            fs::remove_dir_all(project.path(folder)).unwrap();
        }
        project.medalist(&["replay", "--client", "acme"]).succeeds();
        assert_eq!(bronze(project), ["1,2,3", "2,3,4", "3"], "{path}");
    }
}

#[test]
fn a_record_that_one_reply_misses_does_not_land_again() {
    let (project, api) = (&Project::new(), Api::start(listing));
    read_from(project, api.source("json"));
    let records = [(1, "09:50", "a"), (2, "10:00", "a"), (3, "10:10", "a")];
    api.run(project, DAY1, &records[..2]);
    api.run(project, DAY2, &records[1..]);
    api.run(project, DAY3, &records);
    assert_eq!(bronze(project), ["1,2", "3"]);
}

/// Each record is a child of the parent that its `x` names, and a parent is as new as its newest child.
fn family(request: &Request, records: Vec<Value>) -> Response {
    let children = |name: &str| records.iter().filter(|record| record["x"] == name).cloned().collect::<Vec<_>>();
    let parent = |name| json!({"name": name, "at": children(name).iter().map(|child| child["at"].as_str()).max()});
    let found = match &request.path[1..] {
        "parents" => vec![parent("a"), parent("b")],
        name => children(name).iter().map(|child| json!({"id": child["id"], "at": child["at"]})).collect(),
    };
    Response::json(200, since(request, found).into())
}

#[test]
fn children_land_once_whichever_endpoint_holds_the_watermark() {
    for is_on_child in [false, true] {
        let (project, api) = (&Project::new(), Api::start(family));
        let mut source = api.source("parents");
        source["child"] = json!({"url": format!("{}/{{parent.name}}", api.server.url)});
        if is_on_child {
            source["child"]["params"] = source["params"].take();
        }
        read_from(project, source);
        let (first, other) = ((1, "09:40", "a"), (2, "10:00", "b"));
        api.run(project, DAY1, &[first, other]);
        // The first is now another parent's, and so another row.
        let records = [(1, "09:40", "b"), other, (3, "09:45", "a")];
        api.run(project, DAY2, &records);
        api.run(project, DAY3, &records);
        assert_eq!(bronze(project), ["1,2", "1,3"], "{is_on_child}");
        assert_eq!([DAY2, DAY3].map(|batch| stretch(project, batch)["has_late_rows"] == true), [true, false]);
    }
}

/// Gives the ledger's only position the form that the first release stored.
fn make_position_old(project: &Project, rows: &[String]) {
    let mut position: Value = serde_json::from_str(&project.rows("SELECT SOURCE_POSITION FROM OPS.LOADS")[0]).unwrap();
    position["watermark"]["end"] = json!({"mark": position["watermark"]["end"]["mark"], "rows": rows});
    project.rows(&format!("UPDATE OPS.LOADS SET SOURCE_POSITION = '{position}'"));
}

#[test]
fn positions_of_the_first_release_carry_on_and_repeat_nothing() {
    let project = &Project::new();
    shop(project, json!({"watermark": "id"}));
    run_after(project, &many(3, "i, NULL"), DAY1).succeeds();
    make_position_old(project, &[hex::encode(&Sha256::digest("{\"id\":\"3\",\"at\":null,\"x\":null}\n")[..8])]);
    run_after(project, "INSERT INTO t (id) VALUES (5)", DAY2).succeeds();
    run_after(project, "INSERT INTO t (id) VALUES (4)", DAY3).succeeds();
    assert_eq!(bronze(project), ["1,2,3", "5", "4"]);

    let (project, api) = (&Project::new(), Api::start(listing));
    read_from(project, api.source("json"));
    let records = [(1, "09:50", "a"), (2, "10:00", "a"), (3, "10:00", "a"), (5, "10:20", "a"), (4, "10:10", "a")];
    api.run(project, DAY1, &records[..2]);
    make_position_old(project, &[]);
    api.run(project, DAY2, &records[..4]);
    api.run(project, DAY3, &records);
    assert_eq!(bronze(project), ["1,2", "3,5", "4"]);
}
