//! Anthropic's Messages API, for a model that binds its thinking to the prompt before it.

use std::collections::HashSet;
use std::hash::{DefaultHasher, Hash, Hasher};

use serde_json::{Value, json};

use super::{Reply, Verdict, demand, fields, is_identifier, list, text};
use crate::support::providers::THOUGHT;

const OPTIONAL: &str = "cache_control metadata output_config service_tier stop_sequences system \
                        temperature thinking tool_choice tools top_k top_p";
const IMAGES: [&str; 4] = ["image/jpeg", "image/png", "image/gif", "image/webp"];

pub fn error(status: u16, message: &str) -> Value {
    let kind = match status {
        401 => "authentication_error",
        429 => "rate_limit_error",
        500.. => "overloaded_error",
        _ => "invalid_request_error",
    };
    json!({ "type": "error", "error": { "type": kind, "message": message } })
}

/// The thinking of a reply that follows the first `count` messages.
fn thinking(request: &Value, count: usize, seal: &str) -> [Value; 3] {
    let mut hasher = DefaultHasher::new();
    request["system"][0]["text"].hash(&mut hasher);
    request["tools"].hash(&mut hasher);
    for message in &list(&request["messages"])[..count] {
        let mut said = blocks(message);
        said.retain(|block| !is_thinking(block));
        said.hash(&mut hasher);
    }
    let signed = |place: u8| format!("{seal}-{:x}-{place}", hasher.finish());
    [
        json!({ "type": "thinking", "thinking": THOUGHT, "signature": signed(0) }),
        json!({ "type": "redacted_thinking", "data": signed(1) }),
        json!({ "type": "thinking", "thinking": "", "signature": signed(2) }),
    ]
}

fn is_thinking(block: &Value) -> bool {
    text(&block["type"]).ends_with("thinking")
}

fn blocks(message: &Value) -> Vec<Value> {
    match &message["content"] {
        Value::String(text) => vec![json!({ "type": "text", "text": text })],
        content => list(content).to_vec(),
    }
}

pub fn events(reply: &Reply<'_>, request: &Value) -> Vec<Value> {
    let mut content = Vec::new();
    for block in thinking(request, reply.number, reply.seal) {
        if block["type"] == "redacted_thinking" {
            content.push((block, Vec::new()));
            continue;
        }
        let deltas = vec![
            json!({ "type": "thinking_delta", "thinking": block["thinking"] }),
            json!({ "type": "signature_delta", "signature": block["signature"] }),
        ];
        let start = json!({ "type": "thinking", "thinking": "", "signature": "" });
        content.push((start, deltas));
    }
    if !reply.words.is_empty() {
        let delta = |word| json!({ "type": "text_delta", "text": word });
        let deltas = reply.words.iter().map(delta).collect();
        content.push((json!({ "type": "text", "text": "" }), deltas));
    }
    for (place, (name, arguments)) in reply.calls.iter().enumerate() {
        let id = format!("toolu_{}_{place}", reply.number);
        let arguments = arguments.to_string();
        let delta = |piece| json!({ "type": "input_json_delta", "partial_json": piece });
        let deltas = ["", &arguments[..1], &arguments[1..]].map(delta);
        let start = json!({ "type": "tool_use", "id": id, "name": name, "input": {} });
        content.push((start, deltas.into()));
    }

    let usage = json!({
        "input_tokens": 10,
        "cache_creation_input_tokens": 30,
        "cache_read_input_tokens": 60,
        "output_tokens": 1,
    });
    let message = json!({ "id": "msg_1", "role": "assistant", "content": [], "usage": usage });
    let mut events = vec![json!({ "type": "message_start", "message": message })];
    events.push(json!({ "type": "ping" }));
    for (index, (start, deltas)) in content.into_iter().enumerate() {
        events.push(json!({
            "type": "content_block_start",
            "index": index,
            "content_block": start,
        }));
        for delta in deltas {
            events.push(json!({ "type": "content_block_delta", "index": index, "delta": delta }));
        }
        events.push(json!({ "type": "content_block_stop", "index": index }));
    }
    let has_calls = !reply.calls.is_empty();
    events.push(json!({
        "type": "message_delta",
        "delta": { "stop_reason": if has_calls { "tool_use" } else { "end_turn" } },
        "usage": { "output_tokens": 30, "output_tokens_details": { "thinking_tokens": 20 } },
    }));
    events.push(json!({ "type": "message_stop" }));
    events
}

