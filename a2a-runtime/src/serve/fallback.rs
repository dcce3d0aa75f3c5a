//! What our own listener does with a request that no route takes.

use axum::Router;
use axum::body::HttpBody;
use axum::extract::Request;
use axum::http::request::Parts;
use axum::http::{Method, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use tower_service::Service;

use super::mounted::Mounted;
use crate::http::{directions, serve_json_rpc};

/// Adds JSON-RPC at each agent's base URL, where several frameworks post without reading the card,
/// and gives a 404 or 405 its directions. Neither is a route, so the program's own routes win.
pub(super) fn add_to(routes: Router, mounted: &Mounted) -> Router {
    let mut base_paths = Vec::new();
    let mut at_base = Router::new();
    for endpoint in mounted.endpoints() {
        for path in endpoint.base_paths() {
            let endpoint = endpoint.clone();
            at_base = at_base.route(&path, post(|request| serve_json_rpc(endpoint, request)));
            base_paths.push(path);
        }
    }
    let fallback = Fallback {
        routes: routes.clone(),
        at_base: mounted.with_cors(at_base),
        base_paths,
        mounted: mounted.clone(),
    };
    let handler = move |request| fallback.respond(request);
    routes
        .method_not_allowed_fallback(handler.clone())
        .fallback(handler)
}

#[derive(Clone)]
struct Fallback {
    /// As they came, with any fallback of the program's own.
    routes: Router,
    at_base: Router,
    base_paths: Vec<String>,
    mounted: Mounted,
}

impl Fallback {
    async fn respond(mut self, request: Request) -> Response {
        let (parts, body) = request.into_parts();
        if self.is_call_at_base(&parts) {
            let request = Request::from_parts(parts, body);
            return self.at_base.call(request).await.into_response();
        }
        let request = Request::from_parts(parts.clone(), body);
        let response = self.routes.call(request).await.into_response();
        let status = response.status();
        let is_miss = matches!(
            status,
            StatusCode::NOT_FOUND | StatusCode::METHOD_NOT_ALLOWED
        );
        if is_miss && response.body().is_end_stream() {
            return (status, directions(self.mounted.endpoints(), &parts)).into_response();
        }
        response
    }

    fn is_call_at_base(&self, request: &Parts) -> bool {
        let is_preflight = request.method == Method::OPTIONS && self.mounted.0.cors.is_some();
        let is_base = self
            .base_paths
            .iter()
            .any(|path| path == request.uri.path());
        is_base && (request.method == Method::POST || is_preflight)
    }
}
