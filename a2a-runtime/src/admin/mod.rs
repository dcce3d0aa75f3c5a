//! Floor 6: the program's own access to its agents' tasks.

mod search;

use std::fmt;
use std::future::IntoFuture;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use serde::Serialize;

pub use self::search::{FindTasks, FoundTasks};
use crate::engine::Engine;
use crate::error::{Error, FailureKind};
use crate::handler::caller::Caller;
use crate::limits::MAX_KEY_BYTES;
use crate::log::entry::{LogEntry, TaskLog};
use crate::log::fold::{View, fold};
use crate::protocol::error::excerpt;
use crate::protocol::task::{Task, TaskState};
use crate::store::{Scope, Signal, StoreError, TaskId};

/// Lets your own code find, inspect, signal, cancel and erase any task, across callers and replicas.
///
/// It comes from [`Serve::routes`](crate::Serve::routes), [`Server::admin`](crate::Server::admin)
/// or [`Mounted::admin`](crate::Mounted::admin). It is cheap to clone, and has no HTTP route of its
/// own. It checks no credential, so whatever calls it has to.
#[derive(Clone)]
pub struct Admin {
    engines: Arc<[Arc<Engine>]>,
    /// The id of the one agent that it is for.
    chosen: Option<Arc<str>>,
}

/// A task, and the engine and the scope that it belongs to.
struct Found<'a> {
    engine: &'a Engine,
    scope: Scope,
    id: TaskId,
}

impl Admin {
    pub(crate) fn new(engines: impl IntoIterator<Item = Arc<Engine>>) -> Self {
        Self {
            engines: engines.into_iter().collect(),
            chosen: None,
        }
    }

    /// The same for only the agent with this id. Without it, a task is looked for in all of them.
    #[must_use]
    pub fn agent(&self, id: &str) -> Self {
        Self {
            engines: self.engines.clone(),
            chosen: Some(id.into()),
        }
    }

    /// Sends a value to a task, whose flow gets it from [`Flow::signal`](crate::Flow::signal). It
    /// is kept until the flow asks for it. Await the result to send it.
    ///
    /// ```
    /// # async fn paid(admin: a2a_runtime::Admin, task: &str) -> a2a_runtime::Result<()> {
    /// admin.signal(task, "paid", 120).id("event-7").await?;
    /// # Ok(()) }
    /// ```
    pub fn signal(&self, task_id: &str, name: &str, value: impl Serialize) -> SendSignal {
        SendSignal {
            admin: self.clone(),
            task_id: task_id.into(),
            name: name.into(),
            id: None,
            value: serde_json::to_string(&value),
        }
    }

    /// Cancels a task, as its caller could.
    ///
    /// # Errors
    ///
    /// [`FailureKind::NoSuchTask`], [`FailureKind::TaskEnded`] or [`FailureKind::Store`].
    pub async fn cancel(&self, task_id: &str) -> Result<Task, Error> {
        let Found { engine, scope, id } = self.find(task_id).await?;
        let canceled = engine.cancel_any(&scope, id).await.map_err(store_failed)?;
        let log = canceled.ok_or_else(|| has_ended(id))?;
        Ok(fold(&log.info, &log.entries, View::WHOLE))
    }

    /// A task with its whole log.
    ///
    /// # Errors
    ///
    /// [`FailureKind::NoSuchTask`] or [`FailureKind::Store`].
    pub async fn task(&self, task_id: &str) -> Result<TaskDetails, Error> {
        let Found { engine, scope, id } = self.find(task_id).await?;
        let log = engine.read_any(&scope, id).await.map_err(store_failed)?;
        log.map(TaskDetails).ok_or_else(|| no_such_task(task_id))
    }

    /// Finds tasks, newest first. Narrow the search, and await it for one page.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # use a2a_runtime::TaskState;
    /// # async fn tidy(admin: a2a_runtime::Admin) -> a2a_runtime::Result<()> {
    /// let week = Duration::from_secs(7 * 86_400);
    /// let page = admin.tasks().state(TaskState::InputRequired).idle_for(week).await?;
    /// for task in page.tasks {
    ///     admin.cancel(&task.id()).await?;
    /// }
    /// # Ok(()) }
    /// ```
    pub fn tasks(&self) -> FindTasks {
        FindTasks::new(self.clone())
    }

    /// Cancels and deletes all tasks of a signed-in caller, with their signals and webhooks, and
    /// returns how many there were. It works in small batches, so that other callers are served.
    ///
    /// Revoke the caller's credential first, because this goes on for as long as new tasks come.
    /// If it fails or is dropped, call it again.
    ///
    /// # Errors
    ///
    /// [`FailureKind::Data`] for an empty id, or [`FailureKind::Store`].
    pub async fn erase(&self, caller_id: &str) -> Result<u64, Error> {
        check_caller_id(caller_id)?;
        let caller = Caller::new(caller_id);
        let mut deleted = 0;
        for engine in self.chosen_engines()? {
            deleted += engine.erase(&caller).await.map_err(store_failed)?;
        }
        Ok(deleted)
    }

