//! Reading a request body within the limits.

use std::future::ready;
use std::pin::pin;
use std::time::Duration;

use axum::body::{Body, BodyDataStream, HttpBody};
use axum::http::HeaderMap;
use axum::http::header::{CONTENT_ENCODING, CONTENT_TYPE};
use bytes::Bytes;
use futures_util::{FutureExt, StreamExt};
use tokio::time::error::Elapsed;
use tokio::time::timeout;

use super::Endpoint;
use super::headers::list_items;
use crate::handler::caller::Caller;
use crate::limits::Limits;
use crate::protocol::error::{ErrorKind, ProtocolError, excerpt};
use crate::protocol::json::{self, Excess};
use crate::protocol::media;
use crate::quota::FREE_BYTES;

pub(super) async fn read(
    endpoint: &Endpoint,
    caller: &Caller,
    body: Body,
) -> Result<Bytes, ProtocolError> {
    let patience = endpoint.limits().read_timeout;
    let declared = usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX);
    let mut chunks = body.into_data_stream();
    let outcome = {
        let mut collecting = pin!(collect(endpoint, caller, &mut chunks, declared));
        // Most bodies arrive with their headers, and then the cost of a timer is saved.
        match (&mut collecting).now_or_never() {
            Some(collected) => Ok(collected),
            None => timeout(patience, collecting).await,
        }
    };
    let collected = outcome.map_err(|_: Elapsed| {
        let message = format!("the body took over {patience:?} to arrive (`read_timeout`)");
        ErrorKind::Timeout.with_message(message)
    })?;
    if collected.is_err() {
        discard(chunks, patience);
    }
    collected
}

async fn collect(
    endpoint: &Endpoint,
    caller: &Caller,
    chunks: &mut BodyDataStream,
    declared: usize,
) -> Result<Bytes, ProtocolError> {
    let limit = endpoint.limits().request_bytes;
    if declared > limit {
        return Err(too_large(limit));
    }
    let mut buffer = Vec::new();
    let mut share = None;
    while let Some(chunk) = chunks.next().await {
        let chunk = chunk.map_err(|error| {
            ErrorKind::InvalidRequest.with_message(format!("cannot read the body: {error}"))
        })?;
        let size = buffer.len() + chunk.len();
        if size > limit {
            return Err(too_large(limit));
        }
        let is_whole_body = buffer.is_empty() && size == declared && chunks.is_end_stream();
        if is_whole_body {
            return Ok(chunk);
        }
        if size > buffer.capacity() {
            // A sender can declare any length and send nothing, so the buffer grows only with
            // what has arrived. A chunked body declares none.
            let largest = if declared < size { limit } else { declared };
            let capacity = largest.min(2 * size);
            if capacity > FREE_BYTES {
                let share = share.get_or_insert_with(|| endpoint.uploads.share(caller.id()));
                share.grow_to(capacity).map_err(|no_room| {
                    no_room.into_error("large requests that are arriving (`upload_bytes`)")
                })?;
            }
            buffer.reserve_exact(capacity - buffer.len());
        }
        buffer.extend_from_slice(&chunk);
    }
    Ok(buffer.into())
}

fn too_large(limit: usize) -> ProtocolError {
    let message = format!("the request is over the limit of {limit} bytes (`request_bytes`)");
    ErrorKind::TooLarge.with_message(message)
}

/// Most clients look at the response only when they have sent their whole body. So that they see
/// a refusal, this reads on and keeps nothing.
pub(super) fn discard(chunks: BodyDataStream, patience: Duration) {
    if !chunks.is_end_stream() {
        let draining = chunks.take_while(|chunk| ready(chunk.is_ok())).count();
        tokio::spawn(timeout(patience, draining));
    }
}

/// The body as text that is safe to parse.
pub(super) fn as_json<'a>(
    body: &'a [u8],
    headers: &HeaderMap,
    limits: &Limits,
) -> Result<&'a str, ProtocolError> {
    check_content_type(headers)?;
    check_content_encoding(headers)?;
    if let Some(excess) = json::excess(body, limits.json_depth, limits.decoded_bytes) {
        let message = match excess {
            Excess::Depth => format!(
                "the JSON is nested over the limit of {} levels (`json_depth`)",
                limits.json_depth
            ),
            Excess::Weight => format!(
                "the JSON has so many values that it would take over {} bytes once decoded \
                 (`decoded_bytes`); send it as a file",
                limits.decoded_bytes
            ),
        };
        return Err(ErrorKind::TooLarge.with_message(message));
    }
    let text = str::from_utf8(body).map_err(|error| {
        ErrorKind::Parse.with_message(format!("the body is not UTF-8: {error}"))
    })?;
    Ok(text.trim_start_matches('\u{feff}'))
}

/// Only a compression is refused, because some clients put their character set in this header.
fn check_content_encoding(headers: &HeaderMap) -> Result<(), ProtocolError> {
    const COMPRESSIONS: [&str; 6] = ["gzip", "x-gzip", "deflate", "br", "zstd", "compress"];
    for stated in list_items(headers, CONTENT_ENCODING) {
        if COMPRESSIONS
            .iter()
            .any(|name| name.eq_ignore_ascii_case(stated))
        {
            let message = format!("the Content-Encoding is {stated:?}; send the body uncompressed");
            return Err(ErrorKind::ContentTypeNotSupported.with_message(message));
        }
    }
    Ok(())
}

/// A browser lets any page post a form or plain text here, but asks us first for JSON. Insisting
/// on a JSON type therefore keeps other sites out.
fn check_content_type(headers: &HeaderMap) -> Result<(), ProtocolError> {
    let header = headers.get(CONTENT_TYPE);
    let stated = header.and_then(|value| value.to_str().ok());
    let stated = media::essence(stated.unwrap_or_default());
    if media::admits(media::JSON, stated) || media::admits(media::A2A_JSON, stated) {
        return Ok(());
    }
    let stated = excerpt(stated);
    let message = format!("the Content-Type is {stated:?}, but must be application/json");
    Err(ErrorKind::ContentTypeNotSupported.with_message(message))
}
