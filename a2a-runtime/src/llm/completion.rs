//! What a model returns. These types are serializable, so that a reply can be recorded.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// A model's whole reply.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Completion {
    /// Its text. A model that sends its text to [`Tokens`](super::Tokens) leaves this empty, and
    /// [`Llm`](super::Llm) fills it in.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub text: String,
    /// The tools that it wants called. With none, the reply is the answer.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub calls: Vec<ToolCall>,
    /// Its cost, if the provider counted it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub usage: Option<Usage>,
    /// What the provider wants back with this reply.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub provider_data: Option<ProviderData>,
}

impl Completion {
    /// A reply whose text was not streamed.
    pub fn from_text(text: impl Into<String>) -> Self {
        Self {
            text: text.into(),
            ..Self::default()
        }
    }

    /// A reply that calls tools.
    pub fn from_calls(calls: impl IntoIterator<Item = ToolCall>) -> Self {
        Self {
            calls: calls.into_iter().collect(),
            ..Self::default()
        }
    }
}

/// A model's call of a tool.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ToolCall {
    /// Ties the result to the call. [`Llm`](super::Llm) replaces one that is empty, or that the
    /// reply has used already.
    pub id: String,
    /// The tool.
    pub name: String,
    /// A JSON object, as the model wrote it.
    pub arguments: String,
    /// What the provider wants back with this call.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub provider_data: Option<ProviderData>,
}

impl ToolCall {
    /// A call with no provider data.
    pub fn new(
        id: impl Into<String>,
        name: impl Into<String>,
        arguments: impl Into<String>,
    ) -> Self {
        Self {
            id: id.into(),
            name: name.into(),
            arguments: arguments.into(),
            provider_data: None,
        }
    }
}

/// The tokens that a reply cost.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Usage {
    /// All tokens of the prompt.
    pub input_tokens: u64,
    /// All tokens that the model wrote.
    pub output_tokens: u64,
    /// The part of `input_tokens` that came from the provider's cache.
    pub cached_tokens: u64,
    /// The part of `output_tokens` that was reasoning.
    pub reasoning_tokens: u64,
}

impl Usage {
    /// Usage with no cached or reasoning tokens.
    pub fn new(input_tokens: u64, output_tokens: u64) -> Self {
        Self {
            input_tokens,
            output_tokens,
            ..Self::default()
        }
    }
}

/// What a provider sends with a reply and wants back in later prompts, such as signed reasoning.
///
/// One conversation can meet several models, through [`Llm::or`](super::Llm::or) or a change of
/// settings, and each refuses the data of the others. So it can be read only by its sender's name.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ProviderData {
    model: String,
    data: Value,
}

impl ProviderData {
    /// `model` names the sender. It has to tell providers and models apart, and to stay the same
    /// after a restart.
    pub fn new(model: impl Into<String>, data: Value) -> Self {
        Self {
            model: model.into(),
            data,
        }
    }

    /// The data, if the model of this name sent it.
    pub fn for_model(&self, model: &str) -> Option<&Value> {
        (self.model == model).then_some(&self.data)
    }
}

/// Leaves out the data, so that a model's reasoning does not end up in a log.
impl fmt::Debug for ProviderData {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ProviderData")
            .field("model", &self.model)
            .finish_non_exhaustive()
    }
}
