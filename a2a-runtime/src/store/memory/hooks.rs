//! The memory store's webhooks.

use std::time::Duration;

use super::tasks::{Hook, Tasks};
use crate::protocol::json;
use crate::protocol::timestamp::Timestamp;
use crate::store::{Claim, Scope, StoreError, TaskId, Webhook};

impl Tasks {
    pub(super) fn put_webhook(
        &mut self,
        mut webhook: Webhook,
        cap: usize,
        capacity: usize,
    ) -> Result<bool, StoreError> {
        let (id, weight) = (
            webhook.task,
            size_of::<Hook>() + json::to_vec(&webhook.config).len(),
        );
        let Some(info) = self.get(&webhook.scope, id).map(|task| task.info.clone()) else {
            return Ok(false);
        };
        if !self.make_room(&info, weight, capacity, &mut Vec::new()) {
            return Err(StoreError::Full);
        }
        let Some(task) = self.get(&webhook.scope, id) else {
            return Ok(false);
        };
        let place = task
            .hooks
            .binary_search_by(|hook| hook.claim.webhook.id.cmp(&webhook.id));
        let target = task.entries.len() as u64;
        let known = place
            .ok()
            .and_then(|place| task.hooks[place].claim.webhook.cursor);
        let cursor = known.or(webhook.cursor).unwrap_or(target);
        if task.state.is_finished() && cursor >= target {
            webhook.config = webhook.config.without_secrets();
        }
        webhook.cursor = Some(cursor);
        let freed = match place {
            Ok(place) => {
                task.hooks[place].claim.webhook = webhook;
                std::mem::replace(&mut task.hooks[place].weight, weight)
            }
            Err(_) if task.hooks.len() >= cap => return Ok(false),
            Err(place) => {
                let claim = Claim {
                    webhook,
                    failures: 0,
                    token: 0,
                };
                task.hooks.insert(
                    place,
                    Hook {
                        claim,
                        target,
                        not_before: Timestamp(0),
                        weight,
                    },
                );
                0
            }
        };
        self.bytes = self.bytes + weight - freed;
        self.due
            .insert((info.scope.agent.clone(), Timestamp(0), id));
        Ok(true)
    }

    pub(super) fn delete_webhook(&mut self, scope: &Scope, task: TaskId, id: &str) {
        let Some(task) = self.get(scope, task) else {
            return;
        };
        let freed: usize = task
            .hooks
            .extract_if(.., |hook| hook.claim.webhook.id == id)
            .map(|hook| hook.weight)
            .sum();
        self.bytes -= freed;
    }

    /// Those that have waited longest come first.
    pub(super) fn claim_webhooks(
        &mut self,
        agent: &str,
        limit: usize,
        lease: Duration,
    ) -> Vec<Claim> {
        let (now, mut claims) = (Timestamp::now(), Vec::new());
        let ripe = (agent.into(), Timestamp(0), TaskId::nil())..(agent.into(), now, TaskId::nil());
        while claims.len() < limit
            && let Some((agent, _, id)) = self
                .due
                .range(ripe.clone())
                .next()
                .cloned()
                .and_then(|it| self.due.take(&it))
        {
            for hook in self
                .all
                .get_mut(&id)
                .into_iter()
                .flat_map(|task| &mut task.hooks)
            {
                if hook.claim.webhook.cursor < Some(hook.target) {
                    if hook.not_before <= now && claims.len() < limit {
                        (hook.not_before, hook.claim.token) = (now.plus(lease), now.0);
                        claims.push(hook.claim.clone());
                    }
                    self.due.insert((agent.clone(), hook.not_before, id));
                }
            }
        }
        claims
    }

    pub(super) fn save_claim(&mut self, claim: &Claim, hold: Duration, ended: bool) -> bool {
        let Webhook {
            scope,
            task,
            id,
            cursor,
            ..
        } = &claim.webhook;
        let mut hooks = self
            .get(scope, *task)
            .into_iter()
            .flat_map(|task| &mut task.hooks);
        let mine =
            hooks.find(|hook| hook.claim.webhook.id == *id && hook.claim.token == claim.token);
        let Some(Hook {
            claim: saved,
            not_before,
            ..
        }) = mine
        else {
            return false;
        };
        (saved.webhook.cursor, saved.failures) = (*cursor, claim.failures);
        if ended {
            saved.webhook.config = std::mem::take(&mut saved.webhook.config).without_secrets();
        }
        let next = Timestamp::now().plus(hold);
        let lease = std::mem::replace(not_before, next);
        // Another webhook of the task may have the same lease, so the task is looked at anew.
        self.due.remove(&(scope.agent.clone(), lease, *task));
        self.due
            .insert((scope.agent.clone(), next.min(Timestamp::now()), *task));
        true
    }
}
