//! The fields of a request beside its messages.
//!
//! genai is not left to write them. It would take a tool called `web_search` for the provider's
//! own, hold OpenAI to a schema in which every field is required, and let an option replace the
//! whole object that a schema stands in.

use serde_json::{Map, Value, json};

use super::{Omissions, OmittedReasoning};
use crate::error::{Error, FailureKind};
use crate::llm::provider::Api;
use crate::llm::{Prompt, PromptMessage, ToolSpec};

type Fields = Map<String, Value>;

/// The fields that the conversation and the way of reading its reply decide.
const RESERVED: &[&str] = &[
    "messages",
    "contents",
    "input",
    "system",
    "systemInstruction",
    "instructions",
    "tools",
    "stream",
];
/// The fields that genai writes if we do not, so that a null cannot remove them.
const PERMANENT: &[(Api, &str)] = &[
    (Api::Anthropic, "model"),
    (Api::Anthropic, "max_tokens"),
    (Api::Responses, "model"),
    (Api::Responses, "store"),
];
/// The fields that are refused in a request with no tools.
const TOOL_OPTIONS: &[&str] = &["tool_choice", "parallel_tool_calls", "toolConfig"];
/// What Gemini has in `generationConfig`, and other APIs at the top.
const GENERATION_OPTIONS: &[&str] = &[
    "temperature",
    "topP",
    "topK",
    "seed",
    "maxOutputTokens",
    "stopSequences",
    "thinkingConfig",
];

/// The user's options, each in the place and the spelling that [`build`] uses.
pub(super) fn checked_options(api: Api, given: Fields) -> Result<Fields, Error> {
    let mut options = Fields::new();
    for (mut name, mut value) in given {
        if api == Api::Gemini {
            name = camel_case(&name);
        }
        let fault = if RESERVED.contains(&name.as_str()) {
            Some("set")
        } else if value.is_null() && PERMANENT.contains(&(api, name.as_str())) {
            Some("removed")
        } else {
            None
        };
        if let Some(verb) = fault {
            let option = format!("the field `{name}` (`option`, AI_OPTIONS)");
            let message = format!("{option} cannot be {verb} for this provider");
            return Err(Error::new(FailureKind::Setting, message));
        }
        if api == Api::Gemini && GENERATION_OPTIONS.contains(&name.as_str()) {
            value = json!({ name: value });
            name = "generationConfig".into();
        }
        merge(options.entry(name).or_insert(Value::Null), value);
    }
    Ok(options)
}

/// Gemini's Python SDK spells fields with underscores, and its API takes both spellings.
fn camel_case(name: &str) -> String {
    let mut words = name.split('_');
    let mut joined = words.next().unwrap_or_default().to_owned();
    for word in words {
        let mut letters = word.chars();
        joined.extend(letters.next().map(|first| first.to_ascii_uppercase()));
        joined.extend(letters);
    }
    joined
}

/// Lays `more` over `known`, field by field.
fn merge(known: &mut Value, more: Value) {
    match (known, more) {
        (Value::Object(known), Value::Object(more)) => {
            for (name, value) in more {
                merge(known.entry(name).or_insert(Value::Null), value);
            }
        }
        (known, more) => *known = more,
    }
}

pub(super) fn build(api: Api, prompt: &Prompt, options: &Fields, omissions: Omissions) -> Fields {
    // A server that holds the model to a schema may leave it no way to call a tool.
    let may_call = !prompt.tools.is_empty() && !prompt.forbids_calls;
    let mut schema = prompt.schema.as_ref();
    if may_call || omissions.schema {
        schema = None;
    }
    let mut fields = match api {
        Api::Anthropic => anthropic(prompt, schema),
        Api::Gemini => gemini(prompt, schema),
        Api::Responses => responses(prompt, schema, omissions),
    };
    for (name, value) in options {
        merge(fields.entry(name).or_insert(Value::Null), value.clone());
    }
    fields.retain(|_, value| !value.is_null());

    if prompt.tools.is_empty() {
        fields.retain(|name, _| name != "tools" && !TOOL_OPTIONS.contains(&name.as_str()));
    } else if prompt.forbids_calls {
        forbid_calls(api, &mut fields);
    }
    match api {
        Api::Anthropic => finish_anthropic(&mut fields, prompt, omissions),
        // The model's name is in the address.
        Api::Gemini => drop(fields.remove("model")),
        Api::Responses => {}
    }
    fields
}

fn forbid_calls(api: Api, fields: &mut Fields) {
    let (name, value) = match api {
        Api::Anthropic => ("tool_choice", json!({ "type": "none" })),
        Api::Gemini => {
            let none = json!({ "mode": "NONE" });
            ("toolConfig", json!({ "functionCallingConfig": none }))
        }
        Api::Responses => ("tool_choice", json!("none")),
    };
    fields.insert(name.into(), value);
}

