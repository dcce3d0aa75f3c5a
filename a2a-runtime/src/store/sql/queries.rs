//! [`TaskQueries`] in SQL.

use std::cmp::Reverse;

use super::logs::{Purpose, log_columns, readable_logs};
use super::rows::{SqlValue, owner, readable, to_json, values};
use super::{Database, SqlStore};
use crate::log::entry::last_status;
use crate::protocol::timestamp::{Timestamp, first_id_at};
use crate::store::{
    ListQuery, Pending, Position, Record, Scope, StoreError, TaskId, TaskInfo, TaskLog, TaskQueries,
};

const EXPIRY_BATCH: usize = 100;
/// Comes after every task.
const END: Position = (Timestamp(i64::MAX), TaskId::max());

impl<D: Database> SqlStore<D> {
    /// The logs of some tasks, latest start first. `selection` is what follows `WHERE`.
    async fn logs(
        &self,
        agent: &str,
        selection: &str,
        values: Vec<SqlValue>,
        purpose: Purpose,
    ) -> Result<Vec<TaskLog>, StoreError> {
        let mut columns = log_columns!().to_owned();
        if let Purpose::Conversation {
            largest: Some(largest),
        } = purpose
        {
            // Both databases know this length without reading the body.
            let omitted = to_json(&Record::OMITTED);
            let body = format!(
                "CASE WHEN octet_length(e.body) > {largest} THEN '{omitted}' ELSE e.body END"
            );
            columns = columns.replace("e.body", &body);
        }
        let kinds = match purpose {
            Purpose::ListWithoutOutput => "AND e.kind IN ('message', 'status')",
            Purpose::List | Purpose::Conversation { .. } => "",
        };
        let sql = format!(
            "SELECT {columns} FROM (SELECT * FROM a2a_tasks WHERE {selection}) t
             LEFT JOIN a2a_entries e ON e.task_id = t.id {kinds}"
        );
        let rows = self.database.read(sql.into(), values).await?;
        let mut logs = readable_logs(agent, rows, purpose);
        logs.sort_unstable_by_key(|log| Reverse((log.info.created, log.info.id)));
        Ok(logs)
    }

    async fn list_page(&self, query: &ListQuery) -> Result<Vec<TaskLog>, StoreError> {
        let (matching, mut values) = list_condition(query);
        let (at, id) = query.before.unwrap_or(END);
        values.extend(values![at, id, query.limit]);
        let selection = format!(
            "{matching} AND updated <= $6 AND (updated < $6 OR id < $7)
             ORDER BY updated DESC, id DESC LIMIT $8"
        );
        let purpose = if query.with_output {
            Purpose::List
        } else {
            Purpose::ListWithoutOutput
        };
        let agent = &query.scope.agent;
        let mut page = self.logs(agent, &selection, values, purpose).await?;
        page.sort_by_cached_key(|log| {
            let updated = last_status(&log.entries).map(|(_, at)| at);
            Reverse((updated, log.info.id))
        });
        Ok(page)
    }

    async fn list_total(&self, query: &ListQuery) -> Result<u64, StoreError> {
        const COUNTED: &str =
            "SELECT tasks FROM a2a_counts WHERE agent = $1 AND owner = $2 AND context_id = $3";
        let (matching, mut values) = list_condition(query);
        let sql = if query.state.is_some() || query.since.is_some() {
            format!("SELECT count(*) FROM a2a_tasks WHERE {matching}")
        } else {
            values.truncate(3);
            COUNTED.to_owned()
        };
        let total = self.select(sql, values, |row| row.count(0)).await?;
        Ok(total.first().copied().unwrap_or(0))
    }
}

/// The condition for a list's tasks on all pages, with its five parameters. A database refuses a
/// parameter that goes unused, so one that does not apply is compared with its own empty value.
fn list_condition(query: &ListQuery) -> (String, Vec<SqlValue>) {
    let context_id = query.context_id.as_deref().unwrap_or_default();
    let in_context = if context_id.is_empty() {
        "owner <> '' AND $3 = ''"
    } else {
        "context_id = $3"
    };
    let in_state = if query.state.is_some() {
        "state = $5"
    } else {
        "$5 = ''"
    };
    let condition =
        format!("agent = $1 AND owner = $2 AND {in_context} AND updated >= $4 AND {in_state}");
    let since = query.since.unwrap_or(Timestamp(i64::MIN));
    let state = query.state.map_or("", |state| state.word());
    let scope = &query.scope;
    let values = values![&*scope.agent, owner(scope), context_id, since, state];
    (condition, values)
}

