//! The stream events that a log's entries stand for.

use std::sync::Arc;
use std::{io, iter};

use serde::Serialize;

use super::entry::{LogEntry, TaskInfo, text_artifact};
use super::fold::{self, View};
use super::record::Record;
use super::streamed::streamed_text;
use crate::protocol::message::Artifact;
use crate::protocol::part::{Content, Part};
use crate::protocol::task::{ArtifactUpdate, Event, StatusUpdate, Task};
use crate::protocol::timestamp::id_text;

/// The JS client refuses an event of 4 MiB. This leaves room for the envelope under 3 MiB.
const EVENT_BYTES: usize = (3 << 20) - (16 << 10);
/// Escaping can make text six times as long.
const SURELY_FITS: usize = EVENT_BYTES / 6;

pub(crate) type Events = Box<dyn Iterator<Item = Event> + Send>;

/// The events of the last of these entries. The earlier ones supply the text of a closed artifact.
pub(crate) fn events(info: &Arc<TaskInfo>, entries: &[Arc<LogEntry>]) -> Events {
    let Some(entry) = entries.last() else {
        return Box::new(iter::empty());
    };
    let event = match &entry.record {
        Record::Message(_) | Record::Status(_) => {
            let task_id = id_text(info.id);
            let status = fold::status(entry, &task_id, info);
            let context_id = info.context_id.as_ref().to_owned();
            Event::StatusUpdate(StatusUpdate {
                task_id,
                context_id,
                status,
                metadata: Default::default(),
            })
        }
        Record::Close { artifact } => {
            let whole = streamed_text(entries, artifact, EVENT_BYTES);
            let Some(whole) = whole.filter(|text| fits(text.len(), text)) else {
                return empty_close(info, artifact);
            };
            update(info, text_artifact(artifact, whole), false, true)
        }
        Record::Chunk {
            artifact,
            text,
            append,
            ..
        } if fits(text.len(), text) => update(info, text_artifact(artifact, text), *append, false),
        Record::Artifact { id, parts } if fits(entry.record.weight(), parts) => {
            update(info, Artifact::new(id.clone(), parts.clone()), false, true)
        }
        Record::Chunk { .. } | Record::Artifact { .. } => {
            return Box::new(pieces(info.clone(), entry.clone()));
        }
        _ => return Box::new(iter::empty()),
    };
    Box::new(iter::once(event))
}

/// The event that closes a streamed artifact without repeating its text.
pub(crate) fn empty_close(info: &TaskInfo, artifact: &str) -> Events {
    let event = update(info, text_artifact(artifact, ""), true, true);
    Box::new(iter::once(event))
}

/// The task that opens a stream, and whether its output was left out, to follow as events.
pub(crate) fn snapshot(info: &TaskInfo, entries: &[Arc<LogEntry>], history: usize) -> (Task, bool) {
    let weigh = |output: bool| -> usize {
        let records = entries.iter().map(|entry| &entry.record);
        records
            .filter(|record| record.is_output() == output)
            .map(|record| record.weight())
            .sum()
    };
    let (output, rest) = (weigh(true), weigh(false));
    let mut task = fold::fold(
        info,
        entries,
        View {
            history,
            artifacts: output <= EVENT_BYTES,
        },
    );
    if !fits(output + rest, &task) {
        task.history.clear();
    }
    let left_out = output > EVENT_BYTES || !fits(output + rest, &task);
    if left_out {
        task.artifacts.clear();
    }
    (task, left_out)
}

fn update(info: &TaskInfo, artifact: Artifact, append: bool, last_chunk: bool) -> Event {
    let context_id = info.context_id.as_ref().to_owned();
    Event::ArtifactUpdate(ArtifactUpdate {
        task_id: id_text(info.id),
        context_id,
        artifact,
        append,
        last_chunk,
        metadata: Default::default(),
    })
}

/// Cuts an entry that is too large for one event, lazily, so that no reader holds a copy of it.
fn pieces(info: Arc<TaskInfo>, entry: Arc<LogEntry>) -> impl Iterator<Item = Event> {
    let (mut index, mut offset) = (0, 0);
    iter::from_fn(move || {
        let started = (index, offset) != (0, 0);
        let (id, parts, text, append) = match &entry.record {
            Record::Chunk {
                artifact,
                text,
                append,
                ..
            } if index == 0 => (artifact, &[][..], Some(&**text), *append),
            Record::Artifact { id, parts } => (id, &parts[..], parts.get(index)?.as_text(), false),
            _ => return None,
        };
        let whole = parts.get(index);
        let part = match text {
            Some(text) => {
                let end = text.floor_char_boundary(offset + SURELY_FITS);
                let content = Content::Text(text[offset..end].to_owned());
                let first = whole.filter(|_| offset == 0);
                offset = if end < text.len() { end } else { 0 };
                Part {
                    content,
                    media_type: whole.and_then(|part| part.media_type.clone()),
                    filename: first.and_then(|part| part.filename.clone()),
                    metadata: first.map(|part| part.metadata.clone()).unwrap_or_default(),
                }
            }
            None => whole?.clone(),
        };
        index += usize::from(offset == 0);
        let last_chunk = !parts.is_empty() && index == parts.len();
        Some(update(
            &info,
            Artifact::new(id.clone(), vec![part]),
            append || started,
            last_chunk,
        ))
    })
}

/// Whether a value of about this weight makes an event that every client takes.
fn fits(weight: usize, value: &impl Serialize) -> bool {
    struct Room(usize);
    impl io::Write for Room {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            self.0 = self
                .0
                .checked_sub(bytes.len())
                .ok_or(io::ErrorKind::FileTooLarge)?;
            Ok(bytes.len())
        }
        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }
    weight <= SURELY_FITS || serde_json::to_writer(Room(EVENT_BYTES), value).is_ok()
}
