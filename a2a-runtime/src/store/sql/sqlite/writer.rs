//! The thread that writes: it commits all that is waiting with one sync.

use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};
use std::{iter, thread};

use rusqlite::Connection;

use super::append::execute;
use super::jobs::{Job, Outcome, Work, failure, query, reply_to_all};
use super::journal::{Journal, fold_all};
use super::wal;
use crate::store::StoreError;

/// Bounds how long the first write of a group waits for the last.
const LARGEST_GROUP: usize = 512;
/// A group that is older than this no longer makes way for more jobs.
const GATHERING: Duration = Duration::from_millis(2);

pub(super) struct Writer<'a> {
    pub(super) connection: &'a Connection,
    pub(super) journal: Journal,
}

impl Writer<'_> {
    pub(super) fn serve(mut self, queue: &Receiver<Job>) {
        let mut group_size = 0;
        while let Some(first) = self.next_job(queue) {
            let is_busy = std::mem::take(&mut group_size) > 1;
            let arrivals = iter::once(first).chain(later_jobs(queue, is_busy));
            // A checkpoint cannot be part of a transaction.
            let mut checkpoints = Vec::new();
            let mut writes = arrivals.take(LARGEST_GROUP).filter_map(|job| {
                if let Work::EmptyWal = job.work {
                    checkpoints.push(job);
                    return None;
                }
                group_size += 1;
                Some(job)
            });
            self.write_group(&mut writes);
            for job in checkpoints {
                let outcome = self.run(&job.work);
                job.reply(outcome.unwrap_or_else(|error| Err(failure(&error))));
            }
        }
        // If this fails, the next server does it.
        let _ = fold_all(self.connection);
    }

    /// Sweeps the journal meanwhile, whenever that is due.
    fn next_job(&mut self, queue: &Receiver<Job>) -> Option<Job> {
        while let Some(due) = self.journal.next_sweep {
            let Some(patience) = due.checked_duration_since(Instant::now()) else {
                if let Err(error) = self.journal.sweep(self.connection) {
                    tracing::warn!(cause = %error, "cannot sweep the store's journal");
                }
                continue;
            };
            match queue.recv_timeout(patience) {
                Ok(job) => return Some(job),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return None,
            }
        }
        queue.recv().ok()
    }

    /// Commits a group with one sync. If that fails, it tries each half, so that a write which
    /// cannot be stored fails alone, at the cost of a few more syncs.
    fn write_group(&mut self, arrivals: &mut dyn Iterator<Item = Job>) {
        let mut arrivals = arrivals.peekable();
        if arrivals.peek().is_none() {
            return;
        }
        // A lock that another program holds is no fault of one write, and each try would wait for it.
        if let Err(error) = execute(self.connection, "BEGIN IMMEDIATE", &[]) {
            return fail(arrivals, &error);
        }
        let mut group = Vec::new();
        let error = match self.run_and_commit(&mut arrivals, &mut group) {
            Ok(outcomes) => {
                self.journal.publish();
                return reply_to_all(group, outcomes);
            }
            Err(error) => error,
        };
        // After some errors SQLite has already rolled back.
        if !self.connection.is_autocommit() {
            let _ = execute(self.connection, "ROLLBACK", &[]);
        }
        self.journal.discard();
        group.extend(arrivals);
        if group.len() == 1 {
            return fail(group, &error);
        }
        let second_half = group.split_off(group.len() / 2);
        self.write_group(&mut group.into_iter());
        self.write_group(&mut second_half.into_iter());
    }

    /// Moves each job that it runs into `group`.
    fn run_and_commit(
        &mut self,
        arrivals: impl Iterator<Item = Job>,
        group: &mut Vec<Job>,
    ) -> rusqlite::Result<Vec<Outcome>> {
        let mut outcomes = Vec::new();
        for job in arrivals {
            let outcome = self.run(&job.work);
            group.push(job);
            outcomes.push(outcome?);
        }
        self.journal.write(self.connection)?;
        execute(self.connection, "COMMIT", &[])?;
        Ok(outcomes)
    }

    /// The outer error spoils the transaction. The inner one is a refusal, which has added nothing.
    fn run(&mut self, work: &Work) -> rusqlite::Result<Outcome> {
        let connection = self.connection;
        let is_done = match work {
            Work::Read(sql, values) | Work::Write(sql, values) => {
                return query(connection, sql, values).map(Ok);
            }
            Work::Append(rows) => self.journal.append(connection, rows)?,
            Work::Chunk(append) => self.journal.append_chunk(connection, append)?,
            // Both may still have the text of a task that was deleted.
            Work::EmptyWal => {
                self.journal.sweep(connection)?;
                wal::empty(connection)?
            }
        };
        if is_done {
            Ok(Ok(Vec::new()))
        } else {
            Ok(Err(StoreError::Conflict))
        }
    }
}

/// The jobs that arrive while a group's statements run, and so can still join it. `is_busy` says
/// that the last group had several; without that, every other sync under load is for one job alone.
fn later_jobs(queue: &Receiver<Job>, mut is_busy: bool) -> impl Iterator<Item = Job> {
    let started = Instant::now();
    iter::from_fn(move || {
        let mut job = queue.try_recv();
        // A busy server that shares our core has more to submit. Letting it do so spares syncs.
        if job.is_err() && is_busy && started.elapsed() < GATHERING {
            thread::yield_now();
            job = queue.try_recv();
        }
        is_busy = true;
        job.ok()
    })
}

fn fail(group: impl IntoIterator<Item = Job>, error: &rusqlite::Error) {
    for job in group {
        job.reply(Err(failure(error)));
    }
}
