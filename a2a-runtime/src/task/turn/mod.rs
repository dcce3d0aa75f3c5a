//! A turn while its handler runs: what the handler does becomes entries here.

mod lingering;
mod output;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use self::lingering::Lingering;
use self::output::Output;
pub(super) use self::output::Pace;
use super::buffer::LogBuffer;
use super::repeats::Repeats;
use super::replay::{ActionId, Decision, Next, ROOT, Replay};
use super::waits::Waits;
use crate::error::Error;
use crate::log::entry::LogEntry;
use crate::log::path::{ActionKind, Path, Segment};
use crate::log::record::{Record, SignalRecord, Stage, Status};
use crate::protocol::timestamp::Timestamp;

/// What is fixed about a turn from its start.
#[derive(Clone, Copy, Debug)]
pub(crate) struct TurnOptions {
    pub(crate) is_flow: bool,
    pub(crate) output_limit: usize,
    /// Its conversation was made for it, and so has no other task.
    pub(crate) opens_conversation: bool,
}

/// A question that goes out when the turn is suspended, unless another is ahead of it.
pub(crate) struct PendingQuestion {
    pub(crate) status: Status,
    /// Counts from when it goes out.
    pub(crate) within: Option<Duration>,
}

pub(super) struct ActiveTurn {
    /// The number of the entry that began it.
    pub(super) id: usize,
    pub(super) is_flow: bool,
    /// It opens its conversation, and its handler has not paused since. So the conversation as it
    /// was at the turn's start, with no other task, can stand for the present one.
    pub(super) is_alone: bool,
    output: Output,
    /// Most handlers have no actions, and do not pay for this.
    actions: Option<Box<Actions>>,
}

struct Actions {
    replay: Replay,
    repeats: Repeats,
    waits: Waits,
    lingering: Lingering,
    questions: VecDeque<(ActionId, PendingQuestion)>,
    /// The writes and reads that the flow's own code is waiting for.
    busy: usize,
    inbox_is_unread: bool,
    /// The last entry that says that an action was dropped.
    last_abandoned: Option<usize>,
}

/// What the driver of a pending handler is to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Command {
    /// Read the inbox if so told, and end the waits that are over.
    EndWaits {
        reads_inbox: bool,
    },
    Follow(Next),
}

impl Actions {
    fn new(is_flow: bool) -> Self {
        Self {
            replay: Replay::new(is_flow),
            repeats: Repeats::default(),
            waits: Waits::default(),
            lingering: Lingering::default(),
            questions: VecDeque::new(),
            busy: 0,
            inbox_is_unread: false,
            last_abandoned: None,
        }
    }

    /// Reads back the entries that `is_replayed` picks by their numbers.
    fn read(entries: &[Arc<LogEntry>], is_flow: bool, is_replayed: impl Fn(usize) -> bool) -> Self {
        let mut actions = Self::new(is_flow);
        for (number, entry) in entries.iter().enumerate() {
            if is_replayed(number) {
                actions.replay.apply(number, entry);
            }
        }
        actions.repeats = Repeats::of(entries, is_replayed, &mut actions.replay);
        actions.waits = Waits::of(entries);
        actions.inbox_is_unread = true;
        actions
    }

    /// A handler without a flow is not replayed. Only the call that asked its last question, such
    /// as a chat, is taken up where it was.
    fn take_up_open_call(entries: &[Arc<LogEntry>]) -> Option<Self> {
        let mut asked = entries.iter().enumerate().rev();
        let (_, last) = asked.find(|(_, entry)| entry.record.settles())?;
        let call: &Segment = last.path.segments().first()?;
        let is_in_call = |entry: &LogEntry| entry.path.segments().first() == Some(call);
        let before_call = asked.find(|(_, entry)| entry.record.settles() && !is_in_call(entry));
        let from = before_call.map_or(0, |(number, _)| number);
        Some(Self::read(entries, false, |number| {
            let entry = &entries[number];
            number > from && (is_in_call(entry) || entry.record.received().is_some())
        }))
    }

    fn push(&mut self, log: &mut LogBuffer, path: Path, record: Record) -> usize {
        let number = log.push_at(path, record);
        let entry = &log.entries()[number];
        self.replay.apply(number, entry);
        self.waits.apply(number, entry);
        number
    }
}

