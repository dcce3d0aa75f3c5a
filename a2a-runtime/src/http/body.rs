//! Reading a request body within the limits.

use std::time::Duration;

use axum::body::{Body, BodyDataStream, HttpBody};
use axum::http::HeaderMap;
use axum::http::header::CONTENT_TYPE;
use bytes::Bytes;
use futures_util::{FutureExt, StreamExt};
use tokio::time::timeout;

use super::Endpoint;
use super::room::{Buffer, Room};
use crate::limits::Limits;
use crate::protocol::error::{ErrorKind, ProtocolError, excerpt};
use crate::protocol::json;
use crate::protocol::json::Excess;
use crate::protocol::media;

pub(super) async fn read(endpoint: &Endpoint, body: Body) -> Result<Bytes, ProtocolError> {
    let limits = &endpoint.engine.config.limits;
    let declared = usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX);
    let mut chunks = body.into_data_stream();
    let read = match declared > limits.request_bytes {
        true => Ok(Err(too_large(limits))),
        false => {
            let mut collect =
                std::pin::pin!(collect(&mut chunks, declared, limits, &endpoint.uploads));
            // Most bodies have arrived with their headers, and need no timer.
            match (&mut collect).now_or_never() {
                Some(read) => Ok(read),
                None => timeout(limits.read_timeout, collect).await,
            }
        }
    };
    let late = || {
        ErrorKind::Timeout.with_message(format!(
            "the body took over {:?} to arrive (`read_timeout`)",
            limits.read_timeout
        ))
    };
    read.map_err(|_| late())?
        .inspect_err(|_| discard(chunks, limits.read_timeout))
}

fn too_large(limits: &Limits) -> ProtocolError {
    ErrorKind::TooLarge.with_message(format!(
        "the request is over the limit of {} bytes (`request_bytes`)",
        limits.request_bytes
    ))
}

async fn collect(
    chunks: &mut BodyDataStream,
    declared: usize,
    limits: &Limits,
    uploads: &Room,
) -> Result<Bytes, ProtocolError> {
    let mut all = Buffer::new(Vec::new());
    while let Some(chunk) = chunks.next().await {
        let chunk = chunk.map_err(|error| {
            ErrorKind::InvalidRequest.with_message(format!("cannot read the body: {error}"))
        })?;
        let size = all.bytes.len() + chunk.len();
        if size > limits.request_bytes {
            return Err(too_large(limits));
        }
        if all.bytes.is_empty() && size == declared && chunks.is_end_stream() {
            return Ok(chunk);
        }
        if size > all.bytes.capacity() {
            // Room grows with what has arrived, not with what the sender merely declares.
            let room = (2 * size).min(if declared < size {
                limits.request_bytes
            } else {
                declared
            });
            if !all.claim(uploads, room) {
                let message =
                    "too many large requests are arriving (`upload_bytes`); try again later";
                return Err(ErrorKind::Unavailable.with_message(message));
            }
            all.bytes.reserve_exact(room - all.bytes.len());
        }
        all.bytes.extend_from_slice(&chunk);
    }
    Ok(std::mem::take(&mut all.bytes).into())
}

/// Reads on and keeps nothing. Most clients look at the answer only when they have sent all.
pub(super) fn discard(chunks: BodyDataStream, patience: Duration) {
    if !chunks.is_end_stream() {
        tokio::spawn(timeout(
            patience,
            chunks
                .take_while(|chunk| std::future::ready(chunk.is_ok()))
                .count(),
        ));
    }
}

/// Insisting on a JSON type also keeps other sites' pages from posting here unasked.
pub(super) fn as_json<'a>(
    body: &'a [u8],
    headers: &HeaderMap,
    limits: &Limits,
) -> Result<&'a str, ProtocolError> {
    let stated = media::essence(
        headers
            .get(CONTENT_TYPE)
            .and_then(|value| value.to_str().ok())
            .unwrap_or_default(),
    );
    if !media::admits(media::JSON, stated) && !media::admits(media::A2A_JSON, stated) {
        let message = format!(
            "the Content-Type is {:?}, but must be application/json",
            excerpt(stated)
        );
        return Err(ErrorKind::ContentTypeNotSupported.with_message(message));
    }
    if let Some(excess) = json::excess(body, limits.json_depth, limits.decoded_bytes) {
        return Err(ErrorKind::TooLarge.with_message(match excess {
            Excess::Depth => format!("the JSON is nested over the limit of {} levels (`json_depth`)", limits.json_depth),
            Excess::Weight => format!(
                "the JSON has so many values that it would take over {} bytes once decoded (`decoded_bytes`); send it as a file",
                limits.decoded_bytes
            ),
        }));
    }
    let text = str::from_utf8(body).map_err(|error| {
        ErrorKind::Parse.with_message(format!("the body is not UTF-8: {error}"))
    })?;
    Ok(text.trim_start_matches('\u{feff}'))
}
