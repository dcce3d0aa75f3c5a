//! The memory store's webhooks.

use std::collections::BTreeSet;
use std::future::ready;
use std::mem;
use std::sync::Arc;
use std::time::Duration;

use super::MemoryStore;
use super::tasks::{StoredTask, Tasks};
use crate::protocol::json;
use crate::protocol::request::PushConfig;
use crate::protocol::timestamp::Timestamp;
use crate::store::queries::OWED_GRACE;
use crate::store::{Claim, Pending, Scope, StoreError, TaskId, Webhook, WebhookStore};
use crate::sync::lock;

const AT_ONCE: Timestamp = Timestamp(0);

pub(super) struct StoredWebhook {
    /// The latest claim on it, or what the first will start from.
    claim: Claim,
    /// The length of the log when it last had something to deliver.
    target: u64,
    not_before: Timestamp,
    weight: usize,
}

pub(super) fn weight(webhook: &Webhook) -> usize {
    size_of::<StoredWebhook>() + json::to_vec(&webhook.config).len()
}

/// When to look at a task's webhooks next, by agent. Looking too often does no harm.
#[derive(Default)]
pub(super) struct DeliveryQueue(BTreeSet<(Arc<str>, Timestamp, TaskId)>);

impl DeliveryQueue {
    /// Makes a task's webhooks due, if its entries from number `first` on have news for them.
    pub(super) fn note_entries(&mut self, task: &mut StoredTask, first: usize) {
        let mut added = task.entries[first..].iter();
        if task.webhooks.is_empty() || !added.any(|entry| entry.record.is_pushed()) {
            return;
        }
        let length = task.length();
        for stored in &mut task.webhooks {
            stored.target = length;
        }
        self.schedule(&task.info.scope, AT_ONCE, task.info.id);
    }

    fn schedule(&mut self, scope: &Scope, at: Timestamp, task: TaskId) {
        self.0.insert((scope.agent.clone(), at, task));
    }

    fn cancel(&mut self, scope: &Scope, at: Timestamp, task: TaskId) {
        self.0.remove(&(scope.agent.clone(), at, task));
    }

    fn pop_due(&mut self, agent: &Arc<str>, now: Timestamp) -> Option<TaskId> {
        let key_at = |at| (agent.clone(), at, TaskId::nil());
        let first = self.0.range(key_at(AT_ONCE)..key_at(now)).next()?.clone();
        self.0.remove(&first);
        Some(first.2)
    }
}

impl StoredTask {
    /// Whether retention has to keep it for a webhook that has something to deliver.
    pub(super) fn is_owed(&self, cutoff: Timestamp) -> bool {
        let is_behind = |stored: &StoredWebhook| stored.claim.cursor < stored.target;
        self.summary.at >= cutoff.minus(OWED_GRACE) && self.webhooks.iter().any(is_behind)
    }

    fn find_webhook(&self, id: &str) -> Result<usize, usize> {
        self.webhooks
            .binary_search_by(|stored| stored.claim.webhook.id.as_str().cmp(id))
    }
}

impl Tasks {
    /// Adds or replaces a webhook for which room has been made. False if the task is missing.
    pub(super) fn insert_webhook(
        &mut self,
        id: TaskId,
        webhook: &Webhook,
        from: Option<u64>,
    ) -> bool {
        let Some(task) = self.by_id.get_mut(&id) else {
            return false;
        };
        let length = task.length();
        let place = task.find_webhook(&webhook.id).unwrap_or_else(|place| {
            let scope = task.info.scope.clone();
            let cursor = from.unwrap_or(length);
            let stored = StoredWebhook {
                claim: Claim::new(scope, id, webhook.clone(), cursor, 0, 0),
                target: length,
                not_before: AT_ONCE,
                weight: 0,
            };
            task.webhooks.insert(place, stored);
            place
        });
        let stored = &mut task.webhooks[place];
        stored.claim.webhook = webhook.clone();
        if task.summary.state.is_finished() && stored.claim.cursor >= length {
            erase_secrets(&mut stored.claim.webhook);
        }
        let freed = mem::replace(&mut stored.weight, weight(webhook));
        task.bytes = task.bytes + stored.weight - freed;
        self.bytes = self.bytes + stored.weight - freed;
        self.deliveries.schedule(&task.info.scope, AT_ONCE, id);
        true
    }

