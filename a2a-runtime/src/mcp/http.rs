//! A server that is reached over Streamable HTTP.

use std::collections::HashMap;
use std::fmt;
use std::future::IntoFuture;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use futures_util::stream::BoxStream;
use reqwest::Url;
use reqwest::header::{HeaderName, HeaderValue};
use rmcp::model::{ClientJsonRpcMessage, JsonRpcMessage};
use rmcp::transport::common::client_side_sse::ExponentialBackoff;
use rmcp::transport::streamable_http_client::{
    SseError, StreamableHttpClient, StreamableHttpClientTransport,
    StreamableHttpClientTransportConfig, StreamableHttpError, StreamableHttpPostResponse,
    StreamableHttpResponseLimits,
};
use rmcp_sse::Sse;

use super::secrets::Secrets;
use super::server::{Endpoint, Server};
use super::{MOST_BYTES, Mcp, START_TIMEOUT};
use crate::error::{Error, FailureKind};
use crate::outbound;
use crate::protocol::error::excerpt;

/// Hosted servers put keys into paths. Shorter segments are words such as `stream`.
const SHORTEST_KEY_IN_PATH: usize = 16;
/// Past this, rmcp queues requests. Its default of 16 would let a few slow calls hold up all.
const MOST_REQUESTS: usize = 4096;

pub(super) type HttpError = StreamableHttpError<reqwest::Error>;
type Headers = HashMap<HeaderName, HeaderValue>;

/// The settings of [`Mcp::http`].
///
/// Awaiting it connects and lists the tools. That fails if the URL or a header is not valid, or
/// the server refuses or does not answer in time.
#[must_use = "nothing is connected until this is awaited"]
pub struct McpHttp {
    url: String,
    headers: Vec<(String, String)>,
    start_timeout: Duration,
}

impl McpHttp {
    pub(super) fn new(url: String) -> Self {
        Self {
            url,
            headers: Vec::new(),
            start_timeout: START_TIMEOUT,
        }
    }

    /// Sends this bearer token with each request.
    pub fn bearer(self, token: impl AsRef<str>) -> Self {
        self.header("authorization", format!("Bearer {}", token.as_ref().trim()))
    }

    /// Sends this header with each request. Its value is kept out of errors and logs.
    pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    /// How long the server may take to connect and list its tools: 60 s.
    pub fn start_timeout(mut self, timeout: Duration) -> Self {
        self.start_timeout = timeout;
        self
    }

    fn into_server(self) -> Result<Server, Error> {
        // These errors show no value, since each may hold a key.
        let url = outbound::parse_url("", &self.url).map_err(|_| {
            let example = "\"https://example.com/mcp\"";
            let fault = format!("the URL of an MCP server is like {example}, with no password");
            Error::new(FailureKind::Setting, fault)
        })?;
        let mut secrets = secrets_in(&url);
        let mut headers = Headers::new();
        for (name, value) in &self.headers {
            let Ok(name) = HeaderName::try_from(name.trim()) else {
                let fault = "the name of a header for an MCP server is not valid";
                return Err(Error::new(FailureKind::Setting, fault));
            };
            let Ok(mut sent) = HeaderValue::try_from(value.trim()) else {
                let fault = format!("the header `{name}` for an MCP server has an invalid value");
                return Err(Error::new(FailureKind::Setting, fault));
            };
            sent.set_sensitive(true);
            headers.insert(name, sent);
            secrets.add(value);
        }

        let client = DiscreetClient {
            inner: outbound::client(&url)?,
            secrets: Arc::new(secrets.clone()),
        };
        let label = url.origin().ascii_serialization();
        let endpoint = Endpoint::Http(Box::new(Address {
            client,
            url,
            headers,
        }));
        Ok(Server::new(endpoint, label, secrets, self.start_timeout))
    }
}

fn secrets_in(url: &Url) -> Secrets {
    let mut secrets = Secrets::default();
    secrets.add(url.query().unwrap_or_default());
    for (_, value) in url.query_pairs() {
        secrets.add(&value);
    }
    for segment in url.path().split('/') {
        if segment.len() >= SHORTEST_KEY_IN_PATH {
            secrets.add(segment);
        }
    }
    secrets
}

impl IntoFuture for McpHttp {
    type Output = Result<Mcp, Error>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async { Mcp::start(self.into_server()?).await })
    }
}

