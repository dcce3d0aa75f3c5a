//! What SQLite and PostgreSQL share: the tables, and every statement but the append.

mod append;
mod deletion;
mod lists;
mod logs;
mod migration;
#[cfg(feature = "postgres")]
pub(super) mod postgres;
mod queries;
mod rows;
mod runs;
mod search;
#[cfg(feature = "sqlite")]
pub(super) mod sqlite;
mod wakeups;
#[cfg(feature = "push")]
mod webhooks;

use std::borrow::Cow;
use std::sync::Arc;

use futures_util::future::BoxFuture;

use self::logs::{log_columns, whole_log};
use self::rows::{Row, SqlValue, owner, values};
use self::runs::{ChunkRun, OpenRuns};
use self::wakeups::DueTasks;
use super::{
    Append, Clock, LogEntry, Path, Pending, Record, Scope, SharedStore, Store, StoreError, TaskId,
    TaskInfo, TaskLog, TaskQueries, WakeupStore, WebhookStore,
};
use crate::log::record::Status;
use crate::protocol::timestamp::{Timestamp, new_id};

/// The text of a statement.
type Sql = Cow<'static, str>;

/// A database. Statements number their parameters as `$1`, and use only `BIGINT` and `TEXT`.
trait Database: Send + Sync + 'static {
    /// Ends a `SELECT` whose rows no one else may change meanwhile.
    const FOR_UPDATE: &str;

    /// A condition for the rows that `SELECT … {selection}` gives, passing over those that someone
    /// else holds. The selection runs once, and each of its rows is found directly.
    #[cfg(feature = "push")]
    fn is_taken_by(selection: &str) -> String;
    fn describe(&self) -> String;
    fn read(&self, sql: Sql, values: Vec<SqlValue>) -> Pending<'_, Vec<Row>>;
    fn write(&self, sql: Sql, values: Vec<SqlValue>) -> Pending<'_, Vec<Row>>;
    fn append(&self, append: Append) -> Pending<'_, ()>;
    /// A task's committed chunks that may have no row yet. Ask before reading its rows: a run
    /// that is folded in between is then among those.
    fn open_run(&self, _task: TaskId) -> Option<ChunkRun> {
        None
    }
    /// As `open_run`, for many tasks.
    fn open_runs(&self, _is_wanted: &dyn Fn(&TaskInfo) -> bool) -> OpenRuns {
        OpenRuns::new()
    }
    /// The `owner` and `id` of these tasks, in order. A shared database claims them.
    fn due<'a>(&'a self, tasks: DueTasks<'a>) -> Pending<'a, Vec<Row>>;
    /// An SQL condition for the running tasks that no live process runs, or with `own` this one.
    fn is_abandoned(&self, own: bool) -> String;
    /// As [`TaskQueries::purge`].
    fn purge(&self) -> Pending<'_, bool>;
    fn replicas(&self) -> Option<&dyn SharedStore>;
    fn close(&self) -> BoxFuture<'_, ()>;
}

struct SqlStore<D> {
    database: D,
    clock: Arc<Clock>,
}

impl<D: Database> SqlStore<D> {
    /// Reads each row of a query as one value.
    async fn select<T>(
        &self,
        sql: impl Into<Sql>,
        values: Vec<SqlValue>,
        read: impl Fn(&Row) -> Result<T, StoreError>,
    ) -> Result<Vec<T>, StoreError> {
        let rows = self.database.read(sql.into(), values).await?;
        rows.iter().map(read).collect()
    }
}

impl<D: Database> Store for SqlStore<D> {
    fn describe(&self) -> String {
        self.database.describe()
    }

    fn now(&self) -> Timestamp {
        self.clock.now()
    }

    fn append(&self, append: Append) -> Pending<'_, ()> {
        self.database.append(append)
    }

    fn read<'a>(&'a self, scope: &'a Scope, id: TaskId, from: u64) -> Pending<'a, Option<TaskLog>> {
        // IS TRUE hides the scope from the planner, which could else pick a worse index than the key.
        const READ: &str = concat!(
            "SELECT ",
            log_columns!(),
            " FROM a2a_tasks t LEFT JOIN a2a_entries e ON e.task_id = t.id AND e.seq >= $4",
            " WHERE t.id = $1 AND (t.agent = $2 AND t.owner = $3) IS TRUE"
        );
        Box::pin(async move {
            let values = values![id, &*scope.agent, owner(scope), from];
            let open_run = self.database.open_run(id);
            let rows = self.database.read(READ.into(), values).await?;
            whole_log(&scope.agent, rows, open_run.as_ref(), from)
        })
    }

    fn is_durable(&self) -> bool {
        true
    }

    fn is_full(&self) -> bool {
        false
    }

    fn check_writable(&self) -> Pending<'_, ()> {
        // This also deletes what an earlier check left, if its process died in between.
        const DELETE: &str =
            "DELETE FROM a2a_tasks WHERE context_id = $1 AND owner = '' AND agent = ''";
        Box::pin(async move {
            self.append(trial_task(self.now())).await?;
            self.database.write(DELETE.into(), values![TRIAL]).await?;
            Ok(())
        })
    }

    fn queries(&self) -> &dyn TaskQueries {
        self
    }

    fn wakeups(&self) -> &dyn WakeupStore {
        self
    }

    fn webhooks(&self) -> Option<&dyn WebhookStore> {
        cfg_select! {
            feature = "push" => Some(self),
            _ => None,
        }
    }

    fn replicas(&self) -> Option<&dyn SharedStore> {
        self.database.replicas()
    }

    fn close(&self) -> BoxFuture<'_, ()> {
        self.database.close()
    }
}

/// The context, tape and skill of a [`trial_task`].
const TRIAL: &str = "write-check";

/// A finished task the size of a small send. No agent has an empty id, so no one ever sees it.
fn trial_task(created: Timestamp) -> Append {
    let task = TaskInfo {
        id: new_id(created),
        scope: Scope {
            agent: "".into(),
            owner: None,
        },
        context_id: TRIAL.into(),
        tape: TRIAL.into(),
        fixed_tape: false,
        skill: TRIAL.into(),
        created,
    };
    let status = Status::failed("x".repeat(1000));
    let entry = LogEntry::new(created, Path::default(), Record::Status(status));
    Append::new(Arc::new(task), Some(0), vec![Arc::new(entry)])
}
