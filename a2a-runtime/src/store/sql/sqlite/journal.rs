//! The journal, through which the chunks of all streams are committed with one row for each group.
//!
//! A row for each chunk would dirty a page of the index for each stream, which costs more than all
//! else that a token needs. So a task's latest chunks form an *open run*, which is kept in memory
//! and made durable in `a2a_journal`. It is *folded* into one row of `a2a_entries` when it is full
//! or old, or when anything else is appended to its task. Until then the task's `length` leaves it
//! out, and readers add it.
//!
//! A *sweep* replaces the journal with the runs that are still open. Opening and closing the store
//! fold all runs. Each of these is part of one transaction, so a crash cannot cut it in two.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard};
use std::time::{Duration, Instant};

use foldhash::HashMap;
use rusqlite::{Connection, params};
use serde::{Deserialize, Serialize};

use super::append::{append, execute, find_unfinished};
use crate::protocol::timestamp::id_text;
use crate::store::sql::append::AppendRows;
use crate::store::sql::rows::to_json;
use crate::store::sql::runs::{ChunkRun, OpenRuns, SmallChunk};
use crate::store::{Append, TaskId, TaskInfo};

/// Bounds the journal's size, and how long it keeps the text of a task that was deleted.
const SWEEP_EVERY: Duration = Duration::from_secs(2);
/// Other programs do not see an open run, so a sweep folds one that is this old.
const FOLD_AFTER: Duration = Duration::from_secs(8);

/// The chunk of an append that has nothing else, if that can be part of a run.
pub(super) fn lone_chunk(append: &Append) -> Option<SmallChunk<'_>> {
    match &append.entries[..] {
        [entry] if append.webhook.is_none() => SmallChunk::of(append.first?, entry),
        _ => None,
    }
}

