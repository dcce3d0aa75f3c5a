//! The protocol's operations: their names, their requests and their results.

use serde::Serialize;

use super::card::{AgentCard, Interface};
use super::legacy;
use super::request::{
    ListTasks, PayloadFormat, PushConfig, PushPage, SendRequest, TaskPage, TaskRequest,
    WebhookRequest,
};
use super::task::{Event, Task};

/// The two generations of the protocol.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Version {
    /// A2A 1.0.
    Current,
    /// A2A 0.3.
    Legacy,
}

impl Version {
    /// Reads `Major.Minor`, with or without a patch number.
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let mut numbers = text.trim().split('.');
        let major: u32 = numbers.next()?.parse().ok()?;
        let minor: u32 = numbers.next().unwrap_or("0").parse().ok()?;
        match (major, minor) {
            (1, 0) => Some(Self::Current),
            (0, 3) => Some(Self::Legacy),
            _ => None,
        }
    }

    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::Current => "1.0",
            Self::Legacy => "0.3",
        }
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
    const ALL: [Self; 11] = [
        Self::Send,
        Self::Stream,
        Self::Get,
        Self::List,
        Self::Cancel,
        Self::Subscribe,
        Self::SetPush,
        Self::GetPush,
        Self::ListPush,
        Self::DeletePush,
        Self::ExtendedCard,
    ];

    /// Its name in JSON-RPC. `None` if that version does not have the operation.
    pub(crate) fn method(self, version: Version) -> Option<&'static str> {
        if version == Version::Legacy {
            return legacy::method_name(self);
        }
        Some(match self {
            Self::Send => "SendMessage",
            Self::Stream => "SendStreamingMessage",
            Self::Get => "GetTask",
            Self::List => "ListTasks",
            Self::Cancel => "CancelTask",
            Self::Subscribe => "SubscribeToTask",
            Self::SetPush => "CreateTaskPushNotificationConfig",
            Self::GetPush => "GetTaskPushNotificationConfig",
            Self::ListPush => "ListTaskPushNotificationConfigs",
            Self::DeletePush => "DeleteTaskPushNotificationConfig",
            Self::ExtendedCard => "GetExtendedAgentCard",
        })
    }

    /// The generations share no method name, so the name also tells the version.
    pub(crate) fn from_method(method: &str) -> Option<(Self, Version)> {
        for operation in Self::ALL {
            for version in [Version::Current, Version::Legacy] {
                if operation.method(version) == Some(method) {
                    return Some((operation, version));
                }
            }
        }
        None
    }

    pub(crate) fn streams(self) -> bool {
        matches!(self, Self::Stream | Self::Subscribe)
    }
}

/// An operation with its parameters, whichever binding and version it came in. The engine checks
/// the parameters, so a missing one is simply `None`.
///
/// The larger variants are boxed, because the future of every call holds one of these.
pub(crate) enum Request {
    Send(Box<SendRequest>),
    Stream(Box<SendRequest>),
    GetTask(TaskRequest),
    ListTasks(Box<ListTasks>),
    CancelTask(TaskRequest),
    Subscribe(TaskRequest),
    #[cfg_attr(not(feature = "push"), expect(dead_code))]
    SetWebhook(Box<PushConfig>, PayloadFormat),
    GetWebhook(Box<WebhookRequest>),
    ListWebhooks(Box<WebhookRequest>),
    DeleteWebhook(Box<WebhookRequest>),
    GetExtendedCard {
        tenant: Option<String>,
        /// What the card is to list. Only the binding knows which address the caller reached.
        interfaces: Vec<Interface>,
    },
}

impl Request {
    pub(crate) fn tenant(&self) -> Option<&str> {
        let tenant = match self {
            Self::Send(send) | Self::Stream(send) => &send.tenant,
            Self::GetTask(task) | Self::CancelTask(task) | Self::Subscribe(task) => &task.tenant,
            Self::ListTasks(query) => &query.tenant,
            Self::SetWebhook(config, _) => &config.tenant,
            Self::GetWebhook(webhook)
            | Self::ListWebhooks(webhook)
            | Self::DeleteWebhook(webhook) => &webhook.tenant,
            Self::GetExtendedCard { tenant, .. } => tenant,
        };
        tenant.as_deref()
    }
}

/// What an operation returns, or one item of its stream. It serializes in the form of 1.0.
#[derive(Serialize)]
#[serde(untagged)]
#[cfg_attr(not(feature = "push"), expect(dead_code))]
pub(crate) enum OperationResult {
    Event(Event),
    Task(Task),
    TaskPage(TaskPage),
    Webhook(PushConfig),
    WebhookPage(PushPage),
    Card(AgentCard),
    Empty {},
}
