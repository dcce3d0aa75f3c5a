//! Floor 5: calling other agents.
//!
//! `builder` has `discovery` fetch a `card`, and picks a `transport` by it: `http`, in the binding
//! `jsonrpc` or `rest`. `operations` and `webhooks` make single calls through that, and `events`
//! follows a turn over as many calls as it takes.

mod builder;
mod card;
mod conversation;
mod discovery;
mod error;
mod events;
mod http;
mod jsonrpc;
mod operations;
mod refusal;
pub(crate) mod remotes;
mod rest;
pub(crate) mod transport;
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
use crate::trace::TraceContext;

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
    card_reader: card::CardReader,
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
        self.in_trace(TraceContext::new(traceparent.map(Into::into), None))
    }

    /// The same client, sending this W3C `tracestate` with the `traceparent` of
    /// [`traced`](Self::traced).
    #[must_use]
    pub fn with_tracestate(&self, tracestate: Option<&str>) -> Self {
        let parent = self.headers.trace.parent().map(Into::into);
        self.in_trace(TraceContext::new(parent, tracestate.map(Into::into)))
    }

    fn in_trace(&self, trace: TraceContext) -> Self {
        let mut client = self.clone();
        client.headers.trace = trace;
        client
    }

    /// The same client, sending this bearer token in place of its own. Like any credential, the
    /// token goes only to an origin that the user named.
    pub(crate) fn with_bearer(&self, token: &str) -> Result<Self, ClientError> {
        let (_, value) = builder::secret_header("authorization", &builder::bearer(token))?;
        let mut client = self.clone();
        client.headers.authorization = Some(value);
        Ok(client)
    }

    /// Takes the token of [`with_bearer`](Self::with_bearer) out of an error that will be stored.
    /// A refusal that comes with status 200 may quote it.
    fn without_token(&self, mut error: ClientError) -> ClientError {
        if let ClientError::Refused(refusal) = &mut error
            && let Some(token) = self.headers.token()
        {
            refusal.message = refusal::hide_secret(&refusal.message, token);
        }
        error
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client")
            .field("agent", &self.card().name)
            .finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader};
    use std::net::TcpListener;

    use reqwest::Url;
    use serde_json::json;

    use super::*;

    /// The `Authorization` headers of the next request, which gets no answer.
    fn authorizations(listener: &TcpListener) -> Vec<String> {
        let (stream, _) = listener.accept().unwrap();
        let lines = BufReader::new(stream).lines().map(Result::unwrap);
        lines
            .take_while(|line| !line.is_empty())
            .filter_map(|line| Some(line.strip_prefix("authorization: ")?.to_owned()))
            .collect()
    }

    #[tokio::test]
    async fn a_token_for_one_call_replaces_the_clients_own_for_that_call() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let card = json!({ "url": format!("http://{}", listener.local_addr().unwrap()) });
        let server = std::thread::spawn(move || [(); 2].map(|()| authorizations(&listener)));

        let client = Client::builder().bearer("own").with_card(card).unwrap();
        let as_user = client.with_bearer("user").unwrap();
        as_user.send("hi").await.unwrap_err();
        client.send("hi").await.unwrap_err();
        assert_eq!(server.join().unwrap(), [["Bearer user"], ["Bearer own"]]);
    }

    #[tokio::test]
    async fn a_token_for_one_call_never_goes_where_only_the_card_points() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let other = format!("http://{}", listener.local_addr().unwrap());
        let card = card::read(json!({ "url": other })).unwrap();
        let named = TcpListener::bind("127.0.0.1:0").unwrap();
        let named = Url::parse(&format!("http://{}", named.local_addr().unwrap())).unwrap();

        let client = Client::builder().client(card, &named, &named).unwrap();
        let error = client.with_bearer("user").unwrap().send("hi").await;
        assert!(error.unwrap_err().to_string().contains("allow_origin"));
    }
}