    fn put_webhook(
        &mut self,
        scope: &Scope,
        id: TaskId,
        webhook: &Webhook,
        from: Option<u64>,
        limit: usize,
    ) -> Result<bool, StoreError> {
        let Some(task) = self.get_mut(scope, id) else {
            return Ok(false);
        };
        if task.find_webhook(&webhook.id).is_err() && task.webhooks.len() >= limit {
            return Ok(false);
        }
        let info = task.info.clone();
        if !self.make_room(&info, weight(webhook), &mut Vec::new()) {
            return Err(StoreError::Full);
        }
        Ok(self.insert_webhook(id, webhook, from))
    }

    fn claim_webhooks(
        &mut self,
        agent: &Arc<str>,
        limit: usize,
        now: Timestamp,
        lease: Duration,
    ) -> Vec<Claim> {
        let mut claims = Vec::new();
        while claims.len() < limit
            && let Some(id) = self.deliveries.pop_due(agent, now)
        {
            let Some(task) = self.by_id.get_mut(&id) else {
                continue;
            };
            for stored in &mut task.webhooks {
                if stored.claim.cursor >= stored.target {
                    continue;
                }
                if stored.not_before <= now && claims.len() < limit {
                    stored.not_before = now.plus(lease);
                    stored.claim.token = now.0;
                    claims.push(stored.claim.clone());
                }
                self.deliveries
                    .schedule(&task.info.scope, stored.not_before, id);
            }
        }
        claims
    }

    fn save_claim(&mut self, claim: &Claim, now: Timestamp, hold: Duration, ended: bool) -> bool {
        let Some(task) = self.get_mut(&claim.scope, claim.task) else {
            return false;
        };
        let Ok(place) = task.find_webhook(&claim.webhook.id) else {
            return false;
        };
        let stored = &mut task.webhooks[place];
        if stored.claim.token != claim.token {
            return false;
        }
        stored.claim.cursor = claim.cursor;
        stored.claim.failures = claim.failures;
        if ended {
            erase_secrets(&mut stored.claim.webhook);
        }
        let lease_end = mem::replace(&mut stored.not_before, now.plus(hold));
        // Another webhook of the task may have had the same lease, so all are looked at anew.
        self.deliveries.cancel(&claim.scope, lease_end, claim.task);
        self.deliveries.schedule(&claim.scope, now, claim.task);
        true
    }
}

fn erase_secrets(webhook: &mut Webhook) {
    webhook.config = mem::take(&mut webhook.config).without_secrets();
}

impl WebhookStore for MemoryStore {
    fn put<'a>(
        &'a self,
        scope: &'a Scope,
        task: TaskId,
        webhook: &'a Webhook,
        from: Option<u64>,
        limit: usize,
    ) -> Pending<'a, bool> {
        let outcome = lock(&self.tasks).put_webhook(scope, task, webhook, from, limit);
        Box::pin(ready(outcome))
    }

    fn list<'a>(&'a self, scope: &'a Scope, task: TaskId) -> Pending<'a, Vec<PushConfig>> {
        self.with_tasks(|tasks| {
            let Some(task) = tasks.get_mut(scope, task) else {
                return Vec::new();
            };
            let all = task.webhooks.iter();
            all.map(|stored| stored.claim.webhook.config.clone())
                .collect()
        })
    }

    fn delete<'a>(&'a self, scope: &'a Scope, task: TaskId, id: &'a str) -> Pending<'a, ()> {
        self.with_tasks(|tasks| {
            if let Some(task) = tasks.get_mut(scope, task)
                && let Ok(place) = task.find_webhook(id)
            {
                let freed = task.webhooks.remove(place).weight;
                task.bytes -= freed;
                tasks.bytes -= freed;
            }
        })
    }

    fn claim<'a>(
        &'a self,
        agent: &'a str,
        limit: usize,
        lease: Duration,
    ) -> Pending<'a, Vec<Claim>> {
        self.with_tasks(|tasks| tasks.claim_webhooks(&agent.into(), limit, self.clock.now(), lease))
    }

    fn save_claim<'a>(
        &'a self,
        claim: &'a Claim,
        hold: Duration,
        ended: bool,
    ) -> Pending<'a, bool> {
        self.with_tasks(|tasks| tasks.save_claim(claim, self.clock.now(), hold, ended))
    }
}
