//! Sending one request to Azure under a time limit and the retry policy, and saying what its failure means.

use std::{error::Error as StdError, iter};

use object_store::path::Path;

use super::{Url, transport::Refusal};
use crate::{
    domain::{Error, Result},
    runtime::{
        network::{causes, is_passing, unanswered},
        retry::Backoff,
    },
    storage::remote::time_limit,
};

/// A request that failed for good.
pub struct Failure {
    /// Azure's name for the refusal, or nothing.
    pub code: String,
    /// An earlier try may have taken effect.
    pub was_resent: bool,
    pub error: Error,
}

impl Failure {
    pub fn is_missing_blob(&self) -> bool {
        self.code == "BlobNotFound"
    }

    /// Whether the blob is no longer the one that the request's condition names.
    pub fn is_stale(&self) -> bool {
        self.is_missing_blob() || matches!(&*self.code, "ConditionNotMet" | "BlobAlreadyExists")
    }
}

/// The library's name for exactly this key. `Path::from` would escape some characters, and `parse` drops slashes.
pub fn path(url: &Url) -> Result<Path> {
    Path::parse(&url.key).ok().filter(|path| path.as_ref() == url.key).ok_or_else(|| {
        Error::config(format!("{:?} cannot name a blob", url.to_string()))
            .with_remedy("use a name with no control character and no empty, `.` or `..` folder")
    })
}

/// Sends what `request` starts until it stops failing with a passing fault. `bytes` is how much it moves.
pub async fn send<T, F>(verb: &str, url: &Url, bytes: u64, request: impl Fn() -> F) -> Result<T, Failure>
where
    F: Future<Output = object_store::Result<T>>,
{
    let (action, mut backoff, mut was_resent) = (format!("{verb} {url}"), Backoff::default(), false);
    loop {
        let (code, error) = match tokio::time::timeout(time_limit(bytes), request()).await {
            Ok(Ok(reply)) => return Ok(reply),
            Ok(Err(cause)) => explain(&action, &cause),
            Err(_) => (String::new(), unanswered(&action, "Azure did not answer in time")),
        };
        if let Err(error) = backoff.pause(error).await {
            return Err(Failure { code, was_resent, error });
        }
        was_resent = true;
    }
}

fn find<T: StdError + 'static>(error: &object_store::Error) -> Option<&T> {
    iter::successors(error.source(), |&cause| cause.source()).find_map(|cause| cause.downcast_ref())
}

/// Why a connection failed, without the library's layers, each of which repeats the next.
pub fn why_broken(error: &object_store::Error) -> Option<String> {
    find::<reqwest::Error>(error).map(|cause| causes(cause))
}

fn explain(action: &str, cause: &object_store::Error) -> (String, Error) {
    if let Some(refusal) = find::<Refusal>(cause) {
        return (refusal.code.clone(), refused(format!("cannot {action}: {refusal}"), refusal));
    }
    let error = match (why_broken(cause), cause) {
        (Some(why), _) => unanswered(action, &why),
        (None, object_store::Error::InvalidPath { source }) => Error::other(format!("cannot {action}: {source}"))
            .with_remedy("rename that blob, or narrow the path so that it is not listed"),
        (None, object_store::Error::NotFound { .. }) => {
            Error::config(format!("cannot {action}: it is a folder")).with_remedy("name its files with a glob")
        }
        (None, _) => Error::other(format!("cannot {action}: {cause}")),
    };
    (String::new(), error)
}

fn refused(message: String, refusal: &Refusal) -> Error {
    let remedy = match (refusal.status, &*refusal.code) {
        (status, _) if is_passing(status) => return Error::transient(message),
        _ if refusal.is_sign_in => "check `tenant_id`, `client_id` and `client_secret` or `identity` of `azure:`",
        (_, "ContainerNotFound" | "InvalidResourceName") => {
            "create the container, or correct its name in `ingest`, `stage` or the source's `path`"
        }
        (_, "BlobArchived") => return Error::other(message).with_remedy("rehydrate the blob from its archive"),
        (403, code) if code.ends_with("Mismatch") => {
            "give this identity the role Storage Blob Data Contributor (Reader for a source), or widen the SAS token"
        }
        (401 | 403, _) => {
            "check `access_key` or `sas_token` of `azure:`, the account's firewall and this machine's clock"
        }
        (300..=399, _) | (400 | 404, "" | "InvalidUri" | "ResourceNotFound") => {
            "check `account` and `endpoint` of `azure:`"
        }
        _ => return Error::other(message),
    };
    Error::config(message).with_remedy(remedy)
}
