//! Tasks and the events that change them.

use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::json::{self, Metadata};
use super::legacy;
use super::message::{Artifact, Message};
use super::timestamp::Timestamp;

/// Where a task stands.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum TaskState {
    /// Not stated.
    #[default]
    Unspecified,
    /// Accepted but not started. Only other servers report this.
    Submitted,
    /// Its handler is running.
    Working,
    /// Finished with a result.
    Completed,
    /// Finished with an error.
    Failed,
    /// Stopped by its caller.
    Canceled,
    /// Waiting for an answer.
    InputRequired,
    /// Refused by the agent.
    Rejected,
    /// Waiting for the caller to authorize something.
    AuthRequired,
}

impl TaskState {
    /// In the order of their numbers in the proto.
    pub(crate) const NAMES: [(Self, &str); 9] = [
        (Self::Unspecified, "TASK_STATE_UNSPECIFIED"),
        (Self::Submitted, "TASK_STATE_SUBMITTED"),
        (Self::Working, "TASK_STATE_WORKING"),
        (Self::Completed, "TASK_STATE_COMPLETED"),
        (Self::Failed, "TASK_STATE_FAILED"),
        (Self::Canceled, "TASK_STATE_CANCELED"),
        (Self::InputRequired, "TASK_STATE_INPUT_REQUIRED"),
        (Self::Rejected, "TASK_STATE_REJECTED"),
        (Self::AuthRequired, "TASK_STATE_AUTH_REQUIRED"),
    ];

    /// Whether the task has ended for good.
    pub fn is_finished(self) -> bool {
        matches!(
            self,
            Self::Completed | Self::Failed | Self::Canceled | Self::Rejected
        )
    }

    /// Whether the task waits for its caller.
    pub fn is_waiting(self) -> bool {
        matches!(self, Self::InputRequired | Self::AuthRequired)
    }

    pub(crate) fn is_settled(self) -> bool {
        self.is_finished() || self.is_waiting()
    }

    /// The lower-case name, as in 0.3 and in the store.
    pub(crate) fn word(self) -> &'static str {
        legacy::state_name(self)
    }
}

impl fmt::Display for TaskState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.word())
    }
}

impl Serialize for TaskState {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(Self::NAMES[*self as usize].1)
    }
}

impl<'de> Deserialize<'de> for TaskState {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        json::variant(deserializer, &Self::NAMES, legacy::state_named)
    }
}

/// A state, with what the agent said about it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct TaskStatus {
    /// The state.
    pub state: TaskState,
    /// A progress note, a question or a reason.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<Message>,
    /// When the state was reached.
    #[serde(
        deserialize_with = "time_if_valid",
        skip_serializing_if = "Option::is_none"
    )]
    pub timestamp: Option<Timestamp>,
}

/// Some servers write times without an offset. That is no reason to lose their answer.
fn time_if_valid<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Timestamp>, D::Error> {
    Ok(json::present(from)?.and_then(|value| Timestamp::deserialize(value).ok()))
}

/// A unit of work, as a caller sees it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Task {
    /// Chosen by the server.
    #[serde(serialize_with = "json::id")]
    pub id: String,
    /// The conversation that it belongs to.
    #[serde(default, alias = "context_id", deserialize_with = "json::or_default")]
    #[serde(serialize_with = "json::id")]
    pub context_id: String,
    /// Where it stands.
    pub status: TaskStatus,
    /// Its results.
    #[serde(
        default,
        deserialize_with = "json::or_default",
        skip_serializing_if = "Vec::is_empty"
    )]
    pub artifacts: Vec<Artifact>,
    /// The caller's messages and the questions that they answered, oldest first.
    #[serde(
        default,
        deserialize_with = "json::or_default",
        skip_serializing_if = "Vec::is_empty"
    )]
    pub history: Vec<Message>,
    /// Free-form fields.
    #[serde(
        default,
        deserialize_with = "json::metadata",
        skip_serializing_if = "Metadata::is_empty"
    )]
    pub metadata: Metadata,
}

/// A task's new status.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct StatusUpdate {
    /// The task.
    #[serde(alias = "task_id")]
    #[serde(serialize_with = "json::id")]
    pub task_id: String,
    /// Its conversation.
    #[serde(default, alias = "context_id", deserialize_with = "json::or_default")]
    #[serde(serialize_with = "json::id")]
    pub context_id: String,
    /// The new status.
    pub status: TaskStatus,
    /// Free-form fields.
    #[serde(default, deserialize_with = "json::metadata")]
    #[serde(skip_serializing_if = "Metadata::is_empty")]
    pub metadata: Metadata,
}

/// A new artifact, or more of one.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ArtifactUpdate {
    /// The task.
    #[serde(alias = "task_id")]
    #[serde(serialize_with = "json::id")]
    pub task_id: String,
    /// Its conversation.
    #[serde(default, alias = "context_id", deserialize_with = "json::or_default")]
    #[serde(serialize_with = "json::id")]
    pub context_id: String,
    /// The new parts, under the artifact's id.
    pub artifact: Artifact,
    /// Whether the parts add to the artifact. Otherwise they replace it.
    #[serde(default, deserialize_with = "json::or_default")]
    pub append: bool,
    /// Whether the artifact is now complete.
    #[serde(default, alias = "last_chunk", deserialize_with = "json::or_default")]
    pub last_chunk: bool,
    /// Free-form fields.
    #[serde(default, deserialize_with = "json::metadata")]
    #[serde(skip_serializing_if = "Metadata::is_empty")]
    pub metadata: Metadata,
}

/// One item of a stream. The reply to a send is a `Task` or a `Message`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", try_from = "WireEvent")]
#[non_exhaustive]
pub enum Event {
    /// The task as it stands.
    Task(Task),
    /// A direct answer, with no task.
    Message(Message),
    /// A new status.
    StatusUpdate(StatusUpdate),
    /// More output.
    ArtifactUpdate(ArtifactUpdate),
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct WireEvent {
    task: Option<Task>,
    message: Option<Message>,
    #[serde(alias = "status_update")]
    status_update: Option<StatusUpdate>,
    #[serde(alias = "artifact_update")]
    artifact_update: Option<ArtifactUpdate>,
}

impl TryFrom<WireEvent> for Event {
    type Error = &'static str;

    fn try_from(wire: WireEvent) -> Result<Self, Self::Error> {
        wire.task
            .map(Self::Task)
            .or(wire.message.map(Self::Message))
            .or(wire.status_update.map(Self::StatusUpdate))
            .or(wire.artifact_update.map(Self::ArtifactUpdate))
            .ok_or("expected `task`, `message`, `statusUpdate` or `artifactUpdate`")
    }
}
