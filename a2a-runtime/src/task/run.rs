//! The verbs of one running turn. All of them fail, or do nothing, once it is over.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use super::buffer::LogBuffer;
use super::handle::TaskHandle;
use super::replay::ActionId;
use super::state::{Mismatch, released};
use super::turn::{ActiveTurn, Pace};
use crate::error::{Error, FailureKind};
use crate::log::entry::TaskInfo;
use crate::log::record::{Record, Release, Status};
use crate::protocol::part::Part;
use crate::report::report;
use crate::store::StoreError;

/// A handler's hold on its task, which lasts for one turn.
#[derive(Clone)]
pub(crate) struct Run {
    pub(crate) handle: Arc<TaskHandle>,
    /// The number of the entry that began the turn.
    pub(crate) turn: usize,
}

/// While this lives, the flow's own code is waiting for the runtime and not for a result, so the
/// task is not suspended and no other result is handed out.
pub(crate) struct Busy<'a>(Option<&'a Run>);

impl Drop for Busy<'_> {
    fn drop(&mut self) {
        if let Some(run) = self.0 {
            let _ = run.in_turn(|turn| turn.end_busy());
            run.handle.turn_changed.notify_waiters();
        }
    }
}

pub(crate) fn turn_is_over() -> Error {
    let message = "the turn is over: its task has ended, is waiting, or was canceled";
    Error::new(FailureKind::TurnOver, message)
}

impl Run {
    pub(super) fn new(handle: Arc<TaskHandle>, turn: usize) -> Self {
        Self { handle, turn }
    }

    pub(crate) fn info(&self) -> &TaskInfo {
        &self.handle.info
    }

    pub(crate) fn is_over(&self) -> bool {
        self.handle
            .look(|state| state.running_id() != Some(self.turn))
    }

    #[cfg(feature = "llm")]
    pub(crate) fn is_flow(&self) -> Result<bool, Error> {
        self.in_turn(|turn| turn.is_flow)
    }

    /// Whether it has just opened its conversation, which so has no other task to read.
    #[cfg(feature = "llm")]
    pub(crate) fn is_alone(&self) -> Result<bool, Error> {
        self.in_turn(|turn| turn.is_alone)
    }

    /// How long its flow has waited in memory, which is no running time.
    pub(crate) fn time_lingered(&self) -> Duration {
        let lingered = self.change(|turn, log| turn.time_lingered(log));
        lingered.unwrap_or_default()
    }

    pub(crate) async fn over(&self) {
        loop {
            let changed = pin!(self.handle.turn_changed.notified());
            if self.is_over() {
                return;
            }
            changed.await;
        }
    }

    pub(super) fn change<T>(
        &self,
        change: impl FnOnce(&mut ActiveTurn, &mut LogBuffer) -> T,
    ) -> Result<T, Error> {
        let outcome = self
            .handle
            .change(|inner| inner.state.in_turn(self.turn, change));
        outcome.ok_or_else(turn_is_over)
    }

    /// As `change`, for what concerns only the turn and not its log.
    pub(super) fn in_turn<T>(&self, act: impl FnOnce(&mut ActiveTurn) -> T) -> Result<T, Error> {
        let outcome = self
            .handle
            .change_untimed(|inner| inner.state.in_turn(self.turn, |turn, _| act(turn)));
        outcome.ok_or_else(turn_is_over)
    }

    pub(crate) async fn committed(&self, number: usize) -> Result<(), Error> {
        let not_stored =
            |error: StoreError| Error::caused(FailureKind::Store, "cannot store the task", error);
        self.handle.committed(number).await.map_err(not_stored)
    }

    pub(crate) fn busy(&self, writer: ActionId) -> Busy<'_> {
        let is_counted = self
            .in_turn(|turn| turn.begin_busy(writer))
            .unwrap_or(false);
        Busy(is_counted.then_some(self))
    }

    /// Streams a piece of the answer, which the code in the action `writer` wrote.
    pub(crate) async fn write(&self, writer: ActionId, text: String) -> Result<(), Error> {
        let (is_first, pace) = self.change(|turn, log| {
            let is_first = !turn.is_streaming();
            let written = turn.write(log, writer, text);
            (is_first, written.map(|()| turn.pace(log)))
        })?;
        if is_first || pace.is_err() {
            self.handle.commit_soon();
        } else {
            self.handle.commit_in_round();
        }
        self.keep_pace(writer, pace?).await
    }

    /// Adds a progress note, an artifact or the like, unless an earlier run has.
    pub(crate) async fn emit(&self, writer: ActionId, record: Record) -> Result<(), Error> {
        let pace = self.change(|turn, log| turn.emit(log, writer, record).map(|()| turn.pace(log)));
        self.handle.commit();
        self.keep_pace(writer, pace??).await
    }

    async fn keep_pace(&self, writer: ActionId, pace: Pace) -> Result<(), Error> {
        if pace == Pace::GoOn {
            return Ok(());
        }
        let _busy = self.busy(writer);
        match pace {
            Pace::AwaitCommit(number) => self.committed(number).await?,
            _ => tokio::task::yield_now().await,
        }
        Ok(())
    }

    /// Why the handler may not end here.
    pub(crate) fn early_ending(&self) -> Option<String> {
        self.handle.look(|state| state.running()?.early_ending())
    }

    /// Ends the turn with this status, after an artifact of `result` unless that is empty.
    pub(crate) fn settle(&self, result: Vec<Part>, status: Status) {
        // An error means that the turn has ended some other way, which stands.
        let _ = self.change(|turn, log| turn.settle(log, result, status));
        self.handle.commit();
    }

    /// Fails the task. The caller is told `shown`, and only the operator the cause.
    pub(crate) fn fail(&self, shown: String, cause: Option<String>) {
        let logged = cause.clone().unwrap_or_else(|| shown.clone());
        let status = Status {
            cause,
            ..Status::failed(shown)
        };
        if self.interrupt(Record::Status(status)) {
            let info = self.info();
            report(&info.scope.agent, Some(info.id), "a task failed", &logged);
        }
    }

    /// Leaves the turn to another replica.
    pub(crate) fn release(&self) {
        self.interrupt(released(Release::Declined));
    }

    /// Returns whether the turn still had the task.
    fn interrupt(&self, record: Record) -> bool {
        let had_task = self.handle.change(|inner| {
            let state = &mut inner.state;
            let has_task =
                state.running_id() == Some(self.turn) || state.mismatch_of(self.turn).is_some();
            if has_task {
                state.interrupt(record);
            }
            has_task
        });
        self.handle.commit();
        had_task
    }

    /// Stops the turn because its code does not match the log. The engine decides what follows.
    pub(crate) fn mismatch(&self, difference: String, cause: Option<String>) {
        let mismatch = Mismatch {
            turn: self.turn,
            difference,
            cause,
        };
        self.handle.change(|inner| inner.state.mismatch(mismatch));
    }

    pub(crate) fn found_mismatch(&self) -> Option<Mismatch> {
        self.handle
            .look(|state| state.mismatch_of(self.turn).cloned())
    }
}
