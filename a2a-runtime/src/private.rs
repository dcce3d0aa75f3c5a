//! What generated code calls. It changes with the macros, and is not for use by hand.

pub use std::boxed::Box;
pub use std::string::String;
pub use std::sync::Arc;
pub use std::vec::Vec;

use futures_util::future::BoxFuture;
pub use inventory;
use serde::Serialize;

use crate::agent::catalog::Catalog;
use crate::agent::definition::{Agent, Settings};
use crate::agent::doc_comment;
pub use crate::agent::params::{Args, ByValue, Param, Params};
use crate::agent::returns::{HandlerError, Kind, Output};
pub use crate::agent::returns::{Returns, boxed, finish, replayable};
use crate::agent::skill::{Call, Declared, Skill};
#[cfg(feature = "client")]
pub use crate::client::typed::{Argument, Arguments, Returned};
use crate::error::Result;
pub use crate::handler::flow::Replayed;
use crate::handler::reply::{Json, Reply, panicked};
pub use crate::handler::turn::Context;
use crate::handler::turn::Turn;
use crate::protocol::card::{AgentCard, Provider, SkillCard};
use crate::protocol::error::ProtocolError;
pub use crate::serve::registry::{Registration, SkillBlock, candidate, collected};
pub use crate::syntax::{id, media_type, mount_path, public_url, tape_mode, url};

/// The keys of an attribute, each with its values. Doc comments come as the key `doc`.
pub type Keys = &'static [(&'static str, &'static [&'static str])];

fn list(keys: Keys, key: &str) -> Vec<String> {
    keys.iter()
        .filter(|(name, _)| *name == key)
        .flat_map(|(_, values)| values.iter().map(|value| (*value).into()))
        .collect()
}

fn one(keys: Keys, key: &str) -> Option<String> {
    list(keys, key).pop()
}

fn description(keys: Keys) -> String {
    one(keys, "description").unwrap_or_else(|| {
        doc_comment::to_prose(
            keys.iter()
                .find(|(name, _)| *name == "doc")
                .map_or(&[], |(_, lines)| lines),
        )
    })
}

/// The card for the keys of `#[a2a_agent]`.
pub fn declared_card(keys: Keys) -> AgentCard {
    let provider = <[String; 2]>::try_from(list(keys, "provider")).ok();
    AgentCard {
        name: one(keys, "name").unwrap_or_default(),
        description: description(keys),
        version: one(keys, "version").unwrap_or_default(),
        provider: provider.map(|[organization, url]| Provider { organization, url }),
        documentation_url: one(keys, "documentation_url"),
        icon_url: one(keys, "icon_url"),
        default_input_modes: list(keys, "input_modes"),
        default_output_modes: list(keys, "output_modes"),
        ..AgentCard::default()
    }
}

/// The card with its skills and defaults.
pub fn card<A: Agent>(agent: &A) -> AgentCard {
    Catalog::card_of(agent)
}

/// The settings for the keys of `#[a2a_agent]`.
pub fn settings(keys: Keys) -> Settings {
    Settings {
        id: one(keys, "id"),
        mount_path: one(keys, "mount_path"),
        public_url: one(keys, "public_url"),
        tape_mode: one(keys, "tape_mode"),
        tape_prefix: one(keys, "tape_prefix"),
        tape_name: one(keys, "tape_name"),
    }
}

/// A handler for the keys of `#[skill]` or `#[tool]`, and the flags that the macro adds.
pub fn skill<A: Send + Sync + 'static>(
    keys: Keys,
    params: Params,
    output: Output,
    prepare: impl Fn(Arc<A>, &mut Args<'_>) -> Result<Call, ProtocolError> + Send + Sync + 'static,
) -> Skill<A> {
    Skill::assemble(declared(keys), params, output, Box::new(prepare))
}

