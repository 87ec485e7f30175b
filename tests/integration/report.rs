//! `medalist report`, as a real browser reads it.

use serde_json::json;

use crate::harness::{DAY1, DAY3, Output, Project, chromium};

const MARKUP: &str = r#""></title></td></svg><img src=x onerror=alert(1)><script>document.title=1</script>{{ 7*7 }}"#;

/// The page's document once it has loaded, and the browser's log.
fn open(project: &Project, page: &str) -> Output {
    let mut browser = chromium(&project.path("profile"));
    browser.args(["--enable-logging=stderr", "--dump-dom"]).arg(project.path(page));
    Output::of(browser.output().unwrap()).succeeds()
}

#[test]
fn a_project_that_never_ran_has_a_report() {
    let project = Project::new();
    project.pipeline(json!({}));
    project.medalist(&["report", "--days", "0"]).exits(2);
    project.medalist(&["report", "--days", "7", "--output", "out/page.html"]).succeeds();
    let page = project.read("out/page.html");
    assert!(page.contains("it has never loaded"), "{page}");
    assert_eq!(page.matches(r#"<td class="idle""#).count(), 7);
}

#[test]
fn a_report_replaces_only_a_page() {
    let project = Project::new();
    project.pipeline(json!({}));
    project.medalist(&["report", "--output", "config/clients/acme.yml"]).exits(2).says(&["is no HTML page"]);
    project.medalist(&["report"]).succeeds();
    project.medalist(&["report"]).succeeds();
}

#[test]
#[ignore = "needs Chromium: run tests/run"]
fn users_text_stays_text_in_a_browser() {
    let project = Project::new();
    let silver = json!({"columns": {"id": "INTEGER"}});
    project.pipeline(json!({"description": format!("described {MARKUP}\u{202e}"), "silver": silver}));
    project.write("sql/acme/gold/agg_t.sql", "select count(*) as n from {{ ref('t') }}");
    project.run(DAY1, "id\n1\noops\n").succeeds();
    project.run(DAY3, "id,more\n2,a\n").succeeds();
    project.rows(&format!("UPDATE SILVER.T_QUARANTINE SET REASON = 'reason {MARKUP}'"));
    project.rows(&format!("INSERT INTO BRONZE.SRC_T (BATCH_ID) VALUES ('{MARKUP}')"));
    let column = json!([format!("column {MARKUP}")]).to_string().replace('\\', r"\\");
    project.rows(&format!("UPDATE OPS.LOADS SET NEW_COLUMNS = '{column}' WHERE LOAD_NUMBER = 2"));
    // The source's path is shown in the lineage graph.
    let mut config: serde_json::Value = serde_json::from_str(&project.read("config/clients/acme.yml")).unwrap();
    config["pipelines"]["t"]["source"]["path"] = json!("<img src=x>/{batch_id}.csv");
    project.client("acme", &config);
    project.medalist(&["report", "--days", "3"]).succeeds();

    let Output { stdout: document, stderr: log, .. } = open(&project, "report.html");
    assert!(!log.contains("Content Security Policy"), "{log}");
    assert!(!document.contains("<img") && !document.contains("<script"), "{document}");
    let as_text = MARKUP.replace('<', "&lt;").replace('>', "&gt;");
    let shown = ["described", "reason", "of batch", "column"].map(|lead| format!("{lead} {as_text}"));
    let drawn = ["&lt;img src=x&gt;/", r"\u{202e}", ">AGG_T</text>", "end at the newest one", "--missing-only"];
    let grid = [r#"2026-01-15: rows quarantined, 2 rows">Q<"#, r#"2026-01-16: missing">✕<"#, r#"1 row">Δ<"#];
    for expected in shown.iter().map(String::as_str).chain(drawn).chain(grid) {
        assert!(document.contains(expected), "{expected:?} is not in:\n{document}");
    }

    // Were markup to get through, the policy would still keep it from running.
    let script = "<script>document.title = 'r' + 'an'</script></body>";
    project.write("tampered.html", project.read("report.html").replace("</body>", script));
    let tampered = open(&project, "tampered.html").says(&["Content Security Policy"]);
    assert!(!tampered.stdout.contains("<title>ran"));
}
