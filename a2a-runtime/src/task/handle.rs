//! A task's log while this process writes or follows it.
//!
//! Everyone in the process shares one [`TaskHandle`] per task. Entries are added under its lock and
//! committed in the background; readers see only the committed ones. A journal whose commit
//! failed is dead, and the next user opens a new one from the store.

use std::collections::HashMap;
use std::pin::pin;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};
use std::task::{Context, Waker};

use tokio::runtime::Handle;
use tokio::sync::Notify;

use super::weak_map::WeakMap;
use crate::log::entry::{LogEntry, Record, Scope, TaskInfo, state_of};
use crate::protocol::task::TaskState;
use crate::protocol::timestamp::Timestamp;
use crate::report::report;
use crate::store::{Append, Store, StoreError, TaskId, Webhook};
use crate::sync::lock;

/// Chunks that wait for the same commit are joined, up to this size.
const JOINED_BYTES: usize = 64 << 10;

/// The open tasks of one agent.
pub(crate) struct OpenTasks {
    pub(crate) store: Arc<dyn Store>,
    pub(crate) runtime: Handle,
    /// Whether other processes write to the store.
    pub(crate) shared: bool,
    /// Set by a failed commit, until the next one succeeds.
    pub(crate) failing: AtomicBool,
    /// Set by a failed commit, until the tasks that it left working are looked for.
    pub(crate) needs_repair: AtomicBool,
    /// The first entries of tasks whose handler ran although nothing of them was committed.
    pub(crate) unsaved: Mutex<HashMap<TaskId, Append>>,
    /// Wakes the sender of webhooks.
    pub(crate) pushed: Notify,
    closed: AtomicBool,
    reported: AtomicI64,
    open: WeakMap<TaskHandle>,
}

impl OpenTasks {
    pub(crate) fn new(store: Arc<dyn Store>) -> Arc<Self> {
        Arc::new(Self {
            shared: store.replicas().is_some(),
            store,
            runtime: Handle::current(),
            failing: AtomicBool::new(false),
            needs_repair: AtomicBool::new(false),
            unsaved: Mutex::default(),
            pushed: Notify::new(),
            closed: AtomicBool::new(false),
            reported: AtomicI64::new(0),
            open: WeakMap::new(),
        })
    }

    pub(crate) fn create(
        self: &Arc<Self>,
        info: Arc<TaskInfo>,
        entries: Vec<Arc<LogEntry>>,
    ) -> Arc<TaskHandle> {
        let (length, state) = (entries.len(), state_of(&entries));
        // The task may have moved on between the read and now.
        let stale = length > 0 && !state.is_finished();
        let log = Log {
            entries,
            committed: length,
            submitted: length,
            state,
            stale,
            ..Log::default()
        };
        let (id, tasks) = (info.id, self.clone());
        let journal = TaskHandle {
            info,
            tasks,
            log: Mutex::new(log),
            progress: Notify::new(),
            turn_over: Notify::new(),
        };
        let journal = self.open.insert(id, &Arc::new(journal));
        if self.is_closed() {
            journal.fail(StoreError::Closed);
        }
        journal
    }

    pub(crate) async fn open(
        self: &Arc<Self>,
        scope: &Scope,
        id: TaskId,
    ) -> Result<Option<Arc<TaskHandle>>, StoreError> {
        let journal = match self.open.get(id) {
            Some(journal) if journal.info.scope == *scope => journal,
            Some(_) => return Ok(None),
            None => match self.store.read(scope, id, 0).await? {
                Some(log) => self.create(log.info, log.entries),
                None => return Ok(None),
            },
        };
        // A waiting task may have been evicted or have expired.
        let may_differ = |log: &Log| self.shared || log.stale || log.state.is_waiting();
        let is_current = !may_differ(&journal.log());
        let exists = is_current || journal.catch_up().await?;
        Ok(exists.then_some(journal))
    }

    pub(crate) fn get(&self, id: TaskId) -> Option<Arc<TaskHandle>> {
        self.open.get(id)
    }

    pub(crate) fn all(&self) -> Vec<Arc<TaskHandle>> {
        self.open.all()
    }

