//! Which handler a message is for, and whether it may have it.

use serde_json::Value;

use super::Outcome;
use crate::agent::catalog::{Catalog, Handler};
use crate::handler::caller::Caller;
use crate::log::record::Received;
use crate::protocol::error::{ErrorKind, ProtocolError, excerpt};
use crate::protocol::media;
use crate::protocol::message::{Message, SKILL_KEY};
use crate::protocol::part::Part;

/// To an anonymous caller a private skill does not exist.
pub(super) fn choose<'a>(
    catalog: &'a Catalog,
    caller: &Caller,
    received: &Received,
) -> Outcome<&'a Handler> {
    let skills = catalog.visible(caller.id().is_some());
    let message = &received.message;
    let refuse = |fault: &str| {
        let ids: Vec<_> = skills
            .clone()
            .map(|skill| format!("`{}`", skill.id))
            .collect();
        ProtocolError::field(
            "message.metadata.skillId",
            format!("{fault}; the skills are {}", ids.join(", ")),
        )
    };
    if let Some(id) = named_skill(received) {
        let found = skills.clone().find(|skill| *id == *skill.id);
        return found.ok_or_else(|| {
            refuse(&format!(
                "is {}, which is no skill",
                excerpt(&id.to_string())
            ))
        });
    }
    let stated = || {
        message
            .parts
            .iter()
            .filter(|part| part.media_type.is_some())
            .map(Part::mode)
    };
    let typed = |skill: &&Handler| {
        skill
            .typed_input
            .as_ref()
            .is_some_and(|own| stated().any(|mode| media::admits(own, mode)))
    };
    let takes_all = |skill: &&Handler| refused_part(skill, message).is_none();
    let default = skills.clone().find(|skill| skill.declared.is_default);
    let has_files = message.parts.iter().any(Part::is_file);
    (skills.clone().find(typed))
        .or_else(|| {
            only(
                skills
                    .clone()
                    .filter(|skill| has_files && names_its_files(skill) && takes_all(skill)),
            )
        })
        .or_else(|| default.filter(takes_all))
        .or_else(|| {
            only(skills.clone().filter(takes_all))
                .filter(|_| has_files || stated().next().is_some())
        })
        .or(default)
        .or_else(|| only(skills.clone()))
        .ok_or_else(|| refuse("is missing"))
}

/// The `skillId` of a message or of its request.
pub(super) fn named_skill(received: &Received) -> Option<&Value> {
    [&received.message.metadata, &received.request_metadata]
        .into_iter()
        .filter_map(|metadata| metadata.get(SKILL_KEY).or_else(|| metadata.get("skill_id")))
        .find(|id| !id.is_null() && *id != "")
}

fn names_its_files(skill: &Handler) -> bool {
    skill.signature.takes_files() && skill.file_modes != [media::ANY]
}

fn only<T>(mut items: impl Iterator<Item = T>) -> Option<T> {
    items.next().filter(|_| items.next().is_none())
}

fn refused_part<'a>(skill: &Handler, message: &'a Message) -> Option<&'a Part> {
    message.parts.iter().find(|part| !takes(skill, part))
}

fn takes(skill: &Handler, part: &Part) -> bool {
    media::any_admits(
        if part.is_file() {
            &skill.file_modes
        } else {
            &skill.modes
        },
        part.mode(),
    )
}

/// Checks the caller's scopes and the message's media types. A question can always be answered in
/// text or data.
pub(super) fn permit(
    skill: &Handler,
    caller: &Caller,
    message: &Message,
    is_answer: bool,
) -> Outcome<()> {
    if let Some(missing) = skill
        .declared
        .scopes
        .iter()
        .find(|scope| !caller.scopes().contains(scope))
    {
        let kind = if caller.id().is_some() {
            ErrorKind::Forbidden
        } else {
            ErrorKind::Unauthenticated
        };
        return Err(kind.with_message(format!(
            "the skill `{}` needs the scope `{missing}`",
            skill.id
        )));
    }
    let answers = |part: &Part| {
        is_answer && !part.is_file() && [media::TEXT, media::JSON].contains(&part.mode())
    };
    let Some(part) = message
        .parts
        .iter()
        .find(|part| !takes(skill, part) && !answers(part))
    else {
        return Ok(());
    };
    let (mode, listed) = (
        excerpt(part.mode()),
        if part.is_file() {
            &skill.file_modes
        } else {
            &skill.modes
        },
    );
    let message = format!(
        "the skill `{}` does not take {mode:?}; it takes {}",
        skill.id,
        listed.join(", ")
    );
    Err(ErrorKind::ContentTypeNotSupported.with_message(message))
}