fn declared(keys: Keys) -> Declared {
    let has = |flag| keys.iter().any(|(name, _)| *name == flag);
    let card = SkillCard {
        id: one(keys, "id").unwrap_or_default(),
        name: one(keys, "name").unwrap_or_default(),
        description: description(keys),
        tags: list(keys, "tags"),
        examples: list(keys, "examples"),
        input_modes: list(keys, "input_modes"),
        output_modes: list(keys, "output_modes"),
        security_requirements: Vec::new(),
    };
    Declared {
        card,
        scopes: list(keys, "scopes"),
        private: has("private"),
        is_default: has("run"),
        is_flow: has("flow"),
        is_tool: has("tool"),
    }
}

/// What the inferred kind of a return type tells.
pub fn output<K: Kind>(_: Returns<K>) -> Output {
    K::output()
}

/// A tool's result is not on the card.
pub fn no_output() -> Output {
    Output::default()
}

/// Fixes the types of a handler's closure.
pub fn call(
    handler: impl FnOnce(Turn) -> BoxFuture<'static, Result<Reply>> + Send + 'static,
) -> Result<Call, ProtocolError> {
    Ok(Box::new(handler))
}

/// Runs a handler that is not async on the blocking pool.
pub fn blocking(
    turn: Turn,
    handler: impl FnOnce(Turn) -> Result<Reply> + Send + 'static,
) -> BoxFuture<'static, Result<Reply>> {
    Box::pin(async {
        let span = tracing::Span::current();
        let work = move || {
            // When the pool is full a job waits in its queue, where a cancel cannot drop it.
            if turn.is_canceled() {
                return Ok(Reply::default());
            }
            span.in_scope(|| handler(turn))
        };
        let outcome = tokio::task::spawn_blocking(work).await;
        outcome
            .unwrap_or_else(|error| Err(error.try_into_panic().map_or_else(Into::into, panicked)))
    })
}

/// Finishes on the handler's own thread, since a stream that it returned may borrow from there.
pub fn block_on(turn: &Turn, finish: impl Future<Output = Result<Reply>>) -> Result<Reply> {
    turn.run().journal.tasks.runtime.block_on(async {
        tokio::select! {
            biased;
            reply = finish => reply,
            () = turn.run().over() => Ok(Reply::default()),
        }
    })
}

/// What a tool returned. Method lookup tries the impl for `Result` before the one for any value.
pub struct ToolValue<T>(pub T);

impl<T, E> ToolValue<Result<T, E>> {
    /// The result for the model.
    pub fn reply(self) -> Result<Reply>
    where
        T: ToolOutput,
        E: HandlerError,
    {
        self.0.map(T::into_reply).map_err(E::boxed)
    }
}

/// A tool's value that is no `Result`.
pub trait PlainToolValue<T> {
    /// The result for the model.
    fn reply(self) -> Result<Reply>
    where
        T: ToolOutput;
}

impl<T> PlainToolValue<T> for ToolValue<T> {
    fn reply(self) -> Result<Reply>
    where
        T: ToolOutput,
    {
        Ok(self.0.into_reply())
    }
}

/// What a tool may return.
#[diagnostic::on_unimplemented(
    message = "a tool cannot return `{Self}`",
    label = "not `serde::Serialize`",
    note = "a tool returns a value that is `Serialize`, or a `Result` of one"
)]
pub trait ToolOutput {
    /// It as data.
    fn into_reply(self) -> Reply;
}

#[diagnostic::do_not_recommend]
impl<T: Serialize> ToolOutput for T {
    fn into_reply(self) -> Reply {
        Json(self).into()
    }
}

/// Emits a generated client, or says which feature it needs.
#[cfg(feature = "client")]
#[doc(hidden)]
#[macro_export]
macro_rules! __with_client {
    ($($client:tt)*) => { $($client)* };
}

/// Emits a generated client, or says which feature it needs.
#[cfg(not(feature = "client"))]
#[doc(hidden)]
#[macro_export]
macro_rules! __with_client {
    ($($client:tt)*) => {
        ::core::compile_error!("`client = …` needs the `client` feature of a2a-runtime");
    };
}
