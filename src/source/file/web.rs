//! How a web server is asked for its file: credentials, headers and limits.

use crate::{
    config::{Fields, Lazy},
    domain::{Error, Result, Secret},
    runtime::network,
    source::{
        api::{AuthSettings, Connection},
        http::{Api, Call, Reply, Verdict},
    },
    storage::{Store, address, web::Web},
};

#[derive(Default)]
pub struct Settings {
    connection: Connection,
    auth: AuthSettings,
    headers: Vec<(String, Lazy<String>)>,
}

impl Settings {
    pub fn read(fields: &mut Fields<'_>) -> Self {
        Self {
            connection: Connection::read_limits(fields),
            auth: fields.section("auth", "HTTPS: how to sign in", AuthSettings::read).unwrap_or_default(),
            headers: fields.pairs("headers", "HTTPS: headers to send"),
        }
    }

    pub fn store(&self, url: &str) -> Result<Box<dyn Store>> {
        let server = self.connection.server("the server", url, None)?;
        // Compression would hide the file's length.
        let mut call = Call::get(server.base.0.clone()).header("Accept-Encoding", "identity");
        for (name, value) in &self.headers {
            let text = value.get()?;
            if value.as_written().contains("${") {
                Secret::new(&text);
            }
            call = call.header(name, &text);
        }
        let auth = self.auth.build(&server, &call.url)?;
        let mut api = Api::new(server, auth)?.judged_by(|reply| Some(judge(reply)));
        Ok(Box::new(Web::new(call.url.clone(), address::shown(url), move |wants_body| {
            let reply = api.send(&Call { wants_body, ..call.clone() })?;
            Ok((!is_absent(&reply)).then(|| reply.into_parts()))
        })))
    }
}

fn is_absent(reply: &Reply) -> bool {
    matches!(reply.status, 404 | 410)
}

/// No message quotes the body, where a server may repeat the URL's signature.
fn judge(reply: &Reply) -> Verdict {
    let complaint = format!("the server answered {} to {}", reply.status, reply.origin());
    Verdict::Fail(match reply.status {
        _ if is_absent(reply) => return Verdict::Accept,
        401 | 403 => Error::config(complaint).with_remedy("check `auth` and `headers`, or renew a signed URL"),
        // 202 is "not ready", and 206 is a fragment.
        status if network::is_passing(status) || matches!(status, 202 | 206) => Error::transient(complaint),
        _ => Error::config(complaint).with_remedy("check the source's `path`"),
    })
}
