//! The orderings of the memory store's tasks: by context, tape and owner, for waking, and for
//! eviction.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use crate::protocol::task::TaskState;
use crate::protocol::timestamp::Timestamp;
use crate::store::{Activity, Position, Scope, TaskId, TaskInfo};

/// All that decides a task's places in the index.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Summary {
    pub(super) state: TaskState,
    /// Since when it has that state.
    pub(super) at: Timestamp,
    pub(super) activity: Activity,
    pub(super) has_signals: bool,
}

impl Summary {
    /// Of a task with no entry yet.
    pub(super) const EMPTY: Self = Self {
        state: TaskState::Unspecified,
        at: Timestamp(0),
        activity: Activity::Running,
        has_signals: false,
    };

    /// A task with a signal goes before every timer.
    fn due_at(self) -> Option<Timestamp> {
        match self.activity {
            Activity::Running => None,
            Activity::Idle { .. } if self.has_signals => Some(Timestamp(i64::MIN)),
            Activity::Idle { until } => until,
        }
    }

    /// Whether it has work ahead that needs no caller, which keeps it from being evicted.
    fn is_busy(self) -> bool {
        self.state == TaskState::Working
            || self.activity == Activity::Running
            || self.due_at().is_some()
    }
}

/// What the tasks of a group have in common, within one scope.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum GroupBy {
    Context(Arc<str>),
    Tape(String),
    Owner,
}

/// The number in front settles most comparisons without following a pointer.
type GroupKey = (u128, Scope, GroupBy);

impl GroupBy {
    pub(super) fn conversation_of(task: &TaskInfo) -> Self {
        if task.fixed_tape {
            Self::Tape(task.tape.clone())
        } else {
            Self::Context(task.context_id.clone())
        }
    }

    fn into_key(self, scope: &Scope) -> GroupKey {
        let number = match &self {
            Self::Context(id) => TaskId::try_parse(id).unwrap_or_default().as_u128(),
            Self::Tape(_) | Self::Owner => 0,
        };
        (number, scope.clone(), self)
    }
}

/// Tasks in two orders. They enter at one end and leave at the other, so nearly every change to
/// these sorted queues takes constant time.
#[derive(Default)]
pub(super) struct Group {
    pub(super) by_start: VecDeque<Position>,
    pub(super) by_status: VecDeque<Position>,
    busy: usize,
    waiting: usize,
}

impl Group {
    fn remove(&mut self, task: &TaskInfo, summary: Summary) {
        remove_sorted(&mut self.by_status, (summary.at, task.id));
        self.busy -= usize::from(summary.is_busy());
        self.waiting -= usize::from(summary.state.is_waiting());
    }

    fn add(&mut self, task: &TaskInfo, summary: Summary) {
        insert_sorted(&mut self.by_status, (summary.at, task.id));
        self.busy += usize::from(summary.is_busy());
        self.waiting += usize::from(summary.state.is_waiting());
    }

    fn update(&mut self, task: &TaskInfo, old: Option<Summary>, new: Option<Summary>) {
        match old {
            Some(old) => self.remove(task, old),
            None => insert_sorted(&mut self.by_start, (task.created, task.id)),
        }
        match new {
            Some(new) => self.add(task, new),
            None => remove_sorted(&mut self.by_start, (task.created, task.id)),
        }
    }

    /// `None` while one of its tasks is busy.
    fn eviction_rank(&self) -> Option<EvictionRank> {
        if self.busy > 0 {
            return None;
        }
        Some(EvictionRank {
            is_waiting: self.waiting > 0,
            latest: *self.by_status.back()?,
        })
    }
}

fn remove_sorted(sorted: &mut VecDeque<Position>, position: Position) {
    if let Ok(place) = sorted.binary_search(&position) {
        sorted.remove(place);
    }
}

fn insert_sorted(sorted: &mut VecDeque<Position>, position: Position) {
    // Most contexts never get a second task, so the first takes no spare room.
    if sorted.capacity() == 0 {
        sorted.reserve_exact(1);
    }
    let place = sorted.partition_point(|other| *other < position);
    sorted.insert(place, position);
}

/// Conversations that wait for an answer are evicted last, and otherwise the oldest goes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct EvictionRank {
    is_waiting: bool,
    latest: Position,
}

impl EvictionRank {
    fn of_task(id: TaskId, summary: Option<Summary>) -> Option<Self> {
        let summary = summary?;
        (!summary.is_busy()).then_some(Self {
            is_waiting: summary.state.is_waiting(),
            latest: (summary.at, id),
        })
    }
}

/// Ids are ordered by time, so these trees grow at one end and shrink at the other, within the
/// processor's cache. Hash tables would miss it several times for each task.
#[derive(Default)]
pub(super) struct Index {
    groups: BTreeMap<GroupKey, Box<Group>>,
    evictable: BTreeSet<EvictionRank>,
    running: BTreeSet<TaskId>,
    /// By agent and time.
    due: BTreeSet<(Arc<str>, Timestamp, TaskId)>,
    /// The same tasks by owner. No set is empty.
    due_by_owner: BTreeMap<Scope, BTreeSet<Position>>,
}

