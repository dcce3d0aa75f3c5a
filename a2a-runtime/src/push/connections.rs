//! Sharing the connections among receivers, so that a silent one holds up only itself.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};

use reqwest::Url;
use tokio::sync::Semaphore;

use super::CLAIMS;
use crate::sync::lock;

const IN_ALL: usize = 256;
const TO_ONE_ORIGIN: usize = 32;

pub(super) struct ConnectionLimits {
    in_all: Semaphore,
    by_origin: Mutex<HashMap<String, Weak<Semaphore>>>,
}

impl ConnectionLimits {
    pub(super) fn new() -> Self {
        Self {
            in_all: Semaphore::new(IN_ALL),
            by_origin: Mutex::default(),
        }
    }

    /// Waits until a connection to this URL may be made. Dropping the result gives it back.
    pub(super) async fn acquire(&self, url: &str) -> impl Sized + use<'_> {
        let of_origin = self.limit_of_origin(url).acquire_owned().await;
        (of_origin, self.in_all.acquire().await)
    }

    fn limit_of_origin(&self, url: &str) -> Arc<Semaphore> {
        let origin = Url::parse(url.trim()).map(|url| url.origin().ascii_serialization());
        let mut by_origin = lock(&self.by_origin);
        // Only an origin with a claim is in use, so past this size most are not.
        if by_origin.len() > 2 * CLAIMS {
            by_origin.retain(|_, limit| limit.strong_count() > 0);
        }
        let slot = by_origin.entry(origin.unwrap_or_default()).or_default();
        if let Some(limit) = slot.upgrade() {
            return limit;
        }
        let limit = Arc::new(Semaphore::new(TO_ONE_ORIGIN));
        *slot = Arc::downgrade(&limit);
        limit
    }
}
