//! Calls over HTTP, tried again where that is safe.

use std::time::Duration;

use bytes::Bytes;
use futures_util::StreamExt;
use futures_util::future::BoxFuture;
use reqwest::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderValue};
use reqwest::{Method, Response, StatusCode, Url};
use serde_json::Value;
use tokio::time::{sleep, timeout};

use super::builder::{VERSION_HEADER, foreign_origin};
use super::error::ClientError;
use super::transport::{CallHeaders, Outcome, Transport};
use super::{jsonrpc, refusal, rest};
use crate::outbound;
use crate::protocol::error::ErrorKind;
use crate::protocol::operation::{Operation, Version};
use crate::protocol::{json, media};

const RETRIES: usize = 3;

/// The interface of a card that a client calls.
pub(super) struct HttpTransport {
    pub(super) http: reqwest::Client,
    pub(super) url: Url,
    pub(super) dialect: Dialect,
    pub(super) tenant: Option<String>,
    pub(super) headers: HeaderMap,
    /// Whether the user named this origin, and not only the card.
    pub(super) may_see_credentials: bool,
    pub(super) max_bytes: usize,
    pub(super) idle_timeout: Duration,
}

/// How calls and results are written.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Dialect {
    pub(super) binding: Binding,
    pub(super) version: Version,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Binding {
    JsonRpc,
    Rest,
}

/// An operation as a binding writes it.
pub(super) struct HttpCall {
    pub(super) method: Method,
    pub(super) url: Url,
    pub(super) body: Option<Value>,
}

/// A call that is ready to be sent, as often as it takes.
struct Request {
    operation: Operation,
    method: Method,
    url: Url,
    headers: HeaderMap,
    body: Option<Bytes>,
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
        // A gateway's 503 may come after the agent has begun. The agent's own comes before.
        let had_no_effect = error.refusal_kind() == Some(ErrorKind::Unavailable);
        Self {
            error,
            had_no_effect,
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
            self.send_with_retries(&request).await
        })
    }
}

impl HttpTransport {
    fn request(
        &self,
        operation: Operation,
        mut params: Value,
        call_headers: &CallHeaders,
    ) -> Result<Request, ClientError> {
        let version = self.dialect.version;
        if version == Version::Legacy && operation == Operation::List {
            let refusal = ErrorKind::UnsupportedOperation.with_message("A2A 0.3 has no ListTasks");
            return Err(ClientError::Refused(refusal));
        }
        if let Some(tenant) = &self.tenant {
            params["tenant"] = tenant.as_str().into();
        }
        let call = match self.dialect.binding {
            Binding::JsonRpc => jsonrpc::request(&self.url, version, operation, params)?,
            Binding::Rest => rest::request(&self.url, version, operation, params)?,
        };
        let mut headers = self.headers(operation, call_headers)?;
        if call.body.is_some() {
            headers.insert(CONTENT_TYPE, HeaderValue::from_static(media::JSON));
        }
        Ok(Request {
            operation,
            method: call.method,
            url: call.url,
            headers,
            body: call.body.map(|body| json::to_vec(&body).into()),
        })
    }

    fn headers(&self, operation: Operation, call: &CallHeaders) -> Result<HeaderMap, ClientError> {
        let mut headers = self.headers.clone();
        let version = self.dialect.version.as_str();
        headers.insert(VERSION_HEADER, HeaderValue::from_static(version));
        let accept = if operation.streams() {
            media::EVENT_STREAM
        } else {
            media::JSON
        };
        headers.insert(ACCEPT, HeaderValue::from_static(accept));
        let trace = call.trace();
        for (name, value) in [
            ("traceparent", trace.parent()),
            ("tracestate", trace.state()),
        ] {
            if let Some(value) = value {
                let invalid = |_| ClientError::invalid(format!("`{name}` is not a header's value"));
                headers.insert(name, HeaderValue::try_from(value).map_err(invalid)?);
            }
        }
        if let Some(authorization) = &call.authorization {
            if !self.may_see_credentials {
                return Err(foreign_origin(&self.url));
            }
            headers.insert(AUTHORIZATION, authorization.clone());
        }
        Ok(headers)
    }

