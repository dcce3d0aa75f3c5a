//! Writing results, errors and streams in the form that a request came in.

use std::convert::Infallible;
use std::pin::Pin;
use std::time::Duration;

use axum::body::Body;
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE};
use axum::http::{HeaderValue, StatusCode};
use axum::response::Response;
use bytes::Bytes;
use futures_util::{FutureExt, StreamExt, stream};
use serde_json::{Value, json};
use tokio::time::timeout;

use super::dispatch::{Answer, Payload};
use super::room::Room;
use super::{EXTENSIONS, Endpoint, OLD_EXTENSIONS};
use crate::engine::follow::Follower;
use crate::protocol::error::{ErrorKind, ProtocolError};
use crate::protocol::json;
use crate::protocol::legacy::{Old, OldEvent, merged_card};
use crate::protocol::media;
use crate::protocol::part::Part;
use crate::protocol::request::Version;
use crate::protocol::task::{Event, Task};

/// Python's clients give up after 5 s of silence.
const KEEP_ALIVE: Duration = Duration::from_secs(2);
/// Events that are ready together go out in one write, up to about this size.
const BATCH_BYTES: usize = 32 << 10;

const CROWDED: &str = "too many large answers are being sent (`download_bytes`)";

/// The form of a request, which its answer takes too.
pub(super) struct Form {
    /// The JSON-RPC id as it was written. `None` for REST.
    pub(super) id: Option<Box<str>>,
    pub(super) version: Version,
    pub(super) streams: bool,
    pub(super) extensions: Option<HeaderValue>,
}

pub(crate) fn json_response(body: impl Into<Body>) -> Response {
    let mut response = Response::new(body.into());
    response
        .headers_mut()
        .insert(CONTENT_TYPE, HeaderValue::from_static(media::JSON));
    response
}

fn unbuffered(mut response: Response, media_type: &'static str) -> Response {
    let headers = response.headers_mut();
    headers.insert(CONTENT_TYPE, HeaderValue::from_static(media_type));
    headers.insert(
        CACHE_CONTROL,
        HeaderValue::from_static("no-cache, no-transform"),
    );
    headers.insert("x-accel-buffering", HeaderValue::from_static("no"));
    response
}

impl Form {
    pub(super) fn new(id: Option<Box<str>>) -> Self {
        Self {
            id,
            version: Version::Current,
            streams: false,
            extensions: None,
        }
    }

    pub(super) async fn respond(
        mut self,
        endpoint: &Endpoint,
        answer: Result<Answer, ProtocolError>,
    ) -> Response {
        let name = if self.version == Version::Legacy {
            OLD_EXTENSIONS
        } else {
            EXTENSIONS
        };
        let extensions = self.extensions.take();
        let mut response = match answer {
            Ok(Answer::Now(payload)) => self.answer(endpoint, Ok(&payload)),
            Ok(Answer::Stream(follower)) => self.stream(follower, endpoint.downloads.clone()),
            Ok(Answer::Later(accepted)) => {
                let mut settled = Box::pin(accepted.settled());
                match timeout(KEEP_ALIVE, &mut settled).await {
                    Ok(outcome) => self.answer(
                        endpoint,
                        outcome.map(|event| Payload::Event(event, true)).as_ref(),
                    ),
                    Err(_) => self.keep_alive(settled, endpoint.downloads.clone()),
                }
            }
            Err(error) => self.refuse(endpoint, &error),
        };
        response
            .headers_mut()
            .extend(extensions.map(|active| (name, active)));
        response
    }

    fn answer(&self, endpoint: &Endpoint, outcome: Result<&Payload, &ProtocolError>) -> Response {
        let body = outcome
            .map_err(Clone::clone)
            .and_then(|payload| self.encode_within(&endpoint.downloads, payload));
        body.map_or_else(|error| self.refuse(endpoint, &error), json_response)
    }

