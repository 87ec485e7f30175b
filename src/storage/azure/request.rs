//! Sending one request to Azure, and saying what its failure means.

use std::{error::Error as StdError, iter};

use super::transport::Refusal;
use crate::{
    domain::Error,
    runtime::network::{causes, is_passing, unanswered},
    storage::remote::{self, Failure, Meaning},
};

/// `bytes` is how much the request moves.
pub async fn send<T, F>(verb: &str, url: &str, bytes: u64, request: impl Fn() -> F) -> Result<T, Failure>
where
    F: Future<Output = object_store::Result<T>>,
{
    let action = format!("{verb} {url}");
    remote::send(bytes, request, |cause| match cause {
        Ok(cause) => explain(&action, &cause),
        Err(_) => unanswered(&action, "Azure did not answer in time").into(),
    })
    .await
}

fn find<T: StdError + 'static>(error: &object_store::Error) -> Option<&T> {
    iter::successors(error.source(), |&cause| cause.source()).find_map(|cause| cause.downcast_ref())
}

/// Why a connection failed, without the library's layers, each of which repeats the next.
pub fn why_broken(error: &object_store::Error) -> Option<String> {
    find::<reqwest::Error>(error).map(|cause| causes(cause))
}

fn explain(action: &str, cause: &object_store::Error) -> Failure {
    if let Some(refusal) = find::<Refusal>(cause) {
        let meaning = match &*refusal.code {
            "BlobNotFound" => Meaning::NoSuchObject,
            "ConditionNotMet" | "BlobAlreadyExists" => Meaning::ConditionFailed,
            "InvalidBlockList" => Meaning::NoSuchParts,
            _ => Meaning::OtherRefusal,
        };
        return Failure::new(meaning, refused(format!("cannot {action}: {refusal}"), refusal));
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
    error.into()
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
