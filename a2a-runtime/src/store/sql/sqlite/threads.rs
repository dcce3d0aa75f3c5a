//! The threads that own SQLite's connections.

use std::io;
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};

use rusqlite::types::{Null, ValueRef};
use rusqlite::{Connection, ErrorCode, ToSql, params_from_iter};
use tokio::sync::oneshot;

use super::append::append;
use super::file::OpenFile;
use super::wal::{self, Wal};
use crate::store::StoreError;
use crate::store::sql::Sql;
use crate::store::sql::append::AppendRows;
use crate::store::sql::rows::{Row, SqlValue};
use crate::sync::lock;

/// Bounds how long the first write of a group waits for the last.
const LARGEST_GROUP: usize = 512;

pub(super) type Outcome = Result<Vec<Row>, StoreError>;
type Job = (Work, oneshot::Sender<Outcome>);

pub(super) enum Work {
    Read(Sql, Vec<SqlValue>),
    Write(Sql, Vec<SqlValue>),
    Append(AppendRows),
    /// A reader pauses all reads and hands it to the writer. Another program's read is a conflict.
    EmptyWal,
}

/// The threads end once their queues are dropped and empty.
pub(super) struct Threads {
    writes: Sender<Job>,
    reads: Sender<Job>,
    writer: JoinHandle<()>,
}

impl Threads {
    pub(super) fn start(file: OpenFile) -> io::Result<Self> {
        let (writes, write_queue) = mpsc::channel();
        let (reads, read_queue) = mpsc::channel();
        let read_queue = Arc::new(Mutex::new(read_queue));
        let named = |name: &str| thread::Builder::new().name(name.into());
        let wal = Arc::new(Wal::new(file.wal));
        let mut readers = Vec::new();
        for connection in file.readers {
            let queue = read_queue.clone();
            let wal = wal.clone();
            let writes = writes.clone();
            let serve = move || serve_reads(&connection, &queue, &wal, &writes);
            readers.push(named("a2a-read").spawn(serve)?);
        }
        let writer = named("a2a-write").spawn(move || {
            serve_writes(&file.writer, &write_queue);
            // The last connection to close folds the WAL into the file, and only the writer can.
            for reader in readers {
                let _ = reader.join();
            }
            drop(file.writer);
            drop(file.lock);
        })?;
        Ok(Self {
            writes,
            reads,
            writer,
        })
    }

    pub(super) fn submit(&self, work: Work, reply: oneshot::Sender<Outcome>) {
        let queue = match work {
            Work::Read(..) | Work::EmptyWal => &self.reads,
            Work::Write(..) | Work::Append(_) => &self.writes,
        };
        let _ = queue.send((work, reply));
    }

    /// Drops the queues, and returns the thread that ends last.
    pub(super) fn stop(self) -> JoinHandle<()> {
        self.writer
    }
}

fn serve_reads(
    connection: &Connection,
    queue: &Mutex<Receiver<Job>>,
    wal: &Wal,
    writes: &Sender<Job>,
) {
    loop {
        let Ok((work, reply)) = lock(queue).recv() else {
            return;
        };
        if let Work::EmptyWal = work {
            let _ = reply.send(wal.pause_reads(|| have_wal_emptied(writes)));
            continue;
        }
        if wal.needs_pause() {
            // The other reader may have seen to it while we waited. If it fails, we try again later.
            wal.pause_reads(|| wal.needs_pause().then(|| have_wal_emptied(writes)));
        }
        let outcome = wal.read(|| run(connection, &work)).unwrap_or_else(|error| {
            if error.sqlite_error_code() == Some(ErrorCode::DatabaseCorrupt) {
                Err(StoreError::damaged(error))
            } else {
                Err(failure(&error))
            }
        });
        let _ = reply.send(outcome);
    }
}

fn have_wal_emptied(writes: &Sender<Job>) -> Outcome {
    let (reply, outcome) = oneshot::channel();
    let _ = writes.send((Work::EmptyWal, reply));
    outcome.blocking_recv().unwrap_or(Err(StoreError::Closed))
}

fn serve_writes(connection: &Connection, queue: &Receiver<Job>) {
    while let Ok(first) = queue.recv() {
        let mut group = vec![first];
        group.extend(queue.try_iter().take(LARGEST_GROUP - 1));
        // A checkpoint cannot be part of a transaction.
        let is_checkpoint = |(work, _): &mut Job| matches!(work, Work::EmptyWal);
        let checkpoints: Vec<_> = group.extract_if(.., is_checkpoint).collect();
        if !group.is_empty() {
            write_group(connection, group);
        }
        for (work, reply) in checkpoints {
            let _ = reply.send(run(connection, &work).unwrap_or_else(|error| Err(failure(&error))));
        }
    }
}

/// Commits a group with one sync. If that fails, it tries each half, so that a write which cannot
/// be stored fails alone, at the cost of a few more syncs.
fn write_group(connection: &Connection, mut group: Vec<Job>) {
    // A lock that another program holds is no fault of one write, and each try would wait for it.
    if let Err(error) = execute(connection, "BEGIN IMMEDIATE") {
        return fail(group, &error);
    }
    let error = match run_and_commit(connection, &group) {
        Ok(outcomes) => {
            for ((_, reply), outcome) in group.into_iter().zip(outcomes) {
                let _ = reply.send(outcome);
            }
            return;
        }
        Err(error) => error,
    };
    // After some errors SQLite has already rolled back.
    if !connection.is_autocommit() {
        let _ = execute(connection, "ROLLBACK");
    }
    if group.len() == 1 {
        return fail(group, &error);
    }
    let second_half = group.split_off(group.len() / 2);
    write_group(connection, group);
    write_group(connection, second_half);
}

fn run_and_commit(connection: &Connection, group: &[Job]) -> rusqlite::Result<Vec<Outcome>> {
    let mut outcomes = Vec::with_capacity(group.len());
    for (work, _) in group {
        outcomes.push(run(connection, work)?);
    }
    execute(connection, "COMMIT")?;
    Ok(outcomes)
}

fn fail(group: Vec<Job>, error: &rusqlite::Error) {
    for (_, reply) in group {
        let _ = reply.send(Err(failure(error)));
    }
}

fn failure(error: &rusqlite::Error) -> StoreError {
    StoreError::Failed(format!("SQLite: {error}"))
}

fn execute(connection: &Connection, sql: &str) -> rusqlite::Result<usize> {
    connection.prepare_cached(sql)?.execute([])
}

/// The outer error spoils the transaction. The inner one is a refusal, which has written nothing.
fn run(connection: &Connection, work: &Work) -> rusqlite::Result<Outcome> {
    match work {
        Work::Read(sql, values) | Work::Write(sql, values) => {
            query(connection, sql, values).map(Ok)
        }
        Work::Append(rows) if append(connection, rows)? => Ok(Ok(Vec::new())),
        Work::EmptyWal if wal::empty(connection)? => Ok(Ok(Vec::new())),
        Work::Append(_) | Work::EmptyWal => Ok(Err(StoreError::Conflict)),
    }
}

fn query(connection: &Connection, sql: &str, values: &[SqlValue]) -> rusqlite::Result<Vec<Row>> {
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
