//! From a prompt to the JSON of a request.

use std::collections::{BTreeSet, HashMap};

use serde_json::{Map, Value, json};

use super::quirks::Quirk;
use crate::handler::file::File;
use crate::llm::model::CALL_ID_LENGTH;
use crate::llm::plain::describe_maps;
use crate::llm::wording::{self, FILES_OF_TOOLS, NO_SIGNATURE};
use crate::llm::{Prompt, PromptMessage, ProviderData, ToolCall, ToolSpec};
use crate::protocol::json;
use crate::protocol::part::to_base64;

/// Options that OpenAI refuses in a request with no tools.
const TOOL_OPTIONS: [&str; 2] = ["tool_choice", "parallel_tool_calls"];

/// `model` is the name under which the model's own provider data is kept.
pub(super) fn build(
    prompt: &Prompt,
    model: &str,
    options: &Map<String, Value>,
    quirks: &BTreeSet<Quirk>,
) -> Value {
    let encoder = Encoder {
        model,
        quirks,
        tools: &prompt.tools,
    };
    let mut request = Map::new();
    let messages = encoder.messages(&prompt.messages);
    request.insert("messages".into(), messages.into());
    request.insert("stream".into(), true.into());
    if !quirks.contains(&Quirk::RefusesStreamOptions) {
        request.insert("stream_options".into(), json!({ "include_usage": true }));
    }
    // Without `tool_choice`, the only way to forbid calls is to hide the tools.
    let hides_tools = prompt.forbids_calls && quirks.contains(&Quirk::RefusesToolChoice);
    if !prompt.tools.is_empty() && !hides_tools {
        let tools = prompt.tools.iter().map(|spec| tool(spec, quirks));
        request.insert("tools".into(), tools.collect());
        if quirks.contains(&Quirk::ToolsNeedNoReasoning) {
            request.insert("reasoning_effort".into(), "none".into());
        }
    }
    if let Some(format) = response_format(prompt, quirks) {
        request.insert("response_format".into(), format);
    }

    request.extend(options.clone());
    request.retain(|_, value| !value.is_null());
    if !request.contains_key("tools") {
        request.retain(|name, _| !TOOL_OPTIONS.contains(&name.as_str()));
    } else if prompt.forbids_calls {
        request.insert("tool_choice".into(), "none".into());
    }
    request.into()
}

fn tool(spec: &ToolSpec, quirks: &BTreeSet<Quirk>) -> Value {
    let mut parameters = spec.parameters.clone();
    if quirks.contains(&Quirk::RefusesMapSchemas) {
        describe_maps(&mut parameters);
    }
    // `json!` would copy the schema again.
    let mut function = json!({ "name": spec.name, "description": spec.description });
    function["parameters"] = parameters;
    let mut tool = json!({ "type": "function" });
    tool["function"] = function;
    tool
}

fn response_format(prompt: &Prompt, quirks: &BTreeSet<Quirk>) -> Option<Value> {
    let schema = prompt.schema.as_ref()?;
    // A server that holds the model to a format leaves it no way to call a tool.
    let may_call = !prompt.tools.is_empty() && !prompt.forbids_calls;
    if may_call || quirks.contains(&Quirk::RefusesJsonObject) {
        return None;
    }
    if quirks.contains(&Quirk::RefusesJsonSchema) {
        return Some(json!({ "type": "json_object" }));
    }
    Some(json!({
        "type": "json_schema",
        "json_schema": { "name": "answer", "schema": schema },
    }))
}

struct Encoder<'a> {
    model: &'a str,
    quirks: &'a BTreeSet<Quirk>,
    tools: &'a [ToolSpec],
}