fn instructions(prompt: &Prompt) -> Option<&str> {
    match prompt.messages.first()? {
        PromptMessage::System(text) if !text.trim().is_empty() => Some(text),
        _ => None,
    }
}

/// What all three APIs have of a tool. They differ in the name of its schema.
fn tool(spec: &ToolSpec, schema_field: &str) -> Value {
    json!({ "name": spec.name, "description": spec.description, schema_field: spec.parameters })
}

fn anthropic(prompt: &Prompt, schema: Option<&Value>) -> Fields {
    let mut fields = Fields::new();
    // The server puts this mark on the last block, so each request reads the one before from cache.
    fields.insert("cache_control".into(), json!({ "type": "ephemeral" }));
    let tools = prompt.tools.iter().map(|spec| tool(spec, "input_schema"));
    fields.insert("tools".into(), tools.collect());
    if let Some(schema) = schema.and_then(closed) {
        let format = json!({ "type": "json_schema", "schema": schema });
        fields.insert("output_config".into(), json!({ "format": format }));
    }
    fields
}

/// Writes what depends on the user's options.
fn finish_anthropic(fields: &mut Fields, prompt: &Prompt, omissions: Omissions) {
    if let Some(text) = instructions(prompt) {
        let mut block = json!({ "type": "text", "text": text });
        // With a mark of their own, the tools and instructions are cached across conversations.
        if let Some(mark) = fields.get("cache_control") {
            block["cache_control"] = mark.clone();
        }
        fields.insert("system".into(), json!([block]));
    }
    // With a thinking budget, Claude refuses a turn whose calls come without its thinking.
    let thinking = fields.get("thinking");
    let has_budget = thinking.is_some_and(|thinking| thinking["type"] == "enabled");
    if has_budget && omissions.reasoning == OmittedReasoning::All {
        fields.remove("thinking");
    }
}

/// A plain schema in the form that Claude can be held to: with no bounds, and no field beyond those
/// that it names. `None` if that would rule out an answer that fits, such as a map or a null.
fn closed(schema: &Value) -> Option<Value> {
    let description = schema["description"].as_str().unwrap_or_default();
    let is_open = schema.get("additionalProperties").is_some() || description.contains("any keys");
    let has_type = schema.get("type").is_some() || schema.get("anyOf").is_some();
    if is_open || !has_type || description.contains("null") {
        return None;
    }
    let mut kept = json!({});
    for keyword in ["description", "enum", "required", "type"] {
        if let Some(value) = schema.get(keyword) {
            kept[keyword] = value.clone();
        }
    }
    if let Some(choices) = schema["anyOf"].as_array() {
        kept["anyOf"] = choices.iter().map(closed).collect::<Option<_>>()?;
    }
    if schema["type"] == "array" {
        kept["items"] = closed(&schema["items"])?;
    }
    if schema["type"] == "object" {
        kept["properties"] = json!({});
        for (name, field) in schema["properties"].as_object()? {
            kept["properties"][name] = closed(field)?;
        }
        kept["additionalProperties"] = false.into();
    }
    Some(kept)
}

fn gemini(prompt: &Prompt, schema: Option<&Value>) -> Fields {
    let mut fields = Fields::new();
    if let Some(text) = instructions(prompt) {
        let content = json!({ "parts": [{ "text": text }] });
        fields.insert("systemInstruction".into(), content);
    }
    let tools = prompt.tools.iter();
    let tools: Value = tools.map(|it| tool(it, "parametersJsonSchema")).collect();
    fields.insert("tools".into(), json!([{ "functionDeclarations": tools }]));
    if let Some(schema) = schema {
        let config = json!({
            "responseMimeType": "application/json",
            "responseJsonSchema": schema,
        });
        fields.insert("generationConfig".into(), config);
    }
    fields
}

fn responses(prompt: &Prompt, schema: Option<&Value>, omissions: Omissions) -> Fields {
    let mut fields = Fields::new();
    // OpenAI keeps nothing, so its reasoning has to travel with the conversation.
    fields.insert("store".into(), false.into());
    if !omissions.request_for_reasoning {
        fields.insert("include".into(), json!(["reasoning.encrypted_content"]));
    }
    fields.insert("instructions".into(), instructions(prompt).into());
    let mut tools = Vec::new();
    for spec in &prompt.tools {
        let mut function = tool(spec, "parameters");
        function["type"] = "function".into();
        // By default the server would make every optional argument a required one.
        function["strict"] = false.into();
        tools.push(function);
    }
    fields.insert("tools".into(), tools.into());
    if let Some(schema) = schema {
        let format = json!({
            "type": "json_schema",
            "name": "answer",
            "schema": schema,
            "strict": false,
        });
        fields.insert("text".into(), json!({ "format": format }));
    }
    fields
}
