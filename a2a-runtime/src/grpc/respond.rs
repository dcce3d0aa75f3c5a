//! Passing a decoded request to the engine, and sending its result, stream or status.

use std::convert::Infallible;
use std::sync::Arc;

use axum::body::Body;
use axum::http::header::CONTENT_TYPE;
use axum::http::{HeaderMap, HeaderValue};
use axum::response::Response;
use bytes::Bytes;
use futures_util::{FutureExt, Stream, StreamExt, stream};
use http_body_util::StreamBody;
use hyper::body::Frame;
use tonic::Status;

use super::{MEDIA_TYPE, encode, status};
use crate::engine::follow::Follower;
use crate::engine::{self, CallContext};
use crate::handler::caller::Caller;
use crate::http::budget::{Unsent, check_room, hold};
use crate::http::{BATCH_BYTES, EXTENSIONS, Endpoint};
use crate::protocol::error::ProtocolError;
use crate::protocol::operation::{OperationResult, Request};

pub(super) async fn respond(
    endpoint: &Arc<Endpoint>,
    context: CallContext,
    request: Request,
) -> Response {
    let caller = &context.caller;
    let mut response = match endpoint.engine.handle(&context, request).await {
        Ok(engine::Response::Ready(result)) => unary(endpoint, caller, Ok(*result)),
        Ok(engine::Response::Pending(accepted)) => {
            let outcome = accepted.settled().await;
            unary(endpoint, caller, outcome.map(OperationResult::Event))
        }
        Ok(engine::Response::Stream(follower)) => {
            event_stream(endpoint.clone(), caller.clone(), follower)
        }
        Err(error) => status::of(&error).into_http(),
    };
    if let Some(activated) = endpoint.activated_extensions(&context) {
        response.headers_mut().insert(EXTENSIONS, activated);
    }
    response
}

/// For an error that the engine's `handle` did not return, and so has not counted.
pub(super) fn counted(endpoint: &Endpoint, error: &ProtocolError) -> Status {
    endpoint.engine.count_error(error);
    status::of(error)
}

fn unary(
    endpoint: &Endpoint,
    caller: &Caller,
    outcome: Result<OperationResult, ProtocolError>,
) -> Response {
    match outcome.and_then(|result| encode_within_budget(endpoint, caller, result)) {
        Ok(message) => response(stream::iter([Frame::data(message), trailers(None)])),
        Err(error) => counted(endpoint, &error).into_http(),
    }
}

fn encode_within_budget(
    endpoint: &Endpoint,
    caller: &Caller,
    result: OperationResult,
) -> Result<Bytes, ProtocolError> {
    check_room(&endpoint.downloads, caller, &result)?;
    let unsent = Unsent::of(&result);
    let mut message = Vec::new();
    encode::result(&mut message, result)?;
    let held = hold(&endpoint.downloads, caller, message);
    held.ok_or_else(|| unsent.into_error())
}

fn event_stream(endpoint: Arc<Endpoint>, caller: Caller, follower: Follower) -> Response {
    let watched = endpoint.engine.watch(follower);
    let steps = stream::unfold(Some((endpoint, caller, watched)), |open| async {
        let (endpoint, caller, watched) = open?;
        let mut batch = Vec::new();
        let mut outcome = match &mut *watched.lock().await {
            Ok(follower) => fill_batch(&mut batch, follower).await,
            Err(error) => Err(error.clone()),
        };
        let mut frames = Vec::new();
        match hold(&endpoint.downloads, &caller, batch) {
            Some(batch) => frames.push(Frame::data(batch)),
            None => outcome = Err(Unsent::Events.into_error()),
        }
        let failure = match outcome {
            Ok(Progress::Open) => return Some((frames, Some((endpoint, caller, watched)))),
            Ok(Progress::Ended) => None,
            Err(error) => Some(counted(&endpoint, &error)),
        };
        frames.push(trailers(failure));
        Some((frames, None))
    });
    response(steps.flat_map(stream::iter))
}

enum Progress {
    Open,
    Ended,
}

/// Waits for an event, and adds those that are ready with it.
async fn fill_batch(
    batch: &mut Vec<u8>,
    follower: &mut Follower,
) -> Result<Progress, ProtocolError> {
    let mut next = follower.next().await;
    while let Some(event) = next {
        encode::result(batch, OperationResult::Event(event?))?;
        if follower.has_ended() {
            break;
        }
        if batch.len() >= BATCH_BYTES {
            return Ok(Progress::Open);
        }
        let Some(ready) = follower.next().now_or_never() else {
            return Ok(Progress::Open);
        };
        next = ready;
    }
    Ok(Progress::Ended)
}

fn trailers(failure: Option<Status>) -> Frame<Bytes> {
    let status = failure.unwrap_or_else(|| Status::ok(""));
    let mut trailers = HeaderMap::new();
    // It escapes what it writes, so it has nothing to refuse.
    let _ = status.add_header(&mut trailers);
    Frame::trailers(trailers)
}

fn response(frames: impl Stream<Item = Frame<Bytes>> + Send + 'static) -> Response {
    let body = StreamBody::new(frames.map(Ok::<_, Infallible>));
    let mut response = Response::new(Body::new(body));
    let headers = response.headers_mut();
    headers.insert(CONTENT_TYPE, HeaderValue::from_static(MEDIA_TYPE));
    response
}
