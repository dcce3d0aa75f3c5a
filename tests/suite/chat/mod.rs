//! The durable chat: its tools and questions, its prompts, its memory, and being killed.

mod kills;
mod memory;
mod prompts;
mod tools;

use a2a_runtime::testing::ScriptedModel;
use a2a_runtime::{Completion, Prompt, PromptMessage, ToolCall};

use crate::support::*;

/// Each message as `role: text`, with the names of its calls and files.
fn lines(prompt: &Prompt) -> Vec<String> {
    let mut lines = Vec::new();
    for message in &prompt.messages {
        let role = match message {
            PromptMessage::System(_) => "system",
            PromptMessage::User { .. } => "user",
            PromptMessage::Assistant { .. } => "assistant",
            _ => "tool",
        };
        let mut line = format!("{role}: {}", message.text());
        if let PromptMessage::Assistant { calls, .. } = message {
            line.extend(calls.iter().map(|call| format!("[{}]", call.name)));
        }
        line.extend(
            message
                .files()
                .iter()
                .map(|it| format!("<{}>", it.name().unwrap())),
        );
        lines.push(line);
    }
    lines
}

fn last_prompt(model: &ScriptedModel) -> Vec<String> {
    lines(model.prompts().last().unwrap())
}

fn calling(calls: &[(&str, Value)]) -> Completion {
    let call = |(name, arguments): &(&str, Value)| ToolCall::new("", *name, arguments.to_string());
    Completion::from_calls(calls.iter().map(call))
}
