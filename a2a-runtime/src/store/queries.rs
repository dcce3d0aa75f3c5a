//! The job of finding tasks.

use std::sync::Arc;
use std::time::Duration;

use super::{Pending, Scope, TaskId, TaskInfo, TaskLog};
use crate::protocol::task::TaskState;
use crate::protocol::timestamp::{Timestamp, id_text};

/// A place in an ordering of tasks: a time, with the id to break ties.
pub type Position = (Timestamp, TaskId);

/// How much longer retention keeps a task that still owes a webhook. It has an end, because the
/// receiver may be gone for good, and so may the server's `push`.
#[cfg_attr(
    not(any(feature = "push", feature = "sqlite", feature = "postgres")),
    expect(dead_code)
)]
pub(super) const OWED_GRACE: Duration = Duration::from_secs(86_400);

/// Finds tasks by anything but their id, and deletes them.
///
/// One task that cannot be read must not fail a query. A damaged task keeps its place, with
/// one `status` entry that has its state and time.
pub trait TaskQueries: Send + Sync {
    /// One page of a caller's tasks.
    fn list<'a>(&'a self, query: &'a ListQuery) -> Pending<'a, ListPage>;

    /// As [`Store::read`](super::Store::read) from the start, but it need only give what a list
    /// with output and this [`history`](ListQuery::history) would.
    fn read_part<'a>(
        &'a self,
        scope: &'a Scope,
        task: TaskId,
        history: usize,
    ) -> Pending<'a, Option<TaskLog>>;

    /// The tasks that match, whoever owns them, highest id first. It reads no entry.
    fn search<'a>(&'a self, filter: &'a TaskFilter) -> Pending<'a, Vec<TaskSummary>>;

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

    /// Whose a task is, if the agent has it.
    fn scope_of<'a>(&'a self, agent: &'a str, task: TaskId) -> Pending<'a, Option<Scope>>;

    /// The resend keys of an agent's first messages since a moment, latest first. A server asks at
    /// start-up. A store that answers a resend with [`Duplicate`](super::StoreError::Duplicate),
    /// or keeps nothing across restarts, has none to give.
    fn resend_keys<'a>(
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
    /// a task that is working or running, or has a timer or a signal. A task whose webhook has
    /// something to deliver stays for up to a day longer.
    fn expire<'a>(
        &'a self,
        agent: &'a str,
        cutoff: Timestamp,
        from: TaskId,
    ) -> Pending<'a, Option<TaskId>>;

    /// Takes one small batch of a signed-in caller's tasks, oldest status first from `from` on,
    /// and deletes those that have ended. It costs what that batch holds.
    fn erase<'a>(&'a self, scope: &'a Scope, from: Timestamp) -> Pending<'a, Erased>;

    /// Removes the copies of deleted tasks that it can, such as those in a journal. Returns false
    /// if another program keeps it from that for now.
    fn purge(&self) -> Pending<'_, bool>;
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
    /// The `message` and `status` entries before this many of the last messages may be left out.
    /// With 0, only a `status` that is the last of both kinds is needed.
    pub history: usize,
    /// Whether `chunk`, `close` and `artifact` entries are needed. Other kinds never are.
    pub with_output: bool,
    /// The page ends before the task whose needed entries would bring it over about this size,
    /// unless that is its first.
    pub max_bytes: usize,
}

/// How many items from the start fit in `max_bytes`. The first always does.
pub(super) fn fitting(sizes: impl IntoIterator<Item = usize>, max_bytes: usize) -> usize {
    let mut count = 0;
    let mut total: usize = 0;
    for size in sizes {
        total = total.saturating_add(size);
        if count > 0 && total > max_bytes {
            break;
        }
        count += 1;
    }
    count
}

/// One page of a list.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ListPage {
    /// The tasks, latest status first. Each has at least its last state and that state's time.
    pub logs: Vec<TaskLog>,
    /// How many match on all pages.
    pub total: u64,
    /// Whether another page follows.
    pub has_more: bool,
}

impl ListPage {
    /// A page with these fields.
    pub fn new(logs: Vec<TaskLog>, total: u64, has_more: bool) -> Self {
        Self {
            logs,
            total,
            has_more,
        }
    }
}

/// Which of an agent's tasks to search for.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct TaskFilter {
    /// The agent's id.
    pub agent: Arc<str>,
    /// Only those of this signed-in caller. It is not empty.
    pub owner: Option<Arc<str>>,
    /// Only this context.
    pub context_id: Option<Arc<str>>,
    /// Only this skill.
    pub skill: Option<Arc<str>>,
    /// Only this state.
    pub state: Option<TaskState>,
    /// Only a status from before this moment.
    pub updated_before: Option<Timestamp>,
    /// Only a lower id than this.
    pub below: Option<TaskId>,
    /// At most this many tasks.
    pub limit: usize,
}

/// A task without its log.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct TaskSummary {
    /// Its agent, owner, context, skill and start.
    pub info: Arc<TaskInfo>,
    /// Its state.
    pub state: TaskState,
    /// The time of its last status or message.
    pub updated: Timestamp,
}

impl TaskSummary {
    /// A summary with these fields.
    pub fn new(info: Arc<TaskInfo>, state: TaskState, updated: Timestamp) -> Self {
        Self {
            info,
            state,
            updated,
        }
    }

    /// Its id, as [`Admin`](crate::Admin) takes it.
    pub fn id(&self) -> String {
        id_text(self.info.id)
    }
}

/// What one batch of an erasure has done.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Erased {
    /// How many tasks it deleted.
    pub deleted: u64,
    /// The tasks that it left, because they have not ended.
    pub unfinished: Vec<TaskId>,
    /// The time of its last task's status, or `None` if it had no task.
    pub next: Option<Timestamp>,
}

impl Erased {
    /// A result with these fields.
    pub fn new(deleted: u64, unfinished: Vec<TaskId>, next: Option<Timestamp>) -> Self {
        Self {
            deleted,
            unfinished,
            next,
        }
    }
}
