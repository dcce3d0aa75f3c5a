//! One JSON-RPC call, in either generation.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use futures_util::stream::BoxStream;
use futures_util::{StreamExt, stream};
use reqwest::header::{ACCEPT, CONTENT_TYPE, HeaderMap};
use reqwest::{Response, Url};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use super::error::ClientError;
use crate::outbound;
use crate::protocol::card::AgentCard;
use crate::protocol::error::{CODES, ErrorKind, ProtocolError, excerpt_of};
use crate::protocol::json;
use crate::protocol::media;
use crate::protocol::request::{Operation, Version};
use crate::protocol::task::Event;

const RETRIES: usize = 3;

/// A connection to one A2A agent. It is cheap to clone.
///
/// ```no_run
/// # async fn call() -> Result<(), a2a_runtime::ClientError> {
/// let client = a2a_runtime::Client::connect("http://localhost:8080").await?;
/// println!("{}", client.send("hello").await?.text());
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Client {
    pub(super) link: Arc<Link>,
    pub(super) traceparent: Option<Arc<str>>,
}

pub(super) struct Link {
    pub(super) http: reqwest::Client,
    pub(super) url: Url,
    pub(super) version: Version,
    pub(super) tenant: Option<String>,
    pub(super) headers: HeaderMap,
    pub(super) max_bytes: usize,
    pub(super) idle_timeout: Duration,
    pub(super) card: AgentCard,
}

pub(super) type Source = BoxStream<'static, Result<Event, ClientError>>;

enum Reply {
    Whole(Value),
    Stream(Response),
}

struct Failure {
    error: ClientError,
    /// Whether the agent is known not to have acted on the request.
    harmless: bool,
    wait: Option<Duration>,
}

impl From<ClientError> for Failure {
    fn from(error: ClientError) -> Self {
        Self {
            error,
            harmless: false,
            wait: None,
        }
    }
}

impl Client {
    pub(super) fn is_legacy(&self) -> bool {
        self.link.version == Version::Legacy
    }

    pub(super) async fn call<T: DeserializeOwned>(
        &self,
        operation: Operation,
        params: Value,
    ) -> Result<T, ClientError> {
        match self.request(operation, params).await? {
            Reply::Whole(result) => T::deserialize(result).map_err(ClientError::bad_response),
            Reply::Stream(_) => Err(ClientError::bad_response(
                "it is a stream, where one result was expected",
            )),
        }
    }

    pub(super) async fn open(
        &self,
        operation: Operation,
        params: Value,
    ) -> Result<Source, ClientError> {
        let max_bytes = self.link.max_bytes;
        Ok(match self.request(operation, params).await? {
            Reply::Whole(result) => stream::iter([read_event(result)]).boxed(),
            Reply::Stream(response) => {
                outbound::events(response, max_bytes, self.link.idle_timeout)
                    .map(move |data| {
                        read_event(read_result(
                            &data.map_err(ClientError::transport)?,
                            max_bytes,
                        )?)
                    })
                    .boxed()
            }
        })
    }

    async fn request(&self, operation: Operation, mut params: Value) -> Result<Reply, ClientError> {
        let (_, new, old) = Operation::METHODS[operation as usize];
        let unsupported = || {
            ClientError::Refused(
                ErrorKind::UnsupportedOperation.with_message(format!("A2A 0.3 has no {new}")),
            )
        };
        let method = if self.is_legacy() {
            old.ok_or_else(unsupported)?
        } else {
            new
        };
        if let Some(tenant) = self.link.tenant.as_ref().filter(|_| !self.is_legacy()) {
            params["tenant"] = tenant.as_str().into();
        }
        let mut envelope = json!({ "jsonrpc": "2.0", "id": 1, "method": method });
        envelope["params"] = params;
        let body = bytes::Bytes::from(json::to_vec(&envelope));
        let changes_nothing = !matches!(
            operation,
            Operation::Send | Operation::Stream | Operation::Cancel | Operation::SetPush
        );
        let mut pauses = outbound::backoff(RETRIES);
        loop {
            let Failure {
                error,
                harmless,
                wait,
            } = match self.attempt(operation, body.clone()).await {
                Ok(reply) => return Ok(reply),
                Err(failure) => failure,
            };
            match pauses
                .next()
                .filter(|_| error.is_retryable() && (harmless || changes_nothing))
            {
                Some(pause) => sleep(wait.unwrap_or(pause)).await,
                None => return Err(error),
            }
        }
    }

