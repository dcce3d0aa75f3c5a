//! The stream events that a log's entries stand for.

use std::sync::Arc;
use std::{io, iter};

use serde::Serialize;

use super::entry::{LogEntry, TaskInfo, text_artifact};
use super::fold::{self, View};
use super::record::Record;
use super::streamed::streamed_text;
use crate::protocol::message::Artifact;
use crate::protocol::part::Part;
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
            return Box::new(Pieces {
                info: info.clone(),
                entry: entry.clone(),
                part: 0,
                offset: 0,
            });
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
    let mut output_weight = 0;
    let mut whole_weight = 0;
    for entry in entries {
        let weight = entry.record.weight();
        whole_weight += weight;
        if entry.record.is_output() {
            output_weight += weight;
        }
    }
    let view = View {
        history,
        artifacts: output_weight <= EVENT_BYTES,
    };
    let mut task = fold::fold(info, entries, view);
    // The history goes first, because the caller knows it already.
    if !fits(whole_weight, &task) {
        task.history.clear();
    }
    let is_output_left_out = !view.artifacts || !fits(whole_weight, &task);
    if is_output_left_out {
        task.artifacts.clear();
    }
    (task, is_output_left_out)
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
struct Pieces {
    info: Arc<TaskInfo>,
    entry: Arc<LogEntry>,
    /// The number of the part that the next piece is from. A chunk counts as one part.
    part: usize,
    /// Where in that part's text the next piece starts.
    offset: usize,
}

impl Pieces {
    /// The next piece of the current part's text.
    fn cut(&mut self, text: &str) -> Part {
        let end = text.floor_char_boundary(self.offset + SURELY_FITS);
        let piece = Part::text(&text[self.offset..end]);
        if end < text.len() {
            self.offset = end;
        } else {
            self.part += 1;
            self.offset = 0;
        }
        piece
    }

    /// The next piece of this part. Only text can be cut.
    fn piece_of(&mut self, whole: &Part) -> Part {
        let Some(text) = whole.as_text() else {
            self.part += 1;
            return whole.clone();
        };
        let is_first = self.offset == 0;
        let mut piece = self.cut(text);
        piece.media_type = whole.media_type.clone();
        if is_first {
            piece.filename = whole.filename.clone();
            piece.metadata = whole.metadata.clone();
        }
        piece
    }
}

impl Iterator for Pieces {
    type Item = Event;

    fn next(&mut self) -> Option<Event> {
        let has_started = self.part > 0 || self.offset > 0;
        match &self.entry.clone().record {
            Record::Chunk {
                artifact,
                text,
                append,
                ..
            } if self.part == 0 => {
                let piece = Artifact::new(artifact.clone(), vec![self.cut(text)]);
                Some(update(&self.info, piece, *append || has_started, false))
            }
            Record::Artifact { id, parts } => {
                let piece = self.piece_of(parts.get(self.part)?);
                let piece = Artifact::new(id.clone(), vec![piece]);
                let is_last = self.part == parts.len();
                Some(update(&self.info, piece, has_started, is_last))
            }
            _ => None,
        }
    }
}

/// Whether a value of about this weight makes an event that every client takes.
fn fits(weight: usize, value: &impl Serialize) -> bool {
    /// Fails once it has been given this many bytes.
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
