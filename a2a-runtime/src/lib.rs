//! Put an agent on the [A2A (Agent2Agent) protocol](https://a2a-protocol.org) with one attribute.
//!
//! ```no_run
//! use a2a_runtime::prelude::*;
//!
//! struct Echo;
//!
//! #[a2a_agent(name = "echo", description = "Repeats what it hears")]
//! impl Echo {
//!     async fn run(&self, input: String) -> String {
//!         input
//!     }
//! }
//!
//! #[tokio::main]
//! async fn main() -> Result<(), a2a_runtime::Error> {
//!     a2a_runtime::serve(Echo).await
//! }
//! ```
//!
//! [`a2a_agent`] says what a handler can take and return, and [`Serve`] has the settings.
//!
//! | Feature | Adds |
//! |---|---|
//! | `sqlite` (default) | the default store |
//! | `console` (default) | a page to try the agent on, in local debug builds |
//! | `client` | `Client`, `Remotes` and generated clients |
//! | `llm` | `Llm`, the model loop |
//! | `push` | webhooks |
//! | `jwt` | `Auth::jwt` |
//! | `postgres` | a store for several replicas |
//! | `metrics` | counters and histograms through the `metrics` crate |
//! | `testing` | `testing::TestAgent` |

#![warn(missing_docs)]
#![cfg_attr(docsrs, feature(doc_cfg))]

#[doc(hidden)]
#[path = "private.rs"]
pub mod __private;
mod agent;
mod auth;
#[cfg(feature = "client")]
mod client;
#[cfg(feature = "console")]
mod console;
mod engine;
mod environment;
mod http;
#[cfg(feature = "llm")]
mod llm;
mod model;
#[cfg(any(feature = "client", feature = "llm", feature = "push", feature = "jwt"))]
mod outbound;
#[cfg(feature = "push")]
mod push;
mod serve;
pub mod store;
#[cfg(feature = "testing")]
pub mod testing;

pub use a2a_macros::{a2a_agent, a2a_skills, skill, tool};
pub use schemars;

pub use crate::agent::caller::Caller;
pub use crate::agent::definition::{Agent, IntoAgent, Settings};
pub use crate::agent::file::File;
pub use crate::agent::flow::Flow;
pub use crate::agent::reply::{Json, Rejected, Reply};
pub use crate::agent::returns::IntoReply;
pub use crate::agent::skill::Skill;
pub use crate::agent::tape::{Entries, Tape};
pub use crate::agent::turn::Turn;
pub use crate::auth::{Auth, Authenticator, Scheme};
#[cfg(feature = "client")]
pub use crate::client::{
    Client, ClientBuilder, ClientError, Conversation, Events, Remote, Remotes,
};
#[cfg(feature = "llm")]
pub use crate::llm::{
    Chat, Completion, Llm, LlmBuilder, Model, Prompt, PromptMessage, Tokens, ToolCall, ToolSpec,
    Tools,
};
#[cfg(any(feature = "client", feature = "testing"))]
pub use crate::model::answer::Answer;
pub use crate::model::card::{
    AgentCard, Capabilities, Extension, Interface, Provider, SkillCard, WELL_KNOWN_AGENT_CARD_PATH,
};
pub use crate::model::error::{BoxError, Error, ErrorKind, ProtocolError, Result};
pub use crate::model::json::Metadata;
pub use crate::model::limits::Limits;
pub use crate::model::message::{Artifact, Message, Role};
pub use crate::model::part::{Content, Part};
pub use crate::model::request::{ListTasks, PushAuthentication, PushConfig, TaskPage};
pub use crate::model::stamp::Timestamp;
pub use crate::model::task::{ArtifactUpdate, Event, StatusUpdate, Task, TaskState, TaskStatus};
pub use crate::model::transcript::{Entry, EntryKind};
#[cfg(feature = "push")]
pub use crate::push::Push;
pub use crate::serve::builder::{Serve, serve, serve_all};
pub use crate::serve::endings::{Mount, Server};
pub use crate::serve::mounted::Mounted;
pub use crate::store::Store;

/// What nearly every agent uses: `use a2a_runtime::prelude::*;`.
pub mod prelude {
    pub use crate::{
        Agent, Caller, File, Flow, Json, Mount, Rejected, Reply, Result, Tape, Turn, a2a_agent,
        a2a_skills, skill, tool,
    };
}
