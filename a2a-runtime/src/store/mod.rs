//! Where tasks are kept. Most programs only choose one, with [`Serve::store`](crate::Serve::store).
//!
//! A task is an append-only log, and a [`Store`] keeps logs. Implement the trait to keep them
//! elsewhere, or wrap the result of [`open`] to watch a built-in store. Each other job of a store
//! has a trait of its own:
//!
//! | Trait | Job | Needed |
//! |---|---|---|
//! | [`TaskQueries`] | finding tasks, and deleting them | always |
//! | [`WakeupStore`] | the timers and signals that flows wait for | always |
//! | [`WebhookStore`] | the queue of push notifications | with the feature `push` |
//! | [`SharedStore`] | sharing the tasks among replicas | for several processes, with the feature `replicas` |
//!
//! No method has a default, so a wrapper cannot change what a store means by leaving one out. The
//! traits are the same under every set of features. With the feature `testing`,
//! `testing::check_store` checks an implementation against all of them.

mod choice;
mod clock;
mod error;
mod memory;
mod queries;
mod replicas;
#[cfg(any(feature = "sqlite", feature = "postgres"))]
mod sql;
mod wakeups;
mod webhooks;

use std::sync::Arc;

use futures_util::future::BoxFuture;
use uuid::Uuid;

pub use self::choice::{StoreChoice, open};
pub use self::clock::Clock;
pub use self::error::StoreError;
#[cfg(feature = "testing")]
pub(crate) use self::memory::memory_with_clock;
pub use self::queries::{
    Erased, ListPage, ListQuery, Position, TaskFilter, TaskQueries, TaskSummary,
};
pub use self::replicas::SharedStore;
pub use self::wakeups::{Due, Signal, StoredSignal, WakeupStore};
pub use self::webhooks::{Claim, Webhook, WebhookStore};
use crate::log::entry::state_of;
pub use crate::log::entry::{Activity, LogEntry, Scope, TaskInfo, TaskLog};
pub use crate::log::path::Path;
pub use crate::log::record::Record;
use crate::protocol::timestamp::Timestamp;

/// A task's id.
pub type TaskId = Uuid;

/// The outcome of a call to a store.
pub type Pending<'a, T> = BoxFuture<'a, Result<T, StoreError>>;

/// Keeps the logs of tasks.
pub trait Store: Send + Sync + 'static {
    /// What start-up prints about it. It holds no secret.
    fn describe(&self) -> String;

    /// Whether its tasks outlive the process. If not, no card promises that a resend runs once.
    fn is_durable(&self) -> bool;

    /// The time that all of its entries, deadlines and ids are stamped with. Each reading is later
    /// than the one before, and than all that the store holds. Every entry asks, so it must not
    /// wait. A [`Clock`] does this.
    fn now(&self) -> Timestamp;

    /// Stores all of an append or none of it, and returns once it is as safe as it will get.
    ///
    /// # Errors
    ///
    /// [`StoreError::Conflict`] if the log is finished, missing or of another length. An append
    /// that fails must not fail others that happen to be written with it.
    fn append(&self, append: Append) -> Pending<'_, ()>;

    /// A task's entries from number `from` on, or `None` if this scope has no such task.
    /// A streamed chunk that stands between two others may have the time of the one before it.
    ///
    /// # Errors
    ///
    /// [`StoreError::Damaged`] unless it can give all of them.
    fn read<'a>(&'a self, scope: &'a Scope, id: TaskId, from: u64) -> Pending<'a, Option<TaskLog>>;

    /// Whether it knows that it has no room for a new task. Every send asks, so it must not wait.
    fn is_full(&self) -> bool;

    /// Finds out whether a small task could be stored now, by really writing that much. It leaves
    /// nothing behind. After a failed append, the server's health waits for this to succeed.
    fn check_writable(&self) -> Pending<'_, ()>;

    /// Its queries across tasks.
    fn queries(&self) -> &dyn TaskQueries;

    /// Its timers and signals.
    fn wakeups(&self) -> &dyn WakeupStore;

    /// Its webhooks. With `None`, a server that offers push notifications refuses to start.
    fn webhooks(&self) -> Option<&dyn WebhookStore>;

    /// `Some` if other processes may write to it too.
    fn replicas(&self) -> Option<&dyn SharedStore>;

    /// Finishes its work and lets go of what it holds.
    fn close(&self) -> BoxFuture<'_, ()>;
}

/// Entries to add to a log, with all that has to be committed together with them.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Append {
    /// The task.
    pub task: Arc<TaskInfo>,
    /// The number that the first entry has to get; 0 creates the task. `None` takes whatever
    /// number is next, which lets a cancel overtake a busy replica. A finished log never grows.
    pub first: Option<u64>,
    /// The entries.
    pub entries: Vec<Arc<LogEntry>>,
    /// A webhook that came with a message among the entries, and is told of them all. It replaces
    /// the one with its id, whose place in the log stays. Only a store that has
    /// [`webhooks`](Store::webhooks) is given one.
    pub webhook: Option<Arc<Webhook>>,
}

impl Append {
    /// An append of entries alone.
    pub fn new(task: Arc<TaskInfo>, first: Option<u64>, entries: Vec<Arc<LogEntry>>) -> Self {
        Self {
            task,
            first,
            entries,
            webhook: None,
        }
    }

    /// Whether a process runs the task after these entries, if they change that.
    pub fn activity(&self) -> Option<Activity> {
        if state_of(&self.entries).is_finished() {
            return Some(Activity::Idle { until: None });
        }
        self.entries.iter().rev().find_map(|entry| entry.activity())
    }
}
