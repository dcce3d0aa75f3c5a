//! The open tasks of one agent, and the one way from them to the store.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering};
use std::sync::{Arc, Mutex};

use futures_util::{StreamExt, stream};
use tokio::runtime::Handle;
use tokio::sync::Notify;

use super::commits::Commits;
use super::handle::TaskHandle;
use super::rounds::Rounds;
use super::weak_map::WeakMap;
use crate::log::entry::{LogEntry, Scope, TaskInfo};
use crate::log::path::Path;
use crate::log::record::{Received, Record, SignalRecord, Status};
use crate::protocol::json;
use crate::protocol::message::Message;
use crate::protocol::timestamp::Timestamp;
use crate::quota::Quota;
use crate::report::report;
use crate::store::{Append, Signal, Store, StoreError, StoredSignal, TaskId};
use crate::sync::lock;

/// Enough writes at once for their commits to form groups.
pub(crate) const AT_ONCE: usize = 256;
/// A message above this weight may be the very thing that the store has no room for.
const SMALL_MESSAGE: usize = 4096;

/// A task with its first message.
type UnsavedTask = (Arc<TaskInfo>, Arc<LogEntry>);

pub(crate) struct OpenTasks {
    pub(crate) store: Arc<dyn Store>,
    pub(crate) runtime: Handle,
    /// Whether other processes write to the store.
    pub(crate) is_shared: bool,
    /// Rung when a task's status has changed or an artifact is complete.
    pub(crate) published: Notify,
    /// Rung when a task may have become due sooner than was known.
    pub(crate) scheduled: Notify,
    pub(crate) commits: Commits,
    pub(super) rounds: Rounds,
    /// The bytes of the large logs that are held for callers.
    pub(super) memory: Quota,
    open: WeakMap<TaskHandle>,
    /// Set by a failed commit, until a write succeeds.
    is_failing: AtomicBool,
    /// Set when a handle breaks, until the tasks that were left working are looked for.
    needs_repair: AtomicBool,
    /// The first messages of tasks whose handler ran although nothing of them was committed.
    unsaved: Mutex<HashMap<TaskId, UnsavedTask>>,
    is_closed: AtomicBool,
    last_report_second: AtomicI64,
}

impl OpenTasks {
    pub(crate) fn new(store: Arc<dyn Store>, memory: Quota) -> Arc<Self> {
        Arc::new(Self {
            is_shared: store.replicas().is_some(),
            store,
            runtime: Handle::current(),
            published: Notify::new(),
            scheduled: Notify::new(),
            commits: Commits::default(),
            rounds: Rounds::default(),
            memory,
            open: WeakMap::new(),
            is_failing: AtomicBool::new(false),
            needs_repair: AtomicBool::new(false),
            unsaved: Mutex::default(),
            is_closed: AtomicBool::new(false),
            last_report_second: AtomicI64::new(0),
        })
    }

    /// The store's clock.
    pub(crate) fn now(&self) -> Timestamp {
        self.store.now()
    }

    /// A handle for a new task, or for one with these stored entries.
    pub(crate) fn create(
        self: &Arc<Self>,
        info: Arc<TaskInfo>,
        stored: Vec<Arc<LogEntry>>,
    ) -> Arc<TaskHandle> {
        let id = info.id;
        let handle = Arc::new(TaskHandle::new(self.clone(), info, stored));
        let handle = self.open.insert(id, &handle);
        if self.is_closed() {
            handle.fail(StoreError::Closed);
        }
        handle
    }

    /// The handle of a task, brought up to date. `None` if this scope has no such task.
    pub(crate) async fn open(
        self: &Arc<Self>,
        scope: &Scope,
        id: TaskId,
    ) -> Result<Option<Arc<TaskHandle>>, StoreError> {
        let handle = match self.open.get(id) {
            Some(handle) if handle.info.scope == *scope => handle,
            Some(_) => return Ok(None),
            None => match self.store.read(scope, id, 0).await? {
                Some(log) => self.create(log.info, log.entries),
                None => return Ok(None),
            },
        };
        if (self.is_shared || handle.may_be_behind()) && !handle.catch_up().await? {
            return Ok(None);
        }
        Ok(Some(handle))
    }

    /// What is fixed about a stored task. It reads no entry.
    pub(crate) async fn stored_info(
        &self,
        scope: &Scope,
        id: TaskId,
    ) -> Result<Option<Arc<TaskInfo>>, StoreError> {
        const PAST_EVERY_LOG: u64 = u32::MAX as u64;

        let log = self.store.read(scope, id, PAST_EVERY_LOG).await?;
        Ok(log.map(|log| log.info))
    }

    pub(crate) fn get(&self, id: TaskId) -> Option<Arc<TaskHandle>> {
        self.open.get(id)
    }

    pub(crate) fn all(&self) -> Vec<Arc<TaskHandle>> {
        self.open.all()
    }

    pub(super) fn forget(&self, handle: &TaskHandle) {
        self.open.remove(handle.info.id, handle);
    }

