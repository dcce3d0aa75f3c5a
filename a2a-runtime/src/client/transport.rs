//! The seam between what a client asks and how that reaches the agent.

use futures_util::future::BoxFuture;
use futures_util::stream::BoxStream;
use futures_util::{StreamExt, stream};
use reqwest::header::HeaderValue;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::Client;
use super::error::ClientError;
use crate::protocol::legacy;
use crate::protocol::operation::Operation;
use crate::protocol::task::Event;
use crate::trace::TraceContext;

/// Carries calls to one agent.
pub(crate) trait Transport: Send + Sync {
    /// Runs an operation. Parameters and results are the objects of JSON-RPC in A2A 1.0.
    fn call<'a>(
        &'a self,
        operation: Operation,
        params: Value,
        headers: &'a CallHeaders,
    ) -> BoxFuture<'a, Result<Outcome, ClientError>>;
}

/// What may differ between two calls on one connection.
#[derive(Clone, Default)]
pub(crate) struct CallHeaders {
    pub(super) trace: TraceContext,
    /// Stands in place of the connection's own.
    pub(crate) authorization: Option<HeaderValue>,
}

impl CallHeaders {
    /// The trace that the client was given, or else that of the span in which it is called.
    pub(crate) fn trace(&self) -> TraceContext {
        if self.trace.parent().is_some() {
            return self.trace.clone();
        }
        self.trace.within(&tracing::Span::current())
    }

    /// The bearer token of this call.
    pub(crate) fn token(&self) -> Option<&str> {
        let value = str::from_utf8(self.authorization.as_ref()?.as_bytes()).ok()?;
        value.strip_prefix("Bearer ")
    }
}

/// What an agent gave for a call, without the binding's envelope.
pub(crate) enum Outcome {
    Single(Value),
    Stream(BoxStream<'static, Result<Value, ClientError>>),
}

pub(super) type EventStream = BoxStream<'static, Result<Event, ClientError>>;

impl Client {
    /// Runs an operation that has one result.
    pub(super) async fn call<T: DeserializeOwned>(
        &self,
        operation: Operation,
        params: Value,
    ) -> Result<T, ClientError> {
        let transport = &self.connection.transport;
        match transport.call(operation, params, &self.headers).await? {
            Outcome::Single(result) => T::deserialize(result).map_err(ClientError::bad_response),
            Outcome::Stream(_) => Err(ClientError::bad_response(
                "it is a stream, where one result was expected",
            )),
        }
    }

    /// Runs an operation that streams. A server may still answer it with a single event.
    pub(super) async fn open_stream(
        &self,
        operation: Operation,
        params: Value,
    ) -> Result<EventStream, ClientError> {
        let transport = &self.connection.transport;
        match transport.call(operation, params, &self.headers).await? {
            Outcome::Single(result) => Ok(stream::iter([read_event(result)]).boxed()),
            Outcome::Stream(results) => Ok(results.map(|result| read_event(result?)).boxed()),
        }
    }
}

/// Reads an event of either generation.
pub(super) fn read_event(result: Value) -> Result<Event, ClientError> {
    Event::deserialize(legacy::client::upgrade_event(result)).map_err(ClientError::bad_response)
}
