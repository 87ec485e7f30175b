//! What stderr holds: JSON lines, progress and colour. Also the completion scripts.

use std::{fs, os::unix::fs::PermissionsExt, process::Command, sync::mpsc};

use serde_json::{Value, json};

use crate::harness::{DAY1, Output, Project, Response, Running, Server};

/// Runs its arguments on a terminal, and copies what that shows to stderr.
const ON_A_TERMINAL: &str =
    "import os, pty, sys; os.dup2(2, 1); sys.exit(os.waitstatus_to_exitcode(pty.spawn(sys.argv[1:])))";

fn lines(output: &Output) -> Vec<Value> {
    let parse = |line| serde_json::from_str(line).unwrap_or_else(|_| panic!("{line:?} in:\n{}", output.stderr));
    let lines: Vec<Value> = output.stderr.lines().map(parse).collect();
    for line in &lines {
        assert!(["level", "message", "client", "pipeline", "batch", "run"].iter().all(|key| line.get(key).is_some()));
        line["timestamp"].as_str().unwrap().parse::<jiff::Timestamp>().unwrap();
    }
    lines
}

/// The level, client, pipeline, batch, model and run of the line that has `phrase`.
#[track_caller]
fn context(lines: &[Value], phrase: &str) -> String {
    let line = lines.iter().find(|line| line["message"].as_str().unwrap().contains(phrase));
    let line = line.unwrap_or_else(|| panic!("no {phrase:?} in {lines:#?}"));
    ["level", "client", "pipeline", "batch", "model", "run"].map(|key| line[key].as_str().unwrap_or("-")).join(" ")
}

#[test]
fn every_json_line_says_what_it_is_about() {
    let api = Server::start(|request| Response::new(400, "text/plain", format!("{} is wrong", request.bearer())));
    let project = Project::new().with_variables([("TOKEN", "s3cr\"et\\-tail")]);
    let source = json!({"type": "rest", "url": api.url, "auth": {"type": "bearer", "token": "${TOKEN}"}});
    let file = json!({"source": {"type": "file", "path": "t.csv"}, "table": "SRC_T"});
    project.client("acme", &json!({"pipelines": {"api": {"source": source, "table": "API"}, "t": file}}));
    project.write("t.csv", "id\n1\n");
    project.write("sql/acme/silver/good.sql", "SELECT ID FROM BRONZE.SRC_T");
    project.write("sql/acme/silver/bad.sql", "SELECT NO_SUCH FROM BRONZE.SRC_T");
    project.client("other", &json!({"transform": "dbt", "dbt": {"executable": "./dbt.sh"}}));
    project.write("dbt/dbt_project.yml", "name: other");
    project.write("dbt.sh", "#!/bin/sh\nprintf '\\033[32mfrom stdout\\033[0m\\n'; echo from stderr >&2");
    fs::set_permissions(project.path("dbt.sh"), fs::Permissions::from_mode(0o755)).unwrap();
    let output = project.medalist(&["run", "--batch-id", "2026-01-15T09:15", "--run-id", "r1", "--log-format", "json"]);

    let lines = lines(&output);
    assert_eq!(context(&lines, "loaded 1 row"), "INFO acme t 2026-01-15T09:15 - r1");
    assert_eq!(context(&lines, "SILVER.GOOD is"), "INFO acme - - good r1");
    assert_eq!(context(&lines, "[redacted] is wrong"), "ERROR acme api 2026-01-15T09:15 - r1");
    assert_eq!(context(&lines, "NO_SUCH"), "ERROR acme - - bad r1");
    for relayed in ["from stdout", "from stderr"] {
        assert!(lines.iter().any(|line| line["message"] == relayed && line["client"] == "other"), "{lines:#?}");
    }
    assert!(!output.exits(2).stderr.contains("-tail"));
}

#[test]
fn a_wrong_flag_is_a_json_line_too() {
    let project = Project::new().with_variables([("MEDALIST_LOG_FORMAT", "json")]);
    assert_eq!(context(&lines(&project.medalist(&["run", "--wrong"]).exits(2)), "--wrong"), "ERROR - - - - -");
}

/// Extracts from an API that holds back its second page until stderr has `awaited`.
fn held_extract(wrapper: &[&str], variables: &[(&str, &str)], awaited: &str) -> String {
    let (release, released) = mpsc::channel::<()>();
    let api = Server::start(move |request| match request.param("page") {
        Some("1") => Response::json(200, json!([{"id": "x".repeat(2036)}])),
        _ => released.recv().map_or_else(|_| Response::json(200, json!([])), |()| Response::default()),
    });
    let project = Project::new();
    project.pipeline(json!({"source": {"type": "rest", "url": api.url, "paginate": {"type": "page"}}}));
    let medalist = project.command(&["extract", "--batch-id", DAY1]);
    let mut command = Command::new("env");
    command.args(wrapper).arg(medalist.get_program()).args(medalist.get_args()).current_dir(project.path(""));
    command.env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
    command.env("TERM", "xterm").envs(variables.iter().copied()).stdin(std::process::Stdio::piped());
    let running = Running::start(&mut command).until(|stderr| stderr.contains(awaited));
    drop(release);
    running.finish().succeeds().stderr
}

#[test]
fn a_terminal_gets_a_bar_that_no_line_tears() {
    let terminal = ["python3", "-c", ON_A_TERMINAL];
    let shown = held_extract(&terminal, &[], "extracting acme t 2026-01-15  2.00 KiB");
    assert!(shown.contains("B/s") && shown.contains("\x1b[32mINFO\x1b[0m"), "{shown:?}");
    // What is left of each line after the last order to erase it.
    let mut left = shown.lines().filter_map(|line| line.rsplit("\x1b[2K").next());
    assert!(left.all(|line| !line.contains("extracting")), "{shown:?}");

    let plain = held_extract(&terminal, &[("NO_COLOR", "1")], "extracting acme");
    assert!(plain.contains(" INFO ") && !plain.contains("\x1b[0m"), "{plain:?}");
}

#[test]
fn elsewhere_a_long_step_gets_plain_lines() {
    let logged = held_extract(&[], &[("MEDALIST_PROGRESS_SECONDS", "1")], " s: 2.00 KiB, ");
    assert!(
        logged.contains("batch=2026-01-15}: still extracting after") && !logged.contains(['\x1b', '\r']),
        "{logged:?}"
    );
}

#[test]
fn bash_completes_a_flag() {
    let project = Project::new();
    let script = project.medalist(&["completions", "bash"]).succeeds().stdout;
    let ask = "COMP_WORDS=(medalist run --bat); COMP_CWORD=2; _medalist medalist --bat run; echo \"${COMPREPLY[@]}\"";
    project.write("ask.bash", format!("{script}\n{ask}"));
    let answer = Output::of(Command::new("bash").arg(project.path("ask.bash")).output().unwrap());
    assert_eq!(answer.succeeds().stdout, "--batch-id\n");
}
