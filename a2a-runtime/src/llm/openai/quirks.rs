//! The ways in which servers depart from the usual request, learned from their refusals.
//!
//! A model's name would not tell: gateways rename models, and new ones come every month.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::llm::refusal::{ABOUT_RESPONSE_FORMAT, Refusal};
use crate::protocol::json;

/// Each quirk costs one refused request, and a server must not be able to keep that going.
const MOST_QUIRKS: usize = 16;

const ABOUT_CALL_IDS: &[&str] = &[
    "tool call id",     // Mistral takes nine letters and digits.
    "tool_use.id",      // Claude takes no punctuation,
    "ids must be uniq", // and no id twice in a prompt.
    "duplicate value for 'tool_call_id'",
    "id': string too long", // OpenAI takes 40 characters.
];
const ABOUT_SYSTEM_ROLE: &[&str] = &[
    "system role not supported",
    "developer instruction is not enabled",
    "does not support 'system'",
    "roles must alternate",
];
/// The fields of an assistant's message or of its call that are not provider data.
const STANDARD_FIELDS: &[&str] = &["role", "content", "tool_calls", "id", "type", "function"];

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Quirk {
    /// GPT-5.6 takes tools only with `reasoning_effort: "none"`.
    ToolsNeedNoReasoning,
    /// DeepSeek and Kimi want `reasoning_content` also on replies that came without it.
    NeedsReasoningContent,
    /// Gemini 3 wants a thought signature also on calls that another model made.
    NeedsThoughtSignature,
    /// The server refuses ids of calls that another model made.
    NeedsPlainCallIds,
    /// Gemma has no system role.
    RefusesSystemRole,
    /// Some of Gemini's endpoints do not know `additionalProperties`.
    RefusesMapSchemas,
    RefusesStreamOptions,
    RefusesToolChoice,
    RefusesJsonSchema,
    RefusesJsonObject,
    /// The server does not take back this field of its own replies.
    RefusesEcho(String),
}

/// A quirk beyond the `known` ones that would explain why the request was refused.
pub(super) fn diagnose(
    refusal: &Refusal,
    request: &[u8],
    known: &BTreeSet<Quirk>,
) -> Option<Quirk> {
    if !refusal.may_be_about_form() || known.len() >= MOST_QUIRKS {
        return None;
    }
    let request: &Value = &json::parse(str::from_utf8(request).ok()?).ok()?;
    let has = |field: &str| request.get(field).is_some();
    let format = &request["response_format"]["type"];
    let lacks_data = refusal.mentions_any(&["missing", "must be passed back"]);

    let mut suspects = Vec::new();
    // An effort that the user chose is not overridden: the error tells them of the conflict.
    if refusal.mentions("reasoning_effort") && has("tools") && !has("reasoning_effort") {
        suspects.push(Quirk::ToolsNeedNoReasoning);
    }
    if lacks_data && refusal.mentions("reasoning_content") {
        suspects.push(Quirk::NeedsReasoningContent);
    }
    if lacks_data && refusal.mentions("thought_signature") {
        suspects.push(Quirk::NeedsThoughtSignature);
    }
    if refusal.mentions_any(ABOUT_CALL_IDS) {
        suspects.push(Quirk::NeedsPlainCallIds);
    }
    if refusal.mentions_any(ABOUT_SYSTEM_ROLE) && request["messages"][0]["role"] == "system" {
        suspects.push(Quirk::RefusesSystemRole);
    }
    if refusal.mentions("additionalproperties") && has("tools") {
        suspects.push(Quirk::RefusesMapSchemas);
    }
    if refusal.mentions("stream_options") && has("stream_options") {
        suspects.push(Quirk::RefusesStreamOptions);
    }
    if refusal.mentions_any(&["tool_choice", "tool choice"]) && request["tool_choice"] == "none" {
        suspects.push(Quirk::RefusesToolChoice);
    }
    if refusal.mentions_any(ABOUT_RESPONSE_FORMAT) && format == "json_schema" {
        suspects.push(Quirk::RefusesJsonSchema);
    }
    if refusal.mentions_any(ABOUT_RESPONSE_FORMAT) && format == "json_object" {
        suspects.push(Quirk::RefusesJsonObject);
    }
    if !lacks_data {
        let echoed = echoed_fields(request).into_iter();
        let named = echoed.filter(|field| refusal.names_field(field));
        suspects.extend(named.map(|field| Quirk::RefusesEcho(field.into())));
    }
    // Mistral sends its thinking as pieces of the content.
    if refusal.mentions_any(&["thinking", "reasoning input"]) && echoes_pieces(request) {
        suspects.push(Quirk::RefusesEcho("content".into()));
    }
    suspects.into_iter().find(|quirk| !known.contains(quirk))
}

fn replies(request: &Value) -> impl Iterator<Item = &Value> {
    let messages = request["messages"].as_array().into_iter().flatten();
    messages.filter(|message| message["role"] == "assistant")
}

fn echoes_pieces(request: &Value) -> bool {
    replies(request).any(|reply| reply["content"].is_array())
}

fn echoed_fields(request: &Value) -> BTreeSet<&str> {
    let mut fields = BTreeSet::new();
    for message in replies(request) {
        let calls = message["tool_calls"].as_array().into_iter().flatten();
        for object in calls.chain([message]).filter_map(Value::as_object) {
            fields.extend(object.keys().map(String::as_str));
        }
    }
    fields.retain(|field| !STANDARD_FIELDS.contains(field));
    fields
}
