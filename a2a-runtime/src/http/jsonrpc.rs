//! The JSON-RPC binding, for both generations.

use std::borrow::Cow;
use std::sync::Arc;

use axum::body::Body;
use axum::extract::Request;
use axum::http::request::Parts;
use axum::response::Response;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::dispatch::{Answer, Params};
use super::respond::Form;
use super::{Endpoint, body, stated_version};
use crate::protocol::error::{ErrorKind, ProtocolError, excerpt};
use crate::protocol::json;
use crate::protocol::request::Operation;

/// The id is repeated in every event of a stream.
const LONGEST_ID: usize = 1024;

/// Every field is taken as written, so that a fault in one still leaves the id to answer to.
#[derive(Deserialize)]
struct Envelope<'a, P> {
    #[serde(borrow)]
    jsonrpc: Option<&'a RawValue>,
    id: Option<&'a RawValue>,
    method: Option<&'a RawValue>,
    params: Option<P>,
}

impl<'a, P> Envelope<'a, P> {
    fn map<Q>(self, convert: impl FnOnce(P) -> Q) -> Envelope<'a, Q> {
        Envelope {
            jsonrpc: self.jsonrpc,
            id: self.id,
            method: self.method,
            params: self.params.map(convert),
        }
    }
}

/// A sound send, which may be megabytes, is read in one pass. Anything else takes two.
fn read(body: &str) -> Result<Envelope<'_, Params<'_>>, ProtocolError> {
    let is_object = body.trim_start().starts_with('{');
    let is_send = |envelope: &Envelope<'_, _>| {
        matches!(
            text(envelope.method).and_then(|method| Operation::named(&method)),
            Some((Operation::Send | Operation::Stream, _))
        )
    };
    if is_object
        && body.contains("\"parts\"")
        && let Some(send) = json::parse(body).ok().filter(is_send)
    {
        return Ok(send.map(Params::Send));
    }
    match json::parse::<Envelope<'_, &RawValue>>(body) {
        Ok(envelope) if is_object => Ok(envelope.map(|params| Params::Text(params.get()))),
        unsound => {
            let parsed = json::parse::<serde::de::IgnoredAny>(body);
            parsed.map_err(|error| {
                ErrorKind::Parse.with_message(format!("the body is not JSON: {error}"))
            })?;
            let cause = unsound
                .err()
                .filter(|_| is_object)
                .map(|error| format!(": {error}"))
                .unwrap_or_default();
            Err(ErrorKind::InvalidRequest.with_message(format!(
                "the body must be one JSON-RPC request object{cause}"
            )))
        }
    }
}

#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

fn text(raw: Option<&RawValue>) -> Option<Cow<'_, str>> {
    json::parse::<Text<'_>>(raw?.get()).ok().map(|text| text.0)
}

/// Not an `async fn`, which would keep room for the request twice.
pub(super) fn serve(endpoint: Arc<Endpoint>, request: Request) -> impl Future<Output = Response> {
    let (parts, body) = request.into_parts();
    async move {
        let mut form = Form::new(None);
        let answer = answer(&endpoint, &parts, body, &mut form).await;
        // The headers hold on to the connection's read buffer, which it could else use again.
        drop(parts);
        form.id.get_or_insert_with(|| "null".into());
        form.respond(&endpoint, answer).await
    }
}

async fn answer(
    endpoint: &Endpoint,
    parts: &Parts,
    body: Body,
    form: &mut Form,
) -> Result<Answer, ProtocolError> {
    let (origin, body) = endpoint.receive(parts, body).await?;
    let body = body::as_json(&body, &parts.headers, &endpoint.engine.config.limits)?;
    let invalid = |fault: &str| ErrorKind::InvalidRequest.with_message(fault);
    let envelope = read(body)?;
    if let Some(id) = envelope.id.map(RawValue::get) {
        let is_number = id.starts_with(|first: char| first == '-' || first.is_ascii_digit())
            && json::parse::<f64>(id).is_ok();
        if id.len() > LONGEST_ID || !(is_number || text(envelope.id).is_some()) {
            return Err(invalid(
                "`id` must be a string or a number, of at most 1024 bytes",
            ));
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
    let named = named.ok_or_else(|| {
        ErrorKind::MethodNotFound.with_message(format!("there is no method {:?}", excerpt(&method)))
    })?;
    form.extensions = endpoint.activate_extensions(&origin)?;
    endpoint
        .dispatch(
            named,
            envelope.params.unwrap_or(Params::Text("{}")),
            origin,
            parts,
        )
        .await
}
