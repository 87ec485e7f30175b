//! The S3 lake beyond the conformance suite: against LocalStack, and against scripted faults.

mod environment;
mod faults;
mod localstack;

use aws_sdk_s3::config::Credentials;

use super::{Client, Settings};
use crate::{
    config::{Fields, Node, Problems},
    domain::Result,
    runtime::runtime,
};

fn configured(yaml: &str) -> Result<Client> {
    let yaml = Node::parse("test.yml", yaml).unwrap();
    Client::new(&Fields::read(&yaml, &Problems::default(), Settings::read).unwrap())
}

/// A client of `endpoint` with dummy keys. `more` is further lines of the `s3:` block.
fn client(endpoint: &str, more: &str) -> Client {
    let client = configured(&format!("endpoint: {endpoint}\nregion: us-east-1\n{more}")).unwrap();
    let keys = Credentials::new("test", "test", None, None, "test");
    Client {
        sdk: aws_sdk_s3::Client::from_conf(client.sdk.config().to_builder().credentials_provider(keys).build()),
        ..client
    }
}

/// An empty bucket in LocalStack.
pub fn new_bucket(more_settings: &str) -> (Client, String) {
    let endpoint = std::env::var("MEDALIST_TEST_S3_URL").expect("LocalStack is not running: run tests/run");
    let (client, bucket) = (client(&endpoint, more_settings), format!("lake-{}", uuid::Uuid::new_v4()));
    call(client.sdk.create_bucket().bucket(&bucket).send());
    (client, bucket)
}

fn call<T, E: std::fmt::Debug>(request: impl Future<Output = Result<T, E>>) -> T {
    runtime().unwrap().block_on(request).unwrap()
}
