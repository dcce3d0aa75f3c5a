//! [`Store`] in SQL.

use std::cmp::Reverse;
use std::time::Duration;

use futures_util::future::BoxFuture;
use tokio::sync::broadcast;

use super::rows::{Cell, Row, cells, log_columns, logs, owner, to_json};
use super::{Database, SqlStore, UNFINISHED};
use crate::log::entry::last_status;
use crate::protocol::request::PushConfig;
use crate::protocol::timestamp::{Timestamp, first_id_at, id_text, micros};
use crate::store::{
    Append, Claim, ListQuery, Pending, Position, Scope, Store, StoreError, TaskId, TaskInfo,
    TaskLog, Webhook,
};

const EXPIRY_BATCH: usize = 100;
const END: Position = (Timestamp(i64::MAX), TaskId::max());

impl<D: Database> SqlStore<D> {
    /// The logs of the tasks that `choice` picks, which is what follows `WHERE`.
    async fn logs(
        &self,
        agent: &str,
        choice: &str,
        only: &str,
        values: Vec<Cell>,
    ) -> Result<Vec<TaskLog>, StoreError> {
        let sql = format!(
            "SELECT {} FROM (SELECT * FROM a2a_tasks WHERE {choice}) t JOIN a2a_entries e ON e.task_id = t.id {only}",
            log_columns!()
        );
        let mut logs = logs(agent, self.0.read(sql.into(), values).await?)?;
        logs.sort_unstable_by_key(|log| Reverse((log.info.created, log.info.id)));
        Ok(logs)
    }

    async fn select<T>(
        &self,
        sql: String,
        values: Vec<Cell>,
        read: impl Fn(&Row) -> Result<T, StoreError>,
    ) -> Result<Vec<T>, StoreError> {
        self.0
            .read(sql.into(), values)
            .await?
            .iter()
            .map(read)
            .collect()
    }
}

impl<D: Database> Store for SqlStore<D> {
    fn describe(&self) -> String {
        self.0.describe()
    }

