//! An embedded warehouse whose file has been damaged is named, and can be rebuilt as the error says.

use std::fs;

use serde_json::json;

use crate::harness::{DAY1, DAY2, Output, Project};

const FILE: &str = ".medalist/warehouse/ACME_DB.duckdb";
/// DuckDB's three headers, which its blocks follow.
const HEADERS: usize = 3 * 4096;
const BLOCK: usize = 256 << 10;
const READ_ALL: &str = "SELECT COUNT(DISTINCT ID), COUNT(DISTINCT RECORD_HASH) FROM ACME_DB.BRONZE.SRC_T";

fn delivered() -> Project {
    let project = Project::new();
    project.pipeline(json!({"silver": {"table": "T", "columns": {"id": "INTEGER"}}, "key": ["id"]}));
    let rows: String = (0..3000).map(|id| format!("{id}\n")).collect();
    project.write(&format!("data/{DAY1}.csv"), format!("id\n{rows}"));
    project
}

fn change(project: &Project, file: &str, damage: impl FnOnce(&mut Vec<u8>)) {
    let mut bytes = fs::read(project.path(file)).unwrap();
    damage(&mut bytes);
    project.write(file, bytes);
}

#[track_caller]
fn follow_the_remedy(project: &Project, refused: Output) {
    refused.exits(1).says(&["the warehouse file", &format!("{FILE} is damaged"), "move it away", "`medalist replay`"]);
    fs::rename(project.path(FILE), project.path("damaged.duckdb")).unwrap();
    project.medalist(&["replay"]).succeeds();
    let counts = "SELECT COUNT(*), (SELECT COUNT(*) FROM SILVER.T) AS N FROM BRONZE.SRC_T";
    assert_eq!(project.rows(counts), ["3000|3000"]);
}

#[test]
fn a_file_that_is_garbage_or_cut_short_stops_a_run() {
    let project = delivered();
    project.step("run", DAY1).succeeds();
    let damages: [fn(&mut Vec<u8>); 4] =
        [|bytes| bytes.fill(b'x'), Vec::clear, |bytes| bytes.truncate(HEADERS + 100), |bytes| bytes[100] ^= 1];
    for damage in damages {
        change(&project, FILE, damage);
        follow_the_remedy(&project, project.step("run", DAY1));
    }
}

#[test]
fn a_damaged_log_is_not_replayed() {
    let project = Project::killed_at("after COMMIT", &["run", "--batch-id", DAY2], || {
        let project = delivered();
        project.step("run", DAY1).succeeds();
        project.write(&format!("data/{DAY2}.csv"), "id\n3000\n");
        project
    });
    // The last byte belongs to an entry, where a wrong length elsewhere could pass for a write that a kill cut short.
    change(&project, &format!("{FILE}.wal"), |bytes| *bytes.last_mut().unwrap() ^= 1);
    follow_the_remedy(&project, project.medalist(&["query", READ_ALL]).says(&["WAL"]));
}

#[test]
fn a_corrupt_block_is_traced_to_its_own_file() {
    let project = delivered();
    project.write("other.csv", "id\n1\n");
    project
        .client("other", &json!({"pipelines": {"t": {"source": {"type": "file", "path": "other.csv"}, "table": "T"}}}));
    project.step("run", DAY1).succeeds();
    let sound = fs::read(project.path(FILE)).unwrap();
    let read_damaged = |block: usize| {
        project.write(FILE, &sound);
        change(&project, FILE, |bytes| bytes[block + 100] ^= 1);
        project.medalist(&["query", "--client", "other", &format!("{READ_ALL} CROSS JOIN (SELECT 1 FROM BRONZE.T)")])
    };
    // The first block has the catalog, which is read when the file is opened. Rows are read only when asked for.
    let mut outputs = (HEADERS + BLOCK..sound.len()).step_by(BLOCK).map(read_damaged);
    let refused = outputs.find(|output| output.code != Some(0)).unwrap();
    assert!(!refused.stderr.contains("OTHER_DB"), "{}", refused.stderr);
    follow_the_remedy(&project, refused);
}
