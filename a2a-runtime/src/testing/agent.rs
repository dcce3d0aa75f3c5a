//! An agent in process, with a clock that a test can move.

use std::fmt;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde::Serialize;

use crate::admin::{Admin, TaskDetails};
use crate::agent::catalog::Catalog;
use crate::agent::definition::IntoAgent;
use crate::engine::follow::Accepted;
use crate::engine::{CallContext, Config, Engine};
use crate::error::{Error, FailureKind};
use crate::handler::caller::Caller;
use crate::limits::Limits;
use crate::log::transcript::{Entry, transcript};
use crate::protocol::answer::{Answer, AnswerBuilder, ConversationIds};
use crate::protocol::error::{ErrorKind, ProtocolError};
use crate::protocol::message::Message;
use crate::protocol::request::SendRequest;
use crate::protocol::task::Event;
use crate::serve::settings::{Candidate, config};
use crate::store::{Clock, memory_with_clock};
use crate::sync::lock;

/// One conversation with an agent that runs on the real engine and a memory store. The
/// environment's settings are not read.
pub struct TestAgent {
    server: Arc<TestServer>,
    context: CallContext,
    ids: ConversationIds,
    /// The conversation's tasks, with the one that was last sent to at the end.
    tasks: Vec<String>,
}

/// What the conversations with one agent share.
struct TestServer {
    /// A restart replaces it.
    engine: Mutex<Arc<Engine>>,
    clock: Arc<Clock>,
}

/// What an engine needs to run this agent with no server around it.
pub(super) fn prepare(candidate: Candidate) -> Result<(Arc<Catalog>, Config), Error> {
    let mut catalog = candidate.catalog;
    catalog.resolve();
    catalog.validate()?;
    let config = config(&candidate.settings, Limits::default(), true)?;
    Ok((Arc::new(catalog), config))
}

impl TestAgent {
    /// Starts the agent, and an anonymous conversation with it.
    ///
    /// # Errors
    ///
    /// If the agent could not be served.
    pub async fn new(agent: impl IntoAgent) -> Result<Self, Error> {
        let (catalog, config) = prepare(Candidate::new(&agent.into_agent()))?;
        let (store, clock) = memory_with_clock(&config.limits);
        let engine = Mutex::new(Engine::launch(catalog, store, config).await?);
        let server = Arc::new(TestServer { engine, clock });
        Ok(Self::conversation(server, Caller::default()))
    }

    fn conversation(server: Arc<TestServer>, caller: Caller) -> Self {
        Self {
            server,
            context: CallContext {
                caller,
                ..CallContext::default()
            },
            ids: ConversationIds::default(),
            tasks: Vec::new(),
        }
    }

    /// A new conversation with the same agent, store and clock, as this caller.
    pub fn as_caller(&self, caller: impl Into<Caller>) -> Self {
        Self::conversation(self.server.clone(), caller.into())
    }

    /// Starts as [`send`](Self::send) does, but returns at once, so that a test can
    /// [`restart`](Self::restart), [`cancel`](Self::cancel) or [`signal`](Self::signal) a handler
    /// that is at work.
    ///
    /// # Errors
    ///
    /// As [`send`](Self::send).
    pub async fn start(&mut self, message: impl Into<Message>) -> Result<Answer, ProtocolError> {
        let accepted = self.accept(message.into(), false).await?;
        Ok(self.follow(accepted.now()))
    }

    /// Sends text, a `serde_json::Value`, a `File` or a `Message`, and waits until the task ends,
    /// asks, sleeps or waits for a signal. If the agent has asked a question, this answers it.
    ///
    /// # Errors
    ///
    /// If the message is refused. A task that fails is an `Ok` answer with that state.
    pub async fn send(&mut self, message: impl Into<Message>) -> Result<Answer, ProtocolError> {
        let accepted = self.accept(message.into(), true).await?;
        let pause = accepted.when(|entry| entry.record.settles() || entry.record.suspends());
        Ok(self.follow(pause.await?))
    }

    /// Starts a task of the skill with this id, even while a question waits.
    ///
    /// # Errors
    ///
    /// As [`send`](Self::send).
    pub async fn call(
        &mut self,
        skill: &str,
        input: impl Into<Message>,
    ) -> Result<Answer, ProtocolError> {
        self.ids.task_id = None;
        self.send(input.into().for_skill(skill)).await
    }

    /// As [`send`](Self::send), also returning each event that a streaming caller would get.
    ///
    /// # Errors
    ///
    /// As [`send`](Self::send).
    pub async fn stream(
        &mut self,
        message: impl Into<Message>,
    ) -> Result<(Vec<Event>, Answer), ProtocolError> {
        let mut follower = self.accept(message.into(), false).await?.follow();
        follower.ends_at_suspension = true;
        let mut events = Vec::new();
        let mut answer = AnswerBuilder::default();
        while let Some(event) = follower.next().await.transpose()? {
            events.push(event.clone());
            answer.apply(event);
        }
        self.ids.follow(&answer.task);
        Ok((events, answer.finish()))
    }