    fn chosen_engines(&self) -> Result<&[Arc<Engine>], Error> {
        let Some(chosen) = &self.chosen else {
            return Ok(&self.engines);
        };
        let ids: Vec<&str> = self.engines.iter().map(|it| &*it.catalog.id).collect();
        match ids.iter().position(|id| *id == &**chosen) {
            Some(place) => Ok(&self.engines[place..=place]),
            None => {
                let allowed = format!("the agents are {}", ids.join(", "));
                Err(Error::setting(
                    "the agent of this `Admin`",
                    chosen,
                    &allowed,
                ))
            }
        }
    }

    async fn find(&self, task_id: &str) -> Result<Found<'_>, Error> {
        let engines = self.chosen_engines()?;
        let id = task_id.trim().parse().map_err(|_| no_such_task(task_id))?;
        for engine in engines {
            if let Some(scope) = engine.owner_of(id).await.map_err(store_failed)? {
                return Ok(Found { engine, scope, id });
            }
        }
        Err(no_such_task(task_id))
    }
}

impl fmt::Debug for Admin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Admin")
            .field("agent", &self.chosen)
            .finish_non_exhaustive()
    }
}

/// A store may write the anonymous caller as an empty id, and that stands for many people.
fn check_caller_id(id: &str) -> Result<(), Error> {
    if id.is_empty() {
        return Err(Error::new(FailureKind::Data, "the caller's id is empty"));
    }
    Ok(())
}

fn no_such_task(id: &str) -> Error {
    let message = format!("task {:?} was not found", excerpt(id));
    Error::new(FailureKind::NoSuchTask, message)
}

fn has_ended(id: TaskId) -> Error {
    Error::new(
        FailureKind::TaskEnded,
        format!("task {id} has already ended"),
    )
}

fn store_failed(error: StoreError) -> Error {
    Error::caused(FailureKind::Store, "the store failed", error)
}

/// A signal on its way. Awaiting it returns once the signal is stored.
///
/// # Errors
///
/// [`FailureKind::NoSuchTask`], [`FailureKind::TaskEnded`] or [`FailureKind::Store`], and
/// [`FailureKind::Data`] for a value that cannot be encoded or is over `request_bytes`, or an
/// inbox that is at `inbox_bytes`.
#[must_use = "nothing is sent until this is awaited"]
pub struct SendSignal {
    admin: Admin,
    task_id: String,
    name: String,
    id: Option<String>,
    value: Result<String, serde_json::Error>,
}

impl SendSignal {
    /// Makes a resend harmless: the task gets only the first signal of this name and id.
    pub fn id(mut self, id: impl Into<String>) -> Self {
        self.id = Some(id.into());
        self
    }

    async fn send(self) -> Result<(), Error> {
        let unencodable =
            |error| Error::caused(FailureKind::Data, "cannot encode the signal", error);
        let signal = Signal::new(self.name, self.id, self.value.map_err(unencodable)?);
        let Found { engine, scope, id } = self.admin.find(&self.task_id).await?;
        check_size(&signal, engine.config.limits.request_bytes)?;
        match engine.signal(&scope, id, &signal).await {
            Ok(true) => Ok(()),
            Ok(false) => Err(has_ended(id)),
            Err(StoreError::InboxFull) => {
                let limit = engine.config.limits.inbox_bytes;
                let message = format!(
                    "task {id} has yet to take in {limit} bytes of signals (`inbox_bytes`); \
                     send this one again later"
                );
                Err(Error::new(FailureKind::Data, message))
            }
            Err(error) => Err(store_failed(error)),
        }
    }
}

fn check_size(signal: &Signal, limit: usize) -> Result<(), Error> {
    let id_bytes = signal.id.as_ref().map_or(0, String::len);
    let fault = if signal.name.len().max(id_bytes) > MAX_KEY_BYTES {
        format!("a signal's name and id have at most {MAX_KEY_BYTES} bytes each")
    } else if signal.value.len() > limit {
        format!("the signal is over the limit of {limit} bytes (`request_bytes`)")
    } else {
        return Ok(());
    };
    Err(Error::new(FailureKind::Data, fault))
}

impl IntoFuture for SendSignal {
    type Output = Result<(), Error>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(self.send())
    }
}

impl fmt::Debug for SendSignal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SendSignal")
            .field("name", &self.name)
            .finish_non_exhaustive()
    }
}

/// A task with all that is stored of it, including what its caller never sees.
#[derive(Clone, Debug)]
pub struct TaskDetails(pub(crate) TaskLog);

impl TaskDetails {
    /// The task as its caller sees it.
    pub fn task(&self) -> Task {
        fold(&self.0.info, &self.0.entries, View::WHOLE)
    }

    /// The id of its caller, unless that is anonymous.
    pub fn owner(&self) -> Option<&str> {
        self.0.info.scope.owner.as_deref()
    }

    /// The id of the skill that handles it.
    pub fn skill(&self) -> &str {
        &self.0.info.skill
    }

    /// The real cause, if it has failed.
    pub fn failure(&self) -> Option<String> {
        let status = self.0.entries.last()?.record.status()?;
        if status.state != TaskState::Failed {
            return None;
        }
        let shown = || Some(status.message.as_ref()?.text());
        status.cause.clone().or_else(shown)
    }

    /// Its entries, oldest first.
    pub fn log(&self) -> impl ExactSizeIterator<Item = &LogEntry> + DoubleEndedIterator {
        self.0.entries.iter().map(|entry| &**entry)
    }
}
