//! A marker in every secret, which must show nowhere, even at trace level and when things fail.

use std::{
    io::{self, BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    sync::{Arc, Mutex},
    thread,
};

use base64::prelude::{BASE64_STANDARD, Engine};
use reqwest::Method;
use serde_json::{Value, json};

use crate::harness::{DAY1, Output, Project, private_key};

const MARKER: &str = "CANARY";
/// With characters that JSON, a URL and Rust's `Debug` each spell differently.
const SECRET: &str = "a\"b\\c é/+\u{1}CANARY";
const PROXY_LOGIN: &str = "me:proxy-CANARY";
const AWS: [(&str, &str); 2] = [("AWS_SECRET_ACCESS_KEY", "key-CANARY"), ("AWS_SESSION_TOKEN", "session/+CANARY==")];
const CREDENTIALS: [&str; 5] = ["password", "token", "oauth_token", "private_key", "private_key_passphrase"];

/// The first sign of a secret in `content`, with what surrounds it.
fn leak(content: &[u8]) -> Option<String> {
    let content = zstd::decode_all(content).unwrap_or_else(|_| content.to_vec());
    let text = String::from_utf8_lossy(&content);
    let key = private_key();
    let (key_line, proxy_header) = (key.lines().nth(10).unwrap(), BASE64_STANDARD.encode(PROXY_LOGIN));
    // Every JWT starts with `{"` in base64, and so does its second part.
    let signs = [MARKER, "mock-session-token", "mock-master-token", ".eyJ", key_line, &proxy_header];
    let at = signs.iter().find_map(|sign| text.find(sign))?;
    Some(String::from_utf8_lossy(&text.as_bytes()[at.saturating_sub(300)..text.len().min(at + 100)]).into())
}

/// Runs the binary at trace level, and searches what it prints.
#[track_caller]
fn watched(project: &Project, arguments: &[&str], variables: &[(&str, &str)]) -> Output {
    let mut command = project.command(arguments);
    command.arg("--json").envs(AWS).envs([("MEDALIST_LOG", "trace"), ("MEDALIST_RETRIES", "1"), ("SECRET", SECRET)]);
    let output = Output::of(command.envs(variables.iter().copied()).output().unwrap());
    assert_eq!([&output.stdout, &output.stderr].map(|text| leak(text.as_bytes())), [None, None]);
    output
}

/// The places where a run has left a secret.
fn stored_leaks(project: &Project) -> Vec<String> {
    let files = project.files(".medalist/warehouse/*").into_iter();
    let files = files.map(|file| (file.clone(), std::fs::read(project.path(&file)).unwrap()));
    files.chain(project.lake_objects()).filter(|(_, content)| leak(content).is_some()).map(|(name, _)| name).collect()
}

fn with_silver(project: Project) -> Project {
    project.pipeline(json!({"key": "id", "silver": {"columns": {"id": "INTEGER"}}}));
    project.write(&format!("data/{DAY1}.csv"), "id\n1\n");
    project
}

const RUN: [&str; 3] = ["run", "--batch-id", DAY1];
const QUERY: [&str; 4] = ["query", "--env", "dev", "SELECT 1"];

#[test]
fn a_local_run_stores_no_secret_and_the_search_would_find_one() {
    let project = with_silver(Project::new());
    watched(&project, &RUN, &[]).succeeds();
    assert_eq!(stored_leaks(&project), [""; 0]);

    assert!(leak(project.medalist(&[&RUN[..], &["--json", "--run-id", MARKER]].concat()).stdout.as_bytes()).is_some());
    let found = stored_leaks(&project);
    for place in [".duckdb", "manifest.json", ".csv.zst"] {
        assert!(found.iter().any(|name| name.ends_with(place)), "{place} is not among {found:?}");
    }
}

#[test]
#[ignore = "needs LocalStack and the mocked Snowflake: run tests/run"]
fn no_sign_in_renewal_or_failure_leaves_a_secret() {
    let project = with_silver(Project::on_snowflake());
    let control = |method, path: &str, body| project.cloud().loader(method, path, &body);
    control(Method::POST, "/faults", json!({"action": "expire_token", "match": "^COPY"}));
    control(Method::POST, "/faults", json!({"action": "drop", "match": "^COMMIT"}));
    watched(&project, &RUN, &[]).succeeds();
    control(Method::POST, "/faults", json!({"action": "expire_master_token", "times": null}));
    watched(&project, &QUERY, &[]).exits(75);
    control(Method::DELETE, "/faults", json!({}));

    let environments = project.read("config/environments.yml");
    for (setting, field) in [("password", "password"), ("token", "access_token"), ("oauth_token", "oauth_token")] {
        for (value, known, code) in [("${SECRET}", SECRET, 0), (SECRET, "another", 2)] {
            let line = format!("{setting}: {}", json!(value));
            let yaml = environments.replace("private_key_file: ${SNOWFLAKE_PRIVATE_KEY_FILE}", &line);
            project.write("config/environments.yml", yaml);
            control(Method::PUT, "", json!({field: known}));
            watched(&project, &QUERY, &[]).exits(code);
        }
    }
    assert_eq!(stored_leaks(&project), [""; 0]);
    for log in ["/statements", "/sessions"] {
        assert_eq!(leak(control(Method::GET, log, json!({})).to_string().as_bytes()), None);
    }
}

/// Writes environment `dev`, whose S3 and Snowflake are both at `url`. `credential` is the file's last line.
fn point_at(project: &Project, url: &str, credential: &str) {
    let lake = format!("  ingest: s3://ingest\n  stage: s3://stage\n  s3:\n    endpoint: '{url}'\n");
    let snowflake = format!("  snowflake:\n    account: a\n    user: u\n    url: '{url}'\n    {credential}\n");
    project.write("config/environments.yml", format!("dev:\n{lake}{snowflake}"));
}

#[test]
fn a_mistake_in_yaml_does_not_quote_the_secret() {
    let (project, server) = (with_silver(Project::new()), Echo::start(|_| (400, String::new())));
    let mistakes = [
        "KEY: \"CANARY",
        "KEY: \"\\qCANARY\"",
        "KEY: a: CANARY",
        "KEY: @CANARY",
        "KEY: *CANARY",
        "KEY: !CANARY",
        "KEY: [CANARY]",
        "KEY: {CANARY}",
        "KEY: a${CANARY",
        "KEY: a${-CANARY}",
        "KEY:CANARY",
        "KEYs: CANARY",
        "KEY: CANARY\n    KEY: CANARY",
    ];
    let mut lines: Vec<_> =
        mistakes.iter().zip(CREDENTIALS.iter().cycle()).map(|(line, key)| line.replace("KEY", key)).collect();
    lines.extend([
        "password: CANARY\n    token: ${SECRET}".to_owned(),
        "private_key: CANARY\n    private_key_passphrase: ${SECRET}".to_owned(),
        "private_key_file: ${KEY}".to_owned(),
        format!("private_key_file: {}", json!(private_key())),
        format!(
            "private_key_file: {}",
            private_key().lines().filter(|line| !line.starts_with('-')).collect::<String>()
        ),
        format!("private_key: {}", private_key()),
    ]);
    for line in lines {
        println!("{line}");
        point_at(&project, &server.url, &line);
        watched(&project, &QUERY, &[("KEY", &private_key())]).exits(2);
    }
    point_at(&project, &server.url.replace("//", "//me:CANARY@"), "password: p");
    watched(&project, &QUERY, &[]).exits(2);
    project.write("config/environments.yml", "dev: {snowflake: {password:CANARY, token=CANARY}}");
    watched(&project, &QUERY, &[]).exits(2).says(&["`password:`"]);
}

/// A server that builds each reply, a status and a body, from the whole request.
struct Echo {
    url: String,
    heard: Arc<Mutex<String>>,
}

impl Echo {
    fn start(reply: fn(&str) -> (u16, String)) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let echo = Self { url: format!("http://{}", listener.local_addr().unwrap()), heard: Arc::default() };
        let heard = echo.heard.clone();
        let answer = move |mut stream: TcpStream| -> io::Result<()> {
            let (mut reader, mut request) = (BufReader::new(&stream), String::new());
            while reader.read_line(&mut request)? > 2 {}
            let length = request.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
            reader.take(length.unwrap_or(0)).read_to_string(&mut request)?;
            heard.lock().unwrap().push_str(&request);
            let (status, body) = reply(&request);
            write!(stream, "HTTP/1.1 {status} X\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{body}", body.len())
        };
        thread::spawn(move || listener.incoming().for_each(|stream| drop(answer(stream.unwrap()))));
        echo
    }

    /// Requires that a secret has arrived since the last call, so that there was one to echo.
    #[track_caller]
    fn heard_a_secret(&self) {
        let heard = std::mem::take(&mut *self.heard.lock().unwrap());
        assert!(leak(heard.as_bytes()).is_some(), "{heard}");
    }
}

