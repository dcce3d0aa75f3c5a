//! What a handler knows about its call, and how it writes while it works.

use std::fmt;
use std::sync::Arc;

use super::caller::Caller;
use super::file::File;
use super::reply::Reply;
use super::run::Run;
use super::tape::Tape;
use crate::agent::catalog::Catalog;
use crate::error::{Error, FailureKind};
use crate::log::entry::{Record, Status};
use crate::protocol::json::Metadata;
use crate::protocol::message::Message;
use crate::protocol::part::{Part, readable};
use crate::protocol::task::TaskState;

/// One call of a handler. It is cheap to clone and can move to another task or thread; writing
/// through it after the turn has ended is an error.
#[derive(Clone)]
pub struct Turn {
    tape: Tape,
    /// The agent whose handler is running, where a chat finds its tools.
    #[cfg_attr(not(feature = "llm"), expect(dead_code))]
    pub(crate) catalog: Arc<Catalog>,
}

impl Turn {
    pub(crate) fn new(run: Arc<Run>, catalog: Arc<Catalog>) -> Self {
        Self {
            tape: Tape { run },
            catalog,
        }
    }

    pub(crate) fn run(&self) -> &Run {
        &self.tape.run
    }

    /// The message's text parts, data parts as JSON and inline text files, joined with newlines.
    pub fn text(&self) -> String {
        readable(self.run().parts())
            .unwrap_or_default()
            .into_owned()
    }

    /// The caller's message. In a flow it is always the first one.
    pub fn message(&self) -> &Message {
        &self.run().addressed().1
    }

    /// The message's files.
    pub fn files(&self) -> Vec<File> {
        File::all_in(self.run().parts()).collect()
    }

    /// The metadata of the request and of the message together. The message's wins.
    pub fn metadata(&self) -> Metadata {
        let both = self
            .run()
            .received()
            .into_iter()
            .flat_map(|it| [&it.request_metadata, &it.message.metadata]);
        both.flatten()
            .map(|(key, value)| (key.clone(), value.clone()))
            .collect()
    }

    /// The task's id.
    pub fn task_id(&self) -> &str {
        &self.run().addressed().0
    }

    /// The conversation's id.
    pub fn context_id(&self) -> &str {
        &self.run().journal.info.context_id
    }

    /// The record of the conversation.
    pub fn tape(&self) -> &Tape {
        &self.tape
    }

    /// Who is calling.
    pub fn caller(&self) -> &Caller {
        &self.run().caller
    }

    /// The request's W3C `traceparent` header, to pass on to your own outgoing calls.
    pub fn traceparent(&self) -> Option<&str> {
        self.run().traceparent.as_deref()
    }

    /// Tells the caller what the agent is doing. It is not part of the answer.
    pub async fn progress(&self, text: impl Into<String>) -> Result<(), Error> {
        self.run()
            .record(Record::Status(Status::new(
                TaskState::Working,
                vec![Part::text(text)],
            )))
            .await
    }

    /// Streams a piece of the answer. It waits only when the store is far behind.
    pub async fn write(&self, chunk: impl Into<String>) -> Result<(), Error> {
        self.run().write(chunk.into()).await
    }

    /// Adds a whole result now: text, a `Json`, files, or a `Reply` of several parts.
    pub async fn artifact(&self, content: impl Into<Reply>) -> Result<(), Error> {
        match content.into() {
            Reply {
                fault: Some(fault), ..
            } => Err(Error::new(FailureKind::Data, fault)),
            Reply {
                status: Some(_), ..
            } => Err(Error::new(
                FailureKind::Data,
                "a question or a message is no artifact; return it",
            )),
            Reply { parts, .. } => self.run().artifact(parts).await,
        }
    }

    /// Whether the turn has been canceled or has otherwise ended. An async handler is simply
    /// dropped then; blocking code has to look.
    pub fn is_canceled(&self) -> bool {
        self.run().is_over()
    }
}

impl fmt::Debug for Turn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Turn")
            .field("task_id", &self.task_id())
            .finish_non_exhaustive()
    }
}
