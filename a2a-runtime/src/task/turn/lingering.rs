//! Keeping a waiting flow in memory for a while, where its log is long.
//!
//! Each wake of a suspended flow reads and replays its whole log, so a loop of n waits would take
//! time in proportion to n squared. Such a flow *lingers* first, for so long that its replays come
//! to about a hundredth of its waiting. The log then says that it was suspended meanwhile.

use std::time::Duration;

use crate::log::record::Record;
use crate::protocol::timestamp::Timestamp;
use crate::task::buffer::LogBuffer;
use crate::task::waits::Waits;

/// A hundred times what it takes to read an entry from a database and replay it.
const FOR_EACH_ENTRY: Duration = Duration::from_micros(200);
/// A shorter log is replayed in about the time of a commit.
const LONG_LOG: usize = 100;
/// A running turn is not told of a signal that another replica took in, so it looks this often.
const LOOKS: u32 = 10;
const BETWEEN_LOOKS: Duration = Duration::from_millis(10);

#[derive(Default)]
pub(super) struct Lingering {
    current: Option<Spell>,
    /// The length of the spells that have ended.
    earlier: Duration,
}

/// A time in which the flow does nothing.
#[derive(Clone, Copy)]
struct Spell {
    since: Timestamp,
    /// The length of the log when it began.
    entries: usize,
    /// The handler has done something although no wait has ended, such as at a timer of its own.
    is_disturbed: bool,
}

impl Spell {
    fn longest(self) -> Duration {
        FOR_EACH_ENTRY * u32::try_from(self.entries).unwrap_or(u32::MAX)
    }

    fn until(self) -> Timestamp {
        self.since.plus(self.longest())
    }
}

impl Lingering {
    /// The current spell, unless the handler has stirred.
    fn spell(&self, log: &LogBuffer) -> Option<Spell> {
        self.current
            .filter(|spell| !spell.is_disturbed && spell.entries == log.entries().len())
    }

    /// Whether a flow that could be suspended is to stay in memory. A wait gets one spell, or a
    /// handler that keeps stirring would never be suspended.
    pub(super) fn begin_or_go_on(&mut self, waits: &Waits, log: &LogBuffer) -> bool {
        let entries = log.entries().len();
        if entries < LONG_LOG {
            return false;
        }
        self.current.get_or_insert(Spell {
            since: log.now,
            entries,
            is_disturbed: false,
        });
        let Some(spell) = self.spell(log) else {
            return false;
        };
        let is_due_in_time = waits.next_deadline().is_some_and(|due| due < spell.until());
        (is_due_in_time || waits.awaits_signal()) && log.now < spell.until()
    }

    pub(super) fn disturb(&mut self) {
        if let Some(spell) = &mut self.current {
            spell.is_disturbed = true;
        }
    }

    /// Ends the spell. If the flow has done nothing in it, the log is told that it has been
    /// suspended since then, and this returns true.
    pub(super) fn end(&mut self, waits: &Waits, log: &mut LogBuffer) -> bool {
        let spell = self.spell(log);
        self.current = None;
        let Some(spell) = spell else {
            return false;
        };
        self.earlier += log.now.since(spell.since);
        let until = waits.next_deadline();
        log.push_since(spell.since, Record::Suspended { until });
        true
    }

    /// When to look at the clock and the inbox again.
    pub(super) fn next_look(&self, log: &LogBuffer) -> Option<Duration> {
        let spell = self.spell(log)?;
        let usual = BETWEEN_LOOKS.max(spell.longest() / LOOKS);
        Some(usual.min(spell.until().since(log.now)))
    }

    /// How long the flow has lingered in this turn.
    pub(super) fn total(&self, log: &LogBuffer) -> Duration {
        let current = self.spell(log).map(|spell| log.now.since(spell.since));
        self.earlier + current.unwrap_or_default()
    }
}
