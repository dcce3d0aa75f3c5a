//! One step, question, wait or call of a running handler. Each goes through replay in the same way:
//!
//! 1. [`Run::action`] counts it, and [`Action::reach`] says what to do.
//! 2. If it has to run, it records its start if it has one, and then its result.
//! 3. Either way it takes its result from [`Action::result`], so that a first run and a replay see
//!    the same thing in the same order. Only a model's reply is not taken: its chat reads the log.

use std::fmt;
use std::future::poll_fn;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::Poll;
use std::time::Duration;

use super::replay::{ActionId, Decision};
use super::run::{Run, turn_is_over};
use super::state::PendingQuestion;
use crate::error::{Error, FailureKind};
use crate::log::entry::LogEntry;
use crate::log::path::{ActionKind, Path};
use crate::log::record::Record;
use crate::protocol::json;
use crate::protocol::timestamp::id_text;
use crate::store::TaskId;

tokio::task_local! {
    /// The action whose work is being polled.
    pub(super) static CURRENT: Current;
}

#[derive(Clone, Copy)]
pub(super) struct Current {
    task: TaskId,
    turn: usize,
    action: ActionId,
}

/// Dropping it before it has its result records it as abandoned.
pub(crate) struct Action {
    run: Run,
    id: ActionId,
    path: Path,
    /// It has taken its result, which leaves its drop nothing to do.
    is_done: AtomicBool,
}

impl Run {
    /// Counts the next action of this kind and name within `outer`.
    pub(crate) fn action(
        &self,
        outer: ActionId,
        kind: ActionKind,
        name: &str,
    ) -> Result<Action, Error> {
        self.in_turn(|turn| {
            let replay = turn.replay();
            let id = replay.next_child(outer, kind, name);
            (id, replay.path(id).clone())
        })
        .map(|(id, path)| Action {
            run: self.clone(),
            id,
            path,
            is_done: AtomicBool::new(false),
        })
    }

    pub(super) fn place(&self, action: ActionId) -> Current {
        Current {
            task: self.info().id,
            turn: self.turn,
            action,
        }
    }

    /// The action of this turn whose work is being polled. `None` on another task or thread.
    pub(crate) fn current_action(&self) -> Option<ActionId> {
        let current = CURRENT.try_with(|current| *current).ok()?;
        let is_ours = current.task == self.info().id && current.turn == self.turn;
        is_ours.then_some(current.action)
    }

    pub(crate) fn is_within(&self, inner: ActionId, outer: ActionId) -> bool {
        inner == outer
            || self
                .in_turn(|turn| turn.replay().is_within(inner, outer))
                .unwrap_or(true)
    }
}

