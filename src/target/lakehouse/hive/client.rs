//! One session of HiveServer2. The numbers of fields are those of its TCLIService.

use std::{
    io,
    net::{TcpStream, ToSocketAddrs},
    time::Duration,
};

use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned, pki_types::ServerName};

use super::wire::{FOREIGN, Stream, Value, Wire};
use crate::{
    domain::{Error, Result},
    runtime::{
        crash_point,
        network::{self, CONNECT_TIMEOUT},
        shutdown,
    },
    target::lakehouse::Hive,
};

/// Version 8, which has results by column and which every Hive since 1.2 knows.
const PROTOCOL: i32 = 7;
/// A statement is answered once it has run, and may have to wait for a lock.
const PATIENCE: Duration = Duration::from_mins(5);
const ROWS_AT_ONCE: i64 = 1000;

pub struct Client {
    wire: Wire,
    server: String,
    /// Until a call has gone unanswered.
    session: Option<Value>,
}

impl Client {
    pub fn open(settings: &Hive) -> Result<Self> {
        let (host, port, password) =
            (settings.host.get()?, settings.port.get()?.unwrap_or(10000), settings.password.get()?);
        let (server, user) = (format!("{host}:{port}"), settings.user.get()?.unwrap_or_else(|| "medalist".to_owned()));
        let has_tls = settings.tls.get()?.unwrap_or(password.is_some() && !network::is_loopback(&host));
        // A server that checks no password still wants one.
        let password = password.as_ref().map_or("none", |password| password.expose());
        let wire = connect(&host, port, has_tls).and_then(|stream| Wire::sign_in(stream, &user, password));
        let wire = wire.map_err(|cause| unanswered(&server, &cause))?.map_err(|why| {
            Error::config(format!("Hive at {server} has refused {user}: {why}"))
                .with_remedy("check `hive.user` and `hive.password`; the server must take NONE, LDAP, PAM or CUSTOM")
        })?;
        let mut client = Self { wire, server, session: None };
        let opened = client.call("OpenSession", vec![(1, Value::Int(PROTOCOL)), (2, Value::Bytes(user.into()))])?;
        client.session = Some(opened.field(3).clone());
        Ok(client)
    }

    /// Gives the result's columns of text, row by row.
    pub fn query(&mut self, sql: &str) -> Result<Vec<Vec<String>>> {
        shutdown::check()?;
        let request = vec![(1, self.session.clone().unwrap_or(Value::Nothing)), (2, Value::Bytes(sql.into()))];
        let executed = crash_point::around(sql, || self.call("ExecuteStatement", request))?;
        let operation = executed.field(2).clone();
        let has_result = ["SHOW", "DESCRIBE"].iter().any(|verb| sql.starts_with(verb));
        let rows = if has_result { self.fetch(&operation)? } else { Vec::new() };
        self.call("CloseOperation", vec![(1, operation)]).map(|_| rows)
    }

    fn fetch(&mut self, operation: &Value) -> Result<Vec<Vec<String>>> {
        let mut rows = Vec::new();
        loop {
            let fetch = vec![(1, operation.clone()), (2, Value::Int(0)), (3, Value::Long(ROWS_AT_ONCE))];
            let fetched = self.call("FetchResults", fetch)?;
            let columns =
                Vec::from_iter(fetched.field(3).field(3).items().iter().map(|it| it.field(7).field(1).items()));
            let cells =
                |row: usize| columns.iter().map(|cells| cells.get(row).map(Value::text).unwrap_or_default()).collect();
            // Servers say that there are no more rows whether or not there are.
            match columns.first().map_or(0, |cells| cells.len()) {
                0 => return Ok(rows),
                length => rows.extend((0..length).map(cells)),
            }
        }
    }

    fn call(&mut self, method: &str, request: Vec<(i16, Value)>) -> Result<Value> {
        let reply = self.wire.call(method, request).map_err(|cause| {
            self.session = None;
            match &cause {
                thrift::Error::Transport(it) => unanswered(&self.server, &it.message),
                thrift::Error::Protocol(it) => unanswered(&self.server, &it.message),
                thrift::Error::Application(it) => unanswered(&self.server, &it.message),
                thrift::Error::User(it) => unanswered(&self.server, it),
            }
        })?;
        match reply.field(1).field(1) {
            Value::Int(0 | 1) => Ok(reply),
            Value::Nothing => Err(unanswered(&self.server, &FOREIGN)),
            _ => {
                let why = reply.field(1).field(5).text();
                let message =
                    format!("Hive at {}: {}", self.server, why.trim().lines().take(2).collect::<Vec<_>>().join(" "));
                // Another process has made the same table or column since this one looked.
                let is_race = why.to_lowercase().replace(['_', ' '], "").contains("alreadyexists");
                Err(if is_race { Error::transient(message) } else { Error::other(message) })
            }
        }
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        if let Some(session) = self.session.take() {
            let _ = self.call("CloseSession", vec![(1, session)]);
        }
    }
}

fn connect(host: &str, port: u16, has_tls: bool) -> io::Result<Box<dyn Stream>> {
    let mut tries =
        (host, port).to_socket_addrs()?.map(|address| TcpStream::connect_timeout(&address, CONNECT_TIMEOUT));
    let first = tries.next().unwrap_or_else(|| Err(io::ErrorKind::NotFound.into()));
    let socket = first.or_else(|cause| tries.find_map(Result::ok).ok_or(cause))?;
    socket.set_read_timeout(Some(PATIENCE)).and(socket.set_nodelay(true))?;
    if !has_tls {
        return Ok(Box::new(socket));
    }
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);

    #[expect(deprecated, reason = "its successor is written in C")]
    let config = ClientConfig::builder_with_provider(rustls::crypto::ring::default_provider().into());
    let config = config.with_safe_default_protocol_versions().map_err(io::Error::other)?;
    let name = ServerName::try_from(host.to_owned()).map_err(io::Error::other)?;
    let tls = ClientConnection::new(config.with_root_certificates(roots).with_no_client_auth().into(), name);
    Ok(Box::new(StreamOwned::new(tls.map_err(io::Error::other)?, socket)))
}

fn unanswered(server: &str, why: &dyn std::fmt::Display) -> Error {
    network::unanswered(&format!("reach Hive at {server}"), &why.to_string())
        .with_remedy("check `hive.host`, `port` and `tls`; SSL_CERT_FILE names the authorities to trust")
}
