//! The `sprout` source.

use jiff::{Timestamp, civil::DateTime, tz::TimeZone};
use serde_json::{Map, Value, json};

use super::conformance::{self, SECRET, Vendor, World, too_many_requests};
use crate::harness::{DAY1, Project, Request, Response, Server, with};

fn source(url: &str, settings: Value) -> Value {
    let source = json!({"type": "sprout", "url": format!("{url}/v1"), "token_url": format!("{url}/token"),
                            "customer_id": 5, "group_id": 7, "profile_ids": [11, "12,13"], "rate_limit": "1000/s"});
    with(source, settings)
}

fn refusal(status: u16) -> Response {
    Response::json(status, json!({"error": "refused"})).header("X-Sprout-Request-ID", "request-1")
}

/// A page of at most `most` of the `messages`, which are oldest first. Paging ends silently after 10,000.
fn messages(request: &Request, messages: &[Value], most: usize) -> Response {
    if [request.header("accept"), request.header("content-type")] != ["application/json"; 2] {
        return refusal(415);
    }
    let body = request.json();
    let page = || {
        let filter = |start: &str| {
            body["filters"]
                .as_array()?
                .iter()
                .find_map(|filter| filter.as_str()?.strip_prefix(start)?.strip_suffix(')'))
        };
        (request.method == "POST" && request.path == "/v1/5/messages").then_some(())?;
        (filter("group_id.eq(")? == "7" && filter("customer_profile_id.eq(")? == "11, 12, 13").then_some(())?;
        let (zone, range) = (TimeZone::get(body["timezone"].as_str()?).ok()?, filter("created_time.in(")?);
        let (start, end) = range.split_once("...").or(range.split_once(".."))?;
        let time = |text: &str| zone.to_timestamp(text.parse::<DateTime>().ok()?).ok();
        let (start, end) = (time(start)?, time(end)?);
        let is_asked = |message: &&Value| {
            let created: Timestamp = message["created_time"].as_str().unwrap().parse().unwrap();
            start <= created && (created < end || created == end && !range.contains("..."))
        };
        let limit = Some(body["limit"].as_u64().unwrap_or(50) as usize).filter(|limit| *limit <= 100)?.min(most);
        let offset = body["page_cursor"].as_str().map_or(Some(0), |cursor| cursor.strip_suffix("==")?.parse().ok())?;
        let ordered: Box<dyn Iterator<Item = &Value>> = if body["sort"] == json!(["created_time:asc"]) {
            Box::new(messages.iter())
        } else {
            Box::new(messages.iter().rev())
        };
        let mut rest = ordered.filter(is_asked).take(10_000).skip(offset);
        let is_shown =
            |key: &str| key == "brand_new" || body["fields"].as_array().is_some_and(|all| all.contains(&json!(key)));
        let shown = |message: &Value| {
            Value::Object(message.as_object().unwrap().clone().into_iter().filter(|(key, _)| is_shown(key)).collect())
        };
        let mut reply = json!({"data": rest.by_ref().take(limit).map(shown).collect::<Value>()});
        if rest.next().is_some() {
            reply["paging"] = json!({"next_cursor": format!("{}==", offset + limit)});
        }
        Some(Response::json(200, reply).page())
    };
    page().unwrap_or_else(|| refusal(400))
}

fn message(guid: &str, created: &str) -> Value {
    json!({"guid": guid, "created_time": created, "text": "Hi"})
}

#[test]
fn conforms_with_oauth() {
    conformance::check(&Vendor {
        source: |url, secret| source(url, json!({"client_id": "me", "client_secret": secret})),
        answer: |world: &mut World, request| {
            if request.path == "/token" {
                let form = request.form();
                let sent = ["grant_type", "scope", "client_id", "client_secret"].map(|key| form[key].as_str());
                if sent != ["client_credentials", "organization_id", "me", SECRET] {
                    return refusal(401);
                }
                return Response::json(200, json!({"access_token": world.issue_token()}));
            }
            let all: Vec<_> =
                world.ids.iter().map(|id| world.record(id, message(id, "2026-01-15T08:00:00Z"))).collect();
            if world.accepts(request.bearer()) { messages(request, &all, 2) } else { refusal(401) }
        },
        throttled: too_many_requests,
        secret_setting: "client_secret",
        id_column: "GUID",
    });
}

#[test]
fn a_short_day_is_read_exactly_once_it_is_ready() {
    let times = ["08T04:59:59", "08T05:00:00", "09T03:59:59", "09T04:00:00"];
    let all = times.map(|time| message(time, &format!("2026-03-{time}Z")));
    let mut tries = 0;
    let server = Server::start(move |request| {
        tries += 1;
        match tries {
            _ if request.bearer() != SECRET => refusal(401),
            1 | 3 => Response::json(202, json!({"data": []})).header("X-Sprout-Request-ID", "request-9"),
            _ => messages(request, &all, 1),
        }
    });
    let source = source(&server.url, json!({"token": SECRET, "fields": ["text"], "filters": ["tag_id.eq(3)"]}));
    let project = Project::new();
    project.client(
        "acme",
        &json!({"timezone": "America/New_York", "pipelines": {"t": {"source": source, "table": "S_T"}}}),
    );
    project.medalist(&["run", "--batch-id", "2026-03-08"]).succeeds().says(&["request-9"]);
    assert_eq!(project.rows("SELECT GUID, TEXT FROM BRONZE.S_T ORDER BY 1"), ["08T05:00:00|Hi", "09T03:59:59|Hi"]);
    assert!(server.requests().iter().all(|request| request.json()["filters"][3] == "tag_id.eq(3)"));
}

#[test]
fn doubtful_replies_and_settings_are_refused() {
    let always = |status, body: Value| Server::start(move |_| Response::json(status, body.clone()));
    let holding = |count| {
        let all: Vec<_> = (0..count).map(|n: u32| message(&n.to_string(), "2026-01-15T08:00:00Z")).collect();
        Server::start(move |request| messages(request, &all, 100))
    };
    let servers = [
        ("capped", holding(10_001)),
        ("cycle", always(200, json!({"data": [], "paging": {"next_cursor": "p"}}))),
        ("full", holding(10_000)),
        ("lacking", always(200, json!({"error": "no"}))),
        ("never_ready", always(202, json!({}))),
    ];
    let pipeline = |(name, server): &(&str, Server)| {
        (
            name.to_string(),
            json!({"source": source(&server.url, json!({"token": SECRET})), "table": format!("T_{name}")}),
        )
    };
    let project = Project::new();
    project.client("acme", &json!({"pipelines": servers.iter().map(pipeline).collect::<Map<_, _>>()}));
    let phrases = ["there are more", "cycle", "has no `data`", "not ready"];
    project.medalist(&["extract", "--batch-id", DAY1]).exits(65).says(&phrases);
    assert_eq!(
        project.files(".medalist/ingest/*/*/*/manifest.json"),
        [format!(".medalist/ingest/acme/full/{DAY1}/manifest.json")]
    );

    let wrong = json!({"group_id": "7), x.eq(1", "profile_ids": [], "filters": ["created_time.in(a..b)"]});
    project.pipeline(json!({"source": source(&servers[0].1.url, wrong)}));
    project.medalist(&["validate"]).exits(2).says(&[
        "whole numbers",
        "is empty",
        "the source sets",
        "`token` is missing",
    ]);
}