impl ActiveTurn {
    /// The last of `entries` began it.
    pub(super) fn new(entries: &[Arc<LogEntry>], options: TurnOptions) -> Self {
        let actions = if options.is_flow {
            Some(Actions::read(entries, true, |_| true))
        } else {
            Actions::take_up_open_call(entries)
        };
        Self {
            id: entries.len() - 1,
            is_flow: options.is_flow,
            is_alone: options.opens_conversation,
            output: Output::new(entries, options.output_limit),
            actions: actions.map(Box::new),
        }
    }

    fn actions(&mut self) -> &mut Actions {
        self.actions
            .get_or_insert_with(|| Box::new(Actions::new(false)))
    }

    pub(super) fn replay(&mut self) -> &mut Replay {
        &mut self.actions().replay
    }

    /// Why the handler may not end here.
    pub(super) fn early_ending(&self) -> Option<String> {
        self.actions.as_ref()?.replay.early_ending()
    }

    pub(super) fn reach(&mut self, log: &mut LogBuffer, id: ActionId) -> Decision {
        let Actions {
            replay, repeats, ..
        } = self.actions();
        let decision = replay.reach(id);
        let kind = replay.path(id).segments().last().map(|last| last.kind);
        if decision == Decision::Run && kind != Some(ActionKind::Branch) && replay.is_new(id) {
            let outer = replay.parent(id);
            let cuts = repeats.begin_inner(outer, replay.position_in(outer), id);
            self.output.take_back(log, cuts);
        }
        decision
    }

    /// The entry that has to be committed before new work has an effect: after a crash without it,
    /// the loser of a race could win.
    pub(super) fn last_abandoned(&self) -> Option<usize> {
        self.actions.as_ref()?.last_abandoned
    }

    /// Records an action's start or result, and returns the entry's number.
    pub(super) fn record_action(
        &mut self,
        log: &mut LogBuffer,
        id: ActionId,
        record: Record,
    ) -> Result<usize, Error> {
        self.output.admit(log, &record)?;
        if record.stage() == Some(Stage::Result) {
            self.take_back_text(log, id);
        }
        let actions = self.actions();
        let writer = match record {
            Record::Step { .. } => actions.replay.parent(id),
            _ => id,
        };
        let path = actions.replay.path(writer).clone();
        Ok(actions.push(log, path, record))
    }

    /// Begins a sleep, or a wait for a signal.
    pub(super) fn begin_wait(
        &mut self,
        log: &mut LogBuffer,
        id: ActionId,
        within: Option<Duration>,
    ) -> Result<(), Error> {
        let until = within.map(|span| log.now.plus(span));
        self.record_action(log, id, Record::Wait { until })?;
        let actions = self.actions();
        actions.replay.wait(id);
        actions.inbox_is_unread = true;
        Ok(())
    }

    pub(super) fn ask(&mut self, id: ActionId, question: PendingQuestion) {
        let actions = self.actions();
        actions.replay.wait(id);
        // The caller has just tried to answer it, so it is repeated before any other.
        if actions.replay.start_of(id).is_some() {
            actions.questions.push_front((id, question));
        } else {
            actions.questions.push_back((id, question));
        }
    }

    pub(super) fn drop_action(&mut self, log: &mut LogBuffer, id: ActionId) {
        let actions = self.actions();
        if actions.replay.drop_action(id) {
            let path = actions.replay.path(id).clone();
            actions.last_abandoned = Some(actions.push(log, path, Record::Abandoned {}));
        }
    }

    /// Counts a write or a read of the code in this action, if that holds back other results.
    pub(super) fn begin_busy(&mut self, id: ActionId) -> bool {
        let Some(actions) = &mut self.actions else {
            return false;
        };
        let counts = id == ROOT || actions.replay.is_replayed(id);
        actions.busy += usize::from(counts);
        counts
    }

    pub(super) fn end_busy(&mut self) {
        self.actions().busy -= 1;
    }

    pub(super) fn mark_inbox_unread(&mut self) {
        if let Some(actions) = &mut self.actions {
            actions.inbox_is_unread = true;
        }
    }

    pub(super) fn waits_for_commit(&self) -> bool {
        self.actions
            .as_ref()
            .is_some_and(|actions| actions.replay.has_queued())
    }

