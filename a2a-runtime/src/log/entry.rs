//! A task is a log. These are its entries; their JSON form is the storage format.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use uuid::Uuid;

use crate::protocol::json::{self, Metadata};
use crate::protocol::message::{Artifact, Message};
use crate::protocol::part::Part;
use crate::protocol::task::TaskState;
use crate::protocol::timestamp::Timestamp;

/// Whose a row is. Every read is limited to one scope.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Scope {
    /// The agent's id.
    pub agent: Arc<str>,
    /// The caller's id; `None` for anonymous callers.
    pub owner: Option<Arc<str>>,
}

/// What is fixed about a task from its start.
#[derive(Clone, Debug, PartialEq)]
pub struct TaskInfo {
    /// The task's id.
    pub id: Uuid,
    /// Whose it is.
    pub scope: Scope,
    /// Its conversation.
    pub context_id: Arc<str>,
    /// The name of its tape.
    pub tape: String,
    /// Whether that tape is shared by all of the owner's tasks.
    pub fixed_tape: bool,
    /// The id of the skill that handles it.
    pub skill: Arc<str>,
    /// When it started.
    pub created: Timestamp,
}

/// One entry of a task's log. Its number is its place in the log, from 0.
#[derive(Clone, Debug, PartialEq)]
pub struct LogEntry {
    /// When it was written.
    pub at: Timestamp,
    /// What happened.
    pub record: Record,
}

impl LogEntry {
    pub(crate) fn now(record: Record) -> Arc<Self> {
        Arc::new(Self {
            at: Timestamp::now(),
            record,
        })
    }
}

/// What happened to a task. A store keeps it as its JSON form and need not look inside.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Record {
    /// A caller's message, which starts a turn.
    #[doc(hidden)]
    Message(Box<Received>),
    /// A process took up a turn that another had left unfinished.
    #[doc(hidden)]
    Resumed {},
    #[doc(hidden)]
    Status(Status),
    /// Streamed text. Without `append` it starts the artifact afresh.
    #[doc(hidden)]
    Chunk {
        artifact: String,
        text: String,
        append: bool,
    },
    /// The end of a streamed artifact.
    #[doc(hidden)]
    Close { artifact: String },
    #[doc(hidden)]
    Artifact { id: String, parts: Vec<Part> },
    #[doc(hidden)]
    Note(Value),
    #[doc(hidden)]
    Anchor(String),
    #[doc(hidden)]
    ToolCall {
        id: String,
        name: String,
        arguments: String,
    },
    #[doc(hidden)]
    ToolResult { id: String, output: String },
    #[doc(hidden)]
    Usage {
        input_tokens: u64,
        output_tokens: u64,
    },
    /// Where the conversation with another agent stands.
    #[doc(hidden)]
    Remote {
        name: String,
        context_id: Option<String>,
        task_id: Option<String>,
    },
    #[doc(hidden)]
    Step {
        name: String,
        occurrence: u32,
        outcome: StepOutcome,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Received {
    /// Without its task and context ids, which the task has.
    pub(crate) message: Message,
    #[serde(default, skip_serializing_if = "Metadata::is_empty")]
    pub(crate) request_metadata: Metadata,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) scopes: Vec<String>,
    #[serde(default, with = "hex_key", skip_serializing_if = "Option::is_none")]
    pub(crate) retry_key: Option<u128>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Status {
    pub(crate) state: TaskState,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) message: Option<Box<Message>>,
    /// Why the task failed. Never shown to the caller.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) cause: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) question: Option<Box<Question>>,
}

impl Status {
    pub(crate) fn new(state: TaskState, parts: Vec<Part>) -> Self {
        let message = (!parts.is_empty()).then(|| Box::new(Message::from_agent(parts)));
        Self {
            state,
            message,
            ..Self::default()
        }
    }

    pub(crate) fn failed(shown: impl Into<String>) -> Self {
        Self::new(TaskState::Failed, vec![Part::text(shown)])
    }
}

/// Which `Flow::ask` a status belongs to.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Question {
    pub(crate) name: String,
    pub(crate) occurrence: u32,
    pub(crate) wording: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StepOutcome {
    Ok(Value),
    Failed(String),
    Rejected(String),
}

