//! The parameters and results of the operations.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::json::{self, Metadata};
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
#[serde(default, rename_all = "camelCase")]
pub(crate) struct SendOptions {
    #[serde(alias = "history_length", deserialize_with = "json::integer")]
    pub(crate) history_length: Option<i32>,
    #[serde(alias = "return_immediately", deserialize_with = "json::or_default")]
    pub(crate) return_immediately: bool,
    /// The 0.3 form of `return_immediately`, inverted.
    pub(crate) blocking: Option<bool>,
    #[serde(
        alias = "task_push_notification_config",
        alias = "pushNotificationConfig"
    )]
    pub(crate) task_push_notification_config: Option<Box<PushConfig>>,
}

/// Names a task, or with `task_id` one of its webhooks.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Target {
    #[serde(deserialize_with = "json::non_empty")]
    pub(crate) tenant: Option<String>,
    #[serde(deserialize_with = "json::non_empty")]
    pub(crate) id: Option<String>,
    #[serde(alias = "task_id", deserialize_with = "json::non_empty")]
    pub(crate) task_id: Option<String>,
    #[serde(alias = "history_length", deserialize_with = "json::integer")]
    pub(crate) history_length: Option<i32>,
    #[serde(alias = "page_size", deserialize_with = "json::integer")]
    pub(crate) page_size: Option<i32>,
    #[serde(alias = "page_token", deserialize_with = "json::non_empty")]
    pub(crate) page_token: Option<String>,
    /// How 0.3 names a webhook, whose task is then `id`.
    #[serde(deserialize_with = "json::non_empty")]
    pub(crate) push_notification_config_id: Option<String>,
}

/// Which tasks to list.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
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
    pub(crate) fn without_credentials(mut self) -> Self {
        if let Some(authentication) = &mut self.authentication {
            authentication.credentials = None;
        }
        self
    }

    /// All that is kept once delivery has ended.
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
#[serde(from = "WireAuthentication")]
pub struct PushAuthentication {
    /// An HTTP scheme, such as `Bearer`.
    pub scheme: String,
    /// The secret. A server never sends it back.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub credentials: Option<String>,
}

impl fmt::Debug for PushAuthentication {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PushAuthentication")
            .field("scheme", &self.scheme)
            .finish_non_exhaustive()
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WireAuthentication {
    scheme: Option<String>,
    /// The 0.3 form.
    schemes: Option<Vec<String>>,
    #[serde(deserialize_with = "json::non_empty")]
    credentials: Option<String>,
}

impl From<WireAuthentication> for PushAuthentication {
    fn from(wire: WireAuthentication) -> Self {
        let scheme = wire.scheme.or_else(|| wire.schemes?.into_iter().next());
        Self {
            scheme: scheme.unwrap_or_default(),
            credentials: wire.credentials,
        }
    }
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct PushPage {
    pub(crate) configs: Vec<PushConfig>,
    pub(crate) next_page_token: String,
}

/// The two generations of the protocol.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Version {
    Current,
    Legacy,
}

impl Version {
    /// Reads `Major.Minor`, with or without a patch number. Later 1.x versions include 1.0.
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let mut numbers = text
            .trim()
            .split('.')
            .map(|number| number.parse::<u32>().ok());
        match (numbers.next()??, numbers.next().unwrap_or(Some(0))?) {
            (1, _) => Some(Self::Current),
            (0, 3) => Some(Self::Legacy),
            _ => None,
        }
    }

    pub(crate) fn as_str(self) -> &'static str {
        if self == Self::Current { "1.0" } else { "0.3" }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Operation {
    Send,
    Stream,
    Get,
    List,
    Cancel,
    Subscribe,
    SetPush,
    GetPush,
    ListPush,
    DeletePush,
    ExtendedCard,
}

impl Operation {
    /// The JSON-RPC methods of 1.0 and of 0.3.
    pub(crate) const METHODS: [(Self, &str, Option<&str>); 11] = [
        (Self::Send, "SendMessage", Some("message/send")),
        (Self::Stream, "SendStreamingMessage", Some("message/stream")),
        (Self::Get, "GetTask", Some("tasks/get")),
        (Self::List, "ListTasks", None),
        (Self::Cancel, "CancelTask", Some("tasks/cancel")),
        (
            Self::Subscribe,
            "SubscribeToTask",
            Some("tasks/resubscribe"),
        ),
        (
            Self::SetPush,
            "CreateTaskPushNotificationConfig",
            Some("tasks/pushNotificationConfig/set"),
        ),
        (
            Self::GetPush,
            "GetTaskPushNotificationConfig",
            Some("tasks/pushNotificationConfig/get"),
        ),
        (
            Self::ListPush,
            "ListTaskPushNotificationConfigs",
            Some("tasks/pushNotificationConfig/list"),
        ),
        (
            Self::DeletePush,
            "DeleteTaskPushNotificationConfig",
            Some("tasks/pushNotificationConfig/delete"),
        ),
        (
            Self::ExtendedCard,
            "GetExtendedAgentCard",
            Some("agent/getAuthenticatedExtendedCard"),
        ),
    ];

    /// The generations share no method name, so the name tells the version.
    pub(crate) fn named(method: &str) -> Option<(Self, Version)> {
        Self::METHODS
            .iter()
            .find_map(|&(operation, new, old)| match method {
                _ if method == new => Some((operation, Version::Current)),
                _ if Some(method) == old => Some((operation, Version::Legacy)),
                _ => None,
            })
    }

    pub(crate) fn streams(self) -> bool {
        matches!(self, Self::Stream | Self::Subscribe)
    }
}
