//! Staged parts that are missing, altered or very many.

use std::{fs, io::Read};

use reqwest::Method;
use serde_json::{Value, json};

use super::Case;
use crate::harness::{DAY1, Project, request};

under_each_strategy!(a_damaged_part_is_refused on embedded and snowflake);

fn a_damaged_part_is_refused(mut case: Case) {
    case.deliver();
    case.step("run").succeeds();
    case.stage();
    let manifest: Value = serde_json::from_slice(&in_stage(&case, Method::GET, "manifest.json", Vec::new())).unwrap();
    let part = [&manifest["attempt"], &manifest["parts"][0]["name"]].map(|name| name.as_str().unwrap()).join("/");

    let mut rows = String::new();
    let stored = in_stage(&case, Method::GET, &part, Vec::new());
    zstd::Decoder::new(&stored[..]).unwrap().read_to_string(&mut rows).unwrap();
    let as_many_other_rows = zstd::encode_all(rows.replace("bad", "777").as_bytes(), 0).unwrap();
    in_stage(&case, Method::PUT, &part, as_many_other_rows);
    case.step("load").exits(65).says(&[&part, "has changed"]);

    in_stage(&case, Method::DELETE, &part, Vec::new());
    case.step("load").exits(65).says(&[&part, "is missing"]);
    case.bronze_is_old("after both refusals");
    case.recovers("after a damaged part");
}

/// Reads, writes or deletes a file of the batch's folder in the stage lake.
fn in_stage(case: &Case, method: Method, name: &str, content: Vec<u8>) -> Vec<u8> {
    let key = format!("acme/t/full_refresh/{DAY1}/{name}");
    if !case.project.is_embedded() {
        let bucket = case.variable("MEDALIST_STAGE_URL").replace("s3://", "");
        return request(method, &format!("{}/{bucket}/{key}", case.variable("AWS_ENDPOINT_URL")), content);
    }
    let file = case.project.path(&format!(".medalist/stage/{key}"));
    let before = fs::read(&file).unwrap();
    match method {
        Method::PUT => fs::write(file, content).unwrap(),
        Method::DELETE => fs::remove_file(file).unwrap(),
        _ => {}
    }
    before
}

#[test]
#[ignore = "needs LocalStack and the mocked Snowflake: run tests/run"]
fn more_than_a_thousand_parts_load_in_one_transaction() {
    const FILES: usize = 1001;
    // Ingest stays on disk, which spares LocalStack two requests for each file.
    let project = Project::on_snowflake().with_variables([("MEDALIST_INGEST_URL", "ingest")]);
    let case = Case::new(project, "batch_replace");
    case.project.pipeline(json!({"source": {"type": "file", "path": "data/{batch_id}/*.csv"}, "part_size": "1KB"}));
    for id in 0..FILES {
        case.project.write(&format!("data/{DAY1}/{id}.csv"), format!("id,filler\n{id},{}\n", "x".repeat(1024)));
    }
    case.step("run").succeeds();

    let mut verbs = case.cloud().verbs();
    verbs.retain(|verb| ["BEGIN", "COPY", "COMMIT"].contains(&&**verb));
    assert_eq!(verbs, ["BEGIN", "COPY", "COPY", "COMMIT"]);
    let counts = case.project.rows("SELECT COUNT(*) AS N, COUNT(DISTINCT ID) AS IDS FROM BRONZE.SRC_T");
    assert_eq!(counts, [format!("{FILES}|{FILES}")]);
}
