//! The driver's settings for a URL, and the checks of a certificate that each `sslmode` asks for.

use std::{path::Path, sync::Arc};

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use rustls::{
    ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme,
    client::{
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_cert_signed_by_trust_anchor, verify_server_name,
    },
    crypto::{self, WebPkiSupportedAlgorithms},
    pki_types::{CertificateDer, ServerName, UnixTime},
    server::ParsedCertificate,
};
use tokio_postgres::{Config, config::SslMode};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::{
    domain::{Error, Result, sql},
    runtime::network::{CONNECT_TIMEOUT, causes},
    source::database::{
        address::Server,
        tls::{Mode, Tls},
    },
};

pub fn settings(server: &Server, project_root: &Path) -> Result<(Config, MakeRustlsConnect)> {
    let mut parameters = server.parameters.clone();
    let tls = Tls::take(&mut parameters, project_root)?;
    parameters.extend(server.user.clone().map(|user| ("user".to_owned(), user)));
    parameters.extend(server.database.clone().map(|database| ("dbname".to_owned(), database)));
    let encoded = |(name, value): &(String, String)| format!("{name}={}", utf8_percent_encode(value, NON_ALPHANUMERIC));
    let url = format!("postgres://{}?{}", server.hosts, sql::joined(parameters.iter().map(encoded), "&"));
    let mut config: Config = url.parse().map_err(|cause| {
        Error::config(format!("`url` is not usable: {}", causes(&cause)))
            .with_remedy("correct or remove that parameter")
    })?;
    if let Some(password) = &server.password {
        config.password(password.expose());
    }
    if config.get_application_name().is_none() {
        config.application_name("medalist");
    }
    if config.get_connect_timeout().is_none() {
        config.connect_timeout(CONNECT_TIMEOUT);
    }
    config.ssl_mode(match tls.mode {
        Mode::Disable => SslMode::Disable,
        Mode::Prefer => SslMode::Prefer,
        Mode::Require | Mode::VerifyCa | Mode::VerifyFull => SslMode::Require,
    });
    Ok((config, connector(tls)?))
}

fn connector(tls: Tls) -> Result<MakeRustlsConnect> {
    #[expect(deprecated, reason = "ring has no post-quantum key exchange, but it is this program's one TLS back end")]
    let provider = crypto::ring::default_provider();
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(tls.roots);
    let verifier = Verifier { mode: tls.mode, roots, algorithms: provider.signature_verification_algorithms };
    let builder = ClientConfig::builder_with_provider(Arc::new(provider)).with_safe_default_protocol_versions();
    let builder = builder.map_err(|cause| Error::other(format!("cannot set up TLS: {cause}")))?;
    let config = builder.dangerous().with_custom_certificate_verifier(Arc::new(verifier)).with_no_client_auth();
    Ok(MakeRustlsConnect::new(config))
}

#[derive(Debug)]
struct Verifier {
    mode: Mode,
    roots: RootCertStore,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if self.mode >= Mode::VerifyCa {
            let parsed = ParsedCertificate::try_from(certificate)?;
            verify_server_cert_signed_by_trust_anchor(&parsed, &self.roots, intermediates, now, self.algorithms.all)?;
            if self.mode == Mode::VerifyFull {
                verify_server_name(&parsed, name)?;
            }
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
