//! Hanging the log's entries in the tree of actions.

use super::schedule::Progress;
use super::{ActionId, ROOT, Replay};
use crate::log::entry::LogEntry;
use crate::log::path::{ActionKind, Segment};
use crate::log::record::{Record, Stage};

impl Replay {
    /// Takes in the entry with this number, which was read back or has just been written.
    pub(in crate::task) fn apply(&mut self, number: usize, entry: &LogEntry) {
        if entry.record.received().is_some() {
            return self.answer(number);
        }
        let Some(stage) = entry.record.stage() else {
            return;
        };
        let mut id = self.action_at(&entry.path);
        if let Some(segment) = own_segment(&entry.record) {
            id = self.child(id, segment);
        }
        if id == ROOT {
            // Format 1 wrote the records of a chat with no path.
            return;
        }
        self.note_first_record(id, number);

        let is_question = self.actions[id].kind() == Some(ActionKind::Question);
        if is_question && stage != Stage::Start && self.actions[id].start.is_some() {
            self.expects_late_answer = true;
            self.open_question.take_if(|open| *open == id);
        }
        match stage {
            Stage::Start if is_question => self.ask(id, number),
            Stage::Start => self.actions[id].start = Some(number),
            Stage::Result => self.set_result(id, number),
            Stage::Abandoned => self.actions[id].is_abandoned = true,
        }
    }

    fn note_first_record(&mut self, mut id: ActionId, number: usize) {
        while id != ROOT && self.actions[id].first.is_none() {
            let action = &mut self.actions[id];
            action.first = Some(number);
            let parent = action.parent;
            if action.progress == Progress::Unreached {
                self.actions[parent].unreached.insert(number, id);
            }
            id = parent;
        }
    }

    fn set_result(&mut self, id: ActionId, number: usize) {
        self.actions[id].result = Some(number);
        match self.actions[id].progress {
            Progress::Working | Progress::Waiting => {
                self.set_progress(id, Progress::Queued);
                self.results.insert(number, id);
            }
            // Code that need not do the same again may never come back for its result.
            Progress::Unreached if self.is_replayed(self.actions[id].parent) => {
                self.results.insert(number, id);
            }
            _ => {}
        }
    }

    fn ask(&mut self, id: ActionId, number: usize) {
        if self.actions[id].start.is_some() {
            self.void_since(id);
        }
        let question = &mut self.actions[id];
        question.start = Some(number);
        question.needs_id = self.expects_late_answer;
        self.questions.push(id);
        self.open_question = Some(id);
    }

    fn answer(&mut self, number: usize) {
        self.expects_late_answer = false;
        if let Some(question) = self.open_question.take() {
            self.set_result(question, number);
        }
    }

    /// Asking a question again voids its answer, and the questions that followed it in its flow.
    fn void_since(&mut self, asked_again: ActionId) {
        let Some(place) = self.questions.iter().rposition(|id| *id == asked_again) else {
            return;
        };
        let parent = self.actions[asked_again].parent;
        for id in self.questions.split_off(place) {
            let question = &mut self.actions[id];
            if question.parent != parent {
                self.questions.push(id);
                continue;
            }
            question.start = None;
            if let Some(result) = question.result.take() {
                self.results.remove(&result);
            }
            if id != asked_again
                && let Some(first) = question.first.take()
            {
                self.actions[parent].unreached.remove(&first);
            }
        }
    }
}

/// Steps and questions name themselves, as in format 1, and their path is that of what is around.
fn own_segment(record: &Record) -> Option<Segment> {
    match record {
        Record::Step {
            name, occurrence, ..
        } => Some(Segment {
            kind: ActionKind::Step,
            name: name.as_str().into(),
            occurrence: *occurrence,
        }),
        other => Some(other.question()?.segment()),
    }
}
