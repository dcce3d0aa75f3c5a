//! Floor 6: a page to try an agent on. It sends through the public protocol, and reads through
//! [`Admin`].

mod access;
mod peer;
mod tasks;

use std::net::SocketAddr;
use std::sync::Arc;

use axum::Router;
use axum::extract::{Path, Request, State};
use axum::http::header::CONTENT_TYPE;
use axum::http::{HeaderValue, StatusCode};
use axum::middleware::{Next, from_fn_with_state, map_response};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use serde_json::{Value, json};

use self::access::Access;
use self::peer::Peer;
use crate::admin::Admin;
use crate::http::{Endpoint, json_response};
use crate::protocol::card::WELL_KNOWN_AGENT_CARD_PATH;
use crate::protocol::json;

const BASE: &str = "/_console";
/// The page shows what callers and models wrote, so nothing but its own files may run or load.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; \
                      img-src blob: data:; base-uri 'none'; form-action 'none'; \
                      frame-ancestors 'none'; require-trusted-types-for 'script'";
const SECURITY_HEADERS: [(&str, &str); 6] = [
    ("content-security-policy", POLICY),
    ("referrer-policy", "no-referrer"),
    ("x-content-type-options", "nosniff"),
    ("cache-control", "no-store"),
    ("cross-origin-resource-policy", "same-origin"),
    ("cross-origin-opener-policy", "same-origin"),
];

const HTML: &str = "text/html; charset=utf-8";
const STYLE: &str = "text/css; charset=utf-8";
const SCRIPT: &str = "text/javascript; charset=utf-8";

macro_rules! files {
    ($($name:literal: $media_type:ident,)*) => {
        /// Each with its path, its media type and its text.
        const FILES: &[(&str, &str, &str)] = &[
            ("", HTML, include_str!("page/index.html")),
            $(($name, $media_type, include_str!(concat!("page/", $name))),)*
        ];
    };
}

files! {
    "style.css": STYLE,
    "calls.js": SCRIPT,
    "card.js": SCRIPT,
    "chat.js": SCRIPT,
    "composer.js": SCRIPT,
    "content.js": SCRIPT,
    "controls.js": SCRIPT,
    "dom.js": SCRIPT,
    "files.js": SCRIPT,
    "form.js": SCRIPT,
    "json.js": SCRIPT,
    "main.js": SCRIPT,
    "markdown.js": SCRIPT,
    "place.js": SCRIPT,
    "rows.js": SCRIPT,
    "rpc.js": SCRIPT,
    "schema.js": SCRIPT,
    "server.js": SCRIPT,
    "tape.js": SCRIPT,
    "tasks.js": SCRIPT,
    "time.js": SCRIPT,
    "timeline.js": SCRIPT,
    "turns.js": SCRIPT,
}

/// The routes, and the path to open.
pub(crate) fn router(
    admin: Admin,
    endpoints: &[Arc<Endpoint>],
    addr: SocketAddr,
) -> (Router, String) {
    let access = Arc::new(Access::new(addr));
    let address = format!("{BASE}/{}/", access.key());

    let agents: Vec<_> = endpoints.iter().map(|it| listing(it)).collect();
    let agents = json::to_vec(&agents);
    let list_agents = async move || json_response(agents);
    let mut router = tasks::router(admin, &format!("{BASE}/{{token}}"))
        .route(&format!("{BASE}/{{token}}/agents"), get(list_agents));
    for &(path, media_type, text) in FILES {
        let serve_file = async move || ([(CONTENT_TYPE, media_type)], text);
        router = router.route(&format!("{BASE}/{{token}}/{path}"), get(serve_file));
    }
    let hello = get(prove).with_state(access.clone());
    let router = router
        .route_layer(from_fn_with_state(access, guard))
        .route(&format!("{BASE}/hello/{{challenge}}"), hello)
        .route_layer(from_fn_with_state(addr.port(), refuse_other_users))
        .route_layer(map_response(add_security_headers));
    (router, address)
}

/// Tells the console's routes where a request for them comes from.
pub(crate) fn with_peer(mut request: Request, peer: SocketAddr) -> Request {
    if request.uri().path().starts_with(BASE) {
        request.extensions_mut().insert(Peer(peer));
    }
    request
}

fn listing(endpoint: &Endpoint) -> Value {
    let engine = &endpoint.engine;
    json!({
        "id": &*engine.catalog.id,
        "name": engine.catalog.about.name,
        "cardPath": format!("{}{WELL_KNOWN_AGENT_CARD_PATH}", endpoint.prefix),
        "store": engine.tasks.store.describe(),
    })
}

async fn prove(State(access): State<Arc<Access>>, Path(challenge): Path<String>) -> Response {
    let answer = json!({ "proof": access.proof(&challenge), "run": access.run() });
    json_response(json::to_vec(&answer))
}

async fn guard(State(access): State<Arc<Access>>, request: Request, next: Next) -> Response {
    let token = request.uri().path().split('/').nth(2).unwrap_or_default();
    if !access.admits(token) {
        return StatusCode::NOT_FOUND.into_response();
    }
    next.run(request).await
}

async fn refuse_other_users(State(port): State<u16>, request: Request, next: Next) -> Response {
    const REFUSAL: &str = "The console is only for the user who runs the server.";

    let peer = request.extensions().get::<Peer>();
    if peer.is_none_or(|peer| peer.is_another_user(port)) {
        return (StatusCode::FORBIDDEN, REFUSAL).into_response();
    }
    next.run(request).await
}

async fn add_security_headers(mut response: Response) -> Response {
    let headers = response.headers_mut();
    for (name, value) in SECURITY_HEADERS {
        headers.insert(name, HeaderValue::from_static(value));
    }
    response
}
