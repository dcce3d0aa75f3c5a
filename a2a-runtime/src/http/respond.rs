//! Passing a decoded request to the engine, and sending its result, error or stream.

use std::convert::Infallible;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::http::header::{CACHE_CONTROL, CONNECTION, CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE};
use axum::http::{HeaderName, HeaderValue, StatusCode};
use axum::response::Response;
use bytes::Bytes;
use futures_util::future::BoxFuture;
use futures_util::{FutureExt, Stream, StreamExt, stream};
use tokio::sync::oneshot;
use tokio::task::yield_now;
use tokio::time::{Instant, Sleep, sleep, timeout};

use super::budget::{Unsent, check_room, hold};
use super::encode::ResponseEncoder;
use super::{BATCH_BYTES, EXTENSIONS, Endpoint, LEGACY_EXTENSIONS};
use crate::engine::follow::Follower;
use crate::engine::{self, CallContext};
use crate::handler::caller::Caller;
use crate::protocol::error::{ErrorKind, ProtocolError};
use crate::protocol::media;
use crate::protocol::operation::{Operation, OperationResult, Request, Version};
use crate::protocol::task::Event;

/// Python's clients give up after 5 s of silence.
const KEEP_ALIVE: Duration = Duration::from_secs(2);

/// The end of a message's turn.
type TurnEnd = BoxFuture<'static, Result<Event, ProtocolError>>;

/// Answers one request.
pub(super) struct Responder {
    endpoint: Arc<Endpoint>,
    encoder: ResponseEncoder,
    /// Anonymous until the request is decoded.
    caller: Caller,
}

impl Responder {
    pub(super) fn new(endpoint: Arc<Endpoint>, encoder: ResponseEncoder) -> Self {
        Self {
            endpoint,
            encoder,
            caller: Caller::default(),
        }
    }

    pub(super) async fn respond(
        mut self,
        decoded: Result<(CallContext, Request), ProtocolError>,
    ) -> Response {
        let (context, request) = match decoded {
            Ok(call) => call,
            Err(error) => return self.refusal(&self.counted(error)),
        };
        let extensions = self.extensions_header(&context);
        let handled = self.endpoint.engine.handle(&context, request).await;
        self.caller = context.caller;
        let mut response = match handled {
            Ok(engine::Response::Ready(result)) => self.whole(self.encode(&result)),
            Ok(engine::Response::Stream(follower)) => self.event_stream(follower),
            Ok(engine::Response::Pending(accepted)) => {
                // Most turns end at their first poll. Letting that come first spares the send a
                // timer and a wake.
                yield_now().await;
                let mut turn_end: TurnEnd = Box::pin(accepted.settled());
                match timeout(KEEP_ALIVE, &mut turn_end).await {
                    Ok(outcome) => self.whole(self.encode_turn_end(outcome)),
                    Err(_) => self.kept_alive(turn_end),
                }
            }
            Err(error) => self.refusal(&error),
        };
        if let Some((name, value)) = extensions {
            response.headers_mut().insert(name, value);
        }
        response
    }

    fn extensions_header(&self, context: &CallContext) -> Option<(HeaderName, HeaderValue)> {
        let activated = self.endpoint.activated_extensions(context)?;
        let name = match self.encoder.version {
            Version::Current => EXTENSIONS,
            Version::Legacy => LEGACY_EXTENSIONS,
        };
        Some((name, activated))
    }

    /// For an error that the engine's `handle` did not return, and so has not counted.
    fn counted(&self, error: ProtocolError) -> ProtocolError {
        self.endpoint.engine.count_error(&error);
        error
    }

    fn hold(&self, bytes: Vec<u8>) -> Option<Bytes> {
        hold(&self.endpoint.downloads, &self.caller, bytes)
    }

    fn encode(&self, result: &OperationResult) -> Result<Bytes, ProtocolError> {
        check_room(&self.endpoint.downloads, &self.caller, result)
            .map_err(|error| self.counted(error))?;
        let body = self.hold(self.encoder.result(result));
        body.ok_or_else(|| self.counted(Unsent::of(result).into_error()))
    }

    fn encode_turn_end(
        &self,
        outcome: Result<Event, ProtocolError>,
    ) -> Result<Bytes, ProtocolError> {
        let event = outcome.map_err(|error| self.counted(error))?;
        self.encode(&OperationResult::Event(event))
    }

    fn whole(&self, body: Result<Bytes, ProtocolError>) -> Response {
        match body {
            Ok(body) => json_response(body),
            Err(error) => self.refusal(&error),
        }
    }

