//! What a model is given.

use serde_json::Value;

use super::completion::{Completion, ProviderData, ToolCall};
use super::plain::plain_object;
use crate::handler::file::File;

/// All that a model is given for one reply.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Prompt {
    /// The conversation, oldest first.
    pub messages: Vec<PromptMessage>,
    /// The tools that the model is told of.
    pub tools: Vec<ToolSpec>,
    /// Whether the model has to answer without calling a tool. The tools stay declared, because
    /// some providers refuse earlier calls of tools that they do not know.
    pub forbids_calls: bool,
    /// The JSON Schema of an object that the answer has to be. The system message states it too,
    /// so a model that cannot enforce a schema may ignore this.
    pub schema: Option<Value>,
    /// The W3C `traceparent` to send along.
    pub traceparent: Option<String>,
    /// The W3C `tracestate` to send with it.
    pub tracestate: Option<String>,
}

impl Prompt {
    /// A prompt with no tools.
    pub fn new(messages: impl IntoIterator<Item = PromptMessage>) -> Self {
        Self {
            messages: messages.into_iter().collect(),
            ..Self::default()
        }
    }
}

/// One message of a [`Prompt`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum PromptMessage {
    /// Instructions. There is at most one, and it comes first.
    System(String),
    /// What the caller said.
    #[non_exhaustive]
    User {
        /// Its text.
        text: String,
        /// Its files, such as images and PDFs.
        files: Vec<File>,
    },
    /// What the model said.
    #[non_exhaustive]
    Assistant {
        /// Its text.
        text: String,
        /// Its calls. A result for each follows, in this order.
        calls: Vec<ToolCall>,
        /// What the provider sent with the reply.
        provider_data: Option<ProviderData>,
    },
    /// What a tool returned.
    #[non_exhaustive]
    Tool {
        /// The call that it answers.
        call_id: String,
        /// The result, with a string unquoted and anything else as JSON.
        output: String,
        /// The files of the result, such as a screenshot.
        files: Vec<File>,
        /// Whether the call failed. `output` then says why.
        is_error: bool,
    },
}

impl PromptMessage {
    /// A message of the caller.
    pub fn user(text: impl Into<String>) -> Self {
        Self::User {
            text: text.into(),
            files: Vec::new(),
        }
    }

    /// A message of the model that is only text. A whole [`Completion`] converts with `into`.
    pub fn assistant(text: impl Into<String>) -> Self {
        Completion::from_text(text).into()
    }

    /// The result of a call.
    pub fn tool(call_id: impl Into<String>, output: impl Into<String>) -> Self {
        Self::Tool {
            call_id: call_id.into(),
            output: output.into(),
            files: Vec::new(),
            is_error: false,
        }
    }

    /// Why a call failed.
    pub fn tool_error(call_id: impl Into<String>, reason: impl Into<String>) -> Self {
        Self::Tool {
            call_id: call_id.into(),
            output: reason.into(),
            files: Vec::new(),
            is_error: true,
        }
    }

    /// Adds files to a message of the caller or of a tool. No other message can hold any.
    #[must_use]
    pub fn with_files(mut self, more: impl IntoIterator<Item = File>) -> Self {
        if let Self::User { files, .. } | Self::Tool { files, .. } = &mut self {
            files.extend(more);
        }
        self
    }

    /// Its text, or a tool's output.
    pub fn text(&self) -> &str {
        match self {
            Self::System(text) | Self::User { text, .. } | Self::Assistant { text, .. } => text,
            Self::Tool { output, .. } => output,
        }
    }

    /// Its files.
    pub fn files(&self) -> &[File] {
        match self {
            Self::User { files, .. } | Self::Tool { files, .. } => files,
            Self::System(_) | Self::Assistant { .. } => &[],
        }
    }
}

impl From<Completion> for PromptMessage {
    fn from(reply: Completion) -> Self {
        Self::Assistant {
            text: reply.text,
            calls: reply.calls,
            provider_data: reply.provider_data,
        }
    }
}

/// A tool as a model is told of it.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct ToolSpec {
    /// Its name.
    pub name: String,
    /// What it does.
    pub description: String,
    /// The JSON Schema of its arguments, with no `$ref`.
    pub parameters: Value,
}

impl ToolSpec {
    /// Rewrites `parameters`, any JSON Schema of an object, in the part of JSON Schema that all
    /// providers take. What that part cannot say moves into the descriptions.
    pub fn new(
        name: impl Into<String>,
        description: impl Into<String>,
        parameters: &Value,
    ) -> Self {
        Self {
            name: name.into(),
            description: description.into(),
            parameters: plain_object(parameters),
        }
    }
}