    fn encode_within(&self, room: &Room, payload: &Payload) -> Result<Bytes, ProtocolError> {
        room.hold(self.encode(Ok(payload)))
            .ok_or_else(|| match payload {
                // The message has run, so the caller is not told to send it again.
                Payload::Event(Event::Task(task), _) => {
                    let message = format!("{CROWDED}; ask for task {} again later", task.id);
                    ProtocolError {
                        task_id: Some(task.id.clone()),
                        ..ErrorKind::Internal.with_message(message)
                    }
                }
                Payload::Event(..) => ErrorKind::Internal.with_message(CROWDED),
                _ => ErrorKind::Unavailable.with_message(format!("{CROWDED}; try again later")),
            })
    }

    fn refuse(&self, endpoint: &Endpoint, error: &ProtocolError) -> Response {
        #[cfg(feature = "metrics")]
        metrics::counter!("a2a_errors_total", "agent" => endpoint.engine.catalog.id.clone(), "reason" => error.kind.codes().reason)
            .increment(1);
        let is_for_http = matches!(
            error.kind,
            ErrorKind::Unauthenticated | ErrorKind::Forbidden | ErrorKind::Unavailable
        );
        if self.streams && self.version == Version::Legacy && !is_for_http {
            // The 0.3 clients read a stream's error only from an event.
            return unbuffered(
                Response::new(self.error_event(error).into()),
                media::EVENT_STREAM,
            );
        }
        let mut response = json_response(self.encode(Err(error)));
        // Clients lose the type of a JSON-RPC error that comes with another status than 200.
        if is_for_http || self.id.is_none() {
            *response.status_mut() =
                StatusCode::from_u16(error.kind.codes().http).unwrap_or_default();
        }
        response
            .headers_mut()
            .extend(match (error.kind, &endpoint.auth) {
                (ErrorKind::Unavailable, _) => Some((RETRY_AFTER, HeaderValue::from(1))),
                (ErrorKind::Unauthenticated, Some(auth)) => {
                    Some((WWW_AUTHENTICATE, auth.challenge()))
                }
                _ => None,
            });
        response
    }

    /// Sends the headers now, and a newline every so often before the JSON.
    fn keep_alive(
        self,
        settled: Pin<Box<impl Future<Output = Result<Event, ProtocolError>> + Send + 'static>>,
        room: Room,
    ) -> Response {
        const NEWLINE: Bytes = Bytes::from_static(b"\n");
        let rest = stream::unfold(Some((self, settled, room)), |waiting| async {
            let (form, mut settled, room) = waiting?;
            let Ok(outcome) = timeout(KEEP_ALIVE, &mut settled).await else {
                return Some((NEWLINE, Some((form, settled, room))));
            };
            let body =
                outcome.and_then(|event| form.encode_within(&room, &Payload::Event(event, true)));
            Some((
                body.unwrap_or_else(|error| form.encode(Err(&error)).into()),
                None,
            ))
        });
        let body = Body::from_stream(stream::iter([NEWLINE]).chain(rest).map(Ok::<_, Infallible>));
        unbuffered(Response::new(body), media::JSON)
    }

    fn stream(self, follower: Follower, room: Room) -> Response {
        let batches = stream::unfold(Some((self, follower, room)), |open| async {
            let (form, mut follower, room) = open?;
            let Ok(first) = timeout(KEEP_ALIVE, follower.next()).await else {
                // A comment, and no `id:` lines anywhere: anything else upsets some client.
                return Some((
                    Bytes::from_static(b": keep-alive\n\n"),
                    Some((form, follower, room)),
                ));
            };
            let (mut batch, mut next) = (Vec::with_capacity(512), Some(first?));
            while let Some(event) = next {
                form.write_event(
                    &mut batch,
                    event
                        .map(|event| Payload::Event(event, follower.has_ended()))
                        .as_ref(),
                );
                next = if batch.len() < BATCH_BYTES {
                    follower.next().now_or_never().flatten()
                } else {
                    None
                };
            }
            Some(match room.hold(batch) {
                Some(batch) => (batch, Some((form, follower, room))),
                None => (
                    form.error_event(
                        &ErrorKind::Internal
                            .with_message(format!("{CROWDED}; subscribe again later")),
                    ),
                    None,
                ),
            })
        });
        unbuffered(
            Response::new(Body::from_stream(batches.map(Ok::<_, Infallible>))),
            media::EVENT_STREAM,
        )
    }

