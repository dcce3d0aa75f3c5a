//! The job of serving several processes.

use tokio::sync::broadcast;

use super::{Pending, Scope, TaskId};

/// Lets a replica follow the tasks that other replicas write, and pass on those that its code
/// cannot run.
///
/// Such a store also refuses a first message whose resend key it has, with
/// [`Duplicate`](super::StoreError::Duplicate), because no replica sees every send.
pub trait SharedStore: Send + Sync {
    /// The tasks that other replicas append to from now on. Some may be missed.
    fn changes(&self) -> broadcast::Receiver<TaskId>;

    /// The lengths of those of these logs that exist. A replica polls this for missed changes.
    fn lengths<'a>(&'a self, tasks: &'a [TaskId]) -> Pending<'a, Vec<(TaskId, u64)>>;

    /// The task whose first message has this resend key. A replica asks so that it refuses no resend.
    fn task_with_resend_key(&self, key: u128) -> Pending<'_, Option<TaskId>>;

    /// Counts this replica among those that serve an agent, for as long as it lives.
    fn join<'a>(&'a self, agent: &'a str) -> Pending<'a, ()>;

    /// Undoes [`join`](Self::join), and ends this replica's claims on the agent's tasks.
    fn leave<'a>(&'a self, agent: &'a str) -> Pending<'a, ()>;

    /// Notes that this replica cannot run a task, and ends its claim on it. The note lasts until
    /// the task or the replica ends.
    fn decline<'a>(&'a self, scope: &'a Scope, task: TaskId, reason: &'a str) -> Pending<'a, ()>;

    /// The due tasks that this replica and every other live one that serves the agent have
    /// declined, each with this replica's reason.
    fn declined_by_all<'a>(&'a self, agent: &'a str) -> Pending<'a, Vec<(Scope, TaskId, String)>>;
}
