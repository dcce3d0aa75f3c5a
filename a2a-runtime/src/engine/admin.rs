//! What the program itself may do to any task, whoever owns it.

use super::Engine;
use crate::log::entry::TaskLog;
use crate::log::record::Record;
use crate::store::{Scope, Signal, StoreError, TaskId};

impl Engine {
    /// Whose a task is, if this agent has it.
    pub(crate) async fn owner_of(&self, id: TaskId) -> Result<Option<Scope>, StoreError> {
        let queries = self.tasks.store.queries();
        queries.scope_of(&self.catalog.id, id).await
    }

    pub(crate) async fn read_any(
        &self,
        scope: &Scope,
        id: TaskId,
    ) -> Result<Option<TaskLog>, StoreError> {
        self.tasks.store.read(scope, id, 0).await
    }

    /// Returns the task's log, or `None` if it had ended already.
    pub(crate) async fn cancel_any(
        &self,
        scope: &Scope,
        id: TaskId,
    ) -> Result<Option<TaskLog>, StoreError> {
        let Some(handle) = self.tasks.open(scope, id).await? else {
            return Ok(None);
        };
        let canceled = handle.cancel().await?;
        Ok(canceled.map(|entries| TaskLog {
            info: handle.info.clone(),
            entries,
        }))
    }

    /// Returns false if the task has ended without having had this signal.
    pub(crate) async fn signal(
        &self,
        scope: &Scope,
        id: TaskId,
        signal: &Signal,
    ) -> Result<bool, StoreError> {
        if self
            .tasks
            .store
            .wakeups()
            .put_signal(scope, id, signal, self.config.limits.inbox_bytes)
            .await?
        {
            if let Some(handle) = self.tasks.get(id) {
                handle.nudge();
            }
            self.tasks.scheduled.notify_one();
            return Ok(true);
        }
        // A signal often ends its task, and its resend must be as harmless then as before.
        if signal.id.is_none() {
            return Ok(false);
        }
        let log = self.read_any(scope, id).await?;
        let mut entries = log.iter().flat_map(|log| &log.entries);
        Ok(entries.any(|entry| match &entry.record {
            Record::Signal(earlier) => earlier.name == signal.name && earlier.id == signal.id,
            _ => false,
        }))
    }
}
