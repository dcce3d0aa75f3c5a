//! Where tasks are kept. Most programs only choose one, with [`Serve::store`](crate::Serve::store).
//!
//! A task is an append-only log, and a [`Store`] keeps logs. Implement the trait to keep them
//! elsewhere, or wrap the result of [`open`] to watch a built-in store.

mod choice;
mod memory;
#[cfg(any(feature = "sqlite", feature = "postgres"))]
mod sql;

use std::fmt;
use std::future::ready;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use tokio::sync::broadcast;
use uuid::Uuid;

pub use self::choice::{StoreChoice, open};
pub use crate::log::entry::{Activity, LogEntry, Record, Scope, TaskInfo, TaskLog};
pub use crate::log::path::Path;
use crate::protocol::request::PushConfig;
use crate::protocol::task::TaskState;
use crate::protocol::timestamp::Timestamp;

/// A task's id.
pub type TaskId = Uuid;

/// The outcome of a call to a store.
pub type Pending<'a, T> = BoxFuture<'a, Result<T, StoreError>>;

/// A place in an ordering of tasks: a time, with the id to break ties.
pub type Position = (Timestamp, TaskId);

/// Keeps the logs of tasks, and their webhooks.
pub trait Store: Send + Sync + 'static {
    /// What start-up prints about it. It holds no secret.
    fn describe(&self) -> String;

    /// Adds entries to a log, all or none, and returns once they are as safe as they will get.
    fn append(&self, append: Append) -> Pending<'_, ()>;

    /// A task's entries from number `from` on.
    fn read<'a>(&'a self, scope: &'a Scope, id: TaskId, from: u64) -> Pending<'a, Option<TaskLog>>;

    /// The tasks that match, latest status first, and how many there are on all pages.
    fn list<'a>(&'a self, query: &'a ListQuery) -> Pending<'a, (Vec<TaskLog>, u64)>;

    /// The tasks on the fixed tape of `task`, or else in its context, latest start first. With
    /// `since`, only those whose status is from that moment or later.
    fn conversation<'a>(
        &'a self,
        task: &'a TaskInfo,
        before: Option<Position>,
        since: Option<Timestamp>,
        limit: usize,
    ) -> Pending<'a, Vec<TaskLog>>;

    /// The latest tasks of an agent, whoever owns them. Only the console asks for this.
    fn recent<'a>(&'a self, agent: &'a str, limit: usize) -> Pending<'a, Vec<TaskLog>>;

    /// Deletes one small batch of the conversations that have been idle since before `cutoff`, and
    /// returns where the next batch starts. A fixed tape goes task by task.
    fn expire<'a>(
        &'a self,
        agent: &'a str,
        cutoff: Timestamp,
        from: TaskId,
    ) -> Pending<'a, Option<TaskId>>;

    /// Adds or replaces a webhook. False if the task is missing, or has `cap` others.
    fn put_webhook(&self, webhook: Webhook, cap: usize) -> Pending<'_, bool>;

    /// A task's webhooks, ordered by id.
    fn webhooks<'a>(&'a self, scope: &'a Scope, task: TaskId) -> Pending<'a, Vec<PushConfig>>;

    /// Removes a webhook, if it exists.
    fn delete_webhook<'a>(&'a self, scope: &'a Scope, task: TaskId, id: &'a str)
    -> Pending<'a, ()>;

    /// Takes webhooks that have entries to deliver. No one else gets them for the time of `lease`.
    fn claim_webhooks<'a>(
        &'a self,
        agent: &'a str,
        limit: usize,
        lease: Duration,
    ) -> Pending<'a, Vec<Claim>>;

    /// Saves how far a claim has come, and keeps others off it for the time of `hold`. With
    /// `ended` its secrets are erased. False if the claim has been lost.
    fn save_claim<'a>(&'a self, claim: &'a Claim, hold: Duration, ended: bool)
    -> Pending<'a, bool>;

    /// The retry keys of an agent's first messages since a moment, latest first. A store that
    /// answers with [`StoreError::Duplicate`], or keeps nothing across restarts, has none to give.
    fn retry_keys<'a>(
        &'a self,
        _agent: &'a str,
        _since: Timestamp,
        _limit: usize,
    ) -> Pending<'a, Vec<(u128, TaskId)>> {
        Box::pin(ready(Ok(Vec::new())))
    }

    /// The working tasks whose process is gone, each with the length of its log. With `own`, also
    /// those of this process. A store that one process has to itself counts all as its own.
    fn abandoned<'a>(&'a self, agent: &'a str, own: bool)
    -> Pending<'a, Vec<(Scope, TaskId, u64)>>;

    /// For a store that replicas share: the tasks that the others append to. Some may be missed.
    fn changes(&self) -> Option<broadcast::Receiver<TaskId>> {
        None
    }

    /// For a store that replicas share: the lengths of these logs.
    fn lengths<'a>(&'a self, _tasks: &'a [TaskId]) -> Pending<'a, Vec<(TaskId, u64)>> {
        Box::pin(ready(Ok(Vec::new())))
    }

    /// Whether it has no room for a new task.
    fn is_full(&self) -> bool {
        false
    }

    /// Finishes its work and lets go of what it holds.
    fn close(&self) -> BoxFuture<'_, ()> {
        Box::pin(ready(()))
    }
}

/// Entries to add to a log.
#[derive(Clone, Debug)]
pub struct Append {
    /// The task.
    pub task: Arc<TaskInfo>,
    /// The number that the first entry has to get; 0 creates the task. `None` takes whatever
    /// number is next, which lets a cancel overtake a busy replica. A finished log never grows.
    pub first: Option<u64>,
    /// The entries.
    pub entries: Vec<Arc<LogEntry>>,
}

/// Which tasks to list.
#[derive(Clone, Debug)]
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
    /// If false, entries other than `message`, `resumed` and `status` may be left out.
    pub with_output: bool,
}

/// A webhook to register.
#[derive(Clone, Debug)]
pub struct Webhook {
    /// Whose task it is.
    pub scope: Scope,
    /// The task.
    pub task: TaskId,
    /// Unique within the task.
    pub id: String,
    /// Where and how to deliver.
    pub config: PushConfig,
    /// Whether the receiver speaks A2A 0.3.
    pub legacy: bool,
    /// The next entry to deliver. `None` when registering means the end of the log.
    pub cursor: Option<u64>,
}

/// A webhook that one sender holds.
#[derive(Clone, Debug)]
pub struct Claim {
    /// The webhook, with its cursor.
    pub webhook: Webhook,
    /// How often the next delivery has failed.
    pub failures: u32,
    /// Tells this claim from later ones.
    pub token: i64,
}

/// Why a store did not do what was asked.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum StoreError {
    /// The log is finished, missing, or not of the expected length.
    Conflict,
    /// The first message has the retry key of this other task.
    Duplicate(TaskId),
    /// There is no room.
    Full,
    /// What is stored cannot be read. Asking again will not help.
    Damaged(String),
    /// The server is shutting down.
    Closed,
    /// Anything else. The text is for the operator, and holds no secret.
    Failed(String),
}

impl fmt::Display for StoreError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Conflict => "the task was changed elsewhere",
            Self::Duplicate(_) => "the message was already received",
            Self::Full => "the store is full",
            Self::Closed => "the store is closed",
            Self::Failed(cause) | Self::Damaged(cause) => cause,
        })
    }
}

impl std::error::Error for StoreError {}
