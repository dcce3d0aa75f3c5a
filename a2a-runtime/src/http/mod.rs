//! Floor 5: the card, JSON-RPC and REST over HTTP.
//!
//! [`jsonrpc`] and [`rest`] each decode a request, and [`respond`] passes it to the engine and
//! sends back what [`encode`] makes of the result. None of them decides anything about an agent.

mod body;
pub(crate) mod budget;
mod card;
mod encode;
pub(crate) mod headers;
mod jsonrpc;
mod params;
mod respond;
mod rest;

use std::sync::Arc;

use axum::Router;
use axum::body::{Body, Bytes};
use axum::extract::Request;
use axum::http::request::Parts;
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};

pub(crate) use self::card::{directions, directory};
pub(crate) use self::headers::{EXTENSIONS, LEGACY_EXTENSIONS};
pub(crate) use self::jsonrpc::serve as serve_json_rpc;
pub(crate) use self::respond::json_response;
use crate::auth::Auth;
use crate::engine::{CallContext, Engine};
use crate::handler::caller::Caller;
use crate::limits::Limits;
use crate::protocol::card::WELL_KNOWN_AGENT_CARD_PATH;
use crate::protocol::error::ProtocolError;
use crate::protocol::legacy;
use crate::quota::Quota;

/// Events that are ready together go out in one write, up to about this size.
pub(crate) const BATCH_BYTES: usize = 32 << 10;

/// One agent on the network.
pub(crate) struct Endpoint {
    pub(crate) engine: Arc<Engine>,
    pub(crate) auth: Option<Auth>,
    /// `/<id>` among several agents, else empty.
    pub(crate) prefix: String,
    /// Without a trailing slash, so the root is empty.
    pub(crate) mount_path: String,
    pub(crate) public_url: Option<String>,
    #[cfg(feature = "grpc")]
    pub(crate) offers_grpc: bool,
    /// When the server started, which is the card's `Last-Modified`.
    pub(crate) started: HeaderValue,
    /// Both quotas are shared by all agents of the server.
    pub(crate) uploads: Quota,
    pub(crate) downloads: Quota,
}

impl Endpoint {
    /// The path of JSON-RPC, and the base of the REST paths.
    pub(crate) fn path(&self) -> String {
        format!("{}{}", self.prefix, self.mount_path)
    }

    /// The path of the agent's base URL, with and without its last slash.
    pub(crate) fn base_paths(&self) -> Vec<String> {
        let mut paths = vec![format!("{}/", self.prefix)];
        if !self.prefix.is_empty() {
            paths.push(self.prefix.clone());
        }
        paths
    }

    pub(crate) fn limits(&self) -> &Limits {
        &self.engine.config.limits
    }

    pub(crate) fn card_router<S: Clone + Send + Sync + 'static>(self: &Arc<Self>) -> Router<S> {
        let mut bases = vec![self.prefix.clone()];
        // Some gateways are given the endpoint's URL, and look for the card below it.
        if !self.mount_path.is_empty() {
            bases.push(self.path());
        }
        let endpoint = self.clone();
        let serve_card = get(move |request: Parts| async move { card::serve(&endpoint, &request) });
        let mut router = Router::new();
        for base in bases {
            for path in [WELL_KNOWN_AGENT_CARD_PATH, legacy::CARD_PATH] {
                router = router.route(&format!("{base}{path}"), serve_card.clone());
            }
        }
        self.with_directions(router)
    }

    pub(crate) fn invoke_router<S: Clone + Send + Sync + 'static>(self: &Arc<Self>) -> Router<S> {
        let path = self.path();
        let endpoint = self.clone();
        let json_rpc = post(move |request: Request| jsonrpc::serve(endpoint, request));
        let endpoints = [self.clone()];
        let check_health = move || async move { health(&endpoints).await };
        let router = rest::router(self).route(&format!("{path}/health"), get(check_health));
        if path.is_empty() {
            // The other methods of `/` are left to the app that mounts us.
            return self.with_directions(router).route("/", json_rpc);
        }
        let router = router
            .route(&format!("{path}/"), json_rpc.clone())
            .route(&path, json_rpc);
        self.with_directions(router)
    }

    /// Answers a wrong method on one of these routes. An unknown path is the app's to answer.
    fn with_directions<S: Clone + Send + Sync + 'static>(
        self: &Arc<Self>,
        router: Router<S>,
    ) -> Router<S> {
        let endpoints = [self.clone()];
        router.method_not_allowed_fallback(move |request: Parts| async move {
            (
                StatusCode::METHOD_NOT_ALLOWED,
                directions(&endpoints, &request),
            )
        })
    }

    /// The response header that names the extensions which a request has turned on.
    pub(crate) fn activated_extensions(&self, context: &CallContext) -> Option<HeaderValue> {
        let activated = self.engine.activated_extensions(context);
        if activated.is_empty() {
            return None;
        }
        activated.join(", ").try_into().ok()
    }

    /// Finds out who calls, and what the request's headers ask for.
    async fn authenticate(&self, parts: &Parts) -> Result<CallContext, ProtocolError> {
        let caller = match &self.auth {
            Some(auth) => auth.identify(&self.engine.catalog.id, parts).await?,
            None => Caller::default(),
        };
        Ok(CallContext {
            caller,
            trace: headers::trace_context(&parts.headers),
            extensions: headers::requested_extensions(&parts.headers),
        })
    }

    /// The body is read only after the caller is known, so that strangers cannot fill memory.
    pub(crate) async fn receive(
        &self,
        parts: &Parts,
        body: Body,
    ) -> Result<(CallContext, Bytes), ProtocolError> {
        match self.authenticate(parts).await {
            Ok(context) => {
                let body = body::read(self, &context.caller, body).await?;
                Ok((context, body))
            }
            Err(refusal) => {
                body::discard(body.into_data_stream(), self.limits().read_timeout);
                Err(refusal)
            }
        }
    }
}

pub(crate) async fn health(endpoints: &[Arc<Endpoint>]) -> Response {
    for endpoint in endpoints {
        if let Err(reason) = endpoint.engine.health().await {
            return (StatusCode::SERVICE_UNAVAILABLE, reason).into_response();
        }
    }
    "ok".into_response()
}