impl<D: Database> TaskQueries for SqlStore<D> {
    fn list<'a>(&'a self, query: &'a ListQuery) -> Pending<'a, (Vec<TaskLog>, u64)> {
        Box::pin(async move { tokio::try_join!(self.list_page(query), self.list_total(query)) })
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
        let selection = format!(
            "agent = $1 AND owner = $2 AND {in_conversation} AND {updated} >= $4
             AND {created} <= $5 AND ({created} < $5 OR id < $6)
             ORDER BY {created} DESC, id DESC LIMIT $7"
        );
        let agent = &*task.scope.agent;
        let since = since.unwrap_or_default();
        let (at, id) = before.unwrap_or(END);
        let values = values![agent, owner(&task.scope), name, since, at, id, limit];
        Box::pin(async move {
            self.logs(agent, &selection, values, Purpose::Conversation { largest })
                .await
        })
    }

    fn recent<'a>(&'a self, agent: &'a str, limit: usize) -> Pending<'a, Vec<TaskLog>> {
        let selection = "agent = $1 ORDER BY id DESC LIMIT $2";
        let values = values![agent, limit];
        Box::pin(self.logs(agent, selection, values, Purpose::ListWithoutOutput))
    }

    fn scope_of<'a>(&'a self, agent: &'a str, task: TaskId) -> Pending<'a, Option<Scope>> {
        const OWNER: &str = "SELECT owner FROM a2a_tasks WHERE id = $1 AND (agent = $2) IS TRUE";
        Box::pin(async move {
            let found = self.select(OWNER, values![task, agent], |row| row.scope(agent, 0));
            Ok(found.await?.pop())
        })
    }

    fn retry_keys<'a>(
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
            let rows = self.database.read(sql.into(), values![agent]).await?;
            Ok(readable(rows, |row| {
                Ok((row.scope(agent, 0)?, row.id(1)?, row.count(2)?))
            }))
        })
    }

    fn expire<'a>(
        &'a self,
        agent: &'a str,
        cutoff: Timestamp,
        from: TaskId,
    ) -> Pending<'a, Option<TaskId>> {
        // Ids begin with their time, so a task that is old enough has a low one.
        const BATCH: &str =
            "SELECT id FROM a2a_tasks WHERE id > $1 AND id < $2 ORDER BY id LIMIT $3";
        // IS TRUE and `|| ''` each hide a condition from the planner, to keep it on the right index.
        // With NOT EXISTS, PostgreSQL may hash all of the agent's tasks for each batch.
        const DELETE: &str = "
            DELETE FROM a2a_tasks AS t WHERE id > $1 AND id <= $2 AND (
                agent = $3 AND updated < $4 AND state <> 'working' AND running = 0
                AND due_at IS NULL AND (fixed_tape = 1 OR (
                    (SELECT 1 FROM a2a_tasks o WHERE o.context_id = t.context_id
                        AND o.owner = t.owner AND o.agent = $3 AND o.updated >= $4
                        LIMIT 1) IS NULL
                    AND (SELECT 1 FROM a2a_tasks o WHERE o.context_id = t.context_id
                        AND o.owner || '' = t.owner AND o.agent = $3
                        AND (o.state = 'working' OR o.running = 1 OR o.due_at IS NOT NULL) IS TRUE
                        LIMIT 1) IS NULL))
            ) IS TRUE";
        Box::pin(async move {
            let values = values![from, first_id_at(cutoff), EXPIRY_BATCH];
            let rows = self.database.read(BATCH.into(), values).await?;
            let Some(last) = readable(rows, |row| row.id(0)).pop() else {
                return Ok(None);
            };
            let values = values![from, last, agent, cutoff];
            self.database.write(DELETE.into(), values).await?;
            Ok(Some(last))
        })
    }
}
