//! Floor 4: the card, JSON-RPC and REST over HTTP.

mod body;
mod card;
mod dispatch;
mod jsonrpc;
mod respond;
mod rest;
mod room;

use std::sync::Arc;

use axum::Router;
use axum::body::{Body, Bytes};
use axum::extract::Request;
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderName, HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};

pub(crate) use self::card::directory;
pub(crate) use self::respond::json_response;
pub(crate) use self::room::Room;
use crate::auth::Auth;
use crate::engine::{CallContext, Engine};
use crate::protocol::card::{OLD_CARD_PATH, WELL_KNOWN_AGENT_CARD_PATH};
use crate::protocol::error::{ErrorKind, ProtocolError, excerpt};
use crate::protocol::request::Version;

pub(crate) const VERSION: HeaderName = HeaderName::from_static("a2a-version");
pub(crate) const EXTENSIONS: HeaderName = HeaderName::from_static("a2a-extensions");
pub(crate) const OLD_EXTENSIONS: HeaderName = HeaderName::from_static("x-a2a-extensions");
const TRACEPARENT: HeaderName = HeaderName::from_static("traceparent");

/// One agent on the network.
pub(crate) struct Endpoint {
    pub(crate) engine: Arc<Engine>,
    pub(crate) auth: Option<Auth>,
    /// `/<id>` among several agents, else empty.
    pub(crate) prefix: String,
    /// Without a trailing slash, so the root is empty.
    pub(crate) mount_path: String,
    pub(crate) public_url: Option<String>,
    pub(crate) started: HeaderValue,
    /// Shared by all agents of the server.
    pub(crate) uploads: Room,
    pub(crate) downloads: Room,
}

impl Endpoint {
    /// The path of JSON-RPC, and the base of the REST paths.
    pub(crate) fn path(&self) -> String {
        format!("{}{}", self.prefix, self.mount_path)
    }

    pub(crate) fn card_router<S: Clone + Send + Sync + 'static>(self: &Arc<Self>) -> Router<S> {
        [WELL_KNOWN_AGENT_CARD_PATH, OLD_CARD_PATH]
            .into_iter()
            .fold(Router::new(), |router, path| {
                let endpoint = self.clone();
                let handler = move |request: Request| async move {
                    card::serve(&endpoint, &request.into_parts().0)
                };
                router.route(&format!("{}{path}", self.prefix), get(handler))
            })
    }

    pub(crate) fn invoke_router<S: Clone + Send + Sync + 'static>(self: &Arc<Self>) -> Router<S> {
        let (endpoint, checked, path) = (self.clone(), self.clone(), self.path());
        let json_rpc = post(move |request| jsonrpc::serve(endpoint, request));
        let mut router = rest::router(self).route(&format!("{path}/"), json_rpc.clone());
        if !path.is_empty() {
            router = router.route(&path, json_rpc);
        }
        router.route(
            &format!("{path}/health"),
            get(move || async move { health(std::slice::from_ref(&checked)).await }),
        )
    }

    pub(crate) fn json_rpc(self: Arc<Self>, request: Request) -> impl Future<Output = Response> {
        jsonrpc::serve(self, request)
    }

    /// Authenticates a request, and only then takes in its body.
    async fn receive(
        &self,
        parts: &Parts,
        body: Body,
    ) -> Result<(CallContext, Bytes), ProtocolError> {
        let identified = match &self.auth {
            Some(auth) => auth.identify(&self.engine.catalog.id, parts).await,
            None => Ok(Default::default()),
        };
        let caller = match identified {
            Ok(caller) => caller,
            Err(refusal) => {
                body::discard(
                    body.into_data_stream(),
                    self.engine.config.limits.read_timeout,
                );
                return Err(refusal);
            }
        };
        let traceparent = parts
            .headers
            .get(TRACEPARENT)
            .and_then(|value| value.to_str().ok());
        let traceparent = traceparent
            .filter(|value| is_traceparent(value))
            .map(Into::into);
        Ok((
            CallContext {
                caller,
                traceparent,
                extensions: requested_extensions(&parts.headers),
            },
            body::read(self, body).await?,
        ))
    }

    fn activate_extensions(
        &self,
        context: &CallContext,
    ) -> Result<Option<HeaderValue>, ProtocolError> {
        self.engine.check_required_extensions(context)?;
        let active = self.engine.activated_extensions(context);
        if active.is_empty() {
            return Ok(None);
        }
        Ok(active.join(", ").try_into().ok())
    }
}

fn requested_extensions(headers: &HeaderMap) -> Vec<String> {
    headers
        .get_all(EXTENSIONS)
        .into_iter()
        .chain(headers.get_all(OLD_EXTENSIONS))
        .filter_map(|value| value.to_str().ok())
        .flat_map(|list| list.split(','))
        .map(|uri| uri.trim().to_owned())
        .collect()
}

pub(crate) async fn health(endpoints: &[Arc<Endpoint>]) -> Response {
    for endpoint in endpoints {
        if let Some(ailment) = endpoint.engine.ailment().await {
            return (StatusCode::SERVICE_UNAVAILABLE, ailment).into_response();
        }
    }
    "ok".into_response()
}

/// The version that a request states, in its header or its query.
fn stated_version(parts: &Parts) -> Result<Option<Version>, ProtocolError> {
    let header = parts
        .headers
        .get(VERSION)
        .map(|value| String::from_utf8_lossy(value.as_bytes()));
    let query = || {
        let mut pairs = form_urlencoded::parse(parts.uri.query()?.as_bytes());
        pairs.find_map(|(name, value)| name.eq_ignore_ascii_case(VERSION.as_str()).then_some(value))
    };
    let Some(stated) = header
        .or_else(query)
        .filter(|stated| !stated.trim().is_empty())
    else {
        return Ok(None);
    };
    let unknown = || {
        ErrorKind::VersionNotSupported.with_message(format!(
            "A2A {:?} is not served; 1.0 and 0.3 are",
            excerpt(&stated)
        ))
    };
    Version::parse(&stated).map(Some).ok_or_else(unknown)
}

/// As W3C Trace Context has it: version, trace id, parent id and flags, in lower-case hex.
fn is_traceparent(value: &str) -> bool {
    let is_hex = |field: &str| {
        field
            .bytes()
            .all(|digit| matches!(digit, b'0'..=b'9' | b'a'..=b'f'))
    };
    let ids_are_set = value
        .split('-')
        .skip(1)
        .take(2)
        .all(|id| id.bytes().any(|digit| digit != b'0'));
    value.split('-').map(str::len).eq([2, 32, 16, 2])
        && value.split('-').all(is_hex)
        && ids_are_set
        && !value.starts_with("ff")
}
