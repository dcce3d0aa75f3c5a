//! [`SharedStore`], and claiming the tasks that are due.

use std::time::Duration;

use tokio::sync::broadcast;

use super::Postgres;
use crate::protocol::timestamp::id_text;
use crate::store::sql::Database;
use crate::store::sql::rows::{Row, owner, readable, values};
use crate::store::sql::wakeups::DueTasks;
use crate::store::{Pending, Scope, SharedStore, StoreError, TaskId};

/// Time enough to read a task and append to it. A replica that dies first delays it by this much.
const CLAIM: Duration = Duration::from_secs(5);

impl Postgres {
    fn me(&self) -> &str {
        &self.lease.replica_id
    }

    /// A claim moves `due_at` ahead, so that later calls do not even pass over the task.
    pub(super) async fn claim_due(&self, tasks: DueTasks<'_>) -> Result<Vec<Row>, StoreError> {
        let (selection, mut values) = tasks.selection();
        values.extend(values![self.me(), tasks.now.plus(CLAIM)]);
        let sql = format!(
            "WITH due AS MATERIALIZED (
                 SELECT owner, id, due_at FROM a2a_tasks t
                 WHERE (SELECT 1 FROM a2a_declines WHERE replica = $5 AND task_id = t.id) IS NULL
                 AND {selection} FOR UPDATE SKIP LOCKED
             ), claimed AS (
                 UPDATE a2a_tasks SET due_at = $6, runner = $5
                 WHERE id = ANY (ARRAY(SELECT id FROM due))
             )
             SELECT * FROM due"
        );
        let mut claimed = self.write(sql.into(), values).await?;
        claimed.sort_by_key(|row| row.int(2).ok());
        Ok(claimed)
    }
}

impl SharedStore for Postgres {
    fn changes(&self) -> broadcast::Receiver<TaskId> {
        self.lease.changes.subscribe()
    }

    fn lengths<'a>(&'a self, tasks: &'a [TaskId]) -> Pending<'a, Vec<(TaskId, u64)>> {
        const LENGTHS: &str =
            "SELECT id, length FROM a2a_tasks WHERE id = ANY (string_to_array($1, ' '))";
        Box::pin(async move {
            let ids: Vec<_> = tasks.iter().copied().map(id_text).collect();
            let rows = self.read(LENGTHS.into(), values![ids.join(" ")]).await?;
            Ok(readable(rows, |row| Ok((row.id(0)?, row.count(1)?))))
        })
    }

    fn task_with_resend_key(&self, key: u128) -> Pending<'_, Option<TaskId>> {
        const TASK: &str = "SELECT id FROM a2a_tasks WHERE retry_key = $1";
        Box::pin(async move {
            let rows = self
                .read(TASK.into(), values![format!("{key:032x}")])
                .await?;
            Ok(readable(rows, |row| row.id(0)).pop())
        })
    }

    fn join<'a>(&'a self, agent: &'a str) -> Pending<'a, ()> {
        const JOIN: &str = "
            UPDATE a2a_replicas SET agents = array_append(array_remove(agents, $2), $2)
            WHERE id = $1";
        Box::pin(async move {
            self.lease.agents().insert(agent.to_owned());
            self.write(JOIN.into(), values![self.me(), agent]).await?;
            Ok(())
        })
    }

    fn leave<'a>(&'a self, agent: &'a str) -> Pending<'a, ()> {
        const LEAVE: &str = "
            WITH gone AS (UPDATE a2a_replicas SET agents = array_remove(agents, $2) WHERE id = $1)
            SELECT a2a_reschedule(ARRAY(
                SELECT id FROM a2a_tasks
                WHERE agent = $2 AND due_at > $3 AND due_at <= $4
                AND runner = $1 AND due_at IS DISTINCT FROM wake_at
                FOR UPDATE SKIP LOCKED))::TEXT";
        Box::pin(async move {
            self.lease.agents().remove(agent);
            let now = self.lease.clock.now();
            let values = values![self.me(), agent, now, now.plus(CLAIM)];
            self.write(LEAVE.into(), values).await?;
            Ok(())
        })
    }

    fn decline<'a>(&'a self, scope: &'a Scope, task: TaskId, reason: &'a str) -> Pending<'a, ()> {
        const DECLINE: &str = "
            WITH task AS MATERIALIZED (
                SELECT id, runner FROM a2a_tasks WHERE id = $2 AND (
                    agent = $3 AND owner = $4
                    AND state IN ('working', 'input-required', 'auth-required')) IS TRUE
                FOR UPDATE
            ), declined AS (
                INSERT INTO a2a_declines SELECT $1, id, $5 FROM task
                ON CONFLICT (replica, task_id) DO UPDATE SET reason = $5
            )
            SELECT a2a_reschedule(ARRAY(SELECT id FROM task WHERE runner = $1))::TEXT";
        Box::pin(async move {
            let values = values![self.me(), task, &*scope.agent, owner(scope), reason];
            self.write(DECLINE.into(), values).await?;
            Ok(())
        })
    }

    fn declined_by_all<'a>(&'a self, agent: &'a str) -> Pending<'a, Vec<(Scope, TaskId, String)>> {
        // This replica is one of all, so it starts from its own few rows. OFFSET 0 keeps the
        // planner from starting with the many tasks that may be due.
        const DECLINED: &str = "
            SELECT t.owner, t.id, d.reason
            FROM a2a_declines d,
                LATERAL (SELECT * FROM a2a_tasks WHERE id = d.task_id OFFSET 0) t
            WHERE d.replica = $1 AND t.agent = $2 AND t.due_at <= $3
            AND NOT EXISTS (
                SELECT 1 FROM a2a_replicas r
                WHERE $2 = ANY (r.agents) AND (r.expires > a2a_now() OR $4 = 0)
                AND NOT EXISTS (SELECT 1 FROM a2a_declines WHERE replica = r.id AND task_id = t.id))";
        Box::pin(async move {
            let may_judge = self.lease.may_judge_others();
            let values = values![self.me(), agent, self.lease.clock.now(), may_judge];
            let rows = self.read(DECLINED.into(), values).await?;
            Ok(readable(rows, |row| {
                Ok((row.scope(agent, 0)?, row.id(1)?, row.text(2)?.to_owned()))
            }))
        })
    }
}
