//! Passing another agent's question to our caller, and the answer back.
//!
//! The question gets an id of ours on the way up, since two remote tasks may use the same one.

use serde_json::Value;

use super::wire::{self, QUESTION_ID, Refusal, STRUCTURED_INPUT};
use crate::error::{Error, FailureKind};
use crate::log::record::{Question, Status};
use crate::protocol::answer::Answer;
use crate::protocol::message::Message;
use crate::protocol::part::Part;
use crate::task::action::Action;

/// Asks what the remote task asks, and returns the message that answers it there. Whether the
/// answer fits is for the remote to say.
pub(crate) async fn relay(action: Action, remote: &Answer) -> Result<Message, Error> {
    let mut parts: Vec<Part> = remote.parts().cloned().collect();
    if parts.is_empty() {
        let notice = format!("The agent {} waits for an answer.", action.name());
        parts.push(Part::text(notice));
    }
    let asking = |question, id: &str, refusal| asking(remote, parts, question, id, refusal);
    let answering = |answer: &Message| Ok(answering(remote, answer));
    let answer = super::ask_with(action, remote.text(), None, asking, answering).await?;
    answer.ok_or_else(|| Error::new(FailureKind::TurnOver, "the question has no answer"))
}

fn asking(
    remote: &Answer,
    mut parts: Vec<Part>,
    question: Question,
    id: &str,
    refusal: Option<Refusal>,
) -> Status {
    name_question(&mut parts, Some(&id.into()));
    if let Some(Refusal::Other(reason)) = refusal {
        parts.insert(0, Part::text(reason));
    }
    Status {
        state: remote.state(),
        ..wire::question_status(question, id, parts)
    }
}

fn answering(remote: &Answer, answer: &Message) -> Message {
    let task = remote.task();
    let mut message = Message::new(answer.parts.iter().cloned());
    message.task_id = Some(task.id.clone());
    if !task.context_id.is_empty() {
        message.context_id = Some(task.context_id.clone());
    }
    message.extensions = answer.extensions.clone();

    let asked = task.status.message.as_ref();
    let in_metadata = asked.and_then(|asked| asked.metadata.get(QUESTION_ID));
    let on_schema = remote
        .parts()
        .find_map(|part| part.metadata.get(STRUCTURED_INPUT)?.get("id"));
    let id = in_metadata.or(on_schema);
    if let Some(id) = id {
        message.metadata.insert(QUESTION_ID.into(), id.clone());
    }
    name_question(&mut message.parts, id);
    message
}

/// Sets the id on each schema and each marked answer among these parts.
fn name_question(parts: &mut [Part], id: Option<&Value>) {
    for part in parts {
        let Some(Value::Object(tag)) = part.metadata.get_mut(STRUCTURED_INPUT) else {
            continue;
        };
        if tag.get("type").is_some_and(|it| it == "validation_error") {
            continue;
        }
        match id {
            Some(id) => tag.insert("id".into(), id.clone()),
            None => tag.remove("id"),
        };
    }
}
