//! Deleting all that a caller has.

use std::time::{Duration, Instant};

use futures_util::future::try_join_all;
use tokio::time::sleep;

use super::Engine;
use super::retention::BETWEEN_BATCHES;
use crate::handler::caller::Caller;
use crate::log::record::Status;
use crate::protocol::task::TaskState;
use crate::protocol::timestamp::Timestamp;
use crate::store::{Scope, StoreError, TaskId};
use crate::task::open_tasks::AT_ONCE;

const START: Timestamp = Timestamp(i64::MIN);
/// How long to wait for another program that reads the store, such as a backup.
const PURGE_PATIENCE: Duration = Duration::from_secs(60);
const BETWEEN_PURGES: Duration = Duration::from_millis(250);

impl Engine {
    /// Returns how many tasks it has deleted.
    pub(crate) async fn erase(&self, caller: &Caller) -> Result<u64, StoreError> {
        let scope = self.scope(caller);
        // A task that runs here need not be in the store yet.
        let mut open = self.tasks.all();
        open.retain(|handle| handle.info.scope == scope);
        let open = open.into_iter().map(|handle| handle.info.id);
        self.cancel_all(&scope, open.collect()).await?;

        let mut deleted = 0;
        let mut from = START;
        loop {
            let batch = self.tasks.store.queries().erase(&scope, from).await?;
            deleted += batch.deleted;
            // Their new status puts these at the end, where a later batch finds them.
            self.cancel_all(&scope, batch.unfinished).await?;
            from = match batch.next {
                Some(next) => next,
                None if from == START => break,
                // A task may have been committed late, behind the batches.
                None => START,
            };
            sleep(BETWEEN_BATCHES).await;
        }
        self.purge().await?;
        Ok(deleted)
    }

    async fn cancel_all(&self, scope: &Scope, tasks: Vec<TaskId>) -> Result<(), StoreError> {
        for batch in tasks.chunks(AT_ONCE) {
            try_join_all(
                batch
                    .iter()
                    .map(|id| self.cancel_even_if_damaged(scope, *id)),
            )
            .await?;
        }
        Ok(())
    }

    /// A cancel needs the log, to reach the tasks that this one has delegated. A damaged task is
    /// ended without it.
    async fn cancel_even_if_damaged(&self, scope: &Scope, id: TaskId) -> Result<(), StoreError> {
        if let Ok(Some(handle)) = self.tasks.open(scope, id).await
            && let Ok(Some(_)) = handle.cancel().await
        {
            return Ok(());
        }
        let canceled = Status::new(TaskState::Canceled, Vec::new());
        self.tasks.end_unread(scope, id, None, canceled).await
    }

    async fn purge(&self) -> Result<(), StoreError> {
        let started = Instant::now();
        while !self.tasks.store.queries().purge().await? {
            if started.elapsed() > PURGE_PATIENCE {
                let cause = "the tasks are deleted, but another program that reads the store \
                             keeps a copy of them in its files; erase again when it has ended";
                return Err(StoreError::Failed(cause.into()));
            }
            sleep(BETWEEN_PURGES).await;
        }
        Ok(())
    }
}
