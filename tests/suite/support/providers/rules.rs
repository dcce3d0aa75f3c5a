//! What each provider demands of a request to its chat completions, as pure functions.
//!
//! The rules come from the providers' documentation and from errors that their users have
//! reported. Where those leave doubt, a rule is as strict as any report.

use std::collections::HashSet;

use serde_json::{Value, json};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Provider {
    OpenAi,
    Gpt56,
    Gemini3,
    DeepSeek,
    Mistral,
    /// Under its own chat template, as vLLM serves it.
    Gemma,
    /// Through Anthropic's OpenAI-compatible endpoint.
    Claude,
}

/// The message of a 400, if a rule is broken.
type Verdict = Result<(), String>;

impl Provider {
    pub const ALL: [Self; 7] = [
        Self::OpenAi,
        Self::Gpt56,
        Self::Gemini3,
        Self::DeepSeek,
        Self::Mistral,
        Self::Gemma,
        Self::Claude,
    ];

    /// Whether the provider takes this request. No one request with tool calls suits all of them,
    /// since one demands fields that another refuses; [`well_formed`] is what they share.
    pub fn check(self, request: &Value) -> Verdict {
        calls_have_results(request)?;
        tools_are_valid(request)?;
        match self {
            Self::OpenAi => openai(request),
            Self::Gpt56 => openai(request).and(gpt_5_6(request)),
            Self::Gemini3 => gemini(request),
            Self::DeepSeek => deepseek(request),
            Self::Mistral => mistral(request),
            Self::Gemma => gemma(request),
            Self::Claude => claude(request),
        }
    }

    /// How the provider says that a prompt is too long.
    pub fn too_long(self) -> &'static str {
        match self {
            Self::OpenAi | Self::DeepSeek | Self::Gemma => {
                "This model's maximum context length is 8192 tokens."
            }
            Self::Gpt56 => "Your input exceeds the context window of this model.",
            Self::Gemini3 => "The input token count (9000) exceeds the maximum number of tokens.",
            Self::Mistral => "Prompt too large for model with 8192 maximum context length",
            Self::Claude => "prompt is too long: 9000 tokens > 8192 maximum",
        }
    }

    pub fn error_body(self, message: &str) -> Value {
        match self {
            Self::Gemini3 => json!([{
                "error": { "code": 400, "message": message, "status": "INVALID_ARGUMENT" },
            }]),
            Self::Mistral | Self::Gemma => json!({ "object": "error", "message": message }),
            _ => json!({ "error": { "message": message, "type": "invalid_request_error" } }),
        }
    }
}

/// Whether the order and content of the messages suit every provider.
pub fn well_formed(request: &Value) -> Verdict {
    calls_have_results(request)?;
    roles_alternate(request)?;
    nothing_is_empty(request)
}

/// The signature that the stand-in for Gemini gives a call, and knows again.
pub fn signature_of(function: &Value) -> String {
    format!("signed:{}", text(&function["arguments"]))
}

