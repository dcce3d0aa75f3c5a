//! Checking a webhook's address and credentials, and posting to it.

use std::time::Duration;

use reqwest::Url;
use reqwest::header::{AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use tokio::time::timeout;

use super::guard::{AddressGuard, NOT_PUBLIC};
use crate::error::{BoxError, Error, FailureKind};
use crate::limits::MAX_KEY_BYTES;
use crate::outbound;
use crate::protocol::error::ProtocolError;
use crate::protocol::media;
use crate::protocol::request::PushConfig;
use crate::store::Webhook;

const POST_TIMEOUT: Duration = Duration::from_secs(10);
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(2);
const LONGEST_FIELD: usize = 8192;
const LONGEST_RESPONSE: usize = 16 << 10;

pub(super) struct ReceiverClient {
    guard: AddressGuard,
    http: reqwest::Client,
}

impl ReceiverClient {
    pub(super) fn new(guard: AddressGuard) -> Result<Self, Error> {
        // A proxy would resolve names itself, out of the guard's sight.
        let http = outbound::builder()
            .no_proxy()
            .dns_resolver(guard.clone())
            .timeout(POST_TIMEOUT)
            .build()
            .map_err(|error| Error::caused(FailureKind::Io, "cannot set up `push`", error))?;
        Ok(Self { guard, http })
    }

    /// Tells the caller now of what would make every post fail.
    pub(super) async fn check(&self, config: &PushConfig) -> Result<(), ProtocolError> {
        if config
            .id
            .as_ref()
            .is_some_and(|id| id.len() > MAX_KEY_BYTES)
        {
            let fault = format!("is over the limit of {MAX_KEY_BYTES} bytes");
            return Err(ProtocolError::field("id", fault));
        }
        let url = self.url(config)?;
        headers(config)?;
        // A name that does not resolve now is checked when it does.
        if let Some(name) = url.domain()
            && let Ok(Ok(None)) = timeout(LOOKUP_TIMEOUT, self.guard.look_up(name)).await
        {
            return Err(ProtocolError::field("url", NOT_PUBLIC));
        }
        Ok(())
    }

    pub(super) async fn post(&self, webhook: &Webhook, body: Vec<u8>) -> Result<(), BoxError> {
        let media_type = if webhook.legacy {
            media::JSON
        } else {
            media::A2A_JSON
        };
        let request = self
            .http
            .post(self.url(&webhook.config)?)
            .headers(headers(&webhook.config)?)
            .header(CONTENT_TYPE, media_type)
            .body(body);
        // The error is logged, and the address may itself be a secret.
        let response = request.send().await.map_err(reqwest::Error::without_url)?;
        let status = response.status();
        // A connection can be used again only once its response has been read.
        let _ = outbound::read_body(response, LONGEST_RESPONSE, POST_TIMEOUT).await;
        if !status.is_success() {
            return Err(format!("the receiver answered {status}").into());
        }
        Ok(())
    }

    fn url(&self, config: &PushConfig) -> Result<Url, ProtocolError> {
        const FAULT: &str = "must be an http or https URL with no password, of at most 8192 bytes";
        let url = match outbound::parse_url("url", &config.url) {
            Ok(url) if config.url.len() <= LONGEST_FIELD => url,
            _ => return Err(ProtocolError::field("url", FAULT)),
        };
        if self.guard.refuses_literal(&url) {
            return Err(ProtocolError::field("url", NOT_PUBLIC));
        }
        Ok(url)
    }
}

fn headers(config: &PushConfig) -> Result<HeaderMap, ProtocolError> {
    let mut headers = HeaderMap::new();
    if let Some(token) = &config.token {
        let token = secret_header("token", token)?;
        // The Python and JS SDKs look for the first name, and the Go SDK for the second.
        headers.insert("x-a2a-notification-token", token.clone());
        headers.insert("a2a-notification-token", token);
    }
    if let Some(authentication) = &config.authentication {
        let scheme = &authentication.scheme;
        // A scheme has the syntax of a header's name.
        if HeaderName::try_from(scheme).is_err() {
            let fault = "must be one word, such as Bearer";
            return Err(ProtocolError::field("authentication.scheme", fault));
        }
        if let Some(credentials) = &authentication.credentials {
            let value = format!("{scheme} {credentials}");
            headers.insert(
                AUTHORIZATION,
                secret_header("authentication.credentials", &value)?,
            );
        }
    }
    Ok(headers)
}

fn secret_header(field: &str, text: &str) -> Result<HeaderValue, ProtocolError> {
    const FAULT: &str = "must fit in a header: no line break, at most 8192 bytes";
    match HeaderValue::try_from(text) {
        Ok(mut value) if text.len() <= LONGEST_FIELD => {
            value.set_sensitive(true);
            Ok(value)
        }
        _ => Err(ProtocolError::field(field, FAULT)),
    }
}
