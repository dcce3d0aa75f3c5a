//! A chat: a model's answer to a turn, with the tool calls on the way to it.
//!
//! A chat keeps nothing that matters in memory. Each reply and each result goes to the log, and
//! the next move is decided from there, so a chat that is resumed is no special case.
//!
//! | File | Job | Pure |
//! |---|---|---|
//! | `steps` | reads replies and their calls from a log | yes |
//! | `decide` | says what comes next, and what to do about a refused prompt | yes |
//! | `exchange`, `history`, `summary` | the conversation before the chat, and shortening it | yes |
//! | `outline` | makes a large entry small for later turns | yes |
//! | `compose` | builds the prompt | yes |
//! | `run`, `reply`, `call` | carry out the decisions, as actions | no |
//! | `recall` | reads the conversation from the store | no |

mod call;
mod compose;
mod decide;
mod exchange;
mod history;
mod outline;
mod recall;
mod reply;
mod run;
mod steps;
mod summary;

use std::fmt;
use std::future::IntoFuture;

use futures_util::future::BoxFuture;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;

use self::history::Budget;
use self::run::Delivery;
use super::model::Llm;
use super::parse::{Format, Parser};
use super::tools::{DynTools, Tools};
use crate::error::Error;
use crate::handler::turn::Turn;
use crate::task::action::Action;

const DEFAULT_STEPS: usize = 10;

impl Llm {
    /// Answers a turn from its conversation. Await the chat to stream the answer to the caller.
    ///
    /// It takes the `&Turn` or the `flow`. In a handler that has a flow, it goes on where it was
    /// after a crash, and is not held again after a later question.
    pub fn chat<'a>(&'a self, turn: &'a impl AsRef<Turn>) -> Chat<'a> {
        let turn = turn.as_ref();
        Chat {
            llm: self,
            turn,
            action: run::count(turn),
            sources: Vec::new(),
            options: Options {
                system: None,
                request: None,
                budget: Budget::DEFAULT,
                max_steps: DEFAULT_STEPS,
                token_budget: None,
                format: None,
            },
        }
    }
}

/// One answer of a model, with the tool calls on the way to it.
#[must_use = "the model is not asked until this is awaited"]
pub struct Chat<'a> {
    llm: &'a Llm,
    turn: &'a Turn,
    action: Result<Action, Error>,
    sources: Vec<&'a dyn DynTools>,
    options: Options<'a>,
}

/// What the handler has chosen.
struct Options<'a> {
    system: Option<String>,
    request: Option<String>,
    budget: Budget,
    max_steps: usize,
    token_budget: Option<u64>,
    /// What the answer has to fit.
    format: Option<&'a dyn Format>,
}

impl<'a> Chat<'a> {
    /// The system prompt.
    pub fn system(mut self, prompt: impl Into<String>) -> Self {
        self.options.system = Some(prompt.into());
        self
    }

    /// Adds a request of the handler's own after the conversation. It is not put on the tape.
    pub fn prompt(mut self, request: impl Into<String>) -> Self {
        self.options.request = Some(request.into());
        self
    }

    /// Offers tools: `self` for the agent's `#[tool]` methods, or any other [`Tools`].
    pub fn tools(mut self, source: &'a impl Tools) -> Self {
        self.sources.push(source);
        self
    }

    /// How much of the conversation the model sees word for word: 50 earlier turns within 64 KiB
    /// of text. Past that it summarises the oldest. With 0 turns it sees only the present one.
    pub fn history(mut self, turns: usize, bytes: usize) -> Self {
        self.options.budget = Budget { turns, bytes };
        self
    }

    /// How often the model is asked: at most 10 times. The last time, it may call no tool.
    pub fn max_steps(mut self, max_steps: usize) -> Self {
        self.options.max_steps = max_steps;
        self
    }

    /// Ends the chat with a [`Rejected`](crate::Rejected) if it has used this many tokens and still
    /// has no answer. It is checked between steps, and counts summaries and the chats in tools.
    pub fn token_budget(mut self, tokens: u64) -> Self {
        self.options.token_budget = Some(tokens);
        self
    }

    /// Returns the answer instead of sending it to the caller.
    ///
    /// # Errors
    ///
    /// If the model fails, a source of tools is wrong, or a limit of the chat is reached.
    pub async fn text(self) -> Result<String, Error> {
        run::run(self, Delivery::Returned).await
    }

    /// Returns the answer as a value. An answer that does not fit the type is asked for again, with
    /// the reason.
    ///
    /// # Errors
    ///
    /// As [`text`](Self::text), and if the third answer does not fit either.
    pub async fn parse<T: DeserializeOwned + JsonSchema>(self) -> Result<T, Error> {
        let parser = Parser::<T>::new()?;
        let mut chat: Chat<'_> = self;
        chat.options.format = Some(&parser);
        let answer = chat.text().await?;
        parser.read(&answer).map_err(super::model::model_failed)
    }
}

impl<'a> IntoFuture for Chat<'a> {
    type Output = Result<(), Error>;
    type IntoFuture = BoxFuture<'a, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async { run::run(self, Delivery::ToCaller).await.map(drop) })
    }
}

impl fmt::Debug for Chat<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Chat")
            .field("turn", self.turn)
            .finish_non_exhaustive()
    }
}
