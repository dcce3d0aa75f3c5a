//! The job of knowing which idle tasks have to be woken.

use std::sync::Arc;

use super::{Pending, Scope, TaskId};
use crate::protocol::timestamp::Timestamp;

/// Keeps the timers of idle tasks, and each task's inbox of signals.
///
/// A task is *due* while it is [idle](super::Activity::Idle) and unfinished, and either its time
/// has come or its inbox is not empty. An append takes out of the inbox the signals that its
/// entries [name](super::Record::signal_number). A task that ends loses the rest.
pub trait WakeupStore: Send + Sync {
    /// Up to `limit` tasks that are due at `now`: first those with a signal, then the earliest. It
    /// costs what it returns, however many tasks sleep.
    ///
    /// It leaves out the tasks of the signed-in callers in `skipped`, and costs nothing for them,
    /// however many are due. Unless that list is empty, it may cost a step for each owner of a
    /// sleeping task, and may give owners their turns in any order.
    ///
    /// A [shared](super::SharedStore) store leaves out those that this replica has declined. It
    /// also claims what it returns: no replica gets such a task again for a few seconds, unless
    /// the task is appended to or signalled.
    fn due<'a>(
        &'a self,
        agent: &'a str,
        now: Timestamp,
        limit: usize,
        skipped: &'a [Arc<str>],
    ) -> Pending<'a, Due>;

    /// Adds a signal to a task's inbox, and returns once it is as safe as it will get. It never
    /// makes an append conflict. Returns false if the task is missing or finished.
    ///
    /// # Errors
    ///
    /// [`InboxFull`](super::StoreError::InboxFull) if the inbox already holds `limit` bytes. Each
    /// signal counts as its value and [`Signal::OVERHEAD_BYTES`].
    fn put_signal<'a>(
        &'a self,
        scope: &'a Scope,
        task: TaskId,
        signal: &'a Signal,
        limit: usize,
    ) -> Pending<'a, bool>;

    /// A task's inbox, oldest first.
    fn signals<'a>(&'a self, scope: &'a Scope, task: TaskId) -> Pending<'a, Vec<StoredSignal>>;
}

/// The tasks to wake now, and when to ask again.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Due {
    /// The tasks, in the order in which to wake them.
    pub tasks: Vec<(Scope, TaskId)>,
    /// The next moment at which a task falls due, or a claim on one lapses.
    pub next: Option<Timestamp>,
}

impl Due {
    /// A result with these fields.
    pub fn new(tasks: Vec<(Scope, TaskId)>, next: Option<Timestamp>) -> Self {
        Self { tasks, next }
    }
}

/// A value that the program sends to a task.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Signal {
    /// What the task waits for it by.
    pub name: String,
    /// What a resend would be known by. A store keeps repeats, and the runtime drops them.
    pub id: Option<String>,
    /// The value, as JSON text.
    pub value: String,
}

impl Signal {
    /// What a signal counts for in an inbox, beside its value.
    pub const OVERHEAD_BYTES: usize = 1024;

    /// A signal with these fields.
    pub fn new(name: String, id: Option<String>, value: String) -> Self {
        Self { name, id, value }
    }
}

/// A signal in an inbox.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct StoredSignal {
    /// Higher than that of every signal that the task was sent before.
    pub number: u64,
    /// When the inbox took it, on the store's clock.
    pub sent: Timestamp,
    /// The signal.
    pub signal: Signal,
}

impl StoredSignal {
    /// A stored signal with these fields.
    pub fn new(number: u64, sent: Timestamp, signal: Signal) -> Self {
        Self {
            number,
            sent,
            signal,
        }
    }
}
