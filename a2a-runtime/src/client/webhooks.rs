//! The operations on a task's webhooks.

use serde_json::{Value, json};

use super::Client;
use super::error::ClientError;
use crate::protocol::operation::Operation;
use crate::protocol::request::{PushConfig, PushPage};

/// A server could hand out page tokens for ever.
const MAX_PAGES: usize = 100;

impl Client {
    /// Adds a webhook to a task, or replaces the one with its id.
    ///
    /// # Errors
    ///
    /// If the agent cannot be reached, offers no webhooks, or refuses the task or the address.
    pub async fn set_webhook(
        &self,
        task_id: &str,
        mut config: PushConfig,
    ) -> Result<PushConfig, ClientError> {
        config.task_id = Some(task_id.into());
        self.call(Operation::SetPush, json!(config)).await
    }

    /// One webhook of a task.
    ///
    /// # Errors
    ///
    /// If the agent cannot be reached, or knows no such task or webhook.
    pub async fn webhook(&self, task_id: &str, id: &str) -> Result<PushConfig, ClientError> {
        let params = json!({ "taskId": task_id, "id": id });
        self.call(Operation::GetPush, params).await
    }

    /// All webhooks of a task.
    ///
    /// # Errors
    ///
    /// If the agent cannot be reached, offers no webhooks, or does not know the task.
    pub async fn webhooks(&self, task_id: &str) -> Result<Vec<PushConfig>, ClientError> {
        let mut configs = Vec::new();
        let mut page_token = String::new();
        for _ in 0..MAX_PAGES {
            let params = json!({ "taskId": task_id, "pageToken": page_token });
            let page: PushPage = self.call(Operation::ListPush, params).await?;
            configs.extend(page.configs);
            page_token = page.next_page_token;
            if page_token.is_empty() {
                return Ok(configs);
            }
        }
        Err(ClientError::bad_response(
            "its list of webhooks does not end",
        ))
    }

    /// Removes a webhook.
    ///
    /// # Errors
    ///
    /// If the agent cannot be reached, offers no webhooks, or does not know the task.
    pub async fn delete_webhook(&self, task_id: &str, id: &str) -> Result<(), ClientError> {
        let params = json!({ "taskId": task_id, "id": id });
        self.call::<Value>(Operation::DeletePush, params).await?;
        Ok(())
    }
}
