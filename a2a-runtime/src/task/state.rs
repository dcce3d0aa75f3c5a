//! One task as this process sees it: its entries, and an explicit phase.

use std::ops::Range;
use std::sync::Arc;

use super::buffer::LogBuffer;
use super::turn::ActiveTurn;
pub(crate) use super::turn::{PendingQuestion, TurnOptions};
use super::waits::Waits;
use crate::log::entry::{LogEntry, last_release};
use crate::log::path::ActionKind;
use crate::log::record::{Received, Record, Release, SignalRecord, Status};
use crate::protocol::task::TaskState;
use crate::protocol::timestamp::Timestamp;
use crate::store::StoreError;

pub(super) struct State {
    log: LogBuffer,
    phase: Phase,
}

enum Phase {
    /// No handler of this process runs the task. Another process may.
    Idle,
    Running(ActiveTurn),
    /// The handler does not match the log and may write nothing more. The engine has yet to decide
    /// whether the task fails or goes to another replica.
    Mismatched(Box<Mismatch>),
    /// What is in memory can no longer be trusted to be stored. A new state has to be read.
    Broken(StoreError),
}

/// How a handler's code differs from its task's log.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Mismatch {
    pub(super) turn: usize,
    pub(crate) difference: String,
    /// For the operator alone.
    pub(crate) cause: Option<String>,
}

/// What a look at the clock and the inbox has found.
pub(crate) struct News {
    /// Read before the inbox, so that no signal which beat a deadline is missed.
    pub(crate) now: Timestamp,
    pub(crate) inbox: Vec<SignalRecord>,
}

impl State {
    pub(super) fn new(stored: Vec<Arc<LogEntry>>) -> Self {
        Self {
            log: LogBuffer::new(stored),
            phase: Phase::Idle,
        }
    }

    pub(super) fn log(&self) -> &LogBuffer {
        &self.log
    }

    /// Sets the time that new entries get.
    pub(super) fn set_time(&mut self, now: Timestamp) {
        self.log.now = now;
    }

    pub(super) fn fault(&self) -> Option<&StoreError> {
        match &self.phase {
            Phase::Broken(error) => Some(error),
            _ => None,
        }
    }

    pub(super) fn running(&self) -> Option<&ActiveTurn> {
        match &self.phase {
            Phase::Running(turn) => Some(turn),
            _ => None,
        }
    }

    pub(super) fn running_id(&self) -> Option<usize> {
        self.running().map(|turn| turn.id)
    }

    /// Whether a turn of this process has the task.
    pub(super) fn is_held(&self) -> bool {
        matches!(self.phase, Phase::Running(_) | Phase::Mismatched(_))
    }

    /// Whether a decision that was made on `length` entries may still be carried out.
    pub(super) fn is_free_at(&self, length: usize) -> bool {
        matches!(self.phase, Phase::Idle)
            && self.log.entries().len() == length
            && !self.log.state().is_finished()
    }

    /// Appends a message or a resumption, and returns the id of the turn that it begins.
    pub(super) fn begin(&mut self, opening: Record, options: TurnOptions) -> usize {
        let id = self.log.push(opening);
        self.phase = Phase::Running(ActiveTurn::new(self.log.entries(), options));
        id
    }

    /// Lets the turn with this id write. `None` if it is over.
    pub(super) fn in_turn<T>(
        &mut self,
        id: usize,
        write: impl FnOnce(&mut ActiveTurn, &mut LogBuffer) -> T,
    ) -> Option<T> {
        let Phase::Running(turn) = &mut self.phase else {
            return None;
        };
        if turn.id != id {
            return None;
        }
        let outcome = write(turn, &mut self.log);
        if !self.log.is_running() {
            self.phase = Phase::Idle;
        }
        Some(outcome)
    }

    pub(super) fn mismatch(&mut self, mismatch: Mismatch) {
        if self.running_id() == Some(mismatch.turn) {
            self.phase = Phase::Mismatched(Box::new(mismatch));
        }
    }

    pub(super) fn mismatch_of(&self, turn: usize) -> Option<&Mismatch> {
        match &self.phase {
            Phase::Mismatched(mismatch) if mismatch.turn == turn => Some(mismatch),
            _ => None,
        }
    }

