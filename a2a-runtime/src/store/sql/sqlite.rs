//! SQLite: one thread that commits in groups, and a few that read.

use std::borrow::Cow;
use std::path::PathBuf;
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};

use futures_util::future::BoxFuture;
use rusqlite::types::{Null, ValueRef};
use rusqlite::{Connection, OptionalExtension, ToSql, params, params_from_iter};
use tokio::sync::oneshot;

use super::rows::{AppendRows, Cell, Row, owner};
use super::{Database, SqlStore, sqlite_file};
use crate::error::{Error, FailureKind};
use crate::store::{Pending, Store, StoreError};
use crate::sync::lock;

const READERS: usize = 2;
/// Bounds how long the first write of a group waits for the last.
const GROUP: usize = 512;

type Outcome = Result<Vec<Row>, StoreError>;
type Job = (Work, oneshot::Sender<Outcome>);

enum Work {
    Append(AppendRows),
    Statement(Cow<'static, str>, Vec<Cell>),
}

struct Sqlite {
    description: String,
    threads: Mutex<Option<Threads>>,
}

/// The threads end once their queues are dropped and empty.
struct Threads {
    writes: Sender<Job>,
    reads: Sender<Job>,
    writer: JoinHandle<()>,
}

pub(in crate::store) async fn open(path: PathBuf) -> Result<Arc<dyn Store>, Error> {
    let opening = tokio::task::spawn_blocking(move || {
        let opened = sqlite_file::open(&path, READERS)?;
        let description = format!(
            "SQLite, {}{}",
            path.display(),
            if opened.is_new { " (new)" } else { "" }
        );
        let threads = start(opened).map_err(|error| {
            Error::caused(
                FailureKind::Store,
                "cannot start the store's threads",
                error,
            )
        })?;
        Ok(Arc::new(SqlStore(Sqlite {
            description,
            threads: Mutex::new(Some(threads)),
        })) as Arc<dyn Store>)
    });
    opening
        .await
        .map_err(|error| Error::caused(FailureKind::Store, "cannot open the store", error))?
}

fn start(opened: sqlite_file::Opened) -> std::io::Result<Threads> {
    let (writes, write_queue) = mpsc::channel();
    let (reads, read_queue) = mpsc::channel();
    let read_queue = Arc::new(Mutex::new(read_queue));
    let named = |name: &str| thread::Builder::new().name(name.into());
    let mut readers = Vec::new();
    for connection in opened.readers {
        let queue = read_queue.clone();
        readers.push(named("a2a-read").spawn(move || read_all(&connection, &queue))?);
    }
    let writer = named("a2a-write").spawn(move || {
        write_all(&opened.writer, &write_queue);
        // The last connection to close folds the WAL into the file, and only this one can.
        readers.into_iter().for_each(|reader| drop(reader.join()));
        drop(opened.writer);
        drop(opened.lock);
    })?;
    Ok(Threads {
        writes,
        reads,
        writer,
    })
}

fn failed(error: impl std::fmt::Display) -> StoreError {
    StoreError::Failed(format!("SQLite: {error}"))
}

fn read_all(connection: &Connection, queue: &Mutex<Receiver<Job>>) {
    let next = || lock(queue).recv();
    while let Ok((work, reply)) = next() {
        let _ = reply.send(run(connection, &work).unwrap_or_else(|error| Err(failed(error))));
    }
}

fn write_all(connection: &Connection, queue: &Receiver<Job>) {
    while let Ok(first) = queue.recv() {
        let (group, replies): (Vec<_>, Vec<_>) = [first]
            .into_iter()
            .chain(queue.try_iter().take(GROUP))
            .unzip();
        let mut outcomes = commit(connection, &group)
            .map(Vec::into_iter)
            .map_err(failed);
        if !connection.is_autocommit() {
            let _ = connection.execute_batch("ROLLBACK");
        }
        for reply in replies {
            let _ = reply.send(match &mut outcomes {
                Ok(outcomes) => outcomes.next().unwrap_or(Err(StoreError::Conflict)),
                Err(error) => Err(error.clone()),
            });
        }
    }
}

fn commit(connection: &Connection, group: &[Work]) -> rusqlite::Result<Vec<Outcome>> {
    connection.prepare_cached("BEGIN IMMEDIATE")?.execute([])?;
    let outcomes = group
        .iter()
        .map(|work| run(connection, work))
        .collect::<Result<_, _>>()?;
    connection.prepare_cached("COMMIT")?.execute([])?;
    Ok(outcomes)
}

/// The outer error spoils the whole group; the inner one has written nothing.
fn run(connection: &Connection, work: &Work) -> rusqlite::Result<Outcome> {
    let (sql, values) = match work {
        Work::Append(rows) => {
            return Ok(if append(connection, rows)? {
                Ok(Vec::new())
            } else {
                Err(StoreError::Conflict)
            });
        }
        Work::Statement(sql, values) => (sql, values),
    };
    let mut statement = connection.prepare_cached(&sql.replace('$', "?"))?;
    let width = statement.column_count();
    let rows = statement.query_map(params_from_iter(values.iter().map(bound)), |row| {
        let cell = |column| {
            Ok(match row.get_ref(column)? {
                ValueRef::Integer(number) => Cell::Int(number),
                ValueRef::Text(_) => Cell::Text(row.get(column)?),
                _ => Cell::Null,
            })
        };
        (0..width).map(cell).collect::<Result<_, _>>().map(Row)
    })?;
    rows.collect::<Result<_, _>>().map(Ok)
}

fn append(connection: &Connection, rows: &AppendRows) -> rusqlite::Result<bool> {
    const CREATE: &str =
        "INSERT OR IGNORE INTO a2a_tasks VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, NULL)";
    const COUNT: &str = "INSERT OR FAIL INTO a2a_counts VALUES (?, ?, ?, 1) ON CONFLICT DO UPDATE SET tasks = tasks + 1";
    const LENGTH: &str = "SELECT length FROM a2a_tasks WHERE id = ? AND agent = ? AND owner = ?
                          AND state IN ('working', 'input-required', 'auth-required')";
    const GROW: &str = "UPDATE OR FAIL a2a_tasks SET length = ?2 WHERE id = ?1";
    const MOVE: &str =
        "UPDATE OR FAIL a2a_tasks SET length = ?2, state = ?3, updated = ?4 WHERE id = ?1";
    const PUSH: &str = "UPDATE a2a_webhooks SET target = ?2 WHERE task_id = ?1";
    // OR FAIL spares SQLite a journal for each statement; an error rolls the group back anyway.
    const WRITE: &str = "INSERT OR FAIL INTO a2a_entries VALUES (?, ?, ?, ?, ?, ?, ?)";

    let AppendRows {
        task,
        id,
        first,
        retry_key,
        state,
        updated,
        pushed,
        entries,
    } = rows;
    let (agent, owner, context) = (&*task.scope.agent, owner(&task.scope), &*task.context_id);
    let execute = |sql, values: &[&dyn ToSql]| connection.prepare_cached(sql)?.execute(values);
    let count = entries.len() as i64;
    let start = if *first == Some(0) {
        let (tape, fixed, skill, created) =
            (&task.tape, task.fixed_tape, &*task.skill, task.created.0);
        let row = params![
            id, agent, owner, context, tape, fixed, skill, created, retry_key, state, updated,
            count
        ];
        if execute(CREATE, row)? == 0 {
            return Ok(false);
        }
        execute(COUNT, params![context, owner, agent])?;
        if !owner.is_empty() {
            execute(COUNT, params!["", owner, agent])?;
        }
        0
    } else {
        let found = connection
            .prepare_cached(LENGTH)?
            .query_row(params![id, agent, owner], |row| row.get(0));
        let length: Option<i64> = found.optional()?;
        let Some(start) = length.filter(|length| first.is_none_or(|first| first == *length)) else {
            return Ok(false);
        };
        match state {
            Some(state) => execute(MOVE, params![id, start + count, state, updated])?,
            None => execute(GROW, params![id, start + count])?,
        };
        if *pushed {
            execute(PUSH, params![id, start + count])?;
        }
        start
    };
    let mut write = connection.prepare_cached(WRITE)?;
    for (seq, entry) in (start..).zip(entries) {
        write.execute(params![
            id, seq, agent, owner, entry.at, entry.kind, entry.body
        ])?;
    }
    Ok(true)
}

fn bound(cell: &Cell) -> &dyn ToSql {
    match cell {
        Cell::Null => &Null,
        Cell::Int(number) => number,
        Cell::Text(text) => text,
    }
}

impl Sqlite {
    fn submit(
        &self,
        queue: fn(&Threads) -> &Sender<Job>,
        work: Work,
    ) -> impl Future<Output = Outcome> + use<> {
        let (reply, outcome) = oneshot::channel();
        if let Some(threads) = &*lock(&self.threads) {
            let _ = queue(threads).send((work, reply));
        }
        async { outcome.await.unwrap_or(Err(StoreError::Closed)) }
    }
}

impl Database for Sqlite {
    const NOW: &str = "CAST(unixepoch('subsec') * 1e6 AS INTEGER)";

    fn describe(&self) -> String {
        self.description.clone()
    }

    fn read(&self, sql: Cow<'static, str>, values: Vec<Cell>) -> Pending<'_, Vec<Row>> {
        Box::pin(self.submit(|threads| &threads.reads, Work::Statement(sql, values)))
    }

    fn write(&self, sql: Cow<'static, str>, values: Vec<Cell>) -> Pending<'_, Vec<Row>> {
        Box::pin(self.submit(|threads| &threads.writes, Work::Statement(sql, values)))
    }

    fn append(&self, rows: AppendRows) -> Pending<'_, ()> {
        let outcome = self.submit(|threads| &threads.writes, Work::Append(rows));
        Box::pin(async { outcome.await.map(drop) })
    }

    fn close(&self) -> BoxFuture<'_, ()> {
        let writer = lock(&self.threads).take().map(|threads| threads.writer);
        Box::pin(async { drop(tokio::task::spawn_blocking(|| writer.map(JoinHandle::join)).await) })
    }
}
