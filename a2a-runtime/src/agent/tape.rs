//! Reading and annotating a conversation.

use std::fmt;
use std::future::IntoFuture;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use serde::Serialize;

use super::run::Run;
use crate::model::error::Error;
use crate::model::log::{Fact, TaskLog, state_of, turn_start};
use crate::model::transcript::{Entry, EntryKind, transcript};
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
        Entries { tape: self, as_conversation: false, limit: usize::MAX }
    }

    /// The conversation from its last anchor, oldest first, ending with the present turn. It spans
    /// this caller's tasks in this context, or the fixed tape.
    pub fn conversation(&self) -> Entries<'_> {
        Entries { tape: self, as_conversation: true, limit: usize::MAX }
    }

    /// Records a value that the caller never sees.
    pub fn note<T: Serialize>(&self, value: T) -> impl Future<Output = Result<(), Error>> + Send + use<'_, T> {
        let value = serde_json::to_value(value).map_err(|error| Error::caused("cannot encode the note", error));
        async { self.run.record(Fact::Note(value?)).await }
    }

    /// Records a summary. Conversations are read from it on, so it has to cover all before it.
    pub async fn anchor(&self, summary: impl Into<String>) -> Result<(), Error> {
        self.run.record(Fact::Anchor(summary.into())).await
    }

    /// Shows `visit` the tasks of the conversation, this one first and then from the latest back,
    /// until it returns false. Another task's unfinished turn is left out.
    pub(crate) async fn walk_back(&self, mut visit: impl FnMut(&TaskLog) -> bool) -> Result<(), Error> {
        let journal = &self.run.journal;
        let own = TaskLog { info: journal.info.clone(), entries: journal.log().entries.clone() };
        let (mut more, mut before, mut size): (bool, Option<Position>, usize) = (visit(&own), None, FIRST_PAGE);
        while more {
            let page = journal.journals.store.conversation(&own.info, before, size).await;
            let page = page.map_err(|error| Error::caused("cannot read the tape", error))?;
            more = page.len() == size;
            before = page.last().map(|log| (log.info.created, log.info.id));
            size = LARGEST_PAGE.min(size * 2);
            for mut log in page.into_iter().filter(|log| log.info.id != own.info.id) {
                if !state_of(&log.entries).is_settled() {
                    log.entries.truncate(turn_start(&log.entries));
                }
                if !visit(&log) {
                    return Ok(());
                }
            }
        }
        Ok(())
    }

    /// Reads back through the conversation, a task at a time, while `wants_more` says so.
    pub(crate) async fn read_back(
        &self,
        from_anchor: bool,
        mut wants_more: impl FnMut(&[Entry]) -> bool,
    ) -> Result<Vec<Entry>, Error> {
        let mut tasks: Vec<Vec<Entry>> = Vec::new();
        self.walk_back(|log| {
            let mut entries = transcript(&log.info, &log.entries);
            let last = |kind| entries.iter().rposition(|entry| entry.kind() == kind);
            let anchor = last(EntryKind::Anchor).filter(|_| from_anchor);
            let current = last(EntryKind::Caller).filter(|_| tasks.is_empty());
            match (anchor, current) {
                // The message that is being answered outlives an anchor that is set meanwhile.
                (Some(anchor), Some(current)) if current < anchor => {
                    entries.swap(current, anchor - 1);
                    entries.swap(anchor - 1, anchor);
                    entries.drain(..anchor - 1);
                }
                (Some(anchor), _) => drop(entries.drain(..anchor)),
                _ => {}
            }
            let more = wants_more(&entries) && anchor.is_none();
            tasks.push(entries);
            more
        })
        .await?;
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
        Self { limit: count, ..self }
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
