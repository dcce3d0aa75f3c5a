//! One message to a remote agent, recorded before it is sent, and the outcome of its turn.

use std::sync::Arc;
use std::time::Duration;

use serde::de::DeserializeOwned;
use tokio::time::Instant;
use tracing::field::Empty;
use tracing::{Instrument, Span};
use uuid::Uuid;

use super::cancel::Underway;
use super::follow::{Following, PATIENCE_FOR_KNOWN_TASK, has_extension};
use super::history;
use super::remote::{Patience, Remote};
use crate::client::{Client, ClientError, Events};
use crate::error::{BoxError, Error, FailureKind, describe};
use crate::handler::question::STRUCTURED_INPUT;
use crate::handler::reply::Rejected;
use crate::handler::turn::Turn;
use crate::log::entry::LogEntry;
use crate::log::path::ActionKind;
use crate::log::record::{JsonText, Record};
use crate::log::remote::{CallProgress, RemoteCall};
use crate::protocol::answer::{Answer, AnswerBuilder, ConversationIds};
use crate::protocol::card::KNOWS_RESENDS;
use crate::protocol::error::{CODES, ErrorKind, ProtocolError};
use crate::protocol::json;
use crate::protocol::message::{Message, Role};
use crate::protocol::task::{Event, Task, TaskState};
use crate::protocol::timestamp::fresh_id;
use crate::task::action::Action;
use crate::task::replay::{ActionId, Decision};
use crate::trace::{self, SPANS, TraceContext};

/// How long an agent that is down is waited for. Once it may have a task of ours, giving up would
/// lose that task's result, or a person's answer.
const PATIENCE_FOR_NEW_TASK: Duration = Duration::from_secs(10);
pub(super) const PATIENCE_UNDER_WAY: Duration = Duration::from_secs(60);

/// The key in a message's metadata that counts the agents which have passed the request on.
const DEPTH_KEY: &str = "delegationDepth";
/// A count, and not a list of agents, since an agent may well be called again further down.
const MAX_DEPTH: u64 = 16;
/// Begins the reason that climbs back up the whole chain.
const CIRCLE: &str = "Agents seem to delegate in a circle";

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Purpose {
    /// Answers the task that an earlier call left waiting, or else starts one.
    Call,
    /// Starts a task whose questions are for a later `Call`.
    #[cfg_attr(not(feature = "llm"), expect(dead_code))]
    Start,
    /// Starts a task whose questions go to our caller.
    Delegate,
    /// Carries our caller's answer to such a task.
    Relay,
}

pub(crate) struct Exchange {
    turn: Turn,
    remote: Arc<Remote>,
    purpose: Purpose,
    action: Action,
}

/// Where an exchange begins in this run.
enum Beginning {
    Send(Message),
    /// The message may have arrived before.
    Resend(Message),
    /// It has arrived, and this is its task.
    Join(String),
}

impl Exchange {
    pub(super) fn new(
        turn: &Turn,
        outer: ActionId,
        remote: Arc<Remote>,
        purpose: Purpose,
    ) -> Result<Self, Error> {
        Ok(Self {
            action: turn.run().action(outer, ActionKind::Remote, &remote.name)?,
            turn: turn.clone(),
            remote,
            purpose,
        })
    }

