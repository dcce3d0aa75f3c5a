//! SQLite: one thread that commits in groups, and a few that read.

mod append;
mod file;
mod jobs;
mod journal;
mod migrate;
mod threads;
mod wal;
mod writer;

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use futures_util::future::BoxFuture;
use tokio::task::spawn_blocking;

use self::jobs::{Job, Outcome, Work};
use self::journal::{CommittedRuns, Journal, lone_chunk};
use self::threads::Threads;
use super::rows::{Row, SqlValue};
use super::runs::{ChunkRun, OpenRuns};
use super::wakeups::DueTasks;
use super::{Database, Sql, SqlStore};
use crate::error::{BoxError, Error, FailureKind};
use crate::store::{Append, Clock, Pending, SharedStore, Store, StoreError, TaskId, TaskInfo};
use crate::sync::lock;

const READERS: usize = 2;

struct Sqlite {
    description: String,
    /// `None` once it is closed.
    threads: Mutex<Option<Threads>>,
    open_runs: CommittedRuns,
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
        let journal = Journal::default();
        let open_runs = journal.committed.clone();
        let threads = Threads::start(file, journal).map_err(|error| {
            Error::caused(
                FailureKind::Store,
                "cannot start the store's threads",
                error,
            )
        })?;
        Ok(Self {
            description: format!("SQLite, {}{remark}", path.display()),
            threads: Mutex::new(Some(threads)),
            open_runs,
        })
    }

    /// Queues the work at once, so that it is done even if no one waits for it.
    fn submit(&self, work: Work) -> impl Future<Output = Outcome> + use<> {
        let (job, outcome) = Job::new(work);
        if let Some(threads) = &*lock(&self.threads) {
            threads.submit(job);
        }
        async { outcome.await.unwrap_or(Err(StoreError::Closed)) }
    }
}

impl Database for Sqlite {
    // There is one writer, so no row needs a lock.
    const FOR_UPDATE: &str = "";

    #[cfg(feature = "push")]
    fn is_taken_by(selection: &str) -> String {
        format!("rowid IN (SELECT rowid {selection})")
    }

    fn describe(&self) -> String {
        self.description.clone()
    }

    fn read(&self, sql: Sql, values: Vec<SqlValue>) -> Pending<'_, Vec<Row>> {
        Box::pin(self.submit(Work::Read(sql, values)))
    }

    fn write(&self, sql: Sql, values: Vec<SqlValue>) -> Pending<'_, Vec<Row>> {
        Box::pin(self.submit(Work::Write(sql, values)))
    }

    fn append(&self, append: Append) -> Pending<'_, ()> {
        let work = if lone_chunk(&append).is_some() {
            Work::Chunk(append)
        } else {
            Work::Append(append.into())
        };
        let outcome = self.submit(work);
        Box::pin(async { outcome.await.map(drop) })
    }

    fn open_run(&self, task: TaskId) -> Option<ChunkRun> {
        self.open_runs.of_task(task)
    }

    fn open_runs(&self, is_wanted: &dyn Fn(&TaskInfo) -> bool) -> OpenRuns {
        self.open_runs.matching(is_wanted)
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
