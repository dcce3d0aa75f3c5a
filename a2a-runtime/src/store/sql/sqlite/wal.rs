//! Keeping the WAL small.
//!
//! SQLite starts its WAL afresh only at a moment when nobody reads, and busy readers leave none.
//! So they pause once it is large. The writer never waits for them.

use std::fs;
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError, RwLock};
use std::time::{Duration, Instant};

use rusqlite::Connection;

use super::file::BUSY_TIMEOUT;
use crate::sync::lock;

/// Four times the size at which SQLite itself tries to empty it.
const LARGE_BYTES: u64 = 16 << 20;
/// Another program's read, such as a backup, may last for minutes, and no pause of ours helps then.
const BETWEEN_PAUSES: Duration = Duration::from_millis(100);

/// What the readers know of the WAL.
pub(super) struct Wal {
    path: PathBuf,
    /// Each read holds it shared.
    reading: RwLock<()>,
    last_pause: Mutex<Instant>,
}

impl Wal {
    pub(super) fn new(path: PathBuf) -> Self {
        Self {
            path,
            reading: RwLock::new(()),
            last_pause: Mutex::new(Instant::now()),
        }
    }

    pub(super) fn needs_pause(&self) -> bool {
        let has_rested = lock(&self.last_pause).elapsed() >= BETWEEN_PAUSES;
        has_rested && fs::metadata(&self.path).is_ok_and(|file| file.len() > LARGE_BYTES)
    }

    pub(super) fn read<T>(&self, read: impl FnOnce() -> T) -> T {
        let _reading = self.reading.read().unwrap_or_else(PoisonError::into_inner);
        read()
    }

    /// Does `work` once the reads in progress have ended, and lets none begin meanwhile.
    pub(super) fn pause_reads<T>(&self, work: impl FnOnce() -> T) -> T {
        let _alone = self.reading.write().unwrap_or_else(PoisonError::into_inner);
        let outcome = work();
        *lock(&self.last_pause) = Instant::now();
        outcome
    }
}

/// Moves the WAL into the file and cuts it to nothing. Returns false if somebody still reads it.
pub(super) fn empty(writer: &Connection) -> rusqlite::Result<bool> {
    writer.busy_timeout(Duration::ZERO)?;
    let is_busy = writer.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get(0));
    writer.busy_timeout(BUSY_TIMEOUT)?;
    is_busy.map(|is_busy: bool| !is_busy)
}