    /// If an earlier run has recorded a message here, that one stands in place of `message`.
    pub(crate) async fn run(self, message: Message) -> Result<Answer, Error> {
        let mut cause = None;
        if self.action.reach()? == Decision::Run {
            let span = self.span();
            let trace = self.turn.trace().within(&span);
            let work = self.action.work(|| self.carry_out(message, trace));
            match work.instrument(span.clone()).await? {
                Ok(answer) => {
                    if let state @ (TaskState::Failed | TaskState::Rejected) = answer.state() {
                        trace::record_failure(&span, state.word());
                    }
                    self.record_answer(&answer)?;
                }
                Err(error) => {
                    trace::record_failure(&span, "no_answer");
                    self.record_failure(&error)?;
                    cause = Some(error);
                }
            }
        }
        let entry = self.action.result().await?;
        let Record::RemoteCall(call) = &entry.record else {
            let difference = format!("the log has no call of `{}`", self.remote.name);
            return Err(self.action.mismatch(difference, None));
        };
        let cause: BoxError = match (&call.progress, cause) {
            (CallProgress::Asked(task) | CallProgress::Ended(task), _) => {
                return Ok(AnswerBuilder::of(Event::Task(read_back(task)?)));
            }
            (CallProgress::Rejected(reason), _) => Rejected::new(reason).into(),
            (
                CallProgress::Refused {
                    reason,
                    message,
                    field,
                },
                None,
            ) => {
                let codes = CODES.iter().find(|codes| codes.reason == reason);
                let kind = codes.map_or(ErrorKind::Internal, |codes| codes.kind);
                let mut refusal = kind.with_message(message);
                refusal.field = field.clone();
                ClientError::Refused(refusal).into()
            }
            (_, Some(cause)) => cause,
            (CallProgress::Failed(cause), None) => cause.as_str().into(),
            (CallProgress::Sending(_) | CallProgress::Joined, None) => "it has no result".into(),
        };
        let message = format!("the remote agent {:?} failed", self.remote.name);
        Err(Error::caused(FailureKind::Remote, message, cause))
    }

    fn span(&self) -> Span {
        let name = self.remote.name.as_str();
        tracing::info_span!(
            target: SPANS,
            "remote",
            otel.name = format!("invoke_agent {name}"),
            otel.kind = "client",
            otel.status_code = Empty,
            gen_ai.operation.name = "invoke_agent",
            gen_ai.agent.name = name,
            "error.type" = Empty,
        )
    }

    async fn carry_out(&self, message: Message, trace: TraceContext) -> Result<Answer, BoxError> {
        let beginning = self.beginning(message).await?;
        let patience = match &beginning {
            Beginning::Send(message) if message.task_id.is_none() => PATIENCE_FOR_NEW_TASK,
            Beginning::Join(_) => PATIENCE_FOR_KNOWN_TASK,
            _ => PATIENCE_UNDER_WAY,
        };
        let deadline = Instant::now() + patience;
        let is_retried = history::is_in_retry(self.action.path());
        let mut underway = Underway::new(&self.turn, &self.remote, is_retried);
        if let Beginning::Join(task_id) = &beginning {
            underway.task_id = Some(task_id.clone());
        }
        let client = self.remote.client_for(self.turn.caller(), deadline).await?;
        let client = client.in_trace(trace);

        let is_token_fresh = matches!(beginning, Beginning::Join(_));
        let joined = self.join(&client, beginning, deadline, &mut underway);
        let events = joined.await.map_err(|error| match error.downcast() {
            Ok(error) => client.without_token(*error).into(),
            Err(error) => error,
        })?;
        // Other agents put drafts and single tokens in their notes. One that sends its questions as
        // forms is written for a person.
        let relays_notes = self.relays() && has_extension(&client, STRUCTURED_INPUT);
        let following = Following {
            turn: &self.turn,
            remote: &self.remote,
            client,
            relays_notes,
            is_token_fresh,
        };
        let answer = following.answer(events).await?;
        underway.task_id = None;
        if answer.state() == TaskState::Rejected && is_circle(&answer.text()) {
            return Err(Rejected::new(answer.text()).into());
        }
        Ok(answer)
    }

    async fn beginning(&self, message: Message) -> Result<Beginning, BoxError> {
        let own = self.action.recorded_start()?;
        let is_own = own.is_some();
        let Some(start) = own.or_else(|| self.unsettled_in_earlier_try()) else {
            let message = self.address(message).await?;
            self.record_sending(&message).await?;
            return Ok(Beginning::Send(message));
        };
        let Record::RemoteCall(call) = &start.record else {
            return Err("its record is of another kind".into());
        };
        if !is_own {
            self.action.record(start.record.clone())?;
        }
        Ok(match &call.progress {
            CallProgress::Sending(message) => Beginning::Resend(read_back(message)?),
            _ => Beginning::Join(call.task_id.clone().unwrap_or_default()),
        })
    }

