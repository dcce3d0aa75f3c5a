//! From a prompt's messages to genai's.
//!
//! A reply's provider data is the list of its reasoning, in order: Anthropic's blocks as objects,
//! and the signatures of Gemini and OpenAI as strings. A call's is its signature from Gemini.
//! Anthropic's list may also hold the [order] of the reply's other blocks.

use std::collections::{HashMap, HashSet};

use genai::chat::{ChatMessage, ContentPart, ToolResponse};
use serde_json::{Value, json};

use super::{OmittedReasoning, order};
use crate::handler::file::File;
use crate::llm::provider::Api;
use crate::llm::wording::{self, FILES_OF_TOOLS, NO_SIGNATURE};
use crate::llm::{Prompt, PromptMessage, ProviderData, ToolCall, ToolSpec};
use crate::protocol::json;
use crate::protocol::part::to_base64;

/// OpenAI's limit.
const LONGEST_CALL_ID: usize = 64;

/// All but the system message. `sender` is the name on the model's own provider data.
pub(super) fn encode(
    api: Api,
    prompt: &Prompt,
    sender: &str,
    omitted: OmittedReasoning,
) -> Vec<ChatMessage> {
    let is_request = |message: &PromptMessage| matches!(message, PromptMessage::User { .. });
    let turn_start = prompt.messages.iter().rposition(is_request);
    let (earlier, present) = prompt.messages.split_at(turn_start.unwrap_or_default());
    let mut encoder = Encoder {
        api,
        tools: &prompt.tools,
        sender: (omitted == OmittedReasoning::None).then_some(sender),
        used_ids: HashSet::new(),
        sent_ids: HashMap::new(),
        messages: Vec::new(),
    };
    encoder.add(earlier);
    encoder.sender = (omitted != OmittedReasoning::All).then_some(sender);
    encoder.add(present);
    encoder.messages
}

struct Encoder<'a> {
    api: Api,
    tools: &'a [ToolSpec],
    /// Whose reasoning goes back, if any does.
    sender: Option<&'a str>,
    used_ids: HashSet<String>,
    /// For each id in the prompt, the one that its latest call was sent with.
    sent_ids: HashMap<&'a str, String>,
    messages: Vec<ChatMessage>,
}

impl<'a> Encoder<'a> {
    fn add(&mut self, messages: &'a [PromptMessage]) {
        let is_result = |message: &PromptMessage| matches!(message, PromptMessage::Tool { .. });
        for group in messages.chunk_by(|a, b| is_result(a) && is_result(b)) {
            match &group[0] {
                PromptMessage::System(_) => {}
                PromptMessage::User { text, files } => self.add_user(text, files),
                PromptMessage::Assistant {
                    text,
                    calls,
                    provider_data,
                } => self.add_assistant(text, calls, provider_data.as_ref()),
                PromptMessage::Tool { .. } => self.add_results(group),
            }
        }
    }

    fn add_user(&mut self, text: &str, files: &[File]) {
        let mut parts = Vec::new();
        parts.extend(text_part(&wording::text_with_files(text, files)));
        for file in files {
            parts.extend(match self.api {
                Api::Anthropic => anthropic_file(file).map(custom),
                Api::Gemini | Api::Responses => file_part(file),
            });
        }
        self.messages.push(ChatMessage::user(parts));
    }

    fn add_assistant(&mut self, text: &str, calls: &'a [ToolCall], data: Option<&ProviderData>) {
        let calls = self.call_parts(calls);
        let pieces = self.own(data).and_then(Value::as_array);
        let pieces = pieces.map(Vec::as_slice).unwrap_or_default();
        if !pieces.iter().all(order::is_thinking)
            && let Some(parts) = order::restore(pieces, text, &calls)
        {
            self.messages.push(ChatMessage::assistant(parts));
            return;
        }
        let mut parts = Vec::new();
        for piece in pieces.iter().filter(|piece| order::is_thinking(piece)) {
            parts.push(match piece {
                Value::String(signature) => ContentPart::ThoughtSignature(signature.clone()),
                block => custom(block.clone()),
            });
        }
        parts.extend(text_part(text));
        parts.extend(calls);
        self.messages.push(ChatMessage::assistant(parts));
    }

