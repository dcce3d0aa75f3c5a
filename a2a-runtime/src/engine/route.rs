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
    let fault = match named_skill(received) {
        Some(id) => match skills.clone().find(|skill| *id == *skill.id) {
            Some(skill) => return Ok(skill),
            None => format!("is {}, which is no skill", excerpt(&id.to_string())),
        },
        None => match infer(skills.clone(), &received.message) {
            Some(skill) => return Ok(skill),
            None => "is missing".to_owned(),
        },
    };
    let ids: Vec<_> = skills.map(|skill| format!("`{}`", skill.id)).collect();
    let fault = format!("{fault}; the skills are {}", ids.join(", "));
    Err(ProtocolError::field("message.metadata.skillId", fault))
}

/// The skill for a message that names none. The first rule that gives one wins.
fn infer<'a>(
    skills: impl Iterator<Item = &'a Handler> + Clone,
    message: &Message,
) -> Option<&'a Handler> {
    if let Some(skill) = skills.clone().find(|skill| has_input_for(skill, message)) {
        return Some(skill);
    }

    let fitting = skills.clone().filter(|skill| takes_all(skill, message));
    let has_files = message.parts.iter().any(Part::is_file);
    if has_files && let Some(skill) = only(fitting.clone().filter(|it| names_its_files(it))) {
        return Some(skill);
    }

    let default = skills.clone().find(|skill| skill.declared.is_default);
    if default.is_some_and(|skill| takes_all(skill, message)) {
        return default;
    }

    let states_a_type = message.parts.iter().any(|part| part.media_type.is_some());
    if (has_files || states_a_type)
        && let Some(skill) = only(fitting)
    {
        return Some(skill);
    }

    // It may not take the message, and then `permit` says why.
    default.or_else(|| only(skills))
}

/// The `skillId` of a message or of its request.
pub(super) fn named_skill(received: &Received) -> Option<&Value> {
    [&received.message.metadata, &received.request_metadata]
        .into_iter()
        .filter_map(|metadata| metadata.get(SKILL_KEY).or_else(|| metadata.get("skill_id")))
        .find(|id| !id.is_null() && *id != "")
}

/// Whether a part states the media type of this skill's own typed input.
fn has_input_for(skill: &Handler, message: &Message) -> bool {
    let Some(own) = &skill.typed_input else {
        return false;
    };
    let mut parts = message.parts.iter();
    parts.any(|part| part.media_type.is_some() && media::admits(own, part.mode()))
}

fn names_its_files(skill: &Handler) -> bool {
    skill.signature.takes_files() && skill.file_modes != [media::ANY]
}

/// The item, if there is exactly one.
fn only<T>(mut items: impl Iterator<Item = T>) -> Option<T> {
    match (items.next(), items.next()) {
        (Some(item), None) => Some(item),
        _ => None,
    }
}

fn takes_all(skill: &Handler, message: &Message) -> bool {
    message.parts.iter().all(|part| takes(skill, part))
}

fn takes(skill: &Handler, part: &Part) -> bool {
    media::any_admits(modes_for(skill, part), part.mode())
}

fn modes_for<'a>(skill: &'a Handler, part: &Part) -> &'a [String] {
    if part.is_file() {
        &skill.file_modes
    } else {
        &skill.modes
    }
}

/// Checks the caller's scopes and the message's media types. A question can always be answered in
/// text or data.
pub(super) fn permit(
    skill: &Handler,
    caller: &Caller,
    message: &Message,
    is_answer: bool,
) -> Outcome<()> {
    check_scopes(skill, caller)?;
    for part in &message.parts {
        let is_text_or_data = !part.is_file() && [media::TEXT, media::JSON].contains(&part.mode());
        if (is_answer && is_text_or_data) || takes(skill, part) {
            continue;
        }
        let message = format!(
            "the skill `{}` does not take {:?}; it takes {}",
            skill.id,
            excerpt(part.mode()),
            modes_for(skill, part).join(", ")
        );
        return Err(ErrorKind::ContentTypeNotSupported.with_message(message));
    }
    Ok(())
}

fn check_scopes(skill: &Handler, caller: &Caller) -> Outcome<()> {
    let mut needed = skill.declared.scopes.iter();
    let Some(missing) = needed.find(|scope| !caller.scopes().contains(scope)) else {
        return Ok(());
    };
    let kind = match caller.id() {
        Some(_) => ErrorKind::Forbidden,
        None => ErrorKind::Unauthenticated,
    };
    let message = format!("the skill `{}` needs the scope `{missing}`", skill.id);
    let reason = message.as_str();
    tracing::info!(caller = caller.id(), has = ?caller.scopes(), reason, "refused a request");
    Err(kind.with_message(message))
}
