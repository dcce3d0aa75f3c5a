//! The store that keeps nothing across a restart, within a bound in bytes.

mod hooks;
mod tasks;

use std::future::ready;
use std::sync::Mutex;
use std::time::Duration;

use self::tasks::{Shelf, Tasks};
use super::{
    Append, Claim, ListQuery, Pending, Position, Scope, Store, StoreError, TaskId, TaskInfo,
    TaskLog, Webhook,
};
use crate::protocol::request::PushConfig;
use crate::protocol::task::TaskState;
use crate::protocol::timestamp::Timestamp;
use crate::sync::lock;

pub(super) struct Memory {
    tasks: Mutex<Tasks>,
    capacity: usize,
}

impl Memory {
    pub(super) fn new(capacity: usize) -> Self {
        Self {
            tasks: Mutex::default(),
            capacity,
        }
    }

    fn with<'a, T: Send + 'a>(&self, work: impl FnOnce(&mut Tasks) -> T) -> Pending<'a, T> {
        Box::pin(ready(Ok(work(&mut lock(&self.tasks)))))
    }
}

impl Store for Memory {
    fn describe(&self) -> String {
        format!("memory, up to {} MiB, lost at exit", self.capacity >> 20)
    }

    fn append(&self, append: Append) -> Pending<'_, ()> {
        let weight = append
            .entries
            .iter()
            .map(|entry| entry.record.weight())
            .sum();
        // Freed after the lock is released.
        let mut evicted = Vec::new();
        let outcome: Result<(), StoreError> =
            lock(&self.tasks).append(append, weight, self.capacity, &mut evicted);
        Box::pin(ready(outcome))
    }

    fn read<'a>(&'a self, scope: &'a Scope, id: TaskId, from: u64) -> Pending<'a, Option<TaskLog>> {
        self.with(|tasks| Some(tasks.get(scope, id)?.log(from as usize)))
    }

    fn list<'a>(&'a self, query: &'a ListQuery) -> Pending<'a, (Vec<TaskLog>, u64)> {
        self.with(|tasks| {
            let shelf = query
                .context_id
                .clone()
                .map_or(Shelf::Owner, Shelf::Context);
            let Some(group) = tasks.group(&query.scope, shelf) else {
                return (Vec::new(), 0);
            };
            let all = &group.by_status;
            let start = query
                .since
                .map_or(0, |since| all.partition_point(|(at, _)| *at < since));
            let end = query.before.map_or(all.len(), |before| {
                all.partition_point(|place| *place < before)
            });
            let matching = |end: usize| {
                let found = all
                    .range(start..end.max(start))
                    .rev()
                    .filter_map(|(_, id)| tasks.all.get(id));
                found.filter(|task| query.state.is_none_or(|state| task.state == state))
            };
            let total = if query.state.is_some() {
                matching(all.len()).count()
            } else {
                all.len() - start
            };
            (
                matching(end)
                    .take(query.limit)
                    .map(|task| task.log(0))
                    .collect(),
                total as u64,
            )
        })
    }

    fn conversation<'a>(
        &'a self,
        task: &'a TaskInfo,
        before: Option<Position>,
        since: Option<Timestamp>,
        limit: usize,
    ) -> Pending<'a, Vec<TaskLog>> {
        self.with(|tasks| {
            let Some(group) = tasks.group(&task.scope, Shelf::of_conversation(task)) else {
                return Vec::new();
            };
            if let Some(since) = since {
                let changed = group
                    .by_status
                    .iter()
                    .rev()
                    .take_while(|(at, _)| *at >= since);
                let mut found: Vec<_> = changed.filter_map(|(_, id)| tasks.all.get(id)).collect();
                found.retain(|task| {
                    before.is_none_or(|before| (task.info.created, task.info.id) < before)
                });
                found.sort_unstable_by_key(|task| std::cmp::Reverse(task.info.created));
                return found.iter().take(limit).map(|task| task.log(0)).collect();
            }
            let all = &group.by_start;
            let end = before.map_or(all.len(), |before| {
                all.partition_point(|place| *place < before)
            });
            all.range(..end)
                .rev()
                .take(limit)
                .filter_map(|(_, id)| Some(tasks.all.get(id)?.log(0)))
                .collect()
        })
    }

    fn recent<'a>(&'a self, agent: &'a str, limit: usize) -> Pending<'a, Vec<TaskLog>> {
        self.with(|tasks| {
            let mut own: Vec<_> = tasks.of_agent(agent).collect();
            own.sort_unstable_by_key(|task| std::cmp::Reverse(task.info.created));
            own.iter().take(limit).map(|task| task.log(0)).collect()
        })
    }

    fn expire<'a>(
        &'a self,
        agent: &'a str,
        cutoff: Timestamp,
        from: TaskId,
    ) -> Pending<'a, Option<TaskId>> {
        self.with(|tasks| tasks.expire(agent, cutoff).then_some(from))
    }

    fn abandoned<'a>(
        &'a self,
        agent: &'a str,
        own: bool,
    ) -> Pending<'a, Vec<(Scope, TaskId, u64)>> {
        self.with(|tasks| {
            let working = tasks
                .of_agent(agent)
                .take_while(|_| own)
                .filter(|task| task.state == TaskState::Working);
            working
                .map(|task| {
                    (
                        task.info.scope.clone(),
                        task.info.id,
                        task.entries.len() as u64,
                    )
                })
                .collect()
        })
    }

    fn is_full(&self) -> bool {
        lock(&self.tasks).is_full(self.capacity)
    }

    fn put_webhook(&self, webhook: Webhook, cap: usize) -> Pending<'_, bool> {
        Box::pin(ready(lock(&self.tasks).put_webhook(
            webhook,
            cap,
            self.capacity,
        )))
    }

    fn webhooks<'a>(&'a self, scope: &'a Scope, task: TaskId) -> Pending<'a, Vec<PushConfig>> {
        self.with(|tasks| {
            let hooks = tasks
                .get(scope, task)
                .into_iter()
                .flat_map(|task| &task.hooks);
            hooks
                .map(|hook| hook.claim.webhook.config.clone())
                .collect()
        })
    }

    fn delete_webhook<'a>(
        &'a self,
        scope: &'a Scope,
        task: TaskId,
        id: &'a str,
    ) -> Pending<'a, ()> {
        self.with(|tasks| tasks.delete_webhook(scope, task, id))
    }

    fn claim_webhooks<'a>(
        &'a self,
        agent: &'a str,
        limit: usize,
        lease: Duration,
    ) -> Pending<'a, Vec<Claim>> {
        self.with(|tasks| tasks.claim_webhooks(agent, limit, lease))
    }

    fn save_claim<'a>(
        &'a self,
        claim: &'a Claim,
        hold: Duration,
        ended: bool,
    ) -> Pending<'a, bool> {
        self.with(|tasks| tasks.save_claim(claim, hold, ended))
    }
}
