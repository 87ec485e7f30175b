//! PostgreSQL. The server writes each value as text, under settings that hold for this transaction only.

mod connect;
mod values;

use std::{path::Path, pin::pin, time::Duration};

use futures_util::{TryFutureExt, TryStreamExt};
use tokio::task::JoinHandle;
use tokio_postgres::{Client, SimpleQueryMessage, SimpleQueryRow};
use tokio_postgres_rustls::MakeRustlsConnect;

use self::values::Form;
use super::{
    Column, Session,
    address::Server,
    rows::{Cell, Rows, not_utf8},
    server::{self, Patience},
};
use crate::{
    domain::{Error, Result},
    runtime::{network::causes, runtime},
};

const BEGIN: &str = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET LOCAL client_encoding = 'UTF8'; \
    SET LOCAL TimeZone = 'UTC'; SET LOCAL DateStyle = 'ISO'; SET LOCAL IntervalStyle = 'postgres'; \
    SET LOCAL extra_float_digits = 3; SET LOCAL bytea_output = 'hex'";

struct Postgres {
    client: Client,
    connection: JoinHandle<Result<(), tokio_postgres::Error>>,
    tls: MakeRustlsConnect,
    patience: Patience,
    forms: Vec<Form>,
    is_finished: bool,
}

pub fn open(server: &Server, root: &Path, timeout: Duration, allow_row_security: bool) -> Result<Box<dyn Session>> {
    let (patience, (config, tls)) = (Patience(timeout), connect::settings(server, root)?);
    let (client, connection) = patience.for_sign_in().wait(config.connect(tls.clone()).map_err(failure))?;
    let connection = runtime()?.spawn(connection);
    let session = Postgres { client, connection, tls, patience, forms: Vec::new(), is_finished: false };
    // With `row_security` off, a policy that applies is an error and not a filter.
    let begin = format!("{BEGIN}; SET LOCAL row_security = {allow_row_security}");
    patience.wait(session.client.batch_execute(&begin).map_err(failure))?;
    Ok(Box::new(session))
}

impl Postgres {
    /// How many of the digits of `money` are decimals, which the server's locale decides.
    fn money_scale(&self) -> Result<usize> {
        let zero = self.client.query_one_scalar::<String, _>("SELECT 0::money::numeric::text", &[]);
        Ok(self.patience.wait(zero.map_err(failure))?.split_once('.').map_or(0, |(_, decimals)| decimals.len()))
    }
}

impl Session for Postgres {
    fn quote(&self) -> char {
        '"'
    }

    fn describe(&mut self, sql: &str) -> Result<Vec<Column>> {
        let statement = self.patience.wait(self.client.prepare(sql).map_err(failure))?;
        let columns = statement.columns().iter();
        let forms = columns.clone().map(|column| Form::of(column.type_(), || self.money_scale()));
        self.forms = forms.collect::<Result<_>>()?;
        Ok(columns.map(|column| Column { name: column.name().into(), order: values::order(column.type_()) }).collect())
    }

    fn read(mut self: Box<Self>, sql: &str, rows: &mut Rows<'_>) -> Result<()> {
        let mut messages = pin!(self.patience.wait(self.client.simple_query_raw(sql).map_err(failure))?);
        let next = async || {
            while let Some(message) = messages.try_next().await.map_err(failure)? {
                if let SimpleQueryMessage::Row(row) = message {
                    let size = size(&row);
                    return Ok(Some((row, size)));
                }
            }
            Ok(None)
        };
        self.patience.pump(next, |row| {
            rows.add(|index| match row.try_get(index).map_err(|cause| not_utf8(causes(&cause)))? {
                Some(text) => self.forms.get(index).unwrap_or(&Form::Plain).cell(text),
                None => Ok(Cell::Null),
            })
        })?;
        self.is_finished = true;
        Ok(())
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        if self.is_finished {
            server::farewell(self.client.batch_execute("ROLLBACK"));
        } else {
            // The server notices a closed connection only when it has a row to send.
            server::farewell(self.client.cancel_token().cancel_query(self.tls.clone()));
            self.connection.abort();
        }
    }
}

fn size(row: &SimpleQueryRow) -> usize {
    (0..row.len()).map(|index| server::VALUE_OVERHEAD + row.try_get(index).ok().flatten().map_or(0, str::len)).sum()
}

fn failure(cause: tokio_postgres::Error) -> Error {
    let Some(refusal) = cause.as_db_error() else {
        return match causes(&cause) {
            why if why.contains("server does not support TLS") => server::lacks_tls(),
            why if why.starts_with("invalid configuration") || why.starts_with("authentication error") => {
                Error::config(format!("cannot sign in: {why}")).with_remedy("check `url` and `password`")
            }
            why => server::disconnected(&why),
        };
    };
    let (code, message) = (refusal.code().code(), refusal.message());
    match (code.get(..2).unwrap_or_default(), code) {
        ("08" | "40" | "53" | "57" | "58", _) | (_, "55P03" | "25P03" | "25P04") => Error::transient(message),
        ("28", _) => Error::config(message).with_remedy(server::CHECK_SIGN_IN),
        ("3D", _) => Error::config(message).with_remedy(server::CHECK_DATABASE),
        (_, "42501") if refusal.routine() == Some("check_enable_rls") => Error::config(message)
            .with_remedy("use a role with BYPASSRLS, or set `allow_row_security: true` to read only this role's rows"),
        (_, "25006") => Error::config(message).with_remedy("write a query that only reads"),
        ("0A" | "3F" | "42", _) => Error::config(message).with_remedy(server::CHECK_SELECTION),
        (_, "22021" | "22P05") => not_utf8(message),
        _ => Error::other(format!("{message} (SQLSTATE {code})")),
    }
}
