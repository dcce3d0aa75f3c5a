//! The job of serving several processes.

use tokio::sync::broadcast;

use super::{Pending, TaskId};

/// Lets a replica follow the tasks that other replicas write.
///
/// Such a store also refuses a first message whose retry key it has, with
/// [`Duplicate`](super::StoreError::Duplicate), because no replica sees every send.
pub trait SharedStore: Send + Sync {
    /// The tasks that other replicas append to from now on. Some may be missed.
    fn changes(&self) -> broadcast::Receiver<TaskId>;

    /// The lengths of those of these logs that exist. A replica polls this for missed changes.
    fn lengths<'a>(&'a self, tasks: &'a [TaskId]) -> Pending<'a, Vec<(TaskId, u64)>>;
}
