//! Start-up, shutdown, and the background work between them: recovery, following other replicas,
//! and retention.

use std::future::ready;
use std::pin::pin;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use futures_util::{StreamExt, TryStreamExt, stream};
use tokio::sync::broadcast::error::RecvError;
use tokio::sync::{Notify, broadcast};
use tokio::time::{sleep, timeout};

use super::retries::{self, Retries};
use super::{CallContext, Config, Engine};
use crate::agent::catalog::{Catalog, Handler};
use crate::agent::skill::Call;
use crate::error::{Error, FailureKind};
use crate::handler::caller::Caller;
use crate::log::entry::{LogEntry, Received, Record, Status, turn_start};
use crate::protocol::message::Message;
use crate::protocol::task::TaskState;
use crate::protocol::timestamp::Timestamp;
use crate::report::report;
use crate::store::{Append, Scope, Store, StoreError, TaskId};
use crate::sync::lock;
use crate::task::handle::{Log, OpenTasks, TaskHandle};

const TICK: Duration = Duration::from_millis(500);
/// A commit that we gave up on may still land in a shared store, for about this long.
const LATE_COMMITS: Duration = Duration::from_secs(60);
/// How often a flow is resumed without reaching a new step.
const RESUMPTIONS: usize = 5;
/// Enough at once for their commits to form groups.
const AT_ONCE: usize = 256;
const LAST_COMMITS: Duration = Duration::from_secs(3);
const STOPPED: &str = "The server stopped before the task had finished.";
const NOT_STORED: &str = "The task was stopped because it could not be stored.";

impl Engine {
    pub(crate) async fn launch(
        catalog: Catalog,
        store: Arc<dyn Store>,
        config: Config,
    ) -> Result<Arc<Self>, Error> {
        let unreadable = |error| {
            Error::caused(
                FailureKind::Store,
                format!("cannot recover from the store ({})", store.describe()),
                error,
            )
        };
        let recent = store
            .queries()
            .retry_keys(
                &catalog.id,
                Timestamp::now().minus(retries::WINDOW),
                retries::CAPACITY,
            )
            .await;
        let mut retries = Retries::default();
        for (key, task) in recent.map_err(unreadable)?.into_iter().rev() {
            retries.insert(key, task);
        }
        let engine = Arc::new(Self {
            catalog: Arc::new(catalog),
            tasks: OpenTasks::new(store.clone()),
            config,
            retries: Mutex::new(retries),
            running: AtomicUsize::new(0),
            stopping: AtomicBool::new(false),
            drained: Notify::new(),
        });
        match store.replicas().map(|shared| shared.changes()) {
            Some(changes) => drop(tokio::spawn(follow_replicas(
                Arc::downgrade(&engine),
                changes,
            ))),
            None => engine
                .recover_all(true, STOPPED)
                .await
                .map_err(unreadable)?,
        }
        tokio::spawn(keep_up(Arc::downgrade(&engine)));
        if let Some(retention) = engine.config.retention {
            tokio::spawn(expire(Arc::downgrade(&engine), retention));
        }
        Ok(engine)
    }

    pub(crate) fn is_stopping(&self) -> bool {
        self.stopping.load(Ordering::SeqCst)
    }

