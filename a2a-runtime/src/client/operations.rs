//! The operations that answer with one result.

use serde_json::{Value, json};

use super::connect::read_card;
use super::error::ClientError;
use super::rpc::{Client, read_event};
use crate::protocol::answer::{Answer, Assembly};
use crate::protocol::card::AgentCard;
use crate::protocol::legacy::{NestedPushConfig, Old};
use crate::protocol::message::Message;
use crate::protocol::request::{ListTasks, Operation, PushConfig, PushPage, TaskPage};
use crate::protocol::task::{Event, Task};

/// Bounds the pages that one listing of webhooks follows.
const PAGES: usize = 100;

impl Client {
    /// The card that it connected by.
    pub fn card(&self) -> &AgentCard {
        &self.link.card
    }

    /// The same client, sending this W3C `traceparent`, such as that of a [`Turn`](crate::Turn).
    #[must_use]
    pub fn traced(&self, traceparent: Option<&str>) -> Self {
        Self {
            link: self.link.clone(),
            traceparent: traceparent.map(Into::into),
        }
    }

    /// Sends a message, and returns as soon as its task exists.
    pub async fn start(&self, message: impl Into<Message>) -> Result<Answer, ClientError> {
        self.send_once(&message.into(), false)
            .await
            .map(Assembly::of)
    }

    pub(super) async fn send_once(
        &self,
        message: &Message,
        waits: bool,
    ) -> Result<Event, ClientError> {
        read_event(
            self.call(Operation::Send, self.send_params(message, waits))
                .await?,
        )
    }

    pub(super) fn send_params(&self, message: &Message, waits: bool) -> Value {
        match self.is_legacy() {
            true => json!({ "message": Old(message), "configuration": { "blocking": waits } }),
            false => {
                json!({ "message": message, "configuration": { "returnImmediately": !waits } })
            }
        }
    }

    /// A task as it stands.
    pub async fn get(&self, task_id: &str) -> Result<Task, ClientError> {
        self.call(Operation::Get, json!({ "id": task_id })).await
    }

    /// One page of this caller's tasks.
    pub async fn list(&self, query: &ListTasks) -> Result<TaskPage, ClientError> {
        self.call(Operation::List, json!(query)).await
    }

    /// Stops a task.
    pub async fn cancel(&self, task_id: &str) -> Result<Task, ClientError> {
        self.call(Operation::Cancel, json!({ "id": task_id })).await
    }

    /// The card for signed-in callers.
    pub async fn extended_card(&self) -> Result<AgentCard, ClientError> {
        read_card(self.call(Operation::ExtendedCard, json!({})).await?)
            .map_err(ClientError::bad_response)
    }

    /// Adds a webhook to a task, or replaces the one with its id.
    pub async fn set_webhook(
        &self,
        task_id: &str,
        config: PushConfig,
    ) -> Result<PushConfig, ClientError> {
        let config = PushConfig {
            task_id: Some(task_id.into()),
            ..config
        };
        self.call_for_webhook(
            Operation::SetPush,
            if self.is_legacy() {
                json!(Old(&config))
            } else {
                json!(config)
            },
        )
        .await
    }

    /// One webhook of a task.
    pub async fn webhook(&self, task_id: &str, id: &str) -> Result<PushConfig, ClientError> {
        self.call_for_webhook(Operation::GetPush, self.webhook_params(task_id, id))
            .await
    }

    /// All webhooks of a task.
    pub async fn webhooks(&self, task_id: &str) -> Result<Vec<PushConfig>, ClientError> {
        if self.is_legacy() {
            let all: Vec<NestedPushConfig> = self
                .call(Operation::ListPush, json!({ "id": task_id }))
                .await?;
            return Ok(all.into_iter().map(Into::into).collect());
        }
        let mut all = PushPage::default();
        for _ in 0..PAGES {
            let page: PushPage = self
                .call(
                    Operation::ListPush,
                    json!({ "taskId": task_id, "pageToken": all.next_page_token }),
                )
                .await?;
            all.configs.extend(page.configs);
            all.next_page_token = page.next_page_token;
            if all.next_page_token.is_empty() {
                return Ok(all.configs);
            }
        }
        Err(ClientError::bad_response(
            "its list of webhooks does not end",
        ))
    }

    /// Removes a webhook.
    pub async fn delete_webhook(&self, task_id: &str, id: &str) -> Result<(), ClientError> {
        self.call::<Value>(Operation::DeletePush, self.webhook_params(task_id, id))
            .await
            .map(drop)
    }

    fn webhook_params(&self, task_id: &str, id: &str) -> Value {
        if self.is_legacy() {
            json!({ "id": task_id, "pushNotificationConfigId": id })
        } else {
            json!({ "taskId": task_id, "id": id })
        }
    }

    async fn call_for_webhook(
        &self,
        operation: Operation,
        params: Value,
    ) -> Result<PushConfig, ClientError> {
        match self.is_legacy() {
            true => self
                .call::<NestedPushConfig>(operation, params)
                .await
                .map(Into::into),
            false => self.call(operation, params).await,
        }
    }
}
