//! Floor 5: a page to try an agent on. It chats through the public protocol; only the list of
//! tasks and their logs come from here.

use std::sync::Arc;

use axum::Router;
use axum::extract::{Path, Request, State};
use axum::http::header::{
    CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS,
};
use axum::http::{HeaderName, HeaderValue, StatusCode};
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
const RECENT: usize = 50;
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src blob: data:; \
                      base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'";
const SCRIPT: &str = "text/javascript; charset=utf-8";
const FILES: [(&str, &str, &str); 8] = [
    ("", "text/html; charset=utf-8", include_str!("index.html")),
    (
        "style.css",
        "text/css; charset=utf-8",
        include_str!("style.css"),
    ),
    ("main.js", SCRIPT, include_str!("main.js")),
    ("dom.js", SCRIPT, include_str!("dom.js")),
    ("rpc.js", SCRIPT, include_str!("rpc.js")),
    ("chat.js", SCRIPT, include_str!("chat.js")),
    ("form.js", SCRIPT, include_str!("form.js")),
    ("tasks.js", SCRIPT, include_str!("tasks.js")),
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
    let files = FILES
        .into_iter()
        .fold(Router::new(), |router, (path, media_type, text)| {
            router.route(
                &at(path),
                get(move || async move { ([(CONTENT_TYPE, media_type)], text) }),
            )
        });
    let router = files
        .route(&at("agents"), get(agents))
        .route(&at("agents/{agent}/tasks"), get(tasks));
    let router = router.route(&at("agents/{agent}/tasks/{task}"), get(task));
    (
        router
            .route_layer(from_fn_with_state(console.clone(), guard))
            .with_state(console),
        address,
    )
}

async fn guard(State(console): State<Arc<Console>>, request: Request, next: Next) -> Response {
    let token = request.uri().path().split('/').nth(2).unwrap_or_default();
    if Secret(token.into()) != console.token {
        return StatusCode::NOT_FOUND.into_response();
    }
    let mut response = next.run(request).await;
    let headers = [
        (CONTENT_SECURITY_POLICY, POLICY),
        (REFERRER_POLICY, "no-referrer"),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (CACHE_CONTROL, "no-store"),
        (
            HeaderName::from_static("cross-origin-resource-policy"),
            "same-origin",
        ),
        (
            HeaderName::from_static("cross-origin-opener-policy"),
            "same-origin",
        ),
    ];
    response
        .headers_mut()
        .extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}

async fn agents(State(console): State<Arc<Console>>) -> Response {
    let agent = |endpoint: &Arc<Endpoint>| {
        let (catalog, store) = (
            &endpoint.engine.catalog,
            endpoint.engine.tasks.store.describe(),
        );
        json!({ "id": &*catalog.id, "name": catalog.about.name, "cardPath": format!("{}{WELL_KNOWN_AGENT_CARD_PATH}", endpoint.prefix), "store": store })
    };
    json_response(json::to_vec(
        &console.endpoints.iter().map(agent).collect::<Value>(),
    ))
}

impl Console {
    fn endpoint(&self, agent: &str) -> Result<&Endpoint, StatusCode> {
        self.endpoints
            .iter()
            .map(|endpoint| &**endpoint)
            .find(|endpoint| *endpoint.engine.catalog.id == *agent)
            .ok_or(StatusCode::NOT_FOUND)
    }
}

async fn tasks(
    State(console): State<Arc<Console>>,
    Path((_, agent)): Path<(String, String)>,
) -> Result<Response, StatusCode> {
    let recent = console
        .endpoint(&agent)?
        .engine
        .tasks
        .store
        .queries()
        .recent(&agent, RECENT)
        .await;
    Ok(json_response(json::to_vec(
        &recent
            .map_err(|_| StatusCode::SERVICE_UNAVAILABLE)?
            .iter()
            .map(summary)
            .collect::<Value>(),
    )))
}

async fn task(
    State(console): State<Arc<Console>>,
    Path((_, agent, id)): Path<(String, String, String)>,
    request: Request,
) -> Result<Response, StatusCode> {
    let mut query = form_urlencoded::parse(request.uri().query().unwrap_or_default().as_bytes());
    let owner = query
        .find(|(name, owner)| name == "owner" && !owner.is_empty())
        .map(|(_, owner)| owner.into());
    let (store, id) = (
        &console.endpoint(&agent)?.engine.tasks.store,
        id.parse().map_err(|_| StatusCode::NOT_FOUND)?,
    );
    let log = store
        .read(
            &Scope {
                agent: agent.into(),
                owner,
            },
            id,
            0,
        )
        .await;
    let log = log
        .map_err(|_| StatusCode::SERVICE_UNAVAILABLE)?
        .ok_or(StatusCode::NOT_FOUND)?;
    let mut whole = summary(&log);
    whole["entries"] = log
        .entries
        .iter()
        .map(|entry| json!({ "at": entry.at.0, "record": entry.record }))
        .collect();
    Ok(json_response(json::to_vec(&whole)))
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
