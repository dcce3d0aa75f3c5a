//! Reading and annotating a conversation.

use std::fmt;
use std::future::IntoFuture;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use serde::Serialize;

use super::turn::TurnData;
use crate::error::{Error, FailureKind};
use crate::log::entry::{TaskLog, state_of, turn_start};
use crate::log::record::Record;
use crate::log::transcript::{Entry, EntryKind, transcript};
use crate::protocol::timestamp::Timestamp;
use crate::store::{Position, StoreError};
use crate::task::replay::{ActionId, ROOT};

/// Most reads want a few tasks, and a long one wants few trips to the store.
const FIRST_PAGE: usize = 16;
const LARGEST_PAGE: usize = 512;
/// A walk that needs no first messages asks the store to leave out entries over this size.
const LARGE_ENTRY: usize = 128 << 10;

/// Whether a walk needs the first message of each task, which is where most uploads are.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum FirstMessages {
    Needed,
    MayBeOmitted,
}

/// The append-only record of a conversation. The runtime records the caller's messages and the
/// agent's replies itself, and reads nothing until asked.
#[derive(Clone)]
pub struct Tape {
    pub(super) turn: Arc<TurnData>,
    /// The action whose code was given this.
    pub(super) action: ActionId,
}

/// The anchor that a read starts from.
struct Anchor {
    entry: Entry,
    /// When the turn that set it began.
    turn_began: Timestamp,
    /// Its task's place in the conversation, unless that is the present task.
    task: Option<Position>,
}

impl Tape {
    /// `<prefix>_<taskId>`, or the name of the fixed tape.
    pub fn name(&self) -> &str {
        &self.turn.run.info().tape
    }

    /// All of this tape, oldest first.
    pub fn entries(&self) -> Entries<'_> {
        Entries {
            tape: self,
            as_conversation: false,
            limit: usize::MAX,
        }
    }

    /// The conversation from its last anchor, oldest first, ending with the present turn. It spans
    /// this caller's tasks in this context, or the fixed tape.
    pub fn conversation(&self) -> Entries<'_> {
        Entries {
            as_conversation: true,
            ..self.entries()
        }
    }

    /// Records a value that the caller never sees.
    ///
    /// # Errors
    ///
    /// As [`Turn::write`](crate::Turn::write), and if the value cannot be encoded.
    pub fn note<T: Serialize>(
        &self,
        value: T,
    ) -> impl Future<Output = Result<(), Error>> + Send + use<'_, T> {
        // Encoded at once, so that the future is `Send` whether or not the value is.
        let encoded = serde_json::to_value(value)
            .map_err(|error| Error::caused(FailureKind::Data, "cannot encode the note", error));
        async { self.emit(Record::Note(encoded?)).await }
    }

    /// Records a summary. Conversations are read from it on, so it has to cover all before it.
    ///
    /// # Errors
    ///
    /// As [`Turn::write`](crate::Turn::write).
    pub async fn anchor(&self, summary: impl Into<String>) -> Result<(), Error> {
        self.emit(Record::Anchor(summary.into())).await
    }

    /// The action that a write or a call through this belongs to. A step's closure uses the turn
    /// of the code around it, so the action that is being polled counts if it is further in.
    pub(crate) fn writer(&self) -> ActionId {
        let run = &self.turn.run;
        match run.current_action() {
            Some(current) if self.action == ROOT || run.is_within(current, self.action) => current,
            _ => self.action,
        }
    }

    pub(crate) async fn emit(&self, record: Record) -> Result<(), Error> {
        self.turn.run.emit(self.writer(), record).await
    }

    /// Shows `visit` the tasks of the conversation, this one first and then from the latest back,
    /// until it returns false. Another task's unfinished turn is left out.
    pub(crate) async fn walk_back(
        &self,
        first_messages: FirstMessages,
        mut visit: impl FnMut(&TaskLog) -> bool,
    ) -> Result<(), Error> {
        let handle = &self.turn.run.handle;
        let own = TaskLog {
            info: handle.info.clone(),
            entries: handle.snapshot().entries,
        };
        if !visit(&own) {
            return Ok(());
        }
        self.walk_others(first_messages, None, None, visit).await
    }

    async fn walk_others(
        &self,
        first_messages: FirstMessages,
        mut before: Option<Position>,
        since: Option<Timestamp>,
        mut visit: impl FnMut(&TaskLog) -> bool,
    ) -> Result<(), Error> {
        let run = &self.turn.run;
        let _busy = run.busy(self.writer());
        let queries = run.handle.tasks.store.queries();
        let largest = (first_messages == FirstMessages::MayBeOmitted).then_some(LARGE_ENTRY);
        let mut page_size = FIRST_PAGE;
        loop {
            let page = queries.conversation(run.info(), before, since, page_size, largest);
            let page = page.await.map_err(unreadable)?;
            let is_last_page = page.len() < page_size;
            for mut log in page {
                before = Some(position_of(&log));
                if log.info.id == run.info().id {
                    continue;
                }
                let mut later_entries = log.entries.iter().skip(1);
                if later_entries.any(|entry| entry.record == Record::OMITTED) {
                    let Some(whole) = self.read_whole(&log).await? else {
                        continue;
                    };
                    log = whole;
                }
                if !state_of(&log.entries).is_settled() {
                    log.entries.truncate(turn_start(&log.entries));
                }
                if !visit(&log) {
                    return Ok(());
                }
            }
            if is_last_page {
                return Ok(());
            }
            page_size = LARGEST_PAGE.min(page_size * 2);
        }
    }

    /// `None` if the task has been deleted meanwhile, or is damaged, which must not end a walk.
    async fn read_whole(&self, log: &TaskLog) -> Result<Option<TaskLog>, Error> {
        let store = &self.turn.run.handle.tasks.store;
        match store.read(&log.info.scope, log.info.id, 0).await {
            Err(StoreError::Damaged(cause)) => {
                tracing::warn!(task = %log.info.id, cause, "cannot read a task");
                Ok(None)
            }
            read => read.map_err(unreadable),
        }
    }

    /// Reads back through the conversation, a task at a time, while `wants_more` says so.
    pub(crate) async fn read_back(
        &self,
        from_anchor: bool,
        mut wants_more: impl FnMut(&[Entry]) -> bool,
    ) -> Result<Vec<Entry>, Error> {
        let mut latest_first: Vec<Vec<Entry>> = Vec::new();
        let mut anchor = None;
        self.walk_back(FirstMessages::Needed, |log| {
            let mut entries = transcript(&log.info, &log.entries);
            if from_anchor {
                let is_present_task = latest_first.is_empty();
                anchor = cut_at_anchor(&mut entries, log, is_present_task);
            }
            let goes_on = wants_more(&entries) && anchor.is_none();
            latest_first.push(entries);
            goes_on
        })
        .await?;

        if let Some(anchor) = anchor {
            // A summary cannot cover the turns of older tasks that ended after its own turn began.
            let began = anchor.turn_began;
            self.walk_others(FirstMessages::Needed, anchor.task, Some(began), |log| {
                let mut entries = log.entries.iter();
                let last_covered = entries.rposition(|it| it.at < began && it.record.settles());
                let uncovered = &log.entries[last_covered.map_or(0, |last| last + 1)..];
                wants_more(latest_first.push_mut(transcript(&log.info, uncovered)))
            })
            .await?;
            latest_first.push(vec![anchor.entry]);
        }
        Ok(latest_first.into_iter().rev().flatten().collect())
    }
}

