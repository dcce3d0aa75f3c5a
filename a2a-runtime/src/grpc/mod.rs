//! Floor 5: the gRPC binding.
//!
//! It [`decode`]s a request, passes it to the engine, and [`respond`]s with what [`encode`] makes
//! of the result. A call is an HTTP request, so callers and bodies are taken in as in `http`.

mod decode;
mod encode;
mod framing;
mod respond;
mod size;
mod status;
mod values;
mod wire;

use std::sync::Arc;

use axum::Router;
use axum::body::Body;
use axum::http::header::CONTENT_TYPE;
use axum::http::request::Parts;
use axum::http::{StatusCode, Uri, Version as HttpVersion};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use tonic::{Code, Status};

use crate::engine::CallContext;
use crate::http::Endpoint;
use crate::http::headers::stated_version;
use crate::protocol::card::Interface;
use crate::protocol::error::{ErrorKind, ProtocolError, excerpt};
use crate::protocol::media;
use crate::protocol::operation::{Operation, Request, Version};

const BINDING: &str = "GRPC";
const MEDIA_TYPE: &str = "application/grpc";
/// The parameter has a prefix, because the app that mounts us may have its own.
const ROUTE: &str = "/lf.a2a.v1.A2AService/{a2a_method}";

/// The service, for all agents of a server that offer gRPC.
pub(crate) fn router<S: Clone + Send + Sync + 'static>(endpoints: &[Arc<Endpoint>]) -> Router<S> {
    let first = match endpoints.first() {
        Some(first) if first.offers_grpc => first,
        _ => return Router::new(),
    };
    let service = Arc::new(Service {
        front: first.clone(),
        agents: endpoints.to_vec(),
    });
    Router::new().route(ROUTE, post(move |request| service.serve(request)))
}

/// The card's entry for an agent whose HTTP endpoint is at `url`. A gRPC address has no path, so
/// among several agents the tenant says which one is meant.
pub(crate) fn interface(endpoint: &Endpoint, url: &str) -> Option<Interface> {
    let url: Uri = url.parse().ok()?;
    let is_secure = url.scheme_str() == Some("https");
    let port = url.port_u16().unwrap_or(if is_secure { 443 } else { 80 });
    let tenant = if endpoint.prefix.is_empty() {
        endpoint.engine.config.tenant.clone()
    } else {
        Some(endpoint.engine.catalog.id.to_string())
    };
    Some(Interface {
        url: format!("{}:{port}", url.host()?),
        protocol_binding: BINDING.into(),
        protocol_version: Version::Current.as_str().into(),
        tenant,
    })
}

struct Service {
    /// Takes a call in before its tenant is known. All agents have the same `auth` and limits.
    front: Arc<Endpoint>,
    agents: Vec<Arc<Endpoint>>,
}

impl Service {
    async fn serve(self: Arc<Self>, request: axum::extract::Request) -> Response {
        let (parts, body) = request.into_parts();
        if !is_grpc(&parts) {
            let advice = "This path takes gRPC: HTTP/2, with the Content-Type application/grpc.\n";
            return (StatusCode::UNSUPPORTED_MEDIA_TYPE, advice).into_response();
        }
        let received = self.receive(&parts, body).await;
        drop(parts);
        match received {
            Ok((endpoint, context, request)) => respond::respond(endpoint, context, request).await,
            Err(status) => status.into_http(),
        }
    }

    async fn receive(
        &self,
        parts: &Parts,
        body: Body,
    ) -> Result<(&Arc<Endpoint>, CallContext, Request), Status> {
        let refuse = |error| respond::counted(&self.front, &error);
        let (context, body) = self.front.receive(parts, body).await.map_err(refuse)?;
        if framing::is_compressed(&body) {
            let error = compression_error(parts);
            self.front.engine.count_error(&error);
            return Err(status::with_code(Code::Unimplemented, &error));
        }
        let (endpoint, request) = self.decode(parts, &body).map_err(refuse)?;
        Ok((endpoint, context, request))
    }

    fn decode(
        &self,
        parts: &Parts,
        body: &[u8],
    ) -> Result<(&Arc<Endpoint>, Request), ProtocolError> {
        if stated_version(parts)? == Some(Version::Legacy) {
            let message = "A2A 0.3 is served over JSON-RPC only";
            return Err(ErrorKind::VersionNotSupported.with_message(message));
        }
        let message = framing::read(body)?;
        let mut request = decode::request(operation(parts)?, message, self.front.limits())?;
        let endpoint = self.agent(request.tenant())?;
        if let Request::GetExtendedCard { interfaces, .. } = &mut request {
            *interfaces = endpoint.interfaces(parts)?;
        }
        Ok((endpoint, request))
    }

    fn agent(&self, tenant: Option<&str>) -> Result<&Arc<Endpoint>, ProtocolError> {
        if self.front.prefix.is_empty() {
            return Ok(&self.front);
        }
        let mut agents = self.agents.iter();
        let named = agents.find(|agent| Some(&*agent.engine.catalog.id) == tenant);
        named.ok_or_else(|| {
            let fault = "must be the id of one of this server's agents, as on that agent's card";
            ProtocolError::field("tenant", fault)
        })
    }
}

/// The status is a trailer, which a caller on HTTP/1 would never see.
fn is_grpc(parts: &Parts) -> bool {
    let header = parts.headers.get(CONTENT_TYPE);
    let stated = header.and_then(|value| value.to_str().ok());
    let stated = media::essence(stated.unwrap_or_default());
    parts.version == HttpVersion::HTTP_2 && stated.trim_end_matches("+proto") == MEDIA_TYPE
}

/// The service's methods have the names that they have in JSON-RPC.
fn operation(parts: &Parts) -> Result<Operation, ProtocolError> {
    let method = parts.uri.path().rsplit('/').next().unwrap_or_default();
    if let Some((operation, Version::Current)) = Operation::from_method(method) {
        return Ok(operation);
    }
    let message = format!("there is no method {:?}", excerpt(method));
    Err(ErrorKind::MethodNotFound.with_message(message))
}

fn compression_error(parts: &Parts) -> ProtocolError {
    let header = parts.headers.get("grpc-encoding");
    let encoding = header.and_then(|value| value.to_str().ok());
    let encoding = excerpt(encoding.unwrap_or_default());
    let message = format!("the grpc-encoding is {encoding:?}; send the message uncompressed");
    ErrorKind::ContentTypeNotSupported.with_message(message)
}
