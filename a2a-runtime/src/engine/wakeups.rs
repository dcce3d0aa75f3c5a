//! Waking the tasks whose time or signal has come, and those that another process has released.

use std::sync::{Arc, Weak};
use std::time::Duration;

use futures_util::{StreamExt, stream};
use tokio::time::{sleep, timeout};

use super::launch::while_serving;
use super::recent_owners::RecentOwners;
use super::{Engine, STOPPED};
use crate::log::entry::{Activity, activity_of};
use crate::protocol::timestamp::Timestamp;
use crate::report::report;
use crate::store::{Scope, StoreError, TaskId};
use crate::task::open_tasks::AT_ONCE;

/// Other replicas do not tell us of the times that they record.
const LONGEST_PAUSE: Duration = Duration::from_millis(500);
/// Every suspension asks for another look, and under load one look serves many.
const SHORTEST_PAUSE: Duration = Duration::from_millis(2);
/// After a look that could not wake all that it found.
const BACKOFF: Duration = Duration::from_millis(100);
const UNREADABLE: &str = "The task could not be woken, because its stored record is damaged.";
const NO_ROOM: &str = "The task could not be woken, because the store is full (`memory_bytes`).";

/// What one look for due tasks has found.
pub(super) enum WakeUps {
    /// More may be due that can be woken now.
    More,
    /// Some may be due and could not be woken yet.
    Held,
    /// None is due before this time, if ever.
    NoneUntil(Option<Timestamp>),
}

pub(super) async fn keep_waking(engine: Weak<Engine>) {
    let mut owners = RecentOwners::default();
    while let Some(engine) = while_serving(&engine) {
        let tasks = engine.tasks.clone();
        let found = engine.wake_due_tasks(&mut owners).await;
        let found = found.unwrap_or_else(|error| {
            engine.report_store_fault(&error);
            WakeUps::Held
        });
        drop(engine);
        match found {
            WakeUps::More => tokio::task::yield_now().await,
            WakeUps::Held => sleep(BACKOFF).await,
            WakeUps::NoneUntil(next) => {
                let pause = next.map_or(LONGEST_PAUSE, |next| next.since(tasks.now()));
                let _ = timeout(pause.min(LONGEST_PAUSE), tasks.scheduled.notified()).await;
                sleep(SHORTEST_PAUSE).await;
            }
        }
    }
}

impl Engine {
    /// Wakes one batch. It is small, so that callers' requests get the store between batches.
    pub(super) async fn wake_due_tasks(
        self: &Arc<Self>,
        owners: &mut RecentOwners,
    ) -> Result<WakeUps, StoreError> {
        let look = owners.next_look(|owner| self.room_for_resumptions(owner));
        if look.limit == 0 {
            return Ok(WakeUps::Held);
        }
        let due = self
            .tasks
            .store
            .wakeups()
            .due(
                &self.catalog.id,
                self.tasks.now(),
                look.limit,
                &look.skipped,
            )
            .await?;
        owners.note(&look, &due.tasks);
        if due.tasks.is_empty() && look.skipped.is_empty() {
            return Ok(WakeUps::NoneUntil(due.next));
        }
        let wakes = stream::iter(due.tasks).map(|(scope, id)| self.wake(scope, id));
        // One task that fails must not leave the others, which we have claimed, asleep.
        let outcomes: Vec<_> = wakes.buffer_unordered(AT_ONCE).collect().await;
        let mut found = if look.makes_way {
            WakeUps::More
        } else {
            WakeUps::Held
        };
        for has_woken in outcomes {
            if has_woken? {
                found = WakeUps::More;
            }
        }
        Ok(found)
    }

    /// Returns whether the task was dealt with.
    async fn wake(self: &Arc<Self>, scope: Scope, id: TaskId) -> Result<bool, StoreError> {
        let shown = match self.try_wake(&scope, id).await {
            Err(StoreError::Damaged(cause)) => {
                report(&scope.agent, Some(id), "cannot wake a task", &cause);
                UNREADABLE
            }
            Err(StoreError::Full) => NO_ROOM,
            outcome => return outcome,
        };
        self.tasks.fail_unread(&scope, id, None, shown).await?;
        Ok(true)
    }

    async fn try_wake(self: &Arc<Self>, scope: &Scope, id: TaskId) -> Result<bool, StoreError> {
        let Some(handle) = self.tasks.open(scope, id).await? else {
            return Ok(true);
        };
        let found = handle.snapshot();
        if found.state.is_finished() || activity_of(&found.entries) == Activity::Running {
            // It has moved on since the store listed it.
            return Ok(handle.flush().await.is_ok());
        }
        self.take_up(&handle, &found.entries, STOPPED).await
    }
}
