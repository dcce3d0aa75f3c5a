//! From one task's log to the turns that a model is shown.

use std::collections::HashMap;
use std::sync::Arc;

use super::compose::{is_for_model, name_refused_files};
use super::steps::{Step, all_steps};
use crate::handler::file::File;
use crate::llm::PromptMessage;
use crate::llm::wording::mention;
use crate::log::entry::{LogEntry, TaskInfo, is_refused};
use crate::log::path::{ActionKind, Path};
use crate::log::record::{Record, Status};
use crate::log::streamed::standing_chunks;
use crate::protocol::json;
use crate::protocol::part::{Part, join};
use crate::protocol::task::TaskState;
use crate::protocol::timestamp::Timestamp;
use crate::store::Position;

/// What a file counts for, since an image's tokens do not follow its bytes.
const FILE_BYTES: usize = 4 << 10;

/// Orders the turns of a conversation: by their task, and then by their first entry.
pub(super) type Place = (Position, usize);

/// A caller's message, and what followed it.
#[derive(Default)]
pub(super) struct Exchange {
    pub(super) place: Place,
    pub(super) ended: Timestamp,
    pub(super) has_failed: bool,
    /// In any order of roles, but with a result after each call.
    pub(super) messages: Vec<PromptMessage>,
}

/// A chat that reads its own task, up to its start.
#[derive(Clone, Copy)]
pub(super) struct Reader<'a> {
    pub(super) chat: &'a Path,
    /// Its handler was called with the last message, whatever question that answers.
    pub(super) answers_last_message: bool,
}

impl Exchange {
    /// What it counts for against a budget, with each tool result cut to `result_bytes`.
    pub(super) fn bytes(&self, result_bytes: usize) -> usize {
        let mut bytes = 0;
        for message in &self.messages {
            bytes += message.files().len() * FILE_BYTES;
            bytes += match message {
                PromptMessage::Tool { output, .. } => output.len().min(result_bytes),
                other => other.text().len(),
            };
            if let PromptMessage::Assistant {
                calls,
                provider_data,
                ..
            } = message
            {
                bytes += calls.iter().map(|it| it.arguments.len()).sum::<usize>();
                bytes += provider_data
                    .as_ref()
                    .map_or(0, |it| json::to_vec(it).len());
            }
        }
        bytes
    }
}

pub(super) fn is_in_tool(path: &Path) -> bool {
    path.segments().iter().any(|it| it.kind == ActionKind::Tool)
}

/// A task's turns, oldest first. An anchor starts a new one, so that it covers only whole turns.
pub(super) fn exchanges(
    task: &TaskInfo,
    entries: &[Arc<LogEntry>],
    reader: Option<Reader<'_>>,
) -> Vec<Exchange> {
    let mut builder = Builder {
        entries,
        reader,
        position: (task.created, task.id),
        last_message: entries
            .iter()
            .rposition(|it| it.record.received().is_some()),
        done: Vec::new(),
        open: Exchange::default(),
        question_of_tool: None,
        streaming: None,
    };
    let mut chunks = standing_chunks(entries).into_iter().peekable();
    let mut steps = all_steps(entries).into_iter().peekable();
    let mut latest_of_artifact = HashMap::new();
    for (number, entry) in entries.iter().enumerate() {
        if let Record::Artifact { id, .. } = &entry.record {
            latest_of_artifact.insert(id, number);
        }
    }

    for (number, entry) in entries.iter().enumerate() {
        if let Some(chunk) = chunks.next_if(|chunk| chunk.number == number) {
            builder.add_chunk(&entry.path, chunk.text);
        }
        if let Some(step) = steps.next_if(|step| step.number == number) {
            builder.add_step(step);
        }
        match &entry.record {
            Record::Message(received) => builder.add_message(number, &received.message.parts),
            Record::Status(status) => builder.add_status(&entry.path, status),
            // A rerun replaces an artifact by writing another with its id.
            Record::Artifact { id, parts } if latest_of_artifact[id] == number => {
                builder.push(agent_message(parts));
            }
            Record::Anchor(_) => builder.add_anchor(number),
            _ => {}
        }
        builder.open.ended = entry.at;
    }
    builder.begin(0);
    builder.done
}

