//! The work that SQLite's threads are given, and their replies.

use rusqlite::types::{Null, ValueRef};
use rusqlite::{Connection, ToSql, params_from_iter};
use tokio::runtime::Handle;
use tokio::sync::oneshot;

use crate::store::sql::Sql;
use crate::store::sql::append::AppendRows;
use crate::store::sql::rows::{Row, SqlValue};
use crate::store::{Append, StoreError};

pub(super) type Outcome = Result<Vec<Row>, StoreError>;

pub(super) enum Work {
    Read(Sql, Vec<SqlValue>),
    Write(Sql, Vec<SqlValue>),
    Append(AppendRows),
    /// An append that can go through the journal.
    Chunk(Append),
    /// A reader pauses all reads and hands it to the writer. Another program's read is a conflict.
    EmptyWal,
}

pub(super) struct Job {
    pub(super) work: Work,
    sender: oneshot::Sender<Outcome>,
    /// Where its caller runs.
    runtime: Option<Handle>,
}

impl Job {
    pub(super) fn new(work: Work) -> (Self, oneshot::Receiver<Outcome>) {
        let (sender, receiver) = oneshot::channel();
        let job = Self {
            work,
            sender,
            runtime: Handle::try_current().ok(),
        };
        (job, receiver)
    }

    pub(super) fn reply(self, outcome: Outcome) {
        let _ = self.sender.send(outcome);
    }
}

/// Hands a group's replies to their runtime in one piece. Sent one by one from here, each would
/// wake it anew, and those switches of thread show in every benchmark on SQLite.
pub(super) fn reply_to_all(group: Vec<Job>, outcomes: Vec<Outcome>) {
    let runtime = common_runtime(&group);
    let reply = move || {
        for (job, outcome) in group.into_iter().zip(outcomes) {
            job.reply(outcome);
        }
    };
    match runtime {
        Some(runtime) => drop(runtime.spawn(async { reply() })),
        None => reply(),
    }
}

fn common_runtime(group: &[Job]) -> Option<Handle> {
    let runtime = group.first()?.runtime.as_ref()?;
    let is_there = |job: &Job| job.runtime.as_ref().map(Handle::id) == Some(runtime.id());
    group.iter().all(is_there).then(|| runtime.clone())
}

pub(super) fn failure(error: &rusqlite::Error) -> StoreError {
    StoreError::Failed(format!("SQLite: {error}"))
}

pub(super) fn query(
    connection: &Connection,
    sql: &str,
    values: &[SqlValue],
) -> rusqlite::Result<Vec<Row>> {
    let mut statement = connection.prepare_cached(&sql.replace('$', "?"))?;
    let width = statement.column_count();
    let parameters = params_from_iter(values.iter().map(to_parameter));
    let rows = statement.query_map(parameters, |row| {
        let columns = (0..width).map(|column| row.get_ref(column).map(from_column));
        columns.collect::<Result<_, _>>().map(Row)
    })?;
    rows.collect()
}

fn to_parameter(value: &SqlValue) -> &dyn ToSql {
    match value {
        SqlValue::Null => &Null,
        SqlValue::Int(number) => number,
        SqlValue::Text(text) => text,
    }
}

/// What we never write reads as null, so that its reader finds the damage in that row alone.
fn from_column(value: ValueRef<'_>) -> SqlValue {
    match value {
        ValueRef::Integer(number) => SqlValue::Int(number),
        ValueRef::Text(bytes) => str::from_utf8(bytes).ok().into(),
        ValueRef::Null | ValueRef::Real(_) | ValueRef::Blob(_) => SqlValue::Null,
    }
}
