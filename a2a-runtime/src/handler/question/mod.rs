//! Asking the caller, and taking the answer from the log.

mod form;
#[cfg(feature = "client")]
mod relay;
mod wire;

use std::time::Duration;

use serde::de::DeserializeOwned;

pub(crate) use self::form::ask_form;
#[cfg(feature = "client")]
pub(crate) use self::relay::relay;
use self::wire::Refusal;
pub(crate) use self::wire::STRUCTURED_INPUT;
use crate::agent::check::Checker;
use crate::error::Error;
use crate::log::record::{Question, Status};
use crate::protocol::message::Message;
use crate::task::action::Action;
use crate::task::replay::Decision;
use crate::task::state::PendingQuestion;

/// Returns the answer to the question that `action` stands for, or `None` if it has expired.
///
/// Without an answer that fits, the question goes out when the turn is suspended, and this fails
/// with the end of the turn.
pub(crate) async fn ask<T: DeserializeOwned>(
    action: Action,
    wording: String,
    checker: Checker,
    within: Option<Duration>,
) -> Result<Option<T>, Error> {
    let asking =
        |question, id: &str, refusal| wire::asking(question, id, checker.root.clone(), refusal);
    let decode = |answer: &Message| wire::decode(&checker, answer);
    ask_with(action, wording, within, asking, decode).await
}

/// As [`ask`]. `asking` gives the status that asks the question under an id, and `decode` takes or
/// refuses an answer.
async fn ask_with<T>(
    action: Action,
    wording: String,
    within: Option<Duration>,
    asking: impl FnOnce(Question, &str, Option<Refusal>) -> Status,
    decode: impl FnOnce(&Message) -> Result<T, Refusal>,
) -> Result<Option<T>, Error> {
    let decision = action.reach()?;
    let mut question = Question {
        name: action.name().into(),
        occurrence: action.occurrence(),
        wording,
        until: None,
    };
    let id = wire::question_id(&question, action.path());
    let asked = action.recorded_start()?;
    let asked = asked.as_ref().and_then(|entry| entry.record.question());
    let is_reworded = asked.is_some_and(|asked| asked.wording != question.wording);

    let mut refusal = None;
    if decision == Decision::Recorded {
        let result = action.result().await?;
        match result.record.received() {
            None if within.is_some() => return Ok(None),
            Some(answer) if !is_reworded => {
                let checked = wire::check_id(&answer.message, &id, action.needs_id()?);
                match checked.and_then(|()| decode(&answer.message)) {
                    Ok(value) => return Ok(Some(value)),
                    Err(reason) => refusal = Some(reason),
                }
                // An answer that does not fit gains no time.
                question.until = asked.and_then(|asked| asked.until);
            }
            _ => {}
        }
        check_nothing_acted(&action, refusal.as_ref())?;
    }
    if decision != Decision::Wait {
        let status = asking(question, &id, refusal);
        action.ask(PendingQuestion { status, within })?;
    }
    action.result().await.map(|_| None)
}

/// A question can be asked again only as long as nothing has acted on its old answer.
fn check_nothing_acted(action: &Action, refusal: Option<&Refusal>) -> Result<(), Error> {
    // An answer that was refused at once may be followed by the work of flows beside this one.
    let Some(later) = action.acted_on(refusal.is_none())? else {
        return Ok(());
    };
    let name = action.name();
    let difference =
        format!("the question `{name}` has changed since the step `{later}` acted on its answer");
    Err(action.mismatch(difference, None))
}

/// Asks for a yes or a no, with a part that tells a program what it is about.
#[cfg(feature = "llm")]
pub(crate) async fn confirm(
    action: Action,
    wording: String,
    subject: crate::protocol::part::Part,
) -> Result<bool, Error> {
    let checker = Checker::new(crate::agent::schema::of_input::<bool>())?;
    let asking = |question, id: &str, refusal| {
        let mut status = wire::asking(question, id, checker.root.clone(), refusal);
        if let Some(message) = &mut status.message {
            message.parts.push(subject);
        }
        status
    };
    let decode = |answer: &Message| wire::decode(&checker, answer);
    Ok(ask_with(action, wording, None, asking, decode).await? == Some(true))
}
