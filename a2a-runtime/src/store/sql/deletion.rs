//! Deleting tasks in batches so small that other writes do not notice them.

use super::rows::{Row, owner, readable, values};
use super::{Database, SqlStore};
use crate::protocol::timestamp::{Timestamp, first_id_at};
use crate::store::queries::{OWED_GRACE, fitting};
use crate::store::{Erased, Scope, StoreError, TaskId};

/// About the largest group of appends, so that retention keeps up with them.
const BATCH_TASKS: usize = 500;
/// SQLite overwrites all that it deletes.
const BATCH_BYTES: usize = 4 << 20;
/// The size of the task `t`. `octet_length` does not read its text.
const BYTES: &str = "(SELECT CAST(coalesce(sum(octet_length(body)), 0) AS BIGINT)
                      FROM a2a_entries WHERE task_id = t.id)";
const IS_UNFINISHED: &str = "state IN ('working', 'input-required', 'auth-required')";

/// Cuts rows that begin with [`BYTES`] down to one batch.
fn one_batch(mut rows: Vec<Row>) -> Vec<Row> {
    let sizes = rows.iter().map(|row| row.count(0).unwrap_or(0) as usize);
    rows.truncate(fitting(sizes, BATCH_BYTES));
    rows
}

impl<D: Database> SqlStore<D> {
    pub(super) async fn delete_expired(
        &self,
        agent: &str,
        cutoff: Timestamp,
        from: TaskId,
    ) -> Result<Option<TaskId>, StoreError> {
        // IS TRUE and `|| ''` each hide a condition from the planner, to keep it on the right index.
        // With NOT EXISTS, PostgreSQL may hash all of the agent's tasks for each batch.
        const DELETE: &str = "
            DELETE FROM a2a_tasks AS t WHERE id > $1 AND id <= $2 AND (
                agent = $3 AND updated < $4 AND state <> 'working' AND running = 0
                AND due_at IS NULL
                AND (updated < $5 OR (SELECT 1 FROM a2a_webhooks w
                    WHERE w.task_id = t.id AND w.cursor + 0 < w.target LIMIT 1) IS NULL)
                AND (fixed_tape = 1 OR (
                    (SELECT 1 FROM a2a_tasks o WHERE o.context_id = t.context_id
                        AND o.owner = t.owner AND o.agent = $3 AND o.updated >= $4
                        LIMIT 1) IS NULL
                    AND (SELECT 1 FROM a2a_tasks o WHERE o.context_id = t.context_id
                        AND o.owner || '' = t.owner AND o.agent = $3
                        AND (o.state = 'working' OR o.running = 1 OR o.due_at IS NOT NULL) IS TRUE
                        LIMIT 1) IS NULL))
            ) IS TRUE";

        // Ids begin with their time, so a task that is old enough has a low one.
        let sql = format!(
            "SELECT {BYTES}, id FROM a2a_tasks t WHERE id > $1 AND id < $2 ORDER BY id LIMIT $3"
        );
        let values = values![from, first_id_at(cutoff), BATCH_TASKS];
        let batch = one_batch(self.database.read(sql.into(), values).await?);
        let Some(last) = readable(batch, |row| row.id(1)).pop() else {
            return Ok(None);
        };
        let values = values![from, last, agent, cutoff, cutoff.minus(OWED_GRACE)];
        self.database.write(DELETE.into(), values).await?;
        Ok(Some(last))
    }

    pub(super) async fn delete_owned(
        &self,
        scope: &Scope,
        from: Timestamp,
    ) -> Result<Erased, StoreError> {
        const OWNED: &str = "agent = $1 AND owner = $2 AND owner <> '' AND updated >= $3";

        let sql = format!(
            "SELECT {BYTES}, updated, CASE WHEN {IS_UNFINISHED} THEN id END
             FROM a2a_tasks t WHERE {OWNED} ORDER BY updated LIMIT $4"
        );
        let values = values![&*scope.agent, owner(scope), from, BATCH_TASKS];
        let batch = one_batch(self.database.read(sql.into(), values).await?);
        let Some(last) = batch.last() else {
            return Ok(Erased::default());
        };
        let last = last.timestamp(1)?;
        let mut unfinished = Vec::new();
        for row in &batch {
            if row.optional_text(2)?.is_some() {
                unfinished.push(row.id(2)?);
            }
        }

        let sql = format!(
            "DELETE FROM a2a_tasks WHERE {OWNED} AND updated <= $4 AND NOT {IS_UNFINISHED}
             RETURNING length"
        );
        let values = values![&*scope.agent, owner(scope), from, last];
        let deleted = self.database.write(sql.into(), values).await?;
        Ok(Erased::new(deleted.len() as u64, unfinished, Some(last)))
    }
}
