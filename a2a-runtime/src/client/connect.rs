//! Fetching a card and choosing the interface to call.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue, LOCATION};
use reqwest::{StatusCode, Url};
use serde::Deserialize;
use serde_json::Value;

use super::error::ClientError;
use super::rpc::{Client, Link};
use crate::http::VERSION;
use crate::outbound;
use crate::protocol::card::{
    AgentCard, Interface, JSON_RPC, OLD_CARD_PATH, WELL_KNOWN_AGENT_CARD_PATH,
};
use crate::protocol::json;
use crate::protocol::request::Version;

const CARD_BYTES: usize = 4 << 20;
const CARD_TIMEOUT: Duration = Duration::from_secs(20);
const REDIRECTS: usize = 4;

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
        self.header(
            AUTHORIZATION.as_str(),
            format!("Bearer {}", token.as_ref().trim()),
        )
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
    pub fn max_bytes(self, max_bytes: usize) -> Self {
        Self { max_bytes, ..self }
    }

    /// How long the agent may be silent: 5 minutes. A silent stream is opened again.
    pub fn idle_timeout(self, idle_timeout: Duration) -> Self {
        Self {
            idle_timeout,
            ..self
        }
    }

    /// Fetches the card, and picks its JSON-RPC interface: 1.0 where there is one, else 0.3.
    pub async fn connect(self, url: impl AsRef<str>) -> Result<Client, ClientError> {
        let given =
            outbound::parse_url("the agent's URL", url.as_ref()).map_err(ClientError::invalid)?;
        let mut origins = vec![given.origin()];
        for origin in &self.allowed_origins {
            origins.push(
                outbound::parse_url("`allow_origin`", origin)
                    .map_err(ClientError::invalid)?
                    .origin(),
            );
        }
        let headers = self.header_map()?;
        let credentials = |url: &Url| origins.contains(&url.origin()).then(|| headers.clone());
        let http = outbound::client(&given).map_err(ClientError::invalid)?;
        let (card_url, card) = fetch_card(&http, &given, credentials).await?;

        let interfaces = card
            .supported_interfaces
            .iter()
            .filter(|it| it.protocol_binding.eq_ignore_ascii_case(JSON_RPC));
        let usable = interfaces.filter_map(|interface| {
            Some((Version::parse(&interface.protocol_version)?, interface))
        });
        let (version, interface) = usable
            .min_by_key(|(version, _)| *version == Version::Legacy)
            .ok_or_else(|| {
                ClientError::bad_response("its card has no JSON-RPC interface for A2A 1.0 or 0.3")
            })?;
        let url = card_url
            .join(&interface.url)
            .map_err(ClientError::bad_response)?;
        let url = outbound::parse_url("the URL on its card", url.as_str())
            .map_err(ClientError::bad_response)?;
        let mut headers = credentials(&url).or(headers.is_empty().then(HeaderMap::new)).ok_or_else(|| {
            let other = url.origin().ascii_serialization();
            ClientError::Invalid(format!("the card points to another origin, {other}; to send credentials there, add `.allow_origin(\"{other}\")`"))
        })?;
        headers.insert(VERSION, HeaderValue::from_static(version.as_str()));
        let (tenant, max_bytes, idle_timeout) =
            (interface.tenant.clone(), self.max_bytes, self.idle_timeout);
        Ok(Client {
            link: Arc::new(Link {
                http,
                url,
                version,
                tenant,
                headers,
                max_bytes,
                idle_timeout,
                card,
            }),
            traceparent: None,
        })
    }

    fn header_map(&self) -> Result<HeaderMap, ClientError> {
        let header = |(name, value): &(String, String)| {
            let pair = HeaderName::try_from(name)
                .ok()
                .zip(HeaderValue::try_from(value).ok());
            let (name, mut value) = pair.ok_or_else(|| {
                ClientError::Invalid(format!(
                    "the header {name:?} or its value has a character that is not allowed"
                ))
            })?;
            value.set_sensitive(true);
            Ok((name, value))
        };
        self.headers.iter().map(header).collect()
    }
}

impl fmt::Debug for ClientBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ClientBuilder").finish_non_exhaustive()
    }
}

async fn fetch_card(
    http: &reqwest::Client,
    given: &Url,
    credentials: impl Fn(&Url) -> Option<HeaderMap>,
) -> Result<(Url, AgentCard), ClientError> {
    let below = |path: &str| {
        let mut url = given.clone();
        url.set_path(&format!("{}{path}", given.path().trim_end_matches('/')));
        url
    };
    let is_card = given.path().ends_with(".json");
    let mut url = if is_card {
        given.clone()
    } else {
        below(WELL_KNOWN_AGENT_CARD_PATH)
    };
    let mut older = (!is_card).then(|| below(OLD_CARD_PATH));
    for _ in 0..=REDIRECTS {
        let request = http
            .get(url.clone())
            .headers(credentials(&url).unwrap_or_default())
            .header(VERSION, Version::Current.as_str());
        let response = request
            .timeout(CARD_TIMEOUT)
            .send()
            .await
            .map_err(|error| ClientError::transport(error.without_url()))?;
        let moved = response
            .headers()
            .get(LOCATION)
            .and_then(|to| url.join(to.to_str().ok()?).ok());
        url = match response.status() {
            StatusCode::OK => {
                let body =
                    outbound::read_body(response, CARD_BYTES, CARD_TIMEOUT).await.map_err(ClientError::transport)?;
                let card = json::value_in(&String::from_utf8_lossy(&body)).and_then(read_card);
                return Ok((
                    url,
                    card.map_err(|error| ClientError::bad_response(format!("its card is not valid: {error}")))?,
                ));
            }
            StatusCode::NOT_FOUND => older.take().ok_or_else(|| {
                ClientError::bad_response(format!(
                    "there is no card; the base URL is what stands before {WELL_KNOWN_AGENT_CARD_PATH}"
                ))
            })?,
            status => moved.filter(|_| status.is_redirection()).ok_or(ClientError::Status(status.as_u16()))?,
        };
    }
    Err(ClientError::bad_response("its card redirects too often"))
}

/// Reads a card of either generation.
pub(super) fn read_card(value: Value) -> Result<AgentCard, serde_json::Error> {
    let mut card = AgentCard::deserialize(&value)?;
    if card.supported_interfaces.is_empty() {
        let protocol_binding = value["preferredTransport"]
            .as_str()
            .unwrap_or(JSON_RPC)
            .into();
        let main = value["url"].as_str().map(|url| Interface {
            url: url.into(),
            protocol_binding,
            ..Interface::default()
        });
        let others = Option::<Vec<Interface>>::deserialize(&value["additionalInterfaces"])?
            .unwrap_or_default();
        let old = |interface| Interface {
            protocol_version: Version::Legacy.as_str().into(),
            ..interface
        };
        card.supported_interfaces = main.into_iter().chain(others).map(old).collect();
        card.capabilities.extended_agent_card |= value["supportsAuthenticatedExtendedCard"] == true;
    }
    for interface in card
        .supported_interfaces
        .iter_mut()
        .filter(|interface| interface.protocol_version.is_empty())
    {
        interface.protocol_version = Version::Current.as_str().into();
    }
    Ok(card)
}
