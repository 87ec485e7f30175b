//! Google's token endpoint, and what the tests of its two sources share.

use jsonwebtoken::{Algorithm, Validation};
use serde_json::{Map, Value, json};

use super::conformance::{SECRET, World};
use crate::harness::{DAY1, Output, Project, Request, Response, private_key, public_key};

const ROBOT: &str = "robot@acme.test";

/// `source` for the server at `url`, signing in with a refresh token unless it has a service account.
pub fn signed_in(mut source: Value, url: &str, refresh_token: &str) -> Value {
    (source["url"], source["token_url"]) = (json!(url), json!(format!("{url}/token")));
    if source["service_account"].is_null() && source["service_account_file"].is_null() {
        (source["client_id"], source["client_secret"]) = (json!("app"), json!("CANARY-app"));
        source["refresh_token"] = json!(refresh_token);
    }
    source
}

pub fn service_account() -> String {
    json!({"type": "service_account", "client_email": ROBOT, "private_key": private_key()}).to_string()
}

/// Google's answer to a request for a token, or to one that lacks a token. A service account must act for `user`.
pub fn gate(world: &mut World, request: &Request, scope: &str, user: Option<&str>) -> Option<Response> {
    if request.path != "/token" {
        return (!world.accepts(request.bearer())).then(|| error(401, "authError", "Invalid Credentials"));
    }
    let form = request.form();
    let is_granted = match &*form["grant_type"] {
        "refresh_token" => {
            [&form["client_id"], &form["client_secret"], &form["refresh_token"]] == ["app", "CANARY-app", SECRET]
        }
        "urn:ietf:params:oauth:grant-type:jwt-bearer" => verified(&form["assertion"], request).is_some_and(|claims| {
            claims["scope"] == format!("https://www.googleapis.com/auth/{scope}.readonly")
                && claims["sub"].as_str() == user
                && claims["exp"].as_i64().unwrap() - claims["iat"].as_i64().unwrap() <= 3600
        }),
        _ => false,
    };
    Some(match is_granted && request.method == "POST" {
        true => Response::json(200, json!({"access_token": world.issue_token(), "expires_in": 3599})),
        false => Response::json(400, json!({"error": "invalid_grant", "error_description": "Bad Request"})),
    })
}

fn verified(assertion: &str, request: &Request) -> Option<Value> {
    let mut validation = Validation::new(Algorithm::RS256);
    validation.set_required_spec_claims(&["iss", "aud", "exp"]);
    validation.set_issuer(&[ROBOT]);
    validation.set_audience(&[format!("{}/token", request.url())]);
    Some(jsonwebtoken::decode(assertion, &public_key(), &validation).ok()?.claims)
}

pub fn error(code: u16, reason: &str, message: &str) -> Response {
    Response::json(code, json!({"error": {"code": code, "message": message, "errors": [{"reason": reason}]}}))
}

/// Runs `step` on a pipeline of type `kind` for each of `sources`.
pub fn run_each(project: &Project, kind: &str, url: &str, step: &str, sources: &[(&str, Value)]) -> Output {
    let pipelines = sources.iter().map(|(name, source)| {
        let mut source = signed_in(source.clone(), url, SECRET);
        source["type"] = json!(kind);
        (name.to_string(), json!({"source": source, "table": format!("T_{name}")}))
    });
    project.client("acme", &json!({"timezone": "America/New_York", "pipelines": pipelines.collect::<Map<_, _>>()}));
    project.medalist(&[step, "--json", "--batch-id", DAY1])
}

/// Each case is a pipeline's name and source, and the kind and a phrase of the error that it must give.
pub fn assert_failures(kind: &str, url: &str, cases: &[(&str, Value, &str, &str)]) {
    let project = Project::new();
    let sources: Vec<_> = cases.iter().map(|(name, source, ..)| (*name, source.clone())).collect();
    let summary = run_each(&project, kind, url, "extract", &sources).exits(2).summary();
    let errors = summary["errors"].as_array().unwrap();
    assert_eq!(errors.len(), cases.len(), "{errors:#?}");
    for (error, (name, _, kind, phrase)) in errors.iter().zip(cases) {
        let text = format!("{} {}", error["message"].as_str().unwrap(), error["remedy"]);
        assert!(error["kind"] == *kind && text.contains(phrase), "{name}: {error}");
    }
    assert!(project.files(".medalist/ingest/**/manifest.json").is_empty());
}
