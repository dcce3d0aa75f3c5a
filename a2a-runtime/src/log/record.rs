//! The kinds of entry. Their JSON form is the storage format.

use std::collections::HashMap;

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use super::chat::{ChatFailure, ModelReply, Outline, Summary};
use super::path::{ActionKind, Segment};
use super::remote::RemoteCall;
use crate::protocol::json::{self, Metadata};
use crate::protocol::message::Message;
use crate::protocol::part::Part;
use crate::protocol::task::TaskState;
use crate::protocol::timestamp::Timestamp;

/// Defines [`Record`] with the name of each kind, so that the names stand in one place.
macro_rules! records {
    ($($(#[$doc:meta])* $name:literal => $variant:ident $fields:tt,)*) => {
        /// What happened to a task. A store keeps it as its JSON form and need not look inside.
        #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
        #[non_exhaustive]
        pub enum Record {
            $($(#[$doc])* #[doc(hidden)] #[serde(rename = $name)] $variant $fields,)*
        }

        const KINDS: &[&str] = &[$($name),*];

        impl Record {
            /// The name of its kind, which is also the one key of its JSON form.
            pub fn kind(&self) -> &'static str {
                match self {
                    $(Self::$variant { .. } => $name,)*
                }
            }
        }
    };
}

records! {
    /// A caller's message, which starts a turn.
    "message" => Message(Box<Received>),
    "status" => Status(Status),
    /// A process took up a turn that was suspended, released or left unfinished.
    "resumed" => Resumed {},
    /// Nobody runs the task until this time, a signal or an answer.
    "suspended" => Suspended {
        #[serde(default, with = "optional_micros", skip_serializing_if = "Option::is_none")]
        until: Option<Timestamp>,
    },
    /// A process let go of the turn, for any other to take up at once.
    "released" => Released { reason: Release },

    /// Streamed text. Without `append` it starts the artifact afresh.
    "chunk" => Chunk {
        artifact: String,
        text: String,
        append: bool,
        /// If there are any, `text` only repeats what is left of the earlier chunks.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        retracts: Vec<Retraction>,
    },
    /// The end of a streamed artifact.
    "close" => Close { artifact: String },
    "artifact" => Artifact { id: String, parts: Vec<Part> },
    "note" => Note(Value),
    "anchor" => Anchor(String),

    "chat" => Chat {},
    "chat_end" => ChatEnd {
        #[serde(default, skip_serializing_if = "Option::is_none")]
        failure: Option<ChatFailure>,
    },
    "reply" => Reply(Box<ModelReply>),
    "usage" => Usage {
        input_tokens: u64,
        output_tokens: u64,
        #[serde(default, skip_serializing_if = "is_zero")]
        cached_tokens: u64,
        #[serde(default, skip_serializing_if = "is_zero")]
        reasoning_tokens: u64,
    },
    /// A model wants a tool called.
    "tool_call" => ToolCall {
        id: String,
        name: String,
        arguments: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        provider_data: Option<JsonText>,
    },
    /// A tool is about to run. Unless it is resumable, it never runs again.
    "tool_start" => ToolStart { resumable: bool },
    "tool_result" => ToolResult {
        id: String,
        output: String,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        files: Vec<Part>,
        #[serde(default, skip_serializing_if = "json::is_false")]
        is_error: bool,
    },
    /// Why the tool, or one try of the model call, at this path failed. No caller or model sees it.
    "failure" => Failure { cause: String },
    "summary" => Summary(Box<Summary>),
    "outline" => Outline(Box<Outline>),
    /// Where the conversation with another agent stood, in format 1.
    "remote" => Remote { name: String, context_id: Option<String>, task_id: Option<String> },
    "remote_call" => RemoteCall(Box<RemoteCall>),

    "step" => Step {
        name: String,
        occurrence: u32,
        outcome: StepOutcome,
        /// How long its work took, in microseconds.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        took: Option<u64>,
    },
    /// A sleep, or a wait for a signal, has begun.
    "wait" => Wait {
        #[serde(default, with = "optional_micros", skip_serializing_if = "Option::is_none")]
        until: Option<Timestamp>,
    },
    /// A wait has ended with the signal in this entry. Without one, its time ran out.
    "woke" => Woke {
        #[serde(default, skip_serializing_if = "Option::is_none")]
        signal: Option<usize>,
    },
    /// A signal has been moved here from the inbox.
    "signal" => Signal(Box<SignalRecord>),
    /// The handler dropped an action before it had its result.
    "abandoned" => Abandoned {},

    /// Stands for an entry that a newer runtime wrote. It is never written.
    "unknown" => Unknown {},
    /// Stands for a large entry that a query has left out. It is never written.
    "omitted" => Omitted {},
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Received {
    /// Without its task and context ids, which the task has.
    pub(crate) message: Message,
    #[serde(default, skip_serializing_if = "Metadata::is_empty")]
    pub(crate) request_metadata: Metadata,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) scopes: Vec<String>,
    #[serde(default, with = "hex_key", skip_serializing_if = "Option::is_none")]
    #[serde(rename = "retry_key")]
    pub(crate) resend_key: Option<u128>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) traceparent: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) tracestate: Option<String>,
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
    /// The message before this one was not permitted, and no handler may see it.
    #[serde(skip_serializing_if = "json::is_false")]
    pub(crate) refuses: bool,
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

    pub(crate) fn parts(&self) -> &[Part] {
        self.message.as_ref().map_or(&[], |message| &message.parts)
    }

    pub(crate) fn failed(shown: impl Into<String>) -> Self {
        Self::new(TaskState::Failed, vec![Part::text(shown)])
    }
}

/// Which question of a handler a status asks.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Question {
    pub(crate) name: String,
    pub(crate) occurrence: u32,
    pub(crate) wording: String,
    #[serde(default, with = "optional_micros")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) until: Option<Timestamp>,
}

