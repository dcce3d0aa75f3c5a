//! What SQLite and PostgreSQL share: the tables, and every statement but the append.

mod append;
mod logs;
#[cfg(feature = "postgres")]
pub(super) mod postgres;
mod queries;
mod rows;
#[cfg(feature = "sqlite")]
pub(super) mod sqlite;
#[cfg(feature = "push")]
mod webhooks;

use std::borrow::Cow;
use std::sync::Arc;

use futures_util::future::BoxFuture;

use self::append::AppendRows;
use self::logs::{log_columns, whole_log};
use self::rows::{Row, SqlValue, owner, values};
use super::{
    Append, LogEntry, Pending, Record, Scope, SharedStore, Store, StoreError, TaskId, TaskInfo,
    TaskLog, TaskQueries, WebhookStore,
};
use crate::error::{Error, FailureKind};
use crate::log::entry::Status;
use crate::protocol::timestamp::{Timestamp, new_id};

/// The tables of format 1. Later formats add migrations, and leave this as it is.
const FORMAT_1: &str = include_str!("format-1.sql");

/// The text of a statement.
type Sql = Cow<'static, str>;

/// A database. Statements number their parameters as `$1`, and use only `BIGINT` and `TEXT`.
trait Database: Send + Sync + 'static {
    /// The database's clock, in microseconds.
    #[cfg(feature = "push")]
    const NOW: &str;
    /// Ends a `SELECT` whose rows no one else may change meanwhile.
    #[cfg(feature = "push")]
    const FOR_UPDATE: &str;
    /// As `FOR_UPDATE`, passing over the rows that someone else holds.
    #[cfg(feature = "push")]
    const SKIP_LOCKED: &str;

    fn describe(&self) -> String;
    fn read(&self, sql: Sql, values: Vec<SqlValue>) -> Pending<'_, Vec<Row>>;
    fn write(&self, sql: Sql, values: Vec<SqlValue>) -> Pending<'_, Vec<Row>>;
    fn append(&self, rows: AppendRows) -> Pending<'_, ()>;
    /// An SQL condition for the working tasks that no live process runs, or with `own` this one.
    fn is_abandoned(&self, own: bool) -> String;
    fn replicas(&self) -> Option<&dyn SharedStore>;
    fn close(&self) -> BoxFuture<'_, ()>;
}

struct SqlStore<D> {
    database: D,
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

    fn append(&self, append: Append) -> Pending<'_, ()> {
        self.database.append(append.into())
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
            let rows = self.database.read(READ.into(), values).await?;
            whole_log(&scope.agent, rows, from)
        })
    }

    fn is_full(&self) -> bool {
        false
    }

    fn check_writable(&self) -> Pending<'_, ()> {
        // This also deletes what an earlier check left, if its process died in between.
        const DELETE: &str =
            "DELETE FROM a2a_tasks WHERE context_id = $1 AND owner = '' AND agent = ''";
        Box::pin(async move {
            self.append(trial_task()).await?;
            self.database.write(DELETE.into(), values![TRIAL]).await?;
            Ok(())
        })
    }

    fn queries(&self) -> &dyn TaskQueries {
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
fn trial_task() -> Append {
    let created = Timestamp::now();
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
    let entries = vec![LogEntry::now(Record::Status(status))];
    Append::new(Arc::new(task), Some(0), entries)
}

fn format_too_new(place: &str, found: i64, known: usize) -> Error {
    let message = format!(
        "the store {place} has format version {found}, and this program reads up to {known}; \
         use a newer a2a-runtime. Nothing was changed"
    );
    Error::new(FailureKind::Store, message)
}