    async fn attempt(&self, operation: Operation, body: bytes::Bytes) -> Result<Reply, Failure> {
        let link = &self.link;
        let mut request = link
            .http
            .post(link.url.clone())
            .headers(link.headers.clone())
            .header(CONTENT_TYPE, media::JSON);
        request = request.header(
            ACCEPT,
            if operation.streams() {
                media::EVENT_STREAM
            } else {
                media::JSON
            },
        );
        if let Some(traceparent) = &self.traceparent {
            request = request.header("traceparent", &**traceparent);
        }
        let silent =
            |_| ClientError::Transport(format!("it was silent for {:?}", link.idle_timeout));
        let response = timeout(link.idle_timeout, request.body(body).send())
            .await
            .map_err(silent)?;
        let response = response.map_err(|error| Failure {
            harmless: error.is_connect(),
            ..ClientError::transport(error.without_url()).into()
        })?;
        let (status, wait) = (response.status(), outbound::retry_after(&response));
        if status.is_success() && outbound::is_event_stream(&response) {
            return Ok(Reply::Stream(response));
        }
        let body = outbound::read_body(response, link.max_bytes, link.idle_timeout)
            .await
            .map_err(ClientError::transport)?;
        let error = match read_result(&String::from_utf8_lossy(&body), link.max_bytes) {
            Ok(result) if status.is_success() => return Ok(Reply::Whole(result)),
            Err(error) if status.is_success() => error,
            Err(refusal @ ClientError::Refused(_)) => refusal,
            _ => ClientError::Status(status.as_u16()),
        };
        // A gateway's 503 may come after the agent began. The agent's own refusal does not.
        let harmless = status == 429
            || matches!(&error, ClientError::Refused(refusal) if refusal.kind == ErrorKind::Unavailable);
        Err(Failure {
            error,
            harmless,
            wait,
        })
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client")
            .field("agent", &self.link.card.name)
            .finish_non_exhaustive()
    }
}

fn read_result(text: &str, max_bytes: usize) -> Result<Value, ClientError> {
    let mut reply = json::value_within(text, max_bytes.saturating_mul(8).max(json::DECODED_BYTES))
        .map_err(|error| ClientError::bad_response(format!("it is not JSON: {error}")))?;
    if let Some(code) = reply["error"]["code"].as_i64() {
        return Err(ClientError::Refused(read_error(code, &reply["error"])));
    }
    reply
        .get_mut("result")
        .map(Value::take)
        .ok_or_else(|| ClientError::bad_response("it has neither a result nor an error"))
}

fn read_error(code: i64, error: &Value) -> ProtocolError {
    let detail = |pointer: &str| {
        error["data"]
            .as_array()?
            .iter()
            .find_map(|detail| detail.pointer(pointer)?.as_str().map(String::from))
    };
    let (reason, mut alike) = (
        detail("/reason"),
        CODES.iter().filter(|codes| codes.json_rpc == code),
    );
    let codes = alike
        .clone()
        .find(|codes| Some(codes.reason) == reason.as_deref())
        .or_else(|| alike.next());
    let message = excerpt_of(error["message"].as_str().unwrap_or("no message"), 2000);
    let refusal = codes.map_or_else(
        || ErrorKind::Internal.with_message(format!("{message} (its own code is {code})")),
        |codes| codes.kind.with_message(&message),
    );
    ProtocolError {
        field: detail("/fieldViolations/0/field"),
        task_id: detail("/metadata/taskId"),
        ..refusal
    }
}

/// 0.3 has a `kind` where 1.0 has a wrapper.
pub(super) fn read_event(result: Value) -> Result<Event, ClientError> {
    match result["kind"].as_str() {
        Some("task") => Deserialize::deserialize(result).map(Event::Task),
        Some("message") => Deserialize::deserialize(result).map(Event::Message),
        Some("status-update") => Deserialize::deserialize(result).map(Event::StatusUpdate),
        Some("artifact-update") => Deserialize::deserialize(result).map(Event::ArtifactUpdate),
        _ => Event::deserialize(result),
    }
    .map_err(ClientError::bad_response)
}
