//! Floor 4: the A2A operations, each written once. A binding only decodes, calls and encodes.

mod admin;
mod admission;
mod answer;
pub(crate) mod card;
mod decline;
mod entry;
mod erase;
mod extensions;
pub(crate) mod follow;
mod in_context;
mod launch;
mod measure;
mod query;
mod read_limit;
mod recent_owners;
mod recovery;
#[cfg(feature = "replicas")]
mod replicas;
mod resends;
mod resume;
mod retention;
mod route;
mod send;
mod shutdown;
mod streams;
#[cfg(feature = "testing")]
mod testing;
mod turn;
mod wakeups;
pub(crate) mod webhook_policy;
#[cfg(feature = "push")]
mod webhooks;

use std::sync::{Arc, Mutex};
use std::time::Duration;

use self::admission::Admission;
pub(crate) use self::admission::{AdmitHook, ServerQuotas};
use self::card::Cards;
pub(crate) use self::entry::Response;
use self::read_limit::ReadLimit;
use self::resends::Resends;
use self::streams::OpenStreams;
use self::webhook_policy::WebhookPolicy;
use crate::agent::catalog::Catalog;
use crate::handler::caller::Caller;
use crate::limits::Limits;
use crate::protocol::error::{ErrorKind, ProtocolError};
use crate::protocol::timestamp::id_text;
use crate::store::{Scope, StoreError, TaskId};
use crate::task::handle::TaskHandle;
use crate::task::open_tasks::OpenTasks;
use crate::trace::TraceContext;

/// What the caller of a task is told that was running when its process ended.
const STOPPED: &str = "The server stopped before the task had finished.";

pub(crate) struct Engine {
    pub(crate) catalog: Arc<Catalog>,
    pub(crate) tasks: Arc<OpenTasks>,
    pub(crate) config: Config,
    resends: Mutex<Resends>,
    admission: Admission,
    read_limit: ReadLimit,
    streams: OpenStreams,
}

#[derive(Clone)]
pub(crate) struct Config {
    pub(crate) tapes: Tapes,
    pub(crate) limits: Limits,
    pub(crate) quotas: ServerQuotas,
    pub(crate) admit: Option<AdmitHook>,
    pub(crate) timeout: Option<Duration>,
    pub(crate) retention: Option<Duration>,
    /// Whether a flow with a long log waits in memory at first. Its clock has to be a real one.
    pub(crate) flows_linger: bool,
    /// Whether only this machine can call, so that strangers cannot meet in a context.
    pub(crate) local: bool,
    /// Whether a message that names only a context answers that context's waiting task.
    pub(crate) answer_in_context: bool,
    /// What requests may name as their tenant.
    pub(crate) tenant: Option<String>,
    pub(crate) cards: Cards,
    /// `None` if the agent offers no webhooks.
    #[cfg_attr(not(feature = "push"), expect(dead_code))]
    pub(crate) webhook_policy: Option<Arc<dyn WebhookPolicy>>,
}

#[derive(Clone)]
pub(crate) enum Tapes {
    Auto { prefix: String },
    Fixed { name: String },
}

/// Where a request comes from.
#[derive(Clone, Default)]
pub(crate) struct CallContext {
    pub(crate) caller: Caller,
    pub(crate) trace: TraceContext,
    /// The URIs of the protocol extensions that it asks for.
    pub(crate) extensions: Vec<String>,
}

type Outcome<T> = Result<T, ProtocolError>;

impl Engine {
    fn scope(&self, caller: &Caller) -> Scope {
        Scope {
            agent: self.catalog.id.clone(),
            owner: caller.id.clone(),
        }
    }

    async fn open(&self, caller: &Caller, id: &str) -> Outcome<Arc<TaskHandle>> {
        let opened = self.tasks.open(&self.scope(caller), task_id(id)?).await;
        let handle = opened.map_err(|error| self.unavailable(&error))?;
        handle.ok_or_else(|| ProtocolError::no_task(id))
    }

    fn report_store_fault(&self, error: &StoreError) {
        self.tasks
            .report_fault(&self.catalog.id, "the store failed", &error.to_string());
    }

    /// For a request that changed nothing. The cause is for the operator alone.
    fn unavailable(&self, error: &StoreError) -> ProtocolError {
        if let StoreError::Failed(_) | StoreError::Damaged(_) = error {
            self.report_store_fault(error);
        }
        if let StoreError::Damaged(_) = error {
            return ErrorKind::Internal.with_message("the task's stored record is damaged");
        }
        ErrorKind::Unavailable.with_message(match error {
            StoreError::Full => {
                "the store is full of running tasks (`memory_bytes`); try again later"
            }
            _ => "the agent's store is not available; try again later",
        })
    }
}

fn task_id(text: &str) -> Outcome<TaskId> {
    // A UUID has other spellings, and none of them is an id that we gave out.
    match text.parse::<uuid::fmt::Hyphenated>() {
        Ok(id) => Ok(id.into_uuid()),
        Err(_) => Err(ProtocolError::no_task(text)),
    }
}

/// For a task whose log can no longer be followed here.
fn interrupted(id: TaskId, error: &StoreError) -> ProtocolError {
    let message = match error {
        StoreError::Full => {
            format!("task {id} could not be stored, because the store is full (`memory_bytes`)")
        }
        StoreError::Conflict => return ProtocolError::no_task(&id_text(id)),
        StoreError::Closed => format!("the server is shutting down; ask for task {id} again later"),
        StoreError::Damaged(_) => format!("the stored record of task {id} is damaged"),
        _ => format!("task {id} could not be stored; ask for it again later"),
    };
    ProtocolError {
        task_id: Some(id_text(id)),
        ..ErrorKind::Internal.with_message(message)
    }
}

fn history_length(requested: Option<i32>) -> Outcome<usize> {
    let length = requested.map_or(Ok(usize::MAX), usize::try_from);
    length.map_err(|_| ProtocolError::field("historyLength", "must not be negative"))
}

fn page_size(requested: Option<i32>) -> Outcome<usize> {
    match requested.unwrap_or(50) {
        size @ 1..=100 => Ok(size as usize),
        _ => Err(ProtocolError::field("pageSize", "must be from 1 to 100")),
    }
}
