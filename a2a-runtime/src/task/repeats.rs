//! The output that earlier runs of a turn have written, so that a rerun does not write it twice.
//!
//! Output is kept by the action that wrote it. A rerun that writes the same again uses it up. One
//! that writes something else takes the rest back.

use std::collections::VecDeque;
use std::sync::Arc;

use foldhash::HashMap;

use super::replay::{ActionId, Position, ROOT, Replay};
use crate::log::entry::LogEntry;
use crate::log::record::Record;
use crate::log::streamed;

#[derive(Default)]
pub(super) struct Repeats {
    by_action: HashMap<ActionId, Written>,
    /// Output before this entry was closed by a question, and is never taken back.
    turn_start: usize,
    /// No entry has a path, so the log may be of format 1, which gave a step's output none.
    lacks_paths: bool,
}

/// What one action wrote and has not written again, oldest first.
#[derive(Default)]
struct Written {
    text: VecDeque<Piece>,
    artifacts: VecDeque<(usize, Arc<LogEntry>)>,
    others: VecDeque<(usize, Arc<LogEntry>)>,
}

/// The bytes `start..end` of a chunk.
struct Piece {
    number: usize,
    entry: Arc<LogEntry>,
    start: usize,
    end: usize,
}

/// The chunk with this number keeps only so many bytes.
pub(super) struct Cut {
    pub(super) number: usize,
    pub(super) keep: usize,
}

/// What to do about a record that a handler writes.
pub(super) enum Verdict {
    Write,
    Skip,
    /// An artifact takes the place of the one with this id.
    Replace(String),
}

impl Piece {
    fn text(&self) -> &str {
        let whole = self.entry.record.chunk_text().unwrap_or_default();
        whole.get(self.start..self.end).unwrap_or_default()
    }
}

impl Repeats {
    /// Gathers the output of the entries that `is_replayed` picks by their numbers.
    pub(super) fn of(
        entries: &[Arc<LogEntry>],
        is_replayed: impl Fn(usize) -> bool,
        replay: &mut Replay,
    ) -> Self {
        let mut repeats = Self {
            lacks_paths: entries.iter().all(|entry| entry.path.is_root()),
            ..Self::default()
        };
        for chunk in streamed::standing_chunks(entries) {
            // Format 1 took text back by writing again all that stood, which no rerun repeats.
            if is_replayed(chunk.number) && !chunk.is_rewrite {
                let entry = entries[chunk.number].clone();
                let written = repeats.by_action.entry(replay.action_at(&entry.path));
                written.or_default().text.push_back(Piece {
                    number: chunk.number,
                    entry,
                    start: 0,
                    end: chunk.text.len(),
                });
            }
        }

        let mut latest_of_artifact = HashMap::default();
        for (number, entry) in entries.iter().enumerate() {
            if let Record::Artifact { id, .. } = &entry.record {
                latest_of_artifact.insert(id, entry);
            }
            if entry.record.settles() {
                repeats.turn_start = number;
            }
        }
        for (number, entry) in entries.iter().enumerate() {
            if !is_replayed(number) || !is_repeatable(&entry.record) {
                continue;
            }
            let written = repeats.by_action.entry(replay.action_at(&entry.path));
            let written = written.or_default();
            match &entry.record {
                Record::Artifact { id, .. } => {
                    // An artifact that was replaced keeps its first place, with its last content.
                    if let Some(latest) = latest_of_artifact.remove(id) {
                        written.artifacts.push_back((number, latest.clone()));
                    }
                }
                _ => written.others.push_back((number, entry.clone())),
            }
        }
        repeats
    }

    /// The action's output, less what this run is already past.
    fn ahead(&mut self, id: ActionId, position: Position) -> Option<&mut Written> {
        let written = self.by_action.get_mut(&id)?;
        written.forget_before(position.delivered);
        Some(written)
    }

