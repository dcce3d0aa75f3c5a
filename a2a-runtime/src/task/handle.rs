//! A task's state under its lock, the loop that commits it, and the engine's verbs.
//!
//! Everyone in the process shares one handle for each task. Entries are pushed under the lock and
//! committed in the background, and readers see only the committed ones. A handle whose commit has
//! failed is broken, and the next user opens a new one from the store.

use std::collections::HashMap;
use std::pin::pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Waker};

use tokio::sync::Notify;

use super::open_tasks::OpenTasks;
use super::replay::ActionId;
use super::run::Run;
use super::state::{News, State, TurnOptions, released};
use crate::log::entry::{LogEntry, TaskInfo};
use crate::log::path::Path;
use crate::log::record::{Received, Record, Release, Status};
use crate::protocol::task::TaskState;
use crate::quota::{FREE_BYTES, NoRoom, Share};
use crate::store::{Append, StoreError, Webhook};
use crate::sync::lock;

pub(crate) struct TaskHandle {
    pub(crate) info: Arc<TaskInfo>,
    pub(crate) tasks: Arc<OpenTasks>,
    inner: Mutex<Inner>,
    /// Rung for readers, when entries are committed or the handle breaks.
    progress: Notify,
    /// Rung for the running turn's driver, when it may have something to do.
    pub(super) turn_changed: Notify,
}

pub(super) struct Inner {
    pub(super) state: State,
    /// The actions that wait for their results.
    pub(super) wakers: HashMap<ActionId, Waker, foldhash::fast::FixedState>,
    /// Came with a message that is not yet submitted, and is committed with it.
    webhook: Option<Arc<Webhook>>,
    /// Its share of `open_task_bytes`, once it is large and a caller has asked for it.
    memory: Option<Share>,
    is_committing: bool,
    /// It has joined the next round of commits.
    is_in_round: bool,
    /// Something that is not yet submitted must not wait for that round.
    is_urgent: bool,
    /// The task may have moved on between the read of its entries and the opening of this handle.
    may_be_stale: bool,
    /// A handler started before the first commit.
    ran_ahead: bool,
    /// A reader waits for the next commit, whatever is in it.
    awaits_any_entry: bool,
}

/// The commits that a reader has to be woken for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Interest {
    AnyEntry,
    /// Those that begin or end a turn. Waking a blocking send for each step shows in the benchmark.
    Turns,
}

/// A task's log at one moment, committed or not. Verbs that take its length do nothing if the log
/// has grown since.
pub(crate) struct Snapshot {
    pub(crate) entries: Vec<Arc<LogEntry>>,
    pub(crate) state: TaskState,
    /// Whether a turn of this process has the task.
    pub(crate) is_held: bool,
    pub(crate) is_committed: bool,
}

/// A caller's message, with the webhook that came with it.
pub(crate) struct Incoming {
    pub(crate) received: Box<Received>,
    pub(crate) webhook: Option<Arc<Webhook>>,
}

impl TaskHandle {
    pub(super) fn new(
        tasks: Arc<OpenTasks>,
        info: Arc<TaskInfo>,
        stored: Vec<Arc<LogEntry>>,
    ) -> Self {
        let is_new = stored.is_empty();
        let state = State::new(stored);
        let inner = Inner {
            may_be_stale: !is_new && !state.log().state().is_finished(),
            state,
            wakers: HashMap::default(),
            webhook: None,
            memory: None,
            is_committing: false,
            is_in_round: false,
            is_urgent: false,
            ran_ahead: false,
            awaits_any_entry: false,
        };
        Self {
            info,
            tasks,
            inner: Mutex::new(inner),
            progress: Notify::new(),
            turn_changed: Notify::new(),
        }
    }

    pub(super) fn look<T>(&self, look: impl FnOnce(&State) -> T) -> T {
        look(&lock(&self.inner).state)
    }

    /// Changes the state, and stops the handler if that ends its turn.
    pub(super) fn change<T>(&self, change: impl FnOnce(&mut Inner) -> T) -> T {
        self.change_untimed(|inner| {
            inner.state.set_time(self.tasks.now());
            change(inner)
        })
    }

    /// For a change that adds no entry and needs no time. Reading the clock for each one shows in
    /// the benchmark of steps.
    pub(super) fn change_untimed<T>(&self, change: impl FnOnce(&mut Inner) -> T) -> T {
        let mut inner = lock(&self.inner);
        let turn = inner.state.running_id();
        let outcome = change(&mut inner);
        if turn.is_some() && inner.state.running_id() != turn {
            let wakers = std::mem::take(&mut inner.wakers);
            drop(inner);
            self.turn_changed.notify_waiters();
            wakers.into_values().for_each(Waker::wake);
        }
        outcome
    }