    /// Why the engine should get no traffic now.
    pub(crate) async fn ailment(&self) -> Option<&'static str> {
        if self.is_stopping() {
            return Some("stopping");
        }
        let probe = self
            .tasks
            .store
            .read(&self.scope(&Caller::default()), TaskId::nil(), 0)
            .await;
        (probe.is_err() || self.tasks.failing.load(Ordering::Relaxed))
            .then_some("store unavailable")
    }

    /// Takes no more messages, lets running tasks end, settles the rest and closes the streams.
    pub(crate) async fn stop(&self) {
        let drained = pin!(self.drained.notified());
        self.stopping.store(true, Ordering::SeqCst);
        if self.running.load(Ordering::SeqCst) > 0 {
            let _ = timeout(self.config.limits.shutdown_grace, drained).await;
        }
        let handles = self.tasks.all();
        for journal in &handles {
            let resumable = self
                .catalog
                .skill(&journal.info.skill)
                .is_some_and(|skill| skill.declared.is_flow);
            journal.change(|log| {
                if log.turn.take().is_some() && !resumable {
                    log.push(Record::Status(Status::failed(STOPPED)));
                }
            });
            journal.commit();
        }
        let committed = async {
            for journal in &handles {
                let _ = journal
                    .until(|log| (log.committed == log.entries.len()).then_some(()))
                    .await;
            }
        };
        let _ = timeout(LAST_COMMITS, committed).await;
        self.tasks.close();
    }

    /// Stores as FAILED the tasks that ran although their first commit failed.
    async fn save_unsaved(&self) -> Result<(), StoreError> {
        let unsaved: Vec<_> = lock(&self.tasks.unsaved).values().cloned().collect();
        let save = async |mut append: Append| {
            let id = append.task.id;
            append
                .entries
                .push(LogEntry::now(Record::Status(Status::failed(NOT_STORED))));
            let outcome = self.tasks.store.append(append).await;
            let mut unsaved = lock(&self.tasks.unsaved);
            let Err(error @ StoreError::Failed(_)) = outcome else {
                unsaved.remove(&id);
                return Ok(());
            };
            // A large message may be what does not fit, and would fail each group that it joins.
            unsaved
                .get_mut(&id)
                .into_iter()
                .flat_map(|it| &mut it.entries)
                .for_each(without_content);
            Err(error)
        };
        let outcomes = stream::iter(unsaved).map(save).buffer_unordered(AT_ONCE);
        outcomes.fold(Ok(()), |all, one| ready(all.and(one))).await
    }

    async fn recover_all(
        self: &Arc<Self>,
        own: bool,
        reason: &'static str,
    ) -> Result<(), StoreError> {
        let abandoned = self
            .tasks
            .store
            .queries()
            .abandoned(&self.catalog.id, own)
            .await?;
        let recover = |(scope, id, length)| self.recover(scope, id, length, reason);
        stream::iter(abandoned)
            .map(Ok)
            .try_for_each_concurrent(AT_ONCE, recover)
            .await
    }

    /// Resumes a flow that nobody runs, and fails any other such task.
    async fn recover(
        self: &Arc<Self>,
        scope: Scope,
        id: TaskId,
        length: u64,
        reason: &str,
    ) -> Result<(), StoreError> {
        let is_abandoned = |log: &Log| {
            let as_found = log.committed as u64 == length && log.committed == log.entries.len();
            as_found && log.turn.is_none() && log.fault.is_none() && log.state == TaskState::Working
        };
        if self
            .tasks
            .get(id)
            .is_some_and(|journal| journal.log().turn.is_some())
        {
            return Ok(());
        }
        let journal = match self.tasks.open(&scope, id).await {
            Ok(Some(journal)) => journal,
            // One task that cannot be read must not keep the server from starting.
            Err(StoreError::Damaged(cause)) => {
                report(&scope.agent, Some(id), "cannot recover a task", &cause);
                return self.fail_unread(&scope, id, length, reason).await;
            }
            other => return other.map(drop),
        };
        let Ok(slot) = self.admit() else {
            self.tasks.needs_repair.store(true, Ordering::SeqCst);
            return Ok(());
        };
        let resumption = self.resumption(&journal, reason);
        let resumed = journal.change(|log| match resumption {
            _ if !is_abandoned(log) => None,
            Ok((skill, call, origin)) => Some((
                self.begin(&journal, log, Record::Resumed {}, skill, &origin),
                skill,
                call,
            )),
            Err(reason) => {
                log.push(Record::Status(Status::failed(reason)));
                None
            }
        });
        if let Some((run, skill, call)) = resumed {
            self.drive(run, skill, call, slot, false);
        }
        let last = journal.log().entries.len().saturating_sub(1);
        match journal.committed(last).await {
            Err(error @ StoreError::Failed(_)) => Err(error),
            // No room to resume. Ending a task always fits, and is what makes room again.
            Err(StoreError::Full) => self.fail_unread(&scope, id, length, NOT_STORED).await,
            _ => Ok(()),
        }
    }

    async fn fail_unread(
        &self,
        scope: &Scope,
        id: TaskId,
        length: u64,
        reason: &str,
    ) -> Result<(), StoreError> {
        let Some(log) = self.tasks.store.read(scope, id, length).await? else {
            return Ok(());
        };
        let entries = vec![LogEntry::now(Record::Status(Status::failed(reason)))];
        let outcome = self
            .tasks
            .store
            .append(Append::new(log.info, Some(length), entries))
            .await;
        outcome.or_else(|error| {
            if error == StoreError::Conflict {
                Ok(())
            } else {
                Err(error)
            }
        })
    }

    /// How to run an abandoned task again, or what to tell its caller.
    fn resumption(
        &self,
        journal: &TaskHandle,
        reason: &str,
    ) -> Result<(&Handler, Call, CallContext), String> {
        let entries = journal.log().entries.clone();
        let skill = self
            .catalog
            .skill(&journal.info.skill)
            .filter(|skill| skill.declared.is_flow)
            .ok_or(reason)?;
        let stalled = entries
            .iter()
            .rev()
            .take_while(|entry| !matches!(entry.record, Record::Message(_) | Record::Step { .. }));
        if stalled
            .filter(|entry| entry.record == Record::Resumed {})
            .count()
            >= RESUMPTIONS
        {
            return Err(format!(
                "The task was given up after {RESUMPTIONS} attempts to resume it."
            ));
        }
        let received = |place: usize| {
            entries
                .get(place)
                .and_then(|entry| entry.record.received())
                .ok_or(reason)
        };
        let call = skill
            .signature
            .bind(&received(0)?.message)
            .and_then(|mut args| (skill.prepare)(&mut args));
        let call = call.map_err(|error| {
            format!(
                "The agent's code no longer takes this task's input: {}.",
                error.message
            )
        })?;
        let caller = Caller::restored(
            journal.info.scope.owner.clone(),
            &received(turn_start(&entries))?.scopes,
        );
        Ok((
            skill,
            call,
            CallContext {
                caller,
                ..CallContext::default()
            },
        ))
    }

    /// Catches up the open tasks whose notification was lost.
    async fn poll_replicas(&self) -> Result<(), StoreError> {
        let Some(shared) = self.tasks.store.replicas() else {
            return Ok(());
        };
        let ids: Vec<_> = self
            .tasks
            .all()
            .iter()
            .map(|journal| journal.info.id)
            .collect();
        for ids in ids.chunks(2000) {
            for (id, length) in shared.lengths(ids).await? {
                if let Some(journal) = self
                    .tasks
                    .get(id)
                    .filter(|journal| (journal.log().entries.len() as u64) < length)
                {
                    journal.catch_up().await?;
                }
            }
        }
        Ok(())
    }

    async fn tend(self: &Arc<Self>, repair: bool, poll: bool) -> Result<(), StoreError> {
        let tasks = &self.tasks;
        let saved = if repair {
            self.save_unsaved().await
        } else {
            Ok(())
        };
        if repair || poll {
            self.recover_all(repair, if tasks.shared { STOPPED } else { NOT_STORED })
                .await?;
        }
        saved?;
        if tasks.failing.load(Ordering::Relaxed) {
            // An unhealthy server gets no traffic, so no send would show that the store is back.
            tasks.store.check_writable().await?;
            tasks.failing.store(false, Ordering::Relaxed);
        }
        if poll {
            self.poll_replicas().await
        } else {
            Ok(())
        }
    }
}

