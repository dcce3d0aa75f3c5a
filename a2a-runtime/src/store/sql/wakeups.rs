//! [`WakeupStore`] in SQL. `format-2.sql` says what keeps the column `due_at` true.

use super::rows::{Row, owner, readable, values};
use super::{Database, SqlStore};
use crate::protocol::timestamp::Timestamp;
use crate::store::{Due, Pending, Scope, Signal, StoreError, StoredSignal, TaskId, WakeupStore};

fn read_signal(row: &Row) -> Result<StoredSignal, StoreError> {
    let id = row.optional_text(3)?.map(str::to_owned);
    let signal = Signal::new(row.text(2)?.to_owned(), id, row.text(4)?.to_owned());
    Ok(StoredSignal::new(row.count(0)?, row.timestamp(1)?, signal))
}

impl<D: Database> WakeupStore for SqlStore<D> {
    fn due<'a>(&'a self, agent: &'a str, now: Timestamp, limit: usize) -> Pending<'a, Due> {
        const NEXT: &str =
            "SELECT due_at FROM a2a_tasks WHERE agent = $1 AND due_at > $2 ORDER BY due_at LIMIT 1";
        Box::pin(async move {
            // This comes first, so that it cannot fail after tasks have been claimed.
            let next = self.database.read(NEXT.into(), values![agent, now]).await?;
            let next = readable(next, |row| row.timestamp(0)).pop();
            let due = self.database.due(agent, now, limit).await?;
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