    /// Carries out a decision that was made on `length` entries, unless the task has moved on.
    fn change_at<T>(
        self: &Arc<Self>,
        length: usize,
        change: impl FnOnce(&mut Inner) -> T,
    ) -> Option<T> {
        let outcome = self.change(|inner| inner.state.is_free_at(length).then(|| change(inner)));
        self.commit();
        outcome
    }

    /// Counts the log, with `more` bytes that are about to join it, against its caller for as long
    /// as this handle lives.
    pub(crate) fn reserve_memory(&self, more: usize) -> Result<(), NoRoom> {
        let mut inner = lock(&self.inner);
        let bytes = inner.state.log().bytes() + more;
        if bytes <= FREE_BYTES {
            return Ok(());
        }
        let new_share = || self.tasks.memory.share(self.info.scope.owner.as_deref());
        inner.memory.get_or_insert_with(new_share).grow_to(bytes)
    }

    // Reading.

    pub(crate) fn snapshot(&self) -> Snapshot {
        self.look(|state| Snapshot {
            entries: state.log().entries().to_vec(),
            state: state.log().state(),
            is_held: state.is_held(),
            is_committed: state.log().is_committed(),
        })
    }

    /// Looks at all entries, committed or not. `read` runs under the lock, so it has to be quick.
    pub(crate) fn read<T>(&self, read: impl FnOnce(&[Arc<LogEntry>]) -> T) -> T {
        self.look(|state| read(state.log().entries()))
    }

    pub(crate) fn committed_entries(&self) -> Vec<Arc<LogEntry>> {
        self.look(|state| state.log().committed().to_vec())
    }

    pub(crate) fn state(&self) -> TaskState {
        self.look(|state| state.log().state())
    }

    pub(crate) fn is_held(&self) -> bool {
        self.look(State::is_held)
    }

    /// Waits until `find` finds something in the committed entries, or no more can be committed.
    pub(crate) async fn until<T>(
        &self,
        interest: Interest,
        mut find: impl FnMut(&[Arc<LogEntry>]) -> Option<T>,
    ) -> Result<T, StoreError> {
        loop {
            let progress = pin!(self.progress.notified());
            {
                let mut inner = lock(&self.inner);
                if let Some(found) = find(inner.state.log().committed()) {
                    return Ok(found);
                }
                if let Some(fault) = inner.state.fault() {
                    return Err(fault.clone());
                }
                inner.awaits_any_entry |= interest == Interest::AnyEntry;
            }
            progress.await;
        }
    }

    /// Commits up to the entry with this number, and waits for that.
    pub(crate) async fn committed(self: &Arc<Self>, number: usize) -> Result<(), StoreError> {
        self.commit();
        let is_committed = |entries: &[_]| (entries.len() > number).then_some(());
        self.until(Interest::AnyEntry, is_committed).await
    }

    /// Commits all that has been pushed so far, and waits for that.
    pub(crate) async fn flush(self: &Arc<Self>) -> Result<(), StoreError> {
        self.committed(self.read(<[_]>::len).saturating_sub(1))
            .await
    }

    // Writing.

    /// Begins the first turn. The message is not committed until the turn asks for that, so that
    /// with `runs_ahead` a quick handler's whole task is one commit.
    pub(crate) fn start(
        self: &Arc<Self>,
        message: Incoming,
        options: TurnOptions,
        runs_ahead: bool,
    ) -> Run {
        let turn = self.change(|inner| {
            inner.ran_ahead = runs_ahead;
            inner.webhook = message.webhook;
            inner
                .state
                .begin(Record::Message(message.received), options)
        });
        Run::new(self.clone(), turn)
    }

    /// Appends an answer and begins its turn. Without `options` it is left for another replica to
    /// run. Gives the answer back if the task has moved on.
    pub(crate) fn answer(
        self: &Arc<Self>,
        length: usize,
        answer: Incoming,
        options: Option<TurnOptions>,
    ) -> Result<Option<Run>, Incoming> {
        let turn = self.change(|inner| {
            if !inner.state.is_free_at(length) {
                return Err(answer);
            }
            inner.webhook = answer.webhook;
            let Some(options) = options else {
                inner.state.defer(answer.received);
                return Ok(None);
            };
            Ok(Some(
                inner.state.begin(Record::Message(answer.received), options),
            ))
        })?;
        self.commit();
        Ok(turn.map(|turn| Run::new(self.clone(), turn)))
    }

    /// Reads the store's clock, and with `reads_inbox` the task's inbox.
    pub(crate) async fn news(&self, reads_inbox: bool) -> Result<News, StoreError> {
        let now = self.tasks.now();
        let mut inbox = Vec::new();
        if reads_inbox {
            inbox = self.tasks.inbox(&self.info).await?;
        }
        Ok(News { now, inbox })
    }

