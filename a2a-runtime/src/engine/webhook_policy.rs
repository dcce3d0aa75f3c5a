//! Whether webhooks are offered, and which ones are allowed.

use futures_util::future::BoxFuture;

use super::Engine;
use crate::protocol::error::{ErrorKind, ProtocolError};
use crate::protocol::request::PushConfig;

/// Implemented by whatever delivers webhooks, since only it knows where it may post.
pub(crate) trait WebhookPolicy: Send + Sync {
    /// Refuses a webhook that could not, or must not, be delivered to.
    fn check<'a>(&'a self, config: &'a PushConfig) -> BoxFuture<'a, Result<(), ProtocolError>>;
}

impl Engine {
    /// Fails if the agent offers no webhooks.
    pub(crate) fn webhook_policy(&self) -> Result<&dyn WebhookPolicy, ProtocolError> {
        self.config.webhook_policy.as_deref().ok_or_else(|| {
            ErrorKind::PushNotSupported.with_message("the agent offers no push notifications")
        })
    }
}
