//! The A2A `Task` as a fold of its log.

use std::collections::HashMap;
use std::sync::Arc;

use super::entry::{LogEntry, TaskInfo, text_artifact};
use super::record::Record;
use crate::protocol::message::{Artifact, Message};
use crate::protocol::part::{Content, Part};
use crate::protocol::task::{Task, TaskState, TaskStatus};
use crate::protocol::timestamp::id_text;

/// How much of a task is wanted.
#[derive(Clone, Copy)]
pub(crate) struct View {
    pub(crate) history: usize,
    pub(crate) artifacts: bool,
}

impl View {
    pub(crate) const WHOLE: Self = Self {
        history: usize::MAX,
        artifacts: true,
    };
}

pub(crate) fn fold(info: &TaskInfo, entries: &[Arc<LogEntry>], view: View) -> Task {
    let id = id_text(info.id);
    let latest = entries
        .iter()
        .rposition(|entry| entry.record.state().is_some())
        .unwrap_or(0);
    // A question joins the history once it is no longer the status.
    let said = entries
        .iter()
        .enumerate()
        .filter_map(|(place, entry)| match &entry.record {
            Record::Message(received) => Some(&received.message),
            Record::Status(status) if status.state.is_waiting() && place < latest => {
                status.message.as_deref()
            }
            _ => None,
        });
    let mut history: Vec<_> = said
        .rev()
        .take(view.history)
        .map(|said| addressed(said, &id, info))
        .collect();
    history.reverse();
    Task {
        context_id: info.context_id.as_ref().to_owned(),
        status: entries
            .get(latest)
            .map(|entry| status(entry, &id, info))
            .unwrap_or_default(),
        artifacts: if view.artifacts {
            artifacts(entries)
        } else {
            Vec::new()
        },
        history,
        metadata: Default::default(),
        id,
    }
}

pub(crate) fn status(entry: &LogEntry, task_id: &str, info: &TaskInfo) -> TaskStatus {
    let message = match &entry.record {
        Record::Status(status) => status
            .message
            .as_deref()
            .map(|message| addressed(message, task_id, info)),
        _ => None,
    };
    TaskStatus {
        state: entry.record.state().unwrap_or_default(),
        message,
        timestamp: Some(entry.at),
    }
}

/// The direct answer that a first turn ended with, if the caller can have seen nothing before it.
pub(crate) fn direct_answer(info: &TaskInfo, entries: &[Arc<LogEntry>]) -> Option<Message> {
    let [_, between @ .., last] = entries else {
        return None;
    };
    let Record::Status(status) = &last.record else {
        return None;
    };
    let message = status
        .message
        .as_deref()
        .filter(|_| status.state == TaskState::Completed)?;
    let unseen = between
        .iter()
        .all(|entry| !entry.record.is_output() && !entry.record.is_pushed());
    unseen.then(|| Message {
        context_id: Some(info.context_id.as_ref().to_owned()),
        ..message.clone()
    })
}

pub(crate) fn addressed(message: &Message, task_id: &str, info: &TaskInfo) -> Message {
    let mut message = message.clone();
    message.task_id = Some(task_id.to_owned());
    message.context_id = Some(info.context_id.as_ref().to_owned());
    message
}

fn artifacts(entries: &[Arc<LogEntry>]) -> Vec<Artifact> {
    let mut all = Artifacts::default();
    for entry in entries {
        match &entry.record {
            Record::Artifact { id, parts } => all.put(Artifact::new(id.clone(), parts.clone())),
            Record::Chunk {
                artifact,
                text,
                append,
                ..
            } => {
                match all
                    .get(artifact)
                    .filter(|_| *append)
                    .and_then(|open| open.parts.last_mut())
                {
                    Some(Part {
                        content: Content::Text(so_far),
                        ..
                    }) => so_far.push_str(text),
                    _ => all.put(text_artifact(artifact, text)),
                }
            }
            _ => {}
        }
    }
    all.list
}

/// Artifacts in order of first appearance, found by id in constant time.
#[derive(Default)]
pub(crate) struct Artifacts {
    pub(crate) list: Vec<Artifact>,
    /// All but the last, so that the usual single artifact needs no table.
    places: HashMap<String, usize>,
}

impl Artifacts {
    pub(crate) fn get(&mut self, id: &str) -> Option<&mut Artifact> {
        if self.list.last()?.artifact_id == id {
            return self.list.last_mut();
        }
        self.list.get_mut(*self.places.get(id)?)
    }

    /// Adds an artifact, or replaces the one with its id.
    pub(crate) fn put(&mut self, artifact: Artifact) {
        if let Some(known) = self.get(&artifact.artifact_id) {
            *known = artifact;
            return;
        }
        if let Some(last) = self.list.last() {
            self.places
                .insert(last.artifact_id.clone(), self.list.len() - 1);
        }
        if self.list.is_empty() {
            self.list.reserve_exact(1);
        }
        self.list.push(artifact);
    }
}
