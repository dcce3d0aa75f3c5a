//! What generated code calls. It changes with the macros, and is not for use by hand.

mod blocking;
mod context;
mod keys;
mod results;

pub use std::boxed::Box;
pub use std::string::String;
pub use std::sync::Arc;
pub use std::vec::Vec;

use futures_util::future::BoxFuture;
pub use inventory;

pub use self::blocking::{block_on, blocking};
pub use self::context::Context;
pub use self::keys::{CardKeys, HandlerKeys, SettingKeys};
pub use self::results::{
    PlainToolValue, Returns, ToolOutput, ToolValue, boxed, into_reply, no_output_format,
    output_format, replayable,
};
pub use crate::agent::args::Args;
use crate::agent::catalog::Catalog;
use crate::agent::definition::Agent;
pub use crate::agent::params::{ByValue, Param, Params};
use crate::agent::returns::OutputFormat;
use crate::agent::skill::{Call, Skill};
#[cfg(feature = "client")]
pub use crate::client::typed::{Argument, Arguments, Returned};
use crate::error::Result;
pub use crate::handler::flow::Replayed;
use crate::handler::reply::Reply;
use crate::handler::turn::Turn;
use crate::protocol::card::AgentCard;
use crate::protocol::error::ProtocolError;
pub use crate::serve::registry::{Registration, SkillBlock, candidate, collected};
pub use crate::syntax::{id, media_type, mount_path, public_url, tape_mode, url};

/// An agent's card with its skills and defaults.
pub fn card<A: Agent>(agent: &A) -> AgentCard {
    Catalog::card_of(agent)
}

/// A skill or a tool.
pub fn skill<A: Send + Sync + 'static>(
    keys: &HandlerKeys,
    params: Params,
    output: OutputFormat,
    prepare: impl Fn(Arc<A>, &mut Args<'_>) -> Result<Call, ProtocolError> + Send + Sync + 'static,
) -> Skill<A> {
    Skill::assemble(keys.to_declaration(), params, output, Box::new(prepare))
}

/// Fixes the types of a handler's closure.
pub fn call(
    handler: impl FnOnce(Turn) -> BoxFuture<'static, Result<Reply>> + Send + 'static,
) -> Result<Call, ProtocolError> {
    Ok(Box::new(handler))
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
