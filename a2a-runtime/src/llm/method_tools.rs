//! An agent's `#[tool]` methods as tools.

use std::sync::Arc;

use super::plain::plain_object;
use super::prompt::ToolSpec;
use super::tools::{Tool, Tools};
use crate::agent::catalog::Catalog;
use crate::agent::definition::Agent;
use crate::agent::skill::Declaration;
use crate::error::Result;
use crate::handler::caller::Caller;
use crate::handler::reply::Rejected;
use crate::handler::turn::Turn;

#[diagnostic::do_not_recommend]
impl<A: Agent> Tools for A {
    async fn offer(&self, turn: &Turn) -> Result<Vec<Tool>> {
        // A tool that is not async runs on another thread, and so needs the agent that we share.
        let catalog = turn.catalog();
        if !catalog.is_of(self) {
            return Err("`tools` takes the agent whose handler is running, which is `self`".into());
        }
        let mut tools = Vec::new();
        for (place, method) in catalog.tools.iter().enumerate() {
            if is_open_to(&method.declared, turn.caller()) {
                tools.push(tool_of(catalog.clone(), place));
            }
        }
        Ok(tools)
    }
}

/// A tool that is also a skill has that skill's guards, or the model would be a way round them.
fn is_open_to(declared: &Declaration, caller: &Caller) -> bool {
    let has_scope = |scope| caller.scopes().contains(scope);
    (caller.id().is_some() || !declared.private) && declared.scopes.iter().all(has_scope)
}

fn tool_of(catalog: Arc<Catalog>, place: usize) -> Tool {
    let method = &catalog.tools[place];
    let declared = &method.declared;
    let card = &declared.card;
    let plain_schema = || plain_object(method.signature.schema());
    let spec = ToolSpec {
        name: card.id.clone(),
        description: card.description.clone(),
        parameters: method.plain_schema.get_or_init(plain_schema).clone(),
    };
    let shared = catalog.clone();
    let mut tool = Tool::prepared(spec, move |arguments, turn| {
        let method = &shared.tools[place];
        let bound = method.signature.bind_object(arguments, turn.parts());
        let call = bound.and_then(|mut args| (method.prepare)(&mut args));
        call.map_err(|error| Rejected::new(error.message))
    });
    tool.needs_confirmation = declared.confirm;
    tool.is_resumable = declared.is_flow;
    tool
}