impl Index {
    pub(super) fn group(&self, scope: &Scope, by: GroupBy) -> Option<&Group> {
        self.groups.get(&by.into_key(scope)).map(Box::as_ref)
    }

    /// The latest task of each conversation that may be evicted, first to go first.
    pub(super) fn evictable(&self) -> impl Iterator<Item = TaskId> {
        self.evictable.iter().map(|rank| rank.latest.1)
    }

    /// As [`evictable`](Self::evictable), but only those whose latest status is from before `cutoff`.
    pub(super) fn evictable_before(&self, cutoff: Timestamp) -> impl Iterator<Item = TaskId> {
        let ranks = [false, true].into_iter().flat_map(move |is_waiting| {
            let rank_at = |at| EvictionRank {
                is_waiting,
                latest: (at, TaskId::nil()),
            };
            self.evictable
                .range(rank_at(Timestamp(i64::MIN))..rank_at(cutoff))
        });
        ranks.map(|rank| rank.latest.1)
    }

    pub(super) fn running(&self) -> impl Iterator<Item = TaskId> {
        self.running.iter().copied()
    }

    pub(super) fn due(&self, agent: &Arc<str>, now: Timestamp, limit: usize) -> Vec<TaskId> {
        let first = (agent.clone(), Timestamp(i64::MIN), TaskId::nil());
        let last = (agent.clone(), now, TaskId::max());
        let due = self.due.range(first..=last).take(limit);
        due.map(|(_, _, id)| *id).collect()
    }

    /// As [`due`](Self::due), without the tasks of the `skipped` owners.
    pub(super) fn due_of_others(
        &self,
        agent: &Arc<str>,
        now: Timestamp,
        limit: usize,
        skipped: &[Arc<str>],
    ) -> Vec<TaskId> {
        let mut due: Vec<Position> = Vec::new();
        for (scope, timers) in &self.due_by_owner {
            let is_skipped = scope.owner.as_ref().is_some_and(|it| skipped.contains(it));
            if scope.agent == *agent && !is_skipped {
                due.extend(timers.range(..=(now, TaskId::max())).take(limit));
            }
        }
        due.sort_unstable();
        due.into_iter().take(limit).map(|(_, id)| id).collect()
    }

    pub(super) fn next_due(&self, agent: &Arc<str>, now: Timestamp) -> Option<Timestamp> {
        let after = (agent.clone(), now, TaskId::max());
        let (of_agent, at, _) = self.due.range(after..).next()?;
        (of_agent == agent).then_some(*at)
    }

    /// Takes in a change to a task. A new task has no old summary, and a deleted task no new one.
    pub(super) fn update(&mut self, task: &TaskInfo, old: Option<Summary>, new: Option<Summary>) {
        self.update_schedule(task, old, new);
        if task.scope.owner.is_some() {
            self.update_group(GroupBy::Owner, task, old, new);
        }
        let context = GroupBy::Context(task.context_id.clone());
        let [mut old_rank, mut new_rank] = self.update_group(context, task, old, new);
        // A fixed tape is evicted task by task, and anything else by context.
        if task.fixed_tape {
            self.update_group(GroupBy::Tape(task.tape.clone()), task, old, new);
            old_rank = EvictionRank::of_task(task.id, old);
            new_rank = EvictionRank::of_task(task.id, new);
        }
        if let Some(rank) = old_rank {
            self.evictable.remove(&rank);
        }
        if let Some(rank) = new_rank {
            self.evictable.insert(rank);
        }
    }

    fn update_schedule(&mut self, task: &TaskInfo, old: Option<Summary>, new: Option<Summary>) {
        let is_running = |summary: Summary| summary.activity == Activity::Running;
        if old.is_some_and(is_running) {
            self.running.remove(&task.id);
        }
        if new.is_some_and(is_running) {
            self.running.insert(task.id);
        }
        if let Some(at) = old.and_then(Summary::due_at) {
            self.due.remove(&(task.scope.agent.clone(), at, task.id));
            if let Entry::Occupied(mut timers) = self.due_by_owner.entry(task.scope.clone()) {
                timers.get_mut().remove(&(at, task.id));
                if timers.get().is_empty() {
                    timers.remove();
                }
            }
        }
        if let Some(at) = new.and_then(Summary::due_at) {
            self.due.insert((task.scope.agent.clone(), at, task.id));
            let timers = self.due_by_owner.entry(task.scope.clone()).or_default();
            timers.insert((at, task.id));
        }
    }

    /// Returns the group's rank before and after.
    fn update_group(
        &mut self,
        by: GroupBy,
        task: &TaskInfo,
        old: Option<Summary>,
        new: Option<Summary>,
    ) -> [Option<EvictionRank>; 2] {
        let mut slot = match self.groups.entry(by.into_key(&task.scope)) {
            Entry::Occupied(slot) => slot,
            Entry::Vacant(slot) => slot.insert_entry(Box::default()),
        };
        let group = slot.get_mut();
        let before = group.eviction_rank();
        group.update(task, old, new);
        let after = group.eviction_rank();
        if group.by_start.is_empty() {
            slot.remove();
        }
        [before, after]
    }
}
