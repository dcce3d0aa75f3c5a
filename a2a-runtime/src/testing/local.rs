//! A remote agent that runs in the test's own process, with no socket.

use std::sync::Arc;

use axum::http::HeaderMap;
use axum::http::header::AUTHORIZATION;
use futures_util::StreamExt;
use futures_util::future::BoxFuture;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::server::TestServer;
use super::{TestAgent, calls};
use crate::agent::definition::IntoAgent;
use crate::auth::Scheme;
use crate::client::transport::{CallHeaders, Outcome, Transport};
use crate::client::{Client, ClientBuilder, ClientError, Remote};
use crate::engine::{CallContext, Response};
use crate::handler::caller::Caller;
use crate::protocol::error::ErrorKind;
use crate::protocol::operation::{Operation, Request};
use crate::protocol::timestamp::fresh_id;
use crate::serve::builder::serve;
use crate::serve::settings::Candidate;

impl Remote {
    /// An agent in this process, on the real engine and a memory store, so that a system of agents
    /// can be tested with no socket. Its name is the agent's id, and it takes a bearer token as its
    /// caller's id.
    ///
    /// To give it settings, or to signal or restart it, use [`TestAgent::remote`].
    pub fn local(agent: impl IntoAgent) -> Self {
        let agent = agent.into_agent();
        let name = Candidate::new(&agent).catalog.id;
        let connect = move |builder: ClientBuilder| -> BoxFuture<'static, _> {
            let settings = serve(agent.clone());
            Box::pin(async move {
                let started = TestServer::start(settings).await;
                let server = started.map_err(|error| ClientError::Invalid(format!("{error:#}")))?;
                client(server, &builder)
            })
        };
        Self::connected_by(&name, &fresh_id(), Arc::new(connect))
    }
}

impl TestAgent {
    /// This agent as a remote for another under test, with its id as the name. Calls sign in as its
    /// [`auth`](crate::Serve::auth) demands. If it has none, a bearer token is the caller's id.
    pub fn remote(&self) -> Remote {
        let server = self.server.clone();
        let connect = move |builder: ClientBuilder| -> BoxFuture<'static, _> {
            Box::pin(std::future::ready(client(server.clone(), &builder)))
        };
        let name = self.server.engine().catalog.id.clone();
        Remote::connected_by(&name, &self.server.address, Arc::new(connect))
    }
}

fn client(server: Arc<TestServer>, builder: &ClientBuilder) -> Result<Client, ClientError> {
    let card = server.engine().catalog.card(false);
    let headers = builder.header_map()?;
    Ok(builder.over(card, LocalTransport { server, headers }))
}

struct LocalTransport {
    server: Arc<TestServer>,
    /// Those of the client's own settings.
    headers: HeaderMap,
}

impl LocalTransport {
    async fn caller(&self, headers: &CallHeaders) -> Result<Caller, ClientError> {
        let (mut request, ()) = axum::http::Request::new(()).into_parts();
        request.headers = self.headers.clone();
        if let Some(value) = &headers.authorization {
            request.headers.insert(AUTHORIZATION, value.clone());
        }
        let Some(auth) = &self.server.settings.auth else {
            let token = Scheme::Bearer.credential(&request);
            return Ok(token.map(Caller::new).unwrap_or_default());
        };
        let engine = self.server.engine();
        let caller = auth.identify(&engine.catalog.id, &request).await;
        caller.map_err(ClientError::Refused)
    }
}

impl Transport for LocalTransport {
    fn call<'a>(
        &'a self,
        operation: Operation,
        params: Value,
        headers: &'a CallHeaders,
    ) -> BoxFuture<'a, Result<Outcome, ClientError>> {
        Box::pin(async move {
            let caller = self.caller(headers).await?;
            let context = CallContext {
                caller,
                trace: headers.trace(),
                ..CallContext::default()
            };
            let engine = self.server.engine();
            let response = engine.handle(&context, request(operation, params)?).await;
            match response.map_err(ClientError::Refused)? {
                Response::Ready(result) => encode(result).map(Outcome::Single),
                Response::Pending(accepted) => {
                    let event = accepted.settled().await.map_err(ClientError::Refused)?;
                    encode(event).map(Outcome::Single)
                }
                Response::Stream(follower) => {
                    let events = calls::listen(&self.server, follower);
                    let events = events.map(|event| encode(event.map_err(ClientError::Refused)?));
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