    /// The waits that are open, if there are any.
    pub(super) fn open_waits(&self) -> Option<&Waits> {
        let waits = &self.actions.as_ref()?.waits;
        (!waits.is_empty()).then_some(waits)
    }

    /// The entries that started its remote calls, if it has nothing to do but wait for those.
    pub(super) fn awaited_calls(&self, now: Timestamp) -> Option<Vec<usize>> {
        let actions = self.actions.as_ref()?;
        let has_news = actions.inbox_is_unread && actions.waits.awaits_signal();
        if actions.busy > 0 || has_news || actions.waits.next_ending(now).is_some() {
            return None;
        }
        actions.replay.only_calls_at_work()
    }

    /// What follows now that the handler is pending. With `is_woken` it has more to do already.
    pub(super) fn next(&mut self, log: &LogBuffer, is_woken: bool) -> Command {
        self.output.has_waited = true;
        let Some(actions) = &mut self.actions else {
            return Command::Follow(Next::Continue);
        };
        if actions.replay.is_at_work() {
            actions.lingering.disturb();
        }
        // Work can wake the handler without end, and must not starve the other results.
        if actions.busy > 0 || (is_woken && !actions.replay.is_at_work()) {
            return Command::Follow(Next::Continue);
        }
        let waits = &actions.waits;
        let has_news = actions.inbox_is_unread && waits.awaits_signal();
        if has_news || waits.next_ending(log.now).is_some() {
            actions.inbox_is_unread = false;
            return Command::EndWaits {
                reads_inbox: waits.awaits_signal(),
            };
        }
        let replay = &actions.replay;
        while actions
            .questions
            .pop_front_if(|(id, _)| !replay.is_waiting(*id))
            .is_some()
        {}
        let next = actions.replay.next(log.committed().len());
        // Nothing could run a handler without a flow again after a sleep.
        if next == Next::Suspend && actions.questions.is_empty() && !self.is_flow {
            return Command::Follow(Next::Continue);
        }
        Command::Follow(next)
    }

    pub(super) fn end_waits(
        &mut self,
        log: &mut LogBuffer,
        inbox: Vec<SignalRecord>,
        now: Timestamp,
    ) {
        let actions = self.actions();
        let has_news = !inbox.is_empty() || actions.waits.next_ending(now).is_some();
        if has_news && actions.lingering.end(&actions.waits, log) {
            log.push(Record::Resumed {});
        }
        for number in actions.waits.end_due(log, inbox, now) {
            actions.replay.apply(number, &log.entries()[number]);
        }
    }

    /// When the driver has to look again, if the turn has open waits.
    pub(super) fn next_look(&self, log: &LogBuffer) -> Option<Duration> {
        let deadline = self.open_waits()?.next_deadline();
        let until_due = deadline.map_or(Duration::MAX, |until| until.since(log.now));
        let for_lingering = self.actions.as_ref()?.lingering.next_look(log);
        Some(until_due.min(for_lingering.unwrap_or(Duration::MAX)))
    }

    /// After [`Next::Suspend`], whether to [linger](lingering) instead.
    pub(super) fn linger(&mut self, log: &LogBuffer) -> bool {
        let actions = self.actions();
        actions.questions.is_empty() && actions.lingering.begin_or_go_on(&actions.waits, log)
    }

    pub(super) fn time_lingered(&self, log: &LogBuffer) -> Duration {
        let actions = self.actions.as_ref();
        actions.map_or(Duration::ZERO, |actions| actions.lingering.total(log))
    }

    /// Ends the turn, after [`Next::Suspend`], with its first question if it has one.
    pub(super) fn suspend(&mut self, log: &mut LogBuffer) -> Result<(), Error> {
        if let Some((id, PendingQuestion { mut status, within })) =
            self.actions().questions.pop_front()
        {
            if let Some(question) = &mut status.question {
                let from_now = within.map(|span| log.now.plus(span));
                question.until = question.until.or(from_now);
            }
            let record = Record::Status(status);
            self.output.admit(log, &record)?;
            self.output.close(log);
            let actions = self.actions();
            let path = actions.replay.path(actions.replay.parent(id)).clone();
            actions.push(log, path, record);
        }
        let actions = self.actions();
        if !actions.lingering.end(&actions.waits, log) {
            actions.waits.suspend(log);
        }
        Ok(())
    }
}
