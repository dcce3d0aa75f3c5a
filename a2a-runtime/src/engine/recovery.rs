//! Settling the tasks that a crash or a failed commit has left working.

use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use futures_util::{StreamExt, TryStreamExt, stream};
use tokio::time::sleep;

use super::launch::while_serving;
use super::{Engine, STOPPED};
use crate::log::entry::{Activity, activity_of};
use crate::report::report;
use crate::store::{Scope, StoreError, TaskId};
use crate::task::open_tasks::AT_ONCE;

const TICK: Duration = Duration::from_millis(500);
/// A store that has had commits to make and has ended none for this long counts as stalled.
const TICKS_TO_STALL: u32 = 10;
/// A commit that we gave up on may still land in a shared store, for about this long.
const LATE_COMMITS: Duration = Duration::from_secs(60);
const NOT_STORED: &str = "The task was stopped because it could not be stored.";

pub(super) async fn keep_recovering(engine: Weak<Engine>) {
    let mut late_commits_end = Instant::now();
    loop {
        sleep(TICK).await;
        let Some(engine) = while_serving(&engine) else {
            return;
        };
        let tasks = &engine.tasks;
        let is_requested = tasks.take_repair_request();
        if is_requested && tasks.is_shared {
            late_commits_end = Instant::now() + LATE_COMMITS;
        }
        let repairs_own = is_requested || Instant::now() < late_commits_end;
        if let Err(error) = engine.repair(repairs_own).await {
            if is_requested {
                tasks.request_repair();
            }
            engine.report_store_fault(&error);
        }
    }
}

/// This is apart from recovery, which itself waits for a store that has stalled.
pub(super) async fn keep_watching_commits(engine: Weak<Engine>) {
    let mut silent_ticks = 0;
    loop {
        sleep(TICK).await;
        let Some(engine) = while_serving(&engine) else {
            return;
        };
        let commits = &engine.tasks.commits;
        if commits.has_kept_up() {
            silent_ticks = 0;
        } else {
            silent_ticks += 1;
        }
        let is_stalled = silent_ticks >= TICKS_TO_STALL;
        commits.set_stalled(is_stalled);
        if is_stalled {
            let cause = format!("no commit has ended for {:?}", TICK * silent_ticks);
            engine.report_store_fault(&StoreError::Failed(cause));
        }
    }
}

impl Engine {
    /// Recovers the tasks of dead replicas, and with `own` those of our own failed commits.
    async fn repair(self: &Arc<Self>, own: bool) -> Result<(), StoreError> {
        // A message that can never be stored must not hold up the rest.
        let saved = if own {
            self.tasks.save_unsaved(NOT_STORED).await
        } else {
            Ok(())
        };
        if self.tasks.is_shared {
            self.recover_all(own, STOPPED).await?;
        } else if own {
            self.recover_all(own, NOT_STORED).await?;
        }
        saved?;
        self.tasks.check_recovered().await
    }

    /// Resumes each flow whose process is gone, and fails any other such task with `shown`.
    pub(super) async fn recover_all(
        self: &Arc<Self>,
        own: bool,
        shown: &'static str,
    ) -> Result<(), StoreError> {
        let abandoned = self
            .tasks
            .store
            .queries()
            .abandoned(&self.catalog.id, own)
            .await?;
        let recover = |(scope, id, length)| self.recover(scope, id, length, shown);
        stream::iter(abandoned)
            .map(Ok)
            .try_for_each_concurrent(AT_ONCE, recover)
            .await
    }

    async fn recover(
        self: &Arc<Self>,
        scope: Scope,
        id: TaskId,
        length: u64,
        shown: &str,
    ) -> Result<(), StoreError> {
        let shown = match self.try_recover(&scope, id, length, shown).await {
            // One task that cannot be read must not keep the server from starting.
            Err(StoreError::Damaged(cause)) => {
                report(&scope.agent, Some(id), "cannot recover a task", &cause);
                shown
            }
            // There is no room to resume it. Ending a task always fits, and makes room again.
            Err(StoreError::Full) => NOT_STORED,
            outcome => return outcome,
        };
        self.tasks
            .fail_unread(&scope, id, Some(length), shown)
            .await
    }

    async fn try_recover(
        self: &Arc<Self>,
        scope: &Scope,
        id: TaskId,
        length: u64,
        shown: &str,
    ) -> Result<(), StoreError> {
        if self.tasks.get(id).is_some_and(|handle| handle.is_held()) {
            return Ok(());
        }
        let Some(handle) = self.tasks.open(scope, id).await? else {
            return Ok(());
        };
        let found = handle.snapshot();
        let is_as_listed = found.is_committed && found.entries.len() as u64 == length;
        if is_as_listed && !found.is_held && activity_of(&found.entries) == Activity::Running {
            self.take_up(&handle, &found.entries, shown).await?;
        }
        Ok(())
    }
}
