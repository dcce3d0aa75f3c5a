//! Following a turn to its end, whatever happens to the connection.

use std::fmt;
use std::time::Duration;

use futures_util::{Stream, StreamExt, stream};
use tokio::time::{sleep, timeout};

use super::Client;
use super::error::ClientError;
use super::transport::EventStream;
use crate::protocol::answer::{Answer, AnswerBuilder, ConversationIds, has_answer};
use crate::protocol::part::Part;
use crate::protocol::task::{Event, Task, TaskState};

const SHORTEST_POLL_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_POLL_PAUSE: Duration = Duration::from_secs(2);
const LONGEST_UNCHECKED_SILENCE: Duration = Duration::from_secs(5);
/// Each poll is a call with its own retries, so this many outlast a restart of half a minute.
const MAX_FAILED_POLLS: usize = 12;

/// The events of one turn. If the stream breaks or ends early it is picked up again, with an
/// [`Event::Task`] that holds all output so far and replaces what came before.
pub struct Events<'a> {
    client: Client,
    /// The open stream. Without one, the next event comes from a poll.
    source: Option<EventStream>,
    builder: AnswerBuilder,
    conversation: Option<&'a mut ConversationIds>,
    /// Whether events may have been missed since the last whole task.
    has_gap: bool,
    has_polled: bool,
    /// Whether a stream was opened on a task that was already running.
    has_joined: bool,
    /// Whether the last event was the answer to a poll, and so is all that the server has.
    is_fetched: bool,
    has_ended: bool,
    output_bytes: usize,
    poll_pause: Duration,
}

impl<'a> Events<'a> {
    pub(super) fn new(client: &Client, source: EventStream) -> Self {
        Self {
            client: client.clone(),
            source: Some(source),
            builder: AnswerBuilder::default(),
            conversation: None,
            has_gap: false,
            has_polled: false,
            has_joined: false,
            is_fetched: false,
            has_ended: false,
            output_bytes: 0,
            poll_pause: Duration::ZERO,
        }
    }

    /// The events of a task that is under way. Not every server begins with the task so far.
    pub(super) fn joining(client: &Client, source: EventStream, task_id: &str) -> Self {
        let mut events = Self::new(client, source);
        events.builder.task.id = task_id.into();
        events.has_gap = true;
        events.has_joined = true;
        events
    }

    /// The events of a task that may have ended by now, beginning with a poll.
    pub(super) fn polling(client: &Client, task_id: &str) -> Self {
        let mut events = Self::new(client, stream::empty().boxed());
        events.builder.task.id = task_id.into();
        events
    }

    /// Keeps a conversation's ids up to date with the events.
    pub(super) fn updating(self, conversation: &'a mut ConversationIds) -> Self {
        Self {
            conversation: Some(conversation),
            ..self
        }
    }

    /// The task as far as its events have been read, without its artifacts.
    pub(super) fn task(&self) -> &Task {
        &self.builder.task
    }

    /// The next event, or `None` once the task has ended or asks a question.
    ///
    /// # Errors
    ///
    /// If the agent sends an error or too much, or stays out of reach for about half a minute.
    pub async fn next(&mut self) -> Result<Option<Event>, ClientError> {
        if self.has_ended {
            return Ok(None);
        }
        let Some(event) = self.receive().await? else {
            self.has_ended = true;
            self.update_conversation();
            return Ok(None);
        };
        self.count_output(&event)?;
        self.builder.apply(event.clone());
        self.update_conversation();
        if self.ends_the_turn(&event) {
            self.source = None;
        }
        Ok(Some(event))
    }

    /// Reads the rest, and returns the outcome.
    ///
    /// # Errors
    ///
    /// As [`next`](Self::next).
    pub async fn answer(mut self) -> Result<Answer, ClientError> {
        while self.next().await?.is_some() {}
        Ok(self.builder.finish())
    }

