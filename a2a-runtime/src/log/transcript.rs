//! A tape: the conversational entries of a log.

use std::collections::HashMap;
use std::sync::Arc;

use serde_json::{Value, json};

use super::entry::{LogEntry, TaskInfo, is_refused};
use super::record::Record;
use super::streamed::standing_chunks;
use crate::protocol::part::{Content, Part, readable};
use crate::protocol::task::TaskState;
use crate::protocol::timestamp::{Timestamp, id_text};

/// What an [`Entry`] of a tape is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum EntryKind {
    /// A message from the caller.
    Caller,
    /// A reply or a question from the agent.
    Agent,
    /// A model's call of a tool. Its data has `id`, `name` and `arguments`.
    ToolCall,
    /// What a tool returned. Its data has `id` and `output`.
    ToolResult,
    /// What one model call cost. Its data has `input_tokens` and `output_tokens`, and the
    /// `cached_tokens` and `reasoning_tokens` among them if there were any.
    Usage,
    /// A summary that stands for everything before it.
    Anchor,
    /// A value that a handler noted.
    Note,
}

/// One entry of a tape.
#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    kind: EntryKind,
    task: Arc<TaskInfo>,
    at: Timestamp,
    parts: Vec<Part>,
    /// The text, where it is not simply the one text part.
    joined: Option<String>,
}

impl Entry {
    /// What it is.
    pub fn kind(&self) -> EntryKind {
        self.kind
    }

    /// The text of a message, a reply or an anchor.
    pub fn text(&self) -> Option<&str> {
        self.joined
            .as_deref()
            .or_else(|| self.parts.first()?.as_text())
    }

    /// The value of a note, a tool call, a tool result or a usage, or else the first data part.
    pub fn data(&self) -> Option<&Value> {
        self.parts.iter().find_map(Part::as_data)
    }

    /// All its content, files included.
    pub fn parts(&self) -> &[Part] {
        &self.parts
    }

    /// The task that wrote it.
    pub fn task_id(&self) -> String {
        id_text(self.task.id)
    }

    /// When it was written.
    pub fn at(&self) -> Timestamp {
        self.at
    }
}

impl Entry {
    fn new(kind: EntryKind, task: &Arc<TaskInfo>, at: Timestamp, parts: Vec<Part>) -> Self {
        let is_spoken = matches!(kind, EntryKind::Caller | EntryKind::Agent);
        let is_plain = matches!(&parts[..], [only] if only.as_text().is_some());
        let mut joined = None;
        if is_spoken && !is_plain {
            joined = readable(&parts).map(Into::into);
        }
        Self {
            kind,
            task: task.clone(),
            at,
            parts,
            joined,
        }
    }

    fn push_text(&mut self, more: &str) {
        if let Some(Content::Text(text)) = self.parts.last_mut().map(|part| &mut part.content) {
            text.push_str(more);
        }
    }
}

/// The tape of one task. Streamed text is joined, and progress notes and failures are left out.
pub(crate) fn transcript(task: &Arc<TaskInfo>, entries: &[Arc<LogEntry>]) -> Vec<Entry> {
    let mut tape: Vec<Entry> = Vec::new();
    let mut chunks = standing_chunks(entries).into_iter().peekable();
    // The artifact whose text the tape ends with, if it ends with streamed text.
    let mut streaming = None;
    let mut places_of_artifacts: HashMap<&str, usize> = HashMap::new();

    for (number, entry) in entries.iter().enumerate() {
        if let Some(chunk) = chunks.next_if(|chunk| chunk.number == number) {
            match tape.last_mut() {
                Some(last) if streaming == Some(chunk.artifact) => last.push_text(chunk.text),
                _ => tape.push(Entry::new(
                    EntryKind::Agent,
                    task,
                    entry.at,
                    vec![chunk.text.into()],
                )),
            }
            streaming = Some(chunk.artifact);
            continue;
        }
        let Some((kind, parts)) = content(&entry.record) else {
            continue;
        };
        if kind == EntryKind::Caller && is_refused(entries, number) {
            continue;
        }
        // A rerun replaces an artifact by writing another with its id.
        if let Record::Artifact { id, .. } = &entry.record
            && let Some(replaced) = places_of_artifacts.insert(id, tape.len())
        {
            tape[replaced].parts.clear();
        }
        tape.push(Entry::new(kind, task, entry.at, parts));
        streaming = None;
    }
    tape.retain(|entry| !entry.parts.is_empty());
    tape
}

/// What a record other than a chunk puts on the tape.
fn content(record: &Record) -> Option<(EntryKind, Vec<Part>)> {
    let data = |kind, value| Some((kind, vec![Part::data(value)]));
    match record {
        Record::Message(received) => Some((EntryKind::Caller, received.message.parts.clone())),
        Record::Status(status) if status.state.is_settled() => {
            let is_said = status.state != TaskState::Failed && !status.refuses;
            is_said.then(|| (EntryKind::Agent, status.parts().to_vec()))
        }
        Record::Artifact { parts, .. } => Some((EntryKind::Agent, parts.clone())),
        Record::Anchor(summary) => Some((EntryKind::Anchor, vec![Part::text(summary)])),
        Record::Note(value) => data(EntryKind::Note, value.clone()),
        Record::ToolCall {
            id,
            name,
            arguments,
            ..
        } => data(
            EntryKind::ToolCall,
            json!({ "id": id, "name": name, "arguments": arguments }),
        ),
        Record::ToolResult { id, output, .. } => {
            data(EntryKind::ToolResult, json!({ "id": id, "output": output }))
        }
        Record::Usage {
            input_tokens,
            output_tokens,
            cached_tokens,
            reasoning_tokens,
        } => {
            let mut usage = json!({ "input_tokens": input_tokens, "output_tokens": output_tokens });
            if *cached_tokens > 0 {
                usage["cached_tokens"] = json!(cached_tokens);
            }
            if *reasoning_tokens > 0 {
                usage["reasoning_tokens"] = json!(reasoning_tokens);
            }
            data(EntryKind::Usage, usage)
        }
        _ => None,
    }
}
