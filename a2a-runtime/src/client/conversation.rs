//! Several turns with one agent.

use super::error::ClientError;
use super::events::Events;
use super::rpc::Client;
use crate::protocol::answer::{Answer, Thread};
use crate::protocol::message::Message;

/// A conversation with an agent. It keeps the context's id, and the task's id while that task
/// waits for an answer.
#[derive(Clone, Debug)]
pub struct Conversation {
    client: Client,
    thread: Thread,
}

impl Client {
    /// Starts a new conversation.
    pub fn conversation(&self) -> Conversation {
        Conversation {
            client: self.clone(),
            thread: Thread::default(),
        }
    }
}

impl Conversation {
    /// As [`Client::send`]. If the agent has asked a question, this answers it.
    pub async fn send(&mut self, message: impl Into<Message>) -> Result<Answer, ClientError> {
        let answer = self
            .client
            .send(self.thread.address(message.into()))
            .await
            .inspect_err(|error| self.refused(error))?;
        self.thread.follow(answer.task());
        Ok(answer)
    }

    /// As [`Client::stream`].
    pub async fn stream(&mut self, message: impl Into<Message>) -> Result<Events<'_>, ClientError> {
        let events = self
            .client
            .stream(self.thread.address(message.into()))
            .await
            .inspect_err(|error| self.refused(error))?;
        Ok(events.moving(&mut self.thread))
    }

    /// Lets go of a task that has stopped waiting, or else no later message would get through.
    fn refused(&mut self, error: &ClientError) {
        self.thread.task_id.take_if(|_| error.is_about_the_task());
    }

    /// The context's id, once the agent has named one.
    pub fn context_id(&self) -> Option<&str> {
        self.thread.context_id.as_deref()
    }

    /// The id of the task that waits for an answer.
    pub fn task_id(&self) -> Option<&str> {
        self.thread.task_id.as_deref()
    }
}