impl Question {
    pub(crate) fn segment(&self) -> Segment {
        Segment {
            kind: ActionKind::Question,
            name: self.name.as_str().into(),
            occurrence: self.occurrence,
        }
    }
}

/// How far a turn had come when it was released.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Release {
    /// No handler has seen what began it.
    Unstarted,
    /// Its handler was stopped in good order.
    Stopped,
    /// Its handler did not match the log.
    Declined,
    /// The process that ran it had died.
    Crashed,
}

/// What a record says of the action at its path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stage {
    Start,
    Result,
    Abandoned,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StepOutcome {
    Ok(JsonText),
    Failed(String),
    Rejected(String),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SignalRecord {
    /// Its row in the inbox.
    pub(crate) number: u64,
    pub(crate) name: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) id: Option<String>,
    pub(crate) value: JsonText,
    /// When the inbox took it, in microseconds.
    pub(crate) sent: i64,
}

/// Takes back the end of an earlier chunk, which a rerun did not write again.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Retraction {
    /// How many entries before this one the chunk stands.
    pub(crate) back: usize,
    /// The bytes of it that stay.
    pub(crate) keep: usize,
}

/// A user's value as JSON text. As a `Value` it could take thirty times the memory.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(transparent)]
pub struct JsonText(Box<RawValue>);

impl JsonText {
    pub(crate) fn encode(value: &impl Serialize) -> Result<Self, serde_json::Error> {
        serde_json::value::to_raw_value(value).map(Self)
    }

    pub(crate) fn as_str(&self) -> &str {
        self.0.get()
    }
}

impl PartialEq for JsonText {
    fn eq(&self, other: &Self) -> bool {
        self.as_str() == other.as_str()
    }
}

impl Record {
    /// Stands for a large entry in a [conversation](crate::store::TaskQueries::conversation).
    pub const OMITTED: Self = Self::Omitted {};

    /// Reads its JSON form. An entry of a kind that only a newer runtime knows reads as the kind
    /// `unknown`, so that its task can still be served.
    ///
    /// # Errors
    ///
    /// If the text is damaged.
    pub fn from_json(text: &str) -> Result<Self, serde_json::Error> {
        json::parse(text).or_else(|error| {
            let keys = json::parse::<HashMap<String, IgnoredAny>>(text).unwrap_or_default();
            let is_new_kind = keys.len() == 1 && keys.keys().all(|key| !KINDS.contains(&&**key));
            if is_new_kind {
                Ok(Self::Unknown {})
            } else {
                Err(error)
            }
        })
    }

    /// The state that it puts the task in.
    pub fn state(&self) -> Option<TaskState> {
        match self {
            Self::Message(_) => Some(TaskState::Working),
            Self::Status(status) => Some(status.state),
            _ => None,
        }
    }

