//! Several turns with one agent.

use super::Client;
use super::error::ClientError;
use super::events::Events;
use crate::protocol::answer::{Answer, ConversationIds};
use crate::protocol::message::Message;

/// A conversation with an agent. It keeps the context's id, and the task's id while that task
/// waits for an answer.
#[derive(Clone, Debug)]
pub struct Conversation {
    client: Client,
    ids: ConversationIds,
}

impl Client {
    /// Starts a new conversation.
    pub fn conversation(&self) -> Conversation {
        Conversation {
            client: self.clone(),
            ids: ConversationIds::default(),
        }
    }
}

impl Conversation {
    /// As [`Client::send`]. If the agent has asked a question, this answers it.
    ///
    /// # Errors
    ///
    /// As [`Client::send`].
    pub async fn send(&mut self, message: impl Into<Message>) -> Result<Answer, ClientError> {
        let message = self.ids.address(message.into());
        let sent = self.client.send(message).await;
        let answer = sent.inspect_err(|error| self.forget_lost_task(error))?;
        self.ids.follow(answer.task());
        Ok(answer)
    }

    /// As [`Client::stream`]. If the agent has asked a question, this answers it.
    ///
    /// # Errors
    ///
    /// As [`Client::stream`].
    pub async fn stream(&mut self, message: impl Into<Message>) -> Result<Events<'_>, ClientError> {
        let message = self.ids.address(message.into());
        let sent = self.client.stream(message).await;
        let events = sent.inspect_err(|error| self.forget_lost_task(error))?;
        Ok(events.updating(&mut self.ids))
    }

    /// The context's id, once the agent has named one.
    pub fn context_id(&self) -> Option<&str> {
        self.ids.context_id.as_deref()
    }

    /// The id of the task that waits for an answer.
    pub fn task_id(&self) -> Option<&str> {
        self.ids.task_id.as_deref()
    }

    /// A task that has stopped waiting would refuse every later message too.
    fn forget_lost_task(&mut self, error: &ClientError) {
        if error.is_about_the_task() {
            self.ids.task_id = None;
        }
    }
}