struct Builder<'a> {
    entries: &'a [Arc<LogEntry>],
    reader: Option<Reader<'a>>,
    position: Position,
    last_message: Option<usize>,
    done: Vec<Exchange>,
    open: Exchange,
    /// The question that waits, if a tool asked it. A model sees neither that nor its answer.
    question_of_tool: Option<&'a Status>,
    /// Who wrote the last message, if that is streamed text.
    streaming: Option<&'a Path>,
}

impl<'a> Builder<'a> {
    fn begin(&mut self, number: usize) {
        let next = Exchange {
            place: (self.position, number),
            ..Exchange::default()
        };
        let done = std::mem::replace(&mut self.open, next);
        if !done.messages.is_empty() {
            self.done.push(done);
        }
        self.streaming = None;
    }

    fn push(&mut self, message: PromptMessage) {
        self.open.messages.push(message);
        self.streaming = None;
    }

    fn add_message(&mut self, number: usize, parts: &[Part]) {
        if is_refused(self.entries, number) {
            return;
        }
        if let Some(question) = self.question_of_tool.take() {
            let answers_last = self.reader.is_some_and(|it| it.answers_last_message);
            if !answers_last || self.last_message != Some(number) {
                return;
            }
            self.push(wording_of(question));
        }
        self.begin(number);
        let files = File::all_in(parts).filter(is_for_model);
        let text = text_of(parts, is_for_model);
        self.push(PromptMessage::user(text).with_files(files));
    }

    fn add_status(&mut self, path: &Path, status: &'a Status) {
        if status.state == TaskState::Failed {
            self.open.has_failed = true;
        } else if status.state.is_waiting() && is_in_tool(path) {
            self.question_of_tool = Some(status);
        } else if status.refuses || !status.state.is_settled() {
            // It repeats a question, or only tells of progress.
        } else if status.question.is_some() {
            self.push(wording_of(status));
        } else {
            self.push(agent_message(status.parts()));
        }
    }

    fn add_chunk(&mut self, path: &'a Path, more: &str) {
        match self.open.messages.last_mut() {
            Some(PromptMessage::Assistant { text, .. }) if self.streaming == Some(path) => {
                text.push_str(more);
            }
            _ => self.push(PromptMessage::assistant(more)),
        }
        self.streaming = Some(path);
    }

    fn add_step(&mut self, mut step: Step) {
        if is_in_tool(&step.path) || self.is_under_way(&step) {
            return;
        }
        let was_streamed = self.streaming == Some(&step.path);
        if was_streamed {
            step.text.clear();
        }
        // An answer that went only to the handler was never said.
        if was_streamed || !step.calls.is_empty() {
            self.push(step.to_message());
            self.open.messages.extend(step.results());
        }
        if step.without_files {
            self.open.messages.iter_mut().for_each(name_refused_files);
        }
    }

    /// Whether its calls run beside or around the reader, and so only seem to be interrupted.
    fn is_under_way(&self, step: &Step) -> bool {
        let Some(reader) = self.reader else {
            return false;
        };
        if !step.has_open_calls() || step.path.is_root() {
            return false;
        }
        let is_around = is_in_tool(reader.chat) && reader.chat.segments().starts_with(step.chat());
        is_around || self.last_message < Some(step.number)
    }

    fn add_anchor(&mut self, number: usize) {
        // The message that is being answered outlives an anchor that is set meanwhile.
        let is_being_answered = self.reader.is_some() && self.last_message < Some(number);
        let first = self.open.messages.first().cloned();
        self.begin(number + 1);
        if is_being_answered {
            self.open.messages.extend(first);
        }
    }
}

/// A typed question also carries its schema, which a model would take for its own words.
fn wording_of(question: &Status) -> PromptMessage {
    let texts = question.parts().iter().filter_map(Part::as_text);
    PromptMessage::assistant(join(texts.map(Into::into)).unwrap_or_default())
}

fn agent_message(parts: &[Part]) -> PromptMessage {
    PromptMessage::assistant(text_of(parts, |_| false))
}

/// All that can be read, with a line for each file that the model gets in no other way.
pub(super) fn text_of(parts: &[Part], is_passed: impl Fn(&File) -> bool) -> String {
    let mut lines = Vec::new();
    for part in parts {
        if let Some(text) = part.readable() {
            lines.push(text);
        } else if let Some(file) = File::all_in(std::slice::from_ref(part)).next()
            && !is_passed(&file)
        {
            lines.push(mention(&file).into());
        }
    }
    join(lines.into_iter()).unwrap_or_default().into_owned()
}
