//! The parameters and results of the operations.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::error::ProtocolError;
use super::json::{self, Metadata};
use super::legacy;
use super::message::Message;
use super::task::{Task, TaskState};
use super::timestamp::Timestamp;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct SendRequest {
    #[serde(deserialize_with = "json::non_empty")]
    pub(crate) tenant: Option<String>,
    pub(crate) message: Option<Message>,
    #[serde(deserialize_with = "json::or_default")]
    pub(crate) configuration: SendOptions,
    #[serde(deserialize_with = "json::metadata")]
    pub(crate) metadata: Metadata,
}

#[derive(Default, Deserialize)]
#[serde(from = "legacy::AnySendOptions")]
pub(crate) struct SendOptions {
    pub(crate) history_length: Option<i32>,
    pub(crate) return_immediately: bool,
    pub(crate) webhook: Option<Box<PushConfig>>,
    /// Not on the wire: the binding sets it.
    pub(crate) webhook_format: PayloadFormat,
}

/// What a webhook's receiver is sent. The binding chooses, and the engine only passes it on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum PayloadFormat {
    /// Each event, as a stream has it.
    #[default]
    Events,
    /// The whole task, after each event.
    WholeTask,
}

/// The parameters of an operation that has none of its own.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct TenantRequest {
    #[serde(deserialize_with = "json::non_empty")]
    pub(crate) tenant: Option<String>,
}

/// Names a task to get, cancel or subscribe to.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct TaskRequest {
    #[serde(deserialize_with = "json::non_empty")]
    pub(crate) tenant: Option<String>,
    #[serde(deserialize_with = "json::non_empty")]
    pub(crate) id: Option<String>,
    #[serde(alias = "history_length", deserialize_with = "json::integer")]
    pub(crate) history_length: Option<i32>,
}

impl TaskRequest {
    pub(crate) fn id(&self) -> Result<&str, ProtocolError> {
        required("id", self.id.as_deref())
    }
}

/// Names a webhook to get or delete, or a page of a task's webhooks.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct WebhookRequest {
    #[serde(deserialize_with = "json::non_empty")]
    pub(crate) tenant: Option<String>,
    #[serde(alias = "task_id", deserialize_with = "json::non_empty")]
    pub(crate) task_id: Option<String>,
    #[serde(deserialize_with = "json::non_empty")]
    pub(crate) id: Option<String>,
    #[serde(alias = "page_size", deserialize_with = "json::integer")]
    pub(crate) page_size: Option<i32>,
    #[serde(alias = "page_token", deserialize_with = "json::non_empty")]
    pub(crate) page_token: Option<String>,
    /// Whether a get with no `id` means the task's first webhook.
    #[serde(skip)]
    pub(crate) defaults_to_first: bool,
}

#[cfg(feature = "push")]
impl WebhookRequest {
    pub(crate) fn task_id(&self) -> Result<&str, ProtocolError> {
        required("taskId", self.task_id.as_deref())
    }

    pub(crate) fn id(&self) -> Result<&str, ProtocolError> {
        required("id", self.id.as_deref())
    }
}

fn required<'a>(field: &str, value: Option<&'a str>) -> Result<&'a str, ProtocolError> {
    value.ok_or_else(|| ProtocolError::missing(field))
}

