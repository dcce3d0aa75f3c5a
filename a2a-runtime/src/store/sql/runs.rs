//! A run of chunks that shares one row of `a2a_entries`, so that a token costs little more than its
//! text. The row has the number and time of the last chunk, and the body of one chunk with all of
//! the text. Its column `pieces` says how to take that apart again.

use std::collections::HashMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::rows::to_json;
use crate::protocol::timestamp::Timestamp;
use crate::store::{LogEntry, Path, Record, StoreError, TaskId};

/// Two full runs of usual tokens fit in a page.
const RUN_CHUNKS: usize = 256;
pub(super) const RUN_BYTES: usize = 8 << 10;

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

/// A small chunk that continues an artifact, and so can be part of a run.
#[derive(Clone, Copy)]
pub(super) struct SmallChunk<'a> {
    pub(super) number: u64,
    pub(super) at: i64,
    path: &'a Path,
    artifact: &'a str,
    pub(super) text: &'a str,
}

impl<'a> SmallChunk<'a> {
    pub(super) fn of(number: u64, entry: &'a LogEntry) -> Option<Self> {
        let Record::Chunk {
            artifact,
            text,
            append: true,
            retracts,
        } = &entry.record
        else {
            return None;
        };
        if !retracts.is_empty() || text.len() > RUN_BYTES {
            return None;
        }
        Some(Self {
            number,
            at: entry.at.0,
            path: &entry.path,
            artifact,
            text,
        })
    }

    pub(super) fn continues(&self, run: &ChunkRun) -> bool {
        self.number == run.end()
            && *self.path == run.path
            && self.artifact == run.artifact
            && run.pieces.bytes.len() < RUN_CHUNKS
            && run.text.len() + self.text.len() <= RUN_BYTES
    }

    pub(super) fn into_run(self) -> ChunkRun {
        ChunkRun {
            first: self.number,
            path: self.path.clone(),
            artifact: self.artifact.to_owned(),
            text: self.text.to_owned(),
            pieces: Pieces {
                since: self.at,
                bytes: vec![self.text.len()],
            },
            until: self.at,
        }
    }
}

impl ChunkRun {
    pub(super) fn extend(&mut self, text: &str, at: i64) {
        self.text.push_str(text);
        self.pieces.bytes.push(text.len());
        self.until = at;
    }

    /// Those columns of its row. A run of one chunk has no pieces.
    pub(super) fn body_and_pieces(&self) -> (String, Option<String>) {
        let pieces = (self.pieces.bytes.len() > 1).then(|| to_json(&self.pieces));
        (to_json(&self.chunk(&self.text)), pieces)
    }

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

    fn chunk(&self, text: &str) -> Record {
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
