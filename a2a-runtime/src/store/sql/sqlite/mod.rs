//! SQLite: one thread that commits in groups, and a few that read.

mod append;
mod file;
mod migrate;
mod threads;
mod wal;

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use futures_util::future::BoxFuture;
use tokio::sync::oneshot;
use tokio::task::spawn_blocking;

use self::threads::{Outcome, Threads, Work};
use super::append::AppendRows;
use super::rows::{Row, SqlValue};
use super::wakeups::DueTasks;
use super::{Database, Sql, SqlStore};
use crate::error::{BoxError, Error, FailureKind};
use crate::store::{Clock, Pending, SharedStore, Store, StoreError};
use crate::sync::lock;

const READERS: usize = 2;

struct Sqlite {
    description: String,
    /// `None` once it is closed.
    threads: Mutex<Option<Threads>>,
}

pub(in crate::store) async fn open(path: PathBuf) -> Result<Arc<dyn Store>, Error> {
    let opened = spawn_blocking(move || Sqlite::open(&path)).await;
    let database = opened.map_err(cannot_open)??;
    let clock = Arc::new(Clock::system());
    let store = SqlStore { database, clock };
    // The system's clock may have stepped back since the file was last written. Entries are
    // stored in nearly the order of their times, so the latest is among the last few.
    const LATEST: &str = "SELECT at FROM a2a_entries ORDER BY rowid DESC LIMIT 1000";
    let rows = store.database.read(LATEST.into(), Vec::new()).await;
    for row in rows.map_err(cannot_open)? {
        store.clock.observe(row.timestamp(0).unwrap_or_default());
    }
    Ok(Arc::new(store))
}

fn cannot_open(cause: impl Into<BoxError>) -> Error {
    Error::caused(FailureKind::Store, "cannot open the store", cause)
}

impl Sqlite {
    fn open(path: &Path) -> Result<Self, Error> {
        let file = file::open(path, READERS)?;
        let remark = if file.is_new { " (new)" } else { "" };
        let threads = Threads::start(file).map_err(|error| {
            Error::caused(
                FailureKind::Store,
                "cannot start the store's threads",
                error,
            )
        })?;
        Ok(Self {
            description: format!("SQLite, {}{remark}", path.display()),
            threads: Mutex::new(Some(threads)),
        })
    }

    /// Queues the work at once, so that it is done even if no one waits for it.
    fn submit(&self, work: Work) -> impl Future<Output = Outcome> + use<> {
        let (reply, outcome) = oneshot::channel();
        if let Some(threads) = &*lock(&self.threads) {
            threads.submit(work, reply);
        }
        async { outcome.await.unwrap_or(Err(StoreError::Closed)) }
    }
}

impl Database for Sqlite {
    // There is one writer, so no row needs a lock.
    const FOR_UPDATE: &str = "";
    #[cfg(feature = "push")]
    const SKIP_LOCKED: &str = "";

    fn describe(&self) -> String {
        self.description.clone()
    }

    fn read(&self, sql: Sql, values: Vec<SqlValue>) -> Pending<'_, Vec<Row>> {
        Box::pin(self.submit(Work::Read(sql, values)))
    }

    fn write(&self, sql: Sql, values: Vec<SqlValue>) -> Pending<'_, Vec<Row>> {
        Box::pin(self.submit(Work::Write(sql, values)))
    }

    fn append(&self, rows: AppendRows) -> Pending<'_, ()> {
        let outcome = self.submit(Work::Append(rows));
        Box::pin(async { outcome.await.map(drop) })
    }

    fn due<'a>(&'a self, tasks: DueTasks<'a>) -> Pending<'a, Vec<Row>> {
        let (selection, values) = tasks.selection();
        let sql = format!("SELECT owner, id FROM a2a_tasks WHERE {selection}");
        self.read(sql.into(), values)
    }

    fn is_abandoned(&self, own: bool) -> String {
        own.to_string()
    }

    fn purge(&self) -> Pending<'_, bool> {
        let outcome = self.submit(Work::EmptyWal);
        Box::pin(async {
            match outcome.await {
                Err(StoreError::Conflict) => Ok(false),
                outcome => outcome.map(|_| true),
            }
        })
    }

    fn replicas(&self) -> Option<&dyn SharedStore> {
        None
    }

    fn close(&self) -> BoxFuture<'_, ()> {
        let writer = lock(&self.threads).take().map(Threads::stop);
        Box::pin(async {
            if let Some(writer) = writer {
                let _ = spawn_blocking(|| writer.join()).await;
            }
        })
    }
}
