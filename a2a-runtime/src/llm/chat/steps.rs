//! A log's model replies, each with what became of its calls.

use std::sync::Arc;

use crate::handler::file::File;
use crate::llm::{Completion, PromptMessage, ProviderData, ToolCall};
use crate::log::entry::LogEntry;
use crate::log::path::{ActionKind, Path, Segment};
use crate::log::record::{JsonText, Record};
use crate::protocol::json;
use crate::task::run::Run;

pub(super) const INTERRUPTED: &str =
    "The call was interrupted, and may or may not have had its effect.";
const NOT_RUN: &str = "The call was not run.";
/// The name of the question that asks for a call's approval.
pub(super) const CONFIRMATION: &str = "tool-confirmation";

/// One reply of a model.
#[derive(Default)]
pub(super) struct Step {
    /// The number of its entry.
    pub(super) number: usize,
    /// The root in format 1, which recorded only the calls.
    pub(super) path: Path,
    pub(super) text: String,
    pub(super) provider_data: Option<ProviderData>,
    pub(super) without_files: bool,
    pub(super) calls: Vec<RecordedCall>,
}

pub(super) struct RecordedCall {
    pub(super) call: ToolCall,
    /// The caller has been asked to approve it.
    pub(super) was_asked: bool,
    pub(super) start: Option<Start>,
    pub(super) result: Option<PromptMessage>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Start {
    Once,
    Resumable,
}

/// Where one chat stands.
pub(super) struct Progress {
    pub(super) steps: Vec<Step>,
    /// The tokens that it had used when its last reply came.
    pub(super) tokens: u64,
    /// Also counts what summaries and its tools' chats have used since that reply.
    tokens_so_far: u64,
    chat: Path,
    /// The number of the first entry that it has not read.
    unread: usize,
}

impl Step {
    /// The path of its chat.
    pub(super) fn chat(&self) -> &[Segment] {
        let split = self.path.segments().split_last();
        split.map_or(&[], |(_, outer)| outer)
    }

    /// Names the actions of its calls, which count from 1 in the reply's order. A handler without
    /// a flow has the same path for its chat in every turn, so only the entry's number keeps two
    /// calls from sharing a key or an approval.
    pub(super) fn name_of_calls(&self) -> String {
        self.number.to_string()
    }

    pub(super) fn has_open_calls(&self) -> bool {
        self.calls.iter().any(|call| call.result.is_none())
    }

    pub(super) fn to_message(&self) -> PromptMessage {
        let mut reply = Completion::from_calls(self.calls.iter().map(|it| it.call.clone()));
        reply.text = self.text.clone();
        reply.provider_data = self.provider_data.clone();
        reply.into()
    }

    /// One for each call, because providers refuse a call that has none.
    pub(super) fn results(&self) -> impl Iterator<Item = PromptMessage> {
        self.calls.iter().map(|recorded| {
            let id = &recorded.call.id;
            match (&recorded.result, recorded.start) {
                (Some(result), _) => result.clone(),
                (None, Some(_)) => PromptMessage::tool(id, INTERRUPTED),
                (None, None) => PromptMessage::tool(id, NOT_RUN),
            }
        })
    }
}

impl Progress {
    /// Of the chat at this path that began with entry number `start`, before it has read any.
    pub(super) fn new(chat: &Path, start: usize) -> Self {
        Self {
            steps: Vec::new(),
            tokens: 0,
            tokens_so_far: 0,
            chat: chat.clone(),
            unread: start,
        }
    }

    /// Reads the entries that are new since the last call.
    pub(super) fn catch_up(&mut self, run: &Run) {
        let new = run.handle.read(|entries| entries[self.unread..].to_vec());
        for entry in new {
            self.read(&entry);
            self.unread += 1;
        }
    }

