//! Messages and artifacts.

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::json::{self, Metadata};
use super::legacy;
use super::part::{Part, readable};
use super::timestamp;

/// Who sent a message.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Role {
    /// Not stated.
    #[default]
    Unspecified,
    /// The caller.
    User,
    /// The agent.
    Agent,
}

impl Role {
    /// In the order of their numbers in the proto.
    pub(crate) const NAMES: [(Self, &str); 3] = [
        (Self::Unspecified, "ROLE_UNSPECIFIED"),
        (Self::User, "ROLE_USER"),
        (Self::Agent, "ROLE_AGENT"),
    ];
}

impl Serialize for Role {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(Self::NAMES[*self as usize].1)
    }
}

impl<'de> Deserialize<'de> for Role {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        json::variant(deserializer, &Self::NAMES, legacy::role_named)
    }
}

/// One message of a conversation.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct Message {
    /// Chosen by the sender. A UUID makes a resend run only once.
    #[serde(alias = "message_id", deserialize_with = "json::or_default")]
    #[serde(serialize_with = "json::id")]
    pub message_id: String,
    /// The conversation.
    #[serde(alias = "context_id", deserialize_with = "json::non_empty")]
    #[serde(skip_serializing_if = "Option::is_none")]
    #[serde(serialize_with = "json::optional_id")]
    pub context_id: Option<String>,
    /// The task that this message continues or belongs to.
    #[serde(alias = "task_id", deserialize_with = "json::non_empty")]
    #[serde(skip_serializing_if = "Option::is_none")]
    #[serde(serialize_with = "json::optional_id")]
    pub task_id: Option<String>,
    /// Who sent it.
    pub role: Role,
    /// Its content.
    #[serde(deserialize_with = "json::short_list")]
    pub parts: Vec<Part>,
    /// Free-form fields. `skillId` picks a skill.
    #[serde(
        deserialize_with = "json::metadata",
        skip_serializing_if = "Metadata::is_empty"
    )]
    pub metadata: Metadata,
    /// The URIs of the extensions that it uses.
    #[serde(
        deserialize_with = "json::or_default",
        skip_serializing_if = "Vec::is_empty"
    )]
    pub extensions: Vec<String>,
    /// Other tasks that it refers to.
    #[serde(alias = "reference_task_ids", deserialize_with = "json::or_default")]
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub reference_task_ids: Vec<String>,
}

impl Message {
    /// A caller's message with a fresh id.
    pub fn new(parts: impl IntoIterator<Item = Part>) -> Self {
        let parts = parts.into_iter().collect();
        Self {
            message_id: timestamp::fresh_id(),
            role: Role::User,
            parts,
            ..Self::default()
        }
    }

    /// Addresses the message to one skill.
    #[must_use]
    pub fn for_skill(mut self, id: &str) -> Self {
        self.metadata.insert(SKILL_KEY.into(), id.into());
        self
    }

    /// The text parts, data parts as JSON and inline text files, joined with newlines.
    pub fn text(&self) -> String {
        readable(&self.parts).unwrap_or_default().into_owned()
    }

    pub(crate) fn from_agent(parts: Vec<Part>) -> Self {
        Self {
            role: Role::Agent,
            ..Self::new(parts)
        }
    }

    pub(crate) fn weight(&self) -> usize {
        let parts: usize = self.parts.iter().map(Part::weight).sum();
        let listed = self.extensions.iter().chain(&self.reference_task_ids);
        let lists: usize = listed.map(|item| size_of::<String>() + item.len()).sum();
        self.message_id.len() + parts + json::map_weight(&self.metadata) + lists
    }
}

/// The metadata key that names a skill.
pub(crate) const SKILL_KEY: &str = "skillId";

impl<P: Into<Part>> From<P> for Message {
    fn from(part: P) -> Self {
        Self::new([part.into()])
    }
}

/// A result of a task.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct Artifact {
    /// Unique within its task.
    #[serde(alias = "artifact_id", deserialize_with = "json::or_default")]
    pub artifact_id: String,
    /// A name for people.
    #[serde(
        deserialize_with = "json::non_empty",
        skip_serializing_if = "Option::is_none"
    )]
    pub name: Option<String>,
    /// A description for people.
    #[serde(
        deserialize_with = "json::non_empty",
        skip_serializing_if = "Option::is_none"
    )]
    pub description: Option<String>,
    /// Its content.
    #[serde(deserialize_with = "json::or_default")]
    pub parts: Vec<Part>,
    /// Free-form fields.
    #[serde(
        deserialize_with = "json::metadata",
        skip_serializing_if = "Metadata::is_empty"
    )]
    pub metadata: Metadata,
    /// The URIs of the extensions that it uses.
    #[serde(
        deserialize_with = "json::or_default",
        skip_serializing_if = "Vec::is_empty"
    )]
    pub extensions: Vec<String>,
}

impl Artifact {
    pub(crate) fn new(artifact_id: String, parts: Vec<Part>) -> Self {
        Self {
            artifact_id,
            parts,
            ..Self::default()
        }
    }
}