impl fmt::Debug for McpHttp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("McpHttp").finish_non_exhaustive()
    }
}

pub(super) struct Address {
    client: DiscreetClient,
    url: Url,
    headers: Headers,
}

impl Address {
    pub(super) fn open(&self) -> StreamableHttpClientTransport<DiscreetClient> {
        // This takes up a broken stream with a GET, which runs nothing. By default it never ends.
        let mut resumption = ExponentialBackoff::default();
        resumption.max_times = Some(4);
        resumption.base_duration = Duration::from_millis(250);

        let mut config = StreamableHttpClientTransportConfig::with_uri(self.url.as_str())
            .custom_headers(self.headers.clone())
            // With this on, rmcp would send a call again after a 404.
            .reinit_on_expired_session(false)
            .max_concurrent_requests(MOST_REQUESTS)
            .max_sse_event_size(MOST_BYTES)
            .max_json_response_size(MOST_BYTES);
        config.retry_config = Arc::new(resumption);
        StreamableHttpClientTransport::with_client(self.client.clone(), config)
    }
}

/// rmcp logs the errors of its client, which hold the whole URL and what the server answered.
#[derive(Clone)]
pub(super) struct DiscreetClient {
    inner: reqwest::Client,
    secrets: Arc<Secrets>,
}

impl DiscreetClient {
    fn without_secrets(&self, error: HttpError) -> HttpError {
        match error {
            HttpError::Client(cause) => HttpError::Client(cause.without_url()),
            HttpError::UnexpectedServerResponse(text) => {
                HttpError::UnexpectedServerResponse(excerpt(&self.secrets.hide(&text)).into())
            }
            HttpError::AuthRequired(mut cause) => {
                cause.www_authenticate_header = self.secrets.hide(&cause.www_authenticate_header);
                HttpError::AuthRequired(cause)
            }
            HttpError::InsufficientScope(mut cause) => {
                cause.www_authenticate_header = self.secrets.hide(&cause.www_authenticate_header);
                HttpError::InsufficientScope(cause)
            }
            other => other,
        }
    }
}

impl StreamableHttpClient for DiscreetClient {
    type Error = reqwest::Error;

    async fn post_message(
        &self,
        uri: Arc<str>,
        message: ClientJsonRpcMessage,
        session: Option<Arc<str>>,
        token: Option<String>,
        headers: Headers,
    ) -> Result<StreamableHttpPostResponse, HttpError> {
        let limits = StreamableHttpResponseLimits::default();
        self.post_message_with_response_limits(uri, message, session, token, headers, limits)
            .await
    }

    async fn post_message_with_response_limits(
        &self,
        uri: Arc<str>,
        message: ClientJsonRpcMessage,
        session: Option<Arc<str>>,
        token: Option<String>,
        headers: Headers,
        limits: StreamableHttpResponseLimits,
    ) -> Result<StreamableHttpPostResponse, HttpError> {
        let id = match &message {
            JsonRpcMessage::Request(request) => Some(request.id.clone()),
            _ => None,
        };
        let mut response = self
            .inner
            .post_message_with_response_limits(uri, message, session, token, headers, limits)
            .await
            .map_err(|error| self.without_secrets(error))?;
        // The Python SDK 1.x refuses under the id "server-error". rmcp would drop that, and wait.
        if let StreamableHttpPostResponse::Json(JsonRpcMessage::Error(error), _) = &mut response {
            error.id = id;
        }
        Ok(response)
    }

    async fn get_stream(
        &self,
        uri: Arc<str>,
        session: Option<Arc<str>>,
        last_event: Option<String>,
        token: Option<String>,
        headers: Headers,
    ) -> Result<BoxStream<'static, Result<Sse, SseError>>, HttpError> {
        let limit = MOST_BYTES;
        self.inner
            .get_stream_with_max_sse_event_size(uri, session, last_event, token, headers, limit)
            .await
            .map_err(|error| self.without_secrets(error))
    }

    async fn delete_session(
        &self,
        uri: Arc<str>,
        session: Arc<str>,
        token: Option<String>,
        headers: Headers,
    ) -> Result<(), HttpError> {
        self.inner
            .delete_session(uri, session, token, headers)
            .await
            .map_err(|error| self.without_secrets(error))
    }
}
