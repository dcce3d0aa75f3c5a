//! The HTTP+JSON binding.

use reqwest::{Method, Url};
use serde_json::Value;

use super::error::ClientError;
use super::http::HttpCall;
use super::refusal;
use crate::protocol::legacy;
use crate::protocol::operation::{Operation, Version};

pub(super) fn request(
    base: &Url,
    version: Version,
    operation: Operation,
    mut params: Value,
) -> Result<HttpCall, ClientError> {
    let (method, route) = match version {
        Version::Current => route(operation),
        Version::Legacy => {
            params =
                legacy::client::rest_params(operation, params).map_err(ClientError::invalid)?;
            legacy_route(operation)
        }
    };
    let mut path = base.path().trim_end_matches('/').to_owned();
    if params.get("tenant").is_some() {
        path = format!("{path}/{}", take_segment(&mut params, "tenant")?);
    }
    let mut route = route.to_owned();
    for name in ["taskId", "id"] {
        let placeholder = format!("{{{name}}}");
        if route.contains(&placeholder) {
            route = route.replace(&placeholder, &take_segment(&mut params, name)?);
        }
    }
    if version == Version::Legacy {
        path.push_str(legacy::client::REST_PREFIX);
    }
    let mut url = base.clone();
    url.set_path(&format!("{path}/{route}"));

    let body = if method == Method::POST {
        Some(params)
    } else {
        add_query(&mut url, &params);
        None
    };
    Ok(HttpCall { method, url, body })
}

/// A name in braces stands for the parameter of that name.
fn route(operation: Operation) -> (Method, &'static str) {
    const WEBHOOKS: &str = "tasks/{taskId}/pushNotificationConfigs";
    const WEBHOOK: &str = "tasks/{taskId}/pushNotificationConfigs/{id}";
    match operation {
        Operation::Send => (Method::POST, "message:send"),
        Operation::Stream => (Method::POST, "message:stream"),
        Operation::Get => (Method::GET, "tasks/{id}"),
        Operation::List => (Method::GET, "tasks"),
        Operation::Cancel => (Method::POST, "tasks/{id}:cancel"),
        Operation::Subscribe => (Method::POST, "tasks/{id}:subscribe"),
        Operation::SetPush => (Method::POST, WEBHOOKS),
        Operation::GetPush => (Method::GET, WEBHOOK),
        Operation::ListPush => (Method::GET, WEBHOOKS),
        Operation::DeletePush => (Method::DELETE, WEBHOOK),
        Operation::ExtendedCard => (Method::GET, "extendedAgentCard"),
    }
}

fn legacy_route(operation: Operation) -> (Method, &'static str) {
    match legacy::client::rest_get_route(operation) {
        Some(path) => (Method::GET, path),
        None => route(operation),
    }
}

/// Moves a parameter into the path, where it has to stay one segment whatever it holds.
fn take_segment(params: &mut Value, name: &str) -> Result<String, ClientError> {
    let value = params.as_object_mut().and_then(|all| all.remove(name));
    let text = value.as_ref().and_then(Value::as_str).unwrap_or_default();
    // A URL's parser resolves these, escaped or not.
    if matches!(text, "" | "." | "..") {
        let fault = format!("`{name}` is {text:?}, which cannot be part of a path");
        return Err(ClientError::Invalid(fault));
    }
    let escaped: String = form_urlencoded::byte_serialize(text.as_bytes()).collect();
    Ok(escaped.replace('+', "%20"))
}

fn add_query(url: &mut Url, params: &Value) {
    let Some(params) = params.as_object() else {
        return;
    };
    for (name, value) in params {
        let text = match value {
            Value::String(text) => text.clone(),
            other => other.to_string(),
        };
        if !text.is_empty() {
            url.query_pairs_mut().append_pair(name, &text);
        }
    }
}

pub(super) fn result(
    version: Version,
    operation: Operation,
    body: Value,
) -> Result<Value, ClientError> {
    // A stream has sent its status by the time it fails, so the error comes as an event.
    if !body["error"].is_null() {
        return Err(ClientError::Refused(refusal::in_rest_stream(&body)));
    }
    match version {
        Version::Current => Ok(body),
        Version::Legacy => {
            legacy::client::rest_result(operation, body).map_err(ClientError::bad_response)
        }
    }
}
