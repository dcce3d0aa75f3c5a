//! Floor 5: delivering a task's events to its webhooks, in order and at least once.
//!
//! The store is the queue, so a waiting task costs nothing and a restart loses nothing.

mod connections;
mod delivery;
mod guard;
mod payload;
mod receiver;

use std::sync::{Arc, Weak};
use std::time::Duration;

use futures_util::future::BoxFuture;
use tokio::sync::Semaphore;
use tokio::time::timeout;

use self::connections::ConnectionLimits;
use self::delivery::{Delivery, LEASE};
use self::guard::AddressGuard;
use self::receiver::ReceiverClient;
use crate::engine::Engine;
use crate::engine::webhook_policy::WebhookPolicy;
use crate::error::{Error, FailureKind};
use crate::protocol::error::ProtocolError;
use crate::protocol::request::PushConfig;
use crate::quota::Quota;
use crate::store::{Store, StoreError};

/// Other replicas' writes, and pauses that end, wake no one, so the store is also polled.
const POLL: Duration = Duration::from_millis(250);
/// How many of an agent's webhooks are claimed at once.
const CLAIMS: usize = 2048;
/// Each delivery also holds its request, which is about as large again.
const DELIVERY_BYTES: usize = 128 << 20;

/// Turns on push notifications. Targets that are not on the public internet are refused.
#[derive(Clone, Debug, Default)]
pub struct Push {
    allowed_hosts: Vec<String>,
}

impl Push {
    /// Allows public targets only.
    pub fn new() -> Self {
        Self::default()
    }

    /// Allows one private or loopback host, on any port, by the name or address that URLs give it.
    #[must_use]
    pub fn allow_host(mut self, host: impl Into<String>) -> Self {
        self.allowed_hosts.push(host.into());
        self
    }
}

/// Delivers the webhooks of all of a server's agents.
pub(crate) struct Sender {
    client: ReceiverClient,
    connections: ConnectionLimits,
    /// The large logs that deliveries hold while they post.
    memory: Quota,
}

impl WebhookPolicy for Sender {
    fn check<'a>(&'a self, config: &'a PushConfig) -> BoxFuture<'a, Result<(), ProtocolError>> {
        Box::pin(self.client.check(config))
    }
}

impl Sender {
    pub(crate) fn new(push: &Push) -> Result<Arc<Self>, Error> {
        let guard = AddressGuard::new(&push.allowed_hosts)?;
        Ok(Arc::new(Self {
            client: ReceiverClient::new(guard)?,
            connections: ConnectionLimits::new(),
            memory: Quota::new(DELIVERY_BYTES),
        }))
    }

    /// Refuses a store that could not keep the webhooks which the card would offer.
    pub(crate) fn check_store(store: &dyn Store) -> Result<(), Error> {
        if store.webhooks().is_some() {
            return Ok(());
        }
        let store = store.describe();
        let message = format!("`push` needs a store that keeps webhooks, and {store} does not");
        Err(Error::new(FailureKind::Setting, message))
    }

    /// Delivers one agent's webhooks until its engine closes.
    pub(crate) async fn run(self: Arc<Self>, engine: Weak<Engine>) {
        let claim_slots = Arc::new(Semaphore::new(CLAIMS));
        let shares = Quota::new(CLAIMS);
        while let Some(engine) = engine.upgrade() {
            let tasks = engine.tasks.clone();
            let agent = engine.catalog.id.clone();
            drop(engine);
            let Some(webhooks) = tasks.store.webhooks() else {
                return;
            };
            if tasks.is_closed() {
                return;
            }
            let claims = match webhooks
                .claim(&agent, claim_slots.available_permits(), LEASE)
                .await
            {
                Ok(claims) => claims,
                Err(StoreError::Closed) => return,
                Err(error) => {
                    tasks.report_fault(&agent, "cannot look for webhooks", &error.to_string());
                    Vec::new()
                }
            };
            for claim in claims {
                let sender = self.clone();
                let tasks = tasks.clone();
                let slot = claim_slots.clone().try_acquire_owned();
                let share = shares.take(claim.scope.owner.as_deref(), 1);
                tokio::spawn(async move {
                    if let Some(delivery) = Delivery::new(&sender, &*tasks.store, claim) {
                        // If the store fails, the lease lapses and the webhook is claimed again.
                        let _ = match share {
                            Ok(_share) => delivery.run().await,
                            Err(_) => delivery.make_way().await,
                        };
                    }
                    drop(slot);
                    tasks.published.notify_one();
                });
            }
            let _ = timeout(POLL, tasks.published.notified()).await;
        }
    }
}
