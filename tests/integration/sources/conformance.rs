//! What every API source must do. Each scenario is a pipeline with its own server, and one `run` tries them all.

use serde_json::{Map, Value, json};

use crate::harness::{DAY1, Project, Request, Response, Server};

/// The one credential that a vendor's server accepts.
pub const SECRET: &str = "CANARY-right";
const WRONG_SECRET: &str = "CANARY-wrong";

/// What a vendor's server holds. Its records all fall on [`DAY1`] in UTC.
pub struct World {
    /// A server that pages gives at most two of them at a time.
    pub ids: Vec<String>,
    /// The last record also has a field that nobody has seen before: `brand_new`, with the value `x`.
    pub has_new_field: bool,
    tokens: Vec<String>,
    issued: usize,
}

impl World {
    pub fn with_records(count: usize) -> Self {
        Self {
            ids: (1..=count).map(|n| format!("r{n}")).collect(),
            has_new_field: false,
            tokens: Vec::new(),
            issued: 0,
        }
    }

    pub fn issue_token(&mut self) -> String {
        self.issued += 1;
        self.tokens.push(format!("CANARY-token-{}", self.issued));
        self.tokens.last().unwrap().clone()
    }

    pub fn accepts(&self, token: &str) -> bool {
        self.tokens.iter().any(|valid| valid == token)
    }

    /// The ids of the page that starts at `offset`, and the next page's offset.
    pub fn page(&self, offset: usize) -> (&[String], Option<usize>) {
        let end = self.ids.len().min(offset + 2);
        (&self.ids[offset.min(end)..end], (end < self.ids.len()).then_some(end))
    }

    /// `fields`, with the new one if this record has it.
    pub fn record(&self, id: &str, mut fields: Value) -> Value {
        if self.has_new_field && self.ids.last().is_some_and(|last| last == id) {
            fields["brand_new"] = json!("x");
        }
        fields
    }
}

pub struct Vendor {
    /// The pipeline's `source:` for a server at this URL, with this credential.
    pub source: fn(url: &str, secret: &str) -> Value,
    /// The server. It refuses what the vendor would, and marks each reply that carries records with `page()`.
    pub answer: fn(&mut World, &Request) -> Response,
    /// How it says "slow down".
    pub throttled: fn() -> Response,
    /// The setting that a refusal must name.
    pub secret_setting: &'static str,
    pub id_column: &'static str,
}

pub fn too_many_requests() -> Response {
    Response::json(429, json!({"error": "slow down"})).header("Retry-After", 0)
}

const SCENARIOS: [&str; 8] =
    ["pages", "empty", "throttled", "expired", "cut_once", "new_field", "outage", "wrong_secret"];

fn serve(vendor: &Vendor, scenario: &'static str) -> Server {
    let mut world = World::with_records(if scenario == "empty" { 0 } else { 5 });
    world.has_new_field = scenario == "new_field";
    let (answer, throttled, mut pages) = (vendor.answer, vendor.throttled, 0);
    Server::start(move |request| {
        let response = answer(&mut world, request);
        pages += usize::from(response.is_page);
        // The last record is on a later page if there are pages, and on the only one otherwise.
        let text = String::from_utf8_lossy(&response.body);
        let is_late = pages > 1 || text.contains("r5");
        match scenario {
            _ if !response.is_page => response,
            "throttled" if pages % 2 == 1 => throttled(),
            "cut_once" if pages == 1 => Response { is_cut: true, ..response },
            "outage" if is_late => Response::new(503, "text/html", "<h1>Down</h1>"),
            "expired" => {
                world.tokens.clear();
                response
            }
            _ => response,
        }
    })
}

pub fn check(vendor: &Vendor) {
    let project = Project::new().with_variables([("MEDALIST_LOG", "trace")]);
    let pipeline = |scenario: &'static str| {
        let secret = if scenario == "wrong_secret" { WRONG_SECRET } else { SECRET };
        (
            scenario.to_owned(),
            json!({"source": (vendor.source)(&serve(vendor, scenario).url, secret), "table": format!("T_{scenario}")}),
        )
    };
    project.client("acme", &json!({"pipelines": SCENARIOS.map(pipeline).into_iter().collect::<Map<_, _>>()}));
    let output = project.medalist(&["run", "--json", "--batch-id", DAY1]).exits(2);

    let errors = output.summary()["errors"].as_array().unwrap().clone();
    let kinds: Vec<&Value> = errors.iter().map(|error| &error["kind"]).collect();
    assert_eq!(kinds, ["transient", "config"], "{errors:#?}");
    assert!(errors[0]["message"].as_str().unwrap().contains("pipeline outage"), "{}", errors[0]);
    assert!(errors[1].to_string().contains(vendor.secret_setting), "{}", errors[1]);
    assert!(project.files(".medalist/ingest/acme/outage/**/manifest.json").is_empty(), "half an extract was published");

    let id = vendor.id_column;
    let complete = ["pages", "throttled", "expired", "cut_once", "new_field"];
    let selects = complete.iter().map(|table| format!(r#"SELECT '{table}' AS T, "{id}" AS V FROM BRONZE.T_{table}"#));
    let others = [
        "SELECT 'empty', COUNT(*)::VARCHAR FROM BRONZE.T_EMPTY",
        "SELECT 'new', BRAND_NEW FROM BRONZE.T_NEW_FIELD WHERE BRAND_NEW <> ''",
    ];
    let mut rows = project.rows(&selects.chain(others.map(str::to_owned)).collect::<Vec<_>>().join(" UNION ALL "));
    let every_id = complete.iter().flat_map(|table| (1..=5).map(move |n| format!("{table}|r{n}")));
    let mut expected: Vec<String> = every_id.chain(["empty|0", "new|x"].map(str::to_owned)).collect();
    rows.sort();
    expected.sort();
    assert_eq!(rows, expected);

    let stored =
        project.files(".medalist/ingest/**/*").into_iter().map(|file| std::fs::read(project.path(&file)).unwrap());
    for text in stored.map(|bytes| String::from_utf8_lossy(&bytes).into_owned()).chain([output.stdout, output.stderr]) {
        assert!(!text.contains("CANARY"), "a secret is in: {text}");
    }
}

/// A pipeline's name, its source, and a phrase and the kind of its error, if it must fail.
type Case<'a> = (&'a str, Value, Option<(&'a str, &'a str)>);

pub fn run_cases(project: &Project, cases: &[Case<'_>]) {
    let pipeline = |(name, source, _): &(&str, Value, _)| {
        (name.to_string(), json!({"source": source, "table": format!("T_{name}")}))
    };
    let pipelines: Map<_, _> = cases.iter().map(pipeline).collect();
    project.client("acme", &json!({"timezone": "America/New_York", "pipelines": pipelines}));
    // A day of 23 hours, from 05:00 UTC to 04:00.
    let summary = project.medalist(&["run", "--json", "--batch-id", "2026-03-08"]).summary();
    let errors = summary["errors"].as_array().unwrap();
    assert_eq!(errors.len(), cases.iter().filter(|case| case.2.is_some()).count(), "{errors:#?}");
    for (name, (phrase, kind)) in cases.iter().filter_map(|(name, _, failure)| Some((name, (*failure)?))) {
        let says = |error: &Value, text: &str| error.to_string().contains(text);
        let is_it = |error| says(error, &format!("pipeline {name}")) && says(error, phrase) && error["kind"] == kind;
        assert!(errors.iter().any(is_it), "{name}: {errors:#?}");
    }
}
