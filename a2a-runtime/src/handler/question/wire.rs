//! A typed question and its answer on the wire, as in the Structured Input extension.

use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::agent::check::{Checker, Misfit};
use crate::log::path::Path;
use crate::log::record::{Question, Status};
use crate::protocol::json;
use crate::protocol::message::Message;
use crate::protocol::part::Part;
use crate::protocol::task::TaskState;

pub(crate) const STRUCTURED_INPUT: &str =
    "https://github.com/a2aproject/experimental-ext-structured-input/tree/main/v1";
/// The key of a question's id in the metadata of its message, and of an answer that names it.
pub(crate) const QUESTION_ID: &str = "questionId";

/// Why an answer was not taken.
pub(super) enum Refusal {
    Misfit(Misfit),
    Other(&'static str),
}

/// Tells this question from the others of its task, and from itself in other words.
pub(super) fn question_id(question: &Question, path: &Path) -> String {
    let mut identity = question.wording.clone().into_bytes();
    // A question at the root keeps the id that it had in format 1.
    if path.segments().len() > 1 {
        json::write(&mut identity, path);
    }
    let digest = xxhash_rust::xxh3::xxh3_64(&identity) as u32;
    format!("{}-{}-{digest:08x}", question.name, question.occurrence)
}

/// The status that asks a question, again if there is a refusal.
pub(super) fn asking(
    question: Question,
    id: &str,
    schema: Value,
    refusal: Option<Refusal>,
) -> Status {
    let mut parts = vec![Part::text(wording(&question, &schema, refusal.as_ref()))];
    // Many clients show every part, and this schema would tell a person nothing.
    if !takes_any_text(&schema) {
        let mut part = tagged(schema, json!({ "type": "input_schema", "id": id }));
        part.media_type = Some("application/schema+json".into());
        parts.push(part);
    }
    if let Some(Refusal::Misfit(misfit)) = refusal {
        let error = json!({
            "keywordLocation": "",
            "instanceLocation": misfit.pointer(),
            "error": misfit.reason,
        });
        let report = json!({ "valid": false, "errors": [error] });
        parts.push(tagged(report, json!({ "type": "validation_error" })));
    }
    question_status(question, id, parts)
}

pub(super) fn question_status(question: Question, id: &str, parts: Vec<Part>) -> Status {
    let mut message = Message::from_agent(parts);
    message.extensions.push(STRUCTURED_INPUT.into());
    message.metadata.insert(QUESTION_ID.into(), id.into());
    Status {
        state: TaskState::InputRequired,
        message: Some(Box::new(message)),
        question: Some(Box::new(question)),
        ..Status::default()
    }
}

fn wording(question: &Question, schema: &Value, refusal: Option<&Refusal>) -> String {
    let reason = match refusal {
        None => return question.wording.clone(),
        Some(Refusal::Other(reason)) => (*reason).to_owned(),
        Some(Refusal::Misfit(_)) if is_for_yes_or_no(schema) => "Please answer yes or no.".into(),
        Some(Refusal::Misfit(misfit)) => match misfit.field("").trim_start_matches('.') {
            "" => format!("The answer {}.", misfit.reason),
            field => format!("In the answer, `{field}` {}.", misfit.reason),
        },
    };
    format!("{reason} {}", question.wording)
}

fn is_for_yes_or_no(schema: &Value) -> bool {
    schema["type"] == "boolean" || schema["type"] == json!(["boolean", "null"])
}

fn takes_any_text(schema: &Value) -> bool {
    let is_text = schema["type"] == "string" || schema["type"] == json!(["string", "null"]);
    let mut keywords = schema.as_object().into_iter().flat_map(|all| all.keys());
    is_text && keywords.all(|keyword| keyword == "type" || keyword == "title")
}

fn tagged(data: Value, tag: Value) -> Part {
    let mut part = Part::data(data);
    part.metadata.insert(STRUCTURED_INPUT.into(), tag);
    part
}

/// The data part that is marked as an answer.
fn marked_part(message: &Message) -> Option<&Part> {
    message.parts.iter().find(|part| {
        let tag = part.metadata.get(STRUCTURED_INPUT);
        part.as_data().is_some() && tag.is_some_and(|tag| tag["type"] == "structured_input")
    })
}

/// Refuses an answer that names another question, or with `needs_id` one that names none.
pub(super) fn check_id(message: &Message, id: &str, needs_id: bool) -> Result<(), Refusal> {
    let on_part =
        marked_part(message).and_then(|part| part.metadata.get(STRUCTURED_INPUT)?.get("id"));
    let named = [on_part, message.metadata.get(QUESTION_ID)];
    match named.into_iter().flatten().find(|named| !named.is_null()) {
        Some(named) if named != id => Err(Refusal::Other("That answers another question.")),
        None if needs_id => Err(Refusal::Other(
            "The question before this one is no longer open, so please answer this one again.",
        )),
        _ => Ok(()),
    }
}

pub(super) fn decode<T: DeserializeOwned>(
    checker: &Checker,
    message: &Message,
) -> Result<T, Refusal> {
    let decode = |value: Value| {
        checker
            .decode(&checker.root, value)
            .map_err(Refusal::Misfit)
    };
    if let Some(value) = marked_part(message).and_then(Part::as_data) {
        return decode(value.clone());
    }
    let data: Vec<_> = message.parts.iter().filter_map(Part::as_data).collect();
    match data[..] {
        [] => {}
        [value] => return decode(value.clone()),
        _ => return Err(Refusal::Other("The answer has more than one data part.")),
    }

    let text = message.text();
    let text = text.trim();
    if text.is_empty() {
        return Err(Refusal::Other("The answer is empty."));
    }
    let as_text = decode(text.into());
    if as_text.is_ok() {
        return as_text;
    }
    match yes_or_no(text)
        .map(Value::from)
        .or_else(|| json::value_in(text).ok())
    {
        Some(value) => decode(value),
        None => as_text,
    }
}

fn yes_or_no(text: &str) -> Option<bool> {
    match &*text.trim_end_matches(['.', '!']).to_lowercase() {
        "yes" | "y" | "true" => Some(true),
        "no" | "n" | "false" => Some(false),
        _ => None,
    }
}