fn unreadable(error: StoreError) -> Error {
    Error::caused(FailureKind::Store, "cannot read the tape", error)
}

fn position_of(log: &TaskLog) -> Position {
    (log.info.created, log.info.id)
}

/// Takes a task's last anchor out of its entries, with all that the anchor stands for.
fn cut_at_anchor(entries: &mut Vec<Entry>, log: &TaskLog, is_present_task: bool) -> Option<Anchor> {
    let last_of = |kind, entries: &[Entry]| entries.iter().rposition(|entry| entry.kind() == kind);
    let place = last_of(EntryKind::Anchor, entries)?;
    let message = last_of(EntryKind::Caller, &entries[..place]).unwrap_or(0);
    let anchor = Anchor {
        entry: entries[place].clone(),
        turn_began: entries[message].at(),
        task: (!is_present_task).then(|| position_of(log)),
    };
    // The message that is being answered outlives an anchor that is set meanwhile.
    let is_being_answered = is_present_task && last_of(EntryKind::Caller, entries) == Some(message);
    entries.drain(message + usize::from(is_being_answered)..=place);
    entries.drain(..message);
    Some(anchor)
}

impl fmt::Debug for Tape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Tape").field(&self.name()).finish()
    }
}

/// A read of a [`Tape`]. Await it for the entries.
#[derive(Debug)]
#[must_use = "nothing is read until this is awaited"]
pub struct Entries<'a> {
    tape: &'a Tape,
    as_conversation: bool,
    limit: usize,
}

impl Entries<'_> {
    /// Reads only the latest `count` entries.
    pub fn last(self, count: usize) -> Self {
        Self {
            limit: count,
            ..self
        }
    }
}

impl<'a> IntoFuture for Entries<'a> {
    type Output = Result<Vec<Entry>, Error>;
    type IntoFuture = BoxFuture<'a, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move {
            let spans_tasks = self.as_conversation || self.tape.turn.run.info().fixed_tape;
            let mut count = 0;
            let read = self.tape.read_back(self.as_conversation, |entries| {
                count += entries.len();
                spans_tasks && count < self.limit
            });
            let mut entries = read.await?;
            entries.drain(..entries.len().saturating_sub(self.limit));
            Ok(entries)
        })
    }
}