    /// The events as a `Stream`, which ends after an error.
    pub fn into_stream(self) -> impl Stream<Item = Result<Event, ClientError>> + Send + 'a {
        stream::try_unfold(self, |mut events| async {
            let event = events.next().await?;
            Ok(event.map(|event| (event, events)))
        })
    }

    fn update_conversation(&mut self) {
        if let Some(conversation) = &mut self.conversation {
            conversation.follow(&self.builder.task);
        }
    }

    fn count_output(&mut self, event: &Event) -> Result<(), ClientError> {
        let parts = match event {
            Event::Message(message) => &message.parts,
            Event::ArtifactUpdate(update) => {
                if !update.append
                    && let Some(replaced) = self.builder.artifacts.get(&update.artifact.artifact_id)
                {
                    self.output_bytes = self.output_bytes.saturating_sub(size(&replaced.parts));
                }
                &update.artifact.parts
            }
            _ => return Ok(()),
        };
        // An empty event counts too, or an endless run of them would never reach the limit.
        self.output_bytes += size(parts).max(1);
        let max_bytes = self.client.connection.max_bytes;
        if self.output_bytes > max_bytes {
            return Err(ClientError::TooLarge(max_bytes));
        }
        Ok(())
    }

    fn ends_the_turn(&self, event: &Event) -> bool {
        let state = self.task().status.state;
        match event {
            // Agno, which streams in messages, sends its files in a task after the last status.
            Event::StatusUpdate(_) if state.is_finished() => !self.builder.has_messages(),
            Event::StatusUpdate(_) => state.is_waiting(),
            // Some servers open the stream of an answer with the task as it stood at the question.
            Event::Task(_) => state.is_finished() || (state.is_waiting() && self.has_polled),
            Event::Message(_) | Event::ArtifactUpdate(_) => false,
        }
    }

    /// The next event of the open stream, or else the whole task if anything is still missing.
    async fn receive(&mut self) -> Result<Option<Event>, ClientError> {
        while let Some(source) = &mut self.source {
            let item = if self.has_polled {
                timeout(LONGEST_UNCHECKED_SILENCE, source.next()).await
            } else {
                Ok(source.next().await)
            };
            let Ok(item) = item else {
                match self.fetch_if_settled().await {
                    Some(task) => return Ok(Some(Event::Task(task))),
                    None => continue,
                }
            };
            match item {
                Some(Ok(event)) => {
                    // A waiting task's snapshot may leave its output to events that we will not read.
                    if let Event::Task(task) = &event {
                        self.has_gap = task.status.state.is_waiting() && self.has_polled;
                    }
                    self.is_fetched = false;
                    return Ok(Some(event));
                }
                Some(Err(error)) => {
                    self.source = None;
                    return self.recover_from(error).await;
                }
                None => {
                    self.source = None;
                    self.builder.close();
                }
            }
        }
        if self.is_complete() {
            return self.fetch_missing_answer().await;
        }
        if self.task().id.is_empty() {
            let fault = "its stream ended before it named a task";
            return Err(ClientError::bad_response(fault));
        }
        self.catch_up().await
    }

    /// A subscription that opens just as its task ends may miss the end, and then never closes.
    async fn fetch_if_settled(&mut self) -> Option<Task> {
        let task = self.client.get(&self.builder.task.id).await.ok()?;
        if !task.status.state.is_settled() {
            return None;
        }
        self.has_gap = false;
        self.is_fetched = true;
        Some(task)
    }

    async fn recover_from(&mut self, error: ClientError) -> Result<Option<Event>, ClientError> {
        if self.is_complete() && self.task().status.state.is_finished() {
            return self.fetch_missing_answer().await;
        }
        // A second stream is refused if its task has ended in the meantime.
        let came_late = self.has_polled && matches!(error, ClientError::Refused(_));
        if self.task().id.is_empty() || !(error.is_retryable() || came_late) {
            return Err(error);
        }
        self.catch_up().await
    }

    /// Some servers stream the answer only as a progress note, and keep it in the task's history.
    /// Others begin a subscription with a snapshot that lacks the chunks so far.
    async fn fetch_missing_answer(&mut self) -> Result<Option<Event>, ClientError> {
        let ours = self.task();
        let state = ours.status.state;
        let needs_answer = state == TaskState::Completed || state.is_waiting();
        let is_empty = !self.builder.has_answer();
        let is_in_doubt = is_empty || self.has_joined;
        if !needs_answer || !is_in_doubt || self.is_fetched || ours.id.is_empty() {
            return Ok(None);
        }
        match self.client.get(&ours.id).await {
            Ok(task) if task.status.state == state && has_answer(&task) => {
                self.is_fetched = true;
                let has_other_artifacts =
                    !task.artifacts.is_empty() && task.artifacts != self.builder.artifacts.list;
                let is_news = is_empty || has_other_artifacts;
                Ok(is_news.then_some(Event::Task(task)))
            }
            // An outage may hide an answer. A refusal only means that the server keeps no tasks.
            Err(error) if error.is_retryable() && error.refusal_kind().is_none() => Err(error),
            _ => Ok(None),
        }
    }

    fn is_complete(&self) -> bool {
        let task = self.task();
        task.status.state.is_settled() && (!self.has_gap || task.id.is_empty())
    }

    /// Fetches the task, and subscribes to it again if it is still running.
    async fn catch_up(&mut self) -> Result<Option<Event>, ClientError> {
        let task = self.poll().await?;
        self.is_fetched = true;
        // The messages so far may be only the start of the answer.
        let is_completed = task.status.state == TaskState::Completed;
        if is_completed && self.builder.has_messages() && !has_answer(&task) {
            let fault = "its stream broke, and the completed task does not hold the answer";
            return Err(ClientError::bad_response(fault));
        }
        // A running task moves on between the poll and the subscription.
        self.has_gap = !task.status.state.is_settled();
        if self.has_gap && self.client.card().capabilities.streaming {
            self.has_joined = true;
            // If this fails, the next poll tells why.
            self.source = self.client.open_subscription(&task.id).await.ok();
        }
        Ok(Some(Event::Task(task)))
    }

    async fn poll(&mut self) -> Result<Task, ClientError> {
        self.has_polled = true;
        let mut failures = 0;
        loop {
            sleep(self.poll_pause).await;
            self.poll_pause = (self.poll_pause * 2).clamp(SHORTEST_POLL_PAUSE, LONGEST_POLL_PAUSE);
            match self.client.get(&self.builder.task.id).await {
                Err(error) if error.is_retryable() && failures < MAX_FAILED_POLLS => failures += 1,
                outcome => return outcome,
            }
        }
    }
}

impl fmt::Debug for Events<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Events")
            .field("task_id", &self.task().id)
            .finish_non_exhaustive()
    }
}

/// Chunks of text are joined into one part, so only their text counts.
fn size(parts: &[Part]) -> usize {
    let size = |part: &Part| part.as_text().map_or_else(|| part.weight(), str::len);
    parts.iter().map(size).sum()
}
