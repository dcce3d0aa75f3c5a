//! The memory store's logs, and making room for more.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::index::{GroupBy, Index, Summary};
#[cfg(feature = "push")]
use super::webhooks::{self, DeliveryQueue, StoredWebhook};
use crate::log::entry::last_status;
use crate::protocol::timestamp::Timestamp;
use crate::store::{
    Append, Erased, LogEntry, Scope, StoreError, StoredSignal, TaskId, TaskInfo, TaskLog,
};

/// What a task costs beside its entries: its description and its places in the index.
const TASK_WEIGHT: usize = 900;
/// A full store still takes a last status up to this weight.
const LAST_STATUS_WEIGHT: usize = 4096;
const DELETION_BATCH: usize = 200;

pub(super) struct Tasks {
    pub(super) by_id: BTreeMap<TaskId, Box<StoredTask>>,
    pub(super) index: Index,
    #[cfg(feature = "push")]
    pub(super) deliveries: DeliveryQueue,
    pub(super) signals_sent: u64,
    pub(super) bytes: usize,
    pub(super) capacity: usize,
}

pub(super) struct StoredTask {
    pub(super) info: Arc<TaskInfo>,
    pub(super) entries: Vec<Arc<LogEntry>>,
    pub(super) summary: Summary,
    pub(super) inbox: Vec<StoredSignal>,
    /// Sorted by id.
    #[cfg(feature = "push")]
    pub(super) webhooks: Vec<StoredWebhook>,
    /// Its share of [`Tasks::bytes`].
    pub(super) bytes: usize,
}

impl StoredTask {
    fn empty(info: Arc<TaskInfo>) -> Box<Self> {
        Box::new(Self {
            info,
            entries: Vec::new(),
            summary: Summary::EMPTY,
            inbox: Vec::new(),
            #[cfg(feature = "push")]
            webhooks: Vec::new(),
            bytes: 0,
        })
    }

    pub(super) fn length(&self) -> u64 {
        self.entries.len() as u64
    }

    pub(super) fn log_from(&self, from: usize) -> TaskLog {
        TaskLog {
            info: self.info.clone(),
            entries: self.entries.get(from..).unwrap_or_default().to_vec(),
        }
    }

    fn accepts(&self, append: &Append) -> bool {
        self.info.scope == append.task.scope
            && !self.summary.state.is_finished()
            && append.first.is_none_or(|first| first == self.length())
    }
}

impl Tasks {
    pub(super) fn new(capacity: usize) -> Self {
        Self {
            by_id: BTreeMap::new(),
            index: Index::default(),
            #[cfg(feature = "push")]
            deliveries: DeliveryQueue::default(),
            signals_sent: 0,
            bytes: 0,
            capacity,
        }
    }

    pub(super) fn get(&self, id: TaskId) -> Option<&StoredTask> {
        self.by_id.get(&id).map(Box::as_ref)
    }

    pub(super) fn get_mut(&mut self, scope: &Scope, id: TaskId) -> Option<&mut StoredTask> {
        let task = self.by_id.get_mut(&id)?;
        (task.info.scope == *scope).then_some(task)
    }

    pub(super) fn is_full(&self) -> bool {
        !self.has_room(2 * TASK_WEIGHT) && self.index.evictable().next().is_none()
    }

    fn has_room(&self, weight: usize) -> bool {
        self.bytes + weight <= self.capacity
    }

    /// `weight` is that of the entries.
    pub(super) fn append(
        &mut self,
        append: Append,
        mut weight: usize,
        evicted: &mut Vec<StoredTask>,
    ) -> Result<(), StoreError> {
        let info = &append.task;
        let old = match self.get(info.id) {
            None if append.first == Some(0) => None,
            Some(task) if task.accepts(&append) => Some(task.summary),
            _ => return Err(StoreError::Conflict),
        };
        let mut new = old.unwrap_or(Summary::EMPTY);
        if let Some((state, at)) = last_status(&append.entries) {
            new.state = state;
            new.at = at;
        }
        if let Some(activity) = append.activity() {
            new.activity = activity;
        }
        if old.is_none() {
            weight += TASK_WEIGHT + info.context_id.len();
        }
        let needed = cfg_select! {
            feature = "push" => weight + append.webhook.as_deref().map_or(0, webhooks::weight),
            _ => weight,
        };
        // Without this exception a full store could never end the tasks that fill it.
        let only_ends =
            append.entries.len() == 1 && needed < LAST_STATUS_WEIGHT && new.state.is_finished();
        if !self.make_room(info, needed, evicted) && !only_ends {
            return Err(StoreError::Full);
        }

        let slot = self.by_id.entry(info.id);
        let task = slot.or_insert_with(|| StoredTask::empty(info.clone()));
        let first = task.entries.len();
        if task.entries.is_empty() {
            task.entries = append.entries;
        } else {
            task.entries.extend(append.entries);
        }
        let freed = task.drop_taken_signals(first, new.state.is_finished());
        new.has_signals = !task.inbox.is_empty();
        task.summary = new;
        task.bytes = task.bytes + weight - freed;
        self.bytes = self.bytes + weight - freed;
        #[cfg(feature = "push")]
        {
            self.deliveries.note_entries(task, first);
            if let Some(webhook) = &append.webhook {
                self.insert_webhook(info.id, webhook, Some(first as u64));
            }
        }
        if old != Some(new) {
            self.index.update(info, old, Some(new));
        }
        Ok(())
    }

