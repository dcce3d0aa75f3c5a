//! A server that answers each request with the next of a list of raw replies.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use axum::body::{Body, Bytes};
use axum::http::{HeaderMap, Method, Uri};
use axum::response::Response;
use futures_util::{StreamExt, stream};
use serde_json::Value;

#[derive(Clone)]
pub struct Canned {
    status: u16,
    headers: Vec<(&'static str, String)>,
    body: String,
    /// The bytes of each write.
    piece: usize,
    ending: Ending,
}

#[derive(Clone, Copy)]
pub enum Ending {
    Clean,
    Broken,
    Silent,
}

impl Canned {
    pub fn text(status: u16, body: impl ToString) -> Self {
        Self {
            status,
            headers: Vec::new(),
            body: body.to_string(),
            piece: usize::MAX,
            ending: Ending::Clean,
        }
    }

    pub fn json(body: Value) -> Self {
        Self::text(200, body).header("content-type", "application/json")
    }

    pub fn sse(body: impl ToString) -> Self {
        Self::text(200, body).header("content-type", "text/event-stream; charset=utf-8")
    }

    pub fn events(events: impl IntoIterator<Item = impl std::fmt::Display>) -> Self {
        Self::sse(
            events
                .into_iter()
                .map(|event| format!("data: {event}\n\n"))
                .collect::<String>(),
        )
    }

    pub fn header(mut self, name: &'static str, value: &str) -> Self {
        self.headers.push((name, value.into()));
        self
    }

    pub fn in_pieces(self, piece: usize) -> Self {
        Self { piece, ..self }
    }

    pub fn then(self, ending: Ending) -> Self {
        Self { ending, ..self }
    }

    pub(super) fn into_response(self) -> Response {
        let pieces: Vec<_> = self
            .body
            .as_bytes()
            .chunks(self.piece)
            .map(|piece| Ok(Bytes::copy_from_slice(piece)))
            .collect();
        let ending = match self.ending {
            Ending::Clean => stream::empty().boxed(),
            Ending::Broken => stream::iter([Err(std::io::Error::other("scripted"))]).boxed(),
            Ending::Silent => stream::pending().boxed(),
        };
        // The pause makes each piece a write of its own.
        let paced = stream::iter(pieces).chain(ending).then(async |piece| {
            super::pause(if piece.is_ok() { 0 } else { 50 }).await;
            piece
        });
        let response = self.headers.into_iter().fold(
            Response::builder().status(self.status),
            |response, (name, value)| response.header(name, value),
        );
        response.body(Body::from_stream(paced)).unwrap()
    }
}

#[derive(Clone)]
pub struct Seen {
    pub path: String,
    pub headers: HeaderMap,
    pub body: Value,
}

#[derive(Clone, Default)]
pub struct Script {
    pub url: String,
    replies: Arc<Mutex<VecDeque<Canned>>>,
    seen: Arc<Mutex<Vec<(Method, Seen)>>>,
}

impl Script {
    pub async fn start(replies: impl IntoIterator<Item = Canned>) -> Self {
        let script = Self::default();
        script.add(replies);
        let own = script.clone();
        let answer = async move |method: Method, uri: Uri, headers: HeaderMap, body: String| {
            let seen = Seen {
                path: uri.to_string(),
                headers,
                body: serde_json::from_str(&body).unwrap_or_default(),
            };
            own.seen.lock().unwrap().push((method, seen));
            own.replies
                .lock()
                .unwrap()
                .pop_front()
                .unwrap_or(Canned::text(418, "the script is over"))
                .into_response()
        };
        Self {
            url: super::host(axum::Router::new().fallback(answer)).await,
            ..script
        }
    }

    pub fn add(&self, replies: impl IntoIterator<Item = Canned>) {
        self.replies.lock().unwrap().extend(replies);
    }

    pub fn requests(&self) -> Vec<Seen> {
        self.seen
            .lock()
            .unwrap()
            .iter()
            .map(|(_, seen)| seen.clone())
            .collect()
    }

    pub fn posts(&self) -> Vec<Value> {
        self.seen
            .lock()
            .unwrap()
            .iter()
            .filter(|(method, _)| method == Method::POST)
            .map(|(_, seen)| seen.body.clone())
            .collect()
    }
}
