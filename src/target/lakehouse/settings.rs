//! An environment's `hive:`, `spark:` and `databricks:`.
#![cfg_attr(not(feature = "lakehouse"), expect(dead_code, reason = "they are read so that the config still validates"))]

use std::str::FromStr;

use crate::{
    config::{Fields, Lazy, Setting},
    domain::{Secret, sql::Dialect},
    target::{Capabilities, duckdb::Embedded},
};

#[derive(Clone, Default)]
pub struct Settings {
    /// Without it, bronze is Delta tables.
    pub hive: Option<Hive>,
    /// Without it, the embedded warehouse builds silver and gold.
    pub builder: Option<Builder>,
}

#[derive(Clone)]
pub struct Hive {
    pub(super) host: Lazy<String>,
    pub(super) port: Setting<u16>,
    pub(super) user: Setting<String>,
    pub(super) password: Setting<Secret>,
    pub(super) tls: Setting<bool>,
}

#[derive(Clone)]
pub enum Builder {
    Spark { url: Lazy<ConnectUrl>, token: Setting<Secret> },
    Databricks { host: Lazy<String>, warehouse_id: Lazy<String>, token: Lazy<Secret> },
}

/// `sc://HOST[:PORT][/;NAME=VALUE;…]`
#[derive(Clone)]
pub struct ConnectUrl {
    pub(super) host: String,
    pub(super) port: u16,
    pub(super) parameters: Vec<(String, String)>,
}

impl Settings {
    /// `is_on_this_machine` is of the tables' folder.
    pub fn capabilities(&self, is_on_this_machine: bool) -> Capabilities {
        let embedded = Capabilities {
            is_disposable: is_on_this_machine,
            holds_bronze: false,
            has_migrations: false,
            has_runs_table: false,
            ..Embedded::CAPABILITIES
        };
        match self.builder {
            None => embedded,
            Some(_) => Capabilities {
                dialect: Dialect::Spark,
                has_views: false,
                serves_many_processes: true,
                sessions_of_a_database: 4,
                ..embedded
            },
        }
    }
}

impl Hive {
    pub fn read(fields: &mut Fields<'_>) -> Option<Self> {
        let host = fields.required("host", "HiveServer2, or Spark's Thrift server");
        let port = Setting::read(fields, "port", "Its binary port. Default: 10000");
        let user = Setting::read(fields, "user", "Default: medalist");
        let password = Setting::read(fields, "password", "For LDAP or PAM");
        let tls = Setting::read(fields, "tls", "Default: true if there is a password and the host is another machine");
        Some(Self { host: host?, port, user, password, tls })
    }
}

impl Builder {
    pub fn read_spark(fields: &mut Fields<'_>) -> Option<Self> {
        let url = fields.required("url", "Spark Connect, as sc://HOST:15002");
        let token = Setting::read(fields, "token", "A bearer token, which also asks for TLS");
        Some(Self::Spark { url: url?, token })
    }

    pub fn read_databricks(fields: &mut Fields<'_>) -> Option<Self> {
        let host = fields.required("host", "The workspace, such as dbc-1234.cloud.databricks.com");
        let warehouse_id = fields.required("warehouse_id", "The SQL warehouse that runs the statements");
        let token = fields.required("token", "A personal access token, or a service principal's");
        Some(Self::Databricks { host: host?, warehouse_id: warehouse_id?, token: token? })
    }
}

impl FromStr for ConnectUrl {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const FORM: &str = "write sc://HOST:15002, with any parameters after it as /;use_ssl=true;user_id=NAME";
        let mut parts = text.split(';');
        let server = parts.next().unwrap_or_default();
        let decoded = |text| percent_encoding::percent_decode_str(text).decode_utf8_lossy().into_owned();
        let pairs = Vec::from_iter(parts.filter(|part| !part.is_empty()).map(|part| part.split_once('=')));
        for (_, token) in pairs.iter().flatten().filter(|(name, _)| *name == "token") {
            Secret::new(decoded(token));
        }
        let parameter =
            |pair: Option<(&str, _)>| pair.map(|(name, value)| (name.to_owned(), decoded(value))).ok_or(FORM);
        let url =
            url::Url::parse(server).ok().filter(|url| url.scheme() == "sc" && url.path().len() <= 1).ok_or(FORM)?;
        Ok(Self {
            host: url.host_str().ok_or(FORM)?.to_owned(),
            port: url.port().unwrap_or(15002),
            parameters: pairs.into_iter().map(parameter).collect::<Result<_, _>>()?,
        })
    }
}
