//! What a model can call, and the agent's `#[tool]` methods as such.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use serde_json::Value;

use super::ToolSpec;
use crate::agent::catalog::{Catalog, Handler};
use crate::agent::definition::Agent;
use crate::error::{Error, FailureKind, Result};
use crate::handler::panic::panicked;
use crate::handler::reply::Rejected;
use crate::handler::turn::Turn;

/// Something that a model can call. A `Rejected` is told to the model; other errors are logged.
pub struct Tool {
    pub(super) spec: ToolSpec,
    pub(super) call: Box<dyn Fn(Value) -> BoxFuture<'static, Result<String>> + Send + Sync>,
}

/// A source of tools for a chat: the agent itself, for its `#[tool]` methods, or `Remotes`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` has no tools",
    note = "pass the agent (`self`), or `&Remotes`"
)]
pub trait Tools {
    #[doc(hidden)]
    fn offer(&self, turn: &Turn) -> Result<Vec<Tool>, Error>;
}

impl<A: Agent> Tools for A {
    fn offer(&self, turn: &Turn) -> Result<Vec<Tool>, Error> {
        // A tool that is not async runs on another thread, and so needs the agent that we share.
        let catalog = Some(turn.catalog().clone()).filter(|catalog| catalog.is_of(self));
        let catalog = catalog.ok_or_else(|| {
            Error::new(
                FailureKind::Setting,
                "`tools` takes the agent whose handler is running, which is `self`",
            )
        })?;
        // A tool that is also a skill has that skill's guards, or the model would be a way round them.
        let is_open = |Handler { declared, .. }: &Handler| {
            let caller = turn.caller();
            (caller.id().is_some() || !declared.private)
                && declared
                    .scopes
                    .iter()
                    .all(|it| caller.scopes().contains(it))
        };
        let tool = |(place, handler): (usize, &Handler)| {
            let (card, catalog, turn) = (&handler.declared.card, catalog.clone(), turn.clone());
            let spec = ToolSpec::new(&card.id, &card.description, handler.signature.schema());
            Tool {
                spec,
                call: Box::new(move |arguments| {
                    Box::pin(call_method(catalog.clone(), place, turn.clone(), arguments))
                }),
            }
        };
        Ok(catalog
            .tools
            .iter()
            .enumerate()
            .filter(|(_, tool)| is_open(tool))
            .map(tool)
            .collect())
    }
}

async fn call_method(
    catalog: Arc<Catalog>,
    place: usize,
    turn: Turn,
    arguments: Value,
) -> Result<String> {
    let tool = &catalog.tools[place];
    let call = tool
        .signature
        .bind_object(arguments, turn.parts())
        .and_then(|mut args| (tool.prepare)(&mut args));
    let call = call.map_err(|error| Rejected::new(error.message))?;
    let reply = AssertUnwindSafe(call(turn))
        .catch_unwind()
        .await
        .unwrap_or_else(|panic| Err(panicked(panic)))?;
    match (
        reply.fault,
        reply.parts.first().and_then(|part| part.as_data()),
    ) {
        (Some(fault), _) => Err(fault.into()),
        (_, Some(Value::String(text))) => Ok(text.clone()),
        (_, value) => Ok(value.unwrap_or(&Value::Null).to_string()),
    }
}
