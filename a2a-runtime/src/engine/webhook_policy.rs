//! Whether webhooks are offered, and which ones are allowed.

use futures_util::future::BoxFuture;

use crate::protocol::error::{ErrorKind, ProtocolError};
use crate::protocol::request::PushConfig;

/// Implemented by whatever delivers webhooks, since only it knows where it may post.
pub(crate) trait WebhookPolicy: Send + Sync {
    /// Refuses a webhook that could not, or must not, be delivered to.
    #[cfg_attr(not(feature = "push"), expect(dead_code))]
    fn check<'a>(&'a self, config: &'a PushConfig) -> BoxFuture<'a, Result<(), ProtocolError>>;
}

pub(super) fn not_offered() -> ProtocolError {
    ErrorKind::PushNotSupported.with_message("the agent offers no push notifications")
}
