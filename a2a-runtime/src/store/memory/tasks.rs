//! The memory store's logs, their orderings, and eviction.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use crate::log::entry::last_status;
use crate::protocol::task::TaskState;
use crate::protocol::timestamp::Timestamp;
use crate::store::{
    Append, Claim, LogEntry, Position, Scope, StoreError, TaskId, TaskInfo, TaskLog,
};

/// What a task costs beside its entries: its description and its places in the orderings.
const TASK_WEIGHT: usize = 900;
const EXPIRY_BATCH: usize = 200;

/// Ids are ordered by time, so these trees grow at one end and shrink at the other, within the
/// processor's cache. Hash tables would miss it several times for each task.
#[derive(Default)]
pub(super) struct Tasks {
    pub(super) all: BTreeMap<TaskId, Box<Stored>>,
    groups: BTreeMap<(u128, Scope, Shelf), Box<Group>>,
    /// What may be evicted, first to go first.
    idle: BTreeSet<Rank>,
    /// When to look at a task's webhooks next, by agent.
    pub(super) due: BTreeSet<(Arc<str>, Timestamp, TaskId)>,
    pub(super) bytes: usize,
}

/// Whether a conversation waits for an answer, and its latest task.
type Rank = (bool, Position);

pub(super) struct Stored {
    pub(super) info: Arc<TaskInfo>,
    pub(super) entries: Vec<Arc<LogEntry>>,
    pub(super) state: TaskState,
    pub(super) hooks: Vec<Hook>,
    updated: Timestamp,
    bytes: usize,
}

impl Stored {
    pub(super) fn log(&self, from: usize) -> TaskLog {
        TaskLog {
            info: self.info.clone(),
            entries: self.entries.get(from..).unwrap_or_default().to_vec(),
        }
    }
}

pub(super) struct Hook {
    pub(super) claim: Claim,
    /// The length of the log when it last had something to deliver.
    pub(super) target: u64,
    pub(super) not_before: Timestamp,
    pub(super) weight: usize,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Shelf {
    Context(Arc<str>),
    Tape(String),
    Owner,
}

impl Shelf {
    /// The number in front settles most comparisons without following a pointer.
    fn key(self, scope: &Scope) -> (u128, Scope, Self) {
        let id = if let Self::Context(id) = &self {
            TaskId::try_parse(id).ok()
        } else {
            None
        };
        (id.unwrap_or_default().as_u128(), scope.clone(), self)
    }

    pub(super) fn of_conversation(task: &TaskInfo) -> Self {
        if task.fixed_tape {
            Self::Tape(task.tape.clone())
        } else {
            Self::Context(task.context_id.clone())
        }
    }

    fn all_of(task: &TaskInfo) -> impl Iterator<Item = Self> {
        let tape = task.fixed_tape.then(|| Self::Tape(task.tape.clone()));
        let owner = task.scope.owner.is_some().then_some(Self::Owner);
        [Some(Self::Context(task.context_id.clone())), tape, owner]
            .into_iter()
            .flatten()
    }
}

/// Sorted queues: tasks enter at one end and leave at the other, so nearly all changes are O(1).
#[derive(Default)]
pub(super) struct Group {
    pub(super) by_start: VecDeque<Position>,
    pub(super) by_status: VecDeque<Position>,
    working: usize,
    waiting: usize,
}

/// A task's state, and since when.
type Standing = Option<(TaskState, Timestamp)>;

impl Group {
    fn rank(&self) -> Option<Rank> {
        let latest = self.by_status.back().filter(|_| self.working == 0)?;
        Some((self.waiting > 0, *latest))
    }

