//! The memory store's timers and inboxes.

use std::future::ready;
use std::sync::Arc;

use super::MemoryStore;
use super::tasks::{StoredTask, Tasks};
use crate::protocol::timestamp::Timestamp;
use crate::store::{Due, Pending, Scope, Signal, StoreError, StoredSignal, TaskId, WakeupStore};
use crate::sync::lock;

fn weight(signal: &Signal) -> usize {
    let id = signal.id.as_deref().unwrap_or_default();
    size_of::<StoredSignal>() + signal.name.len() + id.len() + signal.value.len()
}

impl StoredTask {
    /// Drops the signals that the entries from number `first` on have taken, or all if the task
    /// has ended. Returns their weight.
    pub(super) fn drop_taken_signals(&mut self, first: usize, has_ended: bool) -> usize {
        if self.inbox.is_empty() {
            return 0;
        }
        let entries = self.entries[first..].iter();
        let mut taken: Vec<_> = entries
            .filter_map(|entry| entry.record.signal_number())
            .collect();
        taken.sort_unstable();
        let is_gone = |it: &mut StoredSignal| has_ended || taken.binary_search(&it.number).is_ok();
        let gone = self.inbox.extract_if(.., is_gone);
        gone.map(|stored| weight(&stored.signal)).sum()
    }
}

impl Tasks {
    fn put_signal(
        &mut self,
        scope: &Scope,
        id: TaskId,
        signal: &Signal,
        limit: usize,
        sent: Timestamp,
    ) -> Result<bool, StoreError> {
        let task = match self.get_mut(scope, id) {
            Some(task) if !task.summary.state.is_finished() => task,
            _ => return Ok(false),
        };
        let size = |stored: &StoredSignal| Signal::OVERHEAD_BYTES + stored.signal.value.len();
        if task.inbox.iter().map(size).sum::<usize>() >= limit {
            return Err(StoreError::InboxFull);
        }
        let info = task.info.clone();
        let weight = weight(signal);
        if !self.make_room(&info, weight, &mut Vec::new()) {
            return Err(StoreError::Full);
        }
        let Some(task) = self.by_id.get_mut(&id) else {
            return Ok(false);
        };
        self.signals_sent += 1;
        task.inbox
            .push(StoredSignal::new(self.signals_sent, sent, signal.clone()));
        task.bytes += weight;
        self.bytes += weight;
        let old = task.summary;
        task.summary.has_signals = true;
        self.index.update(&info, Some(old), Some(task.summary));
        Ok(true)
    }
}

impl WakeupStore for MemoryStore {
    fn due<'a>(
        &'a self,
        agent: &'a str,
        now: Timestamp,
        limit: usize,
        skipped: &'a [Arc<str>],
    ) -> Pending<'a, Due> {
        self.with_tasks(|tasks| {
            let agent = agent.into();
            let ids = if skipped.is_empty() {
                tasks.index.due(&agent, now, limit)
            } else {
                tasks.index.due_of_others(&agent, now, limit, skipped)
            };
            let due = ids.into_iter().filter_map(|id| tasks.get(id));
            let due = due.map(|task| (task.info.scope.clone(), task.info.id));
            Due::new(due.collect(), tasks.index.next_due(&agent, now))
        })
    }

    fn put_signal<'a>(
        &'a self,
        scope: &'a Scope,
        task: TaskId,
        signal: &'a Signal,
        limit: usize,
    ) -> Pending<'a, bool> {
        let outcome = lock(&self.tasks).put_signal(scope, task, signal, limit, self.clock.now());
        Box::pin(ready(outcome))
    }

    fn signals<'a>(&'a self, scope: &'a Scope, task: TaskId) -> Pending<'a, Vec<StoredSignal>> {
        self.with_tasks(|tasks| match tasks.get_mut(scope, task) {
            Some(task) => task.inbox.clone(),
            None => Vec::new(),
        })
    }
}
