//! What the log says of earlier exchanges with remote agents.

use std::collections::HashMap;
use std::sync::Arc;

use crate::error::Error;
use crate::handler::tape::FirstMessages;
use crate::handler::turn::Turn;
use crate::log::entry::{LogEntry, state_of};
use crate::log::path::{ActionKind, Path, Segment};
use crate::log::record::{Record, Stage};
use crate::log::remote::{CallProgress, RemoteCall};
use crate::protocol::answer::ConversationIds;
use crate::protocol::task::TaskState;

/// Where this conversation stands with a remote: its context, and the task that a call may answer.
pub(super) async fn recall(turn: &Turn, remote: &str) -> Result<ConversationIds, Error> {
    let mut found: Option<ConversationIds> = None;
    let walk = turn.tape().walk_back(FirstMessages::MayBeOmitted, |log| {
        let mut latest_first = log.entries.iter().rev();
        found = latest_first.find_map(|entry| conversation_after(&entry.record, remote));
        // A caller who cancels has dropped the question that was passed on to it.
        if let Some(ids) = &mut found
            && state_of(&log.entries) == TaskState::Canceled
        {
            ids.task_id = None;
        }
        // Some agents take any message in a context for the answer to the question that is open there.
        if let Some(ids) = &mut found
            && ids.task_id.is_none()
            && has_relayed_question(&log.entries, remote, ids)
        {
            ids.context_id = None;
        }
        found.is_none()
    });
    walk.await?;
    Ok(found.unwrap_or_default())
}

/// Whether a question from this remote context went to our caller, and is still unanswered.
fn has_relayed_question(entries: &[Arc<LogEntry>], remote: &str, ids: &ConversationIds) -> bool {
    orphans(entries).into_iter().any(|call| {
        let is_there = call.name == remote && call.context_id == ids.context_id;
        is_there && call.relays && matches!(call.progress, CallProgress::Asked(_))
    })
}

fn conversation_after(record: &Record, remote: &str) -> Option<ConversationIds> {
    match record {
        Record::Remote {
            name,
            context_id,
            task_id,
        } if name == remote => Some(ConversationIds {
            context_id: context_id.clone(),
            task_id: task_id.clone(),
        }),
        Record::RemoteCall(call) if call.name == remote => match call.progress {
            // A question that went to our caller is for nobody else to answer.
            CallProgress::Asked(_) if !call.relays => Some(ConversationIds {
                context_id: call.context_id.clone(),
                task_id: call.task_id.clone(),
            }),
            CallProgress::Joined | CallProgress::Asked(_) | CallProgress::Ended(_) => {
                let context_id = Some(call.context_id.clone()?);
                Some(ConversationIds {
                    context_id,
                    task_id: None,
                })
            }
            _ => None,
        },
        _ => None,
    }
}

/// Whether this remote has a task of ours that has neither ended nor asked.
#[cfg(feature = "llm")]
pub(super) fn is_joined(entries: &[Arc<LogEntry>], remote: &str) -> bool {
    let mut open = orphans(entries).into_iter();
    open.any(|call| call.name == remote && call.progress == CallProgress::Joined)
}

pub(super) fn is_in_retry(path: &Path) -> bool {
    let mut segments = path.segments().iter();
    segments.any(|segment| segment.kind == ActionKind::Retry)
}

/// The latest start of a call that an earlier try of a `retry` made at or below this place, if the
/// remote never settled it.
pub(super) fn unsettled_in_earlier_try(
    entries: &[Arc<LogEntry>],
    place: &[Segment],
) -> Option<Arc<LogEntry>> {
    let is_try = |index: usize| index > 0 && place[index - 1].kind == ActionKind::Retry;
    let is_first_try = (0..place.len()).all(|index| !is_try(index) || place[index].occurrence == 1);
    if is_first_try {
        return None;
    }
    let is_at_place = |path: &[Segment]| {
        let mut pairs = place.iter().zip(path).enumerate();
        path.len() >= place.len() && pairs.all(|(index, (own, its))| is_try(index) || own == its)
    };
    for entry in entries.iter().rev() {
        let Record::RemoteCall(call) = &entry.record else {
            continue;
        };
        // Our own side can reject a call that is under way, as when `credential` does.
        let leaves_it_open = matches!(
            call.progress,
            CallProgress::Failed(_) | CallProgress::Rejected(_)
        );
        if is_at_place(entry.path.segments()) && !leaves_it_open {
            return (call.stage() == Stage::Start).then(|| entry.clone());
        }
    }
    None
}

/// The latest record of each remote task that a task which has ended leaves with nobody to wait
/// for it or to answer it.
pub(super) fn orphans(entries: &[Arc<LogEntry>]) -> Vec<&RemoteCall> {
    let mut latest = HashMap::new();
    for entry in entries {
        if let Record::RemoteCall(call) = &entry.record
            && let Some(task_id) = &call.task_id
        {
            latest.insert((&call.name, task_id), &**call);
        }
    }
    let is_orphan = |call: &&RemoteCall| match call.progress {
        CallProgress::Ended(_) => false,
        // A later task of the conversation may answer a plain call's question.
        CallProgress::Asked(_) | CallProgress::Sending(_) if !call.relays => {
            state_of(entries) == TaskState::Canceled
        }
        _ => true,
    };
    latest.into_values().filter(is_orphan).collect()
}
