//! A client's settings, and connecting with them.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use reqwest::Url;
use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue};
use serde::Serialize;

use super::card::CardReader;
use super::error::ClientError;
use super::http::HttpTransport;
use super::transport::{CallHeaders, Transport};
use super::{Client, Connection, card, discovery};
use crate::outbound;
use crate::protocol::card::AgentCard;
use crate::protocol::operation::Version;
#[cfg(feature = "signing")]
use crate::signing::verify::VerifyingKey;

pub(super) const VERSION_HEADER: &str = "a2a-version";

/// The settings of a [`Client`].
#[derive(Clone)]
#[must_use = "nothing happens until `connect` or `with_card`"]
pub struct ClientBuilder {
    headers: Vec<(String, String)>,
    allowed_origins: Vec<String>,
    max_bytes: usize,
    idle_timeout: Duration,
    card_reader: CardReader,
}

impl Client {
    /// Connects to the agent at a base URL, or at the URL of its card.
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
            card_reader: CardReader::default(),
        }
    }
}

impl ClientBuilder {
    /// Sends this bearer token.
    pub fn bearer(self, token: impl AsRef<str>) -> Self {
        self.header(AUTHORIZATION.as_str(), bearer(token.as_ref()))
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

    /// Refuses a card, the extended one too, unless one of these keys has signed it as it is. The
    /// client then goes by the signed fields alone.
    #[cfg(feature = "signing")]
    pub fn verify_card(mut self, keys: impl IntoIterator<Item = VerifyingKey>) -> Self {
        self.card_reader.keys.get_or_insert_default().extend(keys);
        self
    }

    /// Fetches the card, and picks an interface: 1.0 before 0.3, and JSON-RPC before REST.
    ///
    /// # Errors
    ///
    /// If a setting is wrong, the card cannot be fetched, read or verified, it has no interface
    /// that this client speaks, or it would send credentials to an origin that is not allowed.
    pub async fn connect(self, url: impl AsRef<str>) -> Result<Client, ClientError> {
        let url = parse_url("the agent's URL", url.as_ref())?;
        let credentials = self.credentials(&url)?;
        let (card_url, card) =
            discovery::fetch_card(&http_client(&url)?, &url, &credentials).await?;
        self.client(self.card_reader.read(card)?, &card_url, &url)
    }

    /// A client for a card that you already have, with no request: an [`AgentCard`], or a
    /// `serde_json::Value` of either generation. Credentials go to the URL that it names.
    ///
    /// # Errors
    ///
    /// If a setting or the card is wrong, or the card has no interface that this client speaks.
    pub fn with_card(self, card: impl Serialize) -> Result<Client, ClientError> {
        let written = serde_json::to_value(card).map_err(card::invalid)?;
        let card = self.card_reader.read(written)?;
        let (_, interface) = card::choose_interface(&card)?;
        let url = parse_url("the `url` on the card", &interface.url)?;
        self.client(card, &url, &url)
    }

    /// `named` is the address that the user gave, and so trusts with credentials.
    pub(super) fn client(
        &self,
        card: AgentCard,
        card_url: &Url,
        named: &Url,
    ) -> Result<Client, ClientError> {
        let (dialect, interface) = card::choose_interface(&card)?;
        let url = card_url
            .join(&interface.url)
            .map_err(|error| card::invalid(format!("`url`: {error}")))?;
        let url = outbound::parse_url("`url`", url.as_str()).map_err(card::invalid)?;
        let credentials = self.credentials(named)?;
        let may_see_credentials = credentials.may_go_to(&url);
        // A call without its credentials would be refused, or run as somebody else.
        if !may_see_credentials && !self.headers.is_empty() {
            return Err(foreign_origin(&url));
        }
        let tenant = match dialect.version {
            Version::Current => interface.tenant.clone(),
            Version::Legacy => None,
        };
        let transport = HttpTransport {
            http: http_client(&url)?,
            headers: credentials.headers_for(&url),
            may_see_credentials,
            url,
            dialect,
            tenant,
            max_bytes: self.max_bytes,
            idle_timeout: self.idle_timeout,
        };
        Ok(self.over(card, transport))
    }

    pub(crate) fn over(&self, card: AgentCard, transport: impl Transport + 'static) -> Client {
        let connection = Connection {
            card,
            card_reader: self.card_reader.clone(),
            transport: Box::new(transport),
            max_bytes: self.max_bytes,
        };
        Client {
            connection: Arc::new(connection),
            headers: CallHeaders::default(),
        }
    }

    fn credentials(&self, url: &Url) -> Result<Credentials, ClientError> {
        let mut origins = vec![url.clone()];
        for origin in &self.allowed_origins {
            origins.push(parse_url("`allow_origin`", origin)?);
        }
        let headers = self.header_map()?;
        Ok(Credentials { headers, origins })
    }

    pub(crate) fn header_map(&self) -> Result<HeaderMap, ClientError> {
        let mut headers = HeaderMap::new();
        for (name, value) in &self.headers {
            let (name, value) = secret_header(name, value)?;
            headers.append(name, value);
        }
        Ok(headers)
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

    pub(super) fn headers_for(&self, url: &Url) -> HeaderMap {
        if self.may_go_to(url) {
            self.headers.clone()
        } else {
            HeaderMap::new()
        }
    }
}

pub(super) fn foreign_origin(url: &Url) -> ClientError {
    let other = url.origin().ascii_serialization();
    ClientError::Invalid(format!(
        "the card points to another origin, {other}; \
         to send credentials there, add `.allow_origin(\"{other}\")`"
    ))
}

fn http_client(url: &Url) -> Result<reqwest::Client, ClientError> {
    outbound::client(url).map_err(|error| ClientError::Invalid(format!("{error:#}")))
}

fn parse_url(setting: &str, text: &str) -> Result<Url, ClientError> {
    outbound::parse_url(setting, text).map_err(ClientError::invalid)
}

pub(super) fn bearer(token: &str) -> String {
    format!("Bearer {}", token.trim())
}

pub(super) fn secret_header(
    name: &str,
    value: &str,
) -> Result<(HeaderName, HeaderValue), ClientError> {
    let invalid = || {
        let fault = "has a character that is not allowed";
        ClientError::Invalid(format!("the header {name:?} or its value {fault}"))
    };
    let name = HeaderName::try_from(name).map_err(|_| invalid())?;
    let mut value = HeaderValue::try_from(value).map_err(|_| invalid())?;
    value.set_sensitive(true);
    Ok((name, value))
}
