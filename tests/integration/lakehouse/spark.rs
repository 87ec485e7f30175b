//! Silver and gold on Spark. A build takes many seconds there, so each test covers much.

use serde_json::{Map, Value, json};

use super::files_with;
use crate::{
    harness::{
        DAY1, DAY2, DAY3, Project, Running,
        lakehouse::{judge, service},
    },
    silver::cast_cases,
};

fn keyed(project: &Project) {
    let silver = json!({"latest_by": "v", "columns": {"id": "INTEGER", "v": "INTEGER", "mail": "VARCHAR"}});
    project.pipeline(json!({"key": "id", "silver": silver}));
}

/// Beside those that every warehouse is held to, texts whose fate only the embedded warehouse tells.
fn more_cases() -> Vec<(Value, Vec<&'static str>)> {
    vec![
        (
            json!({"type": "TIMESTAMP_NTZ", "timezone": "America/New_York"}),
            vec!["2026-11-01 01:30", "2026-03-08 02:30", "2026-07-01", "2026-11-01 00:30"],
        ),
        (
            json!("TIMESTAMP_TZ"),
            vec!["2026-01-15 09:30:00.123456789+05:30", "0001-01-01", "9999-12-31 23:59:59", "1582-10-10"],
        ),
        (json!({"type": "TIMESTAMP_NTZ", "format": "epoch_ns"}), vec!["1768471200123456789", "-1500", "1.5"]),
        (
            json!({"type": "TIMESTAMP_NTZ", "format": "AUTO"}),
            vec!["1768471200", "1768471200123", "03/04/2026", "15-Jan-2026", "Thu, 15 Jan 2026 09:30:00 +0200", "soon"],
        ),
        (
            json!({"type": "TIMESTAMP_NTZ", "format": "AUTO"}),
            vec!["2026-JAN-15", "2026-01-15 9:30 pm", "Xyz, 15 Jan 2026 09:30:00", "2026-01-15  10:00"],
        ),
        (json!("VARIANT"), vec!["12 Main Street", "true story", r#"{"a":1}{"b":2}"#, r#"1,"x""#, "1]", " [1, 2] "]),
        (
            json!({"type": "VARCHAR", "pattern": r"a\b.|b\sb|c\vc|d[^\s]"}),
            vec!["aé", "ab", "b\u{b}b", "b b", "c\nc", "d\u{b}", "d "],
        ),
        (
            json!({"type": "DATE", "format": ["DY, DD MMMM YY", "MM/YYYY"]}),
            vec!["Thu, 15 january 69", "Thu, 15 Jan 70", "Xyz, 15 Jan 70", "02/2026", "13/2026"],
        ),
        (json!({"type": "TIME", "format": "HH12.MI AM"}), vec!["12.05am", "1.5 PM", "13.05 PM", "0.05 AM"]),
        (json!({"type": "TIME", "min": "09:00"}), vec!["09:30:00.250", "08:59:59.9", "23:59:59.1234567"]),
        (
            json!({"type": "NUMBER(4,2)", "round": true, "max": 50}),
            vec!["-1.235", "5e-3", "99.995", "50.01", "5.", "+.5e1"],
        ),
        (json!("FLOAT"), vec!["1d", "-0", "1e-400", "0.1", "123456789012345678901234567890"]),
        (
            json!({"type": "VARCHAR", "clean": ["trim", "upper", "collapse_spaces"], "null_if": ["${X}"], "default": "it's"}),
            vec![" a \t b ", "straße", "ǆ", "$ {X}", "", "\\"],
        ),
        (
            json!({"type": "VARCHAR", "pattern": "[[:alpha:]]+.?[&]?", "clean": ["lower"]}),
            vec!["Ab\r", "ab\n", "İb", "a&&"],
        ),
        (json!({"allowed": ["a", "b'"], "type": "VARCHAR(2)"}), vec!["b'", "c", "😀😀", "😀😀😀"]),
    ]
}

#[test]
#[ignore = "needs Spark: run tests/run"]
fn every_cast_and_rule_gives_what_the_embedded_warehouse_gives() {
    let known =
        cast_cases().into_iter().map(|(column, cases)| (column, cases.into_iter().map(|(text, _)| text).collect()));
    let mut by_column = Vec::<(Value, Vec<&str>)>::new();
    for (column, texts) in known.chain(more_cases()) {
        match by_column.iter_mut().find(|(same, _)| *same == column) {
            Some((_, all)) => all.extend::<Vec<_>>(texts),
            None => by_column.push((column, texts)),
        }
    }
    let (mut columns, mut lines) = (Map::from_iter([("id".to_owned(), json!("INTEGER"))]), Vec::new());
    for (number, (column, texts)) in by_column.into_iter().enumerate() {
        columns.insert(format!("c{number}"), column.to_string().replace("${", "$${").parse().unwrap());
        texts
            .into_iter()
            .for_each(|text| lines.push(json!({"id": lines.len(), format!("c{number}"): text}).to_string()));
    }
    // Each text that the condition meets stands before one that only Spark's own reading of it would.
    let deleted_when = r"x LIKE 'a\\_b' OR x IN ('\101', 'c\bd', $$e\f$$) OR TRY_TO_DOUBLE(x) = 1 // why";
    let kept = lines.len() + 5;
    for text in [r"a\xb", "a_b", "A", "101", "c\u{8}d", "cbd", r"e\f", "ef", "1.0", "1d"] {
        lines.push(json!({"id": lines.len(), "x": text}).to_string());
    }
    let names = Vec::from_iter(columns.keys().cloned()).join(", ");
    let [embedded, spark] = [Project::new(), Project::on_spark()].map(|project| {
        let source = json!({"type": "file", "path": "data.jsonl"});
        project.pipeline(
            json!({"source": source, "key": "id", "silver": {"columns": columns, "max_quarantined": "100%", "deleted_when": deleted_when}}),
        );
        project.write("data.jsonl", lines.join("\n"));
        project.step("run", DAY1).succeeds();
        let mut rows = project.rows(&format!("SELECT {names} FROM SILVER.T ORDER BY ID"));
        rows.extend(project.rows("SELECT ID, REASON FROM SILVER.T_QUARANTINE ORDER BY ID"));
        Vec::from_iter(rows.iter().map(|row| row.replace("|∅", "")))
    });
    let only = |own: &[String], other: &[String]| {
        let own = own.iter().filter(|row| !other.contains(row));
        Vec::from_iter(
            own.map(|row| format!("{row}  from {}", lines[row.split('|').next().unwrap().parse::<usize>().unwrap()])),
        )
    };
    assert!(embedded == spark, "embedded {:#?}\nSpark {:#?}", only(&embedded, &spark), only(&spark, &embedded));
    assert_eq!(spark.len(), kept);
}

#[test]
#[ignore = "needs Spark: run tests/run"]
fn a_kill_between_silver_and_its_bookkeeping_loses_and_doubles_nothing() {
    let project = Project::on_spark();
    keyed(&project);
    project.run(DAY1, "id,v,mail\n1,1,a\n2,1,gone@example.com\nbad,1,x\nbad,1,x\n").succeeds();
    let seen = || {
        project.rows(
            "SELECT CAST(ID AS STRING), V FROM SILVER.T UNION ALL SELECT ID, 0 FROM SILVER.T_QUARANTINE ORDER BY 1",
        )
    };

    project.steps(&["extract", "stage", "load"], DAY2, "id,v,mail\n1,2,b\n3,1,c\nworse,1,x\n").succeeds();
    let merge = format!("after MERGE INTO delta.`file://{}`", project.table_folder("SILVER/T"));
    let transform = Running::start(project.command(&["transform"]).env("MEDALIST_CRASH_POINT", &merge));
    transform.until(|stderr| stderr.contains("waiting to be killed")).kill();
    let builds = || project.read("tables/ACME_DB/OPS/_medalist/builds/SILVER.T.json");
    assert!(!builds().contains("updated"));
    // A commit that cannot be finished is kept for when it can.
    let quarantine = project.table_folder("SILVER/T_QUARANTINE");
    std::fs::rename(&quarantine, project.path("away")).unwrap();
    project.medalist(&["transform"]).exits(1).says(&["a build's commit is unfinished", "--full-refresh"]);
    std::fs::remove_dir_all(&quarantine).unwrap();
    std::fs::rename(project.path("away"), &quarantine).unwrap();
    project.medalist(&["transform"]).succeeds();
    assert!(builds().contains("updated"));
    assert_eq!(seen(), ["1|2", "2|1", "3|1", "bad|0", "bad|0", "worse|0"]);
    assert_eq!(
        judge(&["deltalake", &project.table_folder("SILVER/T"), "ID", "MAIL"]),
        ["1|b", "2|gone@example.com", "3|c"]
    );

    // Spark's own compaction, checkpoint and statistics change nothing for the commands that follow.
    project.medalist(&["query", "OPTIMIZE bronze.src_t"]).succeeds();
    project.medalist(&["query", "DESCRIBE HISTORY silver.t"]).succeeds().prints(&["MERGE"]);
    project.medalist(&["erase", "--column", "mail", "--value", "gone@example.com", "--yes"]).succeeds();
    assert_eq!(files_with(&project, "gone@"), [""; 0]);
    assert_eq!(seen(), ["1|2", "3|1", "bad|0", "bad|0", "worse|0"]);
    assert_eq!(project.files("tables/**/scratch/**/*"), [""; 0]);
    project.medalist(&["verify"]).succeeds();
    project.medalist(&["status"]).succeeds().prints(&["ID cannot be read as INTEGER (3)"]);
}

#[test]
#[ignore = "needs Spark: run tests/run"]
fn models_seeds_and_tests_are_written_in_sparks_sql() {
    let project = Project::on_spark();
    project.pipeline(json!({}));
    project.write("sql/acme/seeds/names.csv", "id,name\n1,it's ${env:HOME}\n2,two\n");
    project.write("sql/acme/silver/typed.sql", "{{ config(materialized='ephemeral') }}\nselect int(id) `id`, v, batch_id from {{ source('bronze', 'src_t') }} where v <> \"it's out\"");
    project.write("sql/acme/silver/latest.sql", "{{ config(materialized='incremental', unique_key='id') }}\nselect typed.*, array(v, '{{ target.type }}') as tags from {{ ref('typed') }} as typed
        {% if is_incremental() %} where batch_id > (select max(batch_id) from {{ this }}) {% endif %}");
    project.write(
        "sql/acme/gold/dim_named.sql",
        "select latest.id, name, tags from {{ ref('latest') }} left join {{ ref('names') }} using (id)",
    );
    project.write("sql/acme/schema.yml", "models: [{ name: latest, description: The newest, columns: [{ name: v, description: Its value, tests: [not_null] }] }]");
    project.run(DAY1, "id,v\n1,a\n2,b\n3,it's out\n").succeeds();
    project.run(DAY2, "id,v\n2,c\n4,d\n").succeeds();
    let gold = [r#"1|it's ${env:HOME}|["a","spark"]"#, r#"2|two|["c","spark"]"#, r#"4|∅|["d","spark"]"#];
    assert_eq!(project.rows("SELECT * FROM gold.dim_named ORDER BY id"), gold);

    project.write("sql/acme/tests/small.sql", "select * from {{ ref('latest') }} where id > 4");
    project.run(DAY3, "id,v\n5,e\n").exits(65).says(&["small", "ID = \"5\""]);
    assert_eq!(judge(&["deltalake", &project.table_folder("SILVER/LATEST"), "id"]), ["1", "2", "4"]);
    let nested = "(select named_struct('a', named_struct('b', 1)) gold, named_struct('b', 2) a) x";
    assert_eq!(project.rows(&format!(r#"select x.gold.a.b, r"a\" from {nested}"#)), [r"1|a\"]);
    project.medalist(&["query", "SELECT * FROM gold.nothing"]).exits(1).says(&["GOLD.NOTHING does not exist"]);
}

#[test]
#[ignore = "needs Spark and the stand-in for Databricks: run tests/run"]
fn databricks_builds_silver_through_a_stand_in_that_its_sdk_accepts() {
    assert_eq!(judge(&["databricks", "SELECT id, id > 1, NULL FROM range(3)"]), ["0|false|∅", "1|false|∅", "2|true|∅"]);
    assert_eq!(judge(&["databricks", "SELEC"]), ["FAILED|[PARSE_SYNTAX_ERROR]"]);
    let with_token = |token: &str| {
        let databricks = json!({"host": service("DATABRICKS_URL"), "warehouse_id": "5f3c0d1e2a4b6c78", "token": token});
        Project::new().in_environment(json!({"delta": {"location": "tables"}, "databricks": databricks}))
    };
    let (project, stranger) = (with_token(&service("DATABRICKS_TOKEN")), with_token("dapi-wrong"));
    [&project, &stranger].into_iter().for_each(keyed);
    project.run(DAY1, "id,v,mail\n1,1,a\n1,2,b\n2,1,\n3,1,c\n").succeeds();
    assert_eq!(project.rows("SELECT ID, MAIL FROM SILVER.T ORDER BY ID"), ["1|b", "2|∅", "3|c"]);
    assert_eq!(project.rows("SELECT TIMESTAMP '2026-01-15 09:30:00.25'"), ["2026-01-15 09:30:00.25 +00:00"]);
    let stderr = stranger.medalist(&["query", "SELECT 1"]).exits(2).says(&["Invalid access token"]).stderr;
    assert!(!stderr.contains("dapi-wrong"));
}

#[test]
fn a_load_needs_no_cluster_and_a_build_says_that_it_has_none() {
    let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let project = Project::new().in_environment(
        json!({"delta": {"location": "tables"}, "spark": {"url": format!("sc://{closed}/;token=hidden-1234")}}),
    );
    keyed(&project);
    project.steps(&["extract", "stage", "load"], DAY1, "id,v,mail\n1,1,a\n").succeeds();
    let stderr = project.medalist(&["transform"]).exits(75).says(&["cannot reach Spark Connect"]).stderr;
    assert!(!stderr.contains("hidden-1234"));

    for part in ["TRY_CAST(v AS INTEGER)", "TRY_TO_DOUBLE(v)::INTEGER", "TRY_TO_TIME(v)", "v::VARIANT", "v LIKE mail"] {
        let silver = json!({"deleted_when": format!("({part}) IS NULL"), "columns": {"id": "INTEGER"}});
        project.pipeline(json!({"key": "id", "silver": silver}));
        project.medalist(&["transform"]).exits(2).says(&[part, "means something else on Spark"]);
    }
}
