//! A task's entries in memory, and how far they have come on their way to the store.

use std::ops::Range;
use std::sync::Arc;

use crate::log::entry::{Activity, LogEntry, activity_of, state_of};
use crate::log::path::Path;
use crate::log::record::Record;
use crate::protocol::task::TaskState;
use crate::protocol::timestamp::Timestamp;

/// Chunks that wait for the same commit are joined, up to this size.
const JOINED_BYTES: usize = 64 << 10;

/// `committed <= submitted <= entries.len()`, and one batch at most is with the store.
pub(super) struct LogBuffer {
    entries: Vec<Arc<LogEntry>>,
    committed: usize,
    submitted: usize,
    /// The memory of the batch that is with the store, and of the entries after it.
    submitted_bytes: usize,
    unsubmitted_bytes: usize,
    /// The memory of all entries.
    bytes: usize,
    /// These two follow from all entries, committed or not.
    state: TaskState,
    activity: Activity,
    /// The time that new entries get.
    pub(super) now: Timestamp,
}

impl LogBuffer {
    pub(super) fn new(stored: Vec<Arc<LogEntry>>) -> Self {
        Self {
            committed: stored.len(),
            submitted: stored.len(),
            submitted_bytes: 0,
            unsubmitted_bytes: 0,
            bytes: stored.iter().map(|entry| entry.record.weight()).sum(),
            state: state_of(&stored),
            activity: activity_of(&stored),
            now: Timestamp::default(),
            entries: stored,
        }
    }

    pub(super) fn entries(&self) -> &[Arc<LogEntry>] {
        &self.entries
    }

    /// All that a client may be shown.
    pub(super) fn committed(&self) -> &[Arc<LogEntry>] {
        &self.entries[..self.committed]
    }

    pub(super) fn is_committed(&self) -> bool {
        self.committed == self.entries.len()
    }

    pub(super) fn state(&self) -> TaskState {
        self.state
    }

    pub(super) fn is_running(&self) -> bool {
        self.activity == Activity::Running
    }

    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }

    /// The memory of the entries that are not committed.
    pub(super) fn backlog_bytes(&self) -> usize {
        self.submitted_bytes + self.unsubmitted_bytes
    }

    /// Adds an entry at the root, and returns its number.
    pub(super) fn push(&mut self, record: Record) -> usize {
        self.push_at(Path::default(), record)
    }

    pub(super) fn push_at(&mut self, path: Path, record: Record) -> usize {
        self.push_entry(LogEntry::new(self.now, path, record))
    }

    /// As `push`, for what has been true since a time that is not before the last entry.
    pub(super) fn push_since(&mut self, since: Timestamp, record: Record) {
        self.push_entry(LogEntry::new(since, Path::default(), record));
    }

    fn push_entry(&mut self, entry: LogEntry) -> usize {
        let weight = entry.record.weight();
        self.unsubmitted_bytes += weight;
        self.bytes += weight;
        self.add(Arc::new(entry));
        self.entries.len() - 1
    }

    fn add(&mut self, entry: Arc<LogEntry>) {
        self.state = entry.record.state().unwrap_or(self.state);
        self.activity = entry.activity().unwrap_or(self.activity);
        self.entries.push(entry);
    }

    /// Adds text to the last entry, if that is a chunk from the same place which nobody has seen.
    pub(super) fn extend_last_chunk(&mut self, path: &Path, more: &str) -> bool {
        let unsubmitted = &mut self.entries[self.submitted..];
        let Some(last) = unsubmitted.last_mut().and_then(Arc::get_mut) else {
            return false;
        };
        let Record::Chunk { text, retracts, .. } = &mut last.record else {
            return false;
        };
        let fits = text.len() + more.len() <= JOINED_BYTES;
        if !fits || !retracts.is_empty() || last.path != *path {
            return false;
        }
        text.push_str(more);
        self.unsubmitted_bytes += more.len();
        self.bytes += more.len();
        true
    }

    pub(super) fn has_unsubmitted(&self) -> bool {
        self.submitted < self.entries.len()
    }

    /// Takes all that has been pushed since the last batch, which has to be committed by now.
    pub(super) fn submit(&mut self) -> Range<usize> {
        let batch = self.submitted..self.entries.len();
        self.submitted = batch.end;
        self.submitted_bytes = std::mem::take(&mut self.unsubmitted_bytes);
        batch
    }

    pub(super) fn commit_batch(&mut self) {
        self.committed = self.submitted;
        self.submitted_bytes = 0;
    }

    /// Takes in entries that another process has stored, which begin at number `from`. Returns
    /// whether any was new. While we have entries of our own on their way, their commit will find
    /// the conflict instead.
    pub(super) fn adopt(&mut self, from: usize, stored: &[Arc<LogEntry>]) -> bool {
        let new = stored.get(self.committed - from..).unwrap_or_default();
        if new.is_empty() || !self.is_committed() {
            return false;
        }
        for entry in new {
            self.bytes += entry.record.weight();
            self.add(entry.clone());
        }
        self.committed = self.entries.len();
        self.submitted = self.entries.len();
        true
    }
}