    fn unsettled_in_earlier_try(&self) -> Option<Arc<LogEntry>> {
        let path = self.action.path().segments();
        let place = match self.purpose {
            Purpose::Call | Purpose::Start => path,
            // A delegation goes on at whichever of its exchanges it had come to.
            Purpose::Delegate => &path[..path.len() - 1],
            Purpose::Relay => return None,
        };
        let handle = &self.turn.run().handle;
        handle.read(|entries| history::unsettled_in_earlier_try(entries, place))
    }

    async fn address(&self, mut message: Message) -> Result<Message, BoxError> {
        let metadata = self.turn.metadata();
        // Servers that keep metadata as protobuf turn every number into a float.
        let depth = metadata.get(DEPTH_KEY).and_then(|depth| depth.as_f64());
        let depth = depth.unwrap_or(0.0) as u64;
        if depth >= MAX_DEPTH {
            let reason = format!(
                "{CIRCLE}: the request had been passed on {MAX_DEPTH} times when `{}` was to \
                 pass it to `{}`.",
                self.turn.run().info().scope.agent,
                self.remote.name,
            );
            return Err(Rejected::new(reason).into());
        }
        let deeper = (depth + 1).into();
        message.metadata.insert(DEPTH_KEY.into(), deeper);
        if self.purpose == Purpose::Relay {
            return Ok(message);
        }
        // Only a UUID is known when it is sent again. The id that a `call` has chosen is its own affair.
        let is_forwarded = message.message_id == self.turn.message().message_id;
        let is_chosen = self.purpose == Purpose::Call && !is_forwarded;
        if !is_chosen && Uuid::try_parse(&message.message_id).is_err() {
            message.message_id = fresh_id();
        }
        let mut ids = history::recall(&self.turn, &self.remote.name).await?;
        // Some agents take any message in a context for the answer to the question that is open there.
        if self.purpose != Purpose::Call && ids.task_id.is_some() {
            ids = ConversationIds::default();
        }
        let mut message = ids.address(message);
        if self.purpose != Purpose::Call {
            message.task_id = None;
        }
        Ok(message)
    }

    /// Gets the message to the agent, and records which task has it.
    async fn join(
        &self,
        client: &Client,
        mut beginning: Beginning,
        deadline: Instant,
        underway: &mut Underway,
    ) -> Result<Events<'static>, BoxError> {
        let mut patience = Patience::until(deadline);
        let events = loop {
            let (mut message, mut may_have_arrived) = match beginning {
                Beginning::Join(task_id) => break Events::polling(client, &task_id),
                Beginning::Send(message) => (message, false),
                Beginning::Resend(message) => (message, true),
            };
            let error = match open(client, &message, &mut may_have_arrived, underway).await {
                Ok(events) => break events,
                Err(error) => error,
            };
            let is_answer = message.task_id.is_some();
            let has_moved_on = error.refusal_kind() == Some(ErrorKind::UnsupportedOperation);
            beginning = if is_answer && error.is_about_the_task() {
                if self.purpose == Purpose::Call && !may_have_arrived {
                    // The question has closed, so this message begins something new.
                    message.task_id = None;
                    self.record_sending(&message).await?;
                    Beginning::Send(message)
                } else if has_moved_on {
                    Beginning::Join(message.task_id.unwrap_or_default())
                } else {
                    return Err(error.into());
                }
            } else if (is_answer || has_extension(client, KNOWS_RESENDS))
                && patience.outlasts(&error).await
            {
                Beginning::Resend(message)
            } else {
                return Err(error.into());
            };
        };

