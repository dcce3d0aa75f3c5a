//! The orderings of the memory store's tasks: by context, tape and owner, and for eviction.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use crate::protocol::task::TaskState;
use crate::protocol::timestamp::Timestamp;
use crate::store::{Position, Scope, TaskId, TaskInfo};

/// A task's state, and since when it has it.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct LatestStatus {
    pub(super) state: TaskState,
    pub(super) at: Timestamp,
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
    working: usize,
    waiting: usize,
}

impl Group {
    fn remove(&mut self, task: &TaskInfo, status: LatestStatus) {
        remove_sorted(&mut self.by_status, (status.at, task.id));
        self.working -= usize::from(status.state == TaskState::Working);
        self.waiting -= usize::from(status.state.is_waiting());
    }

    fn add(&mut self, task: &TaskInfo, status: LatestStatus) {
        insert_sorted(&mut self.by_status, (status.at, task.id));
        self.working += usize::from(status.state == TaskState::Working);
        self.waiting += usize::from(status.state.is_waiting());
    }

    fn update(&mut self, task: &TaskInfo, old: Option<LatestStatus>, new: Option<LatestStatus>) {
        match old {
            Some(old) => self.remove(task, old),
            None => insert_sorted(&mut self.by_start, (task.created, task.id)),
        }
        match new {
            Some(new) => self.add(task, new),
            None => remove_sorted(&mut self.by_start, (task.created, task.id)),
        }
    }

    /// `None` while one of its tasks is working.
    fn eviction_rank(&self) -> Option<EvictionRank> {
        if self.working > 0 {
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
    fn of_task(id: TaskId, status: Option<LatestStatus>) -> Option<Self> {
        let status = status?;
        status.state.is_settled().then_some(Self {
            is_waiting: status.state.is_waiting(),
            latest: (status.at, id),
        })
    }
}

/// Ids are ordered by time, so these trees grow at one end and shrink at the other, within the
/// processor's cache. Hash tables would miss it several times for each task.
#[derive(Default)]
pub(super) struct Index {
    groups: BTreeMap<GroupKey, Box<Group>>,
    idle: BTreeSet<EvictionRank>,
}

impl Index {
    pub(super) fn group(&self, scope: &Scope, by: GroupBy) -> Option<&Group> {
        self.groups.get(&by.into_key(scope)).map(Box::as_ref)
    }

    /// The latest task of each conversation that may be evicted, first to go first.
    pub(super) fn idle(&self) -> impl Iterator<Item = TaskId> {
        self.idle.iter().map(|rank| rank.latest.1)
    }

    /// As [`idle`](Self::idle), but only those whose latest status is from before `cutoff`.
    pub(super) fn idle_before(&self, cutoff: Timestamp) -> impl Iterator<Item = TaskId> {
        let ranks = [false, true].into_iter().flat_map(move |is_waiting| {
            let rank_at = |at| EvictionRank {
                is_waiting,
                latest: (at, TaskId::nil()),
            };
            self.idle
                .range(rank_at(Timestamp(i64::MIN))..rank_at(cutoff))
        });
        ranks.map(|rank| rank.latest.1)
    }

    /// Takes in a change of status. A new task has no old one, and a deleted task no new one.
    pub(super) fn update(
        &mut self,
        task: &TaskInfo,
        old: Option<LatestStatus>,
        new: Option<LatestStatus>,
    ) {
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
            self.idle.remove(&rank);
        }
        if let Some(rank) = new_rank {
            self.idle.insert(rank);
        }
    }

    /// Returns the group's rank before and after.
    fn update_group(
        &mut self,
        by: GroupBy,
        task: &TaskInfo,
        old: Option<LatestStatus>,
        new: Option<LatestStatus>,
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
