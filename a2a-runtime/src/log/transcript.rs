//! A tape: the conversational entries of a log.

use std::sync::Arc;

use serde_json::{Value, json};

use super::entry::{LogEntry, Record, TaskInfo};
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
    /// What one model call cost. Its data has `input_tokens` and `output_tokens`.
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

/// The tape of one task. Streamed text is joined, and progress notes and failures are left out.
pub(crate) fn transcript(task: &Arc<TaskInfo>, entries: &[Arc<LogEntry>]) -> Vec<Entry> {
    let mut tape: Vec<Entry> = Vec::new();
    // The output of the present turn, by artifact id and place on the tape. A rerun replaces it.
    let mut outputs: Vec<(&str, usize)> = Vec::new();
    let mut rerun = false;
    for entry in entries {
        let data = |kind, value| (kind, vec![Part::data(value)]);
        let (kind, parts) = match &entry.record {
            Record::Message(received) => {
                outputs.clear();
                rerun = false;
                (EntryKind::Caller, received.message.parts.clone())
            }
            Record::Status(status)
                if status.state.is_settled() && status.state != TaskState::Failed =>
            {
                let Some(message) = &status.message else {
                    continue;
                };
                (EntryKind::Agent, message.parts.clone())
            }
            Record::Chunk {
                artifact,
                text,
                append: true,
                ..
            } if outputs.last() == Some(&(artifact, tape.len().wrapping_sub(1))) => {
                if let Some(Part {
                    content: Content::Text(so_far),
                    ..
                }) = tape.last_mut().and_then(|last| last.parts.last_mut())
                {
                    so_far.push_str(text);
                }
                continue;
            }
            Record::Chunk { artifact: id, .. } | Record::Artifact { id, .. } => {
                if rerun && !matches!(entry.record, Record::Chunk { append: true, .. }) {
                    for (_, place) in outputs.iter().filter(|(earlier, _)| earlier == id) {
                        tape[*place].parts.clear();
                    }
                }
                outputs.push((id, tape.len()));
                match &entry.record {
                    Record::Artifact { parts, .. } => (EntryKind::Agent, parts.clone()),
                    Record::Chunk { text, .. } => (EntryKind::Agent, vec![Part::text(text)]),
                    _ => continue,
                }
            }
            Record::Resumed {} => {
                rerun = true;
                continue;
            }
            Record::Anchor(summary) => (EntryKind::Anchor, vec![Part::text(summary)]),
            Record::Note(value) => data(EntryKind::Note, value.clone()),
            Record::ToolCall {
                id,
                name,
                arguments,
            } => data(
                EntryKind::ToolCall,
                json!({ "id": id, "name": name, "arguments": arguments }),
            ),
            Record::ToolResult { id, output } => {
                data(EntryKind::ToolResult, json!({ "id": id, "output": output }))
            }
            Record::Usage {
                input_tokens,
                output_tokens,
            } => data(
                EntryKind::Usage,
                json!({ "input_tokens": input_tokens, "output_tokens": output_tokens }),
            ),
            _ => continue,
        };
        let spoken = matches!(kind, EntryKind::Caller | EntryKind::Agent);
        let plain = matches!(&parts[..], [only] if only.as_text().is_some());
        let joined = if spoken && !plain {
            readable(&parts).map(Into::into)
        } else {
            None
        };
        tape.push(Entry {
            kind,
            task: task.clone(),
            at: entry.at,
            parts,
            joined,
        });
    }
    tape.retain(|entry| !entry.parts.is_empty());
    tape
}
