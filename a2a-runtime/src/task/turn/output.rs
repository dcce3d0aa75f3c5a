//! A turn's output: its streamed answer, its artifacts and its ending, within the limits.

use std::sync::Arc;
use std::time::Duration;

use super::ActiveTurn;
use crate::error::{Error, FailureKind};
use crate::log::entry::LogEntry;
use crate::log::path::Path;
use crate::log::record::{Record, Retraction, Status};
use crate::log::streamed::standing_chunks;
use crate::protocol::json::RESERVED;
use crate::protocol::part::Part;
use crate::protocol::task::TaskState;
use crate::protocol::timestamp::Timestamp;
use crate::task::buffer::LogBuffer;
use crate::task::repeats::{Cut, Verdict};
use crate::task::replay::{ActionId, ROOT};

/// A handler waits for the store once this much of its log is uncommitted.
const BACKLOG_BYTES: usize = 1 << 20;
/// A handler that never waits is made to pause this often, so that its output gets out.
const PAUSE_EVERY: Duration = Duration::from_millis(1);

pub(super) struct Output {
    /// Counts the task's answers from 1. Each question ends one.
    answer_number: usize,
    is_streaming: bool,
    artifacts: usize,
    bytes: usize,
    limit: usize,
    paused: Timestamp,
    /// The handler has waited for something since it last wrote, so it need not be made to.
    pub(super) has_waited: bool,
}

/// What a handler has to do after a write.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::task) enum Pace {
    GoOn,
    Pause,
    /// Wait until the entry with this number is committed.
    AwaitCommit(usize),
}

fn artifact_id(number: usize) -> String {
    format!("artifact-{number}")
}

impl Output {
    pub(super) fn new(entries: &[Arc<LogEntry>], limit: usize) -> Self {
        let mut output = Self {
            answer_number: 1,
            is_streaming: false,
            artifacts: 0,
            bytes: 0,
            limit,
            paused: Timestamp::default(),
            has_waited: false,
        };
        for entry in entries {
            match &entry.record {
                // The handler wrote neither these nor the text that a retraction repeats.
                Record::Message(_)
                | Record::Signal(_)
                | Record::Woke { .. }
                | Record::Suspended { .. }
                | Record::Resumed {} => continue,
                Record::Chunk { retracts, .. } if !retracts.is_empty() => continue,
                Record::Chunk { .. } => output.is_streaming = true,
                Record::Artifact { id, .. } if *id == artifact_id(output.artifacts + 1) => {
                    output.artifacts += 1;
                }
                record if record.settles() => {
                    output.answer_number += 1;
                    output.is_streaming = false;
                }
                _ => {}
            }
            output.bytes += entry.record.output_size();
        }
        output
    }

    fn answer_id(&self) -> String {
        format!("answer-{}", self.answer_number)
    }

    fn next_artifact_id(&mut self) -> String {
        self.artifacts += 1;
        artifact_id(self.artifacts)
    }

    /// Counts a record against the limit. Fails the task if it is over, or could not be read back.
    pub(super) fn admit(&mut self, log: &mut LogBuffer, record: &Record) -> Result<(), Error> {
        if record.has_reserved_key() {
            let reason = format!("has a key that starts with {RESERVED:?}, which is reserved");
            return Err(fail(log, &reason));
        }
        self.count(log, record.output_size())
    }

    fn count(&mut self, log: &mut LogBuffer, bytes: usize) -> Result<(), Error> {
        self.bytes += bytes;
        if self.bytes > self.limit {
            let reason = format!("is over the limit of {} bytes (`output_bytes`)", self.limit);
            return Err(fail(log, &reason));
        }
        Ok(())
    }

    fn stream(&mut self, log: &mut LogBuffer, path: Path, text: String) -> Result<(), Error> {
        self.count(log, text.len())?;
        if self.is_streaming && log.extend_last_chunk(&path, &text) {
            return Ok(());
        }
        let chunk = Record::Chunk {
            artifact: self.answer_id(),
            text,
            append: self.is_streaming,
            retracts: Vec::new(),
        };
        log.push_at(path, chunk);
        // The first chunk has to get out even if the handler goes on to block its thread.
        self.has_waited &= self.is_streaming;
        self.is_streaming = true;
        Ok(())
    }

