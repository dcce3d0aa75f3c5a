//! The records of a call to another agent.

use serde::{Deserialize, Serialize};

use super::record::{JsonText, Stage};
use crate::protocol::json;

/// How far one message to another agent has come. Each record can be acted on by itself.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RemoteCall {
    pub(crate) name: String,
    /// A digest of the agent's URL.
    pub(crate) address: String,
    /// The remote task's questions go to our caller.
    #[serde(default, skip_serializing_if = "json::is_false")]
    pub(crate) relays: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) context_id: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) task_id: Option<String>,
    pub(crate) progress: CallProgress,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum CallProgress {
    /// This message is about to go.
    Sending(JsonText),
    /// It has arrived, and its task is known.
    Joined,
    /// The task, which waits for an answer.
    Asked(JsonText),
    /// The task, which has ended.
    Ended(JsonText),
    /// The agent refused for good, with this A2A error.
    Refused {
        reason: String,
        message: String,
        field: Option<String>,
    },
    /// It ended with a reason for our caller.
    Rejected(String),
    /// Nobody knows whether the agent has acted on it.
    Failed(String),
}

impl RemoteCall {
    pub(crate) fn stage(&self) -> Stage {
        match self.progress {
            CallProgress::Sending(_) | CallProgress::Joined => Stage::Start,
            _ => Stage::Result,
        }
    }

    pub(super) fn weight(&self) -> usize {
        use CallProgress::*;
        let content = match &self.progress {
            Sending(json) | Asked(json) | Ended(json) => json.as_str().len(),
            Refused { message: text, .. } | Rejected(text) | Failed(text) => text.len(),
            Joined => 0,
        };
        let ids = self.context_id.iter().chain(&self.task_id);
        size_of::<Self>() + content + ids.map(String::len).sum::<usize>()
    }
}
