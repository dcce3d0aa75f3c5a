//! What a handler knows about its call, and how it writes while it works.

use std::fmt;
use std::sync::{Arc, OnceLock};

use super::caller::Caller;
use super::file::File;
use super::reply::Reply;
use super::tape::Tape;
use crate::agent::catalog::Catalog;
use crate::error::{Error, FailureKind};
use crate::log::entry::LogEntry;
use crate::log::fold::addressed;
use crate::log::record::{Received, Record, Status};
use crate::protocol::json::Metadata;
use crate::protocol::message::Message;
use crate::protocol::part::{Part, readable};
use crate::protocol::task::TaskState;
use crate::protocol::timestamp::id_text;
use crate::task::ending_watcher;
use crate::task::replay::{ActionId, ROOT};
use crate::task::run::Run;
use crate::trace::TraceContext;

/// One call of a handler. It is cheap to clone and can move to another task or thread; writing
/// through it after the turn has ended is an error.
#[derive(Clone)]
pub struct Turn {
    /// A handler borrows its `&Tape` from here, so the two share their fields.
    tape: Tape,
}

/// What all clones of a turn share.
pub(crate) struct TurnData {
    pub(crate) run: Run,
    pub(crate) caller: Caller,
    /// What the turn's own calls send.
    pub(crate) trace: TraceContext,
    /// The entry with the message that the handler is given.
    pub(crate) input: Arc<LogEntry>,
    /// The agent whose handler is running, where a chat finds its tools.
    #[cfg_attr(not(feature = "llm"), expect(dead_code))]
    pub(crate) catalog: Arc<Catalog>,
    /// The task's id, and the message with it. Most handlers need neither, so they are made late.
    pub(crate) addressed: OnceLock<Box<(String, Message)>>,
}

impl Turn {
    pub(crate) fn new(data: TurnData) -> Self {
        let tape = Tape {
            turn: Arc::new(data),
            action: ROOT,
        };
        Self { tape }
    }

    /// The same turn for the code in this action, wherever that runs.
    pub(crate) fn within(&self, action: ActionId) -> Self {
        let turn = self.tape.turn.clone();
        Self {
            tape: Tape { turn, action },
        }
    }

    /// The same turn, showing the message in this entry.
    #[cfg(feature = "llm")]
    pub(crate) fn with_input(&self, input: Arc<LogEntry>) -> Self {
        let own = &self.tape.turn;
        let turn = Self::new(TurnData {
            run: own.run.clone(),
            caller: own.caller.clone(),
            trace: own.trace.clone(),
            input,
            catalog: own.catalog.clone(),
            addressed: OnceLock::new(),
        });
        turn.within(self.action())
    }

    /// The action that it was made for.
    pub(crate) fn action(&self) -> ActionId {
        self.tape.action
    }

    pub(crate) fn run(&self) -> &Run {
        &self.tape.turn.run
    }

    #[cfg(feature = "llm")]
    pub(crate) fn catalog(&self) -> &Arc<Catalog> {
        &self.tape.turn.catalog
    }

    fn received(&self) -> Option<&Received> {
        self.tape.turn.input.record.received()
    }

    pub(crate) fn parts(&self) -> &[Part] {
        self.received()
            .map_or(&[], |received| &received.message.parts)
    }

    fn addressed(&self) -> &(String, Message) {
        self.tape.turn.addressed.get_or_init(|| {
            let info = self.run().info();
            let id = id_text(info.id);
            let message = self.received().map(|it| addressed(&it.message, &id, info));
            Box::new((id, message.unwrap_or_default()))
        })
    }

    /// The message's text parts, data parts as JSON and inline text files, joined with newlines.
    pub fn text(&self) -> String {
        readable(self.parts()).unwrap_or_default().into_owned()
    }

    /// The caller's message. In a flow it is always the first one.
    pub fn message(&self) -> &Message {
        &self.addressed().1
    }

    /// The message's files.
    pub fn files(&self) -> Vec<File> {
        File::all_in(self.parts()).collect()
    }

    /// The metadata of the request and of the message together. The message's wins.
    pub fn metadata(&self) -> Metadata {
        let Some(received) = self.received() else {
            return Metadata::new();
        };
        let mut metadata = received.request_metadata.clone();
        metadata.extend(received.message.metadata.clone());
        metadata
    }

    /// The task's id.
    pub fn task_id(&self) -> &str {
        &self.addressed().0
    }

    /// The conversation's id.
    pub fn context_id(&self) -> &str {
        &self.run().info().context_id
    }

    /// The record of the conversation.
    pub fn tape(&self) -> &Tape {
        &self.tape
    }

    /// Who is calling.
    pub fn caller(&self) -> &Caller {
        &self.tape.turn.caller
    }

    /// The W3C `traceparent` header for your own outgoing calls. It is the request's, or with the
    /// feature `otel`, that of this turn's span if that is exported.
    pub fn traceparent(&self) -> Option<&str> {
        self.trace().parent()
    }

    /// The W3C `tracestate` header to send with [`traceparent`](Self::traceparent).
    pub fn tracestate(&self) -> Option<&str> {
        self.trace().state()
    }

    pub(crate) fn trace(&self) -> &TraceContext {
        &self.tape.turn.trace
    }

    /// Tells the caller what the agent is doing. It is not part of the answer.
    ///
    /// # Errors
    ///
    /// As [`write`](Self::write).
    pub async fn progress(&self, text: impl Into<String>) -> Result<(), Error> {
        let status = Status::new(TaskState::Working, vec![Part::text(text)]);
        self.tape.emit(Record::Status(status)).await
    }

    /// Streams a piece of the answer. It waits only when the store is far behind.
    ///
    /// # Errors
    ///
    /// If the turn is over, or this ends it: the task's output is over its limit, or cannot be
    /// stored.
    pub async fn write(&self, chunk: impl Into<String>) -> Result<(), Error> {
        self.run().write(self.tape.writer(), chunk.into()).await
    }

    /// Adds a whole result now: text, a `Json`, files, or a `Reply` of several parts.
    ///
    /// # Errors
    ///
    /// As [`write`](Self::write), and if the content is a question or cannot be encoded.
    pub async fn artifact(&self, content: impl Into<Reply>) -> Result<(), Error> {
        let reply = content.into();
        if let Some(fault) = reply.fault {
            return Err(Error::new(FailureKind::Data, fault));
        }
        if reply.status.is_some() {
            let fault = "a question or a message is no artifact; return it";
            return Err(Error::new(FailureKind::Data, fault));
        }
        if reply.parts.is_empty() {
            return Ok(());
        }
        let artifact = Record::Artifact {
            id: String::new(),
            parts: reply.parts,
        };
        self.tape.emit(artifact).await
    }

    /// Whether the turn has been canceled or has otherwise ended. An async handler is simply
    /// dropped then; blocking code has to look.
    pub fn is_canceled(&self) -> bool {
        self.run().is_over()
    }

    /// Resolves once the task has ended, in this turn or any later one. Spawn it to release what
    /// you keep in memory while the task waits. It does not see an end on another replica, so give
    /// it a timeout.
    pub fn task_ended(&self) -> impl Future<Output = ()> + Send + use<> {
        ending_watcher::ended(&self.run().handle)
    }
}

impl AsRef<Turn> for Turn {
    fn as_ref(&self) -> &Turn {
        self
    }
}

impl fmt::Debug for Turn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Turn")
            .field("task_id", &self.task_id())
            .finish_non_exhaustive()
    }
}
