//! What the drivers of servers share: how long to wait, how much to take at once, and what their failures mean.

use std::time::Duration;

use crate::{
    domain::{Error, Result},
    runtime::{block_on, block_on_cleanup},
};

/// Rows are taken from the network until they fill this much memory, and are then written.
const CHUNK_SIZE: usize = 256 << 10;
/// What a value takes in memory beside its bytes, roughly.
pub const VALUE_OVERHEAD: usize = 32;
const LONGEST_SIGN_IN: Duration = Duration::from_secs(30);
const LONGEST_FAREWELL: Duration = Duration::from_secs(2);

pub const CHECK_SIGN_IN: &str = "check the user and the password, and that the server lets them in from here";
pub const CHECK_DATABASE: &str = "check the database's name in `url`, and that the user may use it";
pub const CHECK_SELECTION: &str =
    "check `table`, `columns` or `query`: names are case-sensitive where the server's are, and the user needs SELECT";

/// The longest silence of a server.
#[derive(Clone, Copy)]
pub struct Patience(pub Duration);

impl Patience {
    pub fn for_sign_in(self) -> Self {
        Self(self.0.min(LONGEST_SIGN_IN))
    }

    pub fn wait<T>(self, answer: impl Future<Output = Result<T>>) -> Result<T> {
        block_on(self.limit(answer))
    }

    /// Passes every row to `write`, outside async code. `next` gives a row with its size in memory.
    pub fn pump<R>(
        self,
        mut next: impl AsyncFnMut() -> Result<Option<(R, usize)>>,
        mut write: impl FnMut(&R) -> Result<()>,
    ) -> Result<()> {
        let (mut chunk, mut is_last) = (Vec::new(), false);
        while !is_last {
            is_last = block_on(async {
                let mut filled = 0;
                while filled < CHUNK_SIZE {
                    let Some((row, size)) = self.limit(next()).await? else { return Ok(true) };
                    chunk.push(row);
                    filled += size;
                }
                Ok(false)
            })?;
            chunk.drain(..).try_for_each(|row| write(&row))?;
        }
        Ok(())
    }

    async fn limit<T>(self, answer: impl Future<Output = Result<T>>) -> Result<T> {
        tokio::time::timeout(self.0, answer).await.unwrap_or_else(|_| {
            Err(Error::transient(format!("the server was silent for {} s", self.0.as_secs()))
                .with_remedy("run again; if the query is slow to give rows, raise the source's `timeout`"))
        })
    }
}

/// Says goodbye or cancels a query, briefly. The server does without it, so a failure does not matter.
pub fn farewell<T>(message: impl Future<Output = T>) {
    let _ = block_on_cleanup(async { Ok(tokio::time::timeout(LONGEST_FAREWELL, message).await) });
}

/// A failure below SQL, for the reason `why`. It passes, unless TLS cannot be agreed.
pub fn disconnected(why: &str) -> Error {
    if why.contains("invalid peer certificate") {
        return Error::config(format!("the server's certificate is not trusted: {why}"))
            .with_remedy("check the host's name, and name its authority's PEM file in `sslrootcert` in `url`");
    }
    if ["peer is incompatible", "received fatal alert"].iter().any(|sign| why.contains(sign)) {
        return Error::config(format!("cannot agree on TLS with the server: {why}"))
            .with_remedy("it must offer TLS 1.2 or later, and ask for no client certificate");
    }
    let why = if why.contains("close_notify") { "it was closed" } else { why };
    Error::transient(format!("the connection failed: {why}"))
}

pub fn lacks_tls() -> Error {
    Error::config("the server does not offer TLS").with_remedy("turn it on there, or lower `sslmode` in `url`")
}
