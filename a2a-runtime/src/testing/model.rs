//! A model that follows a script.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use serde_json::Value;

use crate::error::Result;
use crate::llm::{Completion, Llm, Model, ModelError, Prompt, Tokens, ToolCall};
use crate::sync::lock;

/// A model that gives the replies that a test has written for it, in order, and keeps its prompts.
/// It fails once its script has run out. Clones share the script and the prompts.
///
/// ```
/// use a2a_runtime::Llm;
/// use a2a_runtime::prelude::*;
/// use a2a_runtime::testing::{ScriptedModel, TestAgent};
/// use serde_json::json;
///
/// struct Hotel(Llm);
///
/// #[a2a_agent]
/// impl Hotel {
///     async fn run(&self, turn: &Turn) -> Result<()> {
///         Ok(self.0.chat(turn).tools(self).await?)
///     }
///
///     /// Prices a stay.
///     #[tool]
///     fn price(&self, nights: u32) -> u32 {
///         nights * 80
///     }
/// }
///
/// # #[tokio::main] async fn main() -> Result<()> {
/// let model = ScriptedModel::new().calls("price", json!({ "nights": 2 })).says("It is 160.");
/// let mut hotel = TestAgent::new(Hotel(model.llm())).await?;
/// assert_eq!(hotel.send("Two nights?").await?.text(), "It is 160.");
/// assert_eq!(model.prompts()[1].messages[2].text(), "160");
/// # Ok(()) }
/// ```
#[derive(Clone, Debug, Default)]
pub struct ScriptedModel(Arc<Mutex<State>>);

#[derive(Debug, Default)]
struct State {
    script: VecDeque<Result<Completion, ModelError>>,
    prompts: Vec<Prompt>,
}

impl ScriptedModel {
    /// A model with an empty script.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds an answer. It is streamed word by word.
    #[must_use]
    pub fn says(self, text: impl Into<String>) -> Self {
        self.replies(Completion::from_text(text))
    }

    /// Adds a reply that calls one tool.
    #[must_use]
    pub fn calls(self, tool: &str, arguments: Value) -> Self {
        let call = ToolCall::new("", tool, arguments.to_string());
        self.replies(Completion::from_calls([call]))
    }

    /// Adds any reply, such as one with several calls or with usage.
    #[must_use]
    pub fn replies(self, reply: Completion) -> Self {
        lock(&self.0).script.push_back(Ok(reply));
        self
    }

    /// Adds a failure.
    #[must_use]
    pub fn fails(self, error: ModelError) -> Self {
        lock(&self.0).script.push_back(Err(error));
        self
    }

    /// The model as an agent takes it.
    pub fn llm(&self) -> Llm {
        Llm::new(self.clone())
    }

    /// Each prompt that it has been given, oldest first.
    pub fn prompts(&self) -> Vec<Prompt> {
        lock(&self.0).prompts.clone()
    }

    fn next_reply(&self, prompt: &Prompt) -> Result<Completion> {
        let mut state = lock(&self.0);
        state.prompts.push(prompt.clone());
        let Some(reply) = state.script.pop_front() else {
            let number = state.prompts.len();
            return Err(format!("the script has no reply for prompt number {number}").into());
        };
        Ok(reply?)
    }
}

impl Model for ScriptedModel {
    async fn complete(&self, prompt: &Prompt, tokens: &mut Tokens<'_>) -> Result<Completion> {
        let reply = self.next_reply(prompt)?;
        for word in reply.text.split_inclusive(' ') {
            tokens.send(word).await?;
        }
        Ok(reply)
    }
}
