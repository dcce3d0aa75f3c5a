//! [`WakeupStore`] in SQL. `format-2.sql` says what keeps the column `due_at` true.

use std::sync::Arc;

use super::rows::{Row, SqlValue, owner, readable, values};
use super::{Database, SqlStore};
use crate::protocol::timestamp::Timestamp;
use crate::store::{Due, Pending, Scope, Signal, StoreError, StoredSignal, TaskId, WakeupStore};

/// The earliest due tasks of an agent.
pub(super) struct DueTasks<'a> {
    agent: &'a str,
    /// Only those that have this in their column `owner`.
    owner: Option<&'a str>,
    pub(super) now: Timestamp,
    limit: usize,
}

impl DueTasks<'_> {
    /// What follows `WHERE`, with its four parameters. The order picks the index.
    pub(super) fn selection(&self) -> (&'static str, Vec<SqlValue>) {
        // A database refuses a parameter that goes unused.
        const OF_ALL: &str = "agent = $1 AND $2 = '' AND due_at <= $3 ORDER BY due_at LIMIT $4";
        const OF_ONE: &str = "agent = $1 AND owner = $2 AND due_at IS NOT NULL
            AND due_at + 0 <= $3 ORDER BY due_at + 0 LIMIT $4";

        let selection = if self.owner.is_some() { OF_ONE } else { OF_ALL };
        let owner = self.owner.unwrap_or_default();
        (selection, values![self.agent, owner, self.now, self.limit])
    }
}

impl<D: Database> SqlStore<D> {
    /// The owners that have a due task, earliest first. It takes two steps in the index for each
    /// owner, and so never passes over an owner's tasks.
    async fn owners_with_due_tasks(
        &self,
        agent: &str,
        now: Timestamp,
    ) -> Result<Vec<String>, StoreError> {
        const OWNERS: &str = "
            WITH RECURSIVE owners(name) AS (
                SELECT (SELECT owner FROM a2a_tasks WHERE agent = $1 AND due_at IS NOT NULL
                        ORDER BY owner, due_at + 0 LIMIT 1)
                UNION ALL
                SELECT (SELECT owner FROM a2a_tasks WHERE agent = $1 AND due_at IS NOT NULL
                        AND owner > name ORDER BY owner, due_at + 0 LIMIT 1)
                FROM owners WHERE name IS NOT NULL
            ), firsts AS MATERIALIZED (
                SELECT name, (SELECT due_at + 0 FROM a2a_tasks
                              WHERE agent = $1 AND owner = name AND due_at IS NOT NULL
                              ORDER BY due_at + 0 LIMIT 1) AS earliest
                FROM owners
            )
            SELECT earliest, name FROM firsts WHERE earliest <= $2";

        let rows = self
            .database
            .read(OWNERS.into(), values![agent, now])
            .await?;
        let mut owners = readable(rows, |row| Ok((row.int(0)?, row.text(1)?.to_owned())));
        owners.sort_unstable();
        Ok(owners.into_iter().map(|(_, name)| name).collect())
    }

    /// Divides the limit among the owners that are not `skipped`.
    async fn due_of_others(
        &self,
        all: DueTasks<'_>,
        skipped: &[Arc<str>],
    ) -> Result<Vec<Row>, StoreError> {
        let mut owners = self.owners_with_due_tasks(all.agent, all.now).await?;
        owners.retain(|owner| !skipped.iter().any(|it| **it == **owner));
        let mut rows = Vec::new();
        for (place, owner) in owners.iter().enumerate() {
            let room = all.limit - rows.len();
            if room == 0 {
                break;
            }
            let of_owner = DueTasks {
                owner: Some(owner),
                limit: room.div_ceil(owners.len() - place),
                ..all
            };
            rows.extend(self.database.due(of_owner).await?);
        }
        Ok(rows)
    }
}

fn read_signal(row: &Row) -> Result<StoredSignal, StoreError> {
    let id = row.optional_text(3)?.map(str::to_owned);
    let signal = Signal::new(row.text(2)?.to_owned(), id, row.text(4)?.to_owned());
    Ok(StoredSignal::new(row.count(0)?, row.timestamp(1)?, signal))
}

impl<D: Database> WakeupStore for SqlStore<D> {
    fn due<'a>(
        &'a self,
        agent: &'a str,
        now: Timestamp,
        limit: usize,
        skipped: &'a [Arc<str>],
    ) -> Pending<'a, Due> {
        const NEXT: &str =
            "SELECT due_at FROM a2a_tasks WHERE agent = $1 AND due_at > $2 ORDER BY due_at LIMIT 1";
        Box::pin(async move {
            // This comes first, so that it cannot fail after tasks have been claimed.
            let next = self.database.read(NEXT.into(), values![agent, now]).await?;
            let next = readable(next, |row| row.timestamp(0)).pop();
            let all = DueTasks {
                agent,
                owner: None,
                now,
                limit,
            };
            let due = if skipped.is_empty() {
                self.database.due(all).await?
            } else {
                self.due_of_others(all, skipped).await?
            };
            let tasks = readable(due, |row| Ok((row.scope(agent, 0)?, row.id(1)?)));
            Ok(Due::new(tasks, next))
        })
    }

    fn put_signal<'a>(
        &'a self,
        scope: &'a Scope,
        task: TaskId,
        signal: &'a Signal,
        limit: usize,
    ) -> Pending<'a, bool> {
        const OPEN_TASK: &str = "a2a_tasks WHERE id = $1 AND (agent = $2 AND owner = $3
            AND state IN ('working', 'input-required', 'auth-required')) IS TRUE";

        // The lock on the task puts this wholly before or after an append that suspends it.
        let sql = format!(
            "INSERT INTO a2a_signals (task_id, sent, name, id, value)
             SELECT id, $4, $5, CAST($6 AS TEXT), $7 FROM {OPEN_TASK}
             AND (SELECT coalesce(sum(octet_length(value) + {overhead}), 0)
                  FROM a2a_signals WHERE task_id = $1) < $8
             {for_update} RETURNING number",
            overhead = Signal::OVERHEAD_BYTES,
            for_update = D::FOR_UPDATE,
        );
        let task = values![task, &*scope.agent, owner(scope)];
        let mut values = task.clone();
        values.extend(values![
            self.clock.now(),
            &*signal.name,
            signal.id.as_deref()
        ]);
        values.extend(values![&*signal.value, limit]);
        Box::pin(async move {
            if !self.database.write(sql.into(), values).await?.is_empty() {
                return Ok(true);
            }
            let find = format!("SELECT id FROM {OPEN_TASK}");
            if self.database.read(find.into(), task).await?.is_empty() {
                return Ok(false);
            }
            Err(StoreError::InboxFull)
        })
    }

    fn signals<'a>(&'a self, scope: &'a Scope, task: TaskId) -> Pending<'a, Vec<StoredSignal>> {
        const INBOX: &str = "
            SELECT s.number, s.sent, s.name, s.id, s.value
            FROM a2a_signals s JOIN a2a_tasks t ON t.id = s.task_id
            WHERE s.task_id = $1 AND (t.agent = $2 AND t.owner = $3) IS TRUE ORDER BY s.number";
        let values = values![task, &*scope.agent, owner(scope)];
        Box::pin(self.select(INBOX, values, read_signal))
    }
}
