//! Whether a turn may start now. Nothing else decides that.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use tokio::sync::Notify;

use super::Engine;
use crate::protocol::error::{ErrorKind, ProtocolError};
use crate::store::StoreError;

/// Why a turn is to start.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    NewTask,
    Answer,
    /// A task wakes or is recovered. These have places of their own, so that they and callers can
    /// never shut each other out.
    Resumption,
}

/// The turns that are running.
#[derive(Default)]
pub(super) struct Admission {
    for_callers: AtomicUsize,
    for_resumptions: AtomicUsize,
    is_stopping: AtomicBool,
    /// Rung when a turn of a stopping engine ends.
    turn_ended: Notify,
}

/// A place among the running turns.
pub(super) struct Slot {
    pub(super) engine: Arc<Engine>,
    purpose: Purpose,
}

impl Admission {
    fn counter(&self, purpose: Purpose) -> &AtomicUsize {
        match purpose {
            Purpose::NewTask | Purpose::Answer => &self.for_callers,
            Purpose::Resumption => &self.for_resumptions,
        }
    }

    fn running(&self, purpose: Purpose) -> usize {
        self.counter(purpose).load(Ordering::SeqCst)
    }

    /// Admits nothing more.
    pub(super) fn close(&self) {
        self.is_stopping.store(true, Ordering::SeqCst);
    }

    fn is_idle(&self) -> bool {
        self.running(Purpose::NewTask) + self.running(Purpose::Resumption) == 0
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

impl Drop for Slot {
    fn drop(&mut self) {
        let admission = &self.engine.admission;
        admission
            .counter(self.purpose)
            .fetch_sub(1, Ordering::SeqCst);
        if self.engine.is_stopping() {
            admission.turn_ended.notify_waiters();
        }
    }
}

impl Engine {
    pub(super) fn admit(self: &Arc<Self>, purpose: Purpose) -> Result<Slot, ProtocolError> {
        if purpose == Purpose::NewTask && self.tasks.store.is_full() {
            return Err(self.unavailable(&StoreError::Full));
        }
        // Counted before the look at the flag, so that a shutdown cannot miss this turn.
        let others = self
            .admission
            .counter(purpose)
            .fetch_add(1, Ordering::SeqCst);
        let slot = Slot {
            engine: self.clone(),
            purpose,
        };
        self.check_serving()?;
        let limit = self.config.limits.running_tasks;
        if others >= limit {
            return Err(ErrorKind::Unavailable.with_message(format!(
                "the agent is at its limit of {limit} running tasks (`running_tasks`); \
                 try again later"
            )));
        }
        Ok(slot)
    }

    pub(super) fn check_serving(&self) -> Result<(), ProtocolError> {
        if self.is_stopping() {
            return Err(ErrorKind::Unavailable.with_message("the server is shutting down"));
        }
        Ok(())
    }

    /// How many more tasks may wake now.
    pub(super) fn room_for_resumptions(&self) -> usize {
        let running = self.admission.running(Purpose::Resumption);
        self.config.limits.running_tasks.saturating_sub(running)
    }

    pub(crate) fn is_stopping(&self) -> bool {
        self.admission.is_stopping.load(Ordering::SeqCst)
    }
}
