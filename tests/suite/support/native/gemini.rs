//! Google's `streamGenerateContent`, for a model of the third generation.

use serde_json::{Value, json};

use super::{Reply, Verdict, demand, fields, is_identifier, list, text};
use crate::support::providers::THOUGHT;

const OPTIONAL: &str = "systemInstruction tools toolConfig generationConfig safetySettings";
const GENERATION: &str = "temperature topP topK seed maxOutputTokens stopSequences thinkingConfig \
                          responseMimeType responseJsonSchema";
const PART: &str = "text thought thoughtSignature inline_data file_data functionCall \
                    functionResponse";
const FILES: [&str; 5] = [
    "image/jpeg",
    "image/png",
    "image/webp",
    "image/heic",
    "application/pdf",
];

pub fn error(status: u16, message: &str) -> Value {
    let name = match status {
        429 => "RESOURCE_EXHAUSTED",
        500.. => "UNAVAILABLE",
        _ => "INVALID_ARGUMENT",
    };
    json!({ "error": { "code": status, "message": message, "status": name } })
}

fn signature(part: &Value, seal: &str) -> String {
    format!("{seal}-{}", part["functionCall"]["args"])
}

pub fn events(reply: &Reply<'_>) -> Vec<Value> {
    let mut parts = vec![json!({ "text": THOUGHT, "thought": true })];
    parts.extend(reply.words.iter().map(|word| json!({ "text": word })));
    for (name, arguments) in reply.calls {
        parts.push(json!({ "functionCall": { "name": name, "args": arguments } }));
    }
    parts.push(json!({ "text": "" }));
    // The first call is signed, or else an empty part at the end.
    let signed = &mut parts[1 + reply.words.len()];
    signed["thoughtSignature"] = signature(signed, reply.seal).into();

    let event = |part| {
        json!({
            "candidates": [{ "content": { "role": "model", "parts": [part] }, "index": 0 }],
            "usageMetadata": { "promptTokenCount": 100 },
        })
    };
    let mut events: Vec<_> = parts.into_iter().map(event).collect();
    let last = events.last_mut().unwrap();
    last["candidates"][0]["finishReason"] = "STOP".into();
    last["usageMetadata"] = json!({
        "promptTokenCount": 100,
        "cachedContentTokenCount": 60,
        "candidatesTokenCount": 10,
        "thoughtsTokenCount": 20,
        "totalTokenCount": 130,
    });
    events
}

pub fn check(request: &Value, seal: &str) -> Verdict {
    fields(request, "contents", OPTIONAL)?;
    for tool in list(&request["tools"]) {
        fields(tool, "functionDeclarations", "")?;
        let functions = list(&tool["functionDeclarations"]);
        demand(!functions.is_empty(), "tool_type must have one field")?;
        for function in functions {
            fields(function, "name", "description parametersJsonSchema")?;
            demand(
                is_identifier(text(&function["name"])),
                "Invalid function name",
            )?;
        }
    }
    let has_tools = request.get("tools").is_some();
    let has_config = request.get("toolConfig").is_some();
    let lone_config = "Function calling config is set without function_declarations.";
    demand(has_tools || !has_config, lone_config)?;
    if let Some(config) = request.get("generationConfig") {
        fields(config, "", GENERATION)?;
        let is_json = config["responseMimeType"] == "application/json";
        let has_schema = config.get("responseJsonSchema").is_some();
        demand(
            is_json || !has_schema,
            "A schema needs a response mime type",
        )?;
        // Only some models take the two together.
        let clash = "Function calling with a response mime type: 'application/json' is unsupported";
        demand(!(is_json && has_tools), clash)?;
    }
    check_contents(list(&request["contents"]), seal)
}

fn check_contents(contents: &[Value], seal: &str) -> Verdict {
    let is_request = |it: &Value| it["role"] == "user" && it["parts"][0]["text"].is_string();
    let turn_start = contents.iter().rposition(is_request).unwrap_or_default();
    let mut open = Vec::new();
    for (place, content) in contents.iter().enumerate() {
        fields(content, "role parts", "")?;
        let parts = list(&content["parts"]);
        demand(!parts.is_empty(), "contents.parts must not be empty.")?;
        parts.iter().try_for_each(|part| check_part(part, seal))?;
        let named = |field: &str| -> Vec<_> {
            let found = parts.iter().filter_map(|part| part.get(field));
            found.map(|it| (&it["name"], &it["id"])).collect()
        };
        let uneven = "The function response parts must equal the function call parts.";
        demand(named("functionResponse") == open, uneven)?;
        open = named("functionCall");
        let first_call = parts.iter().find(|part| part["functionCall"].is_object());
        if let Some(call) = first_call
            && place > turn_start
        {
            let missing = "Function call is missing a thought_signature in functionCall parts.";
            demand(call["thoughtSignature"].is_string(), missing)?;
        }
    }
    let ends_well = contents.last().is_some_and(|last| last["role"] == "user");
    demand(
        ends_well,
        "Please ensure that requests end with a user role.",
    )
}

fn check_part(part: &Value, seal: &str) -> Verdict {
    fields(part, "", PART)?;
    demand(
        part["text"] != "",
        "Unable to submit an empty text parameter.",
    )?;
    if let Some(given) = part.get("thoughtSignature") {
        let is_valid =
            *given == signature(part, seal) || given == "skip_thought_signature_validator";
        demand(is_valid, "Corrupted thought signature.")?;
    }
    if let Some(file) = part.get("inline_data").or(part.get("file_data")) {
        fields(file, "mime_type", "data file_uri")?;
        let is_known = FILES.contains(&text(&file["mime_type"]));
        demand(is_known, "Unsupported MIME type")?;
    }
    if let Some(call) = part.get("functionCall") {
        fields(call, "name args", "id")?;
        demand(is_identifier(text(&call["name"])), "Invalid function name")?;
        demand(
            call["args"].is_object(),
            "Invalid value at function_call.args",
        )?;
    }
    if let Some(result) = part.get("functionResponse") {
        fields(result, "name response", "id parts")?;
        demand(result["response"].is_object(), "Invalid function_response")?;
    }
    Ok(())
}
