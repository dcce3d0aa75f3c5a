//! The conversation before a chat: a summary, the turns that it does not cover, and the present one.

use std::sync::Arc;

use super::compose::SHORTEST_RESULT;
use super::exchange::{Exchange, Place};
use crate::log::chat::Summary;
use crate::log::entry::{LogEntry, TaskInfo};
use crate::log::record::Record;
use crate::protocol::timestamp::{Timestamp, id_text};

#[derive(Clone, Copy, Debug)]
pub(super) struct Budget {
    pub(super) turns: usize,
    pub(super) bytes: usize,
}

impl Budget {
    pub(super) const DEFAULT: Self = Self {
        turns: 50,
        bytes: 64 << 10,
    };

    /// How much of a tool's result the model is shown.
    pub(super) fn result_bytes(self) -> usize {
        // Whoever wants no history has no reason to choose a size for it.
        if self.turns == 0 {
            return self.bytes.max(Self::DEFAULT.bytes) / 4;
        }
        SHORTEST_RESULT.max(self.bytes / 4)
    }

    /// What stays after a summary. The rest is room to grow with the same start of the prompt,
    /// which providers cache.
    pub(super) fn half(self) -> Self {
        Self {
            turns: self.turns / 2,
            bytes: self.bytes / 2,
        }
    }
}

/// A summary or an anchor, with what it stands for.
pub(super) struct Cover {
    pub(super) text: String,
    pub(super) through: Place,
    /// Its writer knew nothing that came after this.
    pub(super) as_of: Timestamp,
    is_anchor: bool,
}

impl Cover {
    pub(super) fn of_summary(summary: &Summary) -> Option<Self> {
        let task = (Timestamp(summary.created), summary.task.parse().ok()?);
        Some(Self {
            text: summary.text.clone(),
            through: (task, summary.entry),
            as_of: Timestamp(summary.as_of),
            is_anchor: false,
        })
    }

    fn covers(&self, exchange: &Exchange) -> bool {
        let is_before_own_anchor = self.is_anchor && exchange.place.0 == self.through.0;
        exchange.place <= self.through && (exchange.ended < self.as_of || is_before_own_anchor)
    }
}

#[derive(Default)]
pub(super) struct History {
    pub(super) cover: Option<Cover>,
    /// As the model is shown them: by their tasks' starts, with the present task last.
    pub(super) earlier: Vec<Exchange>,
    pub(super) present: Exchange,
    /// Some turns are neither here nor summarised.
    pub(super) has_gap: bool,
    pub(super) read_at: Timestamp,
}

impl History {
    /// Takes in a task's summaries, and its anchors before entry number `anchors_end`.
    pub(super) fn find_covers(
        &mut self,
        task: &TaskInfo,
        entries: &[Arc<LogEntry>],
        anchors_end: usize,
    ) {
        let mut turn_began = task.created;
        for (number, entry) in entries.iter().enumerate() {
            match &entry.record {
                Record::Message(_) => turn_began = entry.at,
                Record::Summary(summary) => self.offer(Cover::of_summary(summary)),
                Record::Anchor(text) if number < anchors_end => self.offer(Some(Cover {
                    text: text.clone(),
                    through: ((task.created, task.id), number),
                    as_of: turn_began,
                    is_anchor: true,
                })),
                _ => {}
            }
        }
    }

    /// The furthest wins.
    pub(super) fn offer(&mut self, cover: Option<Cover>) {
        let reach = |cover: &Cover| (cover.through, cover.as_of);
        if cover.as_ref().map(reach) > self.cover.as_ref().map(reach) {
            self.cover = cover;
        }
    }

    pub(super) fn drop_covered(&mut self) {
        if let Some(cover) = &self.cover {
            self.earlier.retain(|exchange| !cover.covers(exchange));
        }
    }

    pub(super) fn earlier_bytes(&self, result_bytes: usize) -> usize {
        self.earlier.iter().map(|it| it.bytes(result_bytes)).sum()
    }

    pub(super) fn has_earlier_files(&self) -> bool {
        let mut messages = self.earlier.iter().flat_map(|it| &it.messages);
        messages.any(|message| !message.files().is_empty())
    }

    pub(super) fn has_failed_turn(&self) -> bool {
        self.earlier.iter().any(|exchange| exchange.has_failed)
    }

    /// The latest turn that has to go, with all before it, for the rest to fit.
    pub(super) fn overflow(&self, budget: Budget, result_bytes: usize) -> Option<Place> {
        let mut bytes = self.present.bytes(result_bytes);
        for (count, exchange) in self.by_place().into_iter().rev().enumerate() {
            bytes += exchange.bytes(result_bytes);
            if count >= budget.turns || bytes > budget.bytes {
                return Some(exchange.place);
            }
        }
        None
    }

    pub(super) fn by_place(&self) -> Vec<&Exchange> {
        let mut sorted: Vec<_> = self.earlier.iter().collect();
        sorted.sort_by_key(|exchange| exchange.place);
        sorted
    }

    /// Drops the turns up to this one. The model is told that some are missing.
    pub(super) fn leave_out(&mut self, last: Place) {
        self.earlier.retain(|exchange| exchange.place > last);
        self.has_gap = true;
    }

    /// Lets `text` stand for the turns up to `through`, and returns its record.
    pub(super) fn summarise(&mut self, through: Place, text: String, tokens: u64) -> Summary {
        let ((created, task), entry) = through;
        let summary = Summary {
            text,
            task: id_text(task),
            created: created.0,
            entry,
            as_of: self.read_at.0,
            tokens,
        };
        self.cover = Cover::of_summary(&summary);
        self.earlier.retain(|exchange| exchange.place > through);
        summary
    }
}