pub fn check(request: &Value, seal: &str) -> Verdict {
    fields(request, "model max_tokens messages stream", OPTIONAL)?;
    demand(request["model"] == "any", "model: not found")?;
    for tool in list(&request["tools"]) {
        fields(tool, "name input_schema", "description cache_control")?;
        demand(is_identifier(text(&tool["name"])), "tools.name: invalid")?;
        demand(
            tool["input_schema"]["type"] == "object",
            "tools: not an object",
        )?;
    }
    if let Some(choice) = request.get("tool_choice") {
        demand(request["tools"].is_array(), "tool_choice needs tools")?;
        fields(choice, "type", "name disable_parallel_tool_use")?;
    }
    if let Some(format) = request["output_config"].get("format") {
        fields(format, "type schema", "")?;
        check_schema(&format["schema"])?;
    }
    for block in list(&request["system"]) {
        check_block(block)?;
    }
    check_messages(request, seal)
}

fn check_schema(schema: &Value) -> Verdict {
    let known = "type anyOf enum description title properties required additionalProperties items";
    fields(schema, "", known).map_err(|fault| format!("output_config.format.schema: {fault}"))?;
    let has_type = schema.get("type").is_some() || schema.get("anyOf").is_some();
    let is_open = schema["type"] == "object" && schema["additionalProperties"] != false;
    demand(has_type && !is_open, "output_config.format.schema: open")?;
    let properties = schema["properties"].as_object().into_iter().flatten();
    let inner = properties
        .map(|(_, field)| field)
        .chain(schema.get("items"));
    inner
        .chain(list(&schema["anyOf"]))
        .try_for_each(check_schema)
}

fn check_messages(request: &Value, seal: &str) -> Verdict {
    let messages = list(&request["messages"]);
    let mut all_ids = HashSet::new();
    let mut open = Vec::new();
    let mut turn_start = 0;
    for (place, message) in messages.iter().enumerate() {
        fields(message, "role content", "")?;
        let blocks = blocks(message);
        demand(!blocks.is_empty(), "messages must have non-empty content")?;
        blocks.iter().try_for_each(check_block)?;
        let ids = |field: &str| -> Vec<Value> {
            let ids = blocks.iter().filter_map(|block| block.get(field));
            ids.cloned().collect()
        };
        let unanswered = "`tool_use` ids were found without `tool_result` blocks immediately after";
        demand(ids("tool_use_id") == open, unanswered)?;
        if message["role"] == "user" && open.is_empty() {
            turn_start = place;
        }
        open = ids("id");
        for id in &open {
            demand(all_ids.insert(id.clone()), "`tool_use` ids must be unique")?;
        }
        if blocks.iter().any(is_thinking) {
            let is_intact = blocks.starts_with(&thinking(request, place, seal));
            demand(is_intact, "Invalid `signature` in `thinking` block")?;
        }
    }
    let ends_well = messages.last().is_some_and(|last| last["role"] == "user");
    demand(ends_well, "The conversation must end with a user message")?;
    if let Some(first_reply) = messages.get(turn_start + 1)
        && request["thinking"]["type"] == "enabled"
    {
        let expected = "Expected `thinking` or `redacted_thinking`, but found `tool_use`";
        demand(is_thinking(&blocks(first_reply)[0]), expected)?;
    }
    Ok(())
}

fn check_block(block: &Value) -> Verdict {
    let source = &block["source"];
    match text(&block["type"]) {
        "text" => {
            let is_blank = text(&block["text"]).trim().is_empty();
            demand(!is_blank, "text blocks must contain non-whitespace text")?;
            fields(block, "type text", "cache_control")
        }
        "image" | "document" if source["type"] == "url" => fields(source, "type url", ""),
        kind @ ("image" | "document") => {
            let media_type = text(&source["media_type"]);
            let is_known = match kind {
                "image" => IMAGES.contains(&media_type),
                _ => media_type == "application/pdf",
            };
            demand(is_known, "source.base64.media_type: Input is not valid")?;
            fields(source, "type media_type data", "")
        }
        "tool_use" => {
            demand(is_identifier(text(&block["id"])), "tool_use.id: no match")?;
            demand(
                is_identifier(text(&block["name"])),
                "tool_use.name: invalid",
            )?;
            demand(
                block["input"].is_object(),
                "tool_use.input: not a dictionary",
            )?;
            fields(block, "type id name input", "cache_control")
        }
        "tool_result" => {
            list(&block["content"]).iter().try_for_each(check_block)?;
            fields(block, "type tool_use_id", "content is_error cache_control")
        }
        "thinking" => fields(block, "type thinking signature", ""),
        "redacted_thinking" => fields(block, "type data", ""),
        other => Err(format!(
            "Input tag '{other}' does not match any expected tag"
        )),
    }
}
