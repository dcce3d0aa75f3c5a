//! Decoding the HTTP+JSON binding.

use std::sync::Arc;

use axum::Router;
use axum::body::Body;
use axum::extract::{FromRequestParts, RawPathParams};
use axum::http::Method;
use axum::http::request::Parts;
use axum::response::Response;
use axum::routing::any;
use serde_json::Value;

use super::encode::{Binding, ResponseEncoder};
use super::headers::stated_version;
use super::params::{Params, not_json};
use super::respond::Responder;
use super::{Endpoint, body};
use crate::engine::CallContext;
use crate::protocol::error::{ErrorKind, ProtocolError};
use crate::protocol::json::{self, Metadata};
use crate::protocol::operation::{Operation, Request, Version};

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

/// The path parameters have a prefix, because the app that nests us may have its own.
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
    let mut bases = vec![endpoint.path()];
    if let Some(tenant) = &endpoint.engine.config.tenant {
        bases.push(format!("{}/{tenant}", endpoint.path()));
    }
    let mut router = Router::new();
    for base in bases {
        for (path, resource) in ROUTES {
            let endpoint = endpoint.clone();
            let handler = any(move |request| serve(endpoint, resource, request));
            router = router.route(&format!("{base}/{path}"), handler);
        }
    }
    router
}

async fn serve(
    endpoint: Arc<Endpoint>,
    resource: Resource,
    request: axum::extract::Request,
) -> Response {
    let (mut parts, body) = request.into_parts();
    let decoded = decode(&endpoint, resource, &mut parts, body).await;
    // The headers point into the connection's read buffer, which it can reuse once they go.
    drop(parts);
    let encoder = ResponseEncoder::new(Binding::Rest);
    Responder::new(endpoint, encoder).respond(decoded).await
}

async fn decode(
    endpoint: &Endpoint,
    resource: Resource,
    parts: &mut Parts,
    body: Body,
) -> Result<(CallContext, Request), ProtocolError> {
    let (context, body) = endpoint.receive(parts, body).await?;
    if stated_version(parts)? == Some(Version::Legacy) {
        let message = "A2A 0.3 is served over JSON-RPC only";
        return Err(ErrorKind::VersionNotSupported.with_message(message));
    }
    let body = body.trim_ascii();
    let body = if parts.method == Method::POST && !body.is_empty() {
        body::as_json(body, &parts.headers, endpoint.limits())?
    } else {
        "{}"
    };
    let path = PathParams::read(parts).await?;
    let Some(operation) = operation(resource, &parts.method, &path.verb) else {
        let directions = endpoint.directions(parts);
        let message = format!("this path has no {} operation. {directions}", parts.method);
        return Err(ErrorKind::MethodNotFound.with_message(message));
    };
    let params = if matches!(operation, Operation::Send | Operation::Stream) {
        Params::Text(body)
    } else {
        let mut fields = body_fields(body)?;
        add_query(&mut fields, parts.uri.query().unwrap_or_default());
        path.add_to(&mut fields, resource);
        Params::Fields(fields)
    };
    let request = params.into_request(operation, Version::Current, endpoint, parts)?;
    Ok((context, request))
}

fn operation(resource: Resource, method: &Method, verb: &str) -> Option<Operation> {
    Some(match (resource, method, verb) {
        (Resource::Send, &Method::POST, _) => Operation::Send,
        (Resource::Stream, &Method::POST, _) => Operation::Stream,
        (Resource::Tasks, &Method::GET, _) => Operation::List,
        (Resource::Card, &Method::GET, _) => Operation::ExtendedCard,
        (Resource::Task, &Method::GET, "") => Operation::Get,
        (Resource::Task, &Method::POST, "cancel") => Operation::Cancel,
        // The text of the spec says POST, and its proto GET.
        (Resource::Task, &Method::POST | &Method::GET, "subscribe") => Operation::Subscribe,
        (Resource::Webhooks, &Method::POST, "") => Operation::SetPush,
        (Resource::Webhooks, &Method::GET, "") => Operation::ListPush,
        (Resource::Webhook, &Method::GET, "") => Operation::GetPush,
        (Resource::Webhook, &Method::DELETE, "") => Operation::DeletePush,
        _ => return None,
    })
}

/// What the path names. A piece that it does not have is empty.
#[derive(Default)]
struct PathParams {
    task: String,
    /// What follows the task after a colon, as in `tasks/{id}:cancel`.
    verb: String,
    webhook: String,
}

impl PathParams {
    async fn read(parts: &mut Parts) -> Result<Self, ProtocolError> {
        let raw = RawPathParams::from_request_parts(parts, &())
            .await
            .map_err(|error| ProtocolError::field("path", error))?;
        let mut params = Self::default();
        for (name, value) in &raw {
            match name {
                "a2a_task" => {
                    let (task, verb) = value.split_once(':').unwrap_or((value, ""));
                    params.task = task.into();
                    params.verb = verb.into();
                }
                "a2a_config" => params.webhook = value.into(),
                _ => {}
            }
        }
        Ok(params)
    }

    /// The path wins over the body and the query, whichever way they spell a field.
    fn add_to(self, fields: &mut Metadata, resource: Resource) {
        fields.remove("task_id");
        match resource {
            Resource::Task => {
                fields.insert("id".into(), self.task.into());
            }
            Resource::Webhooks => {
                fields.insert("taskId".into(), self.task.into());
            }
            Resource::Webhook => {
                fields.insert("taskId".into(), self.task.into());
                fields.insert("id".into(), self.webhook.into());
            }
            Resource::Send | Resource::Stream | Resource::Tasks | Resource::Card => {}
        }
    }
}

fn body_fields(body: &str) -> Result<Metadata, ProtocolError> {
    match json::value_in(body) {
        Ok(Value::Object(fields)) => Ok(fields),
        Ok(_) => Err(ErrorKind::InvalidRequest.with_message("the body must be a JSON object")),
        Err(error) => Err(not_json(&error)),
    }
}

fn add_query(fields: &mut Metadata, query: &str) {
    for (name, text) in form_urlencoded::parse(query.as_bytes()) {
        if text.is_empty() {
            continue;
        }
        let value = match &*name {
            // A query has only text, but these are a boolean and an enum that may be a number.
            "includeArtifacts" | "include_artifacts" | "status" => {
                json::value_in(&text.to_lowercase()).unwrap_or(text.into())
            }
            // The `+` of an offset is often left unescaped, and then reads as a space.
            "statusTimestampAfter" | "status_timestamp_after" => text.replace(' ', "+").into(),
            _ => text.into(),
        };
        fields.insert(name.into(), value);
    }
}
