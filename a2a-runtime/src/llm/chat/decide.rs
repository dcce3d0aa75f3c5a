//! What a chat does next.

use super::Options;
use super::compose::{Concessions, FilesLeftOut, SHORTEST_RESULT};
use super::history::History;
use super::steps::{Progress, RecordedCall, Start, Step};
use crate::llm::parse::{PARSE_TRIES, never_fitted};
use crate::llm::{ModelError, ModelErrorKind, Prompt, PromptMessage, Tool};
use crate::log::chat::ChatFailure;

pub(super) enum Next<'a> {
    AskModel { forbids_calls: bool },
    RunCalls(&'a Step),
    Answer(&'a str),
    Fail(ChatFailure),
}

pub(super) fn next<'a>(progress: &'a Progress, options: &Options<'_>) -> Next<'a> {
    let steps = &progress.steps;
    let max_steps = options.max_steps;
    let mut misfits = 0;
    for step in steps {
        misfits += usize::from(step.calls.is_empty());
    }

    // A tool that has begun is let finish, even if new code has lowered a limit.
    let last = steps.last();
    if let Some(last) = last
        && last.has_open_calls()
        && last.calls.iter().any(|call| call.start.is_some())
    {
        return Next::RunCalls(last);
    }
    match last {
        Some(last) if last.calls.is_empty() => {
            let Some(reason) = options.format.and_then(|it| it.misfit(&last.text)) else {
                return Next::Answer(&last.text);
            };
            if misfits >= PARSE_TRIES {
                let cause = format!("the model failed: {}", never_fitted(&reason));
                return Next::Fail(ChatFailure::Model(cause));
            }
        }
        // Calls whose results the model would never see are not run.
        _ if steps.len() >= max_steps => {
            let cause = "the model was still calling tools after";
            let cause = format!("{cause} {max_steps} steps (`max_steps`)");
            return Next::Fail(ChatFailure::Model(cause));
        }
        _ => {}
    }
    if let Some(budget) = options.token_budget
        && progress.tokens >= budget
    {
        let reason = format!("The request needs more than its budget of {budget} tokens.");
        return Next::Fail(ChatFailure::Rejected(reason));
    }
    match last {
        Some(last) if last.has_open_calls() => Next::RunCalls(last),
        // Only a model that may not call can be held to a schema.
        _ => Next::AskModel {
            forbids_calls: steps.len() + 1 >= max_steps || misfits > 0,
        },
    }
}

/// Whether a call may run, or has begun before and must not begin again.
pub(super) fn may_run(call: &RecordedCall, tool: Option<&Tool>) -> bool {
    match call.start {
        None => true,
        Some(Start::Once) => false,
        Some(Start::Resumable) => tool.is_some_and(|tool| tool.is_resumable),
    }
}

/// A question that has gone out counts, even if new code would not have asked it.
pub(super) fn needs_approval(call: &RecordedCall, tool: &Tool) -> bool {
    call.was_asked || (tool.needs_confirmation && call.start.is_none())
}

/// What to change about a prompt that the model has refused.
pub(super) enum Remedy {
    /// Keep at most this many bytes of the earlier turns.
    Shorten(usize),
    Concede(Concessions),
}

/// Each remedy makes the prompt smaller, so that they come to an end.
pub(super) fn remedy(
    error: &ModelError,
    prompt: &Prompt,
    history: &History,
    mut concessions: Concessions,
) -> Option<Remedy> {
    match error.kind() {
        ModelErrorKind::PromptTooLong => {
            let earlier = history.earlier_bytes(concessions.result_bytes);
            let longest = longest_result(prompt).min(concessions.result_bytes);
            // A result that outweighs all earlier turns is the likelier cause.
            if longest > earlier.max(SHORTEST_RESULT) {
                concessions.result_bytes = SHORTEST_RESULT.max(longest / 2);
            } else if history.earlier.is_empty() {
                return None;
            } else {
                return Some(Remedy::Shorten(earlier / 2));
            }
        }
        ModelErrorKind::FileRefused => {
            let has_files = prompt.messages.iter().any(|it| !it.files().is_empty());
            if !has_files {
                return None;
            }
            let tries_earlier =
                concessions.files == FilesLeftOut::None && history.has_earlier_files();
            concessions.files = if tries_earlier {
                FilesLeftOut::Earlier
            } else {
                FilesLeftOut::All
            };
        }
        // What made a turn fail, such as text that a filter stops, would make each later one fail.
        _ if history.has_failed_turn() && !error.is_outage() && !concessions.failed_turns => {
            concessions.failed_turns = true;
        }
        _ => return None,
    }
    Some(Remedy::Concede(concessions))
}

fn longest_result(prompt: &Prompt) -> usize {
    let mut longest = 0;
    for message in &prompt.messages {
        if let PromptMessage::Tool { output, .. } = message {
            longest = longest.max(output.len());
        }
    }
    longest
}
