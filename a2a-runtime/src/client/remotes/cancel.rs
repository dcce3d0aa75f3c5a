//! Canceling the remote tasks that nobody waits for any more.
//!
//! A handler that drops a call cancels its task. A task can also end with no handler running, even
//! in a process that has never run it, so each remote is registered for the whole process.

use std::sync::{Arc, Mutex, Weak};

use tokio::task::JoinHandle;
use tokio::time::Instant;

use super::exchange::PATIENCE_UNDER_WAY;
use super::history;
use super::remote::{Patience, Remote};
use crate::client::{Client, ClientError, Events};
use crate::error::{BoxError, describe};
use crate::handler::caller::Caller;
use crate::handler::turn::Turn;
use crate::log::entry::permitted_messages;
use crate::log::remote::RemoteCall;
use crate::protocol::error::ErrorKind;
use crate::protocol::message::Message;
use crate::sync::lock;
use crate::task::ending_watcher;
use crate::task::handle::TaskHandle;

static REGISTERED: Mutex<Vec<Weak<Remote>>> = Mutex::new(Vec::new());

pub(super) fn register(remotes: &[Arc<Remote>]) {
    if remotes.is_empty() {
        return;
    }
    let mut registered = lock(&REGISTERED);
    registered.retain(|remote| remote.strong_count() > 0);
    registered.extend(remotes.iter().map(Arc::downgrade));
    ending_watcher::set(cancel_orphans);
}

fn cancel_orphans(task: &TaskHandle) {
    let orphans = task.read(|entries| {
        let orphans = history::orphans(entries);
        if orphans.is_empty() {
            return None;
        }
        let (_, latest) = permitted_messages(entries).next_back()?;
        let caller = Caller::restored(task.info.scope.owner.clone(), &latest.scopes);
        Some((caller, orphans.into_iter().cloned().collect::<Vec<_>>()))
    });
    let Some((caller, orphans)) = orphans else {
        return;
    };
    for call in orphans {
        let remotes = registered_as(&call);
        let canceling = cancel(remotes, caller.clone(), call.task_id.unwrap_or_default());
        task.tasks.runtime.spawn(canceling);
    }
}

/// Two agents in one process may call the same remote, each with credentials of its own.
fn registered_as(call: &RemoteCall) -> Vec<Arc<Remote>> {
    let mut remotes: Vec<_> = lock(&REGISTERED).iter().filter_map(Weak::upgrade).collect();
    remotes.retain(|remote| remote.name == call.name && remote.address_digest() == call.address);
    remotes
}

/// Tries each of these ways to the agent, until one knows the task.
async fn cancel(remotes: Vec<Arc<Remote>>, caller: Caller, task_id: String) {
    for remote in remotes {
        match cancel_through(&remote, &caller, &task_id).await {
            Ok(()) => return,
            Err(error) => {
                let cause = describe(&*error);
                tracing::warn!(remote = remote.name, cause, "cannot cancel a remote task");
            }
        }
    }
}

async fn cancel_through(remote: &Remote, caller: &Caller, task_id: &str) -> Result<(), BoxError> {
    let deadline = Instant::now() + PATIENCE_UNDER_WAY;
    let client = remote.client_for(caller, deadline).await?;
    let mut patience = Patience::until(deadline);
    while let Err(error) = client.cancel(task_id).await {
        if error.refusal_kind() == Some(ErrorKind::TaskNotCancelable) {
            break;
        }
        if !patience.outlasts(&error).await {
            return Err(client.without_token(error).into());
        }
    }
    Ok(())
}

/// Cancels the task of an exchange that is dropped or fails, unless something will come back to it.
pub(super) struct Underway {
    turn: Turn,
    remote: Arc<Remote>,
    /// The next try of a `retry` joins the task.
    is_retried: bool,
    opening: Option<JoinHandle<Result<Events<'static>, ClientError>>>,
    pub(super) task_id: Option<String>,
}

impl Underway {
    pub(super) fn new(turn: &Turn, remote: &Arc<Remote>, is_retried: bool) -> Self {
        Self {
            turn: turn.clone(),
            remote: remote.clone(),
            is_retried,
            opening: None,
            task_id: None,
        }
    }

    /// Sends the message, and reads its first event. That happens apart from the handler, so that
    /// a cancel meanwhile still learns which task to cancel.
    pub(super) async fn open(
        &mut self,
        client: Client,
        message: Message,
    ) -> Result<Events<'static>, ClientError> {
        let opening = self.opening.insert(tokio::spawn(async move {
            let mut events = client.stream(message).await?;
            events.next().await?;
            Ok(events)
        }));
        let opened = opening.await;
        self.opening = None;
        opened.map_err(ClientError::transport)?
    }

    fn is_given_up(&self) -> bool {
        let run = self.turn.run();
        // A turn that is over while its task is not has been left for a later run to resume.
        run.handle.state().is_finished() || !(run.is_over() || self.is_retried)
    }
}

impl Drop for Underway {
    fn drop(&mut self) {
        let opening = self.opening.take();
        let mut task_id = self.task_id.take();
        if (opening.is_none() && task_id.is_none()) || !self.is_given_up() {
            return;
        }
        let remotes = vec![self.remote.clone()];
        let caller = self.turn.caller().clone();
        self.turn.run().handle.tasks.runtime.spawn(async move {
            if let Some(opening) = opening
                && let Ok(Ok(events)) = opening.await
            {
                task_id = Some(events.task().id.clone());
            }
            if let Some(task_id) = task_id
                && !task_id.is_empty()
            {
                cancel(remotes, caller, task_id).await;
            }
        });
    }
}
