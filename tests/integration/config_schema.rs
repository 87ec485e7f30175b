//! The JSON Schema against the code that reads config, and against real config.

use std::{
    collections::{BTreeMap, BTreeSet},
    process::Command,
};

use serde_json::{Value, json};

use crate::harness::{Output, Project, tool};

type Names = BTreeMap<String, BTreeSet<String>>;

/// Each mapping of the schema, and a place for it, with `?` where a key goes. Some keys are read only beside others.
const CLIENT: &str = "
client {?}
access {snowflake: {?}}
retention {retention: {?}}
airflow {airflow: {?}}
dbt {transform: dbt, dbt: {?}}";

const PIPELINE: &str = "
pipeline {?}
freshness {freshness: {?}}
age {freshness: {warn_after: {?}}}
watch {watch: {?}}
silver {silver: {?}}
column {silver: {columns: {a: {?}}}}";

const SOURCE: &str = "
source {?}
source.file {type: file, ?}
source.database {type: database, ?}
source.mongodb {type: mongodb, ?}
source.rest {type: rest, ?}
source.gladly {type: gladly, metric_set: M, ?}
source.gladly {type: gladly, ?, report: conversations}
source.sprout {type: sprout, ?}
source.gmail {type: gmail, ?}
source.google_sheets {type: google_sheets, ?}
source.bamboohr {type: bamboohr, ?}
source.medallia {type: medallia, ?}
source.medallia {type: medallia, product: agent_connect, ?}
source.salesforce {type: salesforce, ?}
source.salesforce {type: salesforce, private_key: k, ?}
source.salesforce {type: salesforce, refresh_token: t, ?}
watermark {type: database, watermark: {?}}
request {type: rest, child: {?}}
auth {type: rest, auth: {?}}
auth.bearer {type: rest, auth: {type: bearer, ?}}
auth.basic {type: rest, auth: {type: basic, ?}}
auth.basic {type: rest, auth: {type: basic, username: u, ?}}
auth.header {type: rest, auth: {type: header, ?}}
auth.query {type: rest, auth: {type: query, ?}}
auth.oauth2 {type: rest, auth: {type: oauth2, ?}}
paginate {type: rest, paginate: {?}}
paginate.none {type: rest, paginate: {type: none, ?}}
paginate.link_header {type: rest, paginate: {type: link_header, ?}}
paginate.next_url {type: rest, paginate: {type: next_url, ?}}
paginate.cursor {type: rest, paginate: {type: cursor, param: p, ?}}
paginate.offset {type: rest, paginate: {type: offset, ?}}
paginate.page {type: rest, paginate: {type: page, ?}}
azure {type: file, azure: {?}}";

const ENVIRONMENT: &str = "
environment {?}
s3 {s3: {?}}
azure {azure: {?}}
snowflake {snowflake: {?}}";

/// Gives each file's problems, as `name: path` lines.
const VALIDATE: &str = "
import json, sys, jsonschema, yaml
schema = json.load(open(sys.argv[1]))
jsonschema.Draft7Validator.check_schema(schema)
for name in sys.argv[2:]:
    config = json.loads(json.dumps(yaml.safe_load(open(name)), default=str))
    for error in jsonschema.Draft7Validator(schema).iter_errors(config):
        print(name, '.'.join(map(str, error.absolute_path)))
";

fn schema(project: &Project, file: &str) -> Value {
    serde_json::from_str(&project.medalist(&["schema", file]).succeeds().stdout).unwrap()
}

fn probes(table: &'static str, around: &str) -> Vec<(&'static str, String)> {
    let lines = table.lines().filter_map(|line| line.split_once(' '));
    lines.map(|(mapping, place)| (mapping, around.replace('?', place))).collect()
}

/// The keys of each mapping, and as `mapping/key` the options of each choice.
fn names_in(schema: &Value) -> Names {
    let mut names = Names::new();
    for (mapping, definition) in schema["definitions"].as_object().unwrap() {
        assert_ne!(definition["properties"]["type"]["anyOf"][0]["enum"], json!([""]), "no mapping is called {mapping}");
        for (key, property) in definition["properties"].as_object().into_iter().flatten() {
            assert!(property["description"].as_str().is_some_and(|text| !text.is_empty()), "{mapping}/{key}");
            if definition["additionalProperties"] == false {
                names.entry(mapping.clone()).or_default().insert(key.clone());
            }
            if let Some(options) = property["anyOf"][0]["enum"].as_array() {
                let options = options.iter().map(|option| option.as_str().unwrap().to_lowercase());
                names.insert(format!("{mapping}/{key}"), options.collect());
            }
        }
    }
    names
}

