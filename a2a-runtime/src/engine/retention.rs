//! Deleting idle conversations, and letting go of the waiting tasks that are gone.

use std::sync::Weak;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use tokio::time::sleep;

use super::Engine;
use super::launch::while_serving;
use crate::store::TaskId;

/// So that callers have the store most of the time.
pub(super) const BETWEEN_BATCHES: Duration = Duration::from_millis(2);
const CHECK_WAITING_EVERY: Duration = Duration::from_secs(5);
const CHECKS_AT_ONCE: usize = 16;

pub(super) async fn keep_expiring(engine: Weak<Engine>, retention: Duration) {
    let between_rounds = (retention / 4).clamp(Duration::from_millis(50), Duration::from_secs(60));
    let mut next_batch = None;
    loop {
        sleep(if next_batch.is_some() {
            BETWEEN_BATCHES
        } else {
            between_rounds
        })
        .await;
        let Some(engine) = while_serving(&engine) else {
            return;
        };
        let tasks = &engine.tasks;
        let agent = &engine.catalog.id;
        // A resend is known by its task, and would run again if that were gone.
        let resend_window = engine.config.limits.resend_window;
        let fresh_cutoff = tasks.now().minus(retention.max(resend_window));
        // A round keeps its cutoff. Under steady load it could else never end, and so never come
        // back to the tasks that it has spared.
        let (cutoff, from) = next_batch.unwrap_or((fresh_cutoff, TaskId::nil()));
        next_batch = match tasks.store.queries().expire(agent, cutoff, from).await {
            Ok(next) => next.map(|next| (cutoff, next)),
            Err(error) => {
                tasks.report_fault(
                    agent,
                    "cannot delete idle conversations",
                    &error.to_string(),
                );
                None
            }
        };
    }
}

/// A waiting task can be evicted or expire under its subscribers, whose streams then have to end.
pub(super) async fn keep_checking_waiting_tasks(engine: Weak<Engine>) {
    loop {
        sleep(CHECK_WAITING_EVERY).await;
        let Some(engine) = while_serving(&engine) else {
            return;
        };
        let mut waiting = engine.tasks.all();
        waiting.retain(|handle| handle.state().is_waiting());
        stream::iter(waiting)
            .for_each_concurrent(CHECKS_AT_ONCE, |handle| async move {
                // If the store fails, the next round asks again.
                let _ = handle.catch_up().await;
            })
            .await;
    }
}
