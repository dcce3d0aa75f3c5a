//! One agent to delegate to, and the connection to it.

use std::fmt;
use std::sync::{Arc, Weak};
use std::time::Duration;

use futures_util::future::BoxFuture;
use tokio::sync::OnceCell;
use tokio::time::{Instant, sleep, timeout};

use crate::client::{Client, ClientBuilder, ClientError};
use crate::error::{BoxError, Error, FailureKind, Result};
use crate::handler::caller::Caller;
use crate::outbound;

const FIRST_CONTACT: Duration = Duration::from_secs(3);
const SHORTEST_RETRY_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_RETRY_PAUSE: Duration = Duration::from_secs(10);
/// Model providers allow 64 characters for `a2a_<name>`.
const LONGEST_NAME: usize = 60;

type Credential = dyn Fn(Caller) -> BoxFuture<'static, Result<String>> + Send + Sync;
type Connect =
    dyn Fn(ClientBuilder) -> BoxFuture<'static, Result<Client, ClientError>> + Send + Sync;

/// One agent to delegate to.
#[derive(Clone)]
pub struct Remote {
    pub(crate) name: String,
    #[cfg_attr(not(feature = "llm"), expect(dead_code))]
    pub(crate) model_may_answer: bool,
    /// Its base URL, unless it has a `connect` of its own.
    address: String,
    connect: Option<Arc<Connect>>,
    builder: ClientBuilder,
    credential: Option<Arc<Credential>>,
    client: OnceCell<Client>,
}

impl Remote {
    /// The model will know it as the tool `a2a_<name>`.
    pub fn new(name: impl Into<String>, base_url: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            model_may_answer: false,
            address: base_url.into(),
            connect: None,
            builder: Client::builder(),
            credential: None,
            client: OnceCell::new(),
        }
    }

    /// An agent that has no URL.
    #[cfg(feature = "testing")]
    pub(crate) fn connected_by(name: &str, address: &str, connect: Arc<Connect>) -> Self {
        Self {
            connect: Some(connect),
            ..Self::new(name, address)
        }
    }

    /// Connects with these settings, such as `Client::builder().bearer(token)`.
    #[must_use]
    pub fn with(self, builder: ClientBuilder) -> Self {
        Self { builder, ..self }
    }

    /// Gets the bearer token for each call from the caller of our task, so that the agent can know
    /// the end user. The token is never stored, and the card is fetched without it.
    ///
    /// An error fails the call, and a [`Rejected`](crate::Rejected) stays one.
    #[must_use]
    pub fn credential<F, Fut>(self, token_for: F) -> Self
    where
        F: FnOnce(Caller) -> Fut + Clone + Send + Sync + 'static,
        Fut: Future<Output = Result<String>> + Send + 'static,
    {
        Self {
            credential: Some(Arc::new(move |caller| Box::pin(token_for.clone()(caller)))),
            ..self
        }
    }

    /// In a chat, gives this agent's questions to the model, and not to our caller. The model can
    /// then approve whatever the agent asks approval for.
    #[must_use]
    pub fn model_may_answer(self) -> Self {
        Self {
            model_may_answer: true,
            ..self
        }
    }

    /// Why it cannot stand beside these others.
    pub(super) fn check(&self, others: &[Self]) -> Result<(), Error> {
        let name = &self.name;
        if crate::syntax::id(name).is_some() || name.len() > LONGEST_NAME {
            let allowed = format!(
                "it becomes a tool's name, so it has 1 to {LONGEST_NAME} ASCII letters, digits, \
                 `-` and `_`"
            );
            return Err(Error::setting("a remote agent's `name`", name, &allowed));
        }
        let has_same_name = |other: &Self| other.name.eq_ignore_ascii_case(name);
        if others.iter().any(has_same_name) {
            let fault = format!("two remote agents have the name {name:?}");
            return Err(Error::new(FailureKind::Setting, fault));
        }
        if self.connect.is_none() {
            outbound::parse_url(&format!("the `base_url` of {name:?}"), &self.address)?;
        }
        Ok(())
    }

    /// Stands for its address in the log, since a URL may hold a secret.
    pub(super) fn address_digest(&self) -> String {
        let address = self.address.trim_end_matches('/');
        format!("{:016x}", xxhash_rust::xxh3::xxh3_64(address.as_bytes()))
    }

    /// Its card, once it has been reached.
    #[cfg(feature = "llm")]
    pub(crate) fn card(&self) -> Option<&crate::protocol::card::AgentCard> {
        self.client.get().map(Client::card)
    }

    async fn connect(&self) -> Result<Client, ClientError> {
        match &self.connect {
            Some(connect) => connect(self.builder.clone()).await,
            None => self.builder.clone().connect(&self.address).await,
        }
    }

    async fn client(&self) -> Result<&Client, ClientError> {
        self.client.get_or_try_init(|| self.connect()).await
    }

    async fn client_by(&self, deadline: Instant) -> Result<&Client, ClientError> {
        let mut patience = Patience::until(deadline);
        loop {
            match self.client().await {
                Err(error) if patience.outlasts(&error).await => {}
                connected => return connected,
            }
        }
    }

    /// Waits for its card as long as a call that is under way would wait for the agent.
    #[cfg(feature = "llm")]
    pub(crate) async fn await_card(&self, turn: &crate::handler::turn::Turn) {
        let handle = &turn.run().handle;
        let patience = if handle.read(|entries| super::history::is_joined(entries, &self.name)) {
            super::follow::PATIENCE_FOR_KNOWN_TASK
        } else {
            super::exchange::PATIENCE_UNDER_WAY
        };
        let deadline = Instant::now() + patience;
        if let Err(error) = self.client_by(deadline).await {
            tracing::warn!(remote = self.name, %error, "a remote agent is still not available");
        }
    }

    /// A client that acts for this caller. An agent that is down is waited for until `deadline`.
    pub(super) async fn client_for(
        &self,
        caller: &Caller,
        deadline: Instant,
    ) -> Result<Client, BoxError> {
        let client = self.client_by(deadline).await?;
        let Some(credential) = &self.credential else {
            return Ok(client.clone());
        };
        let token = credential(caller.clone()).await.map_err(|error| {
            Error::caused(FailureKind::Remote, "its `credential` failed", error)
        })?;
        Ok(client.with_bearer(&token)?)
    }

    /// Fetches the card now, or else once the agent is up. Only a wrong setting is an error.
    pub(super) async fn first_contact(self: &Arc<Self>) -> Result<(), Error> {
        let name = &self.name;
        let error = match timeout(FIRST_CONTACT, self.client()).await {
            Ok(Ok(_)) => return Ok(()),
            Ok(Err(error)) => error,
            Err(elapsed) => ClientError::transport(elapsed),
        };
        if let ClientError::Invalid(_) = error {
            let message = format!("the remote agent {name:?}");
            return Err(Error::caused(FailureKind::Setting, message, error));
        }
        tracing::warn!(remote = name, %error, "a remote agent is not available yet");
        tokio::spawn(connect_once_it_is_up(Arc::downgrade(self)));
        Ok(())
    }
}

