//! The job of queueing push notifications.

use std::time::Duration;

use super::{Pending, Scope, TaskId};
use crate::protocol::request::PushConfig;

/// Keeps each task's webhooks, and how far in its log each has been told.
///
/// A webhook is due while an entry at or after its cursor [is pushed](super::Record::is_pushed).
/// It is deleted with its task.
pub trait WebhookStore: Send + Sync {
    /// Adds a webhook that is told of the entries from number `from` on, or with `None` of those
    /// yet to come. It replaces the one with its id, whose cursor stays. Returns false if the task
    /// is missing, or has `limit` others.
    fn put<'a>(
        &'a self,
        scope: &'a Scope,
        task: TaskId,
        webhook: &'a Webhook,
        from: Option<u64>,
        limit: usize,
    ) -> Pending<'a, bool>;

    /// A task's webhooks, ordered by id.
    fn list<'a>(&'a self, scope: &'a Scope, task: TaskId) -> Pending<'a, Vec<PushConfig>>;

    /// Removes a webhook, if it exists.
    fn delete<'a>(&'a self, scope: &'a Scope, task: TaskId, id: &'a str) -> Pending<'a, ()>;

    /// Takes webhooks that are due, longest waiting first. No one else gets them during `lease`.
    fn claim<'a>(
        &'a self,
        agent: &'a str,
        limit: usize,
        lease: Duration,
    ) -> Pending<'a, Vec<Claim>>;

    /// Saves a claim's cursor and failures, and keeps others off it for the time of `hold`. With
    /// `ended`, its token and credentials are erased. Returns false if the claim has been lost.
    fn save_claim<'a>(&'a self, claim: &'a Claim, hold: Duration, ended: bool)
    -> Pending<'a, bool>;
}

/// A receiver of one task's events.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Webhook {
    /// Unique within the task.
    pub id: String,
    /// Where and how to deliver.
    pub config: PushConfig,
    /// Whether the receiver speaks A2A 0.3.
    pub legacy: bool,
}

impl Webhook {
    /// A webhook with the id of its config.
    pub fn new(config: PushConfig, legacy: bool) -> Self {
        Self {
            id: config.id.clone().unwrap_or_default(),
            config,
            legacy,
        }
    }
}

/// A webhook that one sender holds.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Claim {
    /// Whose task it is.
    pub scope: Scope,
    /// The task.
    pub task: TaskId,
    /// The webhook.
    pub webhook: Webhook,
    /// The number of the next entry to deliver.
    pub cursor: u64,
    /// How often that delivery has failed.
    pub failures: u32,
    /// Tells this claim from later ones on the same webhook.
    pub token: i64,
}

impl Claim {
    /// A claim with these fields.
    pub fn new(
        scope: Scope,
        task: TaskId,
        webhook: Webhook,
        cursor: u64,
        failures: u32,
        token: i64,
    ) -> Self {
        Self {
            scope,
            task,
            webhook,
            cursor,
            failures,
            token,
        }
    }
}
