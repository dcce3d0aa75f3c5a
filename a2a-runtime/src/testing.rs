//! Testing an agent in process, with no port and no file.
//!
//! ```
//! use a2a_runtime::prelude::*;
//! use a2a_runtime::testing::TestAgent;
//!
//! struct Echo;
//!
//! #[a2a_agent]
//! impl Echo {
//!     async fn run(&self, input: String) -> String {
//!         input
//!     }
//! }
//!
//! # #[tokio::main] async fn main() -> Result<()> {
//! let mut echo = TestAgent::new(Echo).await?;
//! let answer = echo.send("hello").await?;
//! assert_eq!(answer.text(), "hello");
//! # Ok(()) }
//! ```

mod contract;
#[cfg(feature = "llm")]
mod model;

use std::fmt;
use std::sync::Arc;

pub use self::contract::check_store;
#[cfg(feature = "llm")]
pub use self::model::ScriptedModel;
use crate::agent::definition::IntoAgent;
use crate::engine::CallContext;
use crate::engine::Engine;
use crate::engine::follow::Accepted;
use crate::error::Error;
use crate::handler::caller::Caller;
use crate::limits::Limits;
use crate::log::entry::{Record, TaskLog};
use crate::log::transcript::{Entry, transcript};
use crate::protocol::answer::{Answer, AnswerBuilder, ConversationIds};
use crate::protocol::error::ProtocolError;
use crate::protocol::message::Message;
use crate::protocol::request::SendRequest;
use crate::protocol::task::{Event, TaskState};
use crate::serve::settings::{Candidate, config};
use crate::store;

/// One conversation with an agent that runs on the real engine and a memory store. The
/// environment's settings are not read.
pub struct TestAgent {
    engine: Arc<Engine>,
    origin: CallContext,
    thread: ConversationIds,
    /// The conversation's tasks, oldest first.
    tasks: Vec<String>,
}

impl TestAgent {
    /// Starts the agent, and an anonymous conversation with it.
    pub async fn new(agent: impl IntoAgent) -> Result<Self, Error> {
        let Candidate {
            mut catalog,
            settings,
        } = Candidate::new(&agent.into_agent());
        catalog.resolve();
        catalog.validate()?;
        let config = config(&settings, Limits::default(), true)?;
        let engine = Engine::launch(
            catalog,
            store::open("memory", &config.limits).await?,
            config,
        )
        .await?;
        Ok(Self {
            engine,
            origin: CallContext::default(),
            thread: ConversationIds::default(),
            tasks: Vec::new(),
        })
    }

    /// A new conversation with the same agent and store, as this caller.
    pub fn as_caller(&self, caller: impl Into<Caller>) -> Self {
        let origin = CallContext {
            caller: caller.into(),
            ..CallContext::default()
        };
        Self {
            engine: self.engine.clone(),
            origin,
            thread: ConversationIds::default(),
            tasks: Vec::new(),
        }
    }

    /// Sends text, a `serde_json::Value`, a `File` or a `Message`, and waits for the turn's end.
    /// If the agent has asked a question, this answers it.
    pub async fn send(&mut self, message: impl Into<Message>) -> Result<Answer, ProtocolError> {
        let answer = AnswerBuilder::of(self.accept(message.into(), true).await?.settled().await?);
        self.thread.follow(answer.task());
        Ok(answer)
    }

    /// Starts a task of the skill with this id, even while a question waits.
    pub async fn call(
        &mut self,
        skill: &str,
        input: impl Into<Message>,
    ) -> Result<Answer, ProtocolError> {
        self.thread.task_id = None;
        self.send(input.into().for_skill(skill)).await
    }

    /// As [`send`](Self::send), also returning each event that a streaming caller would get.
    pub async fn stream(
        &mut self,
        message: impl Into<Message>,
    ) -> Result<(Vec<Event>, Answer), ProtocolError> {
        let mut follower = self.accept(message.into(), false).await?.follow();
        let (mut events, mut assembly) = (Vec::new(), AnswerBuilder::default());
        while let Some(event) = follower.next().await.transpose()? {
            events.push(event.clone());
            assembly.apply(event);
        }
        self.thread.follow(&assembly.task);
        Ok((events, assembly.finish()))
    }

    /// All that this conversation has put on its tapes, oldest first.
    pub async fn tape(&self) -> Result<Vec<Entry>, ProtocolError> {
        Ok(self
            .logs()
            .await?
            .iter()
            .flat_map(|log| transcript(&log.info, &log.entries))
            .collect())
    }

    /// The real cause of the conversation's latest failure, which a caller never sees.
    pub async fn failure(&self) -> Result<Option<String>, ProtocolError> {
        let logs = self.logs().await?;
        Ok(logs
            .iter()
            .rev()
            .find_map(|log| match &log.entries.last()?.record {
                Record::Status(status) if status.state == TaskState::Failed => status
                    .cause
                    .clone()
                    .or_else(|| Some(status.message.as_ref()?.text())),
                _ => None,
            }))
    }

    async fn logs(&self) -> Result<Vec<TaskLog>, ProtocolError> {
        futures_util::future::try_join_all(
            self.tasks
                .iter()
                .map(|id| self.engine.read(&self.origin.caller, id, 0)),
        )
        .await
    }

    async fn accept(&mut self, message: Message, waits: bool) -> Result<Accepted, ProtocolError> {
        let request = SendRequest {
            message: Some(self.thread.address(message)),
            ..SendRequest::default()
        };
        let accepted = self
            .engine
            .send(&self.origin, Box::new(request), waits, None)
            .await?;
        let id = accepted.journal.info.id.to_string();
        if !self.tasks.contains(&id) {
            self.tasks.push(id);
        }
        Ok(accepted)
    }
}

impl fmt::Debug for TestAgent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TestAgent")
            .field("agent", &self.engine.catalog.id)
            .finish_non_exhaustive()
    }
}
