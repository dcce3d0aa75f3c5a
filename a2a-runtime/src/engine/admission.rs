//! Whether a request or a turn may start now. Nothing else decides that.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures_util::future::BoxFuture;
use tokio::sync::Notify;

use super::{Engine, Outcome};
use crate::handler::caller::Caller;
use crate::limits::Limits;
use crate::protocol::error::{ErrorKind, ProtocolError};
use crate::protocol::request::SendRequest;
use crate::quota::{NoRoom, Quota, Share};
use crate::store::StoreError;

/// The program's own check of a caller and a skill. Its error is how long to wait.
pub(crate) type AdmitHook =
    Arc<dyn Fn(Caller, String) -> BoxFuture<'static, Result<(), Duration>> + Send + Sync>;

/// What all agents of a server share, because it stands for the process's files and memory.
#[derive(Clone)]
pub(crate) struct ServerQuotas {
    waiting_requests: Quota,
    /// For answers, once `waiting_requests` are all taken.
    waiting_answers: Quota,
    pub(super) open_task_bytes: Quota,
}

impl ServerQuotas {
    pub(crate) fn new(limits: &Limits) -> Self {
        Self {
            waiting_requests: Quota::new(limits.waiting_requests),
            // By default a sixteenth of the process's files is left, and this is half of that.
            waiting_answers: Quota::new(limits.waiting_requests.div_ceil(32)),
            open_task_bytes: Quota::new(limits.open_task_bytes),
        }
    }
}

/// Why a turn is to start. Each has places of its own, so that none can shut out another.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    NewTask,
    Answer,
    /// A task wakes or is recovered.
    Resumption,
}

/// The turns that are running.
pub(super) struct Admission {
    new_tasks: Quota,
    answers: Quota,
    resumptions: Quota,
    is_stopping: AtomicBool,
    /// Rung when a turn of a stopping engine ends.
    turn_ended: Notify,
}

/// A place among the running turns.
pub(super) struct Slot {
    pub(super) engine: Arc<Engine>,
    share: Share,
}

impl Admission {
    pub(super) fn new(limits: &Limits) -> Self {
        Self {
            new_tasks: Quota::new(limits.running_tasks),
            answers: Quota::new(limits.running_tasks),
            resumptions: Quota::new(limits.running_tasks),
            is_stopping: AtomicBool::new(false),
            turn_ended: Notify::new(),
        }
    }

    fn quota(&self, purpose: Purpose) -> &Quota {
        match purpose {
            Purpose::NewTask => &self.new_tasks,
            Purpose::Answer => &self.answers,
            Purpose::Resumption => &self.resumptions,
        }
    }

    /// Admits nothing more.
    pub(super) fn close(&self) {
        self.is_stopping.store(true, Ordering::SeqCst);
    }

    fn is_idle(&self) -> bool {
        self.new_tasks.used() + self.answers.used() + self.resumptions.used() == 0
    }

    /// After [`close`](Self::close), waits for the running turns to end.
    pub(super) async fn drained(&self) {
        loop {
            let ended = pin!(self.turn_ended.notified());
            if self.is_idle() {
                return;
            }
            ended.await;
        }
    }
}

impl Slot {
    /// Whether a flow that waits may keep this place for now, which it may while nobody needs it.
    pub(super) fn may_linger(&self) -> bool {
        self.engine.config.flows_linger && !self.engine.is_stopping() && !self.share.is_scarce()
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        self.share.shrink_to(0);
        if self.engine.is_stopping() {
            self.engine.admission.turn_ended.notify_waiters();
        }
    }
}

impl Engine {
    /// With `caller`, the turn counts towards that caller's share.
    pub(super) fn admit(self: &Arc<Self>, purpose: Purpose, caller: Option<&str>) -> Outcome<Slot> {
        self.check_store_answers()?;
        if purpose == Purpose::NewTask && self.tasks.store.is_full() {
            return Err(self.unavailable(&StoreError::Full));
        }
        let mut slot = Slot {
            engine: self.clone(),
            share: self.admission.quota(purpose).share(caller),
        };
        // Counted before the look at the flag, so that a shutdown cannot miss this turn.
        let counted = slot.share.grow_to(1);
        self.check_serving()?;
        counted.map_err(|no_room| {
            let limit = self.config.limits.running_tasks;
            no_room.into_error(&format!("{limit} running tasks (`running_tasks`)"))
        })?;
        Ok(slot)
    }

    /// A place for a request that stays open for as long as a task runs.
    pub(super) fn admit_waiting(&self, caller: &Caller) -> Outcome<Share> {
        let taken = self.config.quotas.waiting_requests.take(caller.id(), 1);
        taken.map_err(|no_room| {
            let limit = self.config.limits.waiting_requests;
            no_room.into_error(&format!(
                "{limit} open streams and blocking sends (`waiting_requests`)"
            ))
        })
    }

    /// The same for a send. An answer has room of its own, so that a waiting task can go on.
    pub(super) fn admit_waiting_send(&self, caller: &Caller, send: &SendRequest) -> Outcome<Share> {
        self.admit_waiting(caller).or_else(|refusal| {
            let is_answer = send.message.as_ref().is_some_and(|it| it.task_id.is_some());
            if !is_answer {
                return Err(refusal);
            }
            let reserve = &self.config.quotas.waiting_answers;
            reserve.take(caller.id(), 1).map_err(|_| refusal)
        })
    }

    pub(super) fn check_store_answers(&self) -> Outcome<()> {
        if self.tasks.commits.is_stalled() {
            let message = "the agent's store does not answer; try again later";
            return Err(ErrorKind::Unavailable.with_message(message));
        }
        Ok(())
    }

    pub(super) fn check_serving(&self) -> Outcome<()> {
        if self.is_stopping() {
            return Err(ErrorKind::Unavailable.with_message("the server is shutting down"));
        }
        Ok(())
    }

    /// How many more tasks may wake now: of this signed-in caller, or else of all together.
    pub(super) fn room_for_resumptions(&self, caller: Option<&str>) -> usize {
        self.admission.resumptions.room_for(caller)
    }

    pub(crate) fn is_stopping(&self) -> bool {
        self.admission.is_stopping.load(Ordering::SeqCst)
    }
}

/// The refusal of the program's own [`AdmitHook`].
pub(super) fn not_admitted(pause: Duration) -> ProtocolError {
    let message = "the agent takes no new task from this caller now; try again later";
    ProtocolError {
        retry_after: Some(pause),
        ..ErrorKind::RateLimited.with_message(message)
    }
}

/// The refusal of a request whose task does not fit in memory.
pub(super) fn no_memory(no_room: NoRoom) -> ProtocolError {
    no_room.into_error("large tasks in memory (`open_task_bytes`)")
}