/// The body of a row of the journal.
#[derive(Default, Serialize, Deserialize)]
struct JournalRow<'a> {
    /// Runs, each with the number by which later rows name it, and its task's id.
    runs: Vec<(u64, String, Cow<'a, ChunkRun>)>,
    /// Further chunks, each with the number of its run.
    chunks: Vec<(u64, Cow<'a, str>)>,
    /// The time of the latest of those chunks.
    at: i64,
}

impl<'a> JournalRow<'a> {
    fn add_run(&mut self, open: &'a OpenRun) {
        let id = id_text(open.task.id);
        self.runs.push((open.number, id, Cow::Borrowed(&open.run)));
    }

    fn insert(&self, connection: &Connection) -> rusqlite::Result<()> {
        const INSERT: &str = "INSERT OR FAIL INTO a2a_journal (body) VALUES (?)";
        if !self.runs.is_empty() || !self.chunks.is_empty() {
            execute(connection, INSERT, params![to_json(self)])?;
        }
        Ok(())
    }
}

struct OpenRun {
    number: u64,
    task: Arc<TaskInfo>,
    run: ChunkRun,
    opened: Instant,
}

/// The open runs as they are committed. Only the writer changes them.
#[derive(Clone, Default)]
pub(super) struct CommittedRuns(Arc<RwLock<HashMap<TaskId, OpenRun>>>);

impl CommittedRuns {
    fn read(&self) -> RwLockReadGuard<'_, HashMap<TaskId, OpenRun>> {
        self.0.read().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn of_task(&self, task: TaskId) -> Option<ChunkRun> {
        self.read().get(&task).map(|open| open.run.clone())
    }

    pub(super) fn matching(&self, is_wanted: &dyn Fn(&TaskInfo) -> bool) -> OpenRuns {
        let mut found = OpenRuns::new();
        for (id, open) in self.read().iter() {
            if is_wanted(&open.task) {
                found.insert(*id, open.run.clone());
            }
        }
        found
    }
}

/// What the transaction in progress has done to a task's open run.
enum Change {
    Opened(Box<OpenRun>),
    Extended { number: u64, text: String, at: i64 },
    Folded,
}

/// The writer's side of the journal.
#[derive(Default)]
pub(super) struct Journal {
    pub(super) committed: CommittedRuns,
    changes: HashMap<TaskId, Change>,
    runs_opened: u64,
    /// `None` only while the table is empty.
    pub(super) next_sweep: Option<Instant>,
}

impl Journal {
    /// Returns false if the append conflicts with the log.
    pub(super) fn append(
        &mut self,
        connection: &Connection,
        rows: &AppendRows,
    ) -> rusqlite::Result<bool> {
        if rows.first != Some(0) {
            self.fold(connection, rows.task.id)?;
        }
        append(connection, rows)
    }

    /// As `append`, for one that is likely a [`lone_chunk`], and so has not been encoded.
    pub(super) fn append_chunk(
        &mut self,
        connection: &Connection,
        append: &Append,
    ) -> rusqlite::Result<bool> {
        if let Some(chunk) = lone_chunk(append)
            && (self.extend_run(&append.task, chunk)
                || self.open_run(connection, &append.task, chunk)?)
        {
            return Ok(true);
        }
        self.append(connection, &append.clone().into())
    }

    /// Returns false unless the task has an open run that takes the chunk.
    fn extend_run(&mut self, task: &TaskInfo, chunk: SmallChunk<'_>) -> bool {
        let committed = self.committed.read();
        let Some(open) = committed.get(&task.id) else {
            return false;
        };
        let fits = open.task.scope == task.scope && chunk.continues(&open.run);
        if !fits || self.changes.contains_key(&task.id) {
            return false;
        }
        let change = Change::Extended {
            number: open.number,
            text: chunk.text.to_owned(),
            at: chunk.at,
        };
        self.changes.insert(task.id, change);
        true
    }

    /// Returns false unless the chunk is the next entry of a running task. No other task has a
    /// run, so wake-ups and deletions need not know of them.
    fn open_run(
        &mut self,
        connection: &Connection,
        task: &Arc<TaskInfo>,
        chunk: SmallChunk<'_>,
    ) -> rusqlite::Result<bool> {
        self.fold(connection, task.id)?;
        let found = find_unfinished(connection, &id_text(task.id), &task.scope)?;
        if found != Some((chunk.number.cast_signed(), true)) {
            return Ok(false);
        }
        self.runs_opened += 1;
        let open = OpenRun {
            number: self.runs_opened,
            task: task.clone(),
            run: chunk.into_run(),
            opened: Instant::now(),
        };
        self.changes.insert(task.id, Change::Opened(Box::new(open)));
        Ok(true)
    }

    /// Folds the task's open run, if it has one, with what this transaction has added to it.
    fn fold(&mut self, connection: &Connection, task: TaskId) -> rusqlite::Result<()> {
        let run = match self.changes.get(&task) {
            None => self.committed.of_task(task),
            Some(Change::Opened(open)) => Some(open.run.clone()),
            Some(Change::Extended { text, at, .. }) => {
                let mut run = self.committed.of_task(task);
                if let Some(run) = &mut run {
                    run.extend(text, *at);
                }
                run
            }
            Some(Change::Folded) => None,
        };
        if let Some(run) = run {
            insert_run(connection, &id_text(task), &run)?;
            self.changes.insert(task, Change::Folded);
        }
        Ok(())
    }

    /// Writes the chunks of this transaction, just before its commit.
    pub(super) fn write(&self, connection: &Connection) -> rusqlite::Result<()> {
        if self.has_folded_last_run() {
            return execute(connection, "DELETE FROM a2a_journal", &[]).map(drop);
        }
        let mut row = JournalRow::default();
        for change in self.changes.values() {
            match change {
                Change::Opened(open) => row.add_run(open),
                Change::Extended { number, text, at } => {
                    row.chunks.push((*number, Cow::Borrowed(text)));
                    row.at = row.at.max(*at);
                }
                Change::Folded => {}
            }
        }
        row.insert(connection)
    }

    /// Whether this transaction has folded a run, and leaves none open.
    fn has_folded_last_run(&self) -> bool {
        let is_folded = |change| matches!(change, &Change::Folded);
        if self.changes.is_empty() || !self.changes.values().all(is_folded) {
            return false;
        }
        let committed = self.committed.read();
        committed.keys().all(|task| self.changes.contains_key(task))
    }

    /// Shows readers what the transaction has done, now that it is committed.
    pub(super) fn publish(&mut self) {
        if self.changes.is_empty() {
            return;
        }
        let locked = self.committed.0.write();
        let mut committed = locked.unwrap_or_else(PoisonError::into_inner);
        for (task, change) in self.changes.drain() {
            match change {
                Change::Opened(open) => drop(committed.insert(task, *open)),
                Change::Extended { text, at, .. } => {
                    if let Some(open) = committed.get_mut(&task) {
                        open.run.extend(&text, at);
                    }
                }
                Change::Folded => drop(committed.remove(&task)),
            }
        }
        if self.next_sweep.is_none() {
            self.next_sweep = Some(Instant::now() + SWEEP_EVERY);
        }
    }

    /// Forgets what the transaction has done, now that it is rolled back.
    pub(super) fn discard(&mut self) {
        self.changes.clear();
    }

    /// Sweeps in a transaction of its own. If that fails, the journal is as it was.
    pub(super) fn sweep(&mut self, connection: &Connection) -> rusqlite::Result<()> {
        if self.next_sweep.is_none() {
            return Ok(());
        }
        let outcome = self.rewrite(connection);
        self.next_sweep = Some(Instant::now() + SWEEP_EVERY);
        if outcome.is_err() {
            self.discard();
            return outcome;
        }
        self.publish();
        if self.committed.read().is_empty() {
            self.next_sweep = None;
        }
        Ok(())
    }

    fn rewrite(&mut self, connection: &Connection) -> rusqlite::Result<()> {
        let transaction = connection.unchecked_transaction()?;
        connection.execute("DELETE FROM a2a_journal", [])?;
        let committed = self.committed.read();
        let mut row = JournalRow::default();
        for (task, open) in committed.iter() {
            if open.opened.elapsed() < FOLD_AFTER {
                row.add_run(open);
            } else {
                insert_run(connection, &id_text(*task), &open.run)?;
                self.changes.insert(*task, Change::Folded);
            }
        }
        row.insert(connection)?;
        transaction.commit()
    }
}

/// Gives a run its row. It does nothing if the run has one already, or its task has been deleted.
fn insert_run(connection: &Connection, task: &str, run: &ChunkRun) -> rusqlite::Result<()> {
    const GROW: &str = "UPDATE OR FAIL a2a_tasks SET length = ?3 WHERE id = ?1 AND length = ?2";
    const INSERT: &str = "
        INSERT OR FAIL INTO a2a_entries (task_id, seq, agent, owner, at, kind, body, path, pieces)
        SELECT id, length - 1, agent, owner, ?2, 'chunk', ?3, ?4, ?5 FROM a2a_tasks WHERE id = ?1";

    let lengths = params![task, run.first.cast_signed(), run.end().cast_signed()];
    if execute(connection, GROW, lengths)? == 0 {
        return Ok(());
    }
    let (body, pieces) = run.body_and_pieces();
    let path = (!run.path.is_root()).then(|| to_json(&run.path));
    let row = params![task, run.until, body, path, pieces];
    execute(connection, INSERT, row)?;
    Ok(())
}

/// Folds all that the table holds and empties it, while no [`Journal`] is in use.
pub(super) fn fold_all(connection: &Connection) -> rusqlite::Result<()> {
    const HAS_ROWS: &str = "SELECT EXISTS (SELECT 1 FROM a2a_journal)";

    if !connection.query_row(HAS_ROWS, [], |row| row.get::<_, bool>(0))? {
        return Ok(());
    }
    let runs = read_runs(connection)?;
    let transaction = connection.unchecked_transaction()?;
    for (task, run) in runs.values() {
        insert_run(connection, task, run)?;
    }
    connection.execute("DELETE FROM a2a_journal", [])?;
    transaction.commit()
}

/// The runs in the table by their numbers, each with its task's id.
fn read_runs(connection: &Connection) -> rusqlite::Result<BTreeMap<u64, (String, ChunkRun)>> {
    let mut runs = BTreeMap::new();
    let mut select = connection.prepare("SELECT body FROM a2a_journal ORDER BY number")?;
    let mut rows = select.query([])?;
    while let Some(row) = rows.next()? {
        let body = row.get_ref(0)?.as_str().unwrap_or_default();
        // To go on past it would leave a hole in the middle of an answer.
        let Ok(row) = serde_json::from_str::<JournalRow<'_>>(body) else {
            tracing::warn!("the store's journal is damaged, so unfinished answers lose their ends");
            break;
        };
        for (number, task, run) in row.runs {
            runs.insert(number, (task, run.into_owned()));
        }
        for (number, text) in row.chunks {
            if let Some((_, run)) = runs.get_mut(&number) {
                run.extend(&text, row.at);
            }
        }
    }
    Ok(runs)
}