    fn change(&mut self, task: &TaskInfo, old: Standing, new: Standing) {
        let start = |standing: Standing| standing.map(|_| (task.created, task.id));
        if old.is_some() != new.is_some() {
            replace(&mut self.by_start, start(old), start(new));
        }
        let status = |standing: Standing| standing.map(|(_, at)| (at, task.id));
        replace(&mut self.by_status, status(old), status(new));
        let is = |standing: Standing, test: fn(TaskState) -> bool| {
            usize::from(standing.is_some_and(|it| test(it.0)))
        };
        let working = |state| state == TaskState::Working;
        self.working = self.working + is(new, working) - is(old, working);
        self.waiting =
            self.waiting + is(new, TaskState::is_waiting) - is(old, TaskState::is_waiting);
    }
}

fn replace(sorted: &mut VecDeque<Position>, old: Option<Position>, new: Option<Position>) {
    if let Some(Ok(place)) = old.map(|old| sorted.binary_search(&old)) {
        sorted.remove(place);
    }
    match new {
        // Most contexts never get a second task.
        Some(new) if sorted.capacity() == 0 => *sorted = [new].into(),
        Some(new) => sorted.insert(sorted.partition_point(|other| *other < new), new),
        None => {}
    }
}

impl Tasks {
    pub(super) fn get(&mut self, scope: &Scope, id: TaskId) -> Option<&mut Stored> {
        self.all
            .get_mut(&id)
            .map(|task| &mut **task)
            .filter(|task| task.info.scope == *scope)
    }

    pub(super) fn group(&self, scope: &Scope, shelf: Shelf) -> Option<&Group> {
        self.groups.get(&shelf.key(scope)).map(|group| &**group)
    }

    pub(super) fn of_agent(&self, agent: &str) -> impl Iterator<Item = &Stored> {
        self.all
            .values()
            .map(|task| &**task)
            .filter(move |task| *task.info.scope.agent == *agent)
    }

    pub(super) fn is_full(&self, capacity: usize) -> bool {
        self.bytes + 2 * TASK_WEIGHT > capacity && self.idle.is_empty()
    }

    pub(super) fn append(
        &mut self,
        Append {
            task: info,
            first,
            entries,
        }: Append,
        mut weight: usize,
        capacity: usize,
        evicted: &mut Vec<Stored>,
    ) -> Result<(), StoreError> {
        let status = last_status(&entries);
        let old = match self.all.get(&info.id) {
            None if first == Some(0) => None,
            Some(task)
                if task.info.scope == info.scope
                    && !task.state.is_finished()
                    && first.is_none_or(|first| first == task.entries.len() as u64) =>
            {
                Some((task.state, task.updated))
            }
            _ => return Err(StoreError::Conflict),
        };
        weight += if old.is_none() {
            TASK_WEIGHT + info.context_id.len()
        } else {
            0
        };
        // Without this exception a full store could never end the tasks that fill it.
        let only_ends =
            entries.len() == 1 && weight < 4096 && status.is_some_and(|it| it.0.is_finished());
        if self.bytes + weight > capacity
            && !self.make_room(&info, weight, capacity, evicted)
            && !only_ends
        {
            return Err(StoreError::Full);
        }

        let pushed = entries.iter().any(|entry| entry.record.is_pushed());
        let (state, updated) = status.or(old).unwrap_or_default();
        let task = self.all.entry(info.id).or_insert_with(|| {
            Box::new(Stored {
                info: info.clone(),
                entries: Vec::new(),
                state,
                hooks: Vec::new(),
                updated,
                bytes: 0,
            })
        });
        if task.entries.is_empty() {
            task.entries = entries;
        } else {
            task.entries.extend(entries);
        }
        (task.state, task.updated) = (state, updated);
        task.bytes += weight;
        self.bytes += weight;
        if pushed && !task.hooks.is_empty() {
            task.hooks
                .iter_mut()
                .for_each(|hook| hook.target = task.entries.len() as u64);
            self.due
                .insert((info.scope.agent.clone(), Timestamp(0), info.id));
        }
        if old != Some((state, updated)) {
            self.reorder(&info, old, Some((state, updated)));
        }
        Ok(())
    }