/// Which tasks to list. Start from `ListTasks::default()`, and set the fields that you need.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct ListTasks {
    /// The tenant of the interface. A client fills it in from the card.
    #[serde(
        deserialize_with = "json::non_empty",
        skip_serializing_if = "Option::is_none"
    )]
    pub tenant: Option<String>,
    /// Only this conversation.
    #[serde(alias = "context_id", deserialize_with = "json::non_empty")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub context_id: Option<String>,
    /// Only tasks in this state.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status: Option<TaskState>,
    /// Only tasks whose status is from this moment or later.
    #[serde(
        alias = "status_timestamp_after",
        skip_serializing_if = "Option::is_none"
    )]
    pub status_timestamp_after: Option<Timestamp>,
    /// From 1 to 100; 50 when unset.
    #[serde(alias = "page_size", deserialize_with = "json::integer")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub page_size: Option<i32>,
    /// The `next_page_token` of the page before.
    #[serde(alias = "page_token", deserialize_with = "json::non_empty")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub page_token: Option<String>,
    /// At most this many messages of each task's history.
    #[serde(alias = "history_length", deserialize_with = "json::integer")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub history_length: Option<i32>,
    /// Whether the tasks carry their artifacts.
    #[serde(alias = "include_artifacts", deserialize_with = "json::or_default")]
    pub include_artifacts: bool,
}

/// One page of tasks, newest status first.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct TaskPage {
    /// The tasks.
    #[serde(deserialize_with = "json::or_default")]
    pub tasks: Vec<Task>,
    /// Empty on the last page.
    #[serde(alias = "next_page_token", deserialize_with = "json::or_default")]
    pub next_page_token: String,
    /// The page size that was used.
    #[serde(alias = "page_size", deserialize_with = "json::or_default")]
    pub page_size: u64,
    /// How many tasks match, on all pages.
    #[serde(alias = "total_size", deserialize_with = "json::or_default")]
    pub total_size: u64,
}

/// A webhook that is told of a task's events.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct PushConfig {
    /// The tenant of the interface. A client fills it in from the card.
    #[serde(
        deserialize_with = "json::non_empty",
        skip_serializing_if = "Option::is_none"
    )]
    pub tenant: Option<String>,
    /// Unique within the task. The server chooses one if it is unset.
    #[serde(
        deserialize_with = "json::non_empty",
        skip_serializing_if = "Option::is_none"
    )]
    pub id: Option<String>,
    /// The task.
    #[serde(alias = "task_id", deserialize_with = "json::non_empty")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub task_id: Option<String>,
    /// Where events are posted.
    #[serde(deserialize_with = "json::or_default")]
    pub url: String,
    /// Sent with each event, for the receiver to recognize.
    #[serde(
        deserialize_with = "json::non_empty",
        skip_serializing_if = "Option::is_none"
    )]
    pub token: Option<String>,
    /// The `Authorization` header of each delivery.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub authentication: Option<PushAuthentication>,
}

impl PushConfig {
    /// A webhook at this address, with no credentials.
    pub fn new(url: impl Into<String>) -> Self {
        Self {
            url: url.into(),
            ..Self::default()
        }
    }

    #[cfg(feature = "push")]
    pub(crate) fn without_credentials(mut self) -> Self {
        if let Some(authentication) = &mut self.authentication {
            authentication.credentials = None;
        }
        self
    }

    /// All that is kept once delivery has ended.
    #[cfg(feature = "push")]
    pub(crate) fn without_secrets(self) -> Self {
        Self {
            token: None,
            ..self.without_credentials()
        }
    }
}

impl fmt::Debug for PushConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PushConfig")
            .field("id", &self.id)
            .finish_non_exhaustive()
    }
}

/// The credentials that a webhook expects.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "legacy::AnyAuthentication")]
#[non_exhaustive]
pub struct PushAuthentication {
    /// An HTTP scheme, such as `Bearer`.
    pub scheme: String,
    /// The secret. A server never sends it back.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub credentials: Option<String>,
}

impl PushAuthentication {
    /// The header `Authorization: <scheme> <credentials>`.
    pub fn new(scheme: impl Into<String>, credentials: impl Into<String>) -> Self {
        Self {
            scheme: scheme.into(),
            credentials: Some(credentials.into()),
        }
    }
}

impl fmt::Debug for PushAuthentication {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PushAuthentication")
            .field("scheme", &self.scheme)
            .finish_non_exhaustive()
    }
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct PushPage {
    pub(crate) configs: Vec<PushConfig>,
    pub(crate) next_page_token: String,
}