    /// Records the timers and signals that came before an answer.
    pub(crate) fn catch_up_waits(self: &Arc<Self>, length: usize, news: News) {
        self.change_at(length, |inner| inner.state.catch_up_waits(news));
    }

    /// Takes up a task that nobody runs, if it has anything to do.
    pub(crate) fn resume(
        self: &Arc<Self>,
        length: usize,
        news: News,
        options: TurnOptions,
    ) -> Option<Run> {
        let turn = self.change_at(length, |inner| inner.state.resume(news, options))??;
        Some(Run::new(self.clone(), turn))
    }

    /// Ends a task that nobody runs.
    pub(crate) fn end(self: &Arc<Self>, length: usize, status: Status) {
        self.change_at(length, |inner| {
            inner.state.interrupt(Record::Status(status))
        });
    }

    /// Leaves a task whose process has died to another replica.
    pub(crate) fn pass_on(self: &Arc<Self>, length: usize) {
        self.change_at(length, |inner| {
            inner.state.interrupt(released(Release::Crashed))
        });
    }

    /// Refuses a deferred answer with this repetition of its question.
    pub(crate) fn ask_again(self: &Arc<Self>, length: usize, question: &LogEntry, status: Status) {
        self.change_at(length, |inner| inner.state.ask_again(question, status));
    }

    /// Stops the handler for a shutdown. A task that cannot be resumed fails with `shown`.
    pub(crate) fn stop(self: &Arc<Self>, shown: &str) {
        self.change(|inner| inner.state.stop(shown));
        self.commit();
    }

    /// Tells a running turn that a signal has come, or that the clock has jumped.
    pub(crate) fn nudge(&self) {
        self.change(|inner| {
            if let Some(id) = inner.state.running_id() {
                inner.state.in_turn(id, |turn, _| turn.mark_inbox_unread());
            }
        });
        self.turn_changed.notify_waiters();
    }

    /// When the next wait of the running turn expires.
    #[cfg(feature = "testing")]
    pub(crate) fn next_deadline(&self) -> Option<crate::protocol::timestamp::Timestamp> {
        self.look(|state| state.running()?.open_waits()?.next_deadline())
    }

    /// Ends the task as canceled. Returns its log, or `None` if it had ended already.
    pub(crate) async fn cancel(self: &Arc<Self>) -> Result<Option<Vec<Arc<LogEntry>>>, StoreError> {
        let (last, is_ours) = self.change(|inner| inner.state.cancel());
        match self.committed(last).await {
            Ok(()) => return Ok(is_ours.then(|| self.committed_entries())),
            Err(StoreError::Conflict) => {}
            Err(error) => return Err(error),
        }
        // Another replica is writing, and may do so faster than we can catch up. So this append
        // names no number, and conflicts only with the task's end or with a write in its group.
        let tasks = &self.tasks;
        loop {
            let canceled = Record::Status(Status::new(TaskState::Canceled, Vec::new()));
            let entry = Arc::new(LogEntry::new(tasks.now(), Path::default(), canceled));
            let outcome = tasks
                .append(Append::new(self.info.clone(), None, vec![entry]))
                .await;
            let reopened = tasks.open(&self.info.scope, self.info.id).await?;
            let handle = reopened.ok_or(StoreError::Conflict)?;
            match outcome {
                Ok(()) => {
                    super::ending_watcher::tell(&handle);
                    let stored = tasks.store.read(&self.info.scope, self.info.id, 0).await?;
                    return Ok(Some(stored.ok_or(StoreError::Conflict)?.entries));
                }
                Err(StoreError::Conflict) if handle.state().is_finished() => return Ok(None),
                Err(StoreError::Conflict) => {}
                Err(error) => return Err(error),
            }
        }
    }

    // Committing.

    /// Starts to commit what has been pushed. A store that needs no waiting is done on return,
    /// which spares a send to the memory store a task of its own.
    pub(super) fn commit(self: &Arc<Self>) {
        if self.begin_commit() {
            // A handler may call from a runtime of its own, which can end before the store answers.
            let _ours = self.tasks.runtime.enter();
            let mut work = Box::pin(self.clone().commit_all());
            let mut context = Context::from_waker(Waker::noop());
            if work.as_mut().poll(&mut context).is_pending() {
                self.tasks.runtime.spawn(work);
            }
        }
    }

    /// As `commit`, but once the writer pauses, so that a burst of chunks is joined.
    pub(super) fn commit_soon(self: &Arc<Self>) {
        if self.begin_commit() {
            self.tasks.runtime.spawn(self.clone().commit_all());
        }
    }

