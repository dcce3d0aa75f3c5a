//! Calls over HTTP, tried again where that is safe.

use std::time::Duration;

use futures_util::StreamExt;
use futures_util::future::BoxFuture;
use reqwest::header::{ACCEPT, CONTENT_TYPE, HeaderMap};
use reqwest::{RequestBuilder, Response, StatusCode, Url};
use serde_json::Value;
use tokio::time::{sleep, timeout};

use super::error::ClientError;
use super::jsonrpc;
use super::transport::{CallHeaders, Outcome, Transport};
use crate::outbound;
use crate::protocol::error::ErrorKind;
use crate::protocol::operation::{Operation, Version};
use crate::protocol::{json, media};

const RETRIES: usize = 3;

/// The interface of a card that a client calls.
pub(super) struct HttpTransport {
    pub(super) http: reqwest::Client,
    pub(super) url: Url,
    pub(super) version: Version,
    pub(super) tenant: Option<String>,
    pub(super) headers: HeaderMap,
    pub(super) max_bytes: usize,
    pub(super) idle_timeout: Duration,
}

/// One failed try of a call.
struct Failure {
    error: ClientError,
    /// Whether the agent is known not to have acted on the request.
    had_no_effect: bool,
    retry_after: Option<Duration>,
}

impl From<ClientError> for Failure {
    fn from(error: ClientError) -> Self {
        Self {
            error,
            had_no_effect: false,
            retry_after: None,
        }
    }
}

impl Transport for HttpTransport {
    fn call<'a>(
        &'a self,
        operation: Operation,
        params: Value,
        headers: &'a CallHeaders,
    ) -> BoxFuture<'a, Result<Outcome, ClientError>> {
        Box::pin(async move {
            let request = self.request(operation, params, headers)?;
            self.send_with_retries(operation, request).await
        })
    }
}

impl HttpTransport {
    fn request(
        &self,
        operation: Operation,
        params: Value,
        headers: &CallHeaders,
    ) -> Result<RequestBuilder, ClientError> {
        let body = jsonrpc::request(operation, self.version, self.tenant.as_deref(), params)?;
        let accept = if operation.streams() {
            media::EVENT_STREAM
        } else {
            media::JSON
        };
        let mut request = self
            .http
            .post(self.url.clone())
            .headers(self.headers.clone())
            .header(CONTENT_TYPE, media::JSON)
            .header(ACCEPT, accept)
            .body(json::to_vec(&body));
        if let Some(traceparent) = &headers.traceparent {
            request = request.header("traceparent", &**traceparent);
        }
        Ok(request)
    }

    async fn send_with_retries(
        &self,
        operation: Operation,
        request: RequestBuilder,
    ) -> Result<Outcome, ClientError> {
        let is_repeatable = !matches!(
            operation,
            Operation::Send | Operation::Stream | Operation::Cancel | Operation::SetPush
        );
        for pause in outbound::backoff(RETRIES) {
            // Only a request that could not be built has no copy, and sending it says why.
            let Some(copy) = request.try_clone() else {
                break;
            };
            let failure = match self.send(copy).await {
                Ok(outcome) => return Ok(outcome),
                Err(failure) => failure,
            };
            let is_safe = is_repeatable || failure.had_no_effect;
            if !is_safe || !failure.error.is_retryable() {
                return Err(failure.error);
            }
            sleep(failure.retry_after.unwrap_or(pause)).await;
        }
        self.send(request).await.map_err(|failure| failure.error)
    }

    async fn send(&self, request: RequestBuilder) -> Result<Outcome, Failure> {
        let Ok(response) = timeout(self.idle_timeout, request.send()).await else {
            let cause = format!("it was silent for {:?}", self.idle_timeout);
            return Err(ClientError::Transport(cause).into());
        };
        let response = response.map_err(|error| Failure {
            had_no_effect: error.is_connect(),
            error: ClientError::transport(error.without_url()),
            retry_after: None,
        })?;
        if !response.status().is_success() {
            return Err(self.read_failure(response).await);
        }
        if outbound::is_event_stream(&response) {
            return Ok(self.read_stream(response));
        }
        let body = self.read_text(response).await?;
        let result = read_result(&body, self.max_bytes).map_err(|error| Failure {
            had_no_effect: is_unavailable(&error),
            error,
            retry_after: None,
        })?;
        Ok(Outcome::Single(result))
    }

    fn read_stream(&self, response: Response) -> Outcome {
        let max_bytes = self.max_bytes;
        let results = outbound::events(response, max_bytes, self.idle_timeout).map(move |data| {
            let data = data.map_err(ClientError::transport)?;
            read_result(&data, max_bytes)
        });
        Outcome::Stream(results.boxed())
    }

    async fn read_failure(&self, response: Response) -> Failure {
        let status = response.status();
        let retry_after = outbound::retry_after(&response);
        let body = match self.read_text(response).await {
            Ok(body) => body,
            Err(error) => return error.into(),
        };
        let error = match read_result(&body, self.max_bytes) {
            Err(refusal @ ClientError::Refused(_)) => refusal,
            _ => ClientError::Status(status.as_u16()),
        };
        Failure {
            had_no_effect: status == StatusCode::TOO_MANY_REQUESTS || is_unavailable(&error),
            error,
            retry_after,
        }
    }

    async fn read_text(&self, response: Response) -> Result<String, ClientError> {
        let body = outbound::read_body(response, self.max_bytes, self.idle_timeout)
            .await
            .map_err(ClientError::transport)?;
        Ok(String::from_utf8_lossy(&body).into_owned())
    }
}

/// A gateway's 503 may come after the agent has begun. The agent's own refusal comes before.
fn is_unavailable(error: &ClientError) -> bool {
    error.refusal_kind() == Some(ErrorKind::Unavailable)
}

fn read_result(text: &str, max_bytes: usize) -> Result<Value, ClientError> {
    // Decoded JSON takes several times the memory of its text.
    let max_decoded = max_bytes.saturating_mul(8).max(json::DECODED_BYTES);
    let body = json::value_within(text, max_decoded)
        .map_err(|error| ClientError::bad_response(format!("it is not JSON: {error}")))?;
    jsonrpc::result(body)
}
