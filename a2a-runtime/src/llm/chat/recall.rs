//! Reading a conversation back from the store, as far as its summary.

use std::collections::HashMap;
use std::sync::Arc;

use super::exchange::{Exchange, Reader, exchanges};
use super::history::{Budget, History};
use super::outline::{LARGE_ENTRY, is_large, is_worth_keeping, outline_of};
use crate::error::{Error, FailureKind};
use crate::log::chat::Outline;
use crate::log::entry::{LogEntry, TaskInfo, TaskLog, state_of, turn_start};
use crate::log::record::Record;
use crate::protocol::timestamp::id_text;
use crate::store::{StoreError, TaskId};
use crate::task::run::Run;

/// Most conversations are short, and a summary is seldom more than two pages back.
const PAGE: usize = 32;

pub(super) struct Recall<'a> {
    run: &'a Run,
    history: History,
    /// The outlines met so far, by their tasks and entries.
    known: HashMap<(TaskId, usize), Record>,
    /// The outlines that no log has yet.
    new: Vec<Record>,
}

/// Which chat reads, and how far back.
pub(super) struct Extent<'a> {
    pub(super) reader: Reader<'a>,
    /// The number of the chat's first entry.
    pub(super) start: usize,
    pub(super) budget: Budget,
    /// It will summarise all that is over its budget, and so has to read that too.
    pub(super) summarises: bool,
}

/// Returns the history, and the outlines to record for later turns.
pub(super) async fn recall(run: &Run, extent: Extent<'_>) -> Result<(History, Vec<Record>), Error> {
    let mut recall = Recall {
        run,
        history: History::default(),
        known: HashMap::new(),
        new: Vec::new(),
    };
    recall.history.read_at = run.handle.tasks.now();
    recall.read_own(&extent);
    if extent.budget.turns == 0 {
        recall.history.earlier.clear();
    } else if !run.is_alone()?
        && let Err(error) = recall.read_others(&extent).await
    {
        return Err(Error::caused(
            FailureKind::Store,
            "cannot read the tape",
            error,
        ));
    }
    recall.history.drop_covered();
    Ok((recall.history, recall.new))
}

impl Recall<'_> {
    fn read_own(&mut self, extent: &Extent<'_>) {
        let task = self.run.info();
        let entries = self.run.handle.snapshot().entries;
        self.gather_outlines(&entries);
        let before = &entries[..extent.start];
        for (number, entry) in before.iter().enumerate() {
            if is_large(&entry.record) && !self.known.contains_key(&(task.id, number)) {
                self.make_outline(task, number, &entry.record);
            }
        }
        let history = &mut self.history;
        history.find_covers(task, &entries, extent.start);
        history.earlier = exchanges(task, before, Some(extent.reader));
        history.present = history.earlier.pop().unwrap_or_default();
    }

    async fn read_others(&mut self, extent: &Extent<'_>) -> Result<(), StoreError> {
        let task = self.run.info();
        let queries = self.run.handle.tasks.store.queries();
        let mut latest_first: Vec<Vec<Exchange>> = Vec::new();
        let mut turns = 0;
        let mut before = None;
        let mut since = None;
        'pages: loop {
            let page = queries.conversation(task, before, since, PAGE, Some(LARGE_ENTRY));
            let page = page.await?;
            let is_last_page = page.len() < PAGE;
            for log in page {
                let position = (log.info.created, log.info.id);
                before = Some(position);
                if log.info.id != task.id {
                    turns += latest_first.push_mut(self.read_task(log).await?).len();
                }
                if !extent.summarises && turns > extent.budget.turns {
                    break 'pages;
                }
                // Of the tasks that a summary reaches, only those that went on since are news.
                if let Some(cover) = &self.history.cover
                    && since.is_none()
                    && position <= cover.through.0
                {
                    since = Some(cover.as_of);
                    continue 'pages;
                }
            }
            if is_last_page {
                break;
            }
        }
        let others = latest_first.into_iter().rev().flatten();
        self.history.earlier.splice(..0, others);
        Ok(())
    }

    /// Another task's turns, but for one that is unfinished.
    async fn read_task(&mut self, mut log: TaskLog) -> Result<Vec<Exchange>, StoreError> {
        self.gather_outlines(&log.entries);
        let task = log.info.clone();
        let mut whole: Option<TaskLog> = None;
        for (number, entry) in log.entries.iter_mut().enumerate() {
            let is_omitted = entry.record == Record::OMITTED;
            if !is_omitted && !is_large(&entry.record) {
                continue;
            }
            let outline = match self.known.remove(&(task.id, number)) {
                Some(outline) => outline,
                None => {
                    if is_omitted && whole.is_none() {
                        let store = &self.run.handle.tasks.store;
                        whole = store.read(&task.scope, task.id, 0).await?;
                    }
                    let stored = whole.as_ref().and_then(|whole| whole.entries.get(number));
                    self.make_outline(&task, number, &stored.unwrap_or(entry).record)
                }
            };
            *entry = Arc::new(LogEntry::new(entry.at, entry.path.clone(), outline));
        }
        if !state_of(&log.entries).is_settled() {
            log.entries.truncate(turn_start(&log.entries));
        }
        self.history.find_covers(&task, &log.entries, usize::MAX);
        Ok(exchanges(&task, &log.entries, None))
    }

    fn gather_outlines(&mut self, entries: &[Arc<LogEntry>]) {
        for entry in entries {
            if let Record::Outline(outline) = &entry.record
                && let Ok(task) = outline.task.parse()
            {
                self.known
                    .insert((task, outline.entry), outline.record.clone());
            }
        }
    }

    fn make_outline(&mut self, task: &TaskInfo, entry: usize, large: &Record) -> Record {
        let outline = outline_of(large);
        if is_worth_keeping(&outline) && outline != Record::OMITTED {
            self.new.push(Record::Outline(Box::new(Outline {
                task: id_text(task.id),
                entry,
                record: outline.clone(),
            })));
        }
        outline
    }
}