    /// A client can only replace an artifact whole, so the chunk repeats all text that stays.
    pub(super) fn take_back(&mut self, log: &mut LogBuffer, cuts: Vec<Cut>) {
        if cuts.is_empty() {
            return;
        }
        let artifact = self.answer_id();
        let mut text = String::new();
        let mut remaining = cuts.iter().peekable();
        for chunk in standing_chunks(log.entries()) {
            let cut = remaining.next_if(|cut| cut.number == chunk.number);
            if chunk.artifact == artifact {
                text.push_str(&chunk.text[..cut.map_or(chunk.text.len(), |cut| cut.keep)]);
            }
        }
        let retracts = cuts.iter().map(|cut| Retraction {
            back: log.entries().len() - cut.number,
            keep: cut.keep,
        });
        let retracts = retracts.collect();
        log.push(Record::Chunk {
            artifact,
            text,
            append: false,
            retracts,
        });
    }

    pub(super) fn close(&mut self, log: &mut LogBuffer) {
        if std::mem::take(&mut self.is_streaming) {
            let artifact = self.answer_id();
            log.push(Record::Close { artifact });
        }
    }
}

fn fail(log: &mut LogBuffer, fault: &str) -> Error {
    let reason = format!("The task's output {fault}.");
    log.push(Record::Status(Status::failed(&reason)));
    Error::new(FailureKind::Data, reason)
}

impl ActiveTurn {
    fn path_of(&self, id: ActionId) -> Path {
        match &self.actions {
            Some(actions) => actions.replay.path(id).clone(),
            None => Path::default(),
        }
    }

    /// Whether the answer has had its first chunk.
    pub(in crate::task) fn is_streaming(&self) -> bool {
        self.output.is_streaming
    }

    /// Streams text that the code in this action wrote.
    pub(in crate::task) fn write(
        &mut self,
        log: &mut LogBuffer,
        id: ActionId,
        mut text: String,
    ) -> Result<(), Error> {
        if let Some(actions) = &mut self.actions {
            let position = actions.replay.position_in(id);
            let (new, cuts) = actions.repeats.new_text(id, position, &text);
            let repeated = text.len() - new.len();
            text.drain(..repeated);
            self.output.take_back(log, cuts);
        }
        if text.is_empty() {
            return Ok(());
        }
        self.output.stream(log, self.path_of(id), text)
    }

    pub(super) fn take_back_text(&mut self, log: &mut LogBuffer, id: ActionId) {
        if let Some(actions) = &mut self.actions {
            let position = actions.replay.position_in(id);
            let cuts = actions.repeats.take_back_text(id, position);
            self.output.take_back(log, cuts);
        }
    }

    /// Adds a progress note, an artifact or the like. An artifact gets its id here.
    pub(in crate::task) fn emit(
        &mut self,
        log: &mut LogBuffer,
        id: ActionId,
        mut record: Record,
    ) -> Result<(), Error> {
        let verdict = match &mut self.actions {
            Some(actions) => actions
                .repeats
                .judge(id, actions.replay.position_in(id), &record),
            None => Verdict::Write,
        };
        match (verdict, &mut record) {
            (Verdict::Skip, _) => return Ok(()),
            (Verdict::Replace(earlier), Record::Artifact { id, .. }) => *id = earlier,
            (Verdict::Write, Record::Artifact { id, .. }) => *id = self.output.next_artifact_id(),
            _ => {}
        }
        self.output.admit(log, &record)?;
        log.push_at(self.path_of(id), record);
        Ok(())
    }

    pub(in crate::task) fn pace(&mut self, log: &LogBuffer) -> Pace {
        if log.backlog_bytes() > BACKLOG_BYTES {
            return Pace::AwaitCommit(log.entries().len() - 1);
        }
        if std::mem::take(&mut self.output.has_waited) {
            self.output.paused = log.now;
        }
        if log.now.since(self.output.paused) < PAUSE_EVERY {
            return Pace::GoOn;
        }
        self.output.paused = log.now;
        Pace::Pause
    }

    /// Ends the turn with this status, after an artifact of `result` unless that is empty.
    pub(in crate::task) fn settle(
        &mut self,
        log: &mut LogBuffer,
        result: Vec<Part>,
        status: Status,
    ) -> Result<(), Error> {
        let closes = !matches!(status.state, TaskState::Failed | TaskState::Rejected);
        let mut artifact = None;
        if !result.is_empty() {
            let id = self.output.next_artifact_id();
            let record = Record::Artifact { id, parts: result };
            self.output.admit(log, &record)?;
            artifact = Some(record);
        }
        let status = Record::Status(status);
        self.output.admit(log, &status)?;

        if closes {
            self.take_back_text(log, ROOT);
            self.output.close(log);
        }
        if let Some(artifact) = artifact {
            log.push(artifact);
        }
        log.push(status);
        Ok(())
    }
}
