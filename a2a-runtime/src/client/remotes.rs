//! Other agents that ours delegates to, each conversation remembered on the local tape.

use std::fmt;
use std::sync::{Arc, Weak};
use std::time::Duration;

use futures_util::future::join_all;
use tokio::runtime::Handle;
use tokio::sync::OnceCell;
use tokio::time::{Instant, sleep, timeout};

use super::Client;
use super::builder::ClientBuilder;
use super::error::ClientError;
use super::events::Events;
use crate::error::{Error, FailureKind};
use crate::handler::turn::Turn;
use crate::log::entry::state_of;
use crate::log::record::Record;
use crate::outbound;
use crate::protocol::answer::{Answer, ConversationIds};
use crate::protocol::message::Message;
use crate::protocol::task::{Task, TaskState};

const FIRST_CONTACT: Duration = Duration::from_secs(3);
const SHORTEST_RETRY_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_RETRY_PAUSE: Duration = Duration::from_secs(10);
/// Model providers allow 64 characters for `a2a_<name>`.
const LONGEST_NAME: usize = 60;

/// One agent to delegate to.
#[derive(Clone)]
pub struct Remote {
    pub(crate) name: String,
    base_url: String,
    builder: ClientBuilder,
    client: OnceCell<Client>,
}

impl Remote {
    /// The model will know it as the tool `a2a_<name>`.
    pub fn new(name: impl Into<String>, base_url: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            base_url: base_url.into(),
            builder: Client::builder(),
            client: OnceCell::new(),
        }
    }

    /// Connects with these settings, such as `Client::builder().bearer(token)`.
    #[must_use]
    pub fn with(self, builder: ClientBuilder) -> Self {
        Self { builder, ..self }
    }

    /// Why it cannot stand beside these others.
    pub(super) fn check(&self, others: &[Self]) -> Result<(), Error> {
        let name = &self.name;
        if crate::syntax::id(name).is_some() || name.len() > LONGEST_NAME {
            let allowed = format!(
                "it becomes a tool's name, so it has 1 to {LONGEST_NAME} ASCII letters, digits, `-` and `_`"
            );
            return Err(Error::setting("a remote agent's `name`", name, &allowed));
        }
        if others
            .iter()
            .any(|other| other.name.eq_ignore_ascii_case(name))
        {
            return Err(Error::new(
                FailureKind::Setting,
                format!("two remote agents have the name {name:?}"),
            ));
        }
        outbound::parse_url(&format!("the `base_url` of {name:?}"), &self.base_url).map(drop)
    }

    async fn client(&self) -> Result<&Client, ClientError> {
        self.client
            .get_or_try_init(|| self.builder.clone().connect(&self.base_url))
            .await
    }

    async fn first_contact(&self) -> Result<(), ClientError> {
        let connecting = timeout(FIRST_CONTACT, self.client());
        connecting.await.map_err(ClientError::transport)??;
        Ok(())
    }

    /// Its card, once it has been reached.
    #[cfg(feature = "llm")]
    pub(crate) fn card(&self) -> Option<&crate::protocol::card::AgentCard> {
        self.client.get().map(Client::card)
    }
}

impl fmt::Debug for Remote {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Remote")
            .field("name", &self.name)
            .finish_non_exhaustive()
    }
}

/// The agents that ours can delegate to. Pass them to a chat's `tools`, or [`call`](Self::call)
/// one yourself. The default is none.
#[derive(Clone, Debug, Default)]
pub struct Remotes(pub(crate) Arc<[Remote]>);

impl Remotes {
    /// Checks the agents and fetches their cards. One that is down is tried again in the
    /// background, and whenever it is called.
    ///
    /// # Errors
    ///
    /// If a name, an address or a credential cannot be used.
    pub async fn new(remotes: impl IntoIterator<Item = Remote>) -> Result<Self, Error> {
        let remotes: Arc<[Remote]> = remotes.into_iter().collect();
        for (place, remote) in remotes.iter().enumerate() {
            remote.check(&remotes[..place])?;
        }
        let outcomes = join_all(remotes.iter().map(Remote::first_contact)).await;
        for (place, outcome) in outcomes.into_iter().enumerate() {
            let name = &remotes[place].name;
            match outcome {
                Ok(()) => {}
                Err(error @ ClientError::Invalid(_)) => {
                    let message = format!("the remote agent {name:?}");
                    return Err(Error::caused(FailureKind::Setting, message, error));
                }
                Err(error) => {
                    tracing::warn!(remote = name, %error, "a remote agent is not available yet");
                    tokio::spawn(connect_once_it_is_up(Arc::downgrade(&remotes), place));
                }
            }
        }
        Ok(Self(remotes))
    }

