//! The store that keeps nothing across a restart, within a bound in bytes.

mod index;
mod queries;
mod tasks;
mod wakeups;
#[cfg(feature = "push")]
mod webhooks;

use std::future::ready;
use std::sync::{Arc, Mutex};

use futures_util::future::BoxFuture;

use self::tasks::Tasks;
use super::{
    Append, Clock, Pending, Scope, SharedStore, Store, StoreError, TaskId, TaskLog, TaskQueries,
    WakeupStore, WebhookStore,
};
use crate::limits::Limits;
use crate::protocol::timestamp::Timestamp;
use crate::sync::lock;

pub(super) struct MemoryStore {
    tasks: Mutex<Tasks>,
    clock: Arc<Clock>,
}

/// A memory store, and its clock for a test to move forward.
#[cfg(feature = "testing")]
pub(crate) fn memory_with_clock(limits: &Limits) -> (Arc<dyn Store>, Arc<Clock>) {
    let store = MemoryStore::new(limits);
    let clock = store.clock.clone();
    (Arc::new(store), clock)
}

impl MemoryStore {
    pub(super) fn new(limits: &Limits) -> Self {
        Self {
            tasks: Mutex::new(Tasks::new(limits.memory_bytes)),
            clock: Arc::new(Clock::system()),
        }
    }

    /// Does work that cannot fail under the lock, at once.
    fn with_tasks<'a, T: Send + 'a>(&self, work: impl FnOnce(&mut Tasks) -> T) -> Pending<'a, T> {
        let outcome = work(&mut lock(&self.tasks));
        Box::pin(ready(Ok(outcome)))
    }
}

impl Store for MemoryStore {
    fn describe(&self) -> String {
        let mebibytes = lock(&self.tasks).capacity >> 20;
        format!("memory, up to {mebibytes} MiB, lost at exit")
    }

    fn is_durable(&self) -> bool {
        false
    }

    fn now(&self) -> Timestamp {
        self.clock.now()
    }

    fn append(&self, append: Append) -> Pending<'_, ()> {
        // Every send takes the one lock, so weighing and freeing happen outside it.
        let weights = append.entries.iter().map(|entry| entry.record.weight());
        let weight = weights.sum();
        let mut evicted = Vec::new();
        let outcome = lock(&self.tasks).append(append, weight, &mut evicted);
        Box::pin(ready(outcome))
    }

    fn read<'a>(&'a self, scope: &'a Scope, id: TaskId, from: u64) -> Pending<'a, Option<TaskLog>> {
        self.with_tasks(|tasks| {
            let task = tasks.get_mut(scope, id)?;
            Some(task.log_from(from as usize))
        })
    }

    fn is_full(&self) -> bool {
        lock(&self.tasks).is_full()
    }

    fn check_writable(&self) -> Pending<'_, ()> {
        let outcome = if self.is_full() {
            Err(StoreError::Full)
        } else {
            Ok(())
        };
        Box::pin(ready(outcome))
    }

    fn queries(&self) -> &dyn TaskQueries {
        self
    }

    fn wakeups(&self) -> &dyn WakeupStore {
        self
    }

    fn webhooks(&self) -> Option<&dyn WebhookStore> {
        cfg_select! {
            feature = "push" => Some(self),
            _ => None,
        }
    }

    fn replicas(&self) -> Option<&dyn SharedStore> {
        None
    }

    fn close(&self) -> BoxFuture<'_, ()> {
        Box::pin(ready(()))
    }
}
