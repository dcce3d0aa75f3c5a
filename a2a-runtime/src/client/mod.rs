//! Floor 5: calling other agents.
//!
//! `builder` reads a card and picks a `transport`. `operations` and `webhooks` make single calls
//! through it, and `events` follows a turn over as many calls as that takes.

mod builder;
mod card;
mod conversation;
mod error;
mod events;
mod http;
mod jsonrpc;
mod operations;
mod remotes;
mod remotes_file;
mod transport;
pub(crate) mod typed;
mod webhooks;

use std::fmt;
use std::sync::Arc;

pub use self::builder::ClientBuilder;
pub use self::conversation::Conversation;
pub use self::error::ClientError;
pub use self::events::Events;
pub use self::remotes::{Remote, Remotes};
use self::transport::{CallHeaders, Transport};
use crate::protocol::card::AgentCard;
use crate::protocol::operation::Version;

/// A connection to one A2A agent. It is cheap to clone.
///
/// ```no_run
/// # async fn call() -> Result<(), a2a_runtime::ClientError> {
/// let client = a2a_runtime::Client::connect("http://localhost:8080").await?;
/// println!("{}", client.send("hello").await?.text());
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Client {
    connection: Arc<Connection>,
    headers: CallHeaders,
}

/// What the clones of a client share.
struct Connection {
    card: AgentCard,
    version: Version,
    transport: Box<dyn Transport>,
    max_bytes: usize,
}

impl Client {
    /// The card that it connected by.
    pub fn card(&self) -> &AgentCard {
        &self.connection.card
    }

    /// The same client, sending this W3C `traceparent`, such as that of a [`Turn`](crate::Turn).
    #[must_use]
    pub fn traced(&self, traceparent: Option<&str>) -> Self {
        let mut client = self.clone();
        client.headers.traceparent = traceparent.map(Into::into);
        client
    }

    fn is_legacy(&self) -> bool {
        self.connection.version == Version::Legacy
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client")
            .field("agent", &self.card().name)
            .finish_non_exhaustive()
    }
}
