//! From a prompt to the JSON of a request.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use serde_json::{Map, Value, json};

use super::messages::{Encoder, Message};
use super::quirks::Quirk;
use crate::llm::plain::describe_maps;
use crate::llm::{Prompt, ToolSpec};
use crate::protocol::json;

/// Options that OpenAI refuses in a request with no tools.
const TOOL_OPTIONS: [&str; 2] = ["tool_choice", "parallel_tool_calls"];

/// The value of a request's field. The large ones borrow from the prompt, because each step of a
/// chat sends them again.
#[derive(Serialize)]
#[serde(untagged)]
enum Field<'a> {
    Messages(Vec<Message<'a>>),
    Tools(Vec<Tool<'a>>),
    StreamOptions { include_usage: bool },
    Other(Cow<'a, Value>),
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct Tool<'a> {
    function: Function<'a>,
}

#[derive(Serialize)]
struct Function<'a> {
    name: &'a str,
    description: &'a str,
    parameters: Cow<'a, Value>,
}

/// `model` is the name under which the model's own provider data is kept.
pub(super) fn build(
    prompt: &Prompt,
    model: &str,
    options: &Map<String, Value>,
    quirks: &BTreeSet<Quirk>,
) -> Vec<u8> {
    let encoder = Encoder {
        model,
        quirks,
        tools: &prompt.tools,
    };
    let other = |value: Value| Field::Other(Cow::Owned(value));
    let mut request = BTreeMap::new();
    let messages = encoder.messages(&prompt.messages);
    request.insert("messages", Field::Messages(messages));
    request.insert("stream", other(true.into()));
    if !quirks.contains(&Quirk::RefusesStreamOptions) {
        let include_usage = true;
        request.insert("stream_options", Field::StreamOptions { include_usage });
    }
    // Without `tool_choice`, the only way to forbid calls is to hide the tools.
    let hides_tools = prompt.forbids_calls && quirks.contains(&Quirk::RefusesToolChoice);
    if !prompt.tools.is_empty() && !hides_tools {
        let tools = prompt.tools.iter().map(|spec| tool(spec, quirks));
        request.insert("tools", Field::Tools(tools.collect()));
        if quirks.contains(&Quirk::ToolsNeedNoReasoning) {
            request.insert("reasoning_effort", other("none".into()));
        }
    }
    if let Some(format) = response_format(prompt, quirks) {
        request.insert("response_format", other(format));
    }

    for (name, value) in options {
        if value.is_null() {
            request.remove(name.as_str());
        } else {
            request.insert(name, Field::Other(Cow::Borrowed(value)));
        }
    }
    if !request.contains_key("tools") {
        request.retain(|name, _| !TOOL_OPTIONS.contains(name));
    } else if prompt.forbids_calls {
        request.insert("tool_choice", other("none".into()));
    }
    json::to_vec(&request)
}

fn tool<'a>(spec: &'a ToolSpec, quirks: &BTreeSet<Quirk>) -> Tool<'a> {
    let mut parameters = Cow::Borrowed(&spec.parameters);
    if quirks.contains(&Quirk::RefusesMapSchemas) {
        describe_maps(parameters.to_mut());
    }
    let function = Function {
        name: &spec.name,
        description: &spec.description,
        parameters,
    };
    Tool { function }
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
