//! From a tape to a prompt.

use super::{Completion, PromptMessage, ToolCall};
use crate::error::Error;
use crate::handler::file::File;
use crate::handler::tape::Tape;
use crate::log::transcript::{Entry, EntryKind};
use crate::protocol::media;

/// What a file counts for, since an image's tokens do not follow its bytes.
const FILE_COST: usize = 4 << 10;
const INTERRUPTED: &str = "The call was interrupted, and may or may not have had its effect.";

#[derive(Clone, Copy, Debug)]
pub(super) struct Budget {
    pub(super) turns: usize,
    pub(super) bytes: usize,
}

fn field<'a>(entry: &'a Entry, name: &str) -> &'a str {
    entry
        .data()
        .and_then(|data| data[name].as_str())
        .unwrap_or_default()
}

fn cost(entry: &Entry) -> usize {
    let text = match entry.kind() {
        EntryKind::ToolCall => field(entry, "arguments"),
        EntryKind::ToolResult => field(entry, "output"),
        _ => entry.text().unwrap_or_default(),
    };
    text.len() + entry.parts().iter().filter(|part| part.is_file()).count() * FILE_COST
}

fn starts_turn(entry: &Entry) -> bool {
    entry.kind() == EntryKind::Caller
}

/// The last anchor's summary, and the latest whole turns that fit. The present turn always does.
pub(super) async fn recall(
    tape: &Tape,
    budget: Budget,
) -> Result<(Option<String>, Vec<PromptMessage>), Error> {
    let (mut turns, mut bytes) = (0, 0);
    let read = tape.read_back(true, |entries| {
        turns += entries.iter().filter(|entry| starts_turn(entry)).count();
        bytes += entries.iter().map(cost).sum::<usize>();
        turns <= budget.turns && bytes < budget.bytes
    });
    let entries = read.await?;
    let summary = entries
        .first()
        .filter(|first| first.kind() == EntryKind::Anchor)
        .and_then(Entry::text)
        .map(Into::into);

    let (mut start, mut bytes) = (entries.len(), 0);
    for (earlier, turn) in entries
        .chunk_by(|_, next| !starts_turn(next))
        .rev()
        .enumerate()
    {
        bytes += turn.iter().map(cost).sum::<usize>();
        if earlier > 0 && (earlier > budget.turns || bytes > budget.bytes) {
            break;
        }
        start -= turn.len();
    }
    Ok((summary, messages(&entries[start..])))
}

fn messages(mut entries: &[Entry]) -> Vec<PromptMessage> {
    let mut messages = Vec::new();
    while let Some(first) = entries.first() {
        let length = entries
            .iter()
            .take_while(|entry| entry.kind() == EntryKind::ToolCall)
            .count();
        let (calls, rest) = entries.split_at(length.max(1));
        entries = rest;
        match (first.kind(), messages.last_mut()) {
            (EntryKind::Caller, _) => messages.push(user(first)),
            (EntryKind::Agent, Some(PromptMessage::Assistant { text, .. })) => {
                text.push_str(&spoken(first, |_| false))
            }
            (EntryKind::Agent, _) => {
                messages.push(PromptMessage::assistant(spoken(first, |_| false)))
            }
            (EntryKind::ToolCall, _) => {
                let call = |entry| ToolCall {
                    id: field(entry, "id").into(),
                    name: field(entry, "name").into(),
                    arguments: field(entry, "arguments").into(),
                    provider_data: None,
                };
                let calls: Vec<_> = calls.iter().map(call).collect();
                let step = rest.iter().take_while(|entry| {
                    !matches!(entry.kind(), EntryKind::Caller | EntryKind::ToolCall)
                });
                // Providers refuse a call that has no result.
                let result = |call: &ToolCall| {
                    let found = step.clone().find(|entry| {
                        entry.kind() == EntryKind::ToolResult && field(entry, "id") == call.id
                    });
                    let output = found.map_or(INTERRUPTED, |entry| field(entry, "output"));
                    PromptMessage::tool(&call.id, output)
                };
                let results: Vec<_> = calls.iter().map(result).collect();
                match messages.last_mut() {
                    Some(PromptMessage::Assistant { calls: own, .. }) => *own = calls,
                    _ => messages.push(Completion::from_calls(calls).into()),
                }
                messages.extend(results);
            }
            _ => {}
        }
    }
    messages
}

fn user(entry: &Entry) -> PromptMessage {
    let is_image = |file: &File| media::admits("image/*", file.media_type());
    PromptMessage::User {
        text: spoken(entry, is_image),
        files: File::all_in(entry.parts()).filter(is_image).collect(),
    }
}

/// The text, with a line for each file that the model gets in no other way.
fn spoken(entry: &Entry, is_passed: impl Fn(&File) -> bool) -> String {
    let is_inlined =
        |file: &File| file.bytes().is_some() && media::admits("text/*", file.media_type());
    let unseen = File::all_in(entry.parts()).filter(|file| !is_passed(file) && !is_inlined(file));
    let mentions = unseen.map(|file| {
        format!(
            "[attached: {} ({})]",
            file.name().unwrap_or("a file"),
            file.media_type()
        )
    });
    entry
        .text()
        .map(String::from)
        .into_iter()
        .chain(mentions)
        .collect::<Vec<_>>()
        .join("\n")
}
