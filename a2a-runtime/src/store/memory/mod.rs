//! The store that keeps nothing across a restart, within a bound in bytes.

mod index;
mod queries;
mod tasks;
#[cfg(feature = "push")]
mod webhooks;

use std::future::ready;
use std::sync::Mutex;

use futures_util::future::BoxFuture;

use self::tasks::Tasks;
use super::{
    Append, Pending, Scope, SharedStore, Store, StoreError, TaskId, TaskLog, TaskQueries,
    WebhookStore,
};
use crate::sync::lock;

pub(super) struct MemoryStore {
    tasks: Mutex<Tasks>,
}

impl MemoryStore {
    pub(super) fn new(capacity: usize) -> Self {
        Self {
            tasks: Mutex::new(Tasks::new(capacity)),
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