fn without_content(entry: &mut Arc<LogEntry>) {
    if let Some(received) = entry
        .record
        .received()
        .filter(|_| entry.record.weight() > 4096)
    {
        let message = Message::from("(This message could not be stored.)");
        let received = Received {
            message,
            request_metadata: Default::default(),
            scopes: Vec::new(),
            traceparent: None,
            ..*received
        };
        *entry = Arc::new(LogEntry {
            at: entry.at,
            path: Default::default(),
            record: Record::Message(Box::new(received)),
        });
    }
}

fn living(engine: &Weak<Engine>) -> Option<Arc<Engine>> {
    engine.upgrade().filter(|engine| !engine.is_stopping())
}

async fn keep_up(engine: Weak<Engine>) {
    let mut repair_until = Instant::now();
    for tick in 0u64.. {
        sleep(TICK).await;
        let Some(engine) = living(&engine) else {
            return;
        };
        let tasks = &engine.tasks;
        let faulted = tasks.needs_repair.swap(false, Ordering::SeqCst);
        if faulted && tasks.shared {
            repair_until = Instant::now() + LATE_COMMITS;
        }
        let poll = tasks.shared && tick % 2 == 0;
        let repair = faulted || (poll && Instant::now() < repair_until);
        if let Err(error) = engine.tend(repair, poll).await {
            tasks.needs_repair.fetch_or(repair, Ordering::SeqCst);
            tasks.report_fault(&engine.catalog.id, "the store failed", &error.to_string());
        }
        if tick % 10 == 9 {
            // A waiting task can be evicted or expire under its subscribers.
            let waiting = tasks
                .all()
                .into_iter()
                .filter(|journal| journal.log().state.is_waiting());
            stream::iter(waiting)
                .for_each_concurrent(16, |journal| async move { drop(journal.catch_up().await) })
                .await;
        }
    }
}

/// A notification only wakes a reader. The log is the truth.
async fn follow_replicas(engine: Weak<Engine>, mut changes: broadcast::Receiver<TaskId>) {
    loop {
        let id = match changes.recv().await {
            Ok(id) => id,
            Err(RecvError::Lagged(_)) => continue,
            Err(RecvError::Closed) => return,
        };
        let Some(engine) = engine.upgrade() else {
            return;
        };
        if let Some(journal) = engine.tasks.get(id) {
            tokio::spawn(async move { journal.catch_up().await });
        }
    }
}

async fn expire(engine: Weak<Engine>, retention: Duration) {
    let pause = (retention / 4).clamp(Duration::from_millis(50), Duration::from_secs(60));
    let mut next = None;
    loop {
        // Between batches too, so that callers have the store most of the time.
        sleep(if next.is_some() {
            Duration::from_millis(2)
        } else {
            pause
        })
        .await;
        let Some(engine) = living(&engine) else {
            return;
        };
        let (tasks, agent) = (&engine.tasks, &engine.catalog.id);
        let batch = tasks
            .store
            .queries()
            .expire(
                agent,
                Timestamp::now().minus(retention),
                next.unwrap_or_default(),
            )
            .await;
        next = batch.unwrap_or_else(|error| {
            tasks.report_fault(
                agent,
                "cannot delete idle conversations",
                &error.to_string(),
            );
            None
        });
    }
}
