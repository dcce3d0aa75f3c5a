//! Reading and annotating a conversation.

use std::fmt;
use std::future::IntoFuture;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use serde::Serialize;

use super::run::Run;
use crate::error::{Error, FailureKind};
use crate::log::entry::{LogEntry, Record, TaskLog, state_of, turn_start};
use crate::log::transcript::{Entry, EntryKind, transcript};
use crate::protocol::timestamp::Timestamp;
use crate::store::Position;

const FIRST_PAGE: usize = 16;
const LARGEST_PAGE: usize = 512;

/// The append-only record of a conversation. The runtime records the caller's messages and the
/// agent's replies itself, and reads nothing until asked.
#[derive(Clone)]
pub struct Tape {
    pub(crate) run: Arc<Run>,
}

impl Tape {
    /// `<prefix>_<taskId>`, or the name of the fixed tape.
    pub fn name(&self) -> &str {
        &self.run.journal.info.tape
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
            tape: self,
            as_conversation: true,
            limit: usize::MAX,
        }
    }

    /// Records a value that the caller never sees.
    pub fn note<T: Serialize>(
        &self,
        value: T,
    ) -> impl Future<Output = Result<(), Error>> + Send + use<'_, T> {
        let value = serde_json::to_value(value)
            .map_err(|error| Error::caused(FailureKind::Data, "cannot encode the note", error));
        async { self.run.record(Record::Note(value?)).await }
    }

    /// Records a summary. Conversations are read from it on, so it has to cover all before it.
    pub async fn anchor(&self, summary: impl Into<String>) -> Result<(), Error> {
        self.run.record(Record::Anchor(summary.into())).await
    }

    /// Shows `visit` the tasks of the conversation, this one first and then from the latest back,
    /// until it returns false. Another task's unfinished turn is left out.
    pub(crate) async fn walk_back(
        &self,
        mut visit: impl FnMut(&TaskLog) -> bool,
    ) -> Result<(), Error> {
        let journal = &self.run.journal;
        let own = TaskLog {
            info: journal.info.clone(),
            entries: journal.log().entries.clone(),
        };
        if visit(&own) {
            self.walk_others(None, None, visit).await
        } else {
            Ok(())
        }
    }

    async fn walk_others(
        &self,
        mut before: Option<Position>,
        since: Option<Timestamp>,
        mut visit: impl FnMut(&TaskLog) -> bool,
    ) -> Result<(), Error> {
        let (journal, mut size) = (&self.run.journal, FIRST_PAGE);
        loop {
            let page = journal
                .tasks
                .store
                .queries()
                .conversation(&journal.info, before, since, size)
                .await;
            let page = page.map_err(|error| {
                Error::caused(FailureKind::Store, "cannot read the tape", error)
            })?;
            let is_last = page.len() < size;
            before = page.last().map(|log| (log.info.created, log.info.id));
            size = LARGEST_PAGE.min(size * 2);
            let wants_more = page
                .into_iter()
                .filter(|log| log.info.id != journal.info.id)
                .all(|mut log| {
                    if !state_of(&log.entries).is_settled() {
                        log.entries.truncate(turn_start(&log.entries));
                    }
                    visit(&log)
                });
            if is_last || !wants_more {
                return Ok(());
            }
        }
    }

    /// Reads back through the conversation, a task at a time, while `wants_more` says so.
    pub(crate) async fn read_back(
        &self,
        from_anchor: bool,
        mut wants_more: impl FnMut(&[Entry]) -> bool,
    ) -> Result<Vec<Entry>, Error> {
        // Latest first.
        let mut tasks: Vec<Vec<Entry>> = Vec::new();
        let mut anchored = None;
        self.walk_back(|log| {
            let mut entries = transcript(&log.info, &log.entries);
            let is_own = tasks.is_empty();
            let last =
                |kind, entries: &[Entry]| entries.iter().rposition(|entry| entry.kind() == kind);
            if let Some(anchor) = last(EntryKind::Anchor, &entries).filter(|_| from_anchor) {
                let turn = last(EntryKind::Caller, &entries[..anchor]).unwrap_or(0);
                // The message that is being answered outlives an anchor that is set meanwhile.
                let is_present = is_own && last(EntryKind::Caller, &entries) == Some(turn);
                let place = (!is_own).then_some((log.info.created, log.info.id));
                anchored = Some((entries[anchor].clone(), entries[turn].at(), place));
                entries.drain(turn + usize::from(is_present)..=anchor);
                entries.drain(..turn);
            }
            let more = wants_more(&entries) && anchored.is_none();
            tasks.push(entries);
            more
        })
        .await?;
        if let Some((anchor, began, place)) = anchored {
            // A summary cannot cover the turns of older tasks that ended after its own turn began.
            let uncovered = self.walk_others(place, Some(began), |log| {
                let ended = |entry: &Arc<LogEntry>| entry.at < began && entry.record.settles();
                let covered = log
                    .entries
                    .iter()
                    .rposition(ended)
                    .map_or(0, |last| last + 1);
                wants_more(tasks.push_mut(transcript(&log.info, &log.entries[covered..])))
            });
            uncovered.await?;
            tasks.push(vec![anchor]);
        }
        Ok(tasks.into_iter().rev().flatten().collect())
    }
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
            let spans_tasks = self.as_conversation || self.tape.run.journal.info.fixed_tape;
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