fn refusal(request: &str) -> (u16, String) {
    (200, json!({"success": false, "code": "390100", "message": request, "data": null}).to_string())
}

fn refusal_after_sign_in(request: &str) -> (u16, String) {
    let tokens = json!({"token": "session-CANARY", "masterToken": "master-CANARY", "sessionInfo": {}});
    let reply = |reply: Value| (200, reply.to_string());
    match request.lines().next().unwrap() {
        line if line.contains("login-request") => reply(json!({"success": true, "data": tokens})),
        line if line.contains("query-request") => {
            reply(json!({"success": false, "code": "390112", "message": request}))
        }
        _ => refusal(request),
    }
}

#[test]
fn a_snowflake_that_echoes_its_requests_reveals_nothing() {
    let project = with_silver(Project::new());
    let as_text: fn(&str) -> (u16, String) = |request| (400, request.rsplit("\r\n").collect());
    for server in
        [refusal, refusal_after_sign_in, as_text, |request: &str| (200, json!([request]).to_string())].map(Echo::start)
    {
        for credential in ["password: ${SECRET}", "token: ${SECRET}", "private_key: ${KEY}"] {
            point_at(&project, &server.url, credential);
            assert_ne!(watched(&project, &QUERY, &[("KEY", &private_key())]).code, Some(0));
            server.heard_a_secret();
        }
    }
}