    fn error_event(&self, error: &ProtocolError) -> Bytes {
        let mut event = Vec::new();
        self.write_event(&mut event, Err(error));
        event.into()
    }

    fn write_event(&self, out: &mut Vec<u8>, outcome: Result<&Payload, &ProtocolError>) {
        if outcome.is_err() && self.id.is_none() {
            out.extend_from_slice(b"event: error\n");
        }
        out.extend_from_slice(b"data: ");
        self.write(out, outcome);
        out.extend_from_slice(b"\n\n");
    }

    fn encode(&self, outcome: Result<&Payload, &ProtocolError>) -> Vec<u8> {
        let parts = |task: &Task| -> usize {
            let (said, made) = (
                task.history.iter().map(|it| &it.parts),
                task.artifacts.iter().map(|it| &it.parts),
            );
            said.chain(made).flatten().map(Part::weight).sum()
        };
        // Growing a large buffer copies it again and again. The half is for base64 and escapes.
        let content =
            if let Ok(Payload::Task(task) | Payload::Event(Event::Task(task), _)) = outcome {
                parts(task)
            } else {
                0
            };
        let mut out =
            Vec::with_capacity(480 + content + if content > 4096 { content / 2 } else { 0 });
        self.write(&mut out, outcome);
        out
    }

    fn write(&self, out: &mut Vec<u8>, outcome: Result<&Payload, &ProtocolError>) {
        if let Some(id) = &self.id {
            let key = if outcome.is_ok() {
                r#","result":"#
            } else {
                r#","error":"#
            };
            [r#"{"jsonrpc":"2.0","id":"#, id, key]
                .iter()
                .for_each(|piece| out.extend_from_slice(piece.as_bytes()));
        }
        match (outcome, self.version) {
            (Ok(Payload::Event(event, _)), Version::Current) => json::write(out, event),
            (Ok(Payload::Event(event, last)), Version::Legacy) => {
                json::write(out, &OldEvent(event, *last))
            }
            (Ok(Payload::Task(task)), Version::Current) => json::write(out, task),
            (Ok(Payload::Task(task)), Version::Legacy) => json::write(out, &Old(task)),
            (Ok(Payload::Page(page)), _) => json::write(out, page),
            (Ok(Payload::Webhook(config)), Version::Current) => json::write(out, config),
            (Ok(Payload::Webhook(config)), Version::Legacy) => json::write(out, &Old(config)),
            (Ok(Payload::Webhooks(page)), Version::Current) => json::write(out, page),
            (Ok(Payload::Webhooks(page)), Version::Legacy) => json::write(out, &Old(&page.configs)),
            (Ok(Payload::Card(card)), Version::Current) => json::write(out, card),
            (Ok(Payload::Card(card)), Version::Legacy) => json::write(out, &merged_card(card)),
            (Ok(Payload::Nothing), Version::Current) => out.extend_from_slice(b"{}"),
            (Ok(Payload::Nothing), Version::Legacy) => out.extend_from_slice(b"null"),
            (Err(error), _) => json::write(out, &self.error(error)),
        }
        if self.id.is_some() {
            out.push(b'}');
        }
    }

    fn error(&self, error: &ProtocolError) -> Value {
        let (codes, message) = (error.kind.codes(), &error.message);
        let mut info = json!({ "@type": "type.googleapis.com/google.rpc.ErrorInfo", "reason": codes.reason, "domain": "a2a-protocol.org" });
        if let Some(task) = &error.task_id {
            info["metadata"] = json!({ "taskId": task });
        }
        let violation = error.field.as_ref().map(|field| {
            json!({ "@type": "type.googleapis.com/google.rpc.BadRequest", "fieldViolations": [{ "field": field, "description": message }] })
        });
        let details: Vec<_> = [info].into_iter().chain(violation).collect();
        match (&self.id, self.version) {
            (None, _) => {
                json!({ "error": { "code": codes.http, "status": codes.grpc, "message": message, "details": details } })
            }
            (_, Version::Current) => {
                json!({ "code": codes.json_rpc, "message": message, "data": details })
            }
            (_, Version::Legacy) => json!({ "code": codes.json_rpc, "message": message }),
        }
    }
}
