//! Bringing one claimed webhook up to date.

use std::time::Duration;

use tokio::time::{sleep, timeout};

use super::Sender;
use super::payload::{bodies, needs_earlier_entries};
use crate::error::describe;
use crate::log::entry::{TaskLog, last_status, state_of};
use crate::quota::{FREE_BYTES, NoRoom, Share};
use crate::report::report;
use crate::store::{Claim, Store, StoreError, WebhookStore};

/// Longer than the wait for a connection and one post, so that a webhook has one sender at a time.
pub(super) const LEASE: Duration = Duration::from_secs(15);
/// A claim that gets no connection in this time is put back for as long.
const CONNECTION_WAIT: Duration = Duration::from_secs(3);
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(300);
/// With these pauses, a little over an hour.
const TRIES: u32 = 24;
/// A webhook is tried for as long as its task lasts, as the spec demands, and then for this long.
const AFTER_THE_END: Duration = Duration::from_secs(3600);
/// Paces the putting back of claims, which would else keep the store busy with a long backlog.
const MAKING_WAY: Duration = Duration::from_millis(100);

pub(super) struct Delivery<'a> {
    sender: &'a Sender,
    store: &'a dyn Store,
    webhooks: &'a dyn WebhookStore,
    claim: Claim,
}

impl<'a> Delivery<'a> {
    /// `None` if the store keeps no webhooks.
    pub(super) fn new(sender: &'a Sender, store: &'a dyn Store, claim: Claim) -> Option<Self> {
        Some(Self {
            sender,
            store,
            webhooks: store.webhooks()?,
            claim,
        })
    }

    pub(super) async fn run(mut self) -> Result<(), StoreError> {
        let connection = self.sender.connections.acquire(&self.claim);
        let Ok(_connection) = timeout(CONNECTION_WAIT, connection).await else {
            return self.release(CONNECTION_WAIT).await;
        };
        match self.read_log().await {
            Ok(Some((log, first))) => {
                let Ok(_memory) = self.reserve_memory(&log) else {
                    drop(log);
                    return self.release(CONNECTION_WAIT).await;
                };
                self.post_all(&log, first).await
            }
            Ok(None) => Ok(()),
            // An operator may mend the log, but the webhook must not wait for that for ever.
            Err(StoreError::Damaged(cause)) => self.try_later(&cause, true).await,
            Err(error) => Err(error),
        }
    }

    /// A silent receiver makes a delivery hold its log until the post times out.
    fn reserve_memory(&self, log: &TaskLog) -> Result<Share, NoRoom> {
        let bytes: usize = log.entries.iter().map(|entry| entry.record.weight()).sum();
        let counted = if bytes > FREE_BYTES { bytes } else { 0 };
        let owner = self.claim.scope.owner.as_deref();
        self.sender.memory.take(owner, counted)
    }

    /// Puts back a claim whose caller has its whole share, so that others' come first.
    pub(super) async fn make_way(self) -> Result<(), StoreError> {
        sleep(MAKING_WAY).await;
        self.release(CONNECTION_WAIT).await
    }

    /// The log from the cursor on, or all of it if need be, with the number of its first entry.
    async fn read_log(&self) -> Result<Option<(TaskLog, u64)>, StoreError> {
        let claim = &self.claim;
        let read_from = async |first| {
            let log = self.store.read(&claim.scope, claim.task, first).await?;
            Ok(log.map(|log| (log, first)))
        };
        match read_from(claim.cursor).await? {
            Some((news, 1..)) if needs_earlier_entries(&claim.webhook, &news) => read_from(0).await,
            news => Ok(news),
        }
    }

    async fn post_all(&mut self, log: &TaskLog, first: u64) -> Result<(), StoreError> {
        let mut has_posted = false;
        for place in (self.claim.cursor - first) as usize..log.entries.len() {
            if !log.entries[place].record.is_pushed() {
                continue;
            }
            for body in bodies(&self.claim.webhook, log, place) {
                // A lease covers one post. Renewing it also finds out if the webhook was deleted.
                if has_posted && !self.webhooks.save_claim(&self.claim, LEASE, false).await? {
                    return Ok(());
                }
                has_posted = true;
                if let Err(error) = self.sender.client.post(&self.claim.webhook, body).await {
                    let may_give_up = self.has_long_ended(log);
                    return self.try_later(&describe(&*error), may_give_up).await;
                }
            }
            self.claim.cursor = first + place as u64 + 1;
            self.claim.failures = 0;
        }
        self.claim.cursor = first + log.entries.len() as u64;
        let ended = state_of(&log.entries).is_finished();
        self.webhooks
            .save_claim(&self.claim, Duration::ZERO, ended)
            .await?;
        Ok(())
    }

    fn has_long_ended(&self, log: &TaskLog) -> bool {
        last_status(&log.entries).is_some_and(|(state, at)| {
            state.is_finished() && self.store.now().since(at) >= AFTER_THE_END
        })
    }

    /// Counts a failure, and if it may, gives up after too many.
    async fn try_later(&mut self, cause: &str, may_give_up: bool) -> Result<(), StoreError> {
        self.claim.failures = self.claim.failures.saturating_add(1);
        let claim = &self.claim;
        if may_give_up && claim.failures >= TRIES {
            report(
                &claim.scope.agent,
                Some(claim.task),
                "gave up on a webhook",
                cause,
            );
            return self
                .webhooks
                .delete(&claim.scope, claim.task, &claim.webhook.id)
                .await;
        }
        tracing::warn!(task = %claim.task, cause, "a webhook failed, and will be tried again");
        let pause = FIRST_PAUSE.saturating_mul(2_u32.saturating_pow(claim.failures - 1));
        self.release(pause.min(LONGEST_PAUSE)).await
    }

    /// Lets the webhook be claimed again after a pause.
    async fn release(&self, pause: Duration) -> Result<(), StoreError> {
        self.webhooks.save_claim(&self.claim, pause, false).await?;
        Ok(())
    }
}