    /// Moves the clock forward, and returns the latest task once all that fell due has run. Timers
    /// fire in their order, and so do those that are set on the way. A step that is racing a
    /// deadline gets a second of real time to end first.
    ///
    /// # Errors
    ///
    /// If nothing has been sent yet.
    pub async fn advance(&mut self, duration: Duration) -> Result<Answer, Error> {
        let engine = self.engine();
        let clock = &self.server.clock;
        let mut left = duration;
        while !left.is_zero() {
            let horizon = clock.now().plus(left);
            let next = engine.run_all_due(self.latest_task()?, horizon).await?;
            let jump = next.map_or(left, |next| next.since(clock.now()).min(left));
            clock.advance(jump);
            left -= jump;
            engine.nudge_all();
        }
        self.latest_answer().await
    }

    /// Sends a signal to the latest task, and returns that once it has run.
    ///
    /// # Errors
    ///
    /// As [`Admin::signal`].
    pub async fn signal(&mut self, name: &str, value: impl Serialize) -> Result<Answer, Error> {
        self.admin()
            .signal(self.latest_task()?, name, value)
            .await?;
        self.latest_answer().await
    }

    /// Cancels the latest task.
    ///
    /// # Errors
    ///
    /// As [`Admin::cancel`].
    pub async fn cancel(&mut self) -> Result<Answer, Error> {
        let task = self.admin().cancel(self.latest_task()?).await?;
        Ok(self.follow(Event::Task(task)))
    }

    /// Stops the agent as a crash would and starts it again, with the same value and store. Returns
    /// the latest task once what was resumed has run.
    ///
    /// # Errors
    ///
    /// If nothing has been sent yet.
    pub async fn restart(&mut self) -> Result<Answer, Error> {
        let old = self.engine();
        old.crash();
        let store = old.tasks.store.clone();
        let new = Engine::launch(old.catalog.clone(), store, old.config.clone()).await?;
        *lock(&self.server.engine) = new;
        self.latest_answer().await
    }

    /// All that this conversation has put on its tapes, oldest first.
    ///
    /// # Errors
    ///
    /// If the store has dropped one of its tasks for want of room.
    pub async fn tape(&self) -> Result<Vec<Entry>, ProtocolError> {
        let mut tape = Vec::new();
        for TaskDetails(log) in self.details().await? {
            tape.extend(transcript(&log.info, &log.entries));
        }
        Ok(tape)
    }

    /// The real cause of the conversation's latest failure, which a caller never sees.
    ///
    /// # Errors
    ///
    /// As [`tape`](Self::tape).
    pub async fn failure(&self) -> Result<Option<String>, ProtocolError> {
        Ok(self
            .details()
            .await?
            .iter()
            .rev()
            .find_map(TaskDetails::failure))
    }

    fn engine(&self) -> Arc<Engine> {
        lock(&self.server.engine).clone()
    }

    fn admin(&self) -> Admin {
        Admin::new([self.engine()])
    }

    async fn details(&self) -> Result<Vec<TaskDetails>, ProtocolError> {
        let mut all = Vec::new();
        for id in &self.tasks {
            let details = self.admin().task(id).await;
            all.push(
                details.map_err(|error| ErrorKind::TaskNotFound.with_message(error.to_string()))?,
            );
        }
        all.sort_by_key(|TaskDetails(log)| log.info.created);
        Ok(all)
    }

    fn latest_task(&self) -> Result<&str, Error> {
        let nothing = || Error::new(FailureKind::NoSuchTask, "this conversation has no task yet");
        self.tasks.last().map(String::as_str).ok_or_else(nothing)
    }

    async fn latest_answer(&mut self) -> Result<Answer, Error> {
        let id = self.latest_task()?;
        let now = self.server.clock.now();
        self.engine().run_all_due(id, now).await?;
        let task = self.admin().task(id).await?.task();
        Ok(self.follow(Event::Task(task)))
    }

    fn follow(&mut self, event: Event) -> Answer {
        let answer = AnswerBuilder::of(event);
        self.ids.follow(answer.task());
        answer
    }

    async fn accept(&mut self, message: Message, waits: bool) -> Result<Accepted, ProtocolError> {
        let request = Box::new(SendRequest {
            message: Some(self.ids.address(message)),
            ..SendRequest::default()
        });
        let accepted = self
            .engine()
            .send(&self.context, request, waits, None)
            .await?;
        let id = accepted.handle.info.id.to_string();
        self.tasks.retain(|known| *known != id);
        self.tasks.push(id);
        Ok(accepted)
    }
}

impl fmt::Debug for TestAgent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TestAgent")
            .field("agent", &self.engine().catalog.id)
            .finish_non_exhaustive()
    }
}