    /// Appends an entry that no handler wrote, after which nobody here runs the task.
    pub(super) fn interrupt(&mut self, record: Record) -> usize {
        if self.is_held() {
            self.phase = Phase::Idle;
        }
        self.log.push(record)
    }

    /// Returns the entry that ends the task, and whether it is this cancel's own.
    pub(super) fn cancel(&mut self) -> (usize, bool) {
        if self.log.state().is_finished() {
            return (self.log.entries().len() - 1, false);
        }
        let canceled = Status::new(TaskState::Canceled, Vec::new());
        (self.interrupt(Record::Status(canceled)), true)
    }

    /// Stops the handler for a shutdown. A flow is left to whoever runs next.
    pub(super) fn stop(&mut self, shown: &str) {
        let record = match &self.phase {
            Phase::Running(turn) if turn.is_flow => released(Release::Stopped),
            Phase::Running(_) => Record::Status(Status::failed(shown)),
            Phase::Mismatched(_) => released(Release::Declined),
            Phase::Idle | Phase::Broken(_) => return,
        };
        self.interrupt(record);
    }

    /// Takes in an answer that another replica will have to run.
    pub(super) fn defer(&mut self, answer: Box<Received>) {
        self.log.push(Record::Message(answer));
        self.log.push(released(Release::Unstarted));
    }

    /// Refuses a deferred answer with this repetition of its question.
    pub(super) fn ask_again(&mut self, question: &LogEntry, status: Status) {
        self.log
            .push_at(question.path.clone(), Record::Status(status));
        Waits::of(self.log.entries()).suspend(&mut self.log);
    }

    /// Ends the waits that are over. Returns whether the handler has to run; if not, the task is
    /// left suspended.
    fn end_waits(&mut self, news: News) -> bool {
        let was_to_run = self.log.is_running() || last_release(self.log.entries()).is_some();
        let mut waits = Waits::of(self.log.entries());
        let ended = waits.end_due(&mut self.log, news.inbox, news.now);

        let question_expired = self.log.entries()[ended.clone()].iter().any(|entry| {
            let last = entry.path.segments().last();
            last.is_some_and(|last| last.kind == ActionKind::Question)
        });
        if question_expired {
            let working = Status::new(TaskState::Working, Vec::new());
            self.log.push(Record::Status(working));
        }
        // While a question is open, timers and signals are recorded but run nothing.
        let has_to_run = !self.log.state().is_waiting() && (was_to_run || !ended.is_empty());
        if !has_to_run {
            waits.suspend(&mut self.log);
        }
        has_to_run
    }

    /// Takes up a task that nobody runs, if it has anything to do. Returns the turn's id.
    pub(super) fn resume(&mut self, news: News, options: TurnOptions) -> Option<usize> {
        if !self.end_waits(news) {
            return None;
        }
        Some(self.begin(Record::Resumed {}, options))
    }

    /// Records what came before an answer. If that is the question's own deadline, the task is
    /// left to be woken.
    pub(super) fn catch_up_waits(&mut self, news: News) {
        if self.log.state().is_waiting() && self.end_waits(news) {
            self.log.push(released(Release::Unstarted));
        }
    }

    /// The entries to hand to the store next, if there are any.
    pub(super) fn next_batch(&mut self) -> Option<Range<usize>> {
        if self.fault().is_some() || !self.log.has_unsubmitted() {
            return None;
        }
        Some(self.log.submit())
    }

    pub(super) fn commit_batch(&mut self) {
        self.log.commit_batch();
    }

    /// The first error stands.
    pub(super) fn fail(&mut self, error: StoreError) {
        if self.fault().is_none() {
            self.phase = Phase::Broken(error);
        }
    }

    /// Takes in what another process has stored from number `from` on. If any of it is new, that
    /// process has canceled or taken over our turn. Returns whether any was.
    pub(super) fn adopt(&mut self, from: usize, stored: &[Arc<LogEntry>]) -> bool {
        let has_grown = self.log.adopt(from, stored);
        if has_grown && self.is_held() {
            self.phase = Phase::Idle;
        }
        has_grown
    }
}

pub(super) fn released(reason: Release) -> Record {
    Record::Released { reason }
}
