//! Taking up a task that nobody runs, because it is due or because its process has died.

use std::sync::Arc;

use super::admission::Purpose;
use super::answer::{has_unknown_entry, prepare_later_call};
use super::decline::pass_on_if_abandoned;
use super::turn::ReadyHandler;
use super::{CallContext, Engine, route};
use crate::agent::catalog::Handler;
use crate::agent::skill::Call;
use crate::handler::caller::Caller;
use crate::log::entry::{
    Activity, LogEntry, TaskInfo, activity_of, last_release, permitted_messages,
};
use crate::log::record::{Record, Release, Stage, Status};
use crate::protocol::error::ProtocolError;
use crate::protocol::message::Message;
use crate::protocol::part::Part;
use crate::store::StoreError;
use crate::task::handle::TaskHandle;
use crate::trace::TraceContext;

/// How often a flow is resumed after a crash without getting further. A task that crashes its
/// process must not do so for ever.
const RESUMPTIONS: usize = 5;

/// What this replica does with the task.
enum Plan<'a> {
    Run(&'a Handler, Call, CallContext),
    /// Another replica took in an answer, which this one's code does not permit.
    RefuseAnswer(ProtocolError),
    /// Other code might run it.
    Decline(String),
    Fail(String),
}

impl Engine {
    /// The skill that runs a task, or why this replica cannot.
    pub(super) fn skill_for(
        &self,
        task: &TaskInfo,
        entries: &[Arc<LogEntry>],
    ) -> Result<&Handler, String> {
        if has_unknown_entry(entries) {
            return Err("its log was written by a newer runtime".into());
        }
        let skill = self.catalog.skill(&task.skill);
        skill.ok_or_else(|| "it belongs to a skill that the agent no longer has".into())
    }

    /// `entries` is the log as it was found. A task that cannot be resumed fails with `shown`.
    /// Returns false if there was no room to run it, and it is left due.
    pub(super) async fn take_up(
        self: &Arc<Self>,
        handle: &Arc<TaskHandle>,
        entries: &[Arc<LogEntry>],
        shown: &str,
    ) -> Result<bool, StoreError> {
        let length = entries.len();
        let mut had_room = true;
        match self.plan(&handle.info, entries, shown) {
            Plan::Run(skill, call, context) => {
                let news = handle.news(true).await?;
                if let Ok(slot) = self.admit(Purpose::Resumption, context.caller.id()) {
                    if let Some(run) = handle.resume(length, news, self.turn_options(skill)) {
                        self.spawn_turn(run, ReadyHandler { skill, call, slot }, &context, false);
                    }
                } else {
                    had_room = false;
                    pass_on_if_abandoned(handle, entries);
                }
            }
            Plan::RefuseAnswer(error) => {
                if let Some(question) = entries.iter().rfind(|entry| entry.record.settles()) {
                    handle.ask_again(length, question, asked_again(question, &error));
                }
            }
            Plan::Decline(reason) => self.decline_task(handle, entries, &reason).await?,
            Plan::Fail(reason) => handle.end(length, Status::failed(reason)),
        }
        match handle.flush().await {
            // Another replica was quicker.
            Ok(()) | Err(StoreError::Conflict) => Ok(had_room),
            Err(error) => Err(error),
        }
    }

    fn plan(&self, task: &TaskInfo, entries: &[Arc<LogEntry>], shown: &str) -> Plan<'_> {
        let skill = match self.skill_for(task, entries) {
            Ok(skill) => skill,
            Err(reason) => return Plan::Decline(format!("The task cannot go on: {reason}.")),
        };
        let release = last_release(entries);
        let has_crashed =
            activity_of(entries) == Activity::Running || release == Some(Release::Crashed);
        let was_interrupted =
            has_crashed || matches!(release, Some(Release::Stopped | Release::Declined));
        if was_interrupted && !skill.declared.is_flow {
            return Plan::Fail(shown.into());
        }
        if has_crashed && fruitless_resumptions(entries) >= RESUMPTIONS {
            let reason =
                format!("The task was given up after {RESUMPTIONS} attempts to resume it.");
            return Plan::Fail(reason);
        }

        let Some((number, latest)) = permitted_messages(entries).next_back() else {
            return Plan::Fail(shown.into());
        };
        let context = CallContext {
            caller: Caller::restored(task.scope.owner.clone(), &latest.scopes),
            trace: TraceContext::new(latest.traceparent.clone(), latest.tracestate.clone()),
            ..CallContext::default()
        };
        let is_unchecked = number > 0 && is_unused(&entries[number..]);
        if is_unchecked
            && let Err(error) = route::permit(skill, &context.caller, &latest.message, true)
        {
            return Plan::RefuseAnswer(error);
        }
        match prepare_later_call(skill, entries, None) {
            Ok(call) => Plan::Run(skill, call, context),
            Err(error) if is_unchecked && !skill.declared.is_flow => Plan::RefuseAnswer(error),
            Err(error) => Plan::Decline(format!(
                "The agent's code no longer takes this task's input: {}.",
                error.message
            )),
        }
    }
}

/// Whether nothing has acted on the answer that these entries begin with, because each replica
/// that had it has passed it on. Its permission is then for the code that runs it to judge.
fn is_unused(from_answer: &[Arc<LogEntry>]) -> bool {
    let mut is_running = true;
    for entry in &from_answer[1..] {
        match entry.record {
            Record::Released {
                reason: Release::Unstarted | Release::Declined,
            } => is_running = false,
            Record::Resumed {} if !is_running => is_running = true,
            Record::Signal(_) | Record::Woke { .. } => {}
            _ => return false,
        }
    }
    !is_running
}

/// How often the task has been resumed after a crash since it last got further. A wake-up, a
/// clean shutdown and a replica that declined do not count.
fn fruitless_resumptions(entries: &[Arc<LogEntry>]) -> usize {
    let mut count = 0;
    let mut has_crashed = false;
    for entry in entries {
        match &entry.record {
            Record::Resumed {} if has_crashed => count += 1,
            Record::Message(_) => count = 0,
            record if record.stage() == Some(Stage::Result) => count = 0,
            _ => {}
        }
        if let Some(activity) = entry.activity() {
            has_crashed = activity == Activity::Running || entry.record.follows_crash();
        }
    }
    count
}

fn asked_again(question: &LogEntry, refusal: &ProtocolError) -> Status {
    let mut status = question.record.status().cloned().unwrap_or_default();
    let mut parts = status.parts().to_vec();
    // A question that was repeated before already begins with such a reason.
    if status.refuses && !parts.is_empty() {
        parts.remove(0);
    }
    parts.insert(
        0,
        Part::text(format!("That answer was not taken: {}.", refusal.message)),
    );
    let fresh = Message::from_agent(parts);
    let earlier = status.message.take().unwrap_or_default();
    status.message = Some(Box::new(Message {
        metadata: earlier.metadata,
        extensions: earlier.extensions,
        ..fresh
    }));
    status.refuses = true;
    status
}