    async fn send_with_retries(&self, request: &Request) -> Result<Outcome, ClientError> {
        let is_repeatable = !matches!(
            request.operation,
            Operation::Send | Operation::Stream | Operation::Cancel | Operation::SetPush
        );
        let mut pauses = outbound::backoff(RETRIES);
        loop {
            let failure = match self.send(request).await {
                Ok(outcome) => return Ok(outcome),
                Err(failure) => failure,
            };
            // Trying sooner would only be refused again, and so long a wait is the user's choice.
            if let ClientError::Refused(refusal) = &failure.error
                && refusal.retry_after > Some(outbound::LONGEST_RETRY_AFTER)
            {
                return Err(failure.error);
            }
            let is_safe = is_repeatable || failure.had_no_effect;
            match pauses.next() {
                Some(pause) if is_safe && failure.error.is_retryable() => {
                    sleep(failure.retry_after.unwrap_or(pause)).await;
                }
                _ => return Err(failure.error),
            }
        }
    }

    async fn send(&self, request: &Request) -> Result<Outcome, Failure> {
        let response = self.response(request).await?;
        if !response.status().is_success() {
            return Err(self.read_failure(request, response).await);
        }
        let reader = ResultReader {
            dialect: self.dialect,
            operation: request.operation,
            max_bytes: self.max_bytes,
        };
        if outbound::is_event_stream(&response) {
            let results = outbound::events(response, self.max_bytes, self.idle_timeout)
                .map(move |data| reader.read(&data.map_err(ClientError::transport)?));
            return Ok(Outcome::Stream(results.boxed()));
        }
        let body = outbound::read_body(response, self.max_bytes, self.idle_timeout)
            .await
            .map_err(ClientError::transport)?;
        let result = reader.read(&String::from_utf8_lossy(&body))?;
        Ok(Outcome::Single(result))
    }

    async fn response(&self, request: &Request) -> Result<Response, Failure> {
        let mut builder = self
            .http
            .request(request.method.clone(), request.url.clone())
            .headers(request.headers.clone());
        if let Some(body) = &request.body {
            builder = builder.body(body.clone());
        }
        let Ok(response) = timeout(self.idle_timeout, builder.send()).await else {
            let cause = format!("it was silent for {:?}", self.idle_timeout);
            return Err(ClientError::Transport(cause).into());
        };
        response.map_err(|error| Failure {
            had_no_effect: error.is_connect(),
            error: ClientError::transport(error.without_url()),
            retry_after: None,
        })
    }

    async fn read_failure(&self, request: &Request, response: Response) -> Failure {
        let status = response.status();
        let retry_after = outbound::retry_after(&response);
        // The status is worth passing on even if the body cannot be read.
        let body = outbound::read_body(response, refusal::MAX_BODY_BYTES, self.idle_timeout).await;
        let error = refusal::of_response(status, &body.unwrap_or_default(), &request.headers);
        let mut failure = Failure::from(self.name_lost_task(request.operation, error));
        failure.had_no_effect |= status == StatusCode::TOO_MANY_REQUESTS;
        failure.retry_after = retry_after;
        failure
    }

    /// REST in 0.3 has no error codes, so a 404 for a task is all that says that it is unknown.
    fn name_lost_task(&self, operation: Operation, error: ClientError) -> ClientError {
        let has_no_codes =
            self.dialect.binding == Binding::Rest && self.dialect.version == Version::Legacy;
        match error {
            ClientError::Status {
                code: 404,
                reason: Some(reason),
            } if has_no_codes && operation != Operation::ExtendedCard => {
                ClientError::Refused(ErrorKind::TaskNotFound.with_message(reason))
            }
            error => error,
        }
    }
}

/// Reads the body of a response, or one event of a stream.
struct ResultReader {
    dialect: Dialect,
    operation: Operation,
    max_bytes: usize,
}

impl ResultReader {
    fn read(&self, text: &str) -> Result<Value, ClientError> {
        // REST may answer a deletion with no content.
        if text.is_empty() && self.operation == Operation::DeletePush {
            return Ok(Value::Null);
        }
        // Decoded JSON takes several times the memory of its text.
        let max_decoded = self.max_bytes.saturating_mul(8).max(json::DECODED_BYTES);
        let body = json::value_within(text, max_decoded)
            .map_err(|error| ClientError::bad_response(format!("it is not JSON: {error}")))?;
        match self.dialect.binding {
            Binding::JsonRpc => jsonrpc::result(self.dialect.version, self.operation, body),
            Binding::Rest => rest::result(self.dialect.version, self.operation, body),
        }
    }
}
