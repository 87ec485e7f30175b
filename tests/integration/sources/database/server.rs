//! A database of a test's own on a real server.

use std::{cell::RefCell, env};

#[cfg(feature = "mysql")]
use mysql_async::prelude::Queryable;
use tokio::runtime::{Builder, Runtime};
use tokio_postgres::{NoTls, SimpleQueryMessage};
use url::Url;

enum Driver {
    Postgres(tokio_postgres::Client),
    #[cfg(feature = "mysql")]
    MySql(mysql_async::Conn),
}

pub struct Connection {
    driver: RefCell<Driver>,
    runtime: Runtime,
}

impl Connection {
    pub fn open(url: &Url) -> Self {
        let runtime = Builder::new_current_thread().enable_all().build().unwrap();
        let driver = runtime.block_on(async {
            #[cfg(feature = "mysql")]
            if url.scheme() == "mysql" {
                let url = format!("{url}?prefer_socket=false");
                return Driver::MySql(mysql_async::Conn::from_url(url).await.unwrap());
            }
            let (client, connection) = tokio_postgres::connect(url.as_str(), NoTls).await.unwrap();
            tokio::spawn(connection);
            Driver::Postgres(client)
        });
        Self { driver: RefCell::new(driver), runtime }
    }

    /// Runs statements, and gives the number of rows that they select.
    pub fn sql(&self, sql: &str) -> usize {
        match &mut *self.driver.borrow_mut() {
            Driver::Postgres(client) => {
                let messages = self.runtime.block_on(client.simple_query(sql)).unwrap();
                messages.iter().filter(|message| matches!(message, SimpleQueryMessage::Row(_))).count()
            }
            #[cfg(feature = "mysql")]
            Driver::MySql(connection) => self.runtime.block_on(async {
                let mut result = connection.query_iter(sql).await.unwrap();
                let rows = result.collect::<mysql_async::Row>().await.unwrap().len();
                result.drop_result().await.unwrap();
                rows
            }),
        }
    }
}

pub struct Database {
    pub name: String,
    pub url: Url,
    connection: Connection,
    admin: Connection,
}

impl Database {
    pub fn postgres() -> Self {
        Self::create("MEDALIST_TEST_POSTGRES_URL")
    }

    #[cfg(feature = "mysql")]
    pub fn mariadb() -> Self {
        Self::create("MEDALIST_TEST_MARIADB_URL")
    }

    fn create(variable: &str) -> Self {
        let mut url: Url = env::var(variable).expect("the server is missing: run tests/run").parse().unwrap();
        let (name, admin) = (format!("test_{}", uuid::Uuid::new_v4().simple()), Connection::open(&url));
        admin.sql(&format!("CREATE DATABASE {name}"));
        url.set_path(&name);
        Self { connection: Connection::open(&url), name, url, admin }
    }

    pub fn sql(&self, sql: &str) -> usize {
        self.connection.sql(sql)
    }

    /// Whichever is for this server.
    pub fn either<T>(&self, postgres: T, mariadb: T) -> T {
        if self.url.scheme() == "postgres" { postgres } else { mariadb }
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            self.admin.sql(&format!("DROP DATABASE {}{}", self.name, self.either(" WITH (FORCE)", "")));
        }
    }
}
