//! Registering a task's webhooks. Every request that concerns one passes through here, and the
//! module `push` delivers to them.

use std::sync::Arc;

use super::follow::Accepted;
use super::webhook_policy::{WebhookPolicy, not_offered};
use super::{CallContext, Engine, Outcome, page_size};
use crate::handler::caller::Caller;
use crate::protocol::error::{ErrorKind, ProtocolError, excerpt};
use crate::protocol::operation::{OperationResult, Request};
use crate::protocol::request::{PayloadFormat, PushConfig, PushPage, SendRequest};
use crate::protocol::timestamp::id_text;
use crate::store::{TaskId, Webhook, WebhookStore};

impl Engine {
    pub(super) async fn handle_webhook_request(
        &self,
        caller: &Caller,
        request: Request,
    ) -> Outcome<OperationResult> {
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

    /// Sends a message with a webhook that is told of all that follows it.
    pub(super) async fn send_with_webhook(
        self: &Arc<Self>,
        context: &CallContext,
        request: Box<SendRequest>,
        config: Box<PushConfig>,
    ) -> Outcome<Accepted> {
        self.webhook_policy()?.check(&config).await?;
        let caller = &context.caller;
        let format = request.configuration.webhook_format;
        let webhook = Arc::new(new_webhook(*config, format));
        if let Some(message) = &request.message
            && let Some(task) = &message.task_id
        {
            let mut others = self.configs(caller, task).await?;
            others.retain(|other| other.id != webhook.config.id);
            if others.len() >= self.config.limits.webhooks {
                return Err(self.too_many_webhooks());
            }
        }
        let accepted = self
            .send(context, request, false, Some(webhook.clone()))
            .await?;
        // A resend commits nothing, and its first copy may have come with another webhook.
        if accepted.is_resend {
            let task = accepted.handle.info.id;
            let from = Some(accepted.entry as u64);
            self.put_webhook(caller, task, &webhook, from).await?;
        }
        Ok(accepted)
    }

    async fn set_webhook(
        &self,
        caller: &Caller,
        config: PushConfig,
        format: PayloadFormat,
    ) -> Outcome<PushConfig> {
        let Some(task) = &config.task_id else {
            return Err(ProtocolError::field("taskId", "is missing"));
        };
        let task = self.own_task(caller, task).await?;
        let webhook = new_webhook(config, format);
        self.put_webhook(caller, task, &webhook, None).await?;
        Ok(as_shown(webhook.config, task))
    }

    async fn put_webhook(
        &self,
        caller: &Caller,
        task: TaskId,
        webhook: &Webhook,
        from: Option<u64>,
    ) -> Outcome<()> {
        let scope = self.scope(caller);
        let limit = self.config.limits.webhooks;
        let stored = self
            .webhook_store()?
            .put(&scope, task, webhook, from, limit)
            .await;
        if !stored.map_err(|error| self.unavailable(&error))? {
            return Err(self.too_many_webhooks());
        }
        self.tasks.published.notify_one();
        Ok(())
    }

    fn webhook_policy(&self) -> Outcome<&dyn WebhookPolicy> {
        self.config
            .webhook_policy
            .as_deref()
            .ok_or_else(not_offered)
    }

    fn webhook_store(&self) -> Outcome<&dyn WebhookStore> {
        self.tasks.store.webhooks().ok_or_else(not_offered)
    }

    fn too_many_webhooks(&self) -> ProtocolError {
        let most = self.config.limits.webhooks;
        ErrorKind::InvalidParams.with_message(format!(
            "the task is at its limit of {most} webhooks (`webhooks`)"
        ))
    }

    async fn own_task(&self, caller: &Caller, task: &str) -> Outcome<TaskId> {
        let scope = self.scope(caller);
        let info = self.tasks.stored_info(&scope, super::task_id(task)?).await;
        let info = info.map_err(|error| self.unavailable(&error))?;
        let info = info.ok_or_else(|| ProtocolError::no_task(task))?;
        Ok(info.id)
    }

    async fn configs(&self, caller: &Caller, task: &str) -> Outcome<Vec<PushConfig>> {
        let task = self.own_task(caller, task).await?;
        let stored = self.webhook_store()?.list(&self.scope(caller), task).await;
        let stored = stored.map_err(|error| self.unavailable(&error))?;
        Ok(stored
            .into_iter()
            .map(|config| as_shown(config, task))
            .collect())
    }

    /// Without an id, which 0.3 allows, the first.
    async fn webhook(&self, caller: &Caller, task: &str, id: Option<&str>) -> Outcome<PushConfig> {
        let mut configs = self.configs(caller, task).await?.into_iter();
        let found = configs.find(|config| id.is_none() || config.id.as_deref() == id);
        found.ok_or_else(|| {
            let id = excerpt(id.unwrap_or_default());
            ErrorKind::TaskNotFound.with_message(format!("the task has no webhook {id:?}"))
        })
    }

    async fn webhooks(
        &self,
        caller: &Caller,
        task: &str,
        size: Option<i32>,
        after: Option<String>,
    ) -> Outcome<PushPage> {
        let size = match size {
            None | Some(0) => usize::MAX,
            size => page_size(size)?,
        };
        let mut configs = self.configs(caller, task).await?;
        configs.retain(|config| config.id > after);
        let mut next_page_token = String::new();
        if configs.len() > size {
            configs.truncate(size);
            next_page_token = configs[size - 1].id.clone().unwrap_or_default();
        }
        Ok(PushPage {
            configs,
            next_page_token,
        })
    }

    async fn delete_webhook(&self, caller: &Caller, task: &str, id: &str) -> Outcome<()> {
        let task = self.own_task(caller, task).await?;
        let deleted = self
            .webhook_store()?
            .delete(&self.scope(caller), task, id)
            .await;
        deleted.map_err(|error| self.unavailable(&error))
    }
}

fn new_webhook(mut config: PushConfig, format: PayloadFormat) -> Webhook {
    // The default id follows from the address, so that a repeated config is not delivered twice.
    if config.id.is_none() {
        let digest = xxhash_rust::xxh3::xxh3_64(config.url.as_bytes());
        config.id = Some(format!("{digest:016x}"));
    }
    config.task_id = None;
    config.tenant = None;
    Webhook::new(config, format == PayloadFormat::WholeTask)
}

fn as_shown(mut config: PushConfig, task: TaskId) -> PushConfig {
    config.task_id = Some(id_text(task));
    config.without_credentials()
}