    fn read(&mut self, entry: &LogEntry) {
        let Some(within) = entry.path.segments().strip_prefix(self.chat.segments()) else {
            return;
        };
        let used = match &entry.record {
            Record::Reply(reply) => reply.tokens,
            Record::Summary(summary) => summary.tokens,
            _ => 0,
        };
        self.tokens_so_far = self.tokens_so_far.saturating_add(used);
        // Anything deeper is of a chat or a flow in one of its tools.
        if within.len() == 1 {
            add_entry(&mut self.steps, self.unread, entry);
            if let Record::Reply(_) = entry.record {
                self.tokens = self.tokens_so_far;
            }
        }
    }
}

/// The replies of all chats in a log, oldest first.
pub(super) fn all_steps(entries: &[Arc<LogEntry>]) -> Vec<Step> {
    let mut steps = Vec::new();
    let mut follows_call = false;
    for (number, entry) in entries.iter().enumerate() {
        let is_call = matches!(entry.record, Record::ToolCall { .. });
        if is_call && entry.path.is_root() && !follows_call {
            steps.push(Step {
                number,
                ..Step::default()
            });
        }
        add_entry(&mut steps, number, entry);
        follows_call = is_call;
    }
    steps
}

fn add_entry(steps: &mut Vec<Step>, number: usize, entry: &LogEntry) {
    match &entry.record {
        Record::Reply(reply) => steps.push(Step {
            number,
            path: entry.path.clone(),
            text: reply.text.clone(),
            provider_data: decode(reply.provider_data.as_ref()),
            without_files: reply.without_files,
            calls: Vec::new(),
        }),
        Record::ToolCall { .. } => add_call(steps, entry),
        _ => note_progress(steps, entry),
    }
}

fn add_call(steps: &mut [Step], entry: &LogEntry) {
    if let Record::ToolCall {
        id,
        name,
        arguments,
        provider_data,
    } = &entry.record
        && let Some(step) = steps.last_mut()
    {
        let mut call = ToolCall::new(id, name, arguments);
        call.provider_data = decode(provider_data.as_ref());
        step.calls.push(RecordedCall {
            call,
            was_asked: false,
            // Format 1 ran each call that it recorded.
            start: entry.path.is_root().then_some(Start::Once),
            result: None,
        });
    }
}

fn note_progress(steps: &mut [Step], entry: &LogEntry) {
    let Some(call) = call_of(steps, entry) else {
        return;
    };
    match &entry.record {
        Record::ToolStart { resumable: true } => call.start = Some(Start::Resumable),
        Record::ToolStart { resumable: false } => call.start = Some(Start::Once),
        Record::ToolResult {
            id,
            output,
            files,
            is_error,
        } => {
            call.result = Some(PromptMessage::Tool {
                call_id: id.clone(),
                output: output.clone(),
                files: File::all_in(files).collect(),
                is_error: *is_error,
            });
        }
        other => call.was_asked |= other.question().is_some_and(|it| it.name == CONFIRMATION),
    }
}

/// The call that an entry belongs to directly.
fn call_of<'a>(steps: &'a mut [Step], entry: &LogEntry) -> Option<&'a mut RecordedCall> {
    if let Some(tool) = entry.path.segments().last() {
        if tool.kind != ActionKind::Tool {
            return None;
        }
        let number: usize = tool.name.parse().ok()?;
        let place = steps.binary_search_by_key(&number, |step| step.number);
        let index = (tool.occurrence as usize).checked_sub(1)?;
        return steps[place.ok()?].calls.get_mut(index);
    }
    let Record::ToolResult { id, .. } = &entry.record else {
        return None;
    };
    let mut latest_first = steps.iter_mut().rev().flat_map(|step| &mut step.calls);
    latest_first.find(|recorded| recorded.call.id == *id && recorded.result.is_none())
}

/// Data that does not read back is as good as another model's.
fn decode(data: Option<&JsonText>) -> Option<ProviderData> {
    json::parse(data?.as_str()).ok()
}
