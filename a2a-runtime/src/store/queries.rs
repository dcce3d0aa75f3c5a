//! The job of finding tasks.

use std::sync::Arc;

use super::{Pending, Scope, TaskId, TaskInfo, TaskLog};
use crate::protocol::task::TaskState;
use crate::protocol::timestamp::Timestamp;

/// A place in an ordering of tasks: a time, with the id to break ties.
pub type Position = (Timestamp, TaskId);

/// Finds tasks by anything but their id, and deletes old ones.
///
/// One task that cannot be read must not fail a query. A damaged task keeps its place, with
/// one `status` entry that has its state and time.
pub trait TaskQueries: Send + Sync {
    /// The tasks that match, latest status first, and how many there are on all pages.
    fn list<'a>(&'a self, query: &'a ListQuery) -> Pending<'a, (Vec<TaskLog>, u64)>;

    /// The tasks on the fixed tape of `task`, or else in its context, latest start first. With
    /// `since`, only those whose status is from that moment or later.
    ///
    /// With `largest`, an entry whose JSON has more bytes may be given as
    /// [`Record::OMITTED`](super::Record::OMITTED), if that spares the store reading it.
    fn conversation<'a>(
        &'a self,
        task: &'a TaskInfo,
        before: Option<Position>,
        since: Option<Timestamp>,
        limit: usize,
        largest: Option<usize>,
    ) -> Pending<'a, Vec<TaskLog>>;

    /// The latest tasks of an agent, whoever owns them.
    fn recent<'a>(&'a self, agent: &'a str, limit: usize) -> Pending<'a, Vec<TaskLog>>;

    /// Whose a task is, if the agent has it.
    fn scope_of<'a>(&'a self, agent: &'a str, task: TaskId) -> Pending<'a, Option<Scope>>;

    /// The retry keys of an agent's first messages since a moment, latest first. A server asks at
    /// start-up. A store that answers a resend with [`Duplicate`](super::StoreError::Duplicate),
    /// or keeps nothing across restarts, has none to give.
    fn retry_keys<'a>(
        &'a self,
        agent: &'a str,
        since: Timestamp,
        limit: usize,
    ) -> Pending<'a, Vec<(u128, TaskId)>>;

    /// The [running](super::Activity::Running) tasks whose process is gone, each with the length
    /// of its log. With `own`, also those of this process. A store that one process has to itself
    /// counts all as its own. Idle tasks cost it nothing.
    fn abandoned<'a>(&'a self, agent: &'a str, own: bool)
    -> Pending<'a, Vec<(Scope, TaskId, u64)>>;

    /// Deletes one small batch of the conversations that have been idle since before `cutoff`, and
    /// returns where the next batch starts. A fixed tape goes task by task. It spares one with
    /// a task that is working or running, or has a timer or a signal.
    fn expire<'a>(
        &'a self,
        agent: &'a str,
        cutoff: Timestamp,
        from: TaskId,
    ) -> Pending<'a, Option<TaskId>>;
}

/// Which of a caller's tasks to list.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ListQuery {
    /// Whose. Without a context it has an owner.
    pub scope: Scope,
    /// Only this context.
    pub context_id: Option<Arc<str>>,
    /// Only this state.
    pub state: Option<TaskState>,
    /// Only a status from this moment or later.
    pub since: Option<Timestamp>,
    /// Where the page before ended.
    pub before: Option<Position>,
    /// At most this many tasks.
    pub limit: usize,
    /// If false, entries other than `message` and `status` may be left out.
    pub with_output: bool,
}
