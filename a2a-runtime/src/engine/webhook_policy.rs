//! Whether webhooks are offered, and which ones are allowed. Every request that concerns a
//! webhook passes through here.

use std::sync::Arc;

use futures_util::future::BoxFuture;

use super::follow::Accepted;
use super::{CallContext, Engine};
use crate::handler::caller::Caller;
use crate::protocol::error::{ErrorKind, ProtocolError};
use crate::protocol::operation::{OperationResult, Request};
use crate::protocol::request::{PushConfig, SendRequest};

/// Implemented by whatever delivers webhooks, since only it knows where it may post.
pub(crate) trait WebhookPolicy: Send + Sync {
    /// Refuses a webhook that could not, or must not, be delivered to.
    fn check<'a>(&'a self, config: &'a PushConfig) -> BoxFuture<'a, Result<(), ProtocolError>>;
}

impl Engine {
    fn webhook_policy(&self) -> Result<&dyn WebhookPolicy, ProtocolError> {
        self.config.webhook_policy.as_deref().ok_or_else(|| {
            ErrorKind::PushNotSupported.with_message("the agent offers no push notifications")
        })
    }

    pub(super) async fn send_with_webhook(
        self: &Arc<Self>,
        context: &CallContext,
        send: Box<SendRequest>,
        webhook: Box<PushConfig>,
    ) -> Result<Accepted, ProtocolError> {
        self.webhook_policy()?.check(&webhook).await?;
        let format = send.configuration.webhook_format;
        self.send_watched(context.clone(), send, *webhook, format)
            .await
    }

    pub(super) async fn handle_webhook_request(
        &self,
        caller: &Caller,
        request: Request,
    ) -> Result<OperationResult, ProtocolError> {
        let policy = self.webhook_policy()?;
        match request {
            Request::SetWebhook(config, format) => {
                policy.check(&config).await?;
                let stored = self.set_webhook(caller, *config, format).await?;
                Ok(OperationResult::Webhook(stored))
            }
            Request::GetWebhook(request) => {
                let task = request.task_id()?;
                let id = if request.defaults_to_first {
                    request.id.as_deref()
                } else {
                    Some(request.id()?)
                };
                let config = self.webhook(caller, task, id).await?;
                Ok(OperationResult::Webhook(config))
            }
            Request::ListWebhooks(request) => {
                let task = request.task_id()?;
                let after = request.page_token.clone();
                let page = self.webhooks(caller, task, request.page_size, after);
                Ok(OperationResult::WebhookPage(page.await?))
            }
            Request::DeleteWebhook(request) => {
                self.delete_webhook(caller, request.task_id()?, request.id()?)
                    .await?;
                Ok(OperationResult::Empty {})
            }
            _ => Err(ErrorKind::Internal.with_message("the request concerns no webhook")),
        }
    }
}
