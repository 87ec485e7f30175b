//! An environment's `s3:` block, and the SDK configuration that follows from it.

use std::env;

use aws_config::{
    BehaviorVersion, Region,
    environment::EnvironmentVariableRegionProvider,
    meta::region::RegionProviderChain,
    profile::{ProfileFileCredentialsProvider, ProfileFileRegionProvider},
    provider_config::ProviderConfig,
    retry::RetryConfig,
    sts::AssumeRoleProvider,
    timeout::TimeoutConfig,
};
use aws_sdk_s3::config::{
    Builder, RequestChecksumCalculation, ResponseChecksumValidation, SharedHttpClient, StalledStreamProtectionConfig,
};
use aws_smithy_http_client::{
    Connector,
    proxy::ProxyConfig,
    tls::{Provider, TlsContext, TrustStore, rustls_provider::CryptoMode},
};

use crate::{
    config::{Fields, Setting},
    domain::{Error, Result},
    runtime::network::{CONNECT_TIMEOUT, CaBundle, Endpoint, causes},
};

/// Servers that stand in for S3 take any region, but a signature needs one.
const STAND_IN_REGION: &str = "us-east-1";

#[derive(Clone, Default)]
pub struct Settings {
    region: Setting<String>,
    endpoint: Setting<Endpoint>,
    profile: Setting<String>,
    role_arn: Setting<String>,
    external_id: Setting<String>,
    pub(super) kms_key_id: Setting<String>,
}

impl Settings {
    pub fn read(fields: &mut Fields<'_>) -> Option<Self> {
        Some(Self {
            region: Setting::read(fields, "region", "Default: the AWS SDK's"),
            endpoint: Setting::read(fields, "endpoint", "For an S3-compatible server"),
            profile: Setting::read(fields, "profile", "A profile of your AWS config"),
            role_arn: Setting::read(fields, "role_arn", "A role to assume"),
            external_id: Setting::read(fields, "external_id", "The external id of that role"),
            kms_key_id: Setting::read(fields, "kms_key_id", "Encrypts what is written with SSE-KMS"),
        })
    }

    /// For a plan.
    pub fn kms_key(&self) -> Option<String> {
        self.kms_key_id.shown()
    }

    /// Reads variables and profile files, and sends nothing.
    pub(super) async fn sdk_config(&self) -> Result<Builder> {
        let endpoint = self.endpoint()?;
        let tls = tls_context()?;
        let region = self.region(endpoint.is_some()).await?;
        let proxied = http_client(tls.clone(), ProxyConfig::from_env());
        let mut loader = aws_config::defaults(BehaviorVersion::latest())
            .region(region.clone())
            .http_client(proxied.clone())
            // Retries and time limits are in `request`, where they know the size of what is sent.
            .retry_config(RetryConfig::disabled())
            .timeout_config(TimeoutConfig::builder().connect_timeout(CONNECT_TIMEOUT).build())
            .stalled_stream_protection(StalledStreamProtectionConfig::disabled())
            // Every write carries a checksum of ours, and reads are checked against the manifest.
            .request_checksum_calculation(RequestChecksumCalculation::WhenRequired)
            .response_checksum_validation(ResponseChecksumValidation::WhenRequired);
        if let Some(profile) = self.profile.get()? {
            // The default chain would prefer keys in variables to the profile that was asked for.
            let named = ProfileFileCredentialsProvider::builder().profile_name(&profile);
            let context = ProviderConfig::without_region().with_region(Some(region)).with_http_client(proxied);
            loader = loader.profile_name(profile).credentials_provider(named.configure(&context).build());
        }
        let shared = loader.load().await;

        let mut config = Builder::from(&shared);
        if let Some(role_arn) = self.role_arn.get()? {
            let mut role = AssumeRoleProvider::builder(role_arn).session_name("medalist").configure(&shared);
            if let Some(external_id) = self.external_id.get()? {
                role = role.external_id(external_id);
            }
            config = config.credentials_provider(role.build().await);
        }
        if let Some(endpoint) = endpoint {
            config = config.endpoint_url(endpoint.0.as_str().trim_end_matches('/')).force_path_style(true);
            if endpoint.is_loopback() {
                config = config.http_client(http_client(tls, ProxyConfig::disabled()));
            }
        }
        Ok(config)
    }

    fn endpoint(&self) -> Result<Option<Endpoint>> {
        if let Some(endpoint) = self.endpoint.get()? {
            return Ok(Some(endpoint));
        }
        let from_variable = |name| {
            let text = env::var(name).ok().filter(|text| !text.is_empty())?;
            Some(text.parse().map_err(|why| Error::config(format!("{name} cannot be {text:?}: {why}"))))
        };
        ["AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"].into_iter().find_map(from_variable).transpose()
    }

    async fn region(&self, has_endpoint: bool) -> Result<Region> {
        let mut profile = ProfileFileRegionProvider::builder();
        if let Some(name) = self.profile.get()? {
            profile = profile.profile_name(name);
        }
        let chain = RegionProviderChain::first_try(self.region.get()?.map(Region::new))
            .or_else(EnvironmentVariableRegionProvider::new())
            .or_else(profile.build())
            .or_else(has_endpoint.then(|| Region::new(STAND_IN_REGION)));
        chain.region().await.ok_or_else(|| {
            let error = self.region.error("the region of S3 is not set");
            error.with_remedy("set `s3.region` in config/environments.yml, or AWS_REGION")
        })
    }
}

fn tls_context() -> Result<TlsContext> {
    let trusted = match CaBundle::from_env(&["AWS_CA_BUNDLE", "SSL_CERT_FILE"])? {
        Some(bundle) => TrustStore::empty().with_pem_certificate(bundle.pem),
        None => TrustStore::default(),
    };
    let context = TlsContext::builder().with_trust_store(trusted).build();
    context.map_err(|cause| Error::other(format!("cannot set up TLS for S3: {}", causes(&cause))))
}

/// Only a connector takes a proxy, so the client is built from one.
fn http_client(tls: TlsContext, proxy: ProxyConfig) -> SharedHttpClient {
    aws_smithy_http_client::Builder::new().build_with_connector_fn(move |settings, components| {
        let mut connector = Connector::builder().proxy_config(proxy.clone());
        connector.set_connector_settings(settings.cloned());
        connector.set_sleep_impl(components.and_then(|components| components.sleep_impl()));
        connector.tls_provider(Provider::Rustls(CryptoMode::Ring)).tls_context(tls.clone()).build()
    })
}
