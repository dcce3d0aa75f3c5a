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
//! # Where to look
//!
//! | To | See |
//! |---|---|
//! | Define an agent | [`a2a_agent`], which says what a handler can take and return, [`a2a_skills`], [`skill`], [`tool`]; by hand, [`Agent`] and [`Skill`] |
//! | Write a handler | [`Turn`], [`Caller`], [`File`]; to answer, [`Reply`], [`Json`], [`Rejected`] |
//! | Survive restarts, ask and wait | [`Flow`], [`Wait`]; to signal or cancel a task, [`Admin`] |
//! | Remember a conversation | [`Tape`], [`Entry`] |
//! | Serve | [`serve()`], [`serve_all`]; the settings are on [`Serve`] and [`Limits`]; in your own app, [`Mounted`] |
//! | Sign callers in | [`Auth`], [`Authenticator`] |
//! | Keep tasks | [`store`] |
#![cfg_attr(
    feature = "llm",
    doc = "| Use a model | [`Llm`], [`Chat`], [`Model`], [`Tool`], [`Tools`] |"
)]
#![cfg_attr(
    feature = "client",
    doc = "| Call other agents | [`Client`], [`Remotes`] |"
)]
#![cfg_attr(feature = "mcp", doc = "| Use an MCP server's tools | [`Mcp`] |")]
#![cfg_attr(feature = "push", doc = "| Offer webhooks | [`Push`] |")]
#![cfg_attr(feature = "signing", doc = "| Sign the card | [`SigningKey`] |")]
#![cfg_attr(feature = "testing", doc = "| Test an agent | [`testing`] |")]
//! | Read the protocol's types | [`Message`], [`Part`], [`Task`], [`Event`], [`AgentCard`] |
//! | Handle errors | [`Error`] from this crate's calls, [`ProtocolError`] from an A2A server |
//!
//! # Features
//!
//! | Feature | Adds |
//! |---|---|
//! | `sqlite` (default) | the default store |
//! | `console` (default) | a page to try the agent on, in local debug builds |
//! | `client` | `Client`, `Remotes` and generated clients |
//! | `llm` | `Llm`, the model loop |
//! | `mcp` | `Mcp`, an MCP server's tools for a chat; it turns on `llm` |
//! | `genai` | Anthropic, Gemini and OpenAI's Responses API, with `LlmBuilder::provider`; it turns on `llm` |
//! | `push` | webhooks |
//! | `jwt` | `Auth::jwt` |
//! | `http2` | cleartext HTTP/2 on our own listener |
//! | `grpc` | the gRPC binding, with `Serve::grpc`; it turns on `http2` |
//! | `signing` | `Serve::sign_card`, and with `client`, `ClientBuilder::verify_card` |
//! | `postgres` | a store for several replicas |
//! | `replicas` | following other processes on a store of your own; `postgres` turns it on |
//! | `metrics` | counters and histograms through the `metrics` crate |
//! | `otel` | spans that join the caller's trace, through `tracing-opentelemetry` |
//! | `testing` | `testing::TestAgent` |

#![warn(missing_docs, clippy::exhaustive_enums, clippy::exhaustive_structs)]
#![cfg_attr(docsrs, feature(doc_cfg))]

#[doc(hidden)]
#[path = "private/mod.rs"]
#[allow(
    clippy::exhaustive_enums,
    clippy::exhaustive_structs,
    reason = "only the macros use it, and they are released with it"
)]
pub mod __private;
mod admin;
mod agent;
mod auth;
mod blocking_pool;
#[cfg(feature = "client")]
mod client;
#[cfg(feature = "console")]
mod console;
mod engine;
mod environment;
mod error;
#[cfg(feature = "grpc")]
mod grpc;
mod handler;
mod http;
mod limits;
#[cfg(feature = "llm")]
mod llm;
#[allow(
    clippy::exhaustive_enums,
    clippy::exhaustive_structs,
    reason = "a store that a user writes builds a task's log from its rows"
)]
mod log;
#[cfg(feature = "mcp")]
mod mcp;
#[cfg(any(feature = "client", feature = "llm", feature = "push", feature = "jwt"))]
mod outbound;
mod protocol;
#[cfg(feature = "push")]
mod push;
mod quota;
mod report;
mod serve;
#[cfg(feature = "signing")]
mod signing;
pub mod store;
mod sync;
mod syntax;
mod task;
#[cfg(feature = "testing")]
pub mod testing;
mod trace;

pub use a2a_macros::{a2a_agent, a2a_skills, skill, tool};
pub use schemars;

pub use crate::admin::{Admin, FindTasks, FoundTasks, SendSignal, TaskDetails};
pub use crate::agent::definition::{Agent, IntoAgent, Settings};
pub use crate::agent::returns::IntoReply;
pub use crate::agent::skill::Skill;
pub use crate::auth::{Auth, Authenticator, Scheme};
#[cfg(feature = "client")]
pub use crate::client::{
    Client, ClientBuilder, ClientError, Conversation, Events, Remote, Remotes,
};
pub use crate::error::{BoxError, Error, FailureKind, Result};
pub use crate::handler::caller::Caller;
pub use crate::handler::file::File;
pub use crate::handler::flow::{Flow, Wait};
pub use crate::handler::reply::{Json, Rejected, Reply};
pub use crate::handler::tape::{Entries, Tape};
pub use crate::handler::turn::Turn;
pub use crate::limits::Limits;
#[cfg(feature = "llm")]
pub use crate::llm::{
    Ask, Chat, Completion, Llm, LlmBuilder, Model, ModelError, ModelErrorKind, Prompt,
    PromptMessage, ProviderData, Tokens, Tool, ToolCall, ToolSpec, Tools, Usage,
};
pub use crate::log::transcript::{Entry, EntryKind};
#[cfg(feature = "mcp")]
pub use crate::mcp::{Mcp, McpCommand, McpHttp};
#[cfg(any(feature = "client", feature = "testing"))]
pub use crate::protocol::answer::Answer;
pub use crate::protocol::card::{
    AgentCard, Capabilities, Extension, Interface, Provider, SkillCard, WELL_KNOWN_AGENT_CARD_PATH,
};
pub use crate::protocol::error::{ErrorKind, ProtocolError};
pub use crate::protocol::json::Metadata;
pub use crate::protocol::message::{Artifact, Message, Role};
pub use crate::protocol::part::{Content, Part};
pub use crate::protocol::request::{ListTasks, PushAuthentication, PushConfig, TaskPage};
pub use crate::protocol::task::{ArtifactUpdate, Event, StatusUpdate, Task, TaskState, TaskStatus};
pub use crate::protocol::timestamp::Timestamp;
#[cfg(feature = "push")]
pub use crate::push::Push;
pub use crate::serve::builder::{Serve, serve, serve_all};
pub use crate::serve::mounted::Mounted;
pub use crate::serve::run::{Mount, Server};
#[cfg(feature = "signing")]
pub use crate::signing::sign::SigningKey;
#[cfg(all(feature = "signing", feature = "client"))]
pub use crate::signing::verify::VerifyingKey;
pub use crate::store::Store;

/// What nearly every agent uses: `use a2a_runtime::prelude::*;`.
pub mod prelude {
    pub use crate::{
        Agent, Caller, File, Flow, Json, Mount, Rejected, Reply, Result, Tape, Turn, a2a_agent,
        a2a_skills, skill, tool,
    };
}
