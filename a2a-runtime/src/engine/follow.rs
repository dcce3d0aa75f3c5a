//! Reading a log as it grows: the end of a turn for a blocking send, and each event for a stream.

use std::iter;
use std::sync::Arc;

use super::{Outcome, interrupted};
use crate::log::entry::{LogEntry, state_of};
use crate::log::events::{Events, events, snapshot};
use crate::log::fold::{View, direct_answer, fold};
use crate::protocol::task::Event;
use crate::store::StoreError;
use crate::task::handle::{Log, TaskHandle};

/// Waits for something in a task's log, going on with a new journal if another replica's write
/// ended this one.
async fn until<T>(
    journal: &mut Arc<TaskHandle>,
    mut look: impl FnMut(&Log) -> Option<T>,
) -> Outcome<T> {
    loop {
        let reopened = match journal.until(&mut look).await {
            Ok(found) => return Ok(found),
            Err(StoreError::Conflict) => {
                Box::pin(journal.tasks.open(&journal.info.scope, journal.info.id)).await
            }
            Err(error) => Err(error),
        };
        let reopened = reopened.and_then(|journal| journal.ok_or(StoreError::Conflict));
        *journal = reopened.map_err(|error| interrupted(journal.info.id, &error))?;
    }
}

/// A message that the engine has taken in.
pub(crate) struct Accepted {
    pub(crate) journal: Arc<TaskHandle>,
    pub(super) entry: usize,
    pub(super) history: usize,
    /// Whether the log already had the message.
    pub(super) is_resend: bool,
}

impl Accepted {
    fn task(&self, entries: &[Arc<LogEntry>]) -> Event {
        Event::Task(fold(
            &self.journal.info,
            entries,
            View {
                history: self.history,
                artifacts: true,
            },
        ))
    }

    /// The task as it stands.
    pub(crate) fn now(self) -> Event {
        let entries = self.journal.log().shown().to_vec();
        self.task(&entries)
    }

    /// The task as this message's turn leaves it, or the direct answer.
    pub(crate) async fn settled(mut self) -> Outcome<Event> {
        let mut next = self.entry;
        let turn = until(&mut self.journal, |log| {
            while !log.shown().get(next)?.record.settles() {
                next += 1;
            }
            Some(log.entries[..=next].to_vec())
        });
        let entries = turn.await?;
        Ok(direct_answer(&self.journal.info, &entries)
            .map_or_else(|| self.task(&entries), Event::Message))
    }

    /// The events of this message's turn.
    pub(crate) fn follow(self) -> Follower {
        let entries = self.journal.log().entries[..=self.entry].to_vec();
        Follower::new(self.journal, &entries, self.history)
    }
}

/// A reader with a cursor. It holds no events, so a slow one only falls behind.
pub(crate) struct Follower {
    journal: Arc<TaskHandle>,
    current: Events,
    cursor: usize,
    /// The length of the snapshot. Of earlier entries only output that it had no room for is sent.
    start: usize,
    /// A subscription to a waiting task stays open through further questions.
    to_the_end: bool,
    ended: bool,
}

impl Follower {
    pub(super) fn new(journal: Arc<TaskHandle>, entries: &[Arc<LogEntry>], history: usize) -> Self {
        let (task, output_follows) = snapshot(&journal.info, entries, history);
        Self {
            journal,
            current: Box::new(iter::once(Event::Task(task))),
            cursor: if output_follows { 0 } else { entries.len() },
            start: entries.len(),
            to_the_end: state_of(entries).is_waiting(),
            ended: false,
        }
    }

    /// Whether the event that `next` returned was the last.
    pub(crate) fn has_ended(&self) -> bool {
        self.ended
    }

    /// Loses nothing if it is dropped while it waits.
    pub(crate) async fn next(&mut self) -> Option<Outcome<Event>> {
        loop {
            if let Some(event) = self.current.next() {
                return Some(Ok(event));
            }
            if self.ended {
                return None;
            }
            let (info, cursor, is_news) = (
                self.journal.info.clone(),
                self.cursor,
                self.cursor >= self.start,
            );
            let read = until(&mut self.journal, |log| {
                let record = &log.shown().get(cursor)?.record;
                let events =
                    (is_news || record.is_output()).then(|| events(&info, &log.entries[..=cursor]));
                Some((
                    events,
                    record.state().filter(|_| is_news).unwrap_or_default(),
                ))
            });
            match read.await {
                Ok((events, state)) => {
                    self.cursor += 1;
                    self.current = events.unwrap_or_else(|| Box::new(iter::empty()));
                    self.ended = state.is_finished() || (state.is_waiting() && !self.to_the_end);
                }
                Err(error) => {
                    self.ended = true;
                    return Some(Err(error));
                }
            }
        }
    }
}
