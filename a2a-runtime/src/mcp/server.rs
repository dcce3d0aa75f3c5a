//! Keeping a connection to a server, and replacing one that has failed.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use tokio::time::timeout;

use super::command::Program;
use super::connection::{Connection, ToolList};
use super::http::Address;
use super::secrets::Secrets;
use crate::protocol::error::excerpt_of;
use crate::sync::lock;

/// How long a chat waits for today's list before it goes on with the last one.
const LIST_PATIENCE: Duration = Duration::from_secs(10);

pub(super) enum Endpoint {
    Http(Box<Address>),
    Command(Program),
}

pub(super) struct Server {
    endpoint: Endpoint,
    /// What to call it in errors and logs.
    pub(super) label: String,
    pub(super) secrets: Secrets,
    start_timeout: Duration,
    connection: Mutex<Option<Arc<Connection>>>,
    list: Mutex<ToolList>,
    /// Held during a refresh, so that there is one at a time.
    last_refresh: tokio::sync::Mutex<Option<Refresh>>,
}

struct Refresh {
    began: Instant,
    outcome: Result<(), String>,
}

impl Server {
    pub(super) fn new(
        endpoint: Endpoint,
        label: String,
        secrets: Secrets,
        start_timeout: Duration,
    ) -> Self {
        Self {
            endpoint,
            label,
            secrets,
            start_timeout,
            connection: Mutex::default(),
            list: Mutex::default(),
            last_refresh: tokio::sync::Mutex::default(),
        }
    }

    pub(super) fn last_list(&self) -> ToolList {
        lock(&self.list).clone()
    }

    /// Today's list, or else the last one: a server that is down must not fail the chats that
    /// never call it, nor lose the calls that wait for an answer.
    pub(super) async fn list(self: &Arc<Self>) -> ToolList {
        let late = || Err(format!("it did not answer within {LIST_PATIENCE:?}"));
        let refreshed = timeout(LIST_PATIENCE, self.refresh()).await;
        if let Err(cause) = refreshed.unwrap_or_else(|_| late()) {
            self.warn("cannot list the tools of an MCP server", &cause);
        }
        self.last_list()
    }

    /// A connection that is not known to have failed.
    pub(super) async fn connection(self: &Arc<Self>) -> Result<Arc<Connection>, String> {
        if let Some(connection) = self.current()
            && connection.is_sound()
        {
            return Ok(connection);
        }
        self.refresh().await?;
        self.current().ok_or_else(|| "it has failed again".into())
    }

    pub(super) fn warn(&self, what: &str, cause: &str) {
        let cause = self.for_log(cause);
        tracing::warn!(server = self.label, cause, "{what}");
    }

    fn for_log(&self, cause: &str) -> String {
        excerpt_of(&self.secrets.hide(cause), 1000)
    }

    fn current(&self) -> Option<Arc<Connection>> {
        lock(&self.connection).clone()
    }

    /// Lists the tools, on a new connection if need be. All who wait meanwhile share the next try.
    pub(super) async fn refresh(self: &Arc<Self>) -> Result<(), String> {
        let server = self.clone();
        let asked = Instant::now();
        // On a task of its own, a slow start goes on when the chat that caused it stops waiting.
        let refreshing = tokio::spawn(async move {
            let mut last = server.last_refresh.lock().await;
            if let Some(last) = &*last
                && last.began > asked
            {
                return last.outcome.clone();
            }
            let began = Instant::now();
            let outcome = server.list_or_reconnect().await;
            let outcome = outcome.map_err(|cause| server.for_log(&cause));
            last.insert(Refresh { began, outcome }).outcome.clone()
        });
        refreshing.await.map_err(|error| error.to_string())?
    }

    async fn list_or_reconnect(&self) -> Result<(), String> {
        let late = || format!("it did not answer within {:?}", self.start_timeout);
        if let Some(connection) = self.current()
            && !connection.calls().is_spent()
        {
            match timeout(self.start_timeout, self.update_list(&connection)).await {
                Ok(Ok(())) => return Ok(()),
                // A server that does one thing at a time is only busy.
                Err(_) if !connection.calls().is_empty() => return Err(late()),
                // The calls that are under way keep it until they end.
                _ => *lock(&self.connection) = None,
            }
        }
        let connecting = async {
            let connection = Connection::open(&self.endpoint, &self.secrets).await?;
            self.update_list(&connection).await?;
            *lock(&self.connection) = Some(Arc::new(connection));
            Ok(())
        };
        let connected = timeout(self.start_timeout, connecting).await;
        connected.unwrap_or_else(|_| Err(late()))
    }

    async fn update_list(&self, connection: &Connection) -> Result<(), String> {
        let tools = connection.list_tools().await?;
        if *self.last_list() != *tools {
            *lock(&self.list) = tools.into();
        }
        Ok(())
    }
}
