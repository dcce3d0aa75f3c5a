//! The order of Claude's blocks. It can think between its words and calls, and refuses a reply that
//! comes back in another order. genai puts all thinking first.

use genai::chat::{ChatMessage, ChatRole, ContentPart};
use serde_json::{Value, json};

/// A block of a reply as it arrives.
pub(super) enum Block {
    Thinking,
    Text(String),
    Call,
}

/// The thinking to store. If some of it came late, the texts and a mark for each call stand in it.
pub(super) fn record(thinking: Vec<Value>, blocks: Vec<Block>) -> Vec<Value> {
    let is_thinking = |block: &&Block| matches!(block, Block::Thinking);
    let leading = blocks.iter().take_while(is_thinking).count();
    let all = blocks.iter().filter(is_thinking).count();
    // Thinking with no signature has been dropped, so the places of the rest are not known.
    if leading == all || all != thinking.len() {
        return thinking;
    }
    let mut thinking = thinking.into_iter();
    let mut pieces = Vec::new();
    for block in blocks {
        match block {
            Block::Thinking => pieces.extend(thinking.next()),
            Block::Text(text) => pieces.push(json!({ "type": "text", "text": text })),
            Block::Call => pieces.push(json!({ "type": "tool_use" })),
        }
    }
    pieces
}

pub(super) fn is_thinking(piece: &Value) -> bool {
    piece["type"] != "text" && piece["type"] != "tool_use"
}

/// The reply as it came, if `pieces` has its order and the prompt has not changed it.
pub(super) fn restore(
    pieces: &[Value],
    text: &str,
    calls: &[ContentPart],
) -> Option<Vec<ContentPart>> {
    let mut said = String::new();
    let mut calls = calls.iter();
    let mut parts = Vec::new();
    for piece in pieces {
        let words = piece["text"].as_str();
        said += words.unwrap_or_default();
        if piece["type"] == "tool_use" {
            parts.push(calls.next()?.clone());
        } else if words.is_none_or(|words| !words.trim().is_empty()) {
            parts.push(ContentPart::from_custom(piece.clone(), None));
        }
    }
    let is_whole = said.trim() == text.trim() && calls.next().is_none();
    is_whole.then_some(parts)
}

/// Anthropic's `messages`, with each block in its place.
pub(super) fn write(messages: Vec<ChatMessage>) -> Value {
    let mut written = Vec::new();
    for message in messages {
        let role = match message.role {
            ChatRole::Assistant => "assistant",
            _ => "user",
        };
        let content: Value = message.content.into_iter().filter_map(block).collect();
        written.push(json!({ "role": role, "content": content }));
    }
    written.into()
}

fn block(part: ContentPart) -> Option<Value> {
    match part {
        ContentPart::Text(text) => Some(json!({ "type": "text", "text": text })),
        ContentPart::ToolCall(call) => Some(json!({
            "type": "tool_use",
            "id": call.call_id,
            "name": call.fn_name,
            "input": call.fn_arguments,
        })),
        ContentPart::Custom(block) => Some(block.data),
        // No other kind is made for Anthropic.
        _ => None,
    }
}