impl Encoder<'_> {
    fn messages(&self, messages: &[PromptMessage]) -> Vec<Value> {
        let is_result = |message: &PromptMessage| matches!(message, PromptMessage::Tool { .. });
        let mut encoded = Vec::new();
        for group in messages.chunk_by(|a, b| is_result(a) && is_result(b)) {
            encoded.extend(group.iter().map(|message| self.message(message)));
            if is_result(&group[0]) {
                encoded.extend(self.files_of_results(group));
            }
        }
        if self.quirks.contains(&Quirk::RefusesSystemRole) {
            move_system_to_user(&mut encoded);
        }
        if self.quirks.contains(&Quirk::NeedsPlainCallIds) {
            number_calls(&mut encoded);
        }
        encoded
    }

    fn message(&self, message: &PromptMessage) -> Value {
        match message {
            PromptMessage::System(text) => json!({ "role": "system", "content": text }),
            PromptMessage::User { text, files } => user(text, files),
            PromptMessage::Assistant {
                text,
                calls,
                provider_data,
            } => self.assistant(text, calls, provider_data.as_ref()),
            PromptMessage::Tool {
                call_id,
                output,
                is_error,
                ..
            } => {
                let content = wording::labelled_output(output, *is_error);
                json!({ "role": "tool", "tool_call_id": call_id, "content": content })
            }
        }
    }

    /// Only a user's message can hold files, and Mistral takes none straight after a tool's.
    fn files_of_results(&self, results: &[PromptMessage]) -> Vec<Value> {
        let files = results.iter().flat_map(PromptMessage::files);
        let files: Vec<File> = files.cloned().collect();
        if files.is_empty() {
            return Vec::new();
        }
        let bridge = self.assistant("The results come with files.", &[], None);
        vec![bridge, user(FILES_OF_TOOLS, &files)]
    }

    fn assistant(&self, text: &str, calls: &[ToolCall], data: Option<&ProviderData>) -> Value {
        let mut message = self.own_fields(data);
        message["role"] = "assistant".into();
        if let Some(pieces) = message["content"].as_array_mut() {
            // The reply's thinking came as pieces of its content.
            pieces.extend(text_piece(text));
        } else if !text.is_empty() || calls.is_empty() {
            message["content"] = text.into();
        }
        if self.quirks.contains(&Quirk::NeedsReasoningContent)
            && message["reasoning_content"].is_null()
        {
            // Some servers take an empty string for a missing one.
            message["reasoning_content"] = " ".into();
        }
        if calls.is_empty() {
            return message;
        }
        message["tool_calls"] = calls.iter().map(|call| self.call(call)).collect();
        // Gemini signs only the first call of a reply.
        let first = &mut message["tool_calls"][0];
        if self.quirks.contains(&Quirk::NeedsThoughtSignature)
            && first.get("extra_content").is_none()
        {
            first["extra_content"] = json!({ "google": { "thought_signature": NO_SIGNATURE } });
        }
        message
    }

    fn call(&self, call: &ToolCall) -> Value {
        // Some servers parse the arguments again, and refuse the whole prompt if they cannot.
        let is_object = json::value_in(&call.arguments).is_ok_and(|it| it.is_object());
        let arguments = if is_object { &call.arguments } else { "{}" };
        let mut encoded = self.own_fields(call.provider_data.as_ref());
        encoded["id"] = call.id.as_str().into();
        encoded["type"] = "function".into();
        if !encoded["function"].is_object() {
            encoded["function"] = json!({});
        }
        encoded["function"]["name"] = wording::tool_name(&call.name, self.tools).into();
        encoded["function"]["arguments"] = arguments.into();
        encoded
    }

    /// An object with the fields that this very model sent and takes back.
    fn own_fields(&self, data: Option<&ProviderData>) -> Value {
        let own = data.and_then(|data| data.for_model(self.model)?.as_object());
        let mut fields = own.cloned().unwrap_or_default();
        fields.retain(|name, _| !self.quirks.contains(&Quirk::RefusesEcho(name.clone())));
        fields.into()
    }
}

fn user(text: &str, files: &[File]) -> Value {
    let text = wording::text_with_files(text, files);
    let mut pieces: Vec<Value> = files.iter().filter_map(file_piece).collect();
    // A server without vision takes only a string.
    if pieces.is_empty() {
        return json!({ "role": "user", "content": text });
    }
    pieces.splice(..0, text_piece(&text));
    json!({ "role": "user", "content": pieces })
}

/// Claude refuses a piece with no text.
fn text_piece(text: &str) -> Option<Value> {
    (!text.is_empty()).then(|| json!({ "type": "text", "text": text }))
}

/// The API takes images, inline or by address, and inline PDFs.
fn file_piece(file: &File) -> Option<Value> {
    let data_url = || {
        let media_type = file.media_type().to_ascii_lowercase();
        let encoded = to_base64(file.bytes()?);
        Some(format!("data:{media_type};base64,{encoded}"))
    };
    if wording::is_image(file) {
        let url = file.url().map(String::from).or_else(data_url)?;
        return Some(json!({ "type": "image_url", "image_url": { "url": url } }));
    }
    if wording::is_pdf(file) {
        let name = file.name().unwrap_or("document.pdf");
        let file = json!({ "filename": name, "file_data": data_url()? });
        return Some(json!({ "type": "file", "file": file }));
    }
    None
}

/// Puts the instructions at the start of the first user's message.
fn move_system_to_user(messages: &mut Vec<Value>) {
    let [system, next, ..] = &mut messages[..] else {
        return;
    };
    if system["role"] != "system" || next["role"] != "user" {
        return;
    }
    let instructions = system["content"].as_str().unwrap_or_default();
    match &mut next["content"] {
        Value::String(text) => *text = format!("{instructions}\n\n{text}"),
        Value::Array(pieces) => drop(pieces.splice(..0, text_piece(instructions))),
        _ => {}
    }
    messages.remove(0);
}

/// Names each call by its place, so that a prompt that grows keeps its cached start.
fn number_calls(messages: &mut [Value]) {
    let mut count = 0;
    let mut new_ids = HashMap::new();
    for message in messages {
        if let Some(id) = message.get_mut("tool_call_id")
            && let Some(new_id) = new_ids.get(id)
        {
            id.clone_from(new_id);
        }
        let calls = message.get_mut("tool_calls").and_then(Value::as_array_mut);
        for call in calls.into_iter().flatten() {
            count += 1;
            let new_id = Value::from(format!("{count:0CALL_ID_LENGTH$}"));
            new_ids.insert(call["id"].take(), new_id.clone());
            call["id"] = new_id;
        }
    }
}