#[test]
fn an_s3_or_a_proxy_that_echoes_its_requests_reveals_nothing() {
    let project = with_silver(Project::new());
    let server = Echo::start(|request| {
        let message = request.replace('&', "&amp;").replace('<', "&lt;");
        (400, format!("<Error><Code>InvalidRequest</Code><Message>{message}</Message></Error>"))
    });
    let extract = ["extract", "--env", "dev", "--batch-id", DAY1];
    point_at(&project, &server.url, "password: p");
    watched(&project, &extract, &[]).says(&["x-amz-security-token"]);
    server.heard_a_secret();

    project
        .write("aws", "[p]\naws_access_key_id=test\naws_secret_access_key=CANARY\naws_session_token=profile-CANARY\n");
    let environments = project.read("config/environments.yml");
    project.write("config/environments.yml", environments.replace("  s3:\n", "  s3:\n    profile: p\n"));
    watched(&project, &extract, &[("AWS_SHARED_CREDENTIALS_FILE", "aws")]).says(&["x-amz-security-token"]);
    server.heard_a_secret();

    // The same server, in a spelling that does not count as loopback and so goes through the proxy.
    let remote = server.url.replace("127.0.0.1", "[::ffff:127.0.0.1]");
    let proxy = server.url.replace("//", &format!("//{PROXY_LOGIN}@"));
    let variables = ["HTTP_PROXY", "http_proxy", "HTTPS_PROXY", "https_proxy"].map(|name| (name, proxy.as_str()));
    let variables = [&variables[..], &[("NO_PROXY", ""), ("no_proxy", "")]].concat();
    point_at(&project, &remote, "password: p");
    let environments = project.read("config/environments.yml");
    project.write("config/environments.yml", environments.replace("url: 'http:", "url: 'https:"));
    watched(&project, &extract, &variables).says(&["proxy-authorization"]);
    server.heard_a_secret();
    watched(&project, &QUERY, &variables).exits(75);
    server.heard_a_secret();
}
