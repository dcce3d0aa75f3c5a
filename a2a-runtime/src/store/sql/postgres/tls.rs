//! TLS to PostgreSQL, with the certificates that databases really have.

use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{self, CryptoProvider, WebPkiSupportedAlgorithms};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, OtherError, RootCertStore,
    SignatureScheme,
};
use tokio_postgres_rustls::MakeRustlsConnect;
use x509_cert::der::oid::db::rfc4519::COMMON_NAME;
use x509_cert::der::{Decode, Encode};
use x509_cert::ext::pkix::SubjectAltName;
use x509_cert::{Certificate, TbsCertificate, Version};

use crate::error::BoxError;

/// Whose certificate to take.
pub(super) enum Trust {
    Anyone,
    /// Anyone can get a certificate from the system's authorities, so the name is always checked.
    System,
    File {
        path: String,
        checks_name: bool,
    },
}

pub(super) struct TlsSettings {
    pub(super) trust: Trust,
    pub(super) certificate_file: Option<String>,
    pub(super) key_file: Option<String>,
    /// Whether TLS starts with the first byte, for `sslnegotiation=direct`.
    pub(super) is_direct: bool,
}

impl TlsSettings {
    pub(super) fn connector(&self) -> Result<MakeRustlsConnect, BoxError> {
        let provider = Arc::new(crypto::aws_lc_rs::default_provider());
        let verifier = Verifier {
            roots: Roots::load(&self.trust)?,
            algorithms: provider.signature_verification_algorithms,
        };
        let builder = ClientConfig::builder_with_provider(provider.clone())
            .with_safe_default_protocol_versions()?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier));
        let mut config = match (&self.certificate_file, &self.key_file) {
            (None, None) => builder.with_no_client_auth(),
            (Some(certificate), Some(key)) => {
                let identity = SingleCertAndKey::from(identity(certificate, key, &provider)?);
                builder.with_client_cert_resolver(Arc::new(identity))
            }
            _ => return Err("a client certificate needs both sslcert and sslkey".into()),
        };
        if self.is_direct {
            config.alpn_protocols = vec![b"postgresql".to_vec()];
        }
        Ok(MakeRustlsConnect::new(config))
    }
}

fn read_certificates(option: &str, path: &str) -> Result<Vec<CertificateDer<'static>>, String> {
    let certificates: Vec<_> = CertificateDer::pem_file_iter(path)
        .and_then(Iterator::collect)
        .map_err(|error| format!("cannot read {option} {path:?}: {error}"))?;
    if certificates.is_empty() {
        return Err(format!("{option} {path:?} has no certificate in PEM form"));
    }
    Ok(certificates)
}

/// rustls's own way to load these refuses X.509 version 1, which the server may well take.
fn identity(
    certificate_file: &str,
    key_file: &str,
    provider: &CryptoProvider,
) -> Result<CertifiedKey, BoxError> {
    const FORM: &str = "it has to be PEM with no password, as `openssl pkey` writes it";

    let chain = read_certificates("sslcert", certificate_file)?;
    let key = PrivateKeyDer::from_pem_file(key_file)
        .map_err(|error| format!("cannot read sslkey {key_file:?}: {error}; {FORM}"))?;
    let key = provider.key_provider.load_private_key(key)?;
    if let Some(public) = key.public_key()
        && public.as_ref() != public_key(&chain[0])?
    {
        return Err("sslkey is not the key of sslcert".into());
    }
    Ok(CertifiedKey::new(chain, key))
}

/// Unlike rustls's parser, this reads X.509 version 1. OpenSSL 3.0 makes that from the recipe in
/// PostgreSQL's manual.
fn parse(certificate: &CertificateDer<'_>) -> Result<TbsCertificate, rustls::Error> {
    let parsed = Certificate::from_der(certificate).map_err(|_| CertificateError::BadEncoding)?;
    Ok(parsed.tbs_certificate)
}

fn public_key(certificate: &CertificateDer<'_>) -> Result<Vec<u8>, rustls::Error> {
    let encoded = parse(certificate)?.subject_public_key_info.to_der();
    Ok(encoded.map_err(|_| CertificateError::BadEncoding)?)
}

fn is_version_1(certificate: &CertificateDer<'_>) -> bool {
    parse(certificate).is_ok_and(|parsed| parsed.version == Version::V1)
}

fn refusal(reason: String) -> rustls::Error {
    rustls::Error::Other(OtherError(BoxError::from(reason).into()))
}

