//! An agent in process, with a clock that a test can move.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;

use super::calls;
use super::server::TestServer;
use crate::admin::{Admin, TaskDetails};
use crate::agent::definition::IntoAgent;
use crate::engine::CallContext;
use crate::engine::follow::Accepted;
use crate::error::{Error, FailureKind};
use crate::handler::caller::Caller;
use crate::log::fold::{View, fold};
use crate::log::transcript::{Entry, transcript};
use crate::protocol::answer::{Answer, AnswerBuilder, ConversationIds};
use crate::protocol::error::{ErrorKind, ProtocolError};
use crate::protocol::message::Message;
use crate::protocol::request::SendRequest;
use crate::protocol::task::Event;
use crate::serve::builder::{Serve, serve};
use crate::serve::settings::Candidate;

/// One conversation with an agent that runs on the real engine and a memory store. The
/// environment's settings are not read.
///
/// The *latest task* is the one that this conversation last sent to. If it has sent nothing, that
/// is the task which another agent under test has last called.
pub struct TestAgent {
    pub(super) server: Arc<TestServer>,
    context: CallContext,
    ids: ConversationIds,
    /// The conversation's tasks, with the one that was last sent to at the end.
    tasks: Vec<String>,
}

impl Serve {
    /// Starts the agent as [`TestAgent::new`] does, but with these settings. `auth` checks the
    /// calls of other agents, while the test itself is whoever [`TestAgent::as_caller`] says.
    /// `addr`, `store`, `routes` and `push` are not used.
    ///
    /// # Errors
    ///
    /// If a setting is wrong, or there is not exactly one agent.
    pub async fn test(self) -> Result<TestAgent, Error> {
        let server = TestServer::start(self).await?;
        Ok(TestAgent::conversation(server, Caller::default()))
    }
}

impl TestAgent {
    /// Starts the agent, and an anonymous conversation with it.
    ///
    /// # Errors
    ///
    /// If the agent could not be served.
    pub async fn new(agent: impl IntoAgent) -> Result<Self, Error> {
        serve(agent).test().await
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
    /// asks, sleeps or waits for a signal, itself or at another agent under test. If the agent has
    /// asked a question, this answers it.
    ///
    /// # Errors
    ///
    /// If the message is refused. A task that fails is an `Ok` answer with that state.
    pub async fn send(&mut self, message: impl Into<Message>) -> Result<Answer, ProtocolError> {
        let accepted = self.accept(message.into(), true).await?;
        let task = accepted.handle.clone();
        let pause = accepted.when(|entry| entry.record.settles() || entry.record.suspends());
        let event = tokio::select! {
            biased;
            event = pause => event?,
            () = calls::parked(&task) => {
                Event::Task(fold(&task.info, &task.committed_entries(), View::WHOLE))
            }
        };
        Ok(self.follow(event))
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
        let task = follower.followed();
        loop {
            let next = tokio::select! {
                biased;
                next = follower.next() => next.transpose()?,
                () = calls::parked(&task) => None,
            };
            let Some(event) = next else {
                break;
            };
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
    /// The same time passes for the agents under test that this task has called.
    ///
    /// # Errors
    ///
    /// If nothing has been sent yet.
    pub async fn advance(&mut self, duration: Duration) -> Result<Answer, Error> {
        let task = self.latest_task()?;
        let mut left = duration;
        while !left.is_zero() {
            let next = self.server.run_all_due(&task, left).await?;
            let jump = next.map_or(left, |next| next.min(left));
            self.server.jump(&task, jump).await;
            left -= jump;
        }
        self.wait().await
    }

    /// Sends a signal to the latest task, and returns that once it has run.
    ///
    /// # Errors
    ///
    /// As [`Admin::signal`].
    pub async fn signal(&mut self, name: &str, value: impl Serialize) -> Result<Answer, Error> {
        self.admin()
            .signal(&self.latest_task()?, name, value)
            .await?;
        self.wait().await
    }

    /// Cancels the latest task.
    ///
    /// # Errors
    ///
    /// As [`Admin::cancel`].
    pub async fn cancel(&mut self) -> Result<Answer, Error> {
        let task = self.admin().cancel(&self.latest_task()?).await?;
        Ok(self.follow(Event::Task(task)))
    }

    /// Stops the agent as a crash would and starts it again, with the same value and store. Returns
    /// the latest task once what was resumed has run.
    ///
    /// # Errors
    ///
    /// If nothing has been sent yet.
    pub async fn restart(&mut self) -> Result<Answer, Error> {
        let old = self.server.engine();
        self.server
            .restart(old.catalog.clone(), old.config.clone())
            .await?;
        self.wait().await
    }

    /// As [`restart`](Self::restart), but another value takes the agent's place, such as a newer
    /// version of it. It finds the old tasks if it has the same id.
    ///
    /// # Errors
    ///
    /// If the agent could not be served, or nothing has been sent yet.
    pub async fn deploy(&mut self, agent: impl IntoAgent) -> Result<Answer, Error> {
        let agent = Candidate::new(&agent.into_agent());
        let (catalog, config) = self.server.settings.plan_for_test(agent)?;
        self.server.restart(Arc::new(catalog), config).await?;
        self.wait().await
    }

    /// Returns the latest task once it has run as far as it can, as after a signal to another agent.
    ///
    /// # Errors
    ///
    /// If nothing has been sent yet.
    pub async fn wait(&mut self) -> Result<Answer, Error> {
        let id = self.latest_task()?;
        self.server.run_all_due(&id, Duration::ZERO).await?;
        let task = self.admin().task(&id).await?.task();
        Ok(self.follow(Event::Task(task)))
    }

    /// What the agent's [`routes`](Serve::routes) would get, so that a test can call their
    /// handlers. It serves until the next restart.
    pub fn admin(&self) -> Admin {
        self.server.admin()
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

    fn latest_task(&self) -> Result<String, Error> {
        let nothing = || Error::new(FailureKind::NoSuchTask, "this conversation has no task yet");
        let own = self.tasks.last().cloned();
        own.or_else(|| calls::latest_task_of(&self.server))
            .ok_or_else(nothing)
    }

    fn follow(&mut self, event: Event) -> Answer {
        let answer = AnswerBuilder::of(event);
        // A task that another agent has called is no part of this conversation.
        if !self.tasks.is_empty() {
            self.ids.follow(answer.task());
        }
        answer
    }

    async fn accept(&mut self, message: Message, waits: bool) -> Result<Accepted, ProtocolError> {
        let request = Box::new(SendRequest {
            message: Some(self.ids.address(message)),
            ..SendRequest::default()
        });
        let accepted = self
            .server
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
            .field("agent", &self.server.engine().catalog.id)
            .finish_non_exhaustive()
    }
}