/// Puts `zzzz` in each place, as a key or as a choice, and compares what `validate` offers for it with the schema.
fn compare(file: &str, probes: &[(&str, String)], write: impl Fn(&Project, &[String])) {
    let project = Project::new();
    let expected = names_in(&schema(&project, file));
    let mut asked = Vec::new();
    for name in expected.keys() {
        let (mapping, key) = name.split_once('/').map_or((&**name, None), |(mapping, key)| (mapping, Some(key)));
        for (_, place) in probes.iter().filter(|(other, _)| *other == mapping) {
            let (before, after) = place.split_once('?').unwrap();
            let own = before.rsplit('{').next().unwrap();
            match key {
                None => asked.push((name, format!("{before}zzzz: 1{after}"))),
                Some(key) if own.contains(&format!("{key}:")) => {}
                Some(key) => {
                    asked.push((name, format!("{before}{key}: zzzz{}", after.replace(", report: conversations", ""))))
                }
            }
        }
    }
    write(&project, &asked.iter().map(|(_, text)| text.clone()).collect::<Vec<_>>());

    let mut offered = Names::new();
    let number = regex::Regex::new(r"(?:c|environments\.yml:)(\d+)\b.*zzzz").unwrap();
    for error in project.medalist(&["validate", "--json"]).exits(2).summary()["errors"].as_array().unwrap() {
        let options = error["remedy"].as_str().and_then(|remedy| remedy.strip_prefix("use one of: "));
        if let Some((found, options)) = number.captures(error["message"].as_str().unwrap()).zip(options) {
            let (name, _) = asked[found[1].parse::<usize>().unwrap() - 1];
            offered.entry(name.clone()).or_default().extend(options.split(", ").map(str::to_lowercase));
        }
    }
    let differences = expected.iter().filter_map(|(name, in_schema)| {
        let in_code = offered.remove(name).unwrap_or_default();
        let (missing, extra) = (&in_code - in_schema, in_schema - &in_code);
        (in_code != *in_schema).then(|| format!("{name}: the schema lacks {missing:?}, and the code {extra:?}\n"))
    });
    let differences: String = differences.collect();
    assert!(
        differences.is_empty(),
        "mend src/project/schema/keys.txt, or give the mapping a place here:\n{differences}"
    );
}

#[test]
fn a_clients_keys_and_choices_are_those_that_the_code_reads() {
    let probes =
        [probes(CLIENT, "?"), probes(PIPELINE, "{pipelines: {p: ?}}"), probes(SOURCE, "{pipelines: {p: {source: ?}}}")];
    compare("client", &probes.concat(), |project, clients| {
        (1..).zip(clients).for_each(|(number, text)| project.write(&format!("config/clients/c{number}.yml"), text));
    });
}

#[test]
fn an_environments_keys_are_those_that_the_code_reads() {
    compare("environments", &probes(ENVIRONMENT, "?"), |project, environments| {
        let lines = (1..).zip(environments).map(|(number, text)| format!("e{number}: {text}\n"));
        project.write("config/environments.yml", lines.collect::<String>());
        project.pipeline(json!({}));
    });
}

#[test]
#[ignore = "needs Python's jsonschema: run tests/run"]
fn our_own_config_is_valid_and_mistakes_are_not() {
    let (project, python) = (Project::new(), tool("jsonschema").with_file_name("python"));
    project.copy_from_repository("config/**/*.yml");
    project.copy_from_repository("examples/*/config/**/*.yml");
    let pipelines = json!({
        "deferred": {"max_rejected": "${MOST}", "every": "{{ var('every') }}", "allow_empty": "${EMPTY:-true}"},
        "overridden": {"source": {"lookback": "2d"}, "strategy": "${STRATEGY}"},
        "removed": null,
        "misspelt": {"tabel": "T"},
        "other_type": {"source": {"type": "file", "collection": "c"}},
        "no_type": {"source": {"pth": "x"}},
        "no_unit": {"every": 15},
    });
    project.client("trial", &json!({"pipelines": pipelines}));
    let problems = |file: &str, configs: Vec<String>| {
        assert!(configs.len() > 1, "{configs:?}");
        project.write("schema.json", schema(&project, file).to_string());
        let mut command = Command::new(&python);
        command.args(["-c", VALIDATE, "schema.json"]).args(configs).current_dir(project.path(""));
        Output::of(command.output().unwrap()).succeeds().stdout.lines().map(str::to_owned).collect::<BTreeSet<_>>()
    };
    let mistakes = ["misspelt", "other_type.source", "no_type.source", "no_unit.every"];
    let mistakes = mistakes.map(|place| format!("config/clients/trial.yml pipelines.{place}"));
    let clients = [project.files("**/clients/*.yml"), project.files("**/templates/*.yml")].concat();
    assert_eq!(problems("client", clients), mistakes.into());
    assert_eq!(problems("environments", project.files("**/environments.yml")), BTreeSet::new());
}
