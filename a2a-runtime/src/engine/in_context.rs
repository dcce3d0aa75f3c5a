//! The setting `answer_in_context`: finding the task for a message that names only a context.

use super::query::PAGE_BYTES;
use super::send::Address;
use super::{Engine, Outcome, route};
use crate::handler::caller::Caller;
use crate::log::entry::{TaskLog, state_of};
use crate::log::record::Received;
use crate::protocol::timestamp::id_text;
use crate::store::ListQuery;
use crate::sync::lock;

/// A resend is looked for in this many of the context's latest tasks. Searching all of them would
/// make each message of a long chat slower than the last.
const SEARCHED_TASKS: usize = 20;

impl Engine {
    /// The task that has this message already, or else the context's latest if it waits for it.
    /// `None` if the message is a task's first.
    pub(super) async fn task_in_context(
        &self,
        caller: &Caller,
        address: &Address,
        received: &Received,
    ) -> Outcome<Option<String>> {
        let Some(context_id) = address.context_id.as_deref() else {
            return Ok(None);
        };
        self.check_context(caller, "message.contextId", context_id)?;
        let query = ListQuery {
            scope: self.scope(caller),
            context_id: Some(context_id.into()),
            state: None,
            since: None,
            before: None,
            limit: SEARCHED_TASKS,
            history: usize::MAX,
            with_output: false,
            max_bytes: PAGE_BYTES,
        };
        let listed = self.tasks.store.queries().list(&query).await;
        let tasks = listed.map_err(|error| self.unavailable(&error))?.logs;

        if let Some(key) = received.resend_key {
            // A task that runs ahead of its first commit is not in the store yet.
            if lock(&self.resends).find(key, self.tasks.now()).is_some() {
                return Ok(None);
            }
            if let Some(task) = tasks.iter().find(|task| has_message(task, key)) {
                return Ok(Some(id_text(task.info.id)));
            }
        }
        let answered = tasks.first().filter(|latest| waits_for(latest, received));
        Ok(answered.map(|task| id_text(task.info.id)))
    }
}

fn has_message(task: &TaskLog, key: u128) -> bool {
    let mut entries = task.entries.iter();
    entries.any(|entry| entry.record.resend_key() == Some(key))
}

/// A message that names another skill is a new request, not an answer.
fn waits_for(task: &TaskLog, received: &Received) -> bool {
    let is_for_its_skill = route::named_skill(received).is_none_or(|id| *id == *task.info.skill);
    is_for_its_skill && state_of(&task.entries).is_waiting()
}
