//! An agent whose model calls the tool that a message names, and then says what that returned.

use a2a_runtime::prelude::*;
use a2a_runtime::{Completion, Llm, Mcp, Model, Prompt, PromptMessage, Tokens, ToolCall};
use serde_json::json;

pub struct Relay(pub Mcp);

#[a2a_agent]
impl Relay {
    async fn run(&self, flow: &mut Flow) -> Result<String> {
        let llm = Llm::new(Obedient);
        Ok(llm.chat(flow).tools(&self.0).text().await?)
    }
}

/// Takes `echo hello` for a call of `echo` with the `word` hello.
struct Obedient;

impl Model for Obedient {
    async fn complete(&self, prompt: &Prompt, _: &mut Tokens<'_>) -> Result<Completion> {
        let last = prompt.messages.last().ok_or("the prompt is empty")?;
        if let PromptMessage::Tool { output, .. } = last {
            return Ok(Completion::from_text(output));
        }
        let (tool, word) = last.text().split_once(' ').ok_or("name a word")?;
        let call = ToolCall::new("", tool, json!({ "word": word }).to_string());
        Ok(Completion::from_calls([call]))
    }
}