    /// Evicts idle conversations. The one that is being written to goes last, and task by task.
    pub(super) fn make_room(
        &mut self,
        writer: &TaskInfo,
        weight: usize,
        capacity: usize,
        evicted: &mut Vec<Stored>,
    ) -> bool {
        while weight <= capacity && self.bytes + weight > capacity {
            let is_own = |other: &TaskInfo| match other.fixed_tape {
                true => other.id == writer.id,
                false => other.context_id == writer.context_id && other.scope == writer.scope,
            };
            let mut idle = self.idle.iter().filter_map(|(_, (_, id))| self.all.get(id));
            if let Some(victim) = idle.find(|task| !is_own(&task.info)) {
                self.remove_conversation(victim.info.clone(), evicted);
                continue;
            }
            let own = self
                .group(&writer.scope, Shelf::of_conversation(writer))
                .map(|group| &group.by_status);
            let is_finished = |id: &TaskId| {
                self.all
                    .get(id)
                    .is_some_and(|task| task.state.is_finished())
            };
            let Some(oldest) = own.and_then(|own| own.iter().map(|(_, id)| *id).find(is_finished))
            else {
                break;
            };
            self.remove(oldest, evicted);
        }
        self.bytes + weight <= capacity
    }

    /// Returns whether there may be more to delete.
    pub(super) fn expire(&mut self, agent: &str, cutoff: Timestamp) -> bool {
        let old = |waiting| {
            self.idle.range(
                (waiting, (Timestamp(i64::MIN), TaskId::nil()))..(waiting, (cutoff, TaskId::nil())),
            )
        };
        let latest = old(false)
            .chain(old(true))
            .filter_map(|(_, (_, id))| Some(self.all.get(id)?.info.clone()));
        let batch: Vec<_> = latest
            .filter(|task| *task.scope.agent == *agent)
            .take(EXPIRY_BATCH)
            .collect();
        let more = batch.len() == EXPIRY_BATCH;
        batch
            .into_iter()
            .for_each(|task| self.remove_conversation(task, &mut Vec::new()));
        more
    }

    fn remove_conversation(&mut self, latest: Arc<TaskInfo>, removed: &mut Vec<Stored>) {
        let context = self
            .group(&latest.scope, Shelf::of_conversation(&latest))
            .filter(|_| !latest.fixed_tape);
        match context
            .map(|group| &group.by_start)
            .filter(|tasks| tasks.len() > 1)
            .cloned()
        {
            Some(tasks) => tasks
                .into_iter()
                .for_each(|(_, id)| self.remove(id, removed)),
            None => self.remove(latest.id, removed),
        }
    }

    fn remove(&mut self, id: TaskId, removed: &mut Vec<Stored>) {
        let Some(task) = self.all.remove(&id) else {
            return;
        };
        self.bytes -= task.bytes + task.hooks.iter().map(|hook| hook.weight).sum::<usize>();
        self.reorder(&task.info, Some((task.state, task.updated)), None);
        removed.push(*task);
    }

    fn reorder(&mut self, task: &TaskInfo, old: Standing, new: Standing) {
        // A fixed tape is evicted task by task, anything else by context.
        let rank = |standing: Standing| {
            standing
                .filter(|(state, _)| state.is_settled())
                .map(|(state, at)| (state.is_waiting(), (at, task.id)))
        };
        let mut ranks = (rank(old), rank(new));
        for shelf in Shelf::all_of(task) {
            let decides = !task.fixed_tape && shelf != Shelf::Owner;
            let mut slot = match self.groups.entry(shelf.key(&task.scope)) {
                Entry::Occupied(slot) => slot,
                Entry::Vacant(slot) => slot.insert_entry(Box::default()),
            };
            let group = slot.get_mut();
            let before = group.rank();
            group.change(task, old, new);
            if decides {
                ranks = (before, group.rank());
            }
            if group.by_start.is_empty() {
                slot.remove();
            }
        }
        if let Some(before) = ranks.0 {
            self.idle.remove(&before);
        }
        self.idle.extend(ranks.1);
    }
}
