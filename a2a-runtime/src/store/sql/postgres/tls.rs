//! A PostgreSQL URL's TLS settings, with the meanings that libpq gives them.

use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{self, WebPkiSupportedAlgorithms};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};
use tokio_postgres::Config;
use tokio_postgres::config::SslMode;
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::error::BoxError;

/// Reads what follows `postgres://`. tokio-postgres knows neither `verify-full` nor `sslrootcert`,
/// so the TLS settings are taken out of the URL before it sees the rest.
pub(super) fn configure(address: &str) -> Result<(Config, MakeRustlsConnect), BoxError> {
    const MODES: &str = "sslmode is one of disable, prefer, require, verify-ca and verify-full";

    let (base, query) = split_query(address);
    let mut mode = String::from("prefer");
    let mut root_file = None;
    let mut others = Vec::new();
    for pair in query.split('&').filter(|pair| !pair.is_empty()) {
        match form_urlencoded::parse(pair.as_bytes()).next() {
            Some((key, value)) if key == "sslmode" => mode = value.to_ascii_lowercase(),
            Some((key, value)) if key == "sslrootcert" => root_file = Some(value.into_owned()),
            _ => others.push(pair),
        }
    }
    let mut config: Config = format!("postgres://{base}?{}", others.join("&")).parse()?;
    let verify = mode.starts_with("verify-") || root_file.is_some();
    config.ssl_mode(match &*mode {
        "disable" => SslMode::Disable,
        "allow" | "prefer" if !verify => SslMode::Prefer,
        "allow" | "prefer" | "require" | "verify-ca" | "verify-full" => SslMode::Require,
        _ => return Err(MODES.into()),
    });
    Ok((config, connector(verify, root_file.as_deref())?))
}

/// A password may hold a `?`, so the query is looked for only after the credentials.
fn split_query(address: &str) -> (&str, &str) {
    let host = address.find('@').unwrap_or(0);
    match address[host..].find('?') {
        Some(mark) => (&address[..host + mark], &address[host + mark + 1..]),
        None => (address, ""),
    }
}

fn connector(verify: bool, root_file: Option<&str>) -> Result<MakeRustlsConnect, BoxError> {
    let provider = Arc::new(crypto::aws_lc_rs::default_provider());
    let algorithms = provider.signature_verification_algorithms;
    let builder =
        ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
    let builder = if verify {
        builder.with_root_certificates(roots(root_file)?)
    } else {
        let verifier = Arc::new(AnyCertificate(algorithms));
        builder
            .dangerous()
            .with_custom_certificate_verifier(verifier)
    };
    Ok(MakeRustlsConnect::new(builder.with_no_client_auth()))
}

fn roots(file: Option<&str>) -> Result<RootCertStore, BoxError> {
    let certificates = match file {
        None | Some("system") => rustls_native_certs::load_native_certs().certs,
        Some(file) => CertificateDer::pem_file_iter(file)
            .and_then(Iterator::collect)
            .map_err(|error| format!("cannot read sslrootcert {file:?}: {error}"))?,
    };
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(certificates);
    Ok(roots)
}

/// `prefer` and `require` encrypt without checking who answers.
#[derive(Debug)]
struct AnyCertificate(WebPkiSupportedAlgorithms);

impl ServerCertVerifier for AnyCertificate {
    fn verify_server_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls12_signature(message, certificate, signature, &self.0)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls13_signature(message, certificate, signature, &self.0)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_schemes()
    }
}
