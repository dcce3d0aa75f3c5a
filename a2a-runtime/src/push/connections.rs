//! Sharing the connections, so that a silent receiver or a busy caller holds up only itself.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};

use reqwest::Url;
use tokio::sync::Semaphore;

use super::CLAIMS;
use crate::store::Claim;
use crate::sync::lock;

const IN_ALL: usize = 256;
const FOR_ONE_CALLER: usize = 192;
/// For each caller, because many may use the same service, where only one's address hangs.
const TO_ONE_ORIGIN: usize = 32;

/// A caller, and one origin or all of them.
type Group = (Option<Arc<str>>, Option<String>);

pub(super) struct ConnectionLimits {
    in_all: Semaphore,
    by_group: Mutex<HashMap<Group, Weak<Semaphore>>>,
}

impl ConnectionLimits {
    pub(super) fn new() -> Self {
        Self {
            in_all: Semaphore::new(IN_ALL),
            by_group: Mutex::default(),
        }
    }

    /// Waits until a connection for this webhook may be made. Dropping the result gives it back.
    pub(super) async fn acquire(&self, claim: &Claim) -> impl Sized + use<'_> {
        let owner = &claim.scope.owner;
        let url = Url::parse(claim.webhook.config.url.trim());
        let origin = url.map(|url| url.origin().ascii_serialization());
        let group = (owner.clone(), Some(origin.unwrap_or_default()));
        let of_origin = self.limit_of(group, TO_ONE_ORIGIN).acquire_owned().await;

        let size = if owner.is_some() {
            FOR_ONE_CALLER
        } else {
            IN_ALL
        };
        let of_caller = self
            .limit_of((owner.clone(), None), size)
            .acquire_owned()
            .await;
        (of_origin, of_caller, self.in_all.acquire().await)
    }

    fn limit_of(&self, group: Group, size: usize) -> Arc<Semaphore> {
        let mut by_group = lock(&self.by_group);
        // Only the two groups of each claim are in use, so past this size most are not.
        if by_group.len() > 4 * CLAIMS {
            by_group.retain(|_, limit| limit.strong_count() > 0);
        }
        let slot = by_group.entry(group).or_default();
        if let Some(limit) = slot.upgrade() {
            return limit;
        }
        let limit = Arc::new(Semaphore::new(size));
        *slot = Arc::downgrade(&limit);
        limit
    }
}
