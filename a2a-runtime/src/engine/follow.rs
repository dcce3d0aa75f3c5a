//! Reading a log as it grows: the end of a turn for a blocking send, and each event for a stream.

use std::sync::Arc;
use std::{iter, slice};

use super::send::{Placed, Placement};
use super::{Outcome, interrupted};
use crate::log::entry::{LogEntry, state_of};
use crate::log::events::{Events, empty_close, events, snapshot};
use crate::log::fold::{View, direct_answer, fold};
use crate::log::record::Record;
use crate::protocol::error::{ErrorKind, ProtocolError};
use crate::protocol::task::Event;
use crate::protocol::timestamp::id_text;
use crate::quota::{FREE_BYTES, Share};
use crate::store::StoreError;
use crate::task::handle::{Interest, TaskHandle};

/// Waits for something in a task's committed entries. If another replica's write breaks the
/// handle, it goes on with a new one.
async fn until<T>(
    handle: &mut Arc<TaskHandle>,
    interest: Interest,
    mut find: impl FnMut(&[Arc<LogEntry>]) -> Option<T>,
) -> Outcome<T> {
    loop {
        let task = &handle.info;
        let reopened = match handle.until(interest, &mut find).await {
            Ok(found) => return Ok(found),
            Err(StoreError::Conflict) => Box::pin(handle.tasks.open(&task.scope, task.id)).await,
            Err(error) => Err(error),
        };
        let reopened = reopened.and_then(|handle| handle.ok_or(StoreError::Conflict));
        *handle = reopened.map_err(|error| interrupted(task.id, &error))?;
    }
}

/// A message that the engine has taken in.
pub(crate) struct Accepted {
    pub(crate) handle: Arc<TaskHandle>,
    pub(super) entry: usize,
    /// Whether the log already had the message.
    #[cfg_attr(not(feature = "push"), expect(dead_code))]
    pub(super) is_resend: bool,
    history: usize,
    /// Its request's place among the `waiting_requests`.
    pub(super) place: Option<Share>,
}

impl Accepted {
    pub(super) fn new(placed: Placed, history: usize) -> Self {
        Self {
            handle: placed.handle,
            entry: placed.entry,
            is_resend: placed.how == Placement::Resend,
            history,
            place: None,
        }
    }

    fn task(&self, entries: &[Arc<LogEntry>]) -> Event {
        let view = View {
            history: self.history,
            artifacts: true,
        };
        Event::Task(fold(&self.handle.info, entries, view))
    }

    /// The task as it stands.
    pub(crate) fn now(self) -> Event {
        self.task(&self.handle.committed_entries())
    }

    /// The task as this message's turn leaves it, or the direct answer.
    pub(crate) async fn settled(self) -> Outcome<Event> {
        self.when(|entry| entry.record.settles()).await
    }

    /// The task up to the first entry after this message that `is_last` picks, which has to be one
    /// that ends a turn.
    pub(crate) async fn when(mut self, is_last: impl Fn(&LogEntry) -> bool) -> Outcome<Event> {
        let mut next = self.entry;
        let found = until(&mut self.handle, Interest::Turns, |entries| {
            while !is_last(entries.get(next)?) {
                next += 1;
            }
            Some(entries[..=next].to_vec())
        });
        let entries = found.await?;
        Ok(match direct_answer(&self.handle.info, &entries) {
            Some(message) => Event::Message(message),
            None => self.task(&entries),
        })
    }

    /// The events of this message's turn.
    pub(crate) fn follow(self) -> Follower {
        let entries = self.handle.read(|entries| entries[..=self.entry].to_vec());
        Follower::new(self.handle, &entries, self.history, self.place)
    }
}

