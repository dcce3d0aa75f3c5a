//! Serving the card, with the address that its reader can reach.

use std::sync::Arc;

use axum::extract::OriginalUri;
use axum::http::header::{CACHE_CONTROL, ETAG, HOST, IF_NONE_MATCH, LAST_MODIFIED, VARY};
use axum::http::request::Parts;
use axum::http::uri::Authority;
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};

use super::{Endpoint, json_response, stated_version};
use crate::protocol::card::{Interface, JSON_RPC, REST, WELL_KNOWN_AGENT_CARD_PATH};
use crate::protocol::json;
use crate::protocol::legacy;
use crate::protocol::request::Version;

pub(super) fn serve(endpoint: &Endpoint, request: &Parts) -> Response {
    let Some(card) = endpoint
        .interfaces(request)
        .map(|interfaces| endpoint.engine.config.cards.public(interfaces))
    else {
        return (
            StatusCode::BAD_REQUEST,
            "the request has no valid Host header",
        )
            .into_response();
    };
    // Only clients of 1.0 say so. All others get the card that both generations can read.
    let body = match stated_version(request) {
        Ok(Some(Version::Current)) => json::to_vec(&card),
        _ => json::to_vec(&legacy::merged_card(&card)),
    };
    let tag = format!("\"{:016x}\"", xxhash_rust::xxh3::xxh3_64(&body));
    let held = request
        .headers
        .get_all(IF_NONE_MATCH)
        .into_iter()
        .filter_map(|value| value.to_str().ok());
    let is_fresh = held
        .flat_map(|list| list.split(','))
        .any(|held| ["*", &tag].contains(&held.trim().trim_start_matches("W/")));
    let headers = [
        (
            CACHE_CONTROL,
            HeaderValue::from_static("public, max-age=300"),
        ),
        (VARY, HeaderValue::from_static("A2A-Version")),
        (LAST_MODIFIED, endpoint.started.clone()),
    ];
    let response = if is_fresh {
        StatusCode::NOT_MODIFIED.into_response()
    } else {
        json_response(body)
    };
    (headers, [(ETAG, tag)], response).into_response()
}

/// Lists several agents, each with the address of its card.
pub(crate) fn directory(endpoints: &[Arc<Endpoint>], request: &Parts) -> Response {
    let entry = |endpoint: &Arc<Endpoint>| {
        let (catalog, url) = (
            &endpoint.engine.catalog,
            endpoint.url(request).unwrap_or_default(),
        );
        let base = url.strip_suffix(&endpoint.mount_path).unwrap_or(&url);
        let (name, description, card) = (
            &catalog.about.name,
            &catalog.about.description,
            format!("{base}{WELL_KNOWN_AGENT_CARD_PATH}"),
        );
        serde_json::json!({ "id": &*catalog.id, "name": name, "description": description, "cardUrl": card })
    };
    json_response(json::to_vec(
        &serde_json::json!({ "agents": endpoints.iter().map(entry).collect::<Vec<_>>() }),
    ))
}

impl Endpoint {
    pub(super) fn interfaces(&self, request: &Parts) -> Option<Vec<Interface>> {
        let url = self.url(request)?;
        let interface = |url: &str, binding: &str, version: Version| Interface {
            url: url.into(),
            protocol_binding: binding.into(),
            protocol_version: version.as_str().into(),
            tenant: self
                .engine
                .config
                .tenant
                .clone()
                .filter(|_| version == Version::Current),
        };
        Some(vec![
            interface(&url, JSON_RPC, Version::Current),
            interface(url.trim_end_matches('/'), REST, Version::Current),
            interface(&url, JSON_RPC, Version::Legacy),
        ])
    }

    /// The public URL, or else one from `Host` and the path that the router was nested under.
    /// Forwarded headers are not trusted, since anyone can send them.
    fn url(&self, request: &Parts) -> Option<String> {
        if self.public_url.is_some() {
            return self.public_url.clone();
        }
        let whole = request
            .extensions
            .get::<OriginalUri>()
            .map_or(&request.uri, |original| &original.0);
        let host = whole
            .authority()
            .cloned()
            .or_else(|| Authority::try_from(request.headers.get(HOST)?.as_bytes()).ok())?;
        let own = request.uri.path();
        let nested = whole
            .path()
            .strip_suffix(own)
            .or((own == "/").then(|| whole.path()))
            .unwrap_or_default();
        let scheme = whole
            .scheme_str()
            .filter(|scheme| *scheme == "https")
            .unwrap_or("http");
        (!host.as_str().contains('@')).then(|| format!("{scheme}://{host}{nested}{}", self.path()))
    }
}