    fn append(&self, append: Append) -> Pending<'_, ()> {
        self.0.append(append.into())
    }

    fn read<'a>(&'a self, scope: &'a Scope, id: TaskId, from: u64) -> Pending<'a, Option<TaskLog>> {
        const SQL: &str = concat!(
            "SELECT ",
            log_columns!(),
            " FROM a2a_tasks t LEFT JOIN a2a_entries e ON e.task_id = t.id AND e.seq >= $4",
            " WHERE t.id = $1 AND (t.agent = $2 AND t.owner = $3) IS TRUE"
        );
        Box::pin(async move {
            let rows = self
                .0
                .read(SQL.into(), cells![id, &*scope.agent, owner(scope), from])
                .await?;
            Ok(logs(&scope.agent, rows)?.pop())
        })
    }

    fn list<'a>(&'a self, query: &'a ListQuery) -> Pending<'a, (Vec<TaskLog>, u64)> {
        Box::pin(async move {
            let context = query.context_id.as_deref().unwrap_or_default();
            let mut values = cells![&*query.scope.agent, owner(&query.scope), context];
            let mut count =
                "SELECT tasks FROM a2a_counts WHERE agent = $1 AND owner = $2 AND context_id = $3"
                    .to_owned();
            let mut count_values = values.clone();
            let shelf = if context.is_empty() {
                "owner <> '' AND $3 = ''"
            } else {
                "context_id = $3"
            };
            let state = if query.state.is_some() {
                "state = $5"
            } else {
                "$5 = ''"
            };
            let matching =
                format!("agent = $1 AND owner = $2 AND {shelf} AND updated >= $4 AND {state}");
            values.extend(cells![
                query.since.map_or(i64::MIN, |at| at.0),
                query.state.map_or("", |it| it.word())
            ]);
            if query.state.is_some() || query.since.is_some() {
                (count, count_values) = (
                    format!("SELECT count(*) FROM a2a_tasks WHERE {matching}"),
                    values.clone(),
                );
            }
            let (at, id) = query.before.unwrap_or(END);
            values.extend(cells![at, id, query.limit]);
            let page = format!(
                "{matching} AND updated <= $6 AND (updated < $6 OR id < $7) ORDER BY updated DESC, id DESC LIMIT $8"
            );
            let only = if query.with_output {
                ""
            } else {
                "AND e.kind IN ('message', 'resumed', 'status')"
            };
            let (mut tasks, total) = tokio::try_join!(
                self.logs(&query.scope.agent, &page, only, values),
                self.select(count, count_values, |row| row.int(0)),
            )?;
            tasks.sort_by_cached_key(|log| {
                Reverse((last_status(&log.entries).map(|(_, at)| at), log.info.id))
            });
            Ok((tasks, total.first().map_or(0, |total| total.unsigned_abs())))
        })
    }

    fn conversation<'a>(
        &'a self,
        task: &'a TaskInfo,
        before: Option<Position>,
        since: Option<Timestamp>,
        limit: usize,
    ) -> Pending<'a, Vec<TaskLog>> {
        Box::pin(async move {
            let (shelf, name) = match task.fixed_tape {
                true => ("fixed_tape = 1 AND tape", &*task.tape),
                false => ("context_id", &*task.context_id),
            };
            // Adding 0 keeps the database off the index of that column.
            let (created, updated) = if since.is_some() {
                ("created + 0", "updated")
            } else {
                ("created", "updated + 0")
            };
            let choice = format!(
                "agent = $1 AND owner = $2 AND {shelf} = $3 AND {created} <= $4 AND ({created} < $4 OR id < $5) \
                 AND {updated} >= $7 ORDER BY {created} DESC, id DESC LIMIT $6"
            );
            let (at, id) = before.unwrap_or(END);
            let values = cells![
                &*task.scope.agent,
                owner(&task.scope),
                name,
                at,
                id,
                limit,
                since.unwrap_or_default()
            ];
            self.logs(&task.scope.agent, &choice, "", values).await
        })
    }

    fn recent<'a>(&'a self, agent: &'a str, limit: usize) -> Pending<'a, Vec<TaskLog>> {
        let only = "AND e.kind IN ('message', 'resumed', 'status')";
        Box::pin(self.logs(
            agent,
            "agent = $1 ORDER BY id DESC LIMIT $2",
            only,
            cells![agent, limit],
        ))
    }

    fn expire<'a>(
        &'a self,
        agent: &'a str,
        cutoff: Timestamp,
        from: TaskId,
    ) -> Pending<'a, Option<TaskId>> {
        const DELETE: &str = "
            DELETE FROM a2a_tasks WHERE id > $1 AND id <= $2 AND (agent = $3 AND updated < $4 AND state <> 'working'
            AND (fixed_tape = 1 OR (
                NOT EXISTS (SELECT 1 FROM a2a_tasks o WHERE o.context_id = a2a_tasks.context_id
                    AND o.owner = a2a_tasks.owner AND o.agent = $3 AND o.updated >= $4)
                AND NOT EXISTS (SELECT 1 FROM a2a_tasks o WHERE o.agent = $3 AND o.context_id = a2a_tasks.context_id
                    AND o.state = 'working' AND o.owner || '' = a2a_tasks.owner)))) IS TRUE";
        Box::pin(async move {
            let old = "SELECT id FROM a2a_tasks WHERE id > $1 AND id < $2 ORDER BY id LIMIT $3";
            let batch = self.select(
                old.into(),
                cells![from, first_id_at(cutoff), EXPIRY_BATCH],
                |row| row.id(0),
            );
            let Some(last) = batch.await?.pop() else {
                return Ok(None);
            };
            self.0
                .write(DELETE.into(), cells![from, last, agent, cutoff])
                .await?;
            Ok(Some(last))
        })
    }

    fn put_webhook(&self, webhook: Webhook, cap: usize) -> Pending<'_, bool> {
        Box::pin(async move {
            let Webhook {
                scope,
                task,
                id,
                config,
                legacy,
                cursor,
            } = webhook;
            let sql = format!(
                "INSERT INTO a2a_webhooks (task_id, id, agent, owner, config, secret, legacy, cursor, target)
                 SELECT id, $4, agent, owner, $5, CASE WHEN state {UNFINISHED} OR $8 < length THEN $6 END,
                        $7, coalesce($8, length), length
                 FROM a2a_tasks WHERE id = $1 AND agent = $2 AND owner = $3
                 AND (SELECT count(*) FROM a2a_webhooks WHERE task_id = $1 AND id <> $4) < $9 {}
                 ON CONFLICT (task_id, id) DO UPDATE SET config = $5, legacy = $7,
                     secret = CASE WHEN a2a_webhooks.secret IS NOT NULL THEN $6 END
                 RETURNING id",
                D::LOCK
            );
            let (public, secret) = (to_json(&config.clone().without_secrets()), to_json(&config));
            let values = cells![
                task,
                &*scope.agent,
                owner(&scope),
                id,
                public,
                secret,
                legacy,
                cursor,
                cap
            ];
            Ok(!self.0.write(sql.into(), values).await?.is_empty())
        })
    }

    fn webhooks<'a>(&'a self, scope: &'a Scope, task: TaskId) -> Pending<'a, Vec<PushConfig>> {
        Box::pin(async move {
            let sql = "SELECT coalesce(secret, config) FROM a2a_webhooks WHERE task_id = $1 AND agent = $2 AND owner = $3";
            let values = cells![task, &*scope.agent, owner(scope)];
            let mut configs: Vec<PushConfig> =
                self.select(sql.into(), values, |row| row.json(0)).await?;
            configs.sort_by(|one, other| one.id.cmp(&other.id));
            Ok(configs)
        })
    }

    fn delete_webhook<'a>(
        &'a self,
        scope: &'a Scope,
        task: TaskId,
        id: &'a str,
    ) -> Pending<'a, ()> {
        let sql =
            "DELETE FROM a2a_webhooks WHERE task_id = $1 AND id = $2 AND agent = $3 AND owner = $4";
        let deleted = self
            .0
            .write(sql.into(), cells![task, id, &*scope.agent, owner(scope)]);
        Box::pin(async move { deleted.await.map(drop) })
    }

    fn claim_webhooks<'a>(
        &'a self,
        agent: &'a str,
        limit: usize,
        lease: Duration,
    ) -> Pending<'a, Vec<Claim>> {
        Box::pin(async move {
            let sql = format!(
                "UPDATE a2a_webhooks SET not_before = {now} + $3, claim = claim + 1 WHERE (task_id, id) IN (
                     SELECT task_id, id FROM a2a_webhooks WHERE agent = $1 AND cursor < target AND not_before <= {now}
                     ORDER BY not_before LIMIT $2 {})
                 RETURNING owner, task_id, id, coalesce(secret, config), legacy, cursor, failures, claim",
                D::LOCK_FREE,
                now = D::NOW,
            );
            let claim = |row: &Row| {
                let webhook = Webhook {
                    scope: row.scope(agent, 0)?,
                    task: row.id(1)?,
                    id: row.text(2)?.to_owned(),
                    config: row.json(3)?,
                    legacy: row.int(4)? == 1,
                    cursor: Some(row.int(5)?.unsigned_abs()),
                };
                Ok(Claim {
                    webhook,
                    failures: row.int(6)? as u32,
                    token: row.int(7)?,
                })
            };
            self.0
                .write(sql.into(), cells![agent, limit, micros(lease)])
                .await?
                .iter()
                .map(claim)
                .collect()
        })
    }

    fn save_claim<'a>(
        &'a self,
        claim: &'a Claim,
        hold: Duration,
        ended: bool,
    ) -> Pending<'a, bool> {
        let sql = format!(
            "UPDATE a2a_webhooks SET cursor = $4, failures = $5, not_before = {} + $6, secret = {}
             WHERE task_id = $1 AND id = $2 AND claim = $3 RETURNING id",
            D::NOW,
            if ended { "NULL" } else { "secret" },
        );
        let Webhook {
            task, id, cursor, ..
        } = &claim.webhook;
        let values = cells![
            *task,
            &**id,
            claim.token,
            *cursor,
            i64::from(claim.failures),
            micros(hold)
        ];
        Box::pin(async move { Ok(!self.0.write(sql.into(), values).await?.is_empty()) })
    }

    fn retry_keys<'a>(
        &'a self,
        agent: &'a str,
        since: Timestamp,
        limit: usize,
    ) -> Pending<'a, Vec<(u128, TaskId)>> {
        let sql = "SELECT retry_key, id FROM a2a_tasks
                   WHERE id >= $1 AND agent = $2 AND retry_key IS NOT NULL ORDER BY id DESC LIMIT $3";
        // A shared database knows a retry by its own index.
        let limit = if self.0.changes().is_some() { 0 } else { limit };
        Box::pin(self.select(
            sql.into(),
            cells![first_id_at(since), agent, limit],
            |row| Ok((row.retry_key(0)?, row.id(1)?)),
        ))
    }

    fn abandoned<'a>(
        &'a self,
        agent: &'a str,
        own: bool,
    ) -> Pending<'a, Vec<(Scope, TaskId, u64)>> {
        let condition = self.0.abandoned(own);
        let sql = format!(
            "SELECT owner, id, length FROM a2a_tasks WHERE agent = $1 AND state = 'working' AND ({condition})"
        );
        Box::pin(self.select(sql, cells![agent], move |row| {
            Ok((row.scope(agent, 0)?, row.id(1)?, row.int(2)?.unsigned_abs()))
        }))
    }

    fn changes(&self) -> Option<broadcast::Receiver<TaskId>> {
        self.0.changes()
    }

    fn lengths<'a>(&'a self, tasks: &'a [TaskId]) -> Pending<'a, Vec<(TaskId, u64)>> {
        let rows = self.0.lengths(
            tasks
                .iter()
                .map(|id| id_text(*id))
                .collect::<Vec<_>>()
                .join(" "),
        );
        Box::pin(async move {
            rows.await?
                .iter()
                .map(|row| Ok((row.id(0)?, row.int(1)?.unsigned_abs())))
                .collect()
        })
    }

    fn close(&self) -> BoxFuture<'_, ()> {
        self.0.close()
    }
}
