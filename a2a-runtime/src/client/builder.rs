//! A client's settings, and connecting with them.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use reqwest::Url;
use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue};

use super::card;
use super::error::ClientError;
use super::http::HttpTransport;
use super::transport::CallHeaders;
use super::{Client, Connection};
use crate::outbound;
use crate::protocol::card::AgentCard;
use crate::protocol::operation::Version;

pub(super) const VERSION_HEADER: &str = "a2a-version";

/// The settings of a [`Client`].
#[derive(Clone)]
#[must_use = "nothing happens until `connect`"]
pub struct ClientBuilder {
    headers: Vec<(String, String)>,
    allowed_origins: Vec<String>,
    max_bytes: usize,
    idle_timeout: Duration,
}

impl Client {
    /// Connects to the agent at a base URL, or at the URL of its card, which ends in `.json`.
    ///
    /// # Errors
    ///
    /// As [`ClientBuilder::connect`].
    pub async fn connect(url: impl AsRef<str>) -> Result<Self, ClientError> {
        Self::builder().connect(url).await
    }

    /// For a client with credentials or other limits.
    pub fn builder() -> ClientBuilder {
        ClientBuilder {
            headers: Vec::new(),
            allowed_origins: Vec::new(),
            max_bytes: 64 << 20,
            idle_timeout: Duration::from_secs(300),
        }
    }
}

impl ClientBuilder {
    /// Sends this bearer token.
    pub fn bearer(self, token: impl AsRef<str>) -> Self {
        let value = format!("Bearer {}", token.as_ref().trim());
        self.header(AUTHORIZATION.as_str(), value)
    }

    /// Sends this header. Like a token, it goes only to the origin that you connect to.
    pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    /// Lets credentials also go to this origin, if the card or a redirect points there.
    pub fn allow_origin(mut self, origin: impl Into<String>) -> Self {
        self.allowed_origins.push(origin.into());
        self
    }

    /// The size of an answer or an event, and of all output of a stream: 64 MiB.
    pub fn max_bytes(mut self, max_bytes: usize) -> Self {
        self.max_bytes = max_bytes;
        self
    }

    /// How long the agent may be silent: 5 minutes. A silent stream is opened again.
    pub fn idle_timeout(mut self, idle_timeout: Duration) -> Self {
        self.idle_timeout = idle_timeout;
        self
    }

    /// Fetches the card, and picks its JSON-RPC interface: 1.0 where there is one, else 0.3.
    ///
    /// # Errors
    ///
    /// If a setting is wrong, the card cannot be fetched or read, it has no interface that this
    /// client speaks, or it would send credentials to an origin that is not allowed.
    pub async fn connect(self, url: impl AsRef<str>) -> Result<Client, ClientError> {
        let url = parse_url("the agent's URL", url.as_ref())?;
        let credentials = self.credentials(&url)?;
        let http = outbound::client(&url).map_err(ClientError::invalid)?;
        let (card_url, card) = card::fetch(&http, &url, &credentials).await?;
        self.client(http, card, &card_url, &credentials)
    }

    fn client(
        &self,
        http: reqwest::Client,
        card: AgentCard,
        card_url: &Url,
        credentials: &Credentials,
    ) -> Result<Client, ClientError> {
        let (version, interface) = card::choose_interface(&card)?;
        let url = card_url
            .join(&interface.url)
            .map_err(ClientError::bad_response)?;
        let url = outbound::parse_url("the URL on its card", url.as_str())
            .map_err(ClientError::bad_response)?;
        let mut headers = credentials.required_for(&url)?;
        headers.insert(VERSION_HEADER, HeaderValue::from_static(version.as_str()));
        let tenant = match version {
            Version::Current => interface.tenant.clone(),
            Version::Legacy => None,
        };
        let transport = HttpTransport {
            http,
            url,
            version,
            tenant,
            headers,
            max_bytes: self.max_bytes,
            idle_timeout: self.idle_timeout,
        };
        let connection = Connection {
            card,
            version,
            transport: Box::new(transport),
            max_bytes: self.max_bytes,
        };
        Ok(Client {
            connection: Arc::new(connection),
            headers: CallHeaders::default(),
        })
    }

    fn credentials(&self, url: &Url) -> Result<Credentials, ClientError> {
        let mut origins = vec![url.clone()];
        for origin in &self.allowed_origins {
            origins.push(parse_url("`allow_origin`", origin)?);
        }
        let mut headers = HeaderMap::new();
        for (name, value) in &self.headers {
            let (name, value) = secret_header(name, value)?;
            headers.append(name, value);
        }
        Ok(Credentials { headers, origins })
    }
}

impl fmt::Debug for ClientBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ClientBuilder").finish_non_exhaustive()
    }
}

/// The user's headers, and the origins that may see them.
pub(super) struct Credentials {
    headers: HeaderMap,
    origins: Vec<Url>,
}

impl Credentials {
    fn may_go_to(&self, url: &Url) -> bool {
        let origin = url.origin();
        self.origins.iter().any(|known| known.origin() == origin)
    }

    /// A card is often public, so a redirect to another origin is followed without them.
    pub(super) fn optional_for(&self, url: &Url) -> HeaderMap {
        if self.may_go_to(url) {
            self.headers.clone()
        } else {
            HeaderMap::new()
        }
    }

    /// A call without them would be refused, or run as somebody else.
    fn required_for(&self, url: &Url) -> Result<HeaderMap, ClientError> {
        if self.headers.is_empty() || self.may_go_to(url) {
            return Ok(self.headers.clone());
        }
        let other = url.origin().ascii_serialization();
        Err(ClientError::Invalid(format!(
            "the card points to another origin, {other}; \
             to send credentials there, add `.allow_origin(\"{other}\")`"
        )))
    }
}

fn parse_url(setting: &str, text: &str) -> Result<Url, ClientError> {
    outbound::parse_url(setting, text).map_err(ClientError::invalid)
}

fn secret_header(name: &str, value: &str) -> Result<(HeaderName, HeaderValue), ClientError> {
    let invalid = || {
        let fault = "has a character that is not allowed";
        ClientError::Invalid(format!("the header {name:?} or its value {fault}"))
    };
    let name = HeaderName::try_from(name).map_err(|_| invalid())?;
    let mut value = HeaderValue::try_from(value).map_err(|_| invalid())?;
    value.set_sensitive(true);
    Ok((name, value))
}
