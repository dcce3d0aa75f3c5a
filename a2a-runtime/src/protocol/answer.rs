//! What an agent answered, wherever in the task it put it.

use std::borrow::Cow;

use serde::de::DeserializeOwned;

use super::json;
use super::message::{Artifact, Message, Role};
use super::part::{Content, Part, join};
use super::task::{ArtifactUpdate, Event, Task, TaskState, TaskStatus};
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

    /// The result, the question or the reason, without a model's thoughts or progress notes.
    pub fn parts(&self) -> impl Iterator<Item = &Part> {
        let sections = find_answer(&self.task, &self.task.artifacts);
        sections.into_iter().flat_map(|section| section.parts)
    }

    /// The parts as text, with data as JSON. A question's schema is left out.
    pub fn text(&self) -> String {
        let mut lines = Vec::new();
        for mut section in find_answer(&self.task, &self.task.artifacts) {
            if self.state().is_waiting() && section.parts.iter().any(|part| is_text(part)) {
                section.parts.retain(|part| is_text(part));
            }
            lines.extend(section.lines());
        }
        join(lines.into_iter()).unwrap_or_default().into_owned()
    }

    /// Decodes the last data part, or else the text as JSON.
    ///
    /// # Errors
    ///
    /// If that is not a `T`.
    pub fn data<T: DeserializeOwned>(&self) -> Result<T, Error> {
        let misfit = |error| {
            let message = "the answer is not data of the expected type";
            Error::caused(FailureKind::Data, message, error)
        };
        let mut value = match self.parts().filter_map(Part::as_data).last() {
            Some(data) => data.clone(),
            None => json::value_in(&self.text()).map_err(misfit)?,
        };
        json::restore_integers(&mut value);
        T::deserialize(value).map_err(misfit)
    }
}

/// The places that hold a task's answer. Servers differ in where they put it, so each state has
/// its places in order of trust. The history comes last, because progress notes end up there.
fn find_answer<'a>(task: &'a Task, artifacts: &'a [Artifact]) -> Vec<Section<'a>> {
    let mut artifacts: Vec<_> = artifacts.iter().filter_map(Section::of_artifact).collect();
    let status = task.status.message.as_ref().and_then(Section::of_message);
    // Whatever stands before the caller's latest message belongs to an earlier turn.
    let this_turn = task.history.iter().rev();
    let last_said = this_turn
        .take_while(|message| message.role == Role::Agent)
        .find_map(Section::of_message);

    let section = match task.status.state {
        TaskState::Completed if !artifacts.is_empty() => {
            // Agno keeps only files in artifacts. Its history is no transcript, but the reply.
            let has_only_files = artifacts.iter().all(Section::has_only_files);
            if has_only_files && task.history.len() == 1 {
                artifacts.extend(last_said);
            }
            return artifacts;
        }
        TaskState::Completed | TaskState::Failed => status.or(last_said),
        state if state.is_waiting() => status.or(artifacts.pop()).or(last_said),
        state if state.is_finished() => status,
        _ => None,
    };
    Vec::from_iter(section)
}

pub(crate) fn has_answer(task: &Task) -> bool {
    !find_answer(task, &task.artifacts).is_empty()
}

/// What one artifact or message has for the caller.
struct Section<'a> {
    parts: Vec<&'a Part>,
    /// Some servers keep each streamed chunk of an artifact as a part of its own.
    has_chunks: bool,
}

impl<'a> Section<'a> {
    fn of_artifact(artifact: &'a Artifact) -> Option<Self> {
        Self::new(&artifact.parts, true)
    }

    fn of_message(message: &'a Message) -> Option<Self> {
        Self::new(&message.parts, false)
    }

    /// `None` if there is nothing but thoughts and empty text.
    fn new(parts: &'a [Part], has_chunks: bool) -> Option<Self> {
        let parts: Vec<_> = parts.iter().filter(|part| !is_thought(part)).collect();
        if parts.iter().all(|part| part.as_text() == Some("")) {
            return None;
        }
        Some(Self { parts, has_chunks })
    }

    fn has_only_files(&self) -> bool {
        self.parts.iter().all(|part| part.is_file())
    }

    fn lines(&self) -> Vec<Cow<'a, str>> {
        let continues =
            |one: &&Part, next: &&Part| self.has_chunks && is_text(one) && is_text(next);
        let mut lines = Vec::new();
        for run in self.parts.chunk_by(continues) {
            let line: Option<String> = run.iter().map(|part| part.readable()).collect();
            lines.extend(line.map(Cow::Owned));
        }
        lines
    }
}

fn is_text(part: &Part) -> bool {
    part.as_text().is_some()
}

/// A2A has no mark for a model's reasoning. These are Google ADK's and fasta2a's.
fn is_thought(part: &Part) -> bool {
    let is_marked = |key: &str| part.metadata.get(key).is_some_and(|mark| mark == true);
    let is_thinking = part.metadata.get("type").is_some_and(|it| it == "thinking");
    is_marked("adk_thought") || is_thinking
}

