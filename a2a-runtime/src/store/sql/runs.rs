//! A run of chunks that shares one row of `a2a_entries`, so that a token costs little more than its
//! text. The row has the number and time of the last chunk, and the body of one chunk with all of
//! the text. Its column `pieces` says how to take that apart again.

use std::collections::HashMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::protocol::timestamp::Timestamp;
use crate::store::{LogEntry, Path, Record, StoreError, TaskId};

/// The runs that are committed and may have no row yet, by their task.
pub(super) type OpenRuns = HashMap<TaskId, ChunkRun>;

/// Consecutive chunks from one place in a handler, which each append to one artifact.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct ChunkRun {
    /// The number of its first chunk.
    pub(super) first: u64,
    pub(super) path: Path,
    pub(super) artifact: String,
    pub(super) text: String,
    pub(super) pieces: Pieces,
    /// The time of its last chunk.
    pub(super) until: i64,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Pieces {
    /// The time of the first chunk, which stands for all but the last. A time for each would take
    /// more room than its text.
    pub(super) since: i64,
    /// The length of each chunk.
    pub(super) bytes: Vec<usize>,
}

impl ChunkRun {
    /// The run in a row with this `seq`, entry and `pieces`.
    pub(super) fn of_row(seq: u64, joined: LogEntry, pieces: &str) -> Result<Self, StoreError> {
        let pieces: Pieces = serde_json::from_str(pieces).map_err(StoreError::damaged)?;
        let Record::Chunk { artifact, text, .. } = joined.record else {
            return Err(misfit());
        };
        let first = (seq + 1).checked_sub(pieces.bytes.len() as u64);
        Ok(Self {
            first: first.ok_or_else(misfit)?,
            path: joined.path,
            artifact,
            text,
            pieces,
            until: joined.at.0,
        })
    }

    /// The length of the log that ends with it.
    pub(super) fn end(&self) -> u64 {
        self.first + self.pieces.bytes.len() as u64
    }

    /// Its chunks from number `from` on.
    pub(super) fn entries(&self, from: u64) -> Result<Vec<Arc<LogEntry>>, StoreError> {
        let mut entries = Vec::new();
        let mut rest = self.text.as_str();
        for (number, length) in (self.first..).zip(&self.pieces.bytes) {
            let (text, after) = rest.split_at_checked(*length).ok_or_else(misfit)?;
            rest = after;
            if number < from {
                continue;
            }
            let is_last = number + 1 == self.end();
            let at = if is_last {
                self.until
            } else {
                self.pieces.since
            };
            let entry = LogEntry::new(Timestamp(at), self.path.clone(), self.chunk(text));
            entries.push(Arc::new(entry));
        }
        if !rest.is_empty() {
            return Err(misfit());
        }
        Ok(entries)
    }

    pub(super) fn chunk(&self, text: &str) -> Record {
        Record::Chunk {
            artifact: self.artifact.clone(),
            text: text.to_owned(),
            append: true,
            retracts: Vec::new(),
        }
    }
}

fn misfit() -> StoreError {
    StoreError::damaged("a run of chunks does not match its pieces")
}