    /// Every write to a log goes through here.
    pub(super) async fn append(&self, append: Append) -> Result<(), StoreError> {
        // Nobody can have asked to be told of a task before it exists.
        let has_audience = append.first != Some(0) || append.webhook.is_some();
        let is_published = has_audience && append.entries.iter().any(|it| it.record.is_pushed());
        let is_scheduled = append.entries.last().is_some_and(|last| {
            matches!(
                last.record,
                Record::Suspended { .. } | Record::Released { .. }
            )
        });

        let _pending = self.commits.begin();
        if let Err(error) = self.store.append(append).await {
            if matches!(error, StoreError::Failed(_) | StoreError::Full) {
                self.is_failing.store(true, Ordering::Relaxed);
            }
            return Err(error);
        }
        if is_published {
            self.published.notify_one();
        }
        if is_scheduled {
            self.scheduled.notify_one();
        }
        // Every send passes here, and a needless store would make the cores fight for the flag.
        if self.is_failing() {
            self.is_failing.store(false, Ordering::Relaxed);
        }
        Ok(())
    }

    pub(super) async fn inbox(&self, task: &TaskInfo) -> Result<Vec<SignalRecord>, StoreError> {
        let stored = self.store.wakeups().signals(&task.scope, task.id).await?;
        stored.into_iter().map(signal_record).collect()
    }

    /// Fails a task whose log cannot be read or added to in the usual way. With `length`, only if
    /// the log is still that long.
    pub(crate) async fn fail_unread(
        &self,
        scope: &Scope,
        id: TaskId,
        length: Option<u64>,
        shown: &str,
    ) -> Result<(), StoreError> {
        self.end_unread(scope, id, length, Status::failed(shown))
            .await
    }

    /// As [`fail_unread`](Self::fail_unread), with any last status.
    pub(crate) async fn end_unread(
        &self,
        scope: &Scope,
        id: TaskId,
        length: Option<u64>,
        status: Status,
    ) -> Result<(), StoreError> {
        let Some(info) = self.stored_info(scope, id).await? else {
            return Ok(());
        };
        let append = Append::new(info, length, vec![self.entry_of(status)]);
        match self.append(append).await {
            Err(StoreError::Conflict) => Ok(()),
            outcome => outcome,
        }
    }

    fn entry_of(&self, status: Status) -> Arc<LogEntry> {
        let record = Record::Status(status);
        Arc::new(LogEntry::new(self.now(), Path::default(), record))
    }

    pub(super) fn keep_unsaved(&self, task: Arc<TaskInfo>, message: Arc<LogEntry>) {
        lock(&self.unsaved).insert(task.id, (task, message));
    }

    /// Whether the task ran, and is not in the store yet.
    pub(crate) fn is_unsaved(&self, id: TaskId) -> bool {
        lock(&self.unsaved).contains_key(&id)
    }

    /// Stores as failed the tasks that ran although their first commit failed, so that a resend
    /// does not run them again.
    pub(crate) async fn save_unsaved(&self, shown: &str) -> Result<(), StoreError> {
        let unsaved: Vec<_> = lock(&self.unsaved).values().cloned().collect();
        let save = async |(task, message): UnsavedTask| {
            let entries = vec![message.clone(), self.entry_of(Status::failed(shown))];
            match self
                .append(Append::new(task.clone(), Some(0), entries))
                .await
            {
                Err(error @ StoreError::Failed(_)) => {
                    self.keep_unsaved(task, without_large_content(message));
                    Err(error)
                }
                _ => {
                    lock(&self.unsaved).remove(&task.id);
                    Ok(())
                }
            }
        };
        let saves = stream::iter(unsaved).map(save).buffer_unordered(AT_ONCE);
        // One that fails must not stop the others.
        saves.collect::<Vec<_>>().await.into_iter().collect()
    }

    /// Whether the last write failed.
    pub(crate) fn is_failing(&self) -> bool {
        self.is_failing.load(Ordering::Relaxed)
    }

    /// Finds out whether a failing store is back. An unhealthy server gets no traffic, so no send
    /// would show that.
    pub(crate) async fn check_recovered(&self) -> Result<(), StoreError> {
        if self.is_failing() {
            self.store.check_writable().await?;
            self.is_failing.store(false, Ordering::Relaxed);
        }
        Ok(())
    }

    pub(crate) fn request_repair(&self) {
        self.needs_repair.store(true, Ordering::SeqCst);
    }

    pub(crate) fn take_repair_request(&self) -> bool {
        self.needs_repair.swap(false, Ordering::SeqCst)
    }

    /// Logs at most once a second, because an outage fails every request alike.
    pub(crate) fn report_fault(&self, agent: &str, what: &str, cause: &str) {
        let second = self.now().0 / 1_000_000;
        if self.last_report_second.swap(second, Ordering::Relaxed) != second {
            report(agent, None, what, cause);
        }
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.is_closed.load(Ordering::SeqCst)
    }

    /// Ends every turn, every wait and every stream, and writes nothing more.
    pub(crate) fn close(&self) {
        self.is_closed.store(true, Ordering::SeqCst);
        for handle in self.all() {
            handle.fail(StoreError::Closed);
        }
    }
}

fn signal_record(stored: StoredSignal) -> Result<SignalRecord, StoreError> {
    let Signal { name, id, value } = stored.signal;
    Ok(SignalRecord {
        number: stored.number,
        name,
        id,
        value: json::parse(&value).map_err(|error| StoreError::Damaged(error.to_string()))?,
        sent: stored.sent.0,
    })
}

fn without_large_content(entry: Arc<LogEntry>) -> Arc<LogEntry> {
    if entry.record.weight() <= SMALL_MESSAGE {
        return entry;
    }
    let received = Received {
        message: Message::from("(This message could not be stored.)"),
        resend_key: entry.record.resend_key(),
        ..Received::default()
    };
    let record = Record::Message(Box::new(received));
    Arc::new(LogEntry::new(entry.at, Path::default(), record))
}
