//! A request that is under way, and the questions that a server asks meanwhile.
//!
//! Before 2026-07-28 a server asks with a request of its own while ours stays open. Only an HTTP
//! response stream says which call that belongs to.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rmcp::model::{
    CallToolRequest, CallToolRequestParams, ClientRequest, ElicitRequestParams, ElicitResult,
    ElicitationAction, RequestId, ServerResult,
};
use rmcp::service::{InboundStreamOrigin, PeerRequestOptions, RequestContext};
use rmcp::{ErrorData, RoleClient, ServiceError};
use tokio::sync::{mpsc, oneshot};
use tokio::time::timeout;

use super::connection::Connection;
use crate::sync::lock;

/// The questions of one call that wait their turn.
const MOST_QUESTIONS: usize = 8;
/// How long a cancel may take to go out.
const CANCEL_PATIENCE: Duration = Duration::from_secs(5);

pub(super) enum Event {
    Question(Box<ElicitRequestParams>, oneshot::Sender<ElicitResult>),
    Done(Box<Result<ServerResult, ServiceError>>),
}

/// Who gets to see a call's questions.
#[derive(Clone, PartialEq)]
pub(super) enum Audience {
    Caller(String),
    /// That of an anonymous caller.
    Conversation(String),
}

/// Dropping it cancels the request.
pub(super) struct Exchange {
    pub(super) connection: Arc<Connection>,
    events: mpsc::Receiver<Event>,
}

impl Exchange {
    pub(super) fn begin(
        connection: Arc<Connection>,
        request: CallToolRequestParams,
        audience: Audience,
    ) -> Self {
        let (sender, events) = mpsc::channel(MOST_QUESTIONS);
        let call = OpenCall {
            events: sender,
            audience,
            has_asked: false,
        };
        tokio::spawn(carry_out(connection.clone(), request, call));
        Self { connection, events }
    }

    pub(super) async fn next(&mut self) -> Event {
        let lost = || Event::Done(Box::new(Err(ServiceError::TransportClosed)));
        self.events.recv().await.unwrap_or_else(lost)
    }
}

async fn carry_out(connection: Arc<Connection>, request: CallToolRequestParams, call: OpenCall) {
    let calls = connection.calls().clone();
    let events = call.events.clone();

    let sending = calls.sending.lock().await;
    if events.is_closed() {
        return;
    }
    let request = ClientRequest::CallToolRequest(CallToolRequest::new(request));
    let options = PeerRequestOptions::no_options();
    let sent = connection.peer().send_cancellable_request(request, options);
    let Ok(mut sent) = sent.await else {
        return;
    };
    let id = sent.id.clone();
    lock(&calls.by_id).insert(id.clone(), call);
    drop(sending);

    tokio::select! {
        biased;
        result = &mut sent.rx => {
            let result = result.unwrap_or(Err(ServiceError::TransportClosed));
            if let Err(ServiceError::TransportClosed | ServiceError::TransportSend(_)) = result {
                calls.abandon(&id);
            } else {
                lock(&calls.by_id).remove(&id);
            }
            let _ = events.send(Event::Done(Box::new(result))).await;
        }
        () = events.closed() => {
            calls.abandon(&id);
            let _ = timeout(CANCEL_PATIENCE, sent.cancel(None)).await;
        }
    }
}

/// The calls of one connection that have no result yet.
#[derive(Default)]
pub(super) struct OpenCalls {
    by_id: Mutex<HashMap<RequestId, OpenCall>>,
    /// Held from when a request is sent until it is listed, so that no question misses its call.
    sending: tokio::sync::Mutex<()>,
    /// A call was given up. The server may go on with it for any time, and need not say so.
    has_abandoned: AtomicBool,
    /// The server has asked a question without saying for which call.
    asks_without_origin: AtomicBool,
}

struct OpenCall {
    events: mpsc::Sender<Event>,
    audience: Audience,
    /// Its question waits for an answer.
    has_asked: bool,
}

impl OpenCalls {
    pub(super) fn is_empty(&self) -> bool {
        lock(&self.by_id).is_empty()
    }

    /// Whether this server's questions can no longer be told from those of an abandoned call, so
    /// that new calls need a new connection.
    pub(super) fn is_spent(&self) -> bool {
        self.has_abandoned.load(Ordering::Relaxed)
            && self.asks_without_origin.load(Ordering::Relaxed)
    }

    fn abandon(&self, id: &RequestId) {
        // Under the lock, so that a question finds either the call or the mark.
        let mut calls = lock(&self.by_id);
        self.has_abandoned.store(true, Ordering::Relaxed);
        calls.remove(id);
    }

    /// Passes a server's question to the call that it belongs to, and waits for the answer.
    pub(super) async fn ask(
        &self,
        request: ElicitRequestParams,
        context: RequestContext<RoleClient>,
    ) -> Result<ElicitResult, ErrorData> {
        let (reply, answer) = oneshot::channel();
        let question = Event::Question(Box::new(request), reply);
        let sending = self.sending.lock().await;
        let asker = self.deliver(question, context.extensions.get());
        drop(sending);
        let Some(asker) = asker else {
            let reason = "the user cannot be asked while other calls are open; try again later";
            return Err(ErrorData::invalid_request(reason, None));
        };

        let answer = context.ct.run_until_cancelled(answer).await;
        if let Some(call) = lock(&self.by_id).get_mut(&asker) {
            call.has_asked = false;
        }
        match answer {
            Some(Ok(answer)) => Ok(answer),
            _ => Ok(ElicitResult::new(ElicitationAction::Cancel)),
        }
    }

    fn deliver(&self, question: Event, origin: Option<&InboundStreamOrigin>) -> Option<RequestId> {
        let mut calls = lock(&self.by_id);
        let asker = match origin {
            Some(InboundStreamOrigin::OutboundRequest(id)) => id.clone(),
            _ => {
                self.asks_without_origin.store(true, Ordering::Relaxed);
                if self.is_spent() {
                    return None;
                }
                only_possible_asker(&calls)?.clone()
            }
        };
        let call = calls.get_mut(&asker)?;
        call.events.try_send(question).ok()?;
        call.has_asked = true;
        Some(asker)
    }
}

/// The call that a question with no origin belongs to. A guess could show it to another caller,
/// and let that one answer it.
fn only_possible_asker(calls: &HashMap<RequestId, OpenCall>) -> Option<&RequestId> {
    let (first_id, first) = calls.iter().next()?;
    if calls.len() == 1 {
        return Some(first_id);
    }
    if calls.values().any(|call| call.audience != first.audience) {
        return None;
    }
    let mut at_work = calls
        .iter()
        .filter(|(_, call)| !call.has_asked && !call.events.is_closed());
    let (id, _) = at_work.next()?;
    at_work.next().is_none().then_some(id)
}