impl Action {
    pub(crate) fn id(&self) -> ActionId {
        self.id
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    pub(crate) fn name(&self) -> &str {
        self.path.segments().last().map_or("", |last| &last.name)
    }

    /// A UUID that is the same in every run. The task's id is a secret, so it does not show that.
    pub(crate) fn key(&self) -> String {
        let mut buffer = TaskId::encode_buffer();
        let task = self.run.info().id.hyphenated().encode_lower(&mut buffer);
        let identity = match self.path.segments() {
            // As in format 1, whose steps must keep their keys.
            [only] if only.kind == ActionKind::Step => {
                let occurrence = only.occurrence.to_string();
                [&*task, &occurrence, &only.name].join(" ").into_bytes()
            }
            _ => json::to_vec(&(task, &self.path)),
        };
        let digest = xxhash_rust::xxh3::xxh3_128(&identity);
        id_text(uuid::Builder::from_random_bytes(digest.to_be_bytes()).into_uuid())
    }

    /// Whether the log has records within it that this run has not reached.
    pub(crate) fn has_records_ahead(&self) -> Result<bool, Error> {
        self.run
            .in_turn(|turn| turn.replay().position_in(self.id).next_record.is_some())
    }

    pub(crate) fn occurrence(&self) -> u32 {
        self.path
            .segments()
            .last()
            .map_or(0, |last| last.occurrence)
    }

    /// Tells replay that the handler has come here. A mismatch ends the turn, and so is an error.
    pub(crate) fn reach(&self) -> Result<Decision, Error> {
        let decision = self.run.change(|turn, log| turn.reach(log, self.id))?;
        self.run.handle.commit();
        match decision {
            Decision::Mismatch(difference) => Err(self.mismatch(difference, None)),
            decision => Ok(decision),
        }
    }

    /// Ends the turn because what the log has for this action does not fit the code.
    pub(crate) fn mismatch(&self, difference: String, cause: Option<String>) -> Error {
        self.run.mismatch(difference, cause);
        turn_is_over()
    }

    /// The latest record of its start.
    pub(crate) fn recorded_start(&self) -> Result<Option<Arc<LogEntry>>, Error> {
        self.run.change(|turn, log| {
            let number = turn.replay().start_of(self.id)?;
            Some(log.entries()[number].clone())
        })
    }

    /// Does its work, so that what that writes or calls is recorded within this action.
    pub(crate) async fn work<F: Future>(
        &self,
        work: impl FnOnce() -> F,
    ) -> Result<F::Output, Error> {
        if let Some(number) = self.run.in_turn(|turn| turn.last_abandoned())? {
            self.run.committed(number).await?;
        }
        Ok(CURRENT.scope(self.run.place(self.id), work()).await)
    }

    /// Records its start or its result, and returns the entry's number. It is not yet committed.
    pub(crate) fn record(&self, record: Record) -> Result<usize, Error> {
        let number = self
            .run
            .change(|turn, log| turn.record_action(log, self.id, record));
        self.run.handle.commit();
        number?
    }

    /// Records several entries, of which a crash leaves all or none. What else the handler records
    /// before it pauses shares their commit.
    #[cfg(feature = "llm")]
    pub(crate) fn record_all(&self, records: Vec<Record>) -> Result<(), Error> {
        let recorded = self.run.change(|turn, log| {
            for record in records {
                turn.record_action(log, self.id, record)?;
            }
            Ok(())
        });
        self.run.handle.commit_soon();
        recorded?
    }

    /// Keeps the cause of a failure that the handler gets over, for whoever reads the log.
    #[cfg(feature = "llm")]
    pub(crate) fn note_failure(&self, cause: &str) {
        const LONGEST_CAUSE: usize = 4 << 10;
        let cause = crate::protocol::error::excerpt_of(cause, LONGEST_CAUSE);
        // It fails only once the turn is over, which the action learns at its next record.
        let _ = self.record(Record::Failure { cause });
    }

    /// The number of the entry that [`recorded_start`](Self::recorded_start) returns.
    #[cfg(feature = "llm")]
    pub(crate) fn start_number(&self) -> Result<Option<usize>, Error> {
        self.run.in_turn(|turn| turn.replay().start_of(self.id))
    }

    /// Its work cannot run again, so the task must not be suspended by a wait inside it.
    #[cfg(feature = "llm")]
    pub(crate) fn forbid_waits(&self) -> Result<(), Error> {
        self.run.in_turn(|turn| turn.replay().forbid_waits(self.id))
    }

    fn check_may_wait(&self) -> Result<(), Error> {
        if self.run.in_turn(|turn| turn.replay().may_wait(self.id))? {
            return Ok(());
        }
        let fault = format!(
            "`{}` cannot wait inside a tool that is never run twice; let that tool take a flow",
            self.name()
        );
        Err(Error::new(FailureKind::Setting, fault))
    }

    /// Begins a sleep, or a wait for a signal.
    pub(crate) fn begin_wait(&self, within: Option<Duration>) -> Result<(), Error> {
        self.check_may_wait()?;
        let begun = self
            .run
            .change(|turn, log| turn.begin_wait(log, self.id, within));
        // A wait is mostly followed by the task's suspension, which can share its commit.
        self.run.handle.commit_soon();
        begun?
    }

    /// Has its question go out when the turn is suspended. This run will not see the answer.
    pub(crate) fn ask(&self, question: PendingQuestion) -> Result<(), Error> {
        self.check_may_wait()?;
        self.run.in_turn(|turn| turn.ask(self.id, question))
    }

    /// Whether only an answer that names this question counts.
    pub(crate) fn needs_id(&self) -> Result<bool, Error> {
        self.run.in_turn(|turn| turn.replay().needs_id(self.id))
    }

    /// What acted on this question's answer in its own flow, or with `outside` also around it.
    pub(crate) fn acted_on(&self, outside: bool) -> Result<Option<String>, Error> {
        self.run
            .in_turn(|turn| turn.replay().acted_on(self.id, outside).map(String::from))
    }

    /// The entry with its result, once that is committed and its turn has come.
    pub(crate) async fn result(&self) -> Result<Arc<LogEntry>, Error> {
        let handle = &self.run.handle;
        poll_fn(|context| {
            let poll = handle.change_untimed(|inner| {
                let taken = inner.state.in_turn(self.run.turn, |turn, log| {
                    let number = turn.replay().take_result(self.id)?;
                    Some(log.entries()[number].clone())
                });
                match taken {
                    None => Poll::Ready(Err(turn_is_over())),
                    Some(Some(entry)) => Poll::Ready(Ok(entry)),
                    Some(None) => {
                        inner.wakers.insert(self.id, context.waker().clone());
                        Poll::Pending
                    }
                }
            });
            match poll {
                // The driver does not see what happens on a task that the handler has spawned.
                Poll::Pending => handle.turn_changed.notify_waiters(),
                Poll::Ready(Ok(_)) => self.is_done.store(true, Ordering::Relaxed),
                Poll::Ready(Err(_)) => {}
            }
            poll
        })
        .await
    }
}

impl fmt::Debug for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Action").field(&self.path).finish()
    }
}

impl Drop for Action {
    fn drop(&mut self) {
        if *self.is_done.get_mut() {
            return;
        }
        let handle = &self.run.handle;
        let waker = handle.change(|inner| {
            inner
                .state
                .in_turn(self.run.turn, |turn, log| turn.drop_action(log, self.id))?;
            inner.wakers.remove(&self.id)
        });
        drop(waker);
        handle.commit_soon();
        handle.turn_changed.notify_waiters();
    }
}
