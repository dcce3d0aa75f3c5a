//! The threads that own SQLite's connections.

use std::io;
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};

use rusqlite::{Connection, ErrorCode};

use super::file::OpenFile;
use super::jobs::{Job, Outcome, Work, failure, query};
use super::journal::Journal;
use super::wal::Wal;
use super::writer::Writer;
use crate::store::StoreError;
use crate::sync::lock;

/// The threads end once their queues are dropped and empty.
pub(super) struct Threads {
    writes: Sender<Job>,
    reads: Sender<Job>,
    writer: JoinHandle<()>,
}

impl Threads {
    pub(super) fn start(file: OpenFile, journal: Journal) -> io::Result<Self> {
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
            let connection = &file.writer;
            Writer {
                connection,
                journal,
            }
            .serve(&write_queue);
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

    pub(super) fn submit(&self, job: Job) {
        let queue = match job.work {
            Work::Read(..) | Work::EmptyWal => &self.reads,
            Work::Write(..) | Work::Append(_) | Work::Chunk(_) => &self.writes,
        };
        let _ = queue.send(job);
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
        let Ok(job) = lock(queue).recv() else {
            return;
        };
        let Work::Read(sql, values) = &job.work else {
            job.reply(wal.pause_reads(|| have_wal_emptied(writes)));
            continue;
        };
        if wal.needs_pause() {
            // The other reader may have seen to it while we waited. If it fails, we try again later.
            wal.pause_reads(|| wal.needs_pause().then(|| have_wal_emptied(writes)));
        }
        let rows = wal.read(|| query(connection, sql, values));
        job.reply(rows.map_err(|error| {
            if error.sqlite_error_code() == Some(ErrorCode::DatabaseCorrupt) {
                StoreError::damaged(error)
            } else {
                failure(&error)
            }
        }));
    }
}

fn have_wal_emptied(writes: &Sender<Job>) -> Outcome {
    let (job, outcome) = Job::new(Work::EmptyWal);
    let _ = writes.send(job);
    outcome.blocking_recv().unwrap_or(Err(StoreError::Closed))
}
