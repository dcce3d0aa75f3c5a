//! What a chat's entries hold.

use serde::{Deserialize, Serialize};

use super::record::{JsonText, Record};
use crate::protocol::json;

/// A model's reply. Its `usage` and `tool_call` entries follow it in the same commit.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ModelReply {
    pub(crate) text: String,
    /// What it counts for against a token budget. An estimate if the provider gave no usage.
    pub(crate) tokens: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) provider_data: Option<JsonText>,
    /// The model refused the files of this turn, so they are not sent again.
    #[serde(skip_serializing_if = "json::is_false")]
    pub(crate) without_files: bool,
}

/// Why a chat gave no answer.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ChatFailure {
    Model(String),
    Setting(String),
    Store(String),
    Rejected(String),
}

/// Stands in a chat's prompt for the turns up to the one that it names.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Summary {
    pub(crate) text: String,
    /// The last turn that it covers: its task, when that began, and the turn's first entry.
    pub(crate) task: String,
    pub(crate) created: i64,
    pub(crate) entry: usize,
    /// When the turns were read, in microseconds. It does not cover one that went on after that.
    pub(crate) as_of: i64,
    pub(crate) tokens: u64,
}

/// All that a prompt needs of a large entry, so that later turns need not read that.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Outline {
    pub(crate) task: String,
    pub(crate) entry: usize,
    pub(crate) record: Record,
}
