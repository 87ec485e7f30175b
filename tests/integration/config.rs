//! Config, variables and environments.

use serde_json::json;

use crate::harness::{DAY1, Project};

#[test]
fn independent_problems_are_reported_together() {
    let project = Project::new();
    let config = "\
timezone: Mars/Olympus
pipelines:
  t:
    source: { type: file, path: x.csv }
    table: T
    stratgy: append
    every: soon
    silver:
      latest_by: updated
      columns:
        id: { type: INTEGER, min: low }
        at: WHEN
  u:
    source: { type: fiel }
";
    project.write("config/clients/acme.yml", config);
    project.write("sql/acme/gold/revenue.sql", "SELECT 1");
    project.medalist(&["validate"]).exits(2).says(&[
        "acme.yml:1: `timezone`",
        "acme.yml:6: unknown key `stratgy`\n  fix: did you mean `strategy`?",
        "acme.yml:7: `every`",
        "acme.yml:9: `latest_by` names UPDATED",
        "acme.yml:11: `min`",
        "acme.yml:12: `type` cannot be \"WHEN\"",
        "did you mean `file`?",
        "`table` is missing",
        "revenue.sql: a gold model's name",
    ]);
}

#[test]
fn broken_yaml_names_its_line() {
    for (config, phrase) in [
        ("pipelines:\n  t: {}\n  t: {}\n", "acme.yml:3: `t` is given twice"),
        ("pipelines:\n\tt: {}\n", "does not allow tabs"),
        ("database: A\n---\ndatabase: B\n", "acme.yml:3: a second YAML document"),
        ("- a\n", "expected `key: value`"),
        ("pipelines:\n  ../t: {}\n", "acme.yml:2: `../t`"),
    ] {
        let project = Project::new();
        project.write("config/clients/acme.yml", config);
        project.medalist(&["validate"]).exits(2).says(&[phrase]);
    }
}

#[test]
fn one_clients_mistake_does_not_stop_another() {
    let project = Project::new();
    project.pipeline(json!({}));
    project.write("config/clients/other.yml", "pipelnies: {}");
    project.run(DAY1, "id\n1\n").exits(2).says(&["other.yml"]);
    project.medalist(&["run", "--client", "acme", "--batch-id", DAY1]).succeeds();
}

#[test]
fn a_variable_is_needed_only_by_the_step_that_uses_it() {
    let project = Project::new();
    project.pipeline(json!({"source": {"type": "file", "path": "${DROP}/x.csv"}, "table": "${TABLE:-SRC_T}"}));
    project.write("a: #b/x.csv", "id\n1\n");
    project.medalist(&["validate"]).succeeds();
    project.medalist(&["extract", "--batch-id", DAY1]).exits(2).says(&["DROP is not set", "acme.yml"]);
    assert!(project.command(&["extract", "--batch-id", DAY1]).env("DROP", "a: #b").output().unwrap().status.success());
    for step in ["stage", "load"] {
        project.medalist(&[step, "--batch-id", DAY1]).succeeds();
    }
    assert_eq!(project.rows("SELECT ID FROM BRONZE.SRC_T"), ["1"]);
}

#[test]
fn an_environment_has_its_own_databases_and_lake() {
    let project = Project::new().with_variables([("MEDALIST_ENV", "dev")]);
    project.pipeline(json!({}));
    project.write("config/environments.yml", "dev: { database_suffix: _DEV }");
    project.run(DAY1, "id\n1\n").succeeds();
    assert_eq!(project.files(".medalist/warehouse/*.duckdb"), [".medalist/warehouse/ACME_DB_DEV.duckdb"]);
    let ingested = project.files(".medalist/**/2026-01-15.csv");
    assert!(matches!(&ingested[..], [only] if only.starts_with(".medalist/dev/ingest/")), "{ingested:?}");
    project.medalist(&["run", "--env", "deb"]).exits(2).says(&["did you mean `dev`?"]);
}

