//! Stopping an engine, and saying whether it should get traffic.

use std::time::Duration;

use tokio::time::timeout;

use super::{Engine, STOPPED};
use crate::handler::caller::Caller;
use crate::store::TaskId;

/// How long a shutdown waits for a store that does not answer.
const LAST_WRITES: Duration = Duration::from_secs(3);
/// A remote agent that takes longer than this may well take days.
const GRACE_FOR_REMOTES: Duration = Duration::from_secs(2);
const HEALTH_PROBE: Duration = Duration::from_secs(5);

impl Engine {
    /// Fails with the reason why the engine should get no traffic now.
    pub(crate) async fn health(&self) -> Result<(), &'static str> {
        if self.is_stopping() {
            return Err("stopping");
        }
        if self.tasks.commits.is_stalled() {
            return Err("store stalled");
        }
        let anyone = self.scope(&Caller::default());
        let probe = self.tasks.store.read(&anyone, TaskId::nil(), 0);
        let has_answered = matches!(timeout(HEALTH_PROBE, probe).await, Ok(Ok(_)));
        if !has_answered || self.tasks.is_failing() {
            return Err("store unavailable");
        }
        Ok(())
    }

    /// Waits until no turn is left but flows that wait for other agents, and will join them again.
    async fn work_done(&self) {
        while timeout(GRACE_FOR_REMOTES, self.admission.drained())
            .await
            .is_err()
        {
            let mut running = self.tasks.all();
            running.retain(|handle| handle.is_held());
            if !running.is_empty() && running.iter().all(|it| it.is_flow_awaiting_remotes()) {
                return;
            }
        }
    }

    /// Takes no more messages, lets running turns end, settles the rest and closes the streams.
    pub(crate) async fn stop(&self) {
        self.admission.close();
        if let Some(replicas) = self.tasks.store.replicas() {
            // If this fails, the others wait for our lease before they give up on a task.
            let _ = timeout(LAST_WRITES, replicas.leave(&self.catalog.id)).await;
        }
        let _ = timeout(self.config.limits.shutdown_grace, self.work_done()).await;

        let handles = self.tasks.all();
        for handle in &handles {
            handle.stop(STOPPED);
        }
        let committed = async {
            for handle in &handles {
                // A task whose commit fails is recovered as after a crash.
                let _ = handle.flush().await;
            }
        };
        let _ = timeout(LAST_WRITES, committed).await;
        self.tasks.close();
    }
}
