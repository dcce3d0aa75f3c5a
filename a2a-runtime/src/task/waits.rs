//! Which sleeps, signals and deadlines of a task are open, and which one ends next.
//!
//! All of it follows from the log, so a wait can be ended with no handler running.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::buffer::LogBuffer;
use crate::log::entry::{Activity, LogEntry, activity_of};
use crate::log::path::{ActionKind, Path};
use crate::log::record::{Record, SignalRecord};
use crate::protocol::timestamp::Timestamp;

/// Waits and signals are known by the numbers of their entries.
#[derive(Default)]
pub(crate) struct Waits {
    open: HashMap<usize, OpenWait>,
    by_path: HashMap<Path, usize>,
    deadlines: BTreeSet<(Timestamp, usize)>,
    /// The question that is out, if it can expire.
    question: Option<Path>,
    /// The open waits for each name of signal.
    listeners: HashMap<Arc<str>, BTreeSet<usize>>,
    /// The signals of each name that no wait has got, each with when it was sent.
    queued: HashMap<Arc<str>, BTreeMap<usize, Timestamp>>,
    /// The signal that each wait got. It is queued again if that wait loses a race.
    given: HashMap<Path, (usize, Timestamp)>,
    ids: HashSet<(String, String)>,
    inbox_rows: HashSet<(u64, i64)>,
}

struct OpenWait {
    path: Path,
    until: Option<Timestamp>,
}

/// The name of the signal that the action at this path waits for.
fn signal_name(path: &Path) -> Option<&Arc<str>> {
    let last = path.segments().last()?;
    (last.kind == ActionKind::Signal).then_some(&last.name)
}

impl Waits {
    pub(crate) fn of(entries: &[Arc<LogEntry>]) -> Self {
        let mut waits = Self::default();
        for (number, entry) in entries.iter().enumerate() {
            waits.apply(number, entry);
        }
        waits
    }

    pub(super) fn apply(&mut self, number: usize, entry: &LogEntry) {
        let path = &entry.path;
        match &entry.record {
            Record::Wait { until } => self.open(number, path.clone(), *until),
            Record::Woke { signal } => {
                self.close(path);
                if let Some(signal) = signal {
                    self.give(*signal, path);
                }
            }
            Record::Abandoned {} => {
                self.close(path);
                self.take_back(path);
            }
            Record::Signal(signal) => self.queue(number, signal),
            Record::Message(_) => {
                if let Some(question) = self.question.take() {
                    self.close(&question);
                }
            }
            record => {
                if let Some(question) = record.question()
                    && question.until.is_some()
                {
                    let path = path.join(question.segment());
                    self.question = Some(path.clone());
                    self.open(number, path, question.until);
                }
            }
        }
    }

    fn open(&mut self, number: usize, path: Path, until: Option<Timestamp>) {
        // A handler without a flow counts its actions anew in each turn, so a path can recur.
        self.close(&path);
        if let Some(until) = until {
            self.deadlines.insert((until, number));
        }
        if let Some(name) = signal_name(&path) {
            let listeners = self.listeners.entry(name.clone()).or_default();
            listeners.insert(number);
        }
        self.by_path.insert(path.clone(), number);
        self.open.insert(number, OpenWait { path, until });
    }

    fn close(&mut self, path: &Path) {
        let Some(number) = self.by_path.remove(path) else {
            return;
        };
        if let Some(until) = self.open.remove(&number).and_then(|wait| wait.until) {
            self.deadlines.remove(&(until, number));
        }
        if let Some(name) = signal_name(path)
            && let Some(listeners) = self.listeners.get_mut(name)
        {
            listeners.remove(&number);
            if listeners.is_empty() {
                self.listeners.remove(name);
            }
        }
    }

    fn queue(&mut self, number: usize, signal: &SignalRecord) {
        self.inbox_rows.insert((signal.number, signal.sent));
        let is_resend = match &signal.id {
            Some(id) => !self.ids.insert((signal.name.clone(), id.clone())),
            None => false,
        };
        if !is_resend {
            let queue = self.queued.entry(signal.name.as_str().into()).or_default();
            queue.insert(number, Timestamp(signal.sent));
        }
    }

    fn give(&mut self, signal: usize, wait: &Path) {
        let Some(name) = signal_name(wait) else {
            return;
        };
        let Some(queue) = self.queued.get_mut(name) else {
            return;
        };
        if let Some(sent) = queue.remove(&signal) {
            self.given.insert(wait.clone(), (signal, sent));
        }
        if queue.is_empty() {
            self.queued.remove(name);
        }
    }

    fn take_back(&mut self, wait: &Path) {
        if let Some((signal, sent)) = self.given.remove(wait)
            && let Some(name) = signal_name(wait)
        {
            let queue = self.queued.entry(name.clone()).or_default();
            queue.insert(signal, sent);
        }
    }

    /// Moves the inbox into the log, and ends the waits that are over by `now`. Returns the numbers
    /// of the entries that end them.
    pub(super) fn end_due(
        &mut self,
        log: &mut LogBuffer,
        inbox: Vec<SignalRecord>,
        now: Timestamp,
    ) -> Range<usize> {
        for signal in inbox {
            // A row stays in the inbox until the entry that takes it is committed.
            if !self.inbox_rows.contains(&(signal.number, signal.sent)) {
                let number = log.push(Record::Signal(Box::new(signal)));
                self.apply(number, &log.entries()[number]);
            }
        }
        let first = log.entries().len();
        while let Some((path, record)) = self.next_ending(now) {
            let number = log.push_at(path, record);
            self.apply(number, &log.entries()[number]);
        }
        first..log.entries().len()
    }

    /// Says in the log that nobody runs the task, and until when.
    pub(super) fn suspend(&self, log: &mut LogBuffer) {
        let until = self.next_deadline();
        if activity_of(log.entries()) != (Activity::Idle { until }) {
            log.push(Record::Suspended { until });
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.open.is_empty()
    }

    pub(crate) fn awaits_signal(&self) -> bool {
        !self.listeners.is_empty()
    }

    pub(super) fn next_deadline(&self) -> Option<Timestamp> {
        self.deadlines.first().map(|(until, _)| *until)
    }

    /// The entry that ends the next wait, if one is over by `now`. Waits end in the order in which
    /// their signals came and their time ran out, however late we look.
    pub(super) fn next_ending(&self, now: Timestamp) -> Option<(Path, Record)> {
        let expired = self.deadlines.first().filter(|(until, _)| *until <= now);
        let (wait, signal) = match (self.first_signalled(), expired) {
            (Some((sent, ..)), Some((until, wait))) if *until < sent => (*wait, None),
            (Some((_, signal, wait)), _) => (wait, Some(signal)),
            (None, Some((_, wait))) => (*wait, None),
            (None, None) => return None,
        };
        let path = self.open.get(&wait)?.path.clone();
        Some((path, Record::Woke { signal }))
    }

    /// The earliest signal that has a wait: when it was sent, its number, and the wait's.
    fn first_signalled(&self) -> Option<(Timestamp, usize, usize)> {
        let pairs = self.queued.iter().filter_map(|(name, queue)| {
            let (signal, sent) = queue.first_key_value()?;
            let wait = self.listeners.get(name)?.first()?;
            Some((*sent, *signal, *wait))
        });
        pairs.min()
    }
}
