//! Following what other replicas write, and failing the tasks that all of them have declined.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use tokio::sync::broadcast::{self, error::RecvError};
use tokio::time::sleep;

use super::Engine;
use super::launch::while_serving;
use crate::log::entry::{Activity, activity_of};
use crate::protocol::timestamp::Timestamp;
use crate::report::report;
use crate::store::{Scope, SharedStore, StoreError, TaskId};

const POLL_EVERY: Duration = Duration::from_secs(1);
const IDS_IN_A_QUERY: usize = 2000;

pub(super) async fn join(
    engine: &Arc<Engine>,
    replicas: &dyn SharedStore,
) -> Result<(), StoreError> {
    replicas.join(&engine.catalog.id).await?;
    tokio::spawn(keep_following(Arc::downgrade(engine), replicas.changes()));
    tokio::spawn(keep_polling(Arc::downgrade(engine)));
    Ok(())
}

/// A notification only wakes a reader. The log is the truth.
async fn keep_following(engine: Weak<Engine>, mut changes: broadcast::Receiver<TaskId>) {
    loop {
        let id = match changes.recv().await {
            Ok(id) => id,
            Err(RecvError::Lagged(_)) => continue,
            Err(RecvError::Closed) => return,
        };
        let Some(engine) = engine.upgrade() else {
            return;
        };
        if let Some(handle) = engine.tasks.get(id) {
            tokio::spawn(async move { handle.catch_up().await });
        }
    }
}

async fn keep_polling(engine: Weak<Engine>) {
    let mut declined_since = HashMap::new();
    loop {
        sleep(POLL_EVERY).await;
        let Some(engine) = while_serving(&engine) else {
            return;
        };
        let Some(replicas) = engine.tasks.store.replicas() else {
            return;
        };
        let caught_up = engine.catch_up_missed(replicas).await;
        let judged = engine.fail_unwanted(replicas, &mut declined_since).await;
        if let Err(error) = caught_up.and(judged) {
            // Replicas cannot take a task while the store is down, so the grace begins anew.
            declined_since.clear();
            engine.report_store_fault(&error);
        }
    }
}

impl Engine {
    /// Catches up the open tasks whose notification was lost.
    async fn catch_up_missed(&self, replicas: &dyn SharedStore) -> Result<(), StoreError> {
        let ids: Vec<_> = self
            .tasks
            .all()
            .iter()
            .map(|handle| handle.info.id)
            .collect();
        for ids in ids.chunks(IDS_IN_A_QUERY) {
            for (id, length) in replicas.lengths(ids).await? {
                if let Some(handle) = self.tasks.get(id)
                    && (handle.read(<[_]>::len) as u64) < length
                {
                    match handle.catch_up().await {
                        // One task that cannot be read must not hold up the others.
                        Err(error @ StoreError::Damaged(_)) => self.report_store_fault(&error),
                        outcome => drop(outcome?),
                    }
                }
            }
        }
        Ok(())
    }

    /// Fails the tasks that every live replica has declined throughout the grace.
    async fn fail_unwanted(
        &self,
        replicas: &dyn SharedStore,
        declined_since: &mut HashMap<TaskId, Instant>,
    ) -> Result<(), StoreError> {
        let listed = self.tasks.now();
        let declined = replicas.declined_by_all(&self.catalog.id).await?;
        let earlier = std::mem::take(declined_since);
        for (scope, id, reason) in declined {
            let since = earlier.get(&id).copied().unwrap_or_else(Instant::now);
            declined_since.insert(id, since);
            if since.elapsed() >= self.config.limits.deploy_grace {
                self.fail_if_untouched(&scope, id, listed, &reason).await?;
            }
        }
        Ok(())
    }

    /// A replica that has started since the task was `listed` may have taken it.
    async fn fail_if_untouched(
        &self,
        scope: &Scope,
        id: TaskId,
        listed: Timestamp,
        reason: &str,
    ) -> Result<(), StoreError> {
        let handle = match self.tasks.open(scope, id).await {
            Ok(Some(handle)) => handle,
            Ok(None) => return Ok(()),
            Err(StoreError::Damaged(cause)) => {
                report(&scope.agent, Some(id), "cannot read a task", &cause);
                return self.tasks.fail_unread(scope, id, None, reason).await;
            }
            Err(error) => return Err(error),
        };
        let entries = handle.snapshot().entries;
        let is_untouched = entries.last().is_some_and(|last| last.at < listed);
        if is_untouched && activity_of(&entries) != Activity::Running {
            self.fail_declined(&handle, entries.len(), reason);
        }
        Ok(())
    }
}
