//! Sends events in order from a thread of its own, so that no step ever waits for the collector.

use std::{
    env,
    fmt::Display,
    sync::{Once, OnceLock},
    thread,
    time::Duration,
};

use crossbeam_channel::{Sender, bounded, unbounded};
use reqwest::redirect::Policy;
use serde_json::Value;
use url::Url;

use crate::{
    domain::{Error, Result, Secret},
    runtime::{
        self,
        network::{self, Endpoint},
    },
};

/// All that a collector can add to a command's time.
const LAST_WAIT: Duration = Duration::from_secs(2);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(5);
/// Bounds the memory that a silent collector costs a long `watch`.
const MOST_WAITING: usize = 10_000;

static QUEUE: OnceLock<Option<Sender<Message>>> = OnceLock::new();

enum Message {
    Event(String),
    /// Answered when all before it have been tried.
    Flush(Sender<()>),
}

pub fn setting(name: &str) -> Option<String> {
    env::var(format!("OPENLINEAGE_{name}")).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

pub fn is_on() -> bool {
    queue().is_some()
}

pub fn send(event: &Value) {
    match queue() {
        Some(queue) if queue.len() < MOST_WAITING => drop(queue.send(Message::Event(event.to_string()))),
        Some(_) => warn_once("the collector is too slow"),
        None => {}
    }
}

/// Gives the events that are still waiting a moment to leave.
pub fn flush() {
    let Some(Some(queue)) = QUEUE.get() else { return };
    let (flush, flushed) = bounded(1);
    if queue.send(Message::Flush(flush)).is_ok() && flushed.recv_timeout(LAST_WAIT).is_err() {
        warn_once(format_args!("the collector had not taken them {} s after the run", LAST_WAIT.as_secs()));
    }
}

fn queue() -> Option<&'static Sender<Message>> {
    let open = || {
        let is_disabled = setting("DISABLED").is_some_and(|flag| ["true", "1"].contains(&&*flag.to_lowercase()));
        let url = setting("URL").filter(|_| !is_disabled)?;
        Collector::at(&url).and_then(Collector::start).map_err(|error| warn_once(error.message())).ok()
    };
    QUEUE.get_or_init(open).as_ref()
}

fn warn_once(why: impl Display) {
    static WARNED: Once = Once::new();
    WARNED.call_once(|| tracing::warn!("OpenLineage events are being lost, and the run goes on: {why}"));
}

struct Collector {
    client: reqwest::Client,
    url: Url,
    key: Option<Secret>,
}

impl Collector {
    fn at(url: &str) -> Result<Self> {
        let key = setting("API_KEY").map(Secret::new);
        let server: Endpoint = url.parse().map_err(|why| Error::config(format!("OPENLINEAGE_URL: {why}")))?;
        let endpoint = setting("ENDPOINT").unwrap_or_else(|| "api/v1/lineage".to_owned());
        let (path, query) = endpoint.split_once('?').map_or((&*endpoint, None), |(path, query)| (path, Some(query)));
        let mut url = server.0.clone();
        url.set_path(&format!("{}/{}", server.0.path().trim_end_matches('/'), path.trim_start_matches('/')));
        url.set_query(query.or(server.0.query()));
        // A redirect would turn the POST into a GET, whose success would hide the loss.
        let client = network::client_builder(&server)?.timeout(REQUEST_TIMEOUT).redirect(Policy::none()).build();
        Ok(Self { client: client.map_err(|cause| Error::other(network::causes(&cause)))?, url, key })
    }

    fn start(self) -> Result<Sender<Message>> {
        let (runtime, (queue, messages)) = (runtime::runtime()?, unbounded());
        let deliver = move || {
            for message in messages {
                match message {
                    // Not `runtime::block_on`, which gives up at a signal: the failure that one causes is news too.
                    Message::Event(event) => runtime.block_on(self.post(event)).unwrap_or_else(warn_once),
                    Message::Flush(flushed) => flushed.send(()).unwrap_or_default(),
                }
            }
        };
        thread::Builder::new().spawn(deliver).map_err(|cause| Error::io("start a thread", cause))?;
        Ok(queue)
    }

    async fn post(&self, event: String) -> Result<(), String> {
        let mut request = self.client.post(self.url.clone()).header("Content-Type", "application/json").body(event);
        if let Some(key) = &self.key {
            request = request.bearer_auth(key.expose());
        }
        // The rest of the URL may hold a key.
        let server = self.url.origin().ascii_serialization();
        match request.send().await {
            Ok(reply) if reply.status().is_success() => Ok(()),
            Ok(reply) => Err(format!("{server} answered {}", reply.status())),
            Err(cause) => Err(format!("cannot reach {server}: {}", network::causes(&cause.without_url()))),
        }
    }
}
