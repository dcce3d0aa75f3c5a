//! What SQLite and PostgreSQL share: the tables, and every statement but the append.

#[cfg(feature = "postgres")]
pub(super) mod postgres;
#[cfg(feature = "postgres")]
mod postgres_link;
#[cfg(feature = "postgres")]
mod postgres_tls;
mod queries;
mod rows;
#[cfg(feature = "sqlite")]
pub(super) mod sqlite;
#[cfg(feature = "sqlite")]
mod sqlite_file;

use std::borrow::Cow;
use std::future::ready;

use futures_util::future::BoxFuture;
use tokio::sync::broadcast;

use self::rows::{AppendRows, Cell, Row};
use super::{Pending, TaskId};

/// The tables of format version 1. Later versions add migrations and leave this as it is.
const TABLES: &str = include_str!("tables.sql");

/// An SQL condition on a task's `state`.
const UNFINISHED: &str = "IN ('working', 'input-required', 'auth-required')";

/// A database. Statements number their parameters as `$1`, and use only `BIGINT` and `TEXT`.
trait Database: Send + Sync + 'static {
    /// The database's clock, in microseconds.
    const NOW: &str;
    /// Ends a `SELECT` whose rows no one else may change meanwhile.
    const LOCK: &str = "";
    /// As `LOCK`, passing over the rows that someone else holds.
    const LOCK_FREE: &str = "";

    fn describe(&self) -> String;
    fn read(&self, sql: Cow<'static, str>, values: Vec<Cell>) -> Pending<'_, Vec<Row>>;
    fn write(&self, sql: Cow<'static, str>, values: Vec<Cell>) -> Pending<'_, Vec<Row>>;
    fn append(&self, rows: AppendRows) -> Pending<'_, ()>;
    fn close(&self) -> BoxFuture<'_, ()>;

    /// An SQL condition for the working tasks that no live process runs, or with `own` this one.
    fn abandoned(&self, own: bool) -> String {
        own.to_string()
    }

    fn changes(&self) -> Option<broadcast::Receiver<TaskId>> {
        None
    }

    fn lengths(&self, _ids: String) -> Pending<'_, Vec<Row>> {
        Box::pin(ready(Ok(Vec::new())))
    }
}

struct SqlStore<D>(D);

fn too_new(place: &str, found: i64, known: usize) -> crate::error::Error {
    crate::error::Error::new(
        crate::error::FailureKind::Store,
        format!(
            "the store {place} has format version {found}, and this program reads up to {known}; use a newer a2a-runtime. Nothing was changed"
        ),
    )
}