impl fmt::Debug for Remote {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Remote")
            .field("name", &self.name)
            .finish_non_exhaustive()
    }
}

/// A model calls an agent only if the card's description gives it a reason, so the card cannot
/// wait for a call. It is fetched in the background, where an agent that is down holds up no chat.
async fn connect_once_it_is_up(remote: Weak<Remote>) {
    let down_since = Instant::now();
    loop {
        sleep((down_since.elapsed() / 10).clamp(SHORTEST_RETRY_PAUSE, LONGEST_RETRY_PAUSE)).await;
        let Some(remote) = remote.upgrade() else {
            return;
        };
        if remote.client.initialized() {
            return;
        }
        // Not through the cell, or a call would have to wait for a try that hangs.
        if let Ok(client) = remote.connect().await {
            remote.client.get_or_init(async || client).await;
            return;
        }
    }
}

/// Waiting for an agent that may only be restarting.
pub(super) struct Patience {
    deadline: Instant,
    pause: Duration,
}

impl Patience {
    const LONGEST_PAUSE: Duration = Duration::from_secs(2);

    pub(super) fn until(deadline: Instant) -> Self {
        Self {
            deadline,
            pause: Duration::from_millis(100),
        }
    }

    /// Pauses, and returns true, if it is worth another try after this error.
    pub(super) async fn outlasts(&mut self, error: &ClientError) -> bool {
        if !error.is_retryable() || Instant::now() + self.pause > self.deadline {
            return false;
        }
        sleep(self.pause).await;
        self.pause = Self::LONGEST_PAUSE.min(self.pause * 2);
        true
    }
}
