//! The operations on tasks and cards.

use futures_util::{StreamExt, stream};
use serde_json::{Value, json};

use super::Client;
use super::error::ClientError;
use super::events::Events;
use super::transport::{EventStream, read_event};
use crate::protocol::answer::{Answer, AnswerBuilder};
use crate::protocol::card::AgentCard;
use crate::protocol::message::Message;
use crate::protocol::operation::Operation;
use crate::protocol::request::{ListTasks, TaskPage};
use crate::protocol::task::{Event, Task};

impl Client {
    /// Sends text, a `serde_json::Value`, a `File` or a `Message`, and waits until the task has
    /// ended or asks a question.
    ///
    /// # Errors
    ///
    /// If the agent cannot be reached, refuses the message or breaks the protocol. A task that
    /// fails is an `Ok`, so look at the answer's state.
    pub async fn send(&self, message: impl Into<Message>) -> Result<Answer, ClientError> {
        let params = send_params(&message.into(), true);
        let first = self.send_once(params).await?;
        Events::new(self, only(first)).answer().await
    }

    /// Sends a message, and follows its turn. An agent that cannot stream is polled.
    ///
    /// # Errors
    ///
    /// If the agent cannot be reached, or refuses the message.
    pub async fn stream(
        &self,
        message: impl Into<Message>,
    ) -> Result<Events<'static>, ClientError> {
        let message = message.into();
        let source = if self.card().capabilities.streaming {
            let params = send_params(&message, true);
            self.open_stream(Operation::Stream, params).await?
        } else {
            let params = send_params(&message, false);
            only(self.send_once(params).await?)
        };
        Ok(Events::new(self, source))
    }

    /// Sends a message, and returns as soon as its task exists.
    ///
    /// # Errors
    ///
    /// If the agent cannot be reached, or refuses the message.
    pub async fn start(&self, message: impl Into<Message>) -> Result<Answer, ClientError> {
        let params = send_params(&message.into(), false);
        let first = self.send_once(params).await?;
        Ok(AnswerBuilder::of(first))
    }

    /// Follows a task that has not ended, until it does or asks its next question.
    ///
    /// # Errors
    ///
    /// If the agent cannot be reached or cannot stream, or the task is unknown or has ended.
    pub async fn subscribe(&self, task_id: &str) -> Result<Events<'static>, ClientError> {
        let source = self.open_subscription(task_id).await?;
        Ok(Events::joining(self, source, task_id))
    }

    /// A task as it stands.
    ///
    /// # Errors
    ///
    /// If the agent cannot be reached, or does not know the task.
    pub async fn get(&self, task_id: &str) -> Result<Task, ClientError> {
        self.call(Operation::Get, json!({ "id": task_id })).await
    }

    /// One page of this caller's tasks.
    ///
    /// # Errors
    ///
    /// If the agent cannot be reached, refuses the query, or speaks only A2A 0.3.
    pub async fn list(&self, query: &ListTasks) -> Result<TaskPage, ClientError> {
        self.call(Operation::List, json!(query)).await
    }

    /// Stops a task.
    ///
    /// # Errors
    ///
    /// If the agent cannot be reached, or the task is unknown or has ended.
    pub async fn cancel(&self, task_id: &str) -> Result<Task, ClientError> {
        self.call(Operation::Cancel, json!({ "id": task_id })).await
    }

    /// The card for signed-in callers.
    ///
    /// # Errors
    ///
    /// If the agent cannot be reached, has no such card, or does not accept the credentials.
    pub async fn extended_card(&self) -> Result<AgentCard, ClientError> {
        let written = self.call(Operation::ExtendedCard, json!({})).await?;
        self.connection.card_reader.read(written)
    }

    pub(super) async fn open_subscription(
        &self,
        task_id: &str,
    ) -> Result<EventStream, ClientError> {
        let params = json!({ "id": task_id });
        self.open_stream(Operation::Subscribe, params).await
    }

    async fn send_once(&self, params: Value) -> Result<Event, ClientError> {
        read_event(self.call(Operation::Send, params).await?)
    }
}

fn send_params(message: &Message, waits: bool) -> Value {
    json!({ "message": message, "configuration": { "returnImmediately": !waits } })
}

fn only(event: Event) -> EventStream {
    stream::iter([Ok(event)]).boxed()
}
