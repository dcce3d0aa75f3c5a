//! One call of a tool, as a flow.
//!
//! A call goes in rounds: a request, and then either the result or questions. The flow runs again
//! after each answer and each crash, so a round is sent only by the run that recorded its start.
//! A later run finds the round's questions in the log, or else knows that it was cut short.

use std::sync::Arc;
use std::time::Duration;

use rmcp::ServiceError;
use rmcp::model::{
    CallToolRequestParams, ElicitRequestParams, ElicitResult, ElicitationAction, InputRequest,
    InputRequiredResult, InputResponses, RequestParamsMeta, ServerResult,
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use super::MOST_BYTES;
use super::connection::{Connection, cause_of, http_error};
use super::content::reply_of;
use super::exchange::{Audience, Event, Exchange};
use super::http::HttpError;
use super::parked::{self, Parked};
use super::server::Server;
use crate::error::Result;
use crate::handler::flow::Flow;
use crate::handler::reply::{Rejected, Reply};
use crate::handler::turn::Turn;
use crate::protocol::error::excerpt;

const MOST_ROUNDS: usize = 32;
/// Before the next round of a server that asks nothing, and only wants to be called again.
const POLLING_PAUSE: Duration = Duration::from_millis(250);

/// A tool of a server.
#[derive(Clone)]
pub(super) struct Target {
    pub(super) server: Arc<Server>,
    /// The server's own name for it.
    pub(super) tool: String,
    pub(super) timeout: Duration,
}

enum Outcome {
    Done(Reply),
    Paused(Pause),
}

/// How a round ended that gave no result. Logs hold it, so its JSON must stay readable.
#[derive(Serialize, Deserialize)]
struct Pause {
    questions: Vec<Question>,
    resumption: Resumption,
}

#[derive(Serialize, Deserialize)]
struct Question {
    /// The server's name for it.
    key: String,
    wording: String,
    schema: Value,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Resumption {
    /// From 2026-07-28 on: a new request, with the state that the server gave, if any.
    Request(Option<String>),
    /// Before that: a reply within the request, which is parked under this ticket.
    Reply(u64),
}

type Answers = Vec<(String, ElicitResult)>;

impl Target {
    pub(super) async fn call(self, mut flow: Flow, arguments: Value) -> Result<Reply> {
        let this_run: u64 = rand::random();
        let mut resumption = Resumption::Request(None);
        let mut answers = Answers::new();
        for _ in 0..MOST_ROUNDS {
            let sender = flow.step("mcp-round", async move |_| Ok(this_run)).await?;
            let mut pause = None;
            if sender == this_run {
                let round = self.round(flow.as_ref(), &arguments, resumption, answers);
                match round.await? {
                    // The chat records the result, and a step would keep it a second time.
                    Outcome::Done(reply) => return Ok(reply),
                    Outcome::Paused(new) => pause = Some(new),
                }
            }
            let Some(pause) = flow.step("mcp-pause", async move |_| Ok(pause)).await? else {
                return Err(uncertain("the call was interrupted").into());
            };

            resumption = pause.resumption;
            answers = Answers::new();
            for question in pause.questions {
                let asking = flow.ask_form("mcp-input", question.wording, question.schema);
                let answer = match asking.await? {
                    Some(form) => ElicitResult::new(ElicitationAction::Accept).with_content(form),
                    None => ElicitResult::new(ElicitationAction::Decline),
                };
                answers.push((question.key, answer));
            }
        }
        let reason = format!("the server had no result after {MOST_ROUNDS} rounds");
        Err(uncertain(&reason).into())
    }

    async fn round(
        &self,
        turn: &Turn,
        arguments: &Value,
        resumption: Resumption,
        answers: Answers,
    ) -> Result<Outcome, Rejected> {
        let mut exchange = match resumption {
            Resumption::Request(state) => self.send(turn, arguments, state, answers).await?,
            Resumption::Reply(ticket) => reply_to(ticket, answers)?,
        };
        let Ok(event) = timeout(self.timeout, exchange.next()).await else {
            let reason = format!("the call was canceled after {:?}", self.timeout);
            self.server.warn("an MCP call failed", &reason);
            exchange.connection.suspect();
            return Err(uncertain(&reason));
        };
        match event {
            Event::Done(result) => {
                let connection = &exchange.connection;
                let result = result.map_err(|error| self.failure(connection, &error))?;
                self.outcome_of(connection, result).await
            }
            Event::Question(request, reply) => {
                let question = self.question(&exchange.connection, String::new(), *request)?;
                let Some(ticket) = parked::park(Parked { exchange, reply }, turn) else {
                    return Err(uncertain("too many calls are waiting for an answer"));
                };
                Ok(Outcome::Paused(Pause {
                    questions: vec![question],
                    resumption: Resumption::Reply(ticket),
                }))
            }
        }
    }

    async fn send(
        &self,
        turn: &Turn,
        arguments: &Value,
        state: Option<String>,
        answers: Answers,
    ) -> Result<Exchange, Rejected> {
        let is_first = state.is_none() && answers.is_empty();
        let connection = self.server.connection().await.map_err(|cause| {
            self.server.warn("cannot reach an MCP server", &cause);
            if is_first {
                Rejected::new("the tool's server cannot be reached, so the call was not run.")
            } else {
                uncertain("the tool's server cannot be reached to finish the call")
            }
        })?;

        let mut request = CallToolRequestParams::new(self.tool.clone());
        request.arguments = arguments.as_object().cloned();
        request.request_state = state;
        for (key, answer) in answers {
            let responses = request.input_responses.get_or_insert(InputResponses::new());
            responses.insert(key, json!(answer));
        }
        if let Some(parent) = turn.traceparent() {
            request.set_traceparent(parent);
        }
        if let Some(state) = turn.tracestate() {
            request.set_tracestate(state);
        }
        let audience = match turn.caller().id() {
            Some(id) => Audience::Caller(id.into()),
            None => Audience::Conversation(turn.context_id().into()),
        };
        Ok(Exchange::begin(connection, request, audience))
    }

    async fn outcome_of(
        &self,
        connection: &Connection,
        result: ServerResult,
    ) -> Result<Outcome, Rejected> {
        match result {
            ServerResult::CallToolResult(result) => {
                reply_of(result, &self.server.secrets).map(Outcome::Done)
            }
            // rmcp reads a result with no content as one of these.
            ServerResult::EmptyResult(_) | ServerResult::TaskAckResult(_) => {
                Ok(Outcome::Done(Reply::default()))
            }
            ServerResult::InputRequiredResult(required) => {
                let pause = self.pause_for(connection, required)?;
                if pause.questions.is_empty() {
                    sleep(POLLING_PAUSE).await;
                }
                Ok(Outcome::Paused(pause))
            }
            _ => Err(uncertain("the server's answer is not a tool's result")),
        }
    }

    fn pause_for(
        &self,
        connection: &Connection,
        required: InputRequiredResult,
    ) -> Result<Pause, Rejected> {
        let mut questions = Vec::new();
        for (key, request) in required.input_requests.unwrap_or_default() {
            let InputRequest::Elicitation(request) = request else {
                return Err(unsupported_input());
            };
            questions.push(self.question(connection, key, request.params)?);
        }
        // With neither, the next round would be the same call once more.
        if questions.is_empty() && required.request_state.is_none() {
            return Err(unsupported_input());
        }
        Ok(Pause {
            questions,
            resumption: Resumption::Request(required.request_state),
        })
    }

    fn question(
        &self,
        connection: &Connection,
        key: String,
        request: ElicitRequestParams,
    ) -> Result<Question, Rejected> {
        let ElicitRequestParams::FormElicitationParams {
            message,
            requested_schema,
            ..
        } = request
        else {
            return Err(unsupported_input());
        };
        // MCP demands that the user sees who asks, and can decline.
        let mut asker = format!("The tool {}", excerpt(&self.tool));
        if let Some(server) = connection.server_name() {
            asker.push_str(&format!(" of {}", excerpt(&server)));
        }
        let fields: Vec<&String> = requested_schema.properties.keys().collect();
        let how = match fields.len() {
            0 => "Answer yes or no.".into(),
            1 => "To refuse, answer \"decline\".".into(),
            _ => format!("Answer in JSON with the fields {fields:?}, or with \"decline\"."),
        };
        // A server would ignore a field that it did not ask for, and take `{"ok": false}` for a yes.
        let mut schema = json!(requested_schema);
        schema["additionalProperties"] = false.into();
        Ok(Question {
            key,
            wording: format!("{asker} asks: {message}\n{how}"),
            schema,
        })
    }

    /// What to tell the model of a request that got no result.
    fn failure(&self, connection: &Connection, error: &ServiceError) -> Rejected {
        // An older server also tells of a lost session with an error of JSON-RPC.
        connection.suspect();
        if let ServiceError::McpError(refusal) = error {
            return Rejected::new(self.server.secrets.hide(&refusal.message));
        }
        self.server.warn("an MCP call failed", &cause_of(error));
        let too_large = format!("the result is over the limit of {} MiB", MOST_BYTES >> 20);
        match (error, http_error(error)) {
            (ServiceError::ResponseTooLarge { .. }, _)
            | (_, Some(HttpError::ResponseBodyTooLarge { .. })) => uncertain(&too_large),
            // rmcp reports an event that is too large as a closed stream.
            (ServiceError::TransportClosed, _) => uncertain(&format!(
                "the connection to the server broke, or {too_large}"
            )),
            _ => uncertain("the request to the server failed"),
        }
    }
}

/// Gives an older server the answer that its open request waits for.
fn reply_to(ticket: u64, mut answers: Answers) -> Result<Exchange, Rejected> {
    let Some(Parked { exchange, reply }) = parked::take(ticket) else {
        return Err(uncertain(
            "the server's question lapsed, and it never got the user's answer",
        ));
    };
    // If the server has stopped waiting, its result says what it did instead.
    if let Some((_, answer)) = answers.pop() {
        let _ = reply.send(answer);
    }
    Ok(exchange)
}

fn unsupported_input() -> Rejected {
    uncertain("the server needs a kind of input that cannot be given here")
}

/// A model that took such a call for undone would make it again.
fn uncertain(reason: &str) -> Rejected {
    Rejected::new(format!(
        "{reason}. The call may or may not have had its effect."
    ))
}
