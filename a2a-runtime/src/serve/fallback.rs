//! What our own listener does with a request that no route takes.

use axum::Router;
use axum::body::HttpBody;
use axum::extract::Request;
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use tower_service::Service;

use super::mounted::Mounted;
use crate::http::{directions, health, serve_json_rpc};

/// Adds `/health`, and JSON-RPC at each agent's base URL, where several frameworks post without
/// reading the card. Both stand behind `routes`, so that the program can have those paths.
pub(super) fn add_to(routes: Router, mounted: &Mounted) -> Router {
    let check_health = {
        let mounted = mounted.clone();
        || async move { health(mounted.endpoints()).await }
    };
    let refuse_method = {
        let mounted = mounted.clone();
        |request: Parts| async move {
            let text = directions(mounted.endpoints(), &request);
            (StatusCode::METHOD_NOT_ALLOWED, text)
        }
    };
    let last_resort = {
        let routes = routes.clone();
        let mounted = mounted.clone();
        |request| answer_miss(routes, mounted, request)
    };
    let mut defaults = Router::new().route("/health", get(check_health).fallback(refuse_method));
    for endpoint in mounted.endpoints() {
        let called = endpoint.clone();
        let mut json_rpc = post(|request| serve_json_rpc(called, request));
        if let Some(cors) = &mounted.0.cors {
            // The layer answers the preflight. Other methods are the program's, and get no CORS.
            json_rpc = json_rpc.options(async || ()).route_layer(cors.clone());
        }
        for path in endpoint.base_paths() {
            defaults = defaults.route(&path, json_rpc.clone());
        }
    }
    let mut defaults = defaults
        .method_not_allowed_fallback(last_resort.clone())
        .fallback(last_resort);

    let try_defaults = |request: Request| async move { defaults.call(request).await };
    routes
        .method_not_allowed_fallback(try_defaults.clone())
        .fallback(try_defaults)
}

/// `routes` may have a fallback of the program's own. If not, axum's empty answer gets directions.
async fn answer_miss(mut routes: Router, mounted: Mounted, request: Request) -> Response {
    let (parts, body) = request.into_parts();
    let request = Request::from_parts(parts.clone(), body);
    let response = routes.call(request).await.into_response();
    let status = response.status();
    let is_miss = matches!(
        status,
        StatusCode::NOT_FOUND | StatusCode::METHOD_NOT_ALLOWED
    );
    if is_miss && response.body().is_end_stream() {
        let text = directions(mounted.endpoints(), &parts);
        return (status, text).into_response();
    }
    response
}