        let task = events.task();
        if !task.id.is_empty() {
            underway.task_id = Some(task.id.clone());
            self.record(CallProgress::Joined, ids_of_task(task))?;
        }
        Ok(events)
    }

    /// Whether the remote task speaks to our caller.
    fn relays(&self) -> bool {
        matches!(self.purpose, Purpose::Delegate | Purpose::Relay)
    }

    fn record(&self, progress: CallProgress, ids: ConversationIds) -> Result<usize, Error> {
        self.action.record(Record::RemoteCall(Box::new(RemoteCall {
            name: self.remote.name.clone(),
            address: self.remote.address_digest(),
            relays: self.relays(),
            context_id: ids.context_id,
            task_id: ids.task_id,
            progress,
        })))
    }

    async fn record_sending(&self, message: &Message) -> Result<(), BoxError> {
        let sending = CallProgress::Sending(JsonText::encode(message)?);
        let number = self.record(sending, ids_of_message(message))?;
        Ok(self.turn.run().committed(number).await?)
    }

    fn record_answer(&self, answer: &Answer) -> Result<(), Error> {
        let task = JsonText::encode(answer.task()).map_err(|error| {
            Error::caused(FailureKind::Data, "cannot encode the remote task", error)
        })?;
        let progress = if answer.state().is_waiting() {
            CallProgress::Asked(task)
        } else {
            CallProgress::Ended(task)
        };
        self.record(progress, ids_of_task(answer.task()))?;
        Ok(())
    }

    fn record_failure(&self, error: &BoxError) -> Result<(), Error> {
        let progress = if let Some(reason) = Rejected::reason_in(&**error) {
            CallProgress::Rejected(reason.into())
        } else if let Some(refusal) = final_refusal(error) {
            CallProgress::Refused {
                reason: refusal.kind.codes().reason.into(),
                field: refusal.field.clone(),
                message: refusal.message.clone(),
            }
        } else {
            CallProgress::Failed(describe(&**error))
        };
        self.record(progress, ConversationIds::default())?;
        Ok(())
    }
}

/// Sends the message, unless it is an answer that has arrived before, and reads as far as the event
/// that names its task.
async fn open(
    client: &Client,
    message: &Message,
    may_have_arrived: &mut bool,
    underway: &mut Underway,
) -> Result<Events<'static>, ClientError> {
    // An agent that knows no resend would take a second "yes" for its next question's.
    if *may_have_arrived && let Some(task_id) = &message.task_id {
        let task = client.get(task_id).await?;
        let keeps_history = task.history.iter().any(|said| said.role == Role::User);
        let has_arrived = if keeps_history {
            let mut history = task.history.iter();
            history.any(|said| said.message_id == message.message_id)
        } else {
            !task.status.state.is_waiting()
        };
        if has_arrived {
            return Ok(Events::polling(client, task_id));
        }
        *may_have_arrived = false;
    }
    underway.open(client.clone(), message.clone()).await
}

/// Whether a rejection with this reason comes from agents that delegate in a circle.
pub(crate) fn is_circle(reason: &str) -> bool {
    reason.starts_with(CIRCLE)
}

/// A refusal after which the same message would only be refused again.
fn final_refusal(error: &BoxError) -> Option<&ProtocolError> {
    let error: &ClientError = error.downcast_ref()?;
    let ClientError::Refused(refusal) = error else {
        return None;
    };
    // A token that has expired says nothing of the task.
    let is_about_token = matches!(
        refusal.kind,
        ErrorKind::Unauthenticated | ErrorKind::Forbidden
    );
    (!error.is_retryable() && !is_about_token).then_some(refusal)
}

fn ids_of_task(task: &Task) -> ConversationIds {
    let given = |id: &String| (!id.is_empty()).then(|| id.clone());
    ConversationIds {
        context_id: given(&task.context_id),
        task_id: given(&task.id),
    }
}

fn ids_of_message(message: &Message) -> ConversationIds {
    ConversationIds {
        context_id: message.context_id.clone(),
        task_id: message.task_id.clone(),
    }
}

fn read_back<T: DeserializeOwned>(recorded: &JsonText) -> Result<T, Error> {
    json::parse(recorded.as_str()).map_err(|error| {
        let message = "the record of a remote call cannot be read back";
        Error::caused(FailureKind::Data, message, error)
    })
}