    fn refusal(&self, error: &ProtocolError) -> Response {
        // Clients lose the type of a JSON-RPC error whose status is not 200. Only the errors that
        // HTTP itself has to act on, with a credential or a retry, are worth that.
        let has_status = self.encoder.is_rest()
            || matches!(
                error.kind,
                ErrorKind::Unauthenticated
                    | ErrorKind::Forbidden
                    | ErrorKind::Unavailable
                    | ErrorKind::RateLimited
            );
        let streams = self.encoder.operation.is_some_and(Operation::streams);
        // The clients of 0.3 read a stream's error only from an event.
        if !has_status && streams && self.encoder.version == Version::Legacy {
            return unbuffered(self.encoder.error_event(error).into(), media::EVENT_STREAM);
        }
        let mut response = json_response(self.encoder.error(error));
        if has_status {
            *response.status_mut() = http_status(error);
        }
        let headers = response.headers_mut();
        if let Some(seconds) = error.seconds_to_wait() {
            headers.insert(RETRY_AFTER, seconds.into());
            // Refused callers that kept their connections could use up the process's files.
            headers.insert(CONNECTION, HeaderValue::from_static("close"));
        }
        if error.kind == ErrorKind::Unauthenticated
            && let Some(auth) = &self.endpoint.auth
        {
            for challenge in auth.challenges() {
                headers.append(WWW_AUTHENTICATE, challenge);
            }
        }
        response
    }

    /// Sends the headers now, and then newlines, which JSON ignores, until the turn ends.
    fn kept_alive(self, turn_end: TurnEnd) -> Response {
        const NEWLINE: Bytes = Bytes::from_static(b"\n");
        let (mut sender, body) = oneshot::channel();
        // A caller that reads nothing would never poll `turn_end` again, and so keep the task's log
        // uncounted. The encoded answer is counted.
        tokio::spawn(async move {
            let outcome = tokio::select! {
                outcome = turn_end => outcome,
                () = sender.closed() => return,
            };
            let encoded = self.encode_turn_end(outcome);
            let _ = sender.send(encoded.unwrap_or_else(|error| self.encoder.error(&error).into()));
        });
        let later = stream::unfold(Some(body), |waiting| async {
            let mut body = waiting?;
            match timeout(KEEP_ALIVE, &mut body).await {
                Ok(sent) => Some((sent.ok()?, None)),
                Err(_) => Some((NEWLINE, Some(body))),
            }
        });
        streamed(stream::iter([NEWLINE]).chain(later), media::JSON)
    }

    fn event_stream(self, mut follower: Follower) -> Response {
        // Google ADK, which streams in 1.0, saves only the last chunk. LiteLLM, CrewAI and Mastra,
        // which stream in 0.3, show every chunk whatever its `append` says.
        follower.closes_with_whole_text = self.encoder.version == Version::Current;
        let watched = self.endpoint.engine.watch(follower);
        // Moving one timer on costs far less than setting one for each token.
        let silence = Box::pin(sleep(KEEP_ALIVE));
        let batches = stream::unfold(Some((self, watched, silence)), |open| async {
            let (responder, watched, mut silence) = open?;
            silence.as_mut().reset(Instant::now() + KEEP_ALIVE);
            let mut slot = watched.lock().await;
            let error = match &mut *slot {
                Ok(follower) => {
                    let batch = responder.next_batch(follower, silence.as_mut()).await?;
                    match responder.hold(batch) {
                        Some(last) if follower.has_ended() => return Some((last, None)),
                        Some(batch) => {
                            drop(slot);
                            return Some((batch, Some((responder, watched, silence))));
                        }
                        None => Unsent::Events.into_error(),
                    }
                }
                Err(error) => error.clone(),
            };
            let event = responder.encoder.error_event(&responder.counted(error));
            Some((event.into(), None))
        });
        streamed(batches, media::EVENT_STREAM)
    }

    /// The events that are ready, or a comment if `silence` ends first. `None` at the end.
    async fn next_batch(
        &self,
        follower: &mut Follower,
        silence: Pin<&mut Sleep>,
    ) -> Option<Vec<u8>> {
        let first = tokio::select! {
            biased;
            first = follower.next() => first,
            () = silence => return Some(b": keep-alive\n\n".into()),
        };
        let mut next = Some(first?);
        let mut batch = Vec::with_capacity(512);
        while let Some(outcome) = next {
            match outcome {
                Ok(event) => self
                    .encoder
                    .write_event(&mut batch, &event, follower.has_ended()),
                Err(error) => batch.extend(self.encoder.error_event(&self.counted(error))),
            }
            if batch.len() >= BATCH_BYTES {
                break;
            }
            next = follower.next().now_or_never().flatten();
        }
        Some(batch)
    }
}

pub(super) fn http_status(error: &ProtocolError) -> StatusCode {
    StatusCode::from_u16(error.kind.codes().http).unwrap_or_default()
}

pub(crate) fn json_response(body: impl Into<Body>) -> Response {
    let mut response = Response::new(body.into());
    let headers = response.headers_mut();
    headers.insert(CONTENT_TYPE, HeaderValue::from_static(media::JSON));
    response
}

fn streamed(
    chunks: impl Stream<Item = Bytes> + Send + 'static,
    media_type: &'static str,
) -> Response {
    let body = Body::from_stream(chunks.map(Ok::<_, Infallible>));
    unbuffered(body, media_type)
}

/// A response that proxies are asked to pass on as it comes.
fn unbuffered(body: Body, media_type: &'static str) -> Response {
    let mut response = Response::new(body);
    let headers = response.headers_mut();
    headers.insert(CONTENT_TYPE, HeaderValue::from_static(media_type));
    headers.insert(
        CACHE_CONTROL,
        HeaderValue::from_static("no-cache, no-transform"),
    );
    headers.insert("x-accel-buffering", HeaderValue::from_static("no"));
    response
}
