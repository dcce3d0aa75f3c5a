//! The HTTP+JSON binding.

use std::sync::Arc;

use axum::Router;
use axum::body::Body;
use axum::extract::{FromRequestParts, RawPathParams, Request};
use axum::http::Method;
use axum::http::request::Parts;
use axum::response::Response;
use axum::routing::any;
use serde_json::Value;

use super::dispatch::{Answer, Params};
use super::respond::Form;
use super::{Endpoint, body, stated_version};
use crate::protocol::error::{ErrorKind, ProtocolError};
use crate::protocol::json::{self, Metadata};
use crate::protocol::request::{Operation, Version};

#[derive(Clone, Copy)]
enum Resource {
    Send,
    Stream,
    Tasks,
    Task,
    Webhooks,
    Webhook,
    Card,
}

const ROUTES: [(&str, Resource); 7] = [
    ("message:send", Resource::Send),
    ("message:stream", Resource::Stream),
    ("tasks", Resource::Tasks),
    ("tasks/{a2a_task}", Resource::Task),
    (
        "tasks/{a2a_task}/pushNotificationConfigs",
        Resource::Webhooks,
    ),
    (
        "tasks/{a2a_task}/pushNotificationConfigs/{a2a_config}",
        Resource::Webhook,
    ),
    ("extendedAgentCard", Resource::Card),
];

pub(super) fn router<S: Clone + Send + Sync + 'static>(endpoint: &Arc<Endpoint>) -> Router<S> {
    let mut router = Router::new();
    let with_tenant = endpoint
        .engine
        .config
        .tenant
        .as_ref()
        .map(|tenant| format!("{}/{tenant}", endpoint.path()));
    for base in [endpoint.path()].into_iter().chain(with_tenant) {
        for (path, resource) in ROUTES {
            let endpoint = endpoint.clone();
            router = router.route(
                &format!("{base}/{path}"),
                any(move |request| serve(endpoint, resource, request)),
            );
        }
    }
    router
}

async fn serve(endpoint: Arc<Endpoint>, resource: Resource, request: Request) -> Response {
    let (mut parts, body) = request.into_parts();
    let mut form = Form::new(None);
    let answer = answer(&endpoint, resource, &mut parts, body, &mut form).await;
    drop(parts);
    form.respond(&endpoint, answer).await
}

async fn answer(
    endpoint: &Endpoint,
    resource: Resource,
    parts: &mut Parts,
    body: Body,
    form: &mut Form,
) -> Result<Answer, ProtocolError> {
    let (origin, body) = endpoint.receive(parts, body).await?;
    if stated_version(parts)? == Some(Version::Legacy) {
        return Err(
            ErrorKind::VersionNotSupported.with_message("A2A 0.3 is served over JSON-RPC only")
        );
    }
    form.extensions = endpoint.activate_extensions(&origin)?;
    let body = match body.trim_ascii() {
        [] => "{}",
        _ if parts.method != Method::POST => "{}",
        body => body::as_json(body, &parts.headers, &endpoint.engine.config.limits)?,
    };
    let (operation, params) = match (resource, &parts.method) {
        (Resource::Send, &Method::POST) => (Operation::Send, None),
        (Resource::Stream, &Method::POST) => (Operation::Stream, None),
        _ => gather(resource, parts, body)
            .await
            .map(|(operation, params)| (operation, Some(params)))?,
    };
    endpoint
        .dispatch(
            (operation, Version::Current),
            Params::Text(params.as_deref().unwrap_or(body)),
            origin,
            parts,
        )
        .await
}

/// Puts what the body, the query and the path say into one object, as JSON-RPC has it.
async fn gather(
    resource: Resource,
    parts: &mut Parts,
    body: &str,
) -> Result<(Operation, String), ProtocolError> {
    let path = RawPathParams::from_request_parts(parts, &())
        .await
        .map_err(|error| ProtocolError::field("path", error))?;
    let named = |wanted| {
        path.iter()
            .find_map(|(name, value)| (name == wanted).then_some(value))
            .unwrap_or_default()
    };
    let (task, verb) = named("a2a_task")
        .split_once(':')
        .unwrap_or((named("a2a_task"), ""));
    let (config, method) = (("id", named("a2a_config")), &parts.method);
    let (operation, ids): (_, &[_]) = match (resource, method, verb) {
        (Resource::Tasks, &Method::GET, _) => (Operation::List, &[]),
        (Resource::Card, &Method::GET, _) => (Operation::ExtendedCard, &[]),
        (Resource::Task, &Method::GET, "") => (Operation::Get, &[("id", task)]),
        (Resource::Task, &Method::POST, "cancel") => (Operation::Cancel, &[("id", task)]),
        // The text of the spec says POST and its proto GET.
        (Resource::Task, &Method::POST | &Method::GET, "subscribe") => {
            (Operation::Subscribe, &[("id", task)])
        }
        (Resource::Webhooks, &Method::POST, "") => (Operation::SetPush, &[("taskId", task)]),
        (Resource::Webhooks, &Method::GET, "") => (Operation::ListPush, &[("taskId", task)]),
        (Resource::Webhook, &Method::GET, "") => (Operation::GetPush, &[("taskId", task), config]),
        (Resource::Webhook, &Method::DELETE, "") => {
            (Operation::DeletePush, &[("taskId", task), config])
        }
        _ => {
            return Err(ErrorKind::MethodNotFound
                .with_message(format!("this path has no {method} operation")));
        }
    };
    let mut params: Metadata = match json::value_in(body) {
        Ok(Value::Object(params)) => params,
        Ok(_) => {
            return Err(ErrorKind::InvalidRequest.with_message("the body must be a JSON object"));
        }
        Err(error) => {
            return Err(ErrorKind::Parse.with_message(format!("the body is not JSON: {error}")));
        }
    };
    for (name, value) in form_urlencoded::parse(parts.uri.query().unwrap_or_default().as_bytes()) {
        let value = match &*name {
            _ if value.is_empty() => continue,
            "includeArtifacts" | "include_artifacts" | "status" => {
                json::value_in(&value.to_lowercase()).unwrap_or(value.into())
            }
            // A `+` that was not escaped.
            "statusTimestampAfter" | "status_timestamp_after" => value.replace(' ', "+").into(),
            _ => value.into(),
        };
        params.insert(name.into(), value);
    }
    params.remove("task_id");
    params.extend(ids.iter().map(|&(name, id)| (name.into(), id.into())));
    Ok((operation, Value::Object(params).to_string()))
}
