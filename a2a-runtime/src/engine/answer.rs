//! Taking in the answer to a task that waits for its caller.

use std::sync::Arc;

use super::admission::{Purpose, no_memory};
use super::send::{Address, Placed, Placement};
use super::turn::ReadyHandler;
use super::{CallContext, Engine, Outcome, route};
use crate::agent::catalog::Handler;
use crate::agent::skill::Call;
use crate::log::entry::{LogEntry, permitted_messages};
use crate::protocol::error::{ErrorKind, ProtocolError};
use crate::protocol::message::Message;
use crate::protocol::task::TaskState;
use crate::task::handle::{Incoming, Snapshot, TaskHandle};
use crate::task::waits::Waits;

impl Engine {
    pub(super) async fn answer(
        self: &Arc<Self>,
        context: &CallContext,
        id: &str,
        address: &Address,
        mut answer: Incoming,
    ) -> Outcome<Placed> {
        loop {
            let handle = self.open_in_turn(&context.caller, id).await?;
            let given_context = address.context_id.as_deref();
            if given_context.is_some_and(|given| given != &*handle.info.context_id) {
                let fault = "is not the context of that task";
                return Err(ProtocolError::field("message.contextId", fault));
            }
            let snapshot = self.snapshot_with_waits(&handle).await?;
            let entries = &snapshot.entries;

            // Before the state, so that a resent "yes" never answers the next question.
            let key = answer.received.resend_key;
            if key.is_some()
                && let Some(entry) = entries.iter().position(|it| it.record.resend_key() == key)
            {
                let how = Placement::Resend;
                return Ok(Placed { handle, entry, how });
            }
            check_waiting(id, snapshot.state)?;
            // An answer that is left to another replica needs no admission, which would check this.
            self.check_serving()?;
            let weight = answer.received.weight();
            self.check_answer_bytes(entries, weight)?;
            handle.reserve_memory(weight).map_err(no_memory)?;

            let handler = self.handler_for_answer(context, &handle, entries, &answer)?;
            let options = handler.as_ref().map(|it| self.turn_options(it.skill));
            match handle.answer(entries.len(), answer, options) {
                Ok(run) => {
                    if let Some((run, handler)) = run.zip(handler) {
                        self.spawn_turn(run, handler, context, false);
                    }
                    return Ok(Placed {
                        handle,
                        entry: entries.len(),
                        how: Placement::Appended,
                    });
                }
                Err(returned) => answer = returned,
            }
        }
    }

    /// An answer that does not fit its question is kept too, so wrong ones could pile up for ever.
    fn check_answer_bytes(&self, entries: &[Arc<LogEntry>], weight: usize) -> Outcome<()> {
        let limit = self.config.limits.answer_bytes;
        let messages = entries.iter().filter_map(|entry| entry.record.received());
        let earlier: usize = messages.skip(1).map(|answer| answer.weight()).sum();
        if earlier + weight <= limit {
            return Ok(());
        }
        Err(ErrorKind::TooLarge.with_message(format!(
            "with this one, the task's answers would be over the limit of {limit} bytes \
             (`answer_bytes`)"
        )))
    }

    /// Timers and signals that came before an answer have to stand before it in the log, also when
    /// no wake-up has recorded them yet. One of them may be the question's own deadline.
    async fn snapshot_with_waits(&self, handle: &Arc<TaskHandle>) -> Outcome<Snapshot> {
        let snapshot = handle.snapshot();
        let waits = Waits::of(&snapshot.entries);
        if waits.is_empty() || !snapshot.state.is_waiting() || has_unknown_entry(&snapshot.entries)
        {
            return Ok(snapshot);
        }
        let news = handle.news(waits.awaits_signal()).await;
        let news = news.map_err(|error| self.unavailable(&error))?;
        handle.catch_up_waits(snapshot.entries.len(), news);
        Ok(handle.snapshot())
    }

    /// `None` if this replica cannot run the task, and leaves the answer to another.
    fn handler_for_answer<'a>(
        self: &'a Arc<Self>,
        context: &CallContext,
        handle: &TaskHandle,
        entries: &[Arc<LogEntry>],
        answer: &Incoming,
    ) -> Outcome<Option<ReadyHandler<'a>>> {
        let skill = match self.skill_for(&handle.info, entries) {
            Ok(skill) => skill,
            Err(_) if self.tasks.is_shared => return Ok(None),
            Err(reason) => {
                let message = format!("task {} cannot go on here: {reason}", handle.info.id);
                return Err(ErrorKind::UnsupportedOperation.with_message(message));
            }
        };
        let message = &answer.received.message;
        route::permit(skill, &context.caller, message, true)?;
        let call = match prepare_later_call(skill, entries, Some(message)) {
            Ok(call) => call,
            // A flow takes only its first message, so it is our code that does not fit.
            Err(_) if skill.declared.is_flow && self.tasks.is_shared => return Ok(None),
            Err(error) => return Err(error),
        };
        let slot = self.admit(Purpose::Answer, context.caller.id())?;
        Ok(Some(ReadyHandler { skill, call, slot }))
    }
}

fn check_waiting(id: &str, state: TaskState) -> Outcome<()> {
    if state.is_waiting() {
        return Ok(());
    }
    let message = if state.is_finished() {
        format!("task {id} is {state}; send the message with only its contextId")
    } else {
        format!("task {id} is still working, and takes no message now")
    };
    Err(ErrorKind::UnsupportedOperation.with_message(message))
}

pub(super) fn has_unknown_entry(entries: &[Arc<LogEntry>]) -> bool {
    entries.iter().any(|entry| entry.is_unknown())
}

/// Decodes the arguments for a later turn of a task, which `newest` begins if it is not in the log.
pub(super) fn prepare_later_call(
    skill: &Handler,
    entries: &[Arc<LogEntry>],
    newest: Option<&Message>,
) -> Outcome<Call> {
    let logged = permitted_messages(entries).map(|(_, received)| &received.message);
    let mut messages = logged.chain(newest);
    // `run` gets the newest message. A skill keeps its first arguments, and a flow nothing else.
    let declared = &skill.declared;
    let takes_newest = declared.is_default && !declared.is_flow;
    let source = if takes_newest {
        messages.next_back()
    } else {
        messages.next()
    };
    let source = source.ok_or_else(|| ProtocolError::field("message", "is missing"))?;

    let mut arguments = skill.signature.bind(source)?;
    if !takes_newest && !declared.is_flow {
        for later in messages {
            arguments.amend(later);
        }
    }
    (skill.prepare)(&mut arguments)
}