#[test]
fn nothing_is_shared_between_clients_or_environments() {
    let snowflake = "snowflake: { account: a, user: u }";
    for (other_client, environments, phrase) in [
        ("database: acme_db", String::new(), "share the database ACME_DB"),
        ("domain: acme", String::new(), "share the lake folder acme"),
        ("database: X_DEV", "dev: { database_suffix: _DEV }".into(), "leave _DEV out"),
        ("", "dev: {}".into(), "`local` and `dev` would share their databases"),
        ("", "dev: { database_suffix: _DEV, ingest: x/../.medalist/ingest/ }".into(), "share a lake folder"),
        ("", format!("a: {{ {snowflake} }}\nb: {{ {snowflake} }}"), "`a` and `b` would share their databases"),
        ("", format!("local: {{ {snowflake} }}"), "off this machine"),
    ] {
        let project = Project::new();
        project.pipeline(json!({}));
        project.write("config/clients/other.yml", other_client);
        project.write("config/environments.yml", environments);
        project.medalist(&["validate", "--client", "acme"]).exits(if phrase.contains("_DEV") { 0 } else { 2 });
        project.medalist(&["validate"]).exits(2).says(&[phrase]);
    }
}

#[test]
fn samples_never_reach_snowflake() {
    let project = Project::new();
    project.pipeline(json!({"sample": "x.csv"}));
    project.copy_from_repository("config/environments.yml");
    project.medalist(&["run", "--env", "prod", "--sample"]).exits(2).says(&["--sample is for the embedded warehouse"]);
}

#[test]
fn config_saved_on_windows_and_a_dotenv_file_work() {
    let project = Project::new().with_variables([("TABLE", "SRC_T")]);
    let windows = |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n"));
    project.write(
        "config/clients/acme.yaml",
        windows("pipelines:\n  t:\n    source:\n      type: file\n      path: ${FILE}\n    table: ${TABLE}\n"),
    );
    project.write(".env", windows("# settings\nFILE='my $file.csv'\nexport TABLE=LOSES\nMEDALIST_ENV=prod\n"));
    project.write("my $file.csv", "id\n1\n");
    project.medalist(&["run"]).succeeds().says(&["MEDALIST_ENV in .env is ignored"]);
    assert_eq!(project.rows("SELECT ID FROM BRONZE.SRC_T"), ["1"]);

    project.write(".env", "A=1\nB=CANARY and more\n");
    assert!(!project.medalist(&["validate"]).exits(2).says(&[".env: entry 2"]).stderr.contains("CANARY"));
}

#[test]
fn validate_warns_of_what_a_run_would_pass_over_or_lack() {
    let project = Project::new();
    project.pipeline(json!({"source": {"type": "file", "path": "sftp://drop@127.0.0.1:1/in/*.csv"}}));
    project.write("sql/acmee/gold/fct_a.sql", "select 1 as a");
    project.write("sql/acme/gold/fct_b.sql", "select 1 as b");
    let warnings = project.medalist(&["validate"]).succeeds().says(&["sql/acmee is named after no client"]).stderr;
    assert!(!warnings.contains("sql/acme is"), "{warnings}");
    assert_eq!(warnings.contains("--features sftp"), !cfg!(feature = "sftp"), "{warnings}");
}

#[test]
fn a_slip_in_a_silver_format_is_reported_once() {
    let project = Project::new();
    let columns =
        json!({"a": {"type": "INTEGER"}, "b": {"type": "VARCHAR"}, "day": {"type": "DATE", "format": "%d.%m.%Y"}});
    project.pipeline(json!({"silver": {"thousands": ".", "columns": columns}}));
    let output = project.medalist(&["validate", "--json"]).exits(2).says(&["DD.MM.YYYY", "decimal mark"]);
    assert_eq!(output.summary()["errors"].as_array().unwrap().len(), 2);
}