    /// At most once a second, because an outage fails every request alike.
    pub(crate) fn report_fault(&self, agent: &str, what: &str, cause: &str) {
        let second = Timestamp::now().0 / 1_000_000;
        if self.reported.swap(second, Ordering::Relaxed) != second {
            report(agent, None, what, cause);
        }
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.closed.load(Ordering::SeqCst)
    }

    /// Ends every wait and every stream.
    pub(crate) fn close(&self) {
        self.closed.store(true, Ordering::SeqCst);
        self.all()
            .iter()
            .for_each(|journal| journal.fail(StoreError::Closed));
    }
}

#[derive(Default)]
pub(crate) struct Log {
    pub(crate) entries: Vec<Arc<LogEntry>>,
    pub(crate) committed: usize,
    /// The state after all entries, committed or not.
    pub(crate) state: TaskState,
    /// The entry that began the turn which this process is running.
    pub(crate) turn: Option<usize>,
    pub(crate) fault: Option<StoreError>,
    pub(crate) uncommitted_bytes: usize,
    /// Whether a handler started before the first commit.
    pub(crate) ran_ahead: bool,
    /// Came with a message that is not yet submitted, and is committed with it.
    pub(crate) webhook: Option<Arc<Webhook>>,
    submitted: usize,
    committing: bool,
    stale: bool,
}

impl Log {
    pub(crate) fn shown(&self) -> &[Arc<LogEntry>] {
        &self.entries[..self.committed]
    }

    /// Returns the entry's number.
    pub(crate) fn push(&mut self, record: Record) -> usize {
        if let Record::Chunk {
            text: more,
            append: true,
            ..
        } = &record
            && self.join(more)
        {
            return self.entries.len() - 1;
        }
        let entry = LogEntry::now(record);
        self.state = entry.record.state().unwrap_or(self.state);
        if self.state.is_settled() {
            self.turn = None;
        }
        self.entries.push(entry);
        self.entries.len() - 1
    }

    fn join(&mut self, more: &str) -> bool {
        let last = self.entries[self.submitted..]
            .last_mut()
            .and_then(Arc::get_mut);
        match last.map(|entry| &mut entry.record) {
            Some(Record::Chunk { text, .. }) if text.len() + more.len() <= JOINED_BYTES => {
                text.push_str(more)
            }
            _ => return false,
        }
        true
    }
}

pub(crate) struct TaskHandle {
    pub(crate) info: Arc<TaskInfo>,
    pub(crate) tasks: Arc<OpenTasks>,
    log: Mutex<Log>,
    progress: Notify,
    turn_over: Notify,
}