    /// As `commit`, but in the next of the [rounds](super::rounds), unless another commit is first.
    pub(super) fn commit_in_round(self: &Arc<Self>) {
        let was_in_round = std::mem::replace(&mut lock(&self.inner).is_in_round, true);
        if !was_in_round {
            self.tasks.rounds.join(self, &self.tasks.runtime);
        }
    }

    /// The round that it has joined has come. Returns the commit loop, if the round has to run it.
    pub(super) fn commit_round(self: Arc<Self>) -> Option<impl Future<Output = ()>> {
        lock(&self.inner).is_in_round = false;
        self.begin_commit().then(|| self.commit_all())
    }

    /// Whether it falls to the caller to run the commit loop.
    fn begin_commit(&self) -> bool {
        let mut inner = lock(&self.inner);
        inner.is_urgent = inner.state.log().has_unsubmitted();
        if inner.is_committing || !inner.is_urgent {
            return false;
        }
        inner.is_committing = true;
        true
    }

    fn next_append(&self) -> Option<Append> {
        let mut inner = lock(&self.inner);
        let is_urgent = std::mem::take(&mut inner.is_urgent);
        let is_due = is_urgent || !inner.is_in_round;
        let Some(batch) = is_due.then(|| inner.state.next_batch()).flatten() else {
            inner.is_committing = false;
            return None;
        };
        let first = Some(batch.start as u64);
        let entries = inner.state.log().entries()[batch].to_vec();
        let mut append = Append::new(self.info.clone(), first, entries);
        append.webhook = inner.webhook.take();
        Some(append)
    }

    async fn commit_all(self: Arc<Self>) {
        while let Some(append) = self.next_append() {
            let begins_or_ends_turn = append.entries.iter().any(|it| it.activity().is_some());
            if let Err(error) = self.tasks.append(append).await {
                return self.commit_failed(error);
            }
            let mut inner = lock(&self.inner);
            inner.state.commit_batch();
            let is_awaited = std::mem::take(&mut inner.awaits_any_entry) || begins_or_ends_turn;
            let turn = inner.state.running();
            let has_result = turn.is_some_and(|turn| turn.waits_for_commit());
            let has_ended =
                inner.state.log().state().is_finished() && inner.state.log().is_committed();
            drop(inner);
            if is_awaited {
                self.progress.notify_waiters();
            }
            if has_ended {
                super::ending_watcher::tell(&self);
            }
            if has_result {
                self.turn_changed.notify_waiters();
            }
        }
    }

    fn commit_failed(&self, error: StoreError) {
        if matches!(error, StoreError::Failed(_) | StoreError::Full) {
            let agent = &self.info.scope.agent;
            self.tasks
                .report_fault(agent, "a commit failed", &error.to_string());
        }
        let inner = lock(&self.inner);
        let log = inner.state.log();
        let is_unsaved = inner.ran_ahead && log.committed().is_empty();
        let message = log.entries().first().cloned();
        drop(inner);
        if let (true, Some(message), StoreError::Failed(_)) = (is_unsaved, message, &error) {
            self.tasks.keep_unsaved(self.info.clone(), message);
        }
        self.fail(error);
    }

    /// Breaks the handle, which ends its turn and every wait on it.
    pub(super) fn fail(&self, error: StoreError) {
        let leaves_task_working = !matches!(error, StoreError::Conflict | StoreError::Duplicate(_));
        self.tasks.forget(self);
        self.change(|inner| inner.state.fail(error));
        self.progress.notify_waiters();
        if leaves_task_working {
            self.tasks.request_repair();
        }
    }

    /// Whether the store may know more of the task, even with no other process writing. A waiting
    /// task can be evicted or expire.
    pub(super) fn may_be_behind(&self) -> bool {
        let inner = lock(&self.inner);
        inner.may_be_stale || inner.state.log().state().is_waiting()
    }

    /// Takes in what others have appended. False if the task has been deleted.
    pub(crate) async fn catch_up(&self) -> Result<bool, StoreError> {
        // If we have entries on their way, their commit finds out whether anyone else wrote.
        let from = self.look(|state| {
            let log = state.log();
            let can_grow = log.is_committed() && !log.state().is_finished();
            if can_grow { log.entries().len() } else { 0 }
        });
        if from == 0 {
            return Ok(true);
        }
        let store = &self.tasks.store;
        let Some(stored) = store
            .read(&self.info.scope, self.info.id, from as u64)
            .await?
        else {
            self.fail(StoreError::Conflict);
            return Ok(false);
        };
        let has_grown = self.change(|inner| {
            inner.may_be_stale = false;
            inner.state.adopt(from, &stored.entries)
        });
        if has_grown {
            self.progress.notify_waiters();
        }
        Ok(true)
    }
}

impl Drop for TaskHandle {
    fn drop(&mut self) {
        self.tasks.forget(self);
    }
}
