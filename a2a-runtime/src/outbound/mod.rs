//! Floor 5: what all our outgoing HTTP has in common.
#![cfg_attr(
    not(all(feature = "client", feature = "llm", feature = "jwt")),
    allow(dead_code)
)]

#[cfg(any(feature = "client", feature = "llm"))]
mod streams;

use std::net::IpAddr;
use std::time::Duration;

use bytes::Bytes;
use reqwest::{ClientBuilder, Response, Url};
use tokio::time::timeout;

#[cfg(feature = "client")]
pub(crate) use self::streams::LONGEST_RETRY_AFTER;
#[cfg(any(feature = "client", feature = "llm"))]
pub(crate) use self::streams::{backoff, events, is_event_stream, retry_after};
use crate::error::{BoxError, Error, FailureKind};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// Redirects are never followed, because they would take credentials along.
pub(crate) fn builder() -> ClientBuilder {
    reqwest::Client::builder()
        .redirect(reqwest::redirect::Policy::none())
        // Another crate can turn this on, and a small reply could then swell a thousandfold.
        .no_gzip()
        .connect_timeout(CONNECT_TIMEOUT)
        .user_agent(concat!("a2a-runtime/", env!("CARGO_PKG_VERSION")))
}

/// A client for calls to this address.
pub(crate) fn client(target: &Url) -> Result<reqwest::Client, Error> {
    let builder = || {
        // A proxy from the environment could not reach this machine.
        if is_loopback(target) {
            builder().no_proxy()
        } else {
            builder()
        }
    };
    let mut client = builder().build();
    // reqwest fails where no CA certificates are installed, as in a slim container. Plain HTTP
    // needs them only for a proxy or a redirect, which then fail for want of trust.
    if client.is_err() && target.scheme() == "http" {
        client = builder().tls_certs_only([]).build();
    }
    client.map_err(|error| Error::caused(FailureKind::Io, "cannot set up the HTTP client", error))
}

/// Reads the address that a setting gives.
pub(crate) fn parse_url(setting: &str, text: &str) -> Result<Url, Error> {
    let text = text.trim();
    if let Ok(url) = Url::parse(text)
        && matches!(url.scheme(), "http" | "https")
        && url.username().is_empty()
        && url.password().is_none()
    {
        return Ok(url);
    }
    // The error ends up in logs, where a password must not.
    let shown = if text.contains('@') {
        "an address with a password"
    } else {
        text
    };
    let allowed = "a URL is like \"https://example.com/path\", with no password";
    Err(Error::setting(setting, shown, allowed))
}

pub(crate) fn literal_address(url: &Url) -> Option<IpAddr> {
    url.host_str()?.trim_matches(['[', ']']).parse().ok()
}

pub(crate) fn is_loopback(url: &Url) -> bool {
    url.host_str() == Some("localhost")
        || literal_address(url).is_some_and(|address| address.is_loopback())
}

/// An answer that is over its limit.
#[derive(Debug)]
pub(crate) struct TooLarge(pub(crate) usize);

impl std::fmt::Display for TooLarge {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "the answer is over the limit of {} bytes", self.0)
    }
}

impl std::error::Error for TooLarge {}

/// The next piece of a body, unless the other side is silent for `idle`.
async fn next_chunk(response: &mut Response, idle: Duration) -> Result<Option<Bytes>, BoxError> {
    let chunk = timeout(idle, response.chunk())
        .await
        .map_err(|_| format!("no data came for {idle:?}"))?;
    Ok(chunk.map_err(reqwest::Error::without_url)?)
}

pub(crate) async fn read_body(
    mut response: Response,
    limit: usize,
    idle: Duration,
) -> Result<Vec<u8>, BoxError> {
    let mut body = Vec::new();
    while let Some(chunk) = next_chunk(&mut response, idle).await? {
        if body.len() + chunk.len() > limit {
            return Err(TooLarge(limit).into());
        }
        body.extend_from_slice(&chunk);
    }
    Ok(body)
}
