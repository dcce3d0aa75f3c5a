//! A remote agent that runs in the test's own process, with no socket.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use futures_util::{StreamExt, stream};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::agent::prepare;
use crate::agent::definition::IntoAgent;
use crate::client::transport::{CallHeaders, Outcome, Transport};
use crate::client::{Client, ClientError, Remote};
use crate::engine::{CallContext, Engine, Response};
use crate::handler::caller::Caller;
use crate::protocol::error::ErrorKind;
use crate::protocol::operation::{Operation, Request};
use crate::serve::settings::Candidate;
use crate::store::memory_with_clock;

impl Remote {
    /// An agent in this process, on the real engine and a memory store, so that a system of agents
    /// can be tested with no socket. Its name is the agent's id.
    ///
    /// It takes a token from [`credential`](Self::credential) as its caller's id. Its clock is the
    /// real one, and it does not restart with the agent that calls it.
    pub fn local(agent: impl IntoAgent) -> Self {
        let candidate = Candidate::new(&agent.into_agent());
        let name = candidate.catalog.id.clone();
        let prepared = prepare(candidate).map_err(|error| format!("{error:#}"));
        let connect = move || -> BoxFuture<'static, _> {
            let prepared = prepared.clone();
            Box::pin(async move {
                let (catalog, config) = prepared.map_err(ClientError::Invalid)?;
                let card = catalog.card(false);
                let (store, _) = memory_with_clock(&config.limits);
                let launched = Engine::launch(catalog, store, config).await;
                let engine =
                    launched.map_err(|error| ClientError::Invalid(format!("{error:#}")))?;
                Ok(Client::builder().over(card, LocalTransport(engine)))
            })
        };
        Self::connected_by(&name, Arc::new(connect))
    }
}

struct LocalTransport(Arc<Engine>);

impl Transport for LocalTransport {
    fn call<'a>(
        &'a self,
        operation: Operation,
        params: Value,
        headers: &'a CallHeaders,
    ) -> BoxFuture<'a, Result<Outcome, ClientError>> {
        Box::pin(async move {
            let context = CallContext {
                caller: headers.token().map(Caller::new).unwrap_or_default(),
                trace: headers.trace(),
                ..CallContext::default()
            };
            let response = self.0.handle(&context, request(operation, params)?).await;
            match response.map_err(ClientError::Refused)? {
                Response::Ready(result) => encode(result).map(Outcome::Single),
                Response::Pending(accepted) => {
                    let event = accepted.settled().await.map_err(ClientError::Refused)?;
                    encode(event).map(Outcome::Single)
                }
                Response::Stream(follower) => {
                    let events = stream::unfold(follower, |mut follower| async {
                        let event = follower.next().await?.map_err(ClientError::Refused);
                        Some((event.and_then(encode), follower))
                    });
                    Ok(Outcome::Stream(events.boxed()))
                }
            }
        })
    }
}

fn request(operation: Operation, params: Value) -> Result<Request, ClientError> {
    Ok(match operation {
        Operation::Send => Request::Send(decode(params)?),
        Operation::Stream => Request::Stream(decode(params)?),
        Operation::Get => Request::GetTask(decode(params)?),
        Operation::Cancel => Request::CancelTask(decode(params)?),
        Operation::Subscribe => Request::Subscribe(decode(params)?),
        _ => {
            let refusal = ErrorKind::UnsupportedOperation.with_message("no delegation needs it");
            return Err(ClientError::Refused(refusal));
        }
    })
}

fn decode<T: DeserializeOwned>(params: Value) -> Result<T, ClientError> {
    T::deserialize(params).map_err(|error| ClientError::Invalid(error.to_string()))
}

fn encode(result: impl Serialize) -> Result<Value, ClientError> {
    serde_json::to_value(result).map_err(|error| ClientError::BadResponse(error.to_string()))
}
