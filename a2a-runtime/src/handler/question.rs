//! A typed question and its answer on the wire, as in the Structured Input extension.

use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::agent::check::{Checker, Misfit};
use crate::log::entry::{Question, Status};
use crate::protocol::json;
use crate::protocol::message::Message;
use crate::protocol::part::Part;
use crate::protocol::task::TaskState;

pub(crate) const STRUCTURED_INPUT: &str =
    "https://github.com/a2aproject/experimental-ext-structured-input/tree/main/v1";

/// Why an answer was not taken.
pub(super) enum Refusal {
    Misfit(Misfit),
    Other(&'static str),
}

/// Tells this question from the others of its task, and from itself in other words.
fn request_id(question: &Question) -> String {
    let wording = xxhash_rust::xxh3::xxh3_64(question.wording.as_bytes()) as u32;
    format!("{}-{}-{wording:08x}", question.name, question.occurrence)
}

pub(super) fn asking(question: Question, schema: Value, refusal: Option<Refusal>) -> Status {
    let tagged = |data: Value, tag: Value| Part {
        metadata: [(STRUCTURED_INPUT.into(), tag)].into_iter().collect(),
        ..data.into()
    };
    let schema = tagged(
        schema,
        json!({ "type": "input_schema", "id": request_id(&question) }),
    );
    let text = match &refusal {
        None => question.wording.clone(),
        Some(Refusal::Misfit(misfit)) => match misfit.field("").trim_start_matches('.') {
            "" => format!("The answer {}. {}", misfit.reason, question.wording),
            field => format!(
                "In the answer, `{field}` {}. {}",
                misfit.reason, question.wording
            ),
        },
        Some(Refusal::Other(reason)) => format!("{reason} {}", question.wording),
    };
    let mut parts = vec![
        Part::text(text),
        Part {
            media_type: Some("application/schema+json".into()),
            ..schema
        },
    ];
    if let Some(Refusal::Misfit(misfit)) = refusal {
        let error = json!({ "keywordLocation": "", "instanceLocation": misfit.pointer(), "error": misfit.reason });
        parts.push(tagged(
            json!({ "valid": false, "errors": [error] }),
            json!({ "type": "validation_error" }),
        ));
    }
    let mut status = Status {
        question: Some(Box::new(question)),
        ..Status::new(TaskState::InputRequired, parts)
    };
    status
        .message
        .iter_mut()
        .for_each(|message| message.extensions.push(STRUCTURED_INPUT.into()));
    status
}

pub(super) fn answer<T: DeserializeOwned>(
    question: &Question,
    checker: &Checker,
    message: &Message,
) -> Result<T, Refusal> {
    let decode = |value: Value| {
        checker
            .decode::<T>(&checker.root, value)
            .map_err(Refusal::Misfit)
    };
    let data: Vec<_> = message
        .parts
        .iter()
        .filter_map(|part| Some((part.as_data()?, part.metadata.get(STRUCTURED_INPUT))))
        .collect();
    let tagged = data.iter().find_map(|(value, tag)| {
        Some((value, tag.filter(|tag| tag["type"] == "structured_input")?))
    });
    match (tagged, &data[..]) {
        (Some((_, tag)), _) if !tag["id"].is_null() && tag["id"] != request_id(question) => {
            Err(Refusal::Other("That answers another question."))
        }
        (Some((value, _)), _) | (None, [(value, _)]) => decode((*value).clone()),
        (None, []) => {
            let text = message.text();
            let text = text.trim();
            if text.is_empty() {
                return Err(Refusal::Other("The answer is empty."));
            }
            let word = text.trim_end_matches(['.', '!']).to_lowercase();
            let yes_or_no = match &*word {
                "yes" | "y" | "true" => Some(true.into()),
                "no" | "n" | "false" => Some(false.into()),
                _ => None,
            };
            decode(text.into()).or_else(|as_text| {
                let mut readings = yes_or_no.into_iter().chain(json::value_in(text).ok());
                readings.next().map_or(Err(as_text), decode)
            })
        }
        _ => Err(Refusal::Other("The answer has more than one data part.")),
    }
}
