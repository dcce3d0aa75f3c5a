//! What only a test asks of an engine.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::recent_owners::RecentOwners;
use super::wakeups::WakeUps;
use super::{Engine, task_id};
use crate::error::{Error, FailureKind};
use crate::log::record::Record;
use crate::protocol::timestamp::Timestamp;
use crate::task::handle::TaskHandle;

/// How long work may take in real time before a deadline that runs beside it comes first.
const PATIENCE: Duration = Duration::from_secs(1);

impl Engine {
    /// Stops as a crash would: nothing more is written.
    pub(crate) fn crash(&self) {
        self.admission.close();
        self.tasks.close();
    }

    /// Tells the running turns that the clock has jumped.
    pub(crate) fn nudge_all(&self) {
        for handle in self.tasks.all() {
            handle.nudge();
        }
    }

    /// The next deadline of a running turn, if that is still to come and no later than `horizon`.
    fn next_deadline_at_work(&self, horizon: Timestamp) -> Option<Timestamp> {
        let handles = self.tasks.all();
        let first = handles.iter().filter_map(|it| it.next_deadline()).min()?;
        (self.tasks.now() < first && first <= horizon).then_some(first)
    }

    /// Wakes all that is due, until none of that is running any more, nor the task `watched`.
    /// Returns when the next task falls due. Work that does not end is not waited for if it has a
    /// deadline beside it that is no later than `horizon`. Nor is a turn that `is_parked`.
    pub(crate) async fn run_all_due(
        self: &Arc<Self>,
        watched: &str,
        horizon: Timestamp,
        is_parked: fn(&TaskHandle) -> bool,
    ) -> Result<Option<Timestamp>, Error> {
        let watched = task_id(watched).unwrap_or_default();
        let is_quiet = || {
            let watched = self.tasks.get(watched);
            let is_running = watched.is_some_and(|it| it.is_held() && !is_parked(&it));
            let mut parked = self.tasks.all();
            parked.retain(|it| is_parked(it) && is_resumed(it));
            let room = self.room_for_resumptions(None) + parked.len();
            !is_running && room >= self.config.limits.running_tasks
        };
        let started = Instant::now();
        let mut owners = RecentOwners::default();
        loop {
            // A turn that ends between the two looks may have left something due.
            let was_quiet = is_quiet();
            let found = self.wake_due_tasks(&mut owners).await;
            match found.map_err(|error| Error::caused(FailureKind::Store, "cannot wake", error))? {
                WakeUps::NoneUntil(next) if was_quiet && is_quiet() => {
                    let deadline = self.next_deadline_at_work(horizon);
                    return Ok(next.into_iter().chain(deadline).min());
                }
                WakeUps::More => tokio::task::yield_now().await,
                _ if is_quiet() => tokio::task::yield_now().await,
                WakeUps::NoneUntil(next)
                    if started.elapsed() > PATIENCE
                        && let Some(deadline) = self.next_deadline_at_work(horizon) =>
                {
                    return Ok(Some(next.map_or(deadline, |next| next.min(deadline))));
                }
                _ => tokio::time::sleep(Duration::from_millis(1)).await,
            }
        }
    }
}

/// Whether its turn began with a wake-up or a recovery, and not with a message.
fn is_resumed(handle: &TaskHandle) -> bool {
    handle.read(|entries| {
        let latest = entries.iter().rfind(|entry| entry.activity().is_some());
        latest.is_some_and(|entry| matches!(entry.record, Record::Resumed {}))
    })
}