fn demand(holds: bool, message: impl Into<String>) -> Verdict {
    if holds { Ok(()) } else { Err(message.into()) }
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn messages(request: &Value) -> &[Value] {
    list(&request["messages"])
}

fn calls(request: &Value) -> impl Iterator<Item = &Value> {
    let messages = messages(request).iter();
    messages.flat_map(|message| list(&message["tool_calls"]))
}

fn pieces(request: &Value) -> impl Iterator<Item = &Value> {
    let messages = messages(request).iter();
    messages.flat_map(|message| list(&message["content"]))
}

fn calls_have_results(request: &Value) -> Verdict {
    let unanswered = "An assistant message with 'tool_calls' must be followed by tool messages";
    let mut open = Vec::new();
    for message in messages(request) {
        if message["role"] == "tool" {
            let place = open.iter().position(|id| *id == &message["tool_call_id"]);
            open.remove(place.ok_or("A message with role 'tool' must answer a preceding call")?);
        } else {
            demand(open.is_empty(), unanswered)?;
            let calls = list(&message["tool_calls"]).iter();
            open = calls.map(|call| &call["id"]).collect();
        }
    }
    demand(open.is_empty(), unanswered)?;
    for call in calls(request) {
        let arguments = serde_json::from_str::<Value>(text(&call["function"]["arguments"]));
        let is_object = arguments.is_ok_and(|it| it.is_object());
        demand(is_object, "The arguments of a call must be a JSON object")?;
        let name = text(&call["function"]["name"]);
        demand(is_identifier(name), "Invalid name of a called function")?;
    }
    demand(!messages(request).is_empty(), "'messages' is empty")
}

/// After an optional system message the user starts, and the last word is not the assistant's.
fn roles_alternate(request: &Value) -> Verdict {
    let mut before = "start";
    for message in messages(request) {
        let role = text(&message["role"]);
        let allowed: &[&str] = match before {
            "start" => &["system", "user"],
            "system" => &["user"],
            "user" => &["assistant"],
            "assistant" => &["user", "tool"],
            _ => &["tool", "assistant"],
        };
        let fault = format!("Unexpected role '{role}' after role '{before}'");
        demand(allowed.contains(&role), fault)?;
        before = role;
    }
    let fault = format!("Expected last role User or Tool but got {before}");
    demand(matches!(before, "user" | "tool"), fault)
}

fn nothing_is_empty(request: &Value) -> Verdict {
    for message in messages(request) {
        let content = &message["content"];
        let has_content = !text(content).trim().is_empty() || !list(content).is_empty();
        let needs_none = message["role"] == "tool" || !list(&message["tool_calls"]).is_empty();
        let fault = "all messages must have non-empty content";
        demand(has_content || needs_none, fault)?;
    }
    let is_blank = |piece: &Value| piece["type"] == "text" && text(&piece["text"]).is_empty();
    let fault = "text content blocks must be non-empty";
    demand(!pieces(request).any(is_blank), fault)
}

fn is_identifier(name: &str) -> bool {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '-';
    !name.is_empty() && name.chars().all(is_allowed)
}

fn tools_are_valid(request: &Value) -> Verdict {
    let tools = list(&request["tools"]);
    for field in ["tools", "tool_choice", "parallel_tool_calls"] {
        let fault = format!("'{field}' is only allowed when tools are specified");
        demand(request.get(field).is_none() || !tools.is_empty(), fault)?;
    }
    for tool in tools {
        let name = text(&tool["function"]["name"]);
        demand(is_identifier(name) && name.len() <= 64, "Invalid tool name")?;
        root_is_object(&tool["function"]["parameters"])?;
    }
    match request.pointer("/response_format/json_schema/schema") {
        Some(schema) => root_is_object(schema),
        None => Ok(()),
    }
}

fn root_is_object(schema: &Value) -> Verdict {
    let choices = ["oneOf", "anyOf", "allOf", "enum"];
    let has_choice = choices.iter().any(|it| schema.get(it).is_some());
    let fault = "Invalid schema: it must have type 'object', and no choice at the top level";
    demand(schema["type"] == "object" && !has_choice, fault)
}

/// Messages and calls have no fields but the standard ones and these.
fn only_fields(request: &Value, own: &[&str]) -> Verdict {
    let of_message = ["role", "content", "tool_calls", "tool_call_id"];
    let of_call = ["id", "type", "function"];
    for object in messages(request).iter().chain(calls(request)) {
        for name in object.as_object().unwrap().keys() {
            let is_known = [&of_message[..], &of_call, own].concat().contains(&&**name);
            demand(is_known, format!("Extra inputs are not permitted: {name}"))?;
        }
    }
    Ok(())
}

/// Content has only pieces of these types, and only a user's has files.
fn only_pieces(request: &Value, types: &[&str]) -> Verdict {
    for message in messages(request) {
        for piece in list(&message["content"]) {
            let kind = text(&piece["type"]);
            let fault = format!("unknown variant `{kind}`, expected `text`");
            demand(kind == "text" || types.contains(&kind), fault)?;
            let is_file = matches!(kind, "image_url" | "file");
            let fault = "Only messages with role 'user' can have attachments";
            demand(!is_file || message["role"] == "user", fault)?;
            let url = text(&piece["image_url"]["url"]);
            if let Some(inline) = url.strip_prefix("data:image/") {
                let formats = ["png;", "jpeg;", "gif;", "webp;"];
                let is_known = formats.iter().any(|it| inline.starts_with(it));
                demand(is_known, "You uploaded an unsupported image.")?;
            }
        }
    }
    Ok(())
}

fn openai(request: &Value) -> Verdict {
    only_fields(request, &[])?;
    only_pieces(request, &["image_url", "file"])?;
    let is_short = |call: &Value| text(&call["id"]).len() <= 40;
    let fault = "Invalid 'messages[2].tool_calls[0].id': string too long.";
    demand(calls(request).all(is_short), fault)
}

fn gpt_5_6(request: &Value) -> Verdict {
    demand(
        request.get("tools").is_none() || request["reasoning_effort"] == "none",
        "Function tools with reasoning_effort are not supported for this model in \
         /v1/chat/completions. Use /v1/responses or set reasoning_effort to 'none'.",
    )
}

fn gemini(request: &Value) -> Verdict {
    only_fields(request, &["extra_content"])?;
    only_pieces(request, &["image_url"])?;
    nothing_is_empty(request)?;
    for tool in list(&request["tools"]) {
        let schema = &tool["function"]["parameters"];
        gemini_schema(schema)?;
        let has_map = schema.to_string().contains("\"additionalProperties\":");
        demand(!has_map, "Unknown name \"additionalProperties\"")?;
    }
    // Only the calls since the user's last message are checked, and of each reply the first.
    let newest_first = messages(request).iter().rev();
    for message in newest_first.take_while(|message| message["role"] != "user") {
        let Some(call) = message["tool_calls"].get(0) else {
            continue;
        };
        let signature = call["extra_content"]["google"]["thought_signature"].as_str();
        let signature = signature.ok_or("Function call is missing a thought_signature.")?;
        let is_waived = signature == "skip_thought_signature_validator";
        let is_own = signature == signature_of(&call["function"]);
        demand(is_own || is_waived, "Corrupted thought signature.")?;
    }
    Ok(())
}

/// Gemini takes the smallest part of JSON Schema. Only some of its endpoints take maps.
pub fn gemini_schema(schema: &Value) -> Verdict {
    for (keyword, value) in schema.as_object().ok_or("A schema must be an object")? {
        match keyword.as_str() {
            "properties" => {
                let mut fields = value.as_object().unwrap().values();
                fields.try_for_each(gemini_schema)?;
            }
            "anyOf" => list(value).iter().try_for_each(gemini_schema)?,
            "items" | "additionalProperties" => gemini_schema(value)?,
            "type" => {
                demand(value.is_string(), "Proto field is not repeating")?;
                let has_items = schema.get("items").is_some();
                demand(value != "array" || has_items, "items: missing field")?;
            }
            "enum" => {
                let are_words = list(value).iter().all(Value::is_string);
                demand(are_words, "enum: only allowed for STRING type")?;
            }
            "format" => demand(value == "date-time", "only 'date-time' is supported")?,
            "required" => {
                let is_defined = |name| schema["properties"].get(text(name)).is_some();
                let fault = "required: property is not defined";
                demand(list(value).iter().all(is_defined), fault)?;
            }
            "description" | "default" | "pattern" | "minimum" | "maximum" => {}
            "minLength" | "maxLength" | "minItems" | "maxItems" => {}
            _ => return Err(format!("Unknown name \"{keyword}\": Cannot find field.")),
        }
    }
    Ok(())
}

fn deepseek(request: &Value) -> Verdict {
    only_fields(request, &["reasoning_content"])?;
    only_pieces(request, &[])?;
    let format = &request["response_format"]["type"];
    let fault = "This response_format type is unavailable now";
    demand(format != "json_schema", fault)?;
    let prompt = request["messages"].to_string().to_lowercase();
    let fault = "Prompt must contain the word 'json'";
    demand(format != "json_object" || prompt.contains("json"), fault)?;
    let choice = &request["tool_choice"];
    let fault = "Thinking mode does not support this tool_choice";
    demand(choice.is_null() || choice == "auto", fault)?;
    let lacks_reasoning = |message: &Value| {
        message["role"] == "assistant" && text(&message["reasoning_content"]).is_empty()
    };
    demand(
        request.get("tools").is_none() || !messages(request).iter().any(lacks_reasoning),
        "The `reasoning_content` in the thinking mode must be passed back to the API.",
    )
}

fn mistral(request: &Value) -> Verdict {
    let fault = "Extra inputs are not permitted: stream_options";
    demand(request.get("stream_options").is_none(), fault)?;
    only_fields(request, &[])?;
    only_pieces(request, &["image_url", "thinking"])?;
    well_formed(request)?;
    for call in calls(request) {
        let id = text(&call["id"]);
        demand(
            id.len() == 9 && id.chars().all(|c| c.is_ascii_alphanumeric()),
            format!("Tool call id was {id} but must be a-z, A-Z, 0-9, with a length of 9."),
        )?;
    }
    Ok(())
}

fn gemma(request: &Value) -> Verdict {
    let has_system = messages(request).iter().any(|it| it["role"] == "system");
    demand(!has_system, "System role not supported")?;
    only_fields(request, &[])?;
    only_pieces(request, &["image_url"])?;
    roles_alternate(request).map_err(|_| "Conversation roles must alternate".into())
}

/// The endpoint ignores `response_format`, and drops pieces that are files.
fn claude(request: &Value) -> Verdict {
    only_fields(request, &[])?;
    only_pieces(request, &["image_url", "file"])?;
    well_formed(request)?;
    let mut seen = HashSet::new();
    for call in calls(request) {
        let id = text(&call["id"]);
        let fault = "messages.1.content.0.tool_use.id: String should match pattern";
        demand(is_identifier(id), fault)?;
        demand(seen.insert(id), "`tool_use` ids must be unique")?;
    }
    Ok(())
}
