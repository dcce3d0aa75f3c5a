//! The memory store's queries.

use std::cmp::Reverse;
use std::collections::VecDeque;
use std::future::ready;

use super::MemoryStore;
use super::index::GroupBy;
use super::tasks::{StoredTask, Tasks};
use crate::protocol::timestamp::Timestamp;
use crate::store::queries::fitting;
use crate::store::{
    Erased, ListPage, ListQuery, Pending, Position, Scope, Store, TaskFilter, TaskId, TaskInfo,
    TaskLog, TaskQueries, TaskSummary,
};

impl TaskQueries for MemoryStore {
    fn list<'a>(&'a self, query: &'a ListQuery) -> Pending<'a, ListPage> {
        self.with_tasks(|tasks| list(tasks, query))
    }

    fn read_part<'a>(
        &'a self,
        scope: &'a Scope,
        task: TaskId,
        _history: usize,
    ) -> Pending<'a, Option<TaskLog>> {
        // Entries are shared and not copied, so leaving some out would save nothing.
        self.read(scope, task, 0)
    }

    fn search<'a>(&'a self, filter: &'a TaskFilter) -> Pending<'a, Vec<TaskSummary>> {
        self.with_tasks(|tasks| {
            let lower = tasks.by_id.range(..filter.below.unwrap_or(TaskId::max()));
            lower
                .rev()
                .filter(|(_, task)| matches(task, filter))
                .take(filter.limit)
                .map(|(_, task)| {
                    TaskSummary::new(task.info.clone(), task.summary.state, task.summary.at)
                })
                .collect()
        })
    }

    fn conversation<'a>(
        &'a self,
        task: &'a TaskInfo,
        before: Option<Position>,
        since: Option<Timestamp>,
        limit: usize,
        _largest: Option<usize>,
    ) -> Pending<'a, Vec<TaskLog>> {
        self.with_tasks(|tasks| {
            let conversation = GroupBy::conversation_of(task);
            let Some(group) = tasks.index.group(&task.scope, conversation) else {
                return Vec::new();
            };
            if since.is_none() {
                let earlier = group
                    .by_start
                    .range(..count_before(&group.by_start, before));
                return logs(earlier.rev().filter_map(|(_, id)| tasks.get(*id)), limit);
            }
            let changed = group
                .by_status
                .range(count_older(&group.by_status, since)..);
            let mut found: Vec<_> = changed.filter_map(|(_, id)| tasks.get(*id)).collect();
            found.retain(|task| before.is_none_or(|before| start_of(task) < before));
            found.sort_unstable_by_key(|task| Reverse(start_of(task)));
            logs(found.into_iter(), limit)
        })
    }

    fn scope_of<'a>(&'a self, agent: &'a str, task: TaskId) -> Pending<'a, Option<Scope>> {
        self.with_tasks(|tasks| {
            let scope = &tasks.get(task)?.info.scope;
            (*scope.agent == *agent).then(|| scope.clone())
        })
    }

    fn resend_keys<'a>(
        &'a self,
        _agent: &'a str,
        _since: Timestamp,
        _limit: usize,
    ) -> Pending<'a, Vec<(u128, TaskId)>> {
        Box::pin(ready(Ok(Vec::new())))
    }

    fn abandoned<'a>(
        &'a self,
        agent: &'a str,
        own: bool,
    ) -> Pending<'a, Vec<(Scope, TaskId, u64)>> {
        self.with_tasks(|tasks| {
            if !own {
                return Vec::new();
            }
            tasks
                .index
                .running()
                .filter_map(|id| tasks.get(id))
                .filter(|task| *task.info.scope.agent == *agent)
                .map(|task| (task.info.scope.clone(), task.info.id, task.length()))
                .collect()
        })
    }

    fn expire<'a>(
        &'a self,
        agent: &'a str,
        cutoff: Timestamp,
        from: TaskId,
    ) -> Pending<'a, Option<TaskId>> {
        // The index finds the idle ones itself, so there is no place to remember.
        self.with_tasks(|tasks| tasks.expire(agent, cutoff).then_some(from))
    }

    fn erase<'a>(&'a self, scope: &'a Scope, from: Timestamp) -> Pending<'a, Erased> {
        self.with_tasks(|tasks| tasks.erase(scope, from))
    }

    fn purge(&self) -> Pending<'_, bool> {
        Box::pin(ready(Ok(true)))
    }
}

fn matches(task: &StoredTask, filter: &TaskFilter) -> bool {
    let info = &task.info;
    info.scope.agent == filter.agent
        && (filter.owner.is_none() || info.scope.owner == filter.owner)
        && filter
            .context_id
            .as_ref()
            .is_none_or(|id| info.context_id == *id)
        && filter.skill.as_ref().is_none_or(|id| info.skill == *id)
        && filter.state.is_none_or(|state| task.summary.state == state)
        && filter.updated_before.is_none_or(|at| task.summary.at < at)
}

/// The memory of the entries that a list needs.
fn needed_bytes(task: &StoredTask, query: &ListQuery) -> usize {
    let mut bytes = 0;
    let mut later_messages = 0;
    let mut is_last_state = true;
    for entry in task.entries.iter().rev() {
        let record = &entry.record;
        let mut is_needed = query.with_output && record.is_output();
        if record.state().is_some() {
            let is_message = record.received().is_some();
            is_needed = later_messages < query.history || (is_last_state && !is_message);
            later_messages += usize::from(is_message);
            is_last_state = false;
        }
        if is_needed {
            bytes += record.weight();
        }
    }
    bytes
}

fn list(tasks: &Tasks, query: &ListQuery) -> ListPage {
    let by = match &query.context_id {
        Some(id) => GroupBy::Context(id.clone()),
        None => GroupBy::Owner,
    };
    let Some(group) = tasks.index.group(&query.scope, by) else {
        return ListPage::default();
    };
    let sorted = &group.by_status;
    let start = count_older(sorted, query.since);
    let matching_up_to = |end: usize| {
        sorted
            .range(start..end.max(start))
            .rev()
            .filter_map(|(_, id)| tasks.get(*id))
            .filter(|task| query.state.is_none_or(|state| task.summary.state == state))
    };
    let total = if query.state.is_some() {
        matching_up_to(sorted.len()).count()
    } else {
        sorted.len() - start
    };
    let page = || matching_up_to(count_before(sorted, query.before));
    let sizes = page()
        .take(query.limit)
        .map(|task| needed_bytes(task, query));
    let length = fitting(sizes, query.max_bytes);
    let has_more = page().nth(length).is_some();
    ListPage::new(logs(page(), length), total as u64, has_more)
}

/// How many come before a position; without one, all.
fn count_before(sorted: &VecDeque<Position>, before: Option<Position>) -> usize {
    match before {
        Some(before) => sorted.partition_point(|position| *position < before),
        None => sorted.len(),
    }
}

/// How many are older than a moment; without one, none.
fn count_older(sorted: &VecDeque<Position>, since: Option<Timestamp>) -> usize {
    match since {
        Some(since) => sorted.partition_point(|(at, _)| *at < since),
        None => 0,
    }
}

fn start_of(task: &StoredTask) -> Position {
    (task.info.created, task.info.id)
}

fn logs<'a>(tasks: impl Iterator<Item = &'a StoredTask>, limit: usize) -> Vec<TaskLog> {
    tasks.take(limit).map(|task| task.log_from(0)).collect()
}
