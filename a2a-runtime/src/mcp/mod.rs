//! Floor 5: the tools of an MCP server, as a source of tools for a chat.
//!
//! | File | Job |
//! |---|---|
//! | `http`, `command` | the settings of each transport, and opening it |
//! | `connection` | the handshake and the list of tools |
//! | `server` | keeping a connection, and replacing one that has failed |
//! | `selection` | which tools are offered, and under which names |
//! | `call` | one call as a flow: sent once, with its questions asked |
//! | `exchange`, `parked` | a request that is under way, and one that waits for an answer |
//! | `content`, `secrets` | what the model, the caller and the log get to see |

mod call;
mod command;
mod connection;
mod content;
mod exchange;
mod http;
mod parked;
mod secrets;
mod selection;
mod server;

use std::ffi::OsString;
use std::fmt;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use self::call::Target;
pub use self::command::McpCommand;
use self::connection::ToolList;
pub use self::http::McpHttp;
use self::selection::Selection;
use self::server::Server;
use crate::error::{Error, FailureKind, Result};
use crate::handler::turn::Turn;
use crate::llm::{Tool, Tools};
use crate::sync::lock;

/// The size of one message of a server, and of its whole list of tools.
const MOST_BYTES: usize = 16 << 20;
/// `npx` and `uvx` download a server when they first start it.
const START_TIMEOUT: Duration = Duration::from_secs(60);
const CALL_TIMEOUT: Duration = Duration::from_secs(300);

/// The tools of an MCP server, for [`Chat::tools`](crate::Chat::tools). Make it once, at start-up.
/// Clones share the connection, which ends with the last of them.
///
/// ```no_run
/// # use a2a_runtime::prelude::*;
/// # use a2a_runtime::{Llm, Mcp};
/// # async fn sample(llm: Llm, turn: &Turn, token: String) -> Result<()> {
/// let tracker = Mcp::http("https://tracker.example.com/mcp").bearer(token).await?;
/// let tracker = tracker.only(["search", "close"]).confirm(["close"]);
/// llm.chat(turn).tools(&tracker).await?;
/// # Ok(()) }
/// ```
///
/// A call is never sent twice, and is canceled with its task. What the server asks during a call
/// becomes the task's question.
#[derive(Clone)]
pub struct Mcp {
    server: Arc<Server>,
    selection: Selection,
    timeout: Duration,
    /// Rewriting each schema for the providers need not be done for each chat.
    offered: Arc<Mutex<Option<Offered>>>,
}

struct Offered {
    made_from: ToolList,
    tools: Vec<Tool>,
}

impl Mcp {
    /// A server at this URL, over Streamable HTTP. Await it to connect.
    pub fn http(url: impl Into<String>) -> McpHttp {
        McpHttp::new(url.into())
    }

    /// A server that runs as a child process, with no shell between. Await it to start it.
    pub fn command(
        program: impl Into<OsString>,
        arguments: impl IntoIterator<Item = impl Into<OsString>>,
    ) -> McpCommand {
        let arguments = arguments.into_iter().map(Into::into).collect();
        McpCommand::new(program.into(), arguments)
    }

    async fn start(server: Server) -> Result<Self, Error> {
        let server = Arc::new(server);
        if let Err(cause) = server.refresh().await {
            let what = format!("cannot use the MCP server {}", server.label);
            return Err(Error::caused(FailureKind::Remote, what, cause));
        }
        Ok(Self {
            server,
            selection: Selection::default(),
            timeout: CALL_TIMEOUT,
            offered: Arc::default(),
        })
    }

    /// Offers only these tools, by the server's names. A second `only` narrows the first.
    /// A name that the server lacks fails [`check`](Self::check) and each chat.
    #[must_use]
    pub fn only(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let names = names.into_iter().map(Into::into).collect();
        self.selection.only.push(names);
        self.changed()
    }

    /// Asks the caller before each call of these tools, as [`Tool::confirm`] does.
    /// A name that the server lacks fails [`check`](Self::check) and each chat.
    #[must_use]
    pub fn confirm(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let names = names.into_iter().map(Into::into);
        self.selection.confirm.extend(names);
        self.changed()
    }

    /// Puts this before each name that the model sees, for servers whose names would clash.
    #[must_use]
    pub fn prefix(mut self, prefix: impl Into<String>) -> Self {
        self.selection.prefix = prefix.into();
        self.changed()
    }

    /// How long a call may take before it is canceled: 5 minutes. The time that the caller takes
    /// to answer a question does not count.
    #[must_use]
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout;
        self.changed()
    }

    /// Finds at start-up what would otherwise fail the first chat.
    ///
    /// # Errors
    ///
    /// If [`only`](Self::only) or [`confirm`](Self::confirm) names a tool that the server lacks,
    /// or two tools would have one name.
    pub fn check(self) -> Result<Self, Error> {
        self.tools_in(self.server.last_list())?;
        Ok(self)
    }

    fn changed(mut self) -> Self {
        self.offered = Arc::default();
        self
    }

    fn tools_in(&self, list: ToolList) -> Result<Vec<Tool>, Error> {
        if let Some(offered) = &*lock(&self.offered)
            && Arc::ptr_eq(&offered.made_from, &list)
        {
            return Ok(offered.tools.clone());
        }
        let selected = self.selection.apply(&list).map_err(|fault| {
            let fault = format!("the MCP server {} {fault}", self.server.label);
            Error::new(FailureKind::Setting, fault)
        })?;
        let mut tools = Vec::new();
        for choice in selected {
            let target = Target {
                server: self.server.clone(),
                tool: choice.listed.name.to_string(),
                timeout: self.timeout,
            };
            let listed = choice.listed;
            let description = listed.description.as_deref().or(listed.title.as_deref());
            let description = description.unwrap_or_default();
            let schema = (*listed.input_schema).clone().into();
            let work = move |flow, arguments| target.call(flow, arguments);
            // The server checks its own schema, which may have rules that we cannot enforce.
            let mut tool = Tool::with_flow(choice.name, description, schema, work).unchecked();
            if choice.needs_confirmation {
                tool = tool.confirm();
            }
            tools.push(tool);
        }
        *lock(&self.offered) = Some(Offered {
            made_from: list,
            tools: tools.clone(),
        });
        Ok(tools)
    }
}

#[diagnostic::do_not_recommend]
impl Tools for Mcp {
    async fn offer(&self, _: &Turn) -> Result<Vec<Tool>> {
        Ok(self.tools_in(self.server.list().await)?)
    }
}

impl fmt::Debug for Mcp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Mcp").field(&self.server.label).finish()
    }
}
