//! Sending one request to S3 under a time limit and the retry policy, and saying what its failure means.

use aws_sdk_s3::error::{ProvideErrorMetadata, SdkError};

use super::Url;
use crate::{
    domain::Error,
    runtime::{
        network::{causes, is_passing, unanswered},
        retry::Backoff,
    },
    storage::remote::{changed, time_limit},
};

const CREDENTIALS_REMEDY: &str =
    "check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or `s3.profile` and `s3.role_arn` in config/environments.yml";

/// A request that failed for good, with what callers need to tell an expected refusal from an error.
pub struct Failure {
    pub status: Option<u16>,
    pub code: String,
    /// An earlier try may have taken effect.
    pub was_resent: bool,
    error: Error,
}

impl Failure {
    pub fn is_missing_key(&self) -> bool {
        self.code == "NoSuchKey"
    }

    /// Whether the object is no longer the one that the request's condition names.
    pub fn is_stale(&self) -> bool {
        self.status == Some(412) || self.is_missing_key()
    }

    /// The error of a request that was pinned to the ETag of `source`.
    pub fn reading(self, source: &Url) -> Error {
        if self.is_stale() { changed(source) } else { self.error }
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        failure.error
    }
}

/// Sends what `request` builds until it stops failing with a passing fault. `bytes` is how much it moves.
pub async fn send<T, E, F>(verb: &str, url: &Url, bytes: u64, request: impl Fn() -> F) -> Result<T, Failure>
where
    F: Future<Output = Result<T, SdkError<E>>>,
    E: ProvideErrorMetadata + std::error::Error + 'static,
{
    let (mut backoff, mut was_resent) = (Backoff::default(), false);
    loop {
        // The SDK's futures are large enough to crowd a worker's stack.
        let cause = match tokio::time::timeout(time_limit(bytes), Box::pin(request())).await {
            Ok(Ok(reply)) => return Ok(reply),
            Ok(Err(cause)) => cause,
            Err(elapsed) => SdkError::timeout_error(elapsed),
        };
        let status = cause.raw_response().map(|reply| reply.status().as_u16());
        let code = cause.code().unwrap_or_default().to_owned();
        let error = explain(&format!("{verb} {url}"), &cause);
        if let Err(error) = backoff.pause(error).await {
            return Err(Failure { status, code, was_resent, error });
        }
        was_resent = true;
    }
}

fn explain<E: ProvideErrorMetadata + std::error::Error + 'static>(action: &str, cause: &SdkError<E>) -> Error {
    match cause {
        SdkError::ServiceError(refusal) => {
            let (reply, details) = (refusal.raw(), refusal.err());
            let (status, code) = (reply.status().as_u16(), details.code().unwrap_or_default());
            let said = details.message().map_or(String::new(), |message| format!(": {message}"));
            let message = format!("cannot {action}: S3 answered {}{said}", format!("{status} {code}").trim_end());
            refused(message, status, code, reply.headers().get("x-amz-bucket-region"))
        }
        SdkError::ConstructionFailure(_) => Error::config(format!("cannot {action}: {}", causes(cause))),
        _ => {
            let why = causes(cause);
            not_sent(action, why.trim_start_matches("dispatch failure: ").trim_start_matches("other: "))
        }
    }
}

/// The SDK gives the failures of its credential chain and endpoint rules no type that can be matched from here.
fn not_sent(action: &str, why: &str) -> Error {
    let mentions = |phrases: &[&str]| phrases.iter().any(|phrase| why.contains(phrase));
    let message = format!("cannot {action}: {why}");
    if mentions(&["no providers in chain", "auth scheme"]) {
        Error::config(format!("cannot {action}: no AWS credentials were found")).with_remedy(CREDENTIALS_REMEDY)
    } else if mentions(&["credential"])
        && !mentions(&["io error", "timed out", "timeout", "Throttling", "Unavailable", "InternalFailure"])
    {
        Error::config(message).with_remedy(CREDENTIALS_REMEDY)
    } else if mentions(&["Invalid region", "resolve endpoint"]) {
        Error::config(message).with_remedy("check `s3.region` and `s3.endpoint` in config/environments.yml")
    } else {
        unanswered(action, why)
    }
}

fn refused(message: String, status: u16, code: &str, bucket_region: Option<&str>) -> Error {
    let remedy = match (status, code) {
        // A copy or a completion can fail after its 200, so the code counts as well as the status.
        (_, "InternalError" | "SlowDown" | "ServiceUnavailable" | "KMS.ThrottlingException")
        | (_, "RequestTimeout" | "BadDigest" | "IncompleteBody" | "OperationAborted")
        | (200, "") => return Error::transient(message),
        _ if is_passing(status) => return Error::transient(message),
        (_, "NoSuchBucket" | "InvalidBucketName") => {
            "create the bucket, or correct its name in `ingest`, `stage` or the source's `path`".to_owned()
        }
        (301 | 307, _) | (_, "AuthorizationHeaderMalformed" | "IllegalLocationConstraintException") => {
            format!("set `s3.region` to {}", bucket_region.unwrap_or("the bucket's region"))
        }
        (_, "InvalidAccessKeyId" | "SignatureDoesNotMatch" | "ExpiredToken" | "InvalidToken") | (401, _) => {
            CREDENTIALS_REMEDY.to_owned()
        }
        (_, "RequestTimeTooSkewed") => "set this machine's clock".to_owned(),
        (_, "InvalidObjectState") => return Error::other(message).with_remedy("restore the object from its archive"),
        _ if code.starts_with("KMS.") => "check `s3.kms_key_id`, and that the key is enabled".to_owned(),
        (403, _) => format!(
            "allow s3:ListBucket, GetObject, PutObject and AbortMultipartUpload here, and the use of any KMS key; \
             or {CREDENTIALS_REMEDY}"
        ),
        _ => return Error::other(message),
    };
    Error::config(message).with_remedy(remedy)
}