/// Agno marks the whole message.
fn is_reasoning(message: &Message) -> bool {
    let category = message.metadata.get("agno_content_category");
    category.is_some_and(|category| category == "reasoning")
}

/// Folds the events of a turn into its answer.
#[derive(Default)]
pub(crate) struct AnswerBuilder {
    /// The task so far, without its artifacts.
    pub(crate) task: Task,
    pub(crate) artifacts: Artifacts,
    /// All `Message` events so far as one, since some servers send one for each chunk of text.
    reply: Option<Message>,
    ends_with_message: bool,
}

impl AnswerBuilder {
    pub(crate) fn of(event: Event) -> Answer {
        let mut builder = Self::default();
        builder.apply(event);
        builder.finish()
    }

    pub(crate) fn apply(&mut self, event: Event) {
        self.ends_with_message = matches!(event, Event::Message(_));
        match event {
            Event::Task(task) => self.replace_task(task),
            Event::Message(message) => self.add_message(message),
            Event::StatusUpdate(update) => {
                self.learn_ids(&update.task_id, &update.context_id);
                self.task.status = update.status;
            }
            Event::ArtifactUpdate(update) => {
                self.learn_ids(&update.task_id, &update.context_id);
                self.add_artifact(update);
            }
        }
    }

    /// Whether any `Message` event has come.
    #[cfg(feature = "client")]
    pub(crate) fn has_messages(&self) -> bool {
        self.reply.is_some()
    }

    /// Whether the events so far hold a result, a question or a reason.
    #[cfg(feature = "client")]
    pub(crate) fn has_answer(&self) -> bool {
        let reply = self.reply.as_ref().and_then(Section::of_message);
        reply.is_some() || !find_answer(&self.task, &self.artifacts.list).is_empty()
    }

    /// Takes note that no more events come. A message at the end completes the turn.
    pub(crate) fn close(&mut self) {
        if self.ends_with_message && !self.task.status.state.is_finished() {
            self.task.status = TaskStatus::default();
            self.task.status.state = TaskState::Completed;
        }
    }

    pub(crate) fn finish(mut self) -> Answer {
        self.close();
        let mut task = self.task;
        task.artifacts = self.artifacts.list;
        let status = task.status.message.as_ref().and_then(Section::of_message);
        if status.is_none() && self.reply.is_some() {
            task.status.message = self.reply;
        }
        Answer { task }
    }

    fn replace_task(&mut self, mut task: Task) {
        if has_answer(&task) {
            self.reply = None;
        }
        self.artifacts = Artifacts::default();
        for artifact in task.artifacts.drain(..) {
            self.artifacts.put(artifact);
        }
        self.task = task;
    }

    fn add_message(&mut self, mut message: Message) {
        let task_id = message.task_id.as_deref().unwrap_or_default();
        let context_id = message.context_id.as_deref().unwrap_or_default();
        self.learn_ids(task_id, context_id);
        if is_reasoning(&message) {
            message.parts.clear();
        }
        match &mut self.reply {
            Some(reply) => append(&mut reply.parts, message.parts),
            None => self.reply = Some(message),
        }
    }

    fn add_artifact(&mut self, update: ArtifactUpdate) {
        match self.artifacts.get(&update.artifact.artifact_id) {
            Some(open) if update.append => append(&mut open.parts, update.artifact.parts),
            _ => self.artifacts.put(update.artifact),
        }
    }

    fn learn_ids(&mut self, task_id: &str, context_id: &str) {
        if self.task.id.is_empty() {
            self.task.id = task_id.into();
        }
        if self.task.context_id.is_empty() {
            self.task.context_id = context_id.into();
        }
    }
}

/// Adds chunks to the end, joining text to the text before it.
fn append(parts: &mut Vec<Part>, chunks: Vec<Part>) {
    for chunk in chunks {
        if let Some(last) = parts.last_mut()
            && continues(last, &chunk)
            && let Content::Text(text) = &mut last.content
            && let Some(more) = chunk.as_text()
        {
            text.push_str(more);
        } else {
            parts.push(chunk);
        }
    }
}

/// Whether a chunk would lose nothing by becoming a piece of the part before it.
fn continues(last: &Part, chunk: &Part) -> bool {
    chunk.filename.is_none()
        && chunk.media_type == last.media_type
        && (chunk.metadata.is_empty() || chunk.metadata == last.metadata)
        && is_thought(chunk) == is_thought(last)
}

/// Where a conversation stands: its context, and its task while that waits.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct ConversationIds {
    pub(crate) context_id: Option<String>,
    pub(crate) task_id: Option<String>,
}

impl ConversationIds {
    /// Gives a message the ids that it does not have yet.
    pub(crate) fn address(&self, mut message: Message) -> Message {
        if message.context_id.is_none() {
            message.context_id = self.context_id.clone();
        }
        if message.task_id.is_none() {
            message.task_id = self.task_id.clone();
        }
        message
    }

    pub(crate) fn follow(&mut self, task: &Task) {
        if !task.context_id.is_empty() {
            self.context_id = Some(task.context_id.clone());
        }
        self.task_id = task.status.state.is_waiting().then(|| task.id.clone());
    }
}
