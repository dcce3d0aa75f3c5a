//! Decoding JSON-RPC, of both generations.

use std::borrow::Cow;
use std::sync::Arc;

use axum::body::Body;
use axum::http::request::Parts;
use axum::response::Response;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use super::encode::{Binding, ResponseEncoder};
use super::headers::stated_version;
use super::params::{Params, not_json};
use super::respond::Responder;
use super::{Endpoint, body};
use crate::engine::CallContext;
use crate::protocol::error::{ErrorKind, ProtocolError, excerpt};
use crate::protocol::json;
use crate::protocol::operation::{Operation, Request};

/// The id is repeated in every event of a stream, so a long one would multiply.
const MAX_ID_BYTES: usize = 1024;

/// This is no `async fn`, whose future would keep space for both the request and its two halves.
pub(crate) fn serve(
    endpoint: Arc<Endpoint>,
    request: axum::extract::Request,
) -> impl Future<Output = Response> {
    let (parts, body) = request.into_parts();
    async move {
        let mut encoder = ResponseEncoder::new(Binding::JsonRpc { id: None });
        let decoded = decode(&endpoint, &parts, body, &mut encoder).await;
        // The headers point into the connection's read buffer, which it can reuse once they go.
        drop(parts);
        Responder::new(endpoint, encoder).respond(decoded).await
    }
}

/// Tells `encoder` of the id and the version as soon as each is known, so that a refusal takes
/// the form of the request.
async fn decode(
    endpoint: &Endpoint,
    parts: &Parts,
    body: Body,
    encoder: &mut ResponseEncoder,
) -> Result<(CallContext, Request), ProtocolError> {
    let (context, body) = endpoint.receive(parts, body).await?;
    let envelope = parse(body::as_json(&body, &parts.headers, endpoint.limits())?)?;
    if let Some(id) = envelope.id {
        check_id(id)?;
        let id = Some(id.get().into());
        encoder.binding = Binding::JsonRpc { id };
    }
    if envelope.jsonrpc.and_then(as_string).as_deref() != Some("2.0") {
        return Err(invalid_request("`jsonrpc` must be \"2.0\""));
    }
    let Some(method) = envelope.method.and_then(as_string) else {
        return Err(invalid_request("`method` must be a string"));
    };
    let Some((operation, version)) = Operation::from_method(&method) else {
        // A version that we do not serve explains an unknown method best.
        stated_version(parts)?;
        let message = format!("there is no method {:?}", excerpt(&method));
        return Err(ErrorKind::MethodNotFound.with_message(message));
    };
    encoder.version = version;
    encoder.operation = Some(operation);
    // The method has told the version. This only refuses one that we do not serve.
    stated_version(parts)?;
    let params = envelope.params.unwrap_or(Params::Text("{}"));
    let request = params.into_request(operation, version, endpoint, parts)?;
    Ok((context, request))
}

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
    fn map_params<Q>(self, convert: impl FnOnce(P) -> Q) -> Envelope<'a, Q> {
        Envelope {
            jsonrpc: self.jsonrpc,
            id: self.id,
            method: self.method,
            params: self.params.map(convert),
        }
    }
}

fn parse(body: &str) -> Result<Envelope<'_, Params<'_>>, ProtocolError> {
    let mut message = String::new();
    // serde would also read a struct from a list, which in JSON-RPC is a batch.
    if body.trim_start().starts_with('{') {
        if let Some(send) = parse_send(body) {
            return Ok(send);
        }
        match json::parse::<Envelope<'_, &RawValue>>(body) {
            Ok(envelope) => return Ok(envelope.map_params(|params| Params::Text(params.get()))),
            Err(error) => message = format!(": {error}"),
        }
    }
    if let Err(error) = json::parse::<IgnoredAny>(body) {
        return Err(not_json(&error));
    }
    message.insert_str(0, "the body must be one JSON-RPC request object");
    Err(invalid_request(&message))
}

/// The method may stand after the parameters, so most requests take two passes. A send can be
/// megabytes long, so whatever looks like one is first tried as one, in a single pass.
fn parse_send(body: &str) -> Option<Envelope<'_, Params<'_>>> {
    if !body.contains("\"parts\"") {
        return None;
    }
    let envelope: Envelope<'_, _> = json::parse(body).ok()?;
    let (operation, _) = Operation::from_method(&as_string(envelope.method?)?)?;
    let is_send = matches!(operation, Operation::Send | Operation::Stream);
    is_send.then(|| envelope.map_params(Params::Send))
}

fn check_id(id: &RawValue) -> Result<(), ProtocolError> {
    let text = id.get();
    let is_valid = if text.starts_with('"') {
        as_string(id).is_some()
    } else {
        json::parse::<f64>(text).is_ok()
    };
    if !is_valid || text.len() > MAX_ID_BYTES {
        let message = format!("`id` must be a string or a number, of at most {MAX_ID_BYTES} bytes");
        return Err(invalid_request(&message));
    }
    Ok(())
}

fn as_string(raw: &RawValue) -> Option<Cow<'_, str>> {
    /// serde borrows a `Cow` only where it is a field.
    #[derive(Deserialize)]
    struct Borrowed<'a>(#[serde(borrow)] Cow<'a, str>);

    let Borrowed(text) = json::parse(raw.get()).ok()?;
    Some(text)
}

fn invalid_request(message: &str) -> ProtocolError {
    ErrorKind::InvalidRequest.with_message(message)
}
