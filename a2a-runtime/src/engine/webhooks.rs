//! Registering a task's webhooks. Their addresses have been vetted, and others deliver to them.

use std::sync::Arc;

use super::follow::Accepted;
use super::{CallContext, Engine, Outcome, page_size};
use crate::handler::caller::Caller;
use crate::protocol::error::{ErrorKind, ProtocolError, excerpt};
use crate::protocol::request::{PayloadFormat, PushConfig, PushPage, SendRequest};
use crate::protocol::timestamp::id_text;
use crate::store::{TaskId, Webhook};

impl Engine {
    /// Sends a message with a webhook that is told of all that follows it.
    pub(crate) async fn send_watched(
        self: &Arc<Self>,
        origin: CallContext,
        request: Box<SendRequest>,
        config: PushConfig,
        format: PayloadFormat,
    ) -> Outcome<Accepted> {
        let config = with_id(config);
        if let Some(task) = request
            .message
            .as_ref()
            .and_then(|message| message.task_id.as_ref())
        {
            let others = self
                .configs(&origin.caller, task)
                .await?
                .iter()
                .filter(|other| other.id != config.id)
                .count();
            if others >= self.config.limits.webhooks {
                return Err(self.too_many_webhooks());
            }
        }
        let engine = self.clone();
        // Apart from the request, so that a caller who hangs up is still notified.
        let sending = self.tasks.runtime.spawn(async move {
            let accepted = engine.send(&origin, request, false).await?;
            let (task, from) = (accepted.journal.info.id, Some(accepted.entry as u64));
            engine
                .register(&origin.caller, task, config, format, from)
                .await?;
            Ok(accepted)
        });
        sending.await.unwrap_or_else(|_| {
            Err(ErrorKind::Internal.with_message("the message could not be taken in"))
        })
    }

    pub(crate) async fn set_webhook(
        &self,
        caller: &Caller,
        config: PushConfig,
        format: PayloadFormat,
    ) -> Outcome<PushConfig> {
        let task = config
            .task_id
            .as_ref()
            .ok_or_else(|| ProtocolError::field("taskId", "is missing"))?;
        let task = self.own_task(caller, task).await?;
        self.register(caller, task, with_id(config), format, None)
            .await
    }

    async fn register(
        &self,
        caller: &Caller,
        task: TaskId,
        config: PushConfig,
        format: PayloadFormat,
        cursor: Option<u64>,
    ) -> Outcome<PushConfig> {
        let config = PushConfig {
            task_id: Some(id_text(task)),
            tenant: None,
            ..config
        };
        let (id, shown) = (
            config.id.clone().unwrap_or_default(),
            config.clone().without_credentials(),
        );
        let webhook = Webhook {
            scope: self.scope(caller),
            task,
            id,
            config,
            legacy: format == PayloadFormat::WholeTask,
            cursor,
        };
        let stored = self
            .tasks
            .store
            .put_webhook(webhook, self.config.limits.webhooks)
            .await;
        if !stored.map_err(|error| self.unavailable(&error))? {
            return Err(self.too_many_webhooks());
        }
        self.tasks.pushed.notify_one();
        Ok(shown)
    }

    fn too_many_webhooks(&self) -> ProtocolError {
        let most = self.config.limits.webhooks;
        ErrorKind::InvalidParams.with_message(format!(
            "the task is at its limit of {most} webhooks (`webhooks`)"
        ))
    }

    async fn own_task(&self, caller: &Caller, task: &str) -> Outcome<TaskId> {
        Ok(self.read(caller, task, u64::from(u32::MAX)).await?.info.id)
    }

    async fn configs(&self, caller: &Caller, task: &str) -> Outcome<Vec<PushConfig>> {
        let task = self.own_task(caller, task).await?;
        let configs = self.tasks.store.webhooks(&self.scope(caller), task).await;
        Ok(configs
            .map_err(|error| self.unavailable(&error))?
            .into_iter()
            .map(PushConfig::without_credentials)
            .collect())
    }

    /// Without an id, which 0.3 allows, the first.
    pub(crate) async fn webhook(
        &self,
        caller: &Caller,
        task: &str,
        id: Option<&str>,
    ) -> Outcome<PushConfig> {
        let found = self
            .configs(caller, task)
            .await?
            .into_iter()
            .find(|config| id.is_none() || config.id.as_deref() == id);
        found.ok_or_else(|| {
            ErrorKind::TaskNotFound.with_message(format!(
                "the task has no webhook {:?}",
                excerpt(id.unwrap_or_default())
            ))
        })
    }

    pub(crate) async fn webhooks(
        &self,
        caller: &Caller,
        task: &str,
        size: Option<i32>,
        after: Option<String>,
    ) -> Outcome<PushPage> {
        let size = size
            .filter(|size| *size != 0)
            .map_or(Ok(usize::MAX), |size| page_size(Some(size)))?;
        let mut configs = self.configs(caller, task).await?;
        configs.retain(|config| config.id > after);
        let last = configs
            .get(size - 1)
            .filter(|_| configs.len() > size)
            .and_then(|last| last.id.clone());
        configs.truncate(size);
        Ok(PushPage {
            configs,
            next_page_token: last.unwrap_or_default(),
        })
    }

    pub(crate) async fn delete_webhook(
        &self,
        caller: &Caller,
        task: &str,
        id: &str,
    ) -> Outcome<()> {
        let task = self.own_task(caller, task).await?;
        self.tasks
            .store
            .delete_webhook(&self.scope(caller), task, id)
            .await
            .map_err(|error| self.unavailable(&error))
    }
}

/// The default id follows from the address, so that a repeated config is not delivered twice.
fn with_id(mut config: PushConfig) -> PushConfig {
    config.id.get_or_insert_with(|| {
        format!("{:016x}", xxhash_rust::xxh3::xxh3_64(config.url.as_bytes()))
    });
    config
}
