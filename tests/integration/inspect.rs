//! `inspect`.

use crate::harness::Project;

#[test]
fn the_block_that_it_prints_loads_the_file() {
    let project = Project::new();
    let file = "Order ID,Zip,Total,Preis,Day,Either,Seen,Null\n1,007,7.10,\"3,50\",15/01/2026,03/04/2026,2026-01-15T09:30:00Z,yes\n2,123,5,4,01/02/2026,01/02/2026,,no\n";
    project.write("2026 orders (1).csv", file);
    let shown =
        project.medalist(&["inspect", "2026 orders (1).csv", "--set", "rename={Preis: price}"]).succeeds().stdout;
    for expected in ["2 rows read", "Order ID     ORDER_ID", "key: [ORDER_ID]", "EITHER: VARCHAR # a date?"] {
        assert!(shown.contains(expected), "{expected} is not in:\n{shown}");
    }
    assert!(!project.path(".medalist").exists());

    project.write("config/clients/acme.yml", format!("pipelines:\n{}", shown.rsplit("file:\n\n").next().unwrap()));
    project.medalist(&["run"]).succeeds();
    let typed =
        project.rows(r#"SELECT ZIP, TOTAL, PRICE, DAY, SEEN, "NULL" FROM SILVER."2026_ORDERS_1" WHERE ORDER_ID = 1"#);
    assert_eq!(typed, ["007|7.10|3.50|2026-01-15|2026-01-15 09:30:00|true"]);
}

#[test]
fn a_dated_european_export_gives_a_daily_pipeline() {
    let project = Project::new();
    let file = "Sales;;\n\nNo.;Who;Amount\n1;A;1.234,50\n2;B;99,90\n3;C; D;1,00\n4;E;2,00\n5;F;3,00\n6;G;4,00\n";
    project.write("sales_2026-01-15.csv", file);
    let settings = ["--set", "max_rejected=1", "--set", "delimiter=semicolon"];
    let output = project.medalist(&[&["inspect", "sales_2026-01-15.csv"], &settings[..]].concat()).succeeds();
    assert!(!output.stderr.contains("rejects.jsonl"), "{}", output.stderr);
    let block = output.stdout.rsplit("file:\n\n").next().unwrap();
    project.write("config/clients/acme.yml", format!("pipelines:\n{block}"));
    project.write("sales_2026-01-16.csv", "No.;Who;Amount\n7;H;2.000,25\n");
    for day in ["2026-01-15", "2026-01-16"] {
        project.step("run", day).succeeds();
    }
    assert_eq!(project.rows("SELECT COUNT(*) AS N, SUM(AMOUNT) AS S FROM SILVER.SALES"), ["6|3343.65"]);
}

#[test]
fn it_refuses_what_a_run_would() {
    let project = Project::new();
    project.write("a.csv", "id\n1,2\n");
    project.medalist(&["inspect", "a.csv"]).exits(65).says(&["line 2", "--set"]);
    project.medalist(&["inspect", "a.csv", "--set", "max_rejcted=1"]).exits(2).says(&["max_rejected"]);
    project.medalist(&["inspect", "none.csv"]).exits(2);
}