/// A reader with a cursor. It holds no events, so a slow one only falls behind.
pub(crate) struct Follower {
    handle: Arc<TaskHandle>,
    /// The events of the entry before the cursor that have not been returned.
    current: Events,
    cursor: usize,
    /// The length of the snapshot. Of earlier entries only output that it had no room for is sent.
    snapshot_length: usize,
    /// A subscription to a waiting task stays open through further questions.
    follows_to_the_end: bool,
    has_ended: bool,
    /// What it has read since the log's memory was last counted.
    uncounted_bytes: usize,
    _place: Option<Share>,
    /// Whether a streamed artifact's last event has its whole text again, or nothing.
    pub(crate) closes_with_whole_text: bool,
    /// A test must not hang on a task that sleeps.
    #[cfg(feature = "testing")]
    pub(crate) ends_at_suspension: bool,
}

impl Follower {
    pub(super) fn new(
        handle: Arc<TaskHandle>,
        entries: &[Arc<LogEntry>],
        history: usize,
        place: Option<Share>,
    ) -> Self {
        let (task, output_follows) = snapshot(&handle.info, entries, history);
        Self {
            handle,
            current: Box::new(iter::once(Event::Task(task))),
            cursor: if output_follows { 0 } else { entries.len() },
            snapshot_length: entries.len(),
            follows_to_the_end: state_of(entries).is_waiting(),
            has_ended: false,
            uncounted_bytes: 0,
            _place: place,
            closes_with_whole_text: true,
            #[cfg(feature = "testing")]
            ends_at_suspension: false,
        }
    }

    #[cfg(feature = "testing")]
    pub(crate) fn followed(&self) -> Arc<TaskHandle> {
        self.handle.clone()
    }

    /// Whether the event that `next` returned was the last.
    pub(crate) fn has_ended(&self) -> bool {
        self.has_ended
    }

    /// Loses nothing if it is dropped while it waits.
    pub(crate) async fn next(&mut self) -> Option<Outcome<Event>> {
        loop {
            if let Some(event) = self.current.next() {
                return Some(Ok(event));
            }
            if self.has_ended {
                return None;
            }
            if let Err(error) = self.advance().await {
                self.has_ended = true;
                return Some(Err(error));
            }
        }
    }

    async fn advance(&mut self) -> Outcome<()> {
        let cursor = self.cursor;
        let read = until(&mut self.handle, Interest::AnyEntry, |entries| {
            entries.get(cursor).cloned()
        });
        let entry = read.await?;
        self.count_memory(&entry)?;
        let is_new = cursor >= self.snapshot_length;
        if is_new || entry.record.is_output() {
            self.current = self.events_of(&entry);
        }
        self.cursor += 1;
        self.has_ended = is_new && self.ends_at(&entry);
        Ok(())
    }

    /// The events of the entry at the cursor. They are built outside the lock that its writer needs.
    fn events_of(&self, entry: &Arc<LogEntry>) -> Events {
        let info = &self.handle.info;
        let Record::Close { artifact } = &entry.record else {
            return events(info, slice::from_ref(entry));
        };
        if !self.closes_with_whole_text {
            return empty_close(info, artifact);
        }
        let so_far = self.handle.read(|entries| entries[..=self.cursor].to_vec());
        events(info, &so_far)
    }

    fn count_memory(&mut self, entry: &LogEntry) -> Outcome<()> {
        self.uncounted_bytes += entry.record.weight();
        if self.uncounted_bytes <= FREE_BYTES {
            return Ok(());
        }
        self.uncounted_bytes = 0;
        self.check_memory()
    }

    /// A reader that stalls keeps the whole log in memory. While the task runs here the log stays
    /// anyway, and ending the stream would free nothing.
    pub(super) fn check_memory(&self) -> Outcome<()> {
        if self.handle.reserve_memory(0).is_ok() || self.handle.is_held() {
            return Ok(());
        }
        let id = id_text(self.handle.info.id);
        let message = format!(
            "too many large tasks are being streamed (`open_task_bytes`); ask for task {id} again"
        );
        Err(ProtocolError {
            task_id: Some(id),
            ..ErrorKind::Internal.with_message(message)
        })
    }

    fn ends_at(&self, entry: &LogEntry) -> bool {
        #[cfg(feature = "testing")]
        if self.ends_at_suspension && entry.record.suspends() {
            return true;
        }
        let state = entry.record.state().unwrap_or_default();
        state.is_finished() || (state.is_waiting() && !self.follows_to_the_end)
    }
}
