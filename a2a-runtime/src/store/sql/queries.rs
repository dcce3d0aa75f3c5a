//! [`TaskQueries`] in SQL.

use std::cmp::Reverse;

use super::logs::{Purpose, log_columns, readable_logs};
use super::rows::{owner, readable, to_json, values};
use super::{Database, SqlStore};
use crate::protocol::timestamp::{Timestamp, first_id_at};
use crate::store::{
    Erased, ListPage, ListQuery, Pending, Position, Record, Scope, StoreError, TaskFilter, TaskId,
    TaskInfo, TaskLog, TaskQueries, TaskSummary,
};

/// Comes after every task.
pub(super) const END: Position = (Timestamp(i64::MAX), TaskId::max());

impl<D: Database> TaskQueries for SqlStore<D> {
    fn list<'a>(&'a self, query: &'a ListQuery) -> Pending<'a, ListPage> {
        Box::pin(self.select_page(query))
    }

    fn read_part<'a>(
        &'a self,
        scope: &'a Scope,
        task: TaskId,
        history: usize,
    ) -> Pending<'a, Option<TaskLog>> {
        Box::pin(self.select_part(scope, task, history))
    }

    fn search<'a>(&'a self, filter: &'a TaskFilter) -> Pending<'a, Vec<TaskSummary>> {
        Box::pin(self.select_summaries(filter))
    }

    fn conversation<'a>(
        &'a self,
        task: &'a TaskInfo,
        before: Option<Position>,
        since: Option<Timestamp>,
        limit: usize,
        largest: Option<usize>,
    ) -> Pending<'a, Vec<TaskLog>> {
        let (in_conversation, name) = if task.fixed_tape {
            ("fixed_tape = 1 AND tape = $3", &*task.tape)
        } else {
            ("context_id = $3", &*task.context_id)
        };
        // Both times have an index. Adding 0 keeps the database off the one that narrows less.
        let (created, updated) = if since.is_some() {
            ("created + 0", "updated")
        } else {
            ("created", "updated + 0")
        };
        let mut columns = log_columns!().to_owned();
        if let Some(largest) = largest {
            // Both databases know this length without reading the body. A run is of small chunks.
            let omitted = to_json(&Record::OMITTED);
            let body = format!(
                "CASE WHEN octet_length(e.body) > {largest} AND e.pieces IS NULL
                 THEN '{omitted}' ELSE e.body END"
            );
            columns = columns.replace("e.body", &body);
        }
        let sql = format!(
            "SELECT {columns} FROM (
                 SELECT * FROM a2a_tasks
                 WHERE agent = $1 AND owner = $2 AND {in_conversation} AND {updated} >= $4
                 AND {created} <= $5 AND ({created} < $5 OR id < $6)
                 ORDER BY {created} DESC, id DESC LIMIT $7) t
             LEFT JOIN a2a_entries e ON e.task_id = t.id"
        );
        let agent = &*task.scope.agent;
        let since = since.unwrap_or_default();
        let (at, id) = before.unwrap_or(END);
        let values = values![agent, owner(&task.scope), name, since, at, id, limit];
        let open_runs = self.database.open_runs(&|other| {
            let is_on_tape = task.fixed_tape && other.tape == task.tape;
            (is_on_tape || other.context_id == task.context_id) && other.scope == task.scope
        });
        Box::pin(async move {
            let rows = self.database.read(sql.into(), values).await?;
            let mut logs = readable_logs(agent, rows, &open_runs, Purpose::Conversation);
            logs.sort_unstable_by_key(|log| Reverse((log.info.created, log.info.id)));
            Ok(logs)
        })
    }

    fn scope_of<'a>(&'a self, agent: &'a str, task: TaskId) -> Pending<'a, Option<Scope>> {
        const OWNER: &str = "SELECT owner FROM a2a_tasks WHERE id = $1 AND (agent = $2) IS TRUE";
        Box::pin(async move {
            let found = self.select(OWNER, values![task, agent], |row| row.scope(agent, 0));
            Ok(found.await?.pop())
        })
    }

    fn resend_keys<'a>(
        &'a self,
        agent: &'a str,
        since: Timestamp,
        limit: usize,
    ) -> Pending<'a, Vec<(u128, TaskId)>> {
        const KEYS: &str = "
            SELECT retry_key, id FROM a2a_tasks
            WHERE id >= $1 AND agent = $2 AND retry_key IS NOT NULL ORDER BY id DESC LIMIT $3";
        Box::pin(async move {
            // A shared database knows a resend by its own index.
            if self.database.replicas().is_some() {
                return Ok(Vec::new());
            }
            let values = values![first_id_at(since), agent, limit];
            let rows = self.database.read(KEYS.into(), values).await?;
            Ok(readable(rows, |row| {
                let key = u128::from_str_radix(row.text(0)?, 16).map_err(StoreError::damaged)?;
                Ok((key, row.id(1)?))
            }))
        })
    }

    fn abandoned<'a>(
        &'a self,
        agent: &'a str,
        own: bool,
    ) -> Pending<'a, Vec<(Scope, TaskId, u64)>> {
        let is_abandoned = self.database.is_abandoned(own);
        let sql = format!(
            "SELECT owner, id, length FROM a2a_tasks
             WHERE agent = $1 AND running = 1 AND ({is_abandoned})"
        );
        Box::pin(async move {
            let open_runs = self.database.open_runs(&|task| *task.scope.agent == *agent);
            let rows = self.database.read(sql.into(), values![agent]).await?;
            Ok(readable(rows, |row| {
                let id = row.id(1)?;
                let with_run = open_runs.get(&id).map_or(0, |run| run.end());
                Ok((row.scope(agent, 0)?, id, row.count(2)?.max(with_run)))
            }))
        })
    }

    fn expire<'a>(
        &'a self,
        agent: &'a str,
        cutoff: Timestamp,
        from: TaskId,
    ) -> Pending<'a, Option<TaskId>> {
        Box::pin(self.delete_expired(agent, cutoff, from))
    }

    fn erase<'a>(&'a self, scope: &'a Scope, from: Timestamp) -> Pending<'a, Erased> {
        Box::pin(self.delete_owned(scope, from))
    }

    fn purge(&self) -> Pending<'_, bool> {
        self.database.purge()
    }
}
