//! The A2A `Task` as a fold of its log.

use std::collections::HashMap;
use std::sync::Arc;

use super::entry::{LogEntry, TaskInfo, text_artifact};
use super::record::Record;
use crate::protocol::message::{Artifact, Message};
use crate::protocol::part::Content;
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
    let mut task = Task {
        id: id_text(info.id),
        context_id: info.context_id.as_ref().to_owned(),
        ..Task::default()
    };
    let has_state = |entry: &Arc<LogEntry>| entry.record.state().is_some();
    let Some(latest) = entries.iter().rposition(has_state) else {
        return task;
    };
    task.status = status(&entries[latest], &task.id, info);
    if view.artifacts {
        task.artifacts = artifacts(entries);
    }

    let numbered = entries.iter().enumerate();
    let messages = numbered.filter_map(|(place, entry)| history_message(entry, place == latest));
    for message in messages.rev().take(view.history) {
        task.history.push(addressed(message, &task.id, info));
    }
    task.history.reverse();
    task
}

/// A question joins the history only once it is no longer the task's status.
fn history_message(entry: &LogEntry, is_latest_status: bool) -> Option<&Message> {
    match &entry.record {
        Record::Message(received) => Some(&received.message),
        Record::Status(status) if status.state.is_waiting() && !is_latest_status => {
            status.message.as_deref()
        }
        _ => None,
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
    let status = last.record.status()?;
    let message = status.message.as_deref()?;
    let is_shown = |entry: &Arc<LogEntry>| entry.record.is_output() || entry.record.is_pushed();
    if status.state != TaskState::Completed || between.iter().any(is_shown) {
        return None;
    }
    Some(Message {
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
            } => match all.last_text(artifact) {
                Some(so_far) if *append => so_far.push_str(text),
                _ => all.put(text_artifact(artifact, text)),
            },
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

    fn last_text(&mut self, id: &str) -> Option<&mut String> {
        match &mut self.get(id)?.parts.last_mut()?.content {
            Content::Text(text) => Some(text),
            _ => None,
        }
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
        self.list.push(artifact);
    }
}