    /// The end of `text` that the log does not have, and what has to be taken back before it.
    pub(super) fn new_text<'a>(
        &mut self,
        id: ActionId,
        position: Position,
        mut text: &'a str,
    ) -> (&'a str, Vec<Cut>) {
        if let Some(written) = self.ahead(id, position) {
            text = written.use_up(text);
            if let Some(next_record) = position.next_record
                && !text.is_empty()
            {
                // The code writes something else each time, such as the time of day.
                written.forget_text_before(next_record);
            }
        }
        if text.is_empty() || position.next_record.is_some() || position.is_silent {
            return ("", Vec::new());
        }
        (text, self.take_back_text(id, position))
    }

    /// An action begins that the log has no record of, so the code around it has written all that
    /// it will before it. Returns the text to take back.
    pub(super) fn begin_inner(
        &mut self,
        outer: ActionId,
        position: Position,
        inner: ActionId,
    ) -> Vec<Cut> {
        if !self.lacks_paths || outer != ROOT {
            return self.take_back_text(outer, position);
        }
        // What is left was written by the step that was at work, which is the one that begins.
        if let Some(mut left) = self.by_action.remove(&ROOT) {
            left.forget_before(position.delivered);
            self.by_action.insert(inner, left);
        }
        Vec::new()
    }

    /// Takes back the text that this action has not written again, and now will not.
    pub(super) fn take_back_text(&mut self, id: ActionId, position: Position) -> Vec<Cut> {
        let floor = self.turn_start.max(position.reached_up_to);
        let Some(written) = self.ahead(id, position) else {
            return Vec::new();
        };
        let open = written.text.drain(..).filter(|piece| piece.number > floor);
        let cuts = open.map(|piece| Cut {
            number: piece.number,
            keep: piece.start,
        });
        cuts.collect()
    }

    /// Judges an artifact, a progress note or the like.
    pub(super) fn judge(&mut self, id: ActionId, position: Position, record: &Record) -> Verdict {
        let floor = self.turn_start.max(position.reached_up_to);
        let is_written = position.next_record.is_some() || position.is_silent;
        let Some(written) = self.ahead(id, position) else {
            return if is_written {
                Verdict::Skip
            } else {
                Verdict::Write
            };
        };

        let queue = written.queue_for(record);
        let Some((number, earlier)) = queue.front().cloned() else {
            return if is_written {
                Verdict::Skip
            } else {
                Verdict::Write
            };
        };
        if is_written {
            queue.pop_front_if(|_| position.next_record.is_none_or(|next| number < next));
            return Verdict::Skip;
        }
        if is_same(&earlier.record, record) {
            queue.pop_front();
            return Verdict::Skip;
        }
        match &earlier.record {
            Record::Artifact { id, .. } if number > floor => {
                queue.pop_front();
                Verdict::Replace(id.clone())
            }
            _ => Verdict::Write,
        }
    }
}

impl Written {
    fn queue_for(&mut self, record: &Record) -> &mut VecDeque<(usize, Arc<LogEntry>)> {
        match record {
            Record::Artifact { .. } => &mut self.artifacts,
            _ => &mut self.others,
        }
    }

    fn forget_before(&mut self, number: usize) {
        self.forget_text_before(number);
        for queue in [&mut self.artifacts, &mut self.others] {
            while queue.pop_front_if(|(own, _)| *own < number).is_some() {}
        }
    }

    fn forget_text_before(&mut self, number: usize) {
        while self.text.pop_front_if(|it| it.number < number).is_some() {}
    }

    /// Returns the end of `text` that does not repeat the earlier text. The two may have been cut
    /// into chunks differently.
    fn use_up<'a>(&mut self, mut text: &'a str) -> &'a str {
        while let Some(piece) = self.text.front_mut() {
            if let Some(rest) = text.strip_prefix(piece.text()) {
                text = rest;
                self.text.pop_front();
            } else if piece.text().starts_with(text) {
                piece.start += text.len();
                return "";
            } else {
                break;
            }
        }
        text
    }
}

/// Whether a handler writes it as it goes, and so again when it is rerun.
fn is_repeatable(record: &Record) -> bool {
    match record {
        Record::Status(status) => !status.state.is_settled() && status.message.is_some(),
        Record::Artifact { .. } | Record::Note(_) | Record::Anchor(_) => true,
        _ => false,
    }
}

/// Ids are left out, since each run makes its own.
fn is_same(earlier: &Record, record: &Record) -> bool {
    match (earlier, record) {
        (Record::Status(old), Record::Status(new)) => old.parts() == new.parts(),
        (Record::Artifact { parts: old, .. }, Record::Artifact { parts: new, .. }) => old == new,
        _ => earlier == record,
    }
}
