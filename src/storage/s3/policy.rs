//! The IAM policies that a lake in S3 needs.

use serde_json::{Value, json};

use super::Url;

/// For the machines that run medalist. `sources` are the folders that `file` sources read.
pub fn for_workers(lakes: &[&Url], sources: &[Url], kms_key: Option<&str>) -> Value {
    let objects = |urls: &[&Url], below: &str| urls.iter().map(|url| arn(url, below)).collect::<Vec<_>>();
    let sources: Vec<&Url> = sources.iter().collect();
    document([
        allow("Lake", &["s3:GetObject", "s3:PutObject", "s3:AbortMultipartUpload"], objects(lakes, "*")),
        allow("DoctorCleanUp", &["s3:DeleteObject"], objects(lakes, "*/_doctor/*")),
        allow("Sources", &["s3:GetObject"], objects(&sources, "*")),
        // Without it, S3 answers a read of a missing manifest with 403 instead of 404.
        allow("List", &["s3:ListBucket"], lakes.iter().chain(&sources).map(|url| bucket_arn(url)).collect()),
        allow("Key", &["kms:GenerateDataKey", "kms:Decrypt"], kms_key.map(key_arn).into_iter().collect()),
    ])
}

/// For the role that Snowflake assumes. It can only read the stage.
pub fn for_snowflake(stage: &Url, kms_key: Option<&str>) -> Value {
    document([
        allow("ReadStage", &["s3:GetObject", "s3:GetObjectVersion"], vec![arn(stage, "*")]),
        allow("List", &["s3:ListBucket", "s3:GetBucketLocation"], vec![bucket_arn(stage)]),
        allow("Key", &["kms:Decrypt"], kms_key.map(key_arn).into_iter().collect()),
    ])
}

/// Lets Snowflake assume that role.
pub fn snowflake_trust() -> Value {
    document([Some(json!({
        "Effect": "Allow",
        "Principal": {"AWS": "<STORAGE_AWS_IAM_USER_ARN>"},
        "Action": "sts:AssumeRole",
        "Condition": {"StringEquals": {"sts:ExternalId": "<STORAGE_AWS_EXTERNAL_ID>"}},
    }))])
}

fn document(statements: impl IntoIterator<Item = Option<Value>>) -> Value {
    json!({"Version": "2012-10-17", "Statement": statements.into_iter().flatten().collect::<Vec<_>>()})
}

fn allow(id: &str, actions: &[&str], mut resources: Vec<String>) -> Option<Value> {
    resources.sort();
    resources.dedup();
    (!resources.is_empty()).then(|| json!({"Sid": id, "Effect": "Allow", "Action": actions, "Resource": resources}))
}

fn bucket_arn(url: &Url) -> String {
    format!("arn:aws:s3:::{}", url.bucket)
}

fn arn(url: &Url, below: &str) -> String {
    format!("{}/{}", bucket_arn(url), url.join(below).key)
}

fn key_arn(key: &str) -> String {
    if key.starts_with("arn:") { key.to_owned() } else { format!("<the ARN of the KMS key {key}>") }
}
