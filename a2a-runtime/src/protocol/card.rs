//! The agent card.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::json::{self, Metadata};

/// Where an agent's card is served, below the root of its host or its prefix.
pub const WELL_KNOWN_AGENT_CARD_PATH: &str = "/.well-known/agent-card.json";
pub(crate) const JSON_RPC: &str = "JSONRPC";
pub(crate) const REST: &str = "HTTP+JSON";
/// An extension of ours. The agent runs a message only once however often its id is sent, which
/// the protocol allows but does not demand.
pub(crate) const KNOWS_RESENDS: &str = "urn:a2a-runtime:knows-resends:v1";

/// What an agent says about itself.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[expect(
    clippy::exhaustive_structs,
    reason = "an `Agent` written by hand builds it as a literal"
)]
pub struct AgentCard {
    /// The name for people.
    #[serde(deserialize_with = "json::or_default")]
    pub name: String,
    /// What the agent does.
    #[serde(deserialize_with = "json::or_default")]
    pub description: String,
    /// The agent's own version.
    #[serde(deserialize_with = "json::or_default")]
    pub version: String,
    /// Where and how to call it, best first. Filled in when the card is served.
    #[serde(alias = "supported_interfaces", deserialize_with = "json::or_default")]
    pub supported_interfaces: Vec<Interface>,
    /// Who runs it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub provider: Option<Provider>,
    /// Its documentation.
    #[serde(alias = "documentation_url", skip_serializing_if = "Option::is_none")]
    pub documentation_url: Option<String>,
    /// Its icon.
    #[serde(alias = "icon_url", skip_serializing_if = "Option::is_none")]
    pub icon_url: Option<String>,
    /// The optional parts of the protocol that it offers.
    #[serde(deserialize_with = "json::or_default")]
    pub capabilities: Capabilities,
    /// The kinds of credential that it knows, by name, as they came on the wire.
    #[serde(alias = "security_schemes", deserialize_with = "json::metadata")]
    #[serde(skip_serializing_if = "Metadata::is_empty")]
    pub security_schemes: Metadata,
    /// The credentials that a call needs, as they came on the wire.
    #[serde(alias = "security_requirements", deserialize_with = "json::or_default")]
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub security_requirements: Vec<Value>,
    /// The media types that it takes, where a skill does not say.
    #[serde(alias = "default_input_modes", deserialize_with = "json::or_default")]
    pub default_input_modes: Vec<String>,
    /// The media types that it returns, where a skill does not say.
    #[serde(alias = "default_output_modes", deserialize_with = "json::or_default")]
    pub default_output_modes: Vec<String>,
    /// What it can do.
    #[serde(deserialize_with = "json::or_default")]
    pub skills: Vec<SkillCard>,
    /// Its signatures, as they came on the wire. Reading a card does not check them.
    #[serde(deserialize_with = "json::or_default")]
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub signatures: Vec<Value>,
}

/// One way to call an agent.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct Interface {
    /// The endpoint.
    pub url: String,
    /// `JSONRPC`, `HTTP+JSON` or `GRPC`.
    #[serde(
        alias = "protocol_binding",
        alias = "transport",
        deserialize_with = "json::or_default"
    )]
    pub protocol_binding: String,
    /// `Major.Minor`.
    #[serde(alias = "protocol_version", deserialize_with = "json::or_default")]
    pub protocol_version: String,
    /// A value that clients repeat in each request.
    #[serde(
        deserialize_with = "json::non_empty",
        skip_serializing_if = "Option::is_none"
    )]
    pub tenant: Option<String>,
}

/// Who runs an agent.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Provider {
    /// The organization's name.
    #[serde(deserialize_with = "json::or_default")]
    pub organization: String,
    /// Its site.
    #[serde(deserialize_with = "json::or_default")]
    pub url: String,
}

impl Provider {
    /// An organization, with the address of its site.
    pub fn new(organization: impl Into<String>, url: impl Into<String>) -> Self {
        Self {
            organization: organization.into(),
            url: url.into(),
        }
    }
}

/// The optional parts of the protocol that an agent offers.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct Capabilities {
    /// Streaming and subscribing.
    #[serde(deserialize_with = "json::or_default")]
    pub streaming: bool,
    /// Webhooks.
    #[serde(alias = "push_notifications", deserialize_with = "json::or_default")]
    pub push_notifications: bool,
    /// A fuller card for signed-in callers.
    #[serde(alias = "extended_agent_card", deserialize_with = "json::or_default")]
    #[serde(skip_serializing_if = "json::is_false")]
    pub extended_agent_card: bool,
    /// Protocol extensions.
    #[serde(
        deserialize_with = "json::or_default",
        skip_serializing_if = "Vec::is_empty"
    )]
    pub extensions: Vec<Extension>,
}

/// A protocol extension that an agent supports.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Extension {
    /// Its identifier.
    pub uri: String,
    /// How the agent uses it.
    #[serde(
        deserialize_with = "json::or_default",
        skip_serializing_if = "String::is_empty"
    )]
    pub description: String,
    /// Whether a caller has to name it in the `A2A-Extensions` header.
    #[serde(deserialize_with = "json::or_default")]
    pub required: bool,
    /// Its configuration.
    #[serde(
        deserialize_with = "json::metadata",
        skip_serializing_if = "Metadata::is_empty"
    )]
    pub params: Metadata,
}

impl Extension {
    /// An extension that callers may use.
    pub fn optional(uri: impl Into<String>) -> Self {
        Self {
            uri: uri.into(),
            ..Self::default()
        }
    }

    /// An extension that callers have to use.
    pub fn required(uri: impl Into<String>) -> Self {
        Self {
            required: true,
            ..Self::optional(uri)
        }
    }
}

/// A skill as it stands on the card.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct SkillCard {
    /// What `metadata.skillId` names.
    pub id: String,
    /// The name for people.
    #[serde(deserialize_with = "json::or_default")]
    pub name: String,
    /// What it does.
    #[serde(deserialize_with = "json::or_default")]
    pub description: String,
    /// Keywords.
    #[serde(deserialize_with = "json::or_default")]
    pub tags: Vec<String>,
    /// Sample requests.
    #[serde(
        deserialize_with = "json::or_default",
        skip_serializing_if = "Vec::is_empty"
    )]
    pub examples: Vec<String>,
    /// The media types that it takes.
    #[serde(alias = "input_modes", deserialize_with = "json::or_default")]
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub input_modes: Vec<String>,
    /// The media types that it returns.
    #[serde(alias = "output_modes", deserialize_with = "json::or_default")]
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub output_modes: Vec<String>,
    /// The scopes that it needs, as they came on the wire.
    #[serde(alias = "security_requirements", deserialize_with = "json::or_default")]
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub security_requirements: Vec<Value>,
}