impl TaskHandle {
    pub(crate) fn log(&self) -> MutexGuard<'_, Log> {
        lock(&self.log)
    }

    /// Changes the log, and stops the handler if that ends its turn.
    pub(crate) fn change<T>(&self, change: impl FnOnce(&mut Log) -> T) -> T {
        let mut log = self.log();
        let turn = log.turn;
        let outcome = change(&mut log);
        let ended = turn.is_some() && log.turn != turn;
        drop(log);
        if ended {
            self.turn_over.notify_waiters();
        }
        outcome
    }

    /// Starts to commit what has been pushed. A store that needs no waiting is done on return.
    pub(crate) fn commit(self: &Arc<Self>) {
        if self.begin_commit() {
            let mut work = Box::pin(self.clone().commit_all());
            if work
                .as_mut()
                .poll(&mut Context::from_waker(Waker::noop()))
                .is_pending()
            {
                self.tasks.runtime.spawn(work);
            }
        }
    }

    /// As `commit`, but once the writer pauses, so that a burst of chunks is joined.
    pub(crate) fn commit_soon(self: &Arc<Self>) {
        if self.begin_commit() {
            self.tasks.runtime.spawn(self.clone().commit_all());
        }
    }

    fn begin_commit(&self) -> bool {
        let mut log = self.log();
        log.submitted < log.entries.len() && !std::mem::replace(&mut log.committing, true)
    }

    fn next_batch(&self) -> Option<(Append, usize)> {
        let mut log = self.log();
        let first = log.submitted;
        log.committing = first < log.entries.len() && log.fault.is_none();
        if !log.committing {
            return None;
        }
        log.submitted = log.entries.len();
        let append = Append {
            task: self.info.clone(),
            first: Some(first as u64),
            entries: log.entries[first..].to_vec(),
            webhook: log.webhook.take(),
        };
        Some((append, log.uncommitted_bytes))
    }

    async fn commit_all(self: Arc<Self>) {
        let tasks = &self.tasks;
        while let Some((append, bytes)) = self.next_batch() {
            let pushed = (append.first != Some(0) || append.webhook.is_some())
                && append.entries.iter().any(|entry| entry.record.is_pushed());
            if let Err(error) = tasks.store.append(append).await {
                return self.commit_failed(error);
            }
            let mut log = self.log();
            log.committed = log.submitted;
            log.uncommitted_bytes -= bytes;
            drop(log);
            self.progress.notify_waiters();
            if pushed {
                tasks.pushed.notify_one();
            }
            if tasks.failing.load(Ordering::Relaxed) {
                tasks.failing.store(false, Ordering::Relaxed);
            }
        }
    }

    fn commit_failed(&self, error: StoreError) {
        let tasks = &self.tasks;
        if matches!(error, StoreError::Failed(_) | StoreError::Full) {
            tasks.failing.store(true, Ordering::Relaxed);
            tasks.report_fault(
                &self.info.scope.agent,
                "a commit failed",
                &error.to_string(),
            );
            let log = self.log();
            if log.committed == 0 && log.ran_ahead && error != StoreError::Full {
                let first = Append::new(self.info.clone(), Some(0), log.entries[..1].to_vec());
                lock(&tasks.unsaved).insert(self.info.id, first);
            }
        }
        let repair = !matches!(error, StoreError::Conflict | StoreError::Duplicate(_));
        self.fail(error);
        tasks.needs_repair.fetch_or(repair, Ordering::SeqCst);
    }

    pub(crate) fn fail(&self, error: StoreError) {
        self.tasks.open.remove(self.info.id, self);
        self.change(|log| {
            log.fault.get_or_insert(error);
            log.turn = None;
        });
        self.progress.notify_waiters();
    }

    /// Takes in what others have appended. False if the task has been deleted.
    pub(crate) async fn catch_up(&self) -> Result<bool, StoreError> {
        let from = {
            let log = self.log();
            if log.committed < log.entries.len() || log.committed == 0 || log.state.is_finished() {
                // Our own commit will find out whether anyone else wrote.
                return Ok(true);
            }
            log.committed
        };
        let stored = self
            .tasks
            .store
            .read(&self.info.scope, self.info.id, from as u64)
            .await?;
        let Some(stored) = stored.map(|log| log.entries) else {
            self.fail(StoreError::Conflict);
            return Ok(false);
        };
        let grew = self.change(|log| {
            log.stale = false;
            let news = stored
                .get(log.committed - from..)
                .filter(|news| !news.is_empty())?;
            (log.committed == log.entries.len()).then(|| {
                log.entries.extend_from_slice(news);
                (log.committed, log.submitted) = (log.entries.len(), log.entries.len());
                log.state = state_of(&log.entries);
                log.turn = None;
            })
        });
        if grew.is_some() {
            self.progress.notify_waiters();
        }
        Ok(true)
    }

    /// Waits until `look` finds something, or nothing more can be committed.
    pub(crate) async fn until<T>(
        &self,
        mut look: impl FnMut(&Log) -> Option<T>,
    ) -> Result<T, StoreError> {
        loop {
            let progress = pin!(self.progress.notified());
            {
                let log = self.log();
                if let Some(outcome) = look(&log).map(Ok).or_else(|| log.fault.clone().map(Err)) {
                    return outcome;
                }
            }
            progress.await;
        }
    }

    /// Commits up to this entry, and waits for it.
    pub(crate) async fn committed(self: &Arc<Self>, entry: usize) -> Result<(), StoreError> {
        self.commit();
        self.until(|log| (log.committed > entry).then_some(()))
            .await
    }

    pub(crate) async fn turn_over(&self, turn: usize) {
        loop {
            let over = pin!(self.turn_over.notified());
            if self.log().turn != Some(turn) {
                return;
            }
            over.await;
        }
    }
}

impl Drop for TaskHandle {
    fn drop(&mut self) {
        self.tasks.open.remove(self.info.id, self);
    }
}
