//! What the loop asks of a model.

use std::fmt;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use serde_json::Value;

use crate::error::{Error, Result};
use crate::handler::file::File;
use crate::handler::turn::Turn;

/// A language model. Implement it for another provider, or to script one in a test:
///
/// ```
/// use a2a_runtime::{Completion, Llm, Model, Prompt, Result, Tokens};
///
/// struct Scripted;
///
/// impl Model for Scripted {
///     async fn complete(&self, _: &Prompt, tokens: &mut Tokens<'_>) -> Result<Completion> {
///         tokens.send("Hello.").await?;
///         Ok(Completion::default())
///     }
/// }
///
/// let llm = Llm::new(Scripted);
/// ```
pub trait Model: Send + Sync + 'static {
    /// Sends the reply's text to `tokens` as it comes. `Ok` means that the reply is whole, so one
    /// that was cut off has to be an error.
    fn complete(
        &self,
        prompt: &Prompt,
        tokens: &mut Tokens<'_>,
    ) -> impl Future<Output = Result<Completion>> + Send;
}

pub(super) trait AnyModel: Send + Sync {
    fn run<'a>(
        &'a self,
        prompt: &'a Prompt,
        tokens: &'a mut Tokens<'_>,
    ) -> BoxFuture<'a, Result<Completion>>;
}

impl<M: Model> AnyModel for M {
    fn run<'a>(
        &'a self,
        prompt: &'a Prompt,
        tokens: &'a mut Tokens<'_>,
    ) -> BoxFuture<'a, Result<Completion>> {
        Box::pin(self.complete(prompt, tokens))
    }
}

/// A model to chat with. It is cheap to clone.
#[derive(Clone)]
pub struct Llm(pub(super) Arc<dyn AnyModel>);

impl Llm {
    /// Uses a model of your own.
    pub fn new(model: impl Model) -> Self {
        Self(Arc::new(model))
    }
}

impl fmt::Debug for Llm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Llm").finish_non_exhaustive()
    }
}

/// All that a model is given for one reply.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Prompt {
    /// The conversation, oldest first.
    pub messages: Vec<PromptMessage>,
    /// What the model may call.
    pub tools: Vec<ToolSpec>,
    /// The W3C `traceparent` to send along.
    pub traceparent: Option<String>,
}

/// One message of a [`Prompt`].
#[derive(Clone, Debug, PartialEq)]
pub enum PromptMessage {
    /// Instructions. There is at most one, and it comes first.
    System(String),
    /// What the caller said.
    User {
        /// Its text.
        text: String,
        /// Its images.
        images: Vec<File>,
    },
    /// What the model said.
    Assistant {
        /// Its text.
        text: String,
        /// Its calls. A result for each follows, in this order.
        calls: Vec<ToolCall>,
    },
    /// What a tool returned.
    Tool {
        /// The call that it answers.
        call_id: String,
        /// The result, with a string unquoted and anything else as JSON.
        output: String,
    },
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

/// A model's call of a tool.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ToolCall {
    /// Ties the result to the call. The loop fills in an empty one.
    pub id: String,
    /// The tool.
    pub name: String,
    /// A JSON object, as the model wrote it.
    pub arguments: String,
}

/// How a model's reply ended.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Completion {
    /// The tools that it wants called. With none, the reply is the answer.
    pub calls: Vec<ToolCall>,
    /// The tokens of the prompt and of the reply, if the provider counted them.
    pub usage: Option<(u64, u64)>,
}

/// Takes the text of a reply as it comes.
#[derive(Debug)]
pub struct Tokens<'a> {
    /// `None` if the text is only collected.
    pub(super) turn: Option<&'a Turn>,
    /// What goes before the first token, to part it from an earlier step's text.
    pub(super) separator: &'static str,
    pub(super) text: String,
}

impl Tokens<'_> {
    /// Passes on more text. It fails once the turn is over.
    pub async fn send(&mut self, text: &str) -> Result<(), Error> {
        self.text.push_str(text);
        match self.turn.filter(|_| !text.is_empty()) {
            Some(turn) => {
                turn.write([std::mem::take(&mut self.separator), text].concat())
                    .await
            }
            None => Ok(()),
        }
    }
}