    /// What a resend of this caller's message would be known by.
    pub fn resend_key(&self) -> Option<u128> {
        self.received()?.resend_key
    }

    /// The number of the signal that it takes out of the task's inbox.
    pub fn signal_number(&self) -> Option<u64> {
        match self {
            Self::Signal(signal) => Some(signal.number),
            _ => None,
        }
    }

    /// Whether it changes the task's status or completes an artifact, which webhooks are told of.
    pub fn is_pushed(&self) -> bool {
        matches!(
            self,
            Self::Message(_) | Self::Status(_) | Self::Close { .. } | Self::Artifact { .. }
        )
    }

    pub(crate) fn received(&self) -> Option<&Received> {
        match self {
            Self::Message(received) => Some(received),
            _ => None,
        }
    }

    pub(crate) fn status(&self) -> Option<&Status> {
        match self {
            Self::Status(status) => Some(status),
            _ => None,
        }
    }

    pub(crate) fn question(&self) -> Option<&Question> {
        self.status()?.question.as_deref()
    }

    /// `None` for a record that replay does not hand back, such as output.
    pub(crate) fn stage(&self) -> Option<Stage> {
        match self {
            Self::Wait { .. } => Some(Stage::Start),
            Self::Status(status) if status.question.is_some() => Some(Stage::Start),
            Self::Step { .. } | Self::Woke { .. } => Some(Stage::Result),
            Self::RemoteCall(call) => Some(call.stage()),
            Self::Chat {} | Self::ToolStart { .. } => Some(Stage::Start),
            Self::ChatEnd { .. } | Self::Reply(_) | Self::ToolResult { .. } => Some(Stage::Result),
            Self::Abandoned {} => Some(Stage::Abandoned),
            _ => None,
        }
    }

    /// Whether, after an entry of a running turn, it shows that the turn's process had died.
    pub(crate) fn follows_crash(&self) -> bool {
        matches!(
            self,
            Self::Resumed {}
                | Self::Released {
                    reason: Release::Crashed
                }
        )
    }

    #[cfg(feature = "testing")]
    pub(crate) fn suspends(&self) -> bool {
        matches!(self, Self::Suspended { .. })
    }

    pub(crate) fn chunk_text(&self) -> Option<&str> {
        match self {
            Self::Chunk { text, .. } => Some(text),
            _ => None,
        }
    }

    /// Whether it ends the task or asks the caller.
    pub(crate) fn settles(&self) -> bool {
        self.state().is_some_and(TaskState::is_settled)
    }

    pub(crate) fn is_output(&self) -> bool {
        matches!(
            self,
            Self::Chunk { .. } | Self::Close { .. } | Self::Artifact { .. }
        )
    }

    /// Whether it holds a value that would not be read back as it was written.
    pub(crate) fn has_reserved_key(&self) -> bool {
        let parts = match self {
            Self::Note(value) => return json::has_reserved_key(value),
            Self::Step {
                outcome: StepOutcome::Ok(value),
                ..
            } => {
                let text = value.as_str();
                return text.contains(json::RESERVED) && json::value_in(text).is_err();
            }
            Self::Artifact { parts, .. } | Self::ToolResult { files: parts, .. } => parts,
            Self::Status(Status {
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
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}

mod hex_key {
    use serde::{Deserialize, Deserializer, Serializer, de};

    pub(super) fn serialize<S: Serializer>(key: &Option<u128>, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_str(&format!("{:032x}", key.unwrap_or(0)))
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>>(
        from: D,
    ) -> Result<Option<u128>, D::Error> {
        let digits = String::deserialize(from)?;
        let key = u128::from_str_radix(&digits, 16).map_err(de::Error::custom)?;
        Ok(Some(key))
    }
}

/// A time's wire form has only milliseconds, and a deadline that was rounded down would be early.
mod optional_micros {
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    use super::Timestamp;

    pub(super) fn serialize<S: Serializer>(
        time: &Option<Timestamp>,
        to: S,
    ) -> Result<S::Ok, S::Error> {
        time.map(|time| time.0).serialize(to)
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>>(
        from: D,
    ) -> Result<Option<Timestamp>, D::Error> {
        Ok(Option::deserialize(from)?.map(Timestamp))
    }
}