    /// Sends a message to the agent with this name, and waits for the end of its turn.
    ///
    /// The remote conversation is that of this turn's conversation: the message answers the remote
    /// task while that waits, and else goes to its context. Canceling the turn cancels the task.
    pub async fn call(
        &self,
        turn: &Turn,
        name: &str,
        message: impl Into<Message>,
    ) -> Result<Answer, Error> {
        let message = message.into();
        let remote = self
            .0
            .iter()
            .find(|remote| remote.name == name)
            .ok_or_else(|| {
                Error::new(
                    FailureKind::Setting,
                    format!("there is no remote agent {name:?}"),
                )
            })?;
        let failed = |error: ClientError| {
            Error::caused(
                FailureKind::Remote,
                format!("the remote agent {name:?} failed"),
                error,
            )
        };
        let client = remote
            .client()
            .await
            .map_err(failed)?
            .traced(turn.traceparent());
        let ids = recall(turn, name).await?;
        let remember = async |task: &Task| {
            let mut ids = ids.clone();
            ids.follow(task);
            turn.tape()
                .emit(Record::Remote {
                    name: name.into(),
                    context_id: ids.context_id,
                    task_id: ids.task_id,
                })
                .await
        };

        // Opened apart from the handler, so that a cancel meanwhile still finds the task to cancel.
        let opening = tokio::spawn(open(client, ids.clone(), message));
        let (events, mut unfinished) = opening
            .await
            .map_err(|error| Error::caused(FailureKind::Remote, "the call was stopped", error))?
            .map_err(failed)?;
        if ids.context_id.is_none() || ids.task_id.is_some() {
            remember(&Task {
                context_id: events.task().context_id.clone(),
                ..Task::default()
            })
            .await?;
        }
        let answer = events.answer().await.map_err(failed)?;
        unfinished.task = None;
        remember(answer.task()).await?;
        Ok(answer)
    }
}

/// A model calls an agent only if the card's description gives it a reason, so the card cannot
/// wait for a call. It is fetched in the background, where an agent that is down holds up no chat.
async fn connect_once_it_is_up(remotes: Weak<[Remote]>, place: usize) {
    let down_since = Instant::now();
    loop {
        sleep((down_since.elapsed() / 10).clamp(SHORTEST_RETRY_PAUSE, LONGEST_RETRY_PAUSE)).await;
        let Some(remotes) = remotes.upgrade() else {
            return;
        };
        let remote = &remotes[place];
        if remote.client.initialized() {
            return;
        }
        // Not through the cell, or a call would have to wait for a try that hangs.
        if let Ok(client) = remote.builder.clone().connect(&remote.base_url).await {
            remote.client.get_or_init(async || client).await;
            return;
        }
    }
}

async fn recall(turn: &Turn, remote: &str) -> Result<ConversationIds, Error> {
    let mut found = None;
    let walk = turn.tape().walk_back(|log| {
        found = log
            .entries
            .iter()
            .rev()
            .find_map(|entry| match &entry.record {
                Record::Remote {
                    name,
                    context_id,
                    task_id,
                } if name == remote => {
                    // A caller who cancels has dropped the question that was passed on to it.
                    let task_id = task_id
                        .clone()
                        .filter(|_| state_of(&log.entries) != TaskState::Canceled);
                    Some(ConversationIds {
                        context_id: context_id.clone(),
                        task_id,
                    })
                }
                _ => None,
            });
        found.is_none()
    });
    walk.await?;
    Ok(found.unwrap_or_default())
}

/// Cancels a remote task that nobody waits for any more.
struct Unfinished {
    client: Client,
    task: Option<String>,
    runtime: Handle,
}

impl Drop for Unfinished {
    fn drop(&mut self) {
        if let Some(task) = self.task.take().filter(|id| !id.is_empty()) {
            let client = self.client.clone();
            self.runtime
                .spawn(async move { client.cancel(&task).await });
        }
    }
}

/// Sends the message, and reads as far as the first event, which names the task.
async fn open(
    client: Client,
    ids: ConversationIds,
    message: Message,
) -> Result<(Events<'static>, Unfinished), ClientError> {
    let send = async |ids: &ConversationIds| -> Result<Events<'static>, ClientError> {
        let mut events = client.stream(ids.address(message.clone())).await?;
        events.next().await.map(|_| events)
    };
    let events = match send(&ids).await {
        Err(error) if error.is_about_the_task() && ids.task_id.is_some() => {
            send(&ConversationIds {
                task_id: None,
                ..ids
            })
            .await
        }
        sent => sent,
    }?;
    let task = Some(events.task().id.clone());
    Ok((
        events,
        Unfinished {
            client,
            task,
            runtime: Handle::current(),
        },
    ))
}
