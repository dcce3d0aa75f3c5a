//! Serving the card, with the address that its reader can reach.

use std::sync::Arc;

use axum::extract::OriginalUri;
use axum::http::header::{CACHE_CONTROL, ETAG, HOST, IF_NONE_MATCH, LAST_MODIFIED, VARY};
use axum::http::request::Parts;
use axum::http::uri::Authority;
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use serde_json::json;

use super::headers::{list_items, stated_version};
use super::respond::http_status;
use super::{Endpoint, json_response};
use crate::protocol::card::{Interface, JSON_RPC, REST, WELL_KNOWN_AGENT_CARD_PATH};
use crate::protocol::error::{ErrorKind, ProtocolError, excerpt};
use crate::protocol::operation::Version;
use crate::protocol::{json, legacy};

pub(super) fn serve(endpoint: &Endpoint, request: &Parts) -> Response {
    let cards = &endpoint.engine.config.cards;
    let interfaces = endpoint.interfaces(request);
    let card = match interfaces.and_then(|interfaces| cards.public(interfaces)) {
        Ok(card) => card,
        Err(error) => return (http_status(&error), error.message).into_response(),
    };
    // Only clients of 1.0 state their version. All others get the card that both generations read.
    let body = match stated_version(request) {
        Ok(Some(Version::Current)) => json::to_vec(&card),
        _ => json::to_vec(&legacy::merged_card(&card)),
    };
    let etag = format!("\"{:016x}\"", xxhash_rust::xxh3::xxh3_64(&body));
    let is_cached = list_items(&request.headers, IF_NONE_MATCH)
        .any(|cached| cached == "*" || cached.trim_start_matches("W/") == etag);
    let response = if is_cached {
        StatusCode::NOT_MODIFIED.into_response()
    } else {
        json_response(body)
    };
    let headers = [
        (
            CACHE_CONTROL,
            HeaderValue::from_static("public, max-age=300"),
        ),
        (VARY, HeaderValue::from_static("A2A-Version")),
        (LAST_MODIFIED, endpoint.started.clone()),
    ];
    (headers, [(ETAG, etag)], response).into_response()
}

/// Lists several agents, each with the address of its card.
pub(crate) fn directory(endpoints: &[Arc<Endpoint>], request: &Parts) -> Response {
    let mut agents = Vec::new();
    for endpoint in endpoints {
        let catalog = &endpoint.engine.catalog;
        let url = endpoint.url(request).unwrap_or_default();
        agents.push(json!({
            "id": &*catalog.id,
            "name": catalog.about.name,
            "description": catalog.about.description,
            "cardUrl": endpoint.card_url(&url),
        }));
    }
    json_response(json::to_vec(&json!({ "agents": agents })))
}

/// Where the cards and the endpoints are, for a request that has missed them.
pub(crate) fn directions(endpoints: &[Arc<Endpoint>], request: &Parts) -> String {
    let mut text = format!(
        "Nothing here takes a {} request.\n",
        excerpt(request.method.as_str())
    );
    for endpoint in endpoints {
        text += &endpoint.directions(request);
        text.push('\n');
    }
    text
}

impl Endpoint {
    pub(super) fn directions(&self, request: &Parts) -> String {
        let url = self.url(request).unwrap_or_else(|| self.path());
        let card_url = self.card_url(&url);
        format!("The agent's card is at {card_url} and it takes JSON-RPC by POST at {url}")
    }

    /// The card is served both beside the endpoint at `url` and below it.
    fn card_url(&self, url: &str) -> String {
        let url = url.trim_end_matches('/');
        let base = url.strip_suffix(&self.mount_path).unwrap_or(url);
        format!("{base}{WELL_KNOWN_AGENT_CARD_PATH}")
    }

    /// The ways to call the agent, for the sender of this request, best first.
    pub(crate) fn interfaces(&self, request: &Parts) -> Result<Vec<Interface>, ProtocolError> {
        let Some(url) = self.url(request) else {
            let message = "the request has no valid Host header";
            return Err(ErrorKind::InvalidRequest.with_message(message));
        };
        let interface = |url: &str, binding: &str, version: Version| Interface {
            url: url.into(),
            protocol_binding: binding.into(),
            protocol_version: version.as_str().into(),
            tenant: match version {
                Version::Current => self.engine.config.tenant.clone(),
                Version::Legacy => None,
            },
        };
        let mut interfaces = vec![
            interface(&url, JSON_RPC, Version::Current),
            interface(url.trim_end_matches('/'), REST, Version::Current),
        ];
        #[cfg(feature = "grpc")]
        if self.offers_grpc {
            interfaces.extend(crate::grpc::interface(self, &url));
        }
        interfaces.push(interface(&url, JSON_RPC, Version::Legacy));
        Ok(interfaces)
    }

    /// The public URL, or else one from `Host` and the path that the router was nested under.
    /// Forwarded headers are not trusted, since anyone can send them.
    fn url(&self, request: &Parts) -> Option<String> {
        if let Some(url) = &self.public_url {
            return Some(url.clone());
        }
        let original = match request.extensions.get::<OriginalUri>() {
            Some(OriginalUri(uri)) => uri,
            None => &request.uri,
        };
        let host = match original.authority() {
            Some(authority) => authority.clone(),
            None => Authority::try_from(request.headers.get(HOST)?.as_bytes()).ok()?,
        };
        if host.as_str().contains('@') {
            return None;
        }
        let scheme = match original.scheme_str() {
            Some("https") => "https",
            _ => "http",
        };
        let nested_under = nesting_prefix(original.path(), request.uri.path());
        Some(format!("{scheme}://{host}{nested_under}{}", self.path()))
    }
}

/// What axum took off the original path before a nested router saw it.
fn nesting_prefix<'a>(original: &'a str, seen: &str) -> &'a str {
    match original.strip_suffix(seen) {
        Some(prefix) => prefix,
        // Where nothing is left, the router sees a slash that the original does not have.
        None if seen == "/" => original,
        None => "",
    }
}
