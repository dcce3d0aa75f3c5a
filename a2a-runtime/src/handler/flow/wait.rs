//! Waiting for an answer, a time or a signal.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use futures_util::future::BoxFuture;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::Flow;
use crate::agent::check::Checker;
use crate::agent::schema;
use crate::error::{Error, FailureKind};
use crate::handler::question;
use crate::log::path::ActionKind;
use crate::log::record::Record;
use crate::protocol::json;
use crate::task::action::Action;
use crate::task::replay::Decision;

type Waiting<'a, T> = BoxFuture<'a, Result<Option<T>, Error>>;

/// The future of [`Flow::ask`] and [`Flow::signal`]. It waits for as long as it takes, unless you
/// call [`within`](Self::within).
#[must_use = "nothing is waited for until this is awaited"]
pub struct Wait<'a, T> {
    flow: &'a Flow,
    name: String,
    wording: String,
    /// It begins at the first poll, when it is known whether it has a deadline.
    begin: fn(&'a Flow, String, String, Option<Duration>) -> Waiting<'a, T>,
    begun: Option<Waiting<'a, T>>,
}

impl Flow {
    /// Asks the caller, and returns the answer once one fits `T`. While the task waits, its handler
    /// is dropped, so it holds no memory.
    ///
    /// # Errors
    ///
    /// If the schema of `T` has a rule that cannot be enforced.
    pub fn ask<'a, T: DeserializeOwned + JsonSchema + 'a>(
        &'a mut self,
        name: &str,
        question: impl Into<String>,
    ) -> Wait<'a, T> {
        Wait {
            flow: self,
            name: name.into(),
            wording: question.into(),
            begin: |flow, name, wording, within| {
                Box::pin(async move {
                    let error = match flow.await_answer(&name, wording, within).await {
                        Ok(answer) => return Ok(answer),
                        Err(error) => error,
                    };
                    flow.unless_over(error).await
                })
            },
            begun: None,
        }
    }

    /// As [`ask`](Self::ask), for a form that is known only at run time. `schema` is the JSON
    /// Schema of an object. Returns that object, or `None` if the caller answers `decline`.
    ///
    /// A form of one field also takes the bare value, and a form of none takes yes or no.
    ///
    /// # Errors
    ///
    /// If the schema has a rule that cannot be enforced.
    pub async fn ask_form(
        &mut self,
        name: &str,
        question: impl Into<String>,
        schema: Value,
    ) -> Result<Option<Value>, Error> {
        let answer = match self.next_action(ActionKind::Question, name) {
            Ok(action) => question::ask_form(action, question.into(), schema).await,
            Err(error) => Err(error),
        };
        match answer {
            Ok(answer) => Ok(answer),
            Err(error) => self.unless_over(error).await,
        }
    }

    /// Waits for the next signal of this name, which your own code sends with
    /// [`Admin::signal`](crate::Admin::signal). One that came earlier is kept for it.
    ///
    /// # Errors
    ///
    /// If the signal's value does not fit `T`. That signal is used up.
    pub fn signal<'a, T: DeserializeOwned + 'a>(&'a mut self, name: &str) -> Wait<'a, T> {
        Wait {
            flow: self,
            name: name.into(),
            wording: String::new(),
            begin: |flow, name, _, within| {
                Box::pin(async move {
                    let error = match flow.await_signal(&name, within).await {
                        Ok(value) => return Ok(value),
                        Err(error) => error,
                    };
                    flow.unless_over(error).await
                })
            },
            begun: None,
        }
    }

    /// Waits for this long, counted from when the flow first came here. Meanwhile the task is
    /// WORKING to its caller. It holds no memory, unless the sleep is short and its log is long.
    ///
    /// # Errors
    ///
    /// If the flow is used inside a step or on a spawned task.
    pub async fn sleep(&mut self, name: &str, duration: Duration) -> Result<(), Error> {
        let slept = match self.next_action(ActionKind::Sleep, name) {
            Ok(action) => sleep(action, duration).await,
            Err(error) => Err(error),
        };
        match slept {
            Ok(()) => Ok(()),
            Err(error) => self.unless_over(error).await,
        }
    }

    async fn await_answer<T: DeserializeOwned + JsonSchema>(
        &self,
        name: &str,
        wording: String,
        within: Option<Duration>,
    ) -> Result<Option<T>, Error> {
        let checker = Checker::new(schema::of_input::<T>())?;
        let action = self.next_action(ActionKind::Question, name)?;
        question::ask(action, wording, checker, within).await
    }

    async fn await_signal<T: DeserializeOwned>(
        &self,
        name: &str,
        within: Option<Duration>,
    ) -> Result<Option<T>, Error> {
        let action = self.next_action(ActionKind::Signal, name)?;
        if action.reach()? == Decision::Run {
            action.begin_wait(within)?;
        }
        let signal = match action.result().await?.record {
            Record::Woke {
                signal: Some(number),
            } => self
                .turn
                .run()
                .handle
                .read(|entries| entries.get(number).cloned()),
            _ => None,
        };
        let Some(Record::Signal(signal)) = signal.as_ref().map(|entry| &entry.record) else {
            if within.is_none() {
                let difference = format!("the wait for `{name}` expired, and now has no deadline");
                return Err(action.mismatch(difference, None));
            }
            return Ok(None);
        };
        json::parse(signal.value.as_str())
            .map(Some)
            .map_err(|error| {
                let message = format!("the signal `{name}` does not fit its type");
                Error::caused(FailureKind::Data, message, error)
            })
    }
}

pub(super) async fn sleep(action: Action, duration: Duration) -> Result<(), Error> {
    if action.reach()? == Decision::Run {
        action.begin_wait(Some(duration))?;
    }
    action.result().await.map(drop)
}

impl<'a, T> Wait<'a, T> {
    /// Gives up after this long, and then returns `None`. A question's time counts from when it
    /// goes out.
    pub fn within(
        mut self,
        duration: Duration,
    ) -> impl Future<Output = Result<Option<T>, Error>> + Send + use<'a, T> {
        self.take_future(Some(duration))
    }

    fn take_future(&mut self, within: Option<Duration>) -> Waiting<'a, T> {
        self.begun.take().unwrap_or_else(|| {
            let name = std::mem::take(&mut self.name);
            let wording = std::mem::take(&mut self.wording);
            (self.begin)(self.flow, name, wording, within)
        })
    }
}

impl<T> Future for Wait<'_, T> {
    type Output = Result<T, Error>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let future = self.take_future(None);
        let expired = || Error::new(FailureKind::TurnOver, "a wait with no deadline expired");
        let poll = self.begun.insert(future).as_mut().poll(context);
        poll.map(|outcome| outcome?.ok_or_else(expired))
    }
}

impl<T> fmt::Debug for Wait<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Wait").finish_non_exhaustive()
    }
}
