//! A task that this replica's code cannot run. In a rolling deploy another replica's may.

use std::sync::Arc;

use super::Engine;
use crate::log::entry::{Activity, LogEntry, activity_of};
use crate::log::record::Status;
use crate::report::report;
use crate::store::StoreError;
use crate::task::handle::TaskHandle;
use crate::task::run::Run;
use crate::task::state::Mismatch;

/// Makes a task whose process has died due, so that it is woken and no longer recovered.
pub(super) fn pass_on_if_abandoned(handle: &Arc<TaskHandle>, entries: &[Arc<LogEntry>]) {
    if activity_of(entries) == Activity::Running {
        handle.pass_on(entries.len());
    }
}

impl Engine {
    /// Ends a turn whose handler did not match the log.
    pub(super) async fn give_up_turn(&self, run: &Run, mismatch: Mismatch) {
        let difference = &mismatch.difference;
        let reason = format!("The agent's code no longer matches this task's log: {difference}.");
        if !self.tasks.is_shared {
            return run.fail(reason, mismatch.cause);
        }
        // If the store fails, we take the task up again and decline it then.
        let _ = self
            .leave_to_others(&run.handle, &reason, mismatch.cause.as_deref())
            .await;
        run.release();
    }

    /// Declines a task that nobody runs.
    pub(super) async fn decline_task(
        &self,
        handle: &Arc<TaskHandle>,
        entries: &[Arc<LogEntry>],
        reason: &str,
    ) -> Result<(), StoreError> {
        if !self.tasks.is_shared {
            self.fail_declined(handle, entries.len(), reason);
            return Ok(());
        }
        self.leave_to_others(handle, reason, None).await?;
        pass_on_if_abandoned(handle, entries);
        Ok(())
    }

    async fn leave_to_others(
        &self,
        handle: &TaskHandle,
        reason: &str,
        cause: Option<&str>,
    ) -> Result<(), StoreError> {
        let task = &handle.info;
        tracing::warn!(task = %task.id, reason, cause, "left a task to the other replicas");
        match self.tasks.store.replicas() {
            Some(replicas) => replicas.decline(&task.scope, task.id, reason).await,
            None => Ok(()),
        }
    }

    /// Fails a task that no replica can run.
    pub(super) fn fail_declined(&self, handle: &Arc<TaskHandle>, length: usize, reason: &str) {
        report(
            &self.catalog.id,
            Some(handle.info.id),
            "a task failed",
            reason,
        );
        handle.end(length, Status::failed(reason));
    }
}
