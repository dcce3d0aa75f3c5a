//! What an agent answered, wherever in the task it put it.

use serde::de::DeserializeOwned;

use super::json;
use super::message::{Artifact, Message, Role};
use super::part::{Part, join};
use super::task::{Event, Task, TaskState, TaskStatus};
use crate::error::{Error, FailureKind};
use crate::log::fold::Artifacts;

/// The outcome of a turn: a result, a question, or the reason for a failure.
#[derive(Clone, Debug, PartialEq)]
pub struct Answer {
    task: Task,
}

impl Answer {
    /// A direct message counts as `Completed`.
    pub fn state(&self) -> TaskState {
        self.task.status.state
    }

    /// The task. For a direct message its id is empty, and the message is its status.
    pub fn task(&self) -> &Task {
        &self.task
    }

    /// The answer's parts, by artifact. Of a completed task these are its artifacts, else its
    /// status message, else the agent's last message. Of any other they are its status message.
    fn groups(&self) -> Vec<&[Part]> {
        let task = &self.task;
        let status = task.status.message.as_ref();
        let message = match self.state() {
            TaskState::Completed
                if task
                    .artifacts
                    .iter()
                    .any(|artifact| !artifact.parts.is_empty()) =>
            {
                return task
                    .artifacts
                    .iter()
                    .map(|artifact| &artifact.parts[..])
                    .collect();
            }
            TaskState::Completed => {
                status.or(task.history.last().filter(|last| last.role == Role::Agent))
            }
            state => status.filter(|_| state.is_settled()),
        };
        message
            .map(|message| &message.parts[..])
            .into_iter()
            .collect()
    }

    /// The result, the question or the reason. Progress notes are never part of it.
    pub fn parts(&self) -> impl Iterator<Item = &Part> {
        self.groups().into_iter().flatten()
    }

    /// The parts as text, with data as JSON. A question's schema is left out.
    pub fn text(&self) -> String {
        let groups = self.groups();
        let has_text = |parts: &[Part]| parts.iter().any(|part| part.as_text().is_some());
        let texts = groups.iter().flat_map(|parts| {
            // Other servers keep each streamed chunk as a part of its own.
            let runs = parts.chunk_by(|one, next| {
                !self.task.artifacts.is_empty() && one.as_text().and(next.as_text()).is_some()
            });
            let runs =
                runs.filter(|run| !(self.state().is_waiting() && has_text(parts)) || has_text(run));
            runs.filter_map(|run| {
                Some(
                    run.iter()
                        .map(Part::readable)
                        .collect::<Option<String>>()?
                        .into(),
                )
            })
        });
        join(texts).unwrap_or_default().into_owned()
    }

    /// Decodes the last data part, or else the text as JSON.
    pub fn data<T: DeserializeOwned>(&self) -> Result<T, Error> {
        let data = self.parts().filter_map(Part::as_data).last().cloned();
        let value = data.map_or_else(|| json::value_in(&self.text()), Ok);
        let decoded = value.and_then(|mut value| {
            json::restore_integers(&mut value);
            T::deserialize(value)
        });
        decoded.map_err(|error| {
            Error::caused(
                FailureKind::Data,
                "the answer is not data of the expected type",
                error,
            )
        })
    }
}

/// Folds the events of a turn into its answer.
#[derive(Default)]
pub(crate) struct AnswerBuilder {
    pub(crate) task: Task,
    pub(crate) artifacts: Artifacts,
}

impl AnswerBuilder {
    pub(crate) fn of(event: Event) -> Answer {
        let mut assembly = Self::default();
        assembly.apply(event);
        assembly.finish()
    }

    pub(crate) fn apply(&mut self, event: Event) {
        let task = &mut self.task;
        let (id, context_id) = match event {
            Event::Task(mut snapshot) => {
                self.artifacts = Artifacts::default();
                std::mem::take(&mut snapshot.artifacts)
                    .into_iter()
                    .for_each(|artifact| self.artifacts.put(artifact));
                *task = snapshot;
                return;
            }
            Event::Message(message) => {
                let ids = (
                    message.task_id.clone().unwrap_or_default(),
                    message.context_id.clone().unwrap_or_default(),
                );
                task.status = TaskStatus {
                    state: TaskState::Completed,
                    message: Some(message),
                    timestamp: None,
                };
                ids
            }
            Event::StatusUpdate(update) => {
                task.status = update.status;
                (update.task_id, update.context_id)
            }
            Event::ArtifactUpdate(update) => {
                let artifact: Artifact = update.artifact;
                match self
                    .artifacts
                    .get(&artifact.artifact_id)
                    .filter(|_| update.append)
                {
                    Some(open) => artifact.parts.iter().for_each(|part| open.append(part)),
                    None => self.artifacts.put(artifact),
                }
                (update.task_id, update.context_id)
            }
        };
        for (known, given) in [(&mut task.id, id), (&mut task.context_id, context_id)] {
            if known.is_empty() {
                *known = given;
            }
        }
    }

    pub(crate) fn finish(self) -> Answer {
        Answer {
            task: Task {
                artifacts: self.artifacts.list,
                ..self.task
            },
        }
    }
}

/// Where a conversation stands: its context, and its task while that waits.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct ConversationIds {
    pub(crate) context_id: Option<String>,
    pub(crate) task_id: Option<String>,
}

impl ConversationIds {
    pub(crate) fn address(&self, message: Message) -> Message {
        let context_id = message.context_id.or_else(|| self.context_id.clone());
        Message {
            context_id,
            task_id: message.task_id.or_else(|| self.task_id.clone()),
            ..message
        }
    }

    pub(crate) fn follow(&mut self, task: &Task) {
        if !task.context_id.is_empty() {
            self.context_id = Some(task.context_id.clone());
        }
        self.task_id = task.status.state.is_waiting().then(|| task.id.clone());
    }
}
