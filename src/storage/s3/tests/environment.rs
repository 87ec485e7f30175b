//! What the client takes from variables and profiles: region, credentials, roles and certificates.

use std::fs;

use super::configured;
use crate::{
    domain::{Error, ErrorKind},
    runtime::{
        isolated::in_own_process,
        scripted::{ScriptedServer, reply},
    },
    storage::remote::Service,
};

/// No region and no source of credentials, whatever this machine has.
const BARE: [(&str, &str); 4] = [
    ("AWS_CONFIG_FILE", "/dev/null"),
    ("AWS_SHARED_CREDENTIALS_FILE", "/dev/null"),
    ("MEDALIST_RETRY_WAIT_MS", "1"),
    ("NO_PROXY", "127.0.0.1"),
];
const KEYS: [(&str, &str); 2] = [("AWS_ACCESS_KEY_ID", "from-variable"), ("AWS_SECRET_ACCESS_KEY", "test")];

fn found() -> String {
    reply(200, &["etag: e"], "")
}

fn failure_with(settings: &str) -> Error {
    let server = ScriptedServer::start([]);
    let error =
        configured(&format!("endpoint: {}\n{settings}", server.url)).unwrap().bucket("b").head("k").unwrap_err();
    assert!(server.requests().is_empty());
    error
}

#[test]
fn what_is_missing_is_named() {
    in_own_process(&BARE, || {
        for (error, setting) in [
            (configured("region: ''").err().unwrap(), "`s3.region`"),
            (failure_with(""), "AWS_ACCESS_KEY_ID"),
            (failure_with("profile: absent"), "`s3.profile`"),
        ] {
            assert!(error.kind() == ErrorKind::Config && error.remedy().unwrap().contains(setting), "{error}");
        }
    });
}

#[test]
fn a_named_profile_wins_over_keys_in_variables() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let profile = "[profile p]\nregion=eu-west-2\naws_access_key_id=from-profile\naws_secret_access_key=test\n";
    fs::write(&file, profile).unwrap();
    in_own_process(&[&BARE[..], &KEYS, &[("AWS_CONFIG_FILE", file.path().to_str().unwrap())]].concat(), || {
        let server = ScriptedServer::start([found()]);
        configured(&format!("endpoint: {}\nprofile: p", server.url)).unwrap().bucket("b").head("k").unwrap();
        let request = &server.requests()[0];
        assert!(request.contains("Credential=from-profile/") && request.contains("/eu-west-2/s3/"), "{request}");
    });
}

#[test]
fn a_role_is_assumed_and_an_outage_of_sts_is_retried() {
    let granted = "<AssumeRoleResponse><AssumeRoleResult><Credentials><AccessKeyId>from-role</AccessKeyId>\
        <SecretAccessKey>test</SecretAccessKey><SessionToken>test</SessionToken>\
        <Expiration>2999-01-01T00:00:00Z</Expiration></Credentials></AssumeRoleResult></AssumeRoleResponse>";
    let refusal = |status, code| {
        reply(status, &[], &format!("<ErrorResponse><Error><Code>{code}</Code></Error></ErrorResponse>"))
    };
    let sts = ScriptedServer::start([
        refusal(503, "ServiceUnavailable"),
        reply(200, &[], granted),
        refusal(403, "AccessDenied"),
    ]);
    in_own_process(&[&BARE[..], &KEYS, &[("AWS_ENDPOINT_URL_STS", &sts.url)]].concat(), || {
        let (server, role) = (ScriptedServer::start([found()]), "role_arn: arn:aws:iam::000000000000:role/loader");
        configured(&format!("endpoint: {}\n{role}", server.url)).unwrap().bucket("b").head("k").unwrap();
        assert!(server.requests()[0].contains("Credential=from-role/"));
        let error = failure_with(role);
        assert!(error.kind() == ErrorKind::Config && error.remedy().unwrap().contains("`s3.role_arn`"), "{error}");
    });
}

#[test]
fn an_outage_that_outlasts_the_retries_is_transient() {
    in_own_process(&[&BARE[..], &KEYS, &[("MEDALIST_RETRIES", "2")]].concat(), || {
        let server = ScriptedServer::start(vec![reply(503, &[], ""); 9]);
        let error = configured(&format!("endpoint: {}", server.url)).unwrap().bucket("b").head("k").unwrap_err();
        assert_eq!((error.kind(), server.requests().len()), (ErrorKind::Transient, 3));
    });
}

#[test]
fn a_ca_bundle_that_cannot_be_used_is_named() {
    in_own_process(&[&BARE[..], &[("AWS_CA_BUNDLE", "/dev/null")]].concat(), || {
        let error = configured("region: us-east-1").err().unwrap();
        assert!(error.kind() == ErrorKind::Config && error.message().contains("AWS_CA_BUNDLE"), "{error}");
    });
}

#[test]
fn a_proxy_is_used_except_for_loopback() {
    let proxy = ScriptedServer::start([found()]);
    in_own_process(&[&BARE[..], &KEYS, &[("HTTP_PROXY", &proxy.url), ("NO_PROXY", "none")]].concat(), || {
        let server = ScriptedServer::start([found()]);
        for (endpoint, direct_requests) in [(server.remote_url(), 0), (server.url.clone(), 1)] {
            configured(&format!("endpoint: {endpoint}")).unwrap().bucket("b").head("k").unwrap();
            assert_eq!(server.requests().len(), direct_requests);
        }
    });
}