impl Record {
    /// The name of its kind, which is also the one key of its JSON form.
    pub fn kind(&self) -> &'static str {
        match self {
            Record::Message(_) => "message",
            Record::Resumed {} => "resumed",
            Record::Status(_) => "status",
            Record::Chunk { .. } => "chunk",
            Record::Close { .. } => "close",
            Record::Artifact { .. } => "artifact",
            Record::Note(_) => "note",
            Record::Anchor(_) => "anchor",
            Record::ToolCall { .. } => "tool_call",
            Record::ToolResult { .. } => "tool_result",
            Record::Usage { .. } => "usage",
            Record::Remote { .. } => "remote",
            Record::Step { .. } => "step",
        }
    }

    /// The state that it puts the task in.
    pub fn state(&self) -> Option<TaskState> {
        match self {
            Record::Message(_) | Record::Resumed {} => Some(TaskState::Working),
            Record::Status(status) => Some(status.state),
            _ => None,
        }
    }

    /// What a resend of this caller's message would be known by.
    pub fn retry_key(&self) -> Option<u128> {
        self.received()?.retry_key
    }

    /// Whether webhooks are told of it.
    pub fn is_pushed(&self) -> bool {
        matches!(
            self,
            Record::Message(_) | Record::Status(_) | Record::Close { .. } | Record::Artifact { .. }
        )
    }

    pub(crate) fn received(&self) -> Option<&Received> {
        if let Record::Message(received) = self {
            Some(received)
        } else {
            None
        }
    }

    pub(crate) fn settles(&self) -> bool {
        self.state().is_some_and(TaskState::is_settled)
    }

    pub(crate) fn is_output(&self) -> bool {
        matches!(
            self,
            Record::Chunk { .. } | Record::Close { .. } | Record::Artifact { .. }
        )
    }

    pub(crate) fn has_reserved_key(&self) -> bool {
        let parts = match self {
            Record::Note(value)
            | Record::Step {
                outcome: StepOutcome::Ok(value),
                ..
            } => {
                return json::has_reserved_key(value);
            }
            Record::Artifact { parts, .. } => parts,
            Record::Status(Status {
                message: Some(message),
                ..
            }) => &message.parts,
            _ => return false,
        };
        parts.iter().any(|part| {
            part.as_data().is_some_and(json::has_reserved_key)
                || json::map_has_reserved_key(&part.metadata)
        })
    }

    /// Roughly the memory that its entry holds.
    pub(crate) fn weight(&self) -> usize {
        const ENTRY: usize = 160;
        let message = |message: &Message| size_of::<Received>() + message.weight();
        ENTRY
            + match self {
                Record::Message(received) => {
                    message(&received.message) + json::map_weight(&received.request_metadata)
                }
                Record::Status(status) => {
                    status.message.as_deref().map_or(0, message)
                        + status.cause.as_ref().map_or(0, String::len)
                }
                Record::Artifact { parts, .. } => parts.iter().map(Part::weight).sum(),
                Record::Note(value)
                | Record::Step {
                    outcome: StepOutcome::Ok(value),
                    ..
                } => json::weight(value),
                Record::Chunk { text, .. }
                | Record::Anchor(text)
                | Record::ToolCall {
                    arguments: text, ..
                }
                | Record::ToolResult { output: text, .. } => text.len(),
                _ => 0,
            }
    }
}

pub(crate) fn text_artifact(id: &str, text: impl Into<String>) -> Artifact {
    Artifact::new(id.to_owned(), vec![Part::text(text)])
}

/// A task with a run of its entries.
#[derive(Clone, Debug)]
pub struct TaskLog {
    /// The task.
    pub info: Arc<TaskInfo>,
    /// The entries that were asked for, in order.
    pub entries: Vec<Arc<LogEntry>>,
}

/// The state that these entries leave a task in, and since when.
pub(crate) fn last_status(entries: &[Arc<LogEntry>]) -> Option<(TaskState, Timestamp)> {
    entries
        .iter()
        .rev()
        .find_map(|entry| Some((entry.record.state()?, entry.at)))
}

pub(crate) fn state_of(entries: &[Arc<LogEntry>]) -> TaskState {
    last_status(entries)
        .map(|(state, _)| state)
        .unwrap_or_default()
}

/// The place of the message that began the latest turn.
pub(crate) fn turn_start(entries: &[Arc<LogEntry>]) -> usize {
    entries
        .iter()
        .rposition(|entry| entry.record.received().is_some())
        .unwrap_or(0)
}

mod hex_key {
    use serde::{Deserialize, Deserializer, Serializer, de};

    pub(super) fn serialize<S: Serializer>(key: &Option<u128>, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_str(&format!("{:032x}", key.unwrap_or(0)))
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>>(
        from: D,
    ) -> Result<Option<u128>, D::Error> {
        u128::from_str_radix(&String::deserialize(from)?, 16)
            .map(Some)
            .map_err(de::Error::custom)
    }
}
