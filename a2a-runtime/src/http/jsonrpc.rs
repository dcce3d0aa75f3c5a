//! The JSON-RPC binding, for both generations.

use std::borrow::Cow;
use std::sync::Arc;

use axum::body::Body;
use axum::extract::Request;
use axum::http::request::Parts;
use axum::response::Response;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::dispatch::Answer;
use super::respond::Form;
use super::{Endpoint, body, stated_version};
use crate::model::error::{ErrorKind, ProtocolError, excerpt};
use crate::model::json;
use crate::model::request::Operation;

/// The id is repeated in every event of a stream.
const LONGEST_ID: usize = 1024;

/// Every field is taken as written, so that a fault in one still leaves the id to answer to.
#[derive(Deserialize)]
struct Envelope<'a> {
    #[serde(borrow)]
    jsonrpc: Option<&'a RawValue>,
    id: Option<&'a RawValue>,
    method: Option<&'a RawValue>,
    params: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

fn text(raw: Option<&RawValue>) -> Option<Cow<'_, str>> {
    json::parse::<Text<'_>>(raw?.get()).ok().map(|text| text.0)
}

pub(super) async fn serve(endpoint: Arc<Endpoint>, request: Request) -> Response {
    let (parts, body) = request.into_parts();
    let mut form = Form::new(None);
    let answer = answer(&endpoint, &parts, body, &mut form).await;
    drop(parts);
    form.id.get_or_insert_with(|| "null".into());
    form.respond(&endpoint, answer).await
}

async fn answer(endpoint: &Endpoint, parts: &Parts, body: Body, form: &mut Form) -> Result<Answer, ProtocolError> {
    let (origin, body) = endpoint.receive(parts, body).await?;
    let body = body::as_json(&body, &parts.headers, &endpoint.engine.rules.limits)?;
    let invalid = |fault: &str| ErrorKind::InvalidRequest.says(fault);
    let envelope: Envelope<'_> = match json::parse(body) {
        Ok(envelope) if body.trim_start().starts_with('{') => envelope,
        _ => {
            let parsed = json::parse::<serde::de::IgnoredAny>(body);
            parsed.map_err(|error| ErrorKind::Parse.says(format!("the body is not JSON: {error}")))?;
            return Err(invalid("the body must be one JSON-RPC request object, with no key twice"));
        }
    };
    if let Some(id) = envelope.id.map(RawValue::get) {
        let is_number =
            id.starts_with(|first: char| first == '-' || first.is_ascii_digit()) && json::parse::<f64>(id).is_ok();
        if id.len() > LONGEST_ID || !(is_number || text(envelope.id).is_some()) {
            return Err(invalid("`id` must be a string or a number, of at most 1024 bytes"));
        }
        form.id = Some(id.into());
    }
    if text(envelope.jsonrpc).is_none_or(|version| version != "2.0") {
        return Err(invalid("`jsonrpc` must be \"2.0\""));
    }
    let method = text(envelope.method).ok_or_else(|| invalid("`method` must be a string"))?;
    let named = Operation::named(&method);
    if let Some((operation, version)) = named {
        (form.streams, form.version) = (operation.streams(), version);
    }
    stated_version(parts)?;
    let named =
        named.ok_or_else(|| ErrorKind::MethodNotFound.says(format!("there is no method {:?}", excerpt(&method))))?;
    form.extensions = endpoint.activate_extensions(&parts.headers)?;
    endpoint.dispatch(named, envelope.params.map_or("{}", RawValue::get), origin, parts).await
}
