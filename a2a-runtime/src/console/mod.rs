//! Floor 6: a page to try an agent on. It chats through the public protocol; only the list of
//! tasks and their logs come from here.

use std::sync::Arc;

use axum::Router;
use axum::extract::{Path, Request, State};
use axum::http::header::CONTENT_TYPE;
use axum::http::{HeaderValue, StatusCode};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use serde_json::{Value, json};

use crate::auth::Secret;
use crate::http::{Endpoint, json_response};
use crate::log::entry::{Scope, TaskLog, last_status};
use crate::protocol::card::WELL_KNOWN_AGENT_CARD_PATH;
use crate::protocol::error::excerpt;
use crate::protocol::json;

const BASE: &str = "/_console";
const RECENT_TASKS: usize = 50;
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
/// Each with its path, its media type and its text.
const FILES: [(&str, &str, &str); 9] = [
    ("", HTML, include_str!("page/index.html")),
    ("style.css", STYLE, include_str!("page/style.css")),
    ("main.js", SCRIPT, include_str!("page/main.js")),
    ("dom.js", SCRIPT, include_str!("page/dom.js")),
    ("rpc.js", SCRIPT, include_str!("page/rpc.js")),
    ("chat.js", SCRIPT, include_str!("page/chat.js")),
    ("form.js", SCRIPT, include_str!("page/form.js")),
    ("tasks.js", SCRIPT, include_str!("page/tasks.js")),
    ("timeline.js", SCRIPT, include_str!("page/timeline.js")),
];

struct Console {
    endpoints: Vec<Arc<Endpoint>>,
    token: Secret,
}

/// The routes, and the path to open. A proxy on this machine looks like a local caller, so every
/// route lies below a token that is new at each start.
pub(crate) fn router(endpoints: Vec<Arc<Endpoint>>) -> (Router, String) {
    let token = format!("{:032x}", rand::random::<u128>());
    let address = format!("{BASE}/{token}/");
    let console = Arc::new(Console {
        endpoints,
        token: Secret(token),
    });
    let at = |path: &str| format!("{BASE}/{{token}}/{path}");
    let mut router = Router::new()
        .route(&at("agents"), get(list_agents))
        .route(&at("agents/{agent}/tasks"), get(list_tasks))
        .route(&at("agents/{agent}/tasks/{task}"), get(show_task));
    for (path, media_type, text) in FILES {
        let serve_file = move || async move { ([(CONTENT_TYPE, media_type)], text) };
        router = router.route(&at(path), get(serve_file));
    }
    let router = router
        .route_layer(from_fn_with_state(console.clone(), guard))
        .with_state(console);
    (router, address)
}

/// Lets in only the requests that have the token, and adds the security headers.
async fn guard(State(console): State<Arc<Console>>, request: Request, next: Next) -> Response {
    let token = request.uri().path().split('/').nth(2).unwrap_or_default();
    if Secret(token.into()) != console.token {
        return StatusCode::NOT_FOUND.into_response();
    }
    let mut response = next.run(request).await;
    let headers = response.headers_mut();
    for (name, value) in SECURITY_HEADERS {
        headers.insert(name, HeaderValue::from_static(value));
    }
    response
}

impl Console {
    fn endpoint(&self, agent: &str) -> Result<&Endpoint, StatusCode> {
        let mut endpoints = self.endpoints.iter();
        let found = endpoints.find(|endpoint| *endpoint.engine.catalog.id == *agent);
        Ok(found.ok_or(StatusCode::NOT_FOUND)?)
    }
}

async fn list_agents(State(console): State<Arc<Console>>) -> Response {
    let mut agents = Vec::new();
    for endpoint in &console.endpoints {
        let engine = &endpoint.engine;
        agents.push(json!({
            "id": &*engine.catalog.id,
            "name": engine.catalog.about.name,
            "cardPath": format!("{}{WELL_KNOWN_AGENT_CARD_PATH}", endpoint.prefix),
            "store": engine.tasks.store.describe(),
        }));
    }
    json_response(json::to_vec(&agents))
}

async fn list_tasks(
    State(console): State<Arc<Console>>,
    Path((_token, agent)): Path<(String, String)>,
) -> Result<Response, StatusCode> {
    let store = &console.endpoint(&agent)?.engine.tasks.store;
    let logs = store.queries().recent(&agent, RECENT_TASKS).await;
    let logs = logs.map_err(|_| StatusCode::SERVICE_UNAVAILABLE)?;
    let summaries: Vec<_> = logs.iter().map(summary).collect();
    Ok(json_response(json::to_vec(&summaries)))
}

async fn show_task(
    State(console): State<Arc<Console>>,
    Path((_token, agent, id)): Path<(String, String, String)>,
    request: Request,
) -> Result<Response, StatusCode> {
    let store = &console.endpoint(&agent)?.engine.tasks.store;
    let id = id.parse().map_err(|_| StatusCode::NOT_FOUND)?;
    let scope = Scope {
        agent: agent.into(),
        owner: owner_in_query(&request).map(Into::into),
    };
    let log = match store.read(&scope, id, 0).await {
        Ok(Some(log)) => log,
        Ok(None) => return Err(StatusCode::NOT_FOUND),
        Err(_) => return Err(StatusCode::SERVICE_UNAVAILABLE),
    };
    let mut task = summary(&log);
    task["entries"] = log
        .entries
        .iter()
        .map(|entry| json!({ "at": entry.at.0, "path": entry.path, "record": entry.record }))
        .collect();
    Ok(json_response(json::to_vec(&task)))
}

/// A store finds a task only for its owner, so the page passes on the one that the list gave it.
fn owner_in_query(request: &Request) -> Option<String> {
    let mut query = form_urlencoded::parse(request.uri().query()?.as_bytes());
    let (_, owner) = query.find(|(name, value)| name == "owner" && !value.is_empty())?;
    Some(owner.into_owned())
}

fn summary(TaskLog { info, entries }: &TaskLog) -> Value {
    let (state, updated) = last_status(entries).unwrap_or_default();
    let opening = entries
        .first()
        .and_then(|entry| entry.record.received())
        .map(|received| excerpt(&received.message.text()));
    json!({
        "id": info.id.to_string(),
        "owner": info.scope.owner.as_deref(),
        "contextId": &*info.context_id,
        "tape": info.tape,
        "skill": &*info.skill,
        "state": state.word(),
        "created": info.created.0,
        "updated": updated.0,
        "opening": opening,
    })
}