    /// Evicts idle conversations until `weight` fits, and returns whether it does. The writer's own
    /// conversation goes last, and task by task.
    pub(super) fn make_room(
        &mut self,
        writer: &TaskInfo,
        weight: usize,
        evicted: &mut Vec<StoredTask>,
    ) -> bool {
        if weight > self.capacity {
            return false;
        }
        while !self.has_room(weight) {
            if let Some(latest) = self.idle_conversation_apart_from(writer) {
                self.remove_conversation(&latest, evicted);
            } else if let Some(id) = self.oldest_finished_beside(writer) {
                self.remove(id, evicted);
            } else {
                return false;
            }
        }
        true
    }

    fn idle_conversation_apart_from(&self, writer: &TaskInfo) -> Option<Arc<TaskInfo>> {
        let takes_writer_along = |other: &TaskInfo| {
            if other.fixed_tape {
                other.id == writer.id
            } else {
                other.context_id == writer.context_id && other.scope == writer.scope
            }
        };
        let mut idle = self.index.evictable().filter_map(|id| self.get(id));
        let found = idle.find(|task| !takes_writer_along(&task.info))?;
        Some(found.info.clone())
    }

    fn oldest_finished_beside(&self, writer: &TaskInfo) -> Option<TaskId> {
        let conversation = GroupBy::conversation_of(writer);
        let group = self.index.group(&writer.scope, conversation)?;
        let mut tasks = group.by_status.iter().filter_map(|(_, id)| self.get(*id));
        let found = tasks.find(|task| task.summary.state.is_finished())?;
        Some(found.info.id)
    }

    /// Deletes one batch, and returns whether there may be more.
    pub(super) fn expire(&mut self, agent: &str, cutoff: Timestamp) -> bool {
        let mut batch = Vec::new();
        for id in self.index.evictable_before(cutoff) {
            if let Some(latest) = self.get(id)
                && *latest.info.scope.agent == *agent
            {
                let conversation = self.evicted_with(&latest.info);
                let expired = conversation.into_iter().filter_map(|id| self.get(id));
                #[cfg(feature = "push")]
                let expired = expired.filter(|task| !task.is_owed(cutoff));
                batch.extend(expired.map(|task| task.info.id));
            }
            if batch.len() >= DELETION_BATCH {
                break;
            }
        }
        for id in &batch {
            self.remove(*id, &mut Vec::new());
        }
        batch.len() >= DELETION_BATCH
    }

    pub(super) fn erase(&mut self, scope: &Scope, from: Timestamp) -> Erased {
        let mut erased = Erased::default();
        let Some(group) = self.index.group(scope, GroupBy::Owner) else {
            return erased;
        };
        let start = group.by_status.partition_point(|(at, _)| *at < from);
        let batch = group.by_status.range(start..).take(DELETION_BATCH);
        for (at, id) in batch.copied().collect::<Vec<_>>() {
            erased.next = Some(at);
            if self
                .get(id)
                .is_some_and(|task| task.summary.state.is_finished())
            {
                self.remove(id, &mut Vec::new());
                erased.deleted += 1;
            } else {
                erased.unfinished.push(id);
            }
        }
        erased
    }

    /// A context goes whole, and a fixed tape task by task.
    fn evicted_with(&self, task: &TaskInfo) -> Vec<TaskId> {
        if !task.fixed_tape
            && let Some(group) = self
                .index
                .group(&task.scope, GroupBy::conversation_of(task))
        {
            return group.by_start.iter().map(|(_, id)| *id).collect();
        }
        vec![task.id]
    }

    fn remove_conversation(&mut self, latest: &TaskInfo, removed: &mut Vec<StoredTask>) {
        // Most contexts have one task, and a full store evicts one for each send: spare it the copy.
        if !latest.fixed_tape
            && let Some(group) = self
                .index
                .group(&latest.scope, GroupBy::conversation_of(latest))
            && group.by_start.len() > 1
        {
            for (_, id) in group.by_start.clone() {
                self.remove(id, removed);
            }
        } else {
            self.remove(latest.id, removed);
        }
    }

    fn remove(&mut self, id: TaskId, removed: &mut Vec<StoredTask>) {
        let Some(task) = self.by_id.remove(&id) else {
            return;
        };
        self.bytes -= task.bytes;
        self.index.update(&task.info, Some(task.summary), None);
        removed.push(*task);
    }
}