    fn call_parts(&mut self, calls: &'a [ToolCall]) -> Vec<ContentPart> {
        let mut parts = Vec::new();
        for (place, call) in calls.iter().enumerate() {
            let own = self.own(call.provider_data.as_ref());
            let mut signature = own.and_then(Value::as_str);
            // Gemini signs only the first call of a reply, and wants that one signed.
            if self.api == Api::Gemini && place == 0 {
                signature = signature.or(Some(NO_SIGNATURE));
            }
            let thought_signatures = signature.map(|signature| vec![signature.to_owned()]);
            let arguments = json::value_in(&call.arguments).ok();
            parts.push(ContentPart::ToolCall(genai::chat::ToolCall {
                call_id: self.claim_id(&call.id),
                fn_name: wording::tool_name(&call.name, self.tools).into(),
                fn_arguments: arguments.filter(Value::is_object).unwrap_or(json!({})),
                thought_signatures,
            }));
        }
        parts
    }

    /// The results of one reply's calls have to be one message.
    fn add_results(&mut self, results: &[PromptMessage]) {
        let mut parts = Vec::new();
        let mut loose_files = Vec::new();
        for result in results {
            let PromptMessage::Tool {
                call_id,
                output,
                files,
                is_error,
            } = result
            else {
                continue;
            };
            let id = self.sent_ids.get(call_id.as_str()).unwrap_or(call_id);
            let output = wording::labelled_output(output, *is_error);
            if self.api == Api::Anthropic {
                parts.push(custom(anthropic_result(id, &output, files, *is_error)));
            } else {
                parts.push(ContentPart::ToolResponse(ToolResponse::new(id, output)));
                loose_files.extend_from_slice(files);
            }
        }
        self.messages.push(ChatMessage::tool(parts));
        if !loose_files.is_empty() {
            self.add_user(FILES_OF_TOOLS, &loose_files);
        }
    }

    fn own<'d>(&self, data: Option<&'d ProviderData>) -> Option<&'d Value> {
        data?.for_model(self.sender?)
    }

    /// Another model's id may be too long, have punctuation or stand in the prompt twice. Such a
    /// call is named by its place, so that a prompt that grows keeps its cached start.
    fn claim_id(&mut self, given: &'a str) -> String {
        let has_valid_length = (1..=LONGEST_CALL_ID).contains(&given.len());
        let mut number = self.used_ids.len();
        let mut id = given.to_owned();
        if !has_valid_length || !given.chars().all(wording::is_plain) {
            id = format!("call_{number}");
        }
        while !self.used_ids.insert(id.clone()) {
            number += 1;
            id = format!("call_{number}");
        }
        self.sent_ids.insert(given, id.clone());
        id
    }
}

/// Claude refuses a block of white space.
fn text_part(text: &str) -> Option<ContentPart> {
    (!text.trim().is_empty()).then(|| ContentPart::from_text(text))
}

/// This goes to Anthropic as it is.
fn custom(block: Value) -> ContentPart {
    ContentPart::from_custom(block, None)
}

/// Images go inline or by address, and PDFs inline.
fn file_part(file: &File) -> Option<ContentPart> {
    let media_type = file.media_type().to_ascii_lowercase();
    if let Some(url) = file.url() {
        let image = ContentPart::from_binary_url(media_type, url, None);
        return wording::is_image(file).then_some(image);
    }
    if !wording::is_image(file) && !wording::is_pdf(file) {
        return None;
    }
    let name = file.name().unwrap_or("document.pdf").to_owned();
    let content = to_base64(file.bytes()?);
    Some(ContentPart::from_binary_base64(
        media_type,
        content,
        Some(name),
    ))
}

/// As [`file_part`]. For Anthropic, genai would drop an image that is given by its address.
fn anthropic_file(file: &File) -> Option<Value> {
    let kind = if wording::is_image(file) {
        "image"
    } else if wording::is_pdf(file) && file.url().is_none() {
        "document"
    } else {
        return None;
    };
    let source = match file.url() {
        Some(url) => json!({ "type": "url", "url": url }),
        None => json!({
            "type": "base64",
            "media_type": file.media_type().to_ascii_lowercase(),
            "data": to_base64(file.bytes()?),
        }),
    };
    Some(json!({ "type": kind, "source": source }))
}

/// genai's result has no place for files or for the mark of a failure.
fn anthropic_result(id: &str, output: &str, files: &[File], is_error: bool) -> Value {
    let text = wording::text_with_files(output, files);
    let mut content = Vec::new();
    if !text.trim().is_empty() {
        content.push(json!({ "type": "text", "text": text }));
    }
    content.extend(files.iter().filter_map(anthropic_file));
    let mut result = json!({ "type": "tool_result", "tool_use_id": id, "is_error": is_error });
    if !content.is_empty() {
        result["content"] = content.into();
    }
    result
}
