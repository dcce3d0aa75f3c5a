//! Following a turn to its end, whatever happens to the connection.

use std::fmt;
use std::time::Duration;

use futures_util::{Stream, StreamExt, stream};
use serde_json::json;
use tokio::time::sleep;

use super::error::ClientError;
use super::rpc::{Client, Source};
use crate::protocol::answer::{Answer, Assembly, Thread};
use crate::protocol::message::Message;
use crate::protocol::part::Part;
use crate::protocol::request::Operation;
use crate::protocol::task::{Event, Task};

const FIRST_POLL: Duration = Duration::from_millis(50);
const SLOWEST_POLL: Duration = Duration::from_secs(2);
/// Each is a call with its own retries, so together they outlast a restart of half a minute.
const FAILED_POLLS: usize = 12;

impl Client {
    /// Sends text, a `serde_json::Value`, a `File` or a `Message`, and waits until the task has
    /// ended or asks a question. Look at the answer's state: a failed task is an `Ok`.
    pub async fn send(&self, message: impl Into<Message>) -> Result<Answer, ClientError> {
        let first = self.send_once(&message.into(), true).await?;
        Events::new(self, stream::iter([Ok(first)]).boxed())
            .answer()
            .await
    }

    /// Sends a message, and follows its turn. An agent that cannot stream is polled.
    pub async fn stream(
        &self,
        message: impl Into<Message>,
    ) -> Result<Events<'static>, ClientError> {
        let message = message.into();
        let source = match self.card().capabilities.streaming {
            true => {
                self.open(Operation::Stream, self.send_params(&message, true))
                    .await?
            }
            false => stream::iter([Ok(self.send_once(&message, false).await?)]).boxed(),
        };
        Ok(Events::new(self, source))
    }

    /// Follows a task that has not ended, until it does or asks its next question.
    pub async fn subscribe(&self, task_id: &str) -> Result<Events<'static>, ClientError> {
        let mut events = Events::new(
            self,
            self.open(Operation::Subscribe, json!({ "id": task_id }))
                .await?,
        );
        events.assembly.task.id = task_id.into();
        // Not every server begins with the task so far.
        events.has_gap = true;
        Ok(events)
    }
}

/// The events of one turn. If the stream breaks or ends early it is picked up again, with an
/// [`Event::Task`] that holds all output so far and replaces what came before.
pub struct Events<'a> {
    client: Client,
    source: Option<Source>,
    pub(super) assembly: Assembly,
    thread: Option<&'a mut Thread>,
    /// Whether events may have been missed since the last whole task.
    has_gap: bool,
    ended: bool,
    output_bytes: usize,
    pause: Duration,
}

impl<'a> Events<'a> {
    fn new(client: &Client, source: Source) -> Self {
        let (client, source, assembly) = (client.clone(), Some(source), Assembly::default());
        Self {
            client,
            source,
            assembly,
            thread: None,
            has_gap: false,
            ended: false,
            output_bytes: 0,
            pause: Duration::ZERO,
        }
    }

    /// Keeps a conversation up with the events.
    pub(super) fn moving(self, thread: &'a mut Thread) -> Self {
        Self {
            thread: Some(thread),
            ..self
        }
    }

    /// The next event, or `None` once the task has ended or asks a question.
    pub async fn next(&mut self) -> Result<Option<Event>, ClientError> {
        if self.ended {
            return Ok(None);
        }
        let Some(event) = self.receive().await? else {
            self.ended = true;
            return Ok(None);
        };
        if let Event::ArtifactUpdate(update) = &event {
            let replaced = self
                .assembly
                .artifacts
                .get(&update.artifact.artifact_id)
                .filter(|_| !update.append);
            let size = |parts: &[Part]| {
                parts
                    .iter()
                    .map(|part| part.as_text().map_or_else(|| part.weight(), str::len))
                    .sum::<usize>()
            };
            let freed = replaced.map_or(0, |artifact| size(&artifact.parts));
            self.output_bytes =
                self.output_bytes.saturating_sub(freed) + size(&update.artifact.parts).max(1);
            if self.output_bytes > self.client.link.max_bytes {
                return Err(ClientError::TooLarge(self.client.link.max_bytes));
            }
        }
        self.assembly.apply(event.clone());
        let task = &self.assembly.task;
        self.thread
            .iter_mut()
            .for_each(|thread| thread.follow(task));
        // Some servers open the stream of an answer with the task as it stood at the question.
        let is_news = matches!(event, Event::StatusUpdate(_)) || self.was_resumed();
        if task.status.state.is_finished() || (task.status.state.is_waiting() && is_news) {
            self.source = None;
        }
        Ok(Some(event))
    }

    /// Reads the rest, and returns the outcome.
    pub async fn answer(mut self) -> Result<Answer, ClientError> {
        while self.next().await?.is_some() {}
        Ok(self.assembly.finish())
    }

    /// The events as a `Stream`, which ends after an error.
    pub fn into_stream(self) -> impl Stream<Item = Result<Event, ClientError>> + Send + 'a {
        stream::try_unfold(self, |mut events| async {
            Ok(events.next().await?.map(|event| (event, events)))
        })
    }

    async fn receive(&mut self) -> Result<Option<Event>, ClientError> {
        let broke = match self.source.as_mut() {
            Some(source) => match source.next().await {
                Some(Ok(event)) => {
                    // A snapshot of a waiting task may leave its output to events that we will not read.
                    if let Event::Task(task) = &event {
                        self.has_gap = task.status.state.is_waiting() && self.was_resumed();
                    }
                    return Ok(Some(event));
                }
                other => other.and_then(Result::err),
            },
            None => None,
        };
        self.source = None;
        let task = &self.assembly.task;
        // A resumed stream is refused if its task has ended meanwhile.
        let was_resumed = self.was_resumed();
        let came_late =
            |error: &ClientError| was_resumed && matches!(error, ClientError::Refused(_));
        match broke {
            Some(error) if task.id.is_empty() || !(error.is_retryable() || came_late(&error)) => {
                return Err(error);
            }
            None if task.status.state.is_settled() && (!self.has_gap || task.id.is_empty()) => {
                return Ok(None);
            }
            None if task.id.is_empty() => {
                return Err(ClientError::bad_response(
                    "its stream ended before it named a task",
                ));
            }
            _ => {}
        }
        let task = self.poll().await?;
        // The task moves on between these two calls.
        self.has_gap = !task.status.state.is_settled();
        if self.has_gap && self.client.card().capabilities.streaming {
            // If this fails, the next poll tells why.
            self.source = self
                .client
                .open(Operation::Subscribe, json!({ "id": task.id }))
                .await
                .ok();
        }
        Ok(Some(Event::Task(task)))
    }

    fn was_resumed(&self) -> bool {
        !self.pause.is_zero()
    }

    async fn poll(&mut self) -> Result<Task, ClientError> {
        let mut failures = 0;
        loop {
            sleep(self.pause).await;
            self.pause = (self.pause * 2).clamp(FIRST_POLL, SLOWEST_POLL);
            match self.client.get(&self.assembly.task.id).await {
                Err(error) if error.is_retryable() && failures < FAILED_POLLS => failures += 1,
                outcome => return outcome,
            }
        }
    }
}

impl fmt::Debug for Events<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Events")
            .field("task_id", &self.assembly.task.id)
            .finish_non_exhaustive()
    }
}