#[derive(Debug)]
struct Roots {
    authorities: RootCertStore,
    /// The certificates of `sslrootcert`. A self-signed server shows one of these itself.
    listed: Vec<CertificateDer<'static>>,
    checks_name: bool,
}

impl Roots {
    fn load(trust: &Trust) -> Result<Option<Self>, BoxError> {
        let mut roots = Self {
            authorities: RootCertStore::empty(),
            listed: Vec::new(),
            checks_name: true,
        };
        let certificates = match trust {
            Trust::Anyone => return Ok(None),
            Trust::System => rustls_native_certs::load_native_certs().certs,
            Trust::File { path, checks_name } => {
                roots.checks_name = *checks_name;
                roots.listed = read_certificates("sslrootcert", path)?;
                roots.listed.clone()
            }
        };
        roots.authorities.add_parsable_certificates(certificates);
        Ok(Some(roots))
    }

    /// A certificate that the user has listed needs no authority.
    fn check_listed(
        &self,
        certificate: &CertificateDer<'_>,
        name: &ServerName<'_>,
        now: UnixTime,
    ) -> Result<(), rustls::Error> {
        let parsed = parse(certificate)?;
        if now.as_secs() < parsed.validity.not_before.to_unix_duration().as_secs() {
            return Err(CertificateError::NotValidYet.into());
        }
        if now.as_secs() > parsed.validity.not_after.to_unix_duration().as_secs() {
            return Err(CertificateError::Expired.into());
        }
        // As in libpq, the common name counts if there is no other.
        let has_other_names = !matches!(parsed.get::<SubjectAltName>(), Ok(None));
        if has_other_names {
            return self.check_name(&ParsedCertificate::try_from(certificate)?, name);
        }
        if self.checks_name && !has_common_name(&parsed, &name.to_str()) {
            return Err(wrong_name(CertificateError::NotValidForName.into()));
        }
        Ok(())
    }

    fn check_name(
        &self,
        certificate: &ParsedCertificate<'_>,
        name: &ServerName<'_>,
    ) -> Result<(), rustls::Error> {
        if self.checks_name {
            verify_server_name(certificate, name).map_err(wrong_name)?;
        }
        Ok(())
    }
}

fn has_common_name(certificate: &TbsCertificate, host: &str) -> bool {
    let mut attributes = certificate.subject.0.iter().flat_map(|set| set.0.iter());
    let common_name = attributes.find(|attribute| attribute.oid == COMMON_NAME);
    common_name.is_some_and(|name| name.value.value().eq_ignore_ascii_case(host.as_bytes()))
}

fn wrong_name(error: rustls::Error) -> rustls::Error {
    refusal(format!(
        "{error}; put the host in its subjectAltName, or use sslmode=verify-ca with sslrootcert"
    ))
}

fn untrusted(error: rustls::Error) -> rustls::Error {
    refusal(format!(
        "{error}; sslrootcert names the file with the server's authority, or with its own \
         certificate"
    ))
}

#[derive(Debug)]
struct Verifier {
    /// With none, the connection is encrypted without checking who answers.
    roots: Option<Roots>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        const VERSION_1: &str = "the server's certificate is of X.509 version 1; issue it with a \
                                 subjectAltName, or give that very certificate as sslrootcert";

        let Some(roots) = &self.roots else {
            return Ok(ServerCertVerified::assertion());
        };
        if roots.listed.contains(certificate) {
            roots.check_listed(certificate, name, now)?;
        } else if is_version_1(certificate) {
            return Err(refusal(VERSION_1.into()));
        } else {
            let parsed = ParsedCertificate::try_from(certificate)?;
            verify_server_cert_signed_by_trust_anchor(
                &parsed,
                &roots.authorities,
                intermediates,
                now,
                self.algorithms.all,
            )
            .map_err(untrusted)?;
            roots.check_name(&parsed, name)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        const VERSION_1: &str = "the server's certificate is of X.509 version 1; issue it with a \
                                 subjectAltName, or let the server use TLS 1.3";

        if is_version_1(certificate) {
            return Err(refusal(VERSION_1.into()));
        }
        crypto::verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        let algorithms = &self.algorithms;
        if is_version_1(certificate) {
            let key = public_key(certificate)?.into();
            return crypto::verify_tls13_signature_with_raw_key(
                message, &key, signature, algorithms,
            );
        }
        crypto::verify_tls13_signature(message, certificate, signature, algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
