//! Reading a PostgreSQL URL, with the meanings that libpq gives its options.

use std::net::IpAddr;
use std::time::Duration;

use percent_encoding::percent_decode_str;
use tokio_postgres::Config;
use tokio_postgres::config::{Host, SslMode, SslNegotiation, TargetSessionAttrs};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::tls::{TlsSettings, Trust};
use crate::error::BoxError;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);

/// Where the database is, and how to connect to it.
#[derive(Clone)]
pub(super) struct Target {
    pub(super) config: Config,
    pub(super) tls: MakeRustlsConnect,
    /// Whether it is verified only because the URL does not say otherwise.
    pub(super) is_verified_by_default: bool,
}

impl Target {
    /// Reads what follows `postgres://`.
    pub(super) fn parse(address: &str) -> Result<Self, BoxError> {
        let (base, query) = split_query(address);
        let mut options = Options::default();
        for pair in query.split('&').filter(|pair| !pair.is_empty()) {
            options.read(pair)?;
        }
        let url = format!("postgres://{base}?{}", options.for_driver.join("&"));
        let mut config: Config = url.parse()?;

        // After a failover an address may lead to a standby, and a connection would stay there.
        config.target_session_attrs(TargetSessionAttrs::ReadWrite);
        if config.get_connect_timeout().is_none() {
            config.connect_timeout(CONNECT_TIMEOUT);
        }
        // The driver starts no TLS without a name.
        if config.get_hosts().is_empty() {
            for address in config.get_hostaddrs().to_vec() {
                config.host(address.to_string());
            }
        }

        let is_verified_by_default = options.mode.is_none() && !is_local(&config);
        let (mode, trust) = options.security(&config)?;
        config.ssl_mode(mode);
        let tls = TlsSettings {
            trust,
            certificate_file: options.certificate_file,
            key_file: options.key_file,
            is_direct: config.get_ssl_negotiation() == SslNegotiation::Direct,
        };
        Ok(Self {
            config,
            tls: tls.connector()?,
            is_verified_by_default,
        })
    }

    /// Time enough to pass over each host that does not answer, and then to sign in.
    pub(super) fn connect_limit(&self) -> Duration {
        let each = self.config.get_connect_timeout();
        let hosts = self.config.get_hosts().len() as u32;
        each.unwrap_or(&CONNECT_TIMEOUT).saturating_mul(hosts + 1)
    }

    /// Names the database without its password.
    pub(super) fn describe(&self) -> String {
        let config = &self.config;
        let host = match config.get_hosts().first() {
            Some(Host::Tcp(name)) => name,
            _ => "localhost",
        };
        let port = config.get_ports().first().unwrap_or(&5432);
        let name = config.get_dbname().or(config.get_user());
        format!("{host}:{port}/{}", name.unwrap_or_default())
    }
}

/// A password may hold a `?`, so the query is looked for only after the credentials.
fn split_query(address: &str) -> (&str, &str) {
    let host = address.find('@').unwrap_or(0);
    match address[host..].find('?') {
        Some(mark) => (&address[..host + mark], &address[host + mark + 1..]),
        None => (address, ""),
    }
}

/// A URL's options. tokio-postgres knows only some of libpq's, so the others are read here.
#[derive(Default)]
struct Options {
    mode: Option<String>,
    root_file: Option<String>,
    certificate_file: Option<String>,
    key_file: Option<String>,
    for_driver: Vec<String>,
}

impl Options {
    fn read(&mut self, pair: &str) -> Result<(), BoxError> {
        const NEEDS_PRIMARY: &str = "the store has to write, so leave out target_session_attrs";
        const NO_GSS: &str = "GSSAPI is not supported; leave out gssencmode, and use sslmode";
        const NO_PASSWORD: &str =
            "sslpassword is not supported; decrypt the key with `openssl pkey`, and leave it out";

        let (key, encoded) = pair.split_once('=').unwrap_or((pair, ""));
        let value = percent_decode_str(encoded).decode_utf8_lossy();
        let given = (!value.is_empty()).then(|| value.to_string());
        match (key, &*value) {
            ("sslmode", mode) => self.mode = Some(mode.to_ascii_lowercase()),
            ("ssl", "true") => self.mode = Some("require".into()),
            ("sslrootcert", _) => self.root_file = given,
            ("sslcert", _) => self.certificate_file = given,
            ("sslkey", _) => self.key_file = given,
            ("keepalives_count", _) => {
                let renamed = format!("keepalives_retries={encoded}");
                self.for_driver.push(renamed);
            }
            // These ask for what holds anyway, or change nothing that the store could notice.
            ("target_session_attrs", "any" | "primary" | "read-write")
            | ("gssencmode", "disable" | "prefer")
            | ("ssl_min_protocol_version", "TLSv1" | "TLSv1.1" | "TLSv1.2")
            | ("sslsni", "1")
            | ("client_encoding" | "fallback_application_name" | "sslcompression", _) => {}
            ("target_session_attrs", _) => return Err(NEEDS_PRIMARY.into()),
            ("gssencmode", _) => return Err(NO_GSS.into()),
            ("sslpassword", _) => return Err(NO_PASSWORD.into()),
            _ => self.for_driver.push(pair.to_owned()),
        }
        Ok(())
    }

    /// Whether to encrypt, and whose certificate to take.
    fn security(&self, config: &Config) -> Result<(SslMode, Trust), BoxError> {
        const MODES: &str =
            "sslmode is one of disable, allow, prefer, require, verify-ca and verify-full";

        let mode = match &self.mode {
            Some(mode) => mode,
            None if is_local(config) && self.root_file.is_none() => "prefer",
            None => "verify-full",
        };
        let security = match (mode, self.root_file.as_deref()) {
            ("disable", _) => (SslMode::Disable, Trust::Anyone),
            ("allow" | "prefer", None) => (SslMode::Prefer, Trust::Anyone),
            ("require", None) => (SslMode::Require, Trust::Anyone),
            ("allow" | "prefer" | "require" | "verify-ca" | "verify-full", roots) => {
                let trust = match roots {
                    None | Some("system") => Trust::System,
                    Some(file) => Trust::File {
                        path: file.into(),
                        checks_name: mode == "verify-full",
                    },
                };
                (SslMode::Require, trust)
            }
            _ => return Err(MODES.into()),
        };
        // PostgreSQL offers no TLS on a Unix socket, so libpq ignores the mode there.
        let is_tcp = |host: &Host| matches!(host, Host::Tcp(_));
        if !config.get_hosts().iter().any(is_tcp) && config.get_hostaddrs().is_empty() {
            return Ok((SslMode::Disable, Trust::Anyone));
        }
        Ok(security)
    }
}

/// Whether every host is loopback or a Unix socket.
fn is_local(config: &Config) -> bool {
    let is_local_host = |host: &Host| match host {
        Host::Tcp(name) => match name.parse::<IpAddr>() {
            Ok(address) => address.is_loopback(),
            Err(_) => name.eq_ignore_ascii_case("localhost"),
        },
        #[cfg(unix)]
        Host::Unix(_) => true,
    };
    config.get_hosts().iter().all(is_local_host)
        && config.get_hostaddrs().iter().all(IpAddr::is_loopback)
}
