//! From rows back to logs, and what becomes of a log that cannot be read.

use std::collections::HashMap;
use std::sync::Arc;

use super::rows::{Row, readable};
use super::runs::{ChunkRun, OpenRuns};
use crate::log::entry::last_status;
use crate::log::record::Status;
use crate::protocol::part::Part;
use crate::store::{LogEntry, Path, Record, StoreError, TaskInfo, TaskLog, TaskSummary};

/// The columns that this module reads, from tasks `t` with a left join to entries `e`. They may
/// come in any order of rows: sorting here spares the database a copy of each body.
macro_rules! log_columns {
    () => {
        "t.id, t.owner, t.context_id, t.tape, t.fixed_tape, t.skill, t.created,
         t.state, t.updated, t.length, e.seq, e.at, e.body, e.path, e.pieces"
    };
}
pub(super) use log_columns;

const ID: usize = 0;
const OWNER: usize = 1;
const CONTEXT_ID: usize = 2;
const TAPE: usize = 3;
const FIXED_TAPE: usize = 4;
const SKILL: usize = 5;
const CREATED: usize = 6;
const STATE: usize = 7;
const UPDATED: usize = 8;
const LENGTH: usize = 9;
const SEQ: usize = 10;
const AT: usize = 11;
const PIECES: usize = 14;
const STORED: usize = 15;

const DAMAGE_NOTICE: &str = "The record of this task is damaged, and cannot be shown.";

/// What a query is for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    /// Showing tasks. It reads only some entries, and has one more column, with its number of rows.
    List,
    /// Reading what was said. A notice of damage would pass for the agent's words there.
    Conversation,
}

/// One task's log from entry `from` on. It is an error unless every entry can be read.
pub(super) fn whole_log(
    agent: &str,
    mut rows: Vec<Row>,
    open_run: Option<&ChunkRun>,
    from: u64,
) -> Result<Option<TaskLog>, StoreError> {
    sort_entries(&mut rows);
    let Some(task) = rows.first() else {
        return Ok(None);
    };
    let info = task_info(agent, task)?;
    let length = task.count(LENGTH)?;
    let mut entries = Vec::with_capacity(rows.len());
    for row in rows.into_iter().filter(has_entry) {
        add_entries(&mut entries, &row, from)?;
    }
    check_none_missing(entries.len() as u64, length.saturating_sub(from))?;
    add_open_run(&mut entries, open_run, length, from)?;
    Ok(Some(TaskLog { info, entries }))
}

/// The logs of many tasks, in no order, each with as much as can be read of it.
pub(super) fn readable_logs(
    agent: &str,
    rows: Vec<Row>,
    open_runs: &OpenRuns,
    purpose: Purpose,
) -> Vec<TaskLog> {
    let mut by_task: HashMap<_, Vec<Row>> = HashMap::new();
    for row in rows {
        by_task.entry(row.id(ID).ok()).or_default().push(row);
    }
    readable(by_task.into_values(), |rows| {
        readable_log(agent, rows, open_runs, purpose)
    })
}

/// `rows` is not empty. Fails only if the task's own row is damaged.
fn readable_log(
    agent: &str,
    mut rows: Vec<Row>,
    open_runs: &OpenRuns,
    purpose: Purpose,
) -> Result<TaskLog, StoreError> {
    sort_entries(&mut rows);
    let task = &rows[0];
    let info = task_info(agent, task)?;
    let open_run = open_runs.get(&info.id);
    let mut notice = Vec::new();
    // Part of a damaged log could pass for all of it, so none of it is given.
    let mut entries = selected_entries(&rows, open_run, purpose).unwrap_or_else(|error| {
        tracing::warn!(agent, task = %info.id, cause = %error, "cannot read a task");
        if purpose != Purpose::Conversation {
            notice.push(Part::text(DAMAGE_NOTICE));
        }
        Vec::new()
    });
    add_last_status(&mut entries, task, notice)?;
    Ok(TaskLog { info, entries })
}

/// One task's rows of a list. It is an error unless every one can be read.
pub(super) fn part_of_log(
    agent: &str,
    mut rows: Vec<Row>,
    open_run: Option<&ChunkRun>,
) -> Result<Option<TaskLog>, StoreError> {
    sort_entries(&mut rows);
    let Some(task) = rows.first() else {
        return Ok(None);
    };
    let info = task_info(agent, task)?;
    let mut entries = selected_entries(&rows, open_run, Purpose::List)?;
    add_last_status(&mut entries, task, Vec::new())?;
    Ok(Some(TaskLog { info, entries }))
}

/// Callers order and page by the last status. If it was lost or not read, the task's row has it.
fn add_last_status(
    entries: &mut Vec<Arc<LogEntry>>,
    task: &Row,
    notice: Vec<Part>,
) -> Result<(), StoreError> {
    let state = task.state(STATE)?;
    let at = task.timestamp(UPDATED)?;
    if last_status(entries) != Some((state, at)) {
        let record = Record::Status(Status::new(state, notice));
        entries.push(Arc::new(LogEntry::new(at, Path::default(), record)));
    }
    Ok(())
}

/// Reads a row that has only the task's own columns.
pub(super) fn summary(agent: &str, row: &Row) -> Result<TaskSummary, StoreError> {
    let info = task_info(agent, row)?;
    Ok(TaskSummary::new(
        info,
        row.state(STATE)?,
        row.timestamp(UPDATED)?,
    ))
}

fn selected_entries(
    rows: &[Row],
    open_run: Option<&ChunkRun>,
    purpose: Purpose,
) -> Result<Vec<Arc<LogEntry>>, StoreError> {
    let task = &rows[0];
    let mut entries = Vec::with_capacity(rows.len());
    for row in rows.iter().filter(|row| has_entry(row)) {
        add_entries(&mut entries, row, 0)?;
    }
    // A list that counts its rows reads all of its output, so each of the others has one entry.
    let unread = match purpose {
        Purpose::List => task.count(STORED)?.saturating_sub(count_rows(rows)),
        Purpose::Conversation => 0,
    };
    let length = task.count(LENGTH)?;
    check_none_missing(entries.len() as u64 + unread, length)?;
    add_open_run(&mut entries, open_run, length, 0)?;
    Ok(entries)
}

/// Adds the run to a log of this `length`, unless it has been folded into that meanwhile.
fn add_open_run(
    entries: &mut Vec<Arc<LogEntry>>,
    open_run: Option<&ChunkRun>,
    length: u64,
    from: u64,
) -> Result<(), StoreError> {
    if let Some(run) = open_run
        && run.first == length
    {
        entries.extend(run.entries(from)?);
    }
    Ok(())
}

fn sort_entries(rows: &mut [Row]) {
    rows.sort_by_key(|row| row.int(SEQ).ok());
}

/// A task with no entry to join has one row all the same.
fn has_entry(row: &Row) -> bool {
    row.int(SEQ).is_ok()
}

fn count_rows(rows: &[Row]) -> u64 {
    rows.iter().filter(|row| has_entry(row)).count() as u64
}

fn check_none_missing(found: u64, expected: u64) -> Result<(), StoreError> {
    if found == expected {
        return Ok(());
    }
    let what = format!("a log has {found} entries where it should have {expected}");
    Err(StoreError::damaged(what))
}

fn task_info(agent: &str, row: &Row) -> Result<Arc<TaskInfo>, StoreError> {
    Ok(Arc::new(TaskInfo {
        id: row.id(ID)?,
        scope: row.scope(agent, OWNER)?,
        context_id: row.text(CONTEXT_ID)?.into(),
        tape: row.text(TAPE)?.into(),
        fixed_tape: row.int(FIXED_TAPE)? == 1,
        skill: row.text(SKILL)?.into(),
        created: row.timestamp(CREATED)?,
    }))
}

/// The entry whose `at`, `body` and `path` are the columns from this one on.
pub(super) fn read_entry(row: &Row, at: usize) -> Result<LogEntry, StoreError> {
    let record = Record::from_json(row.text(at + 1)?).map_err(StoreError::damaged)?;
    let path = match row.optional_text(at + 2)? {
        Some(path) => serde_json::from_str(path).map_err(StoreError::damaged)?,
        None => Path::default(),
    };
    Ok(LogEntry::new(row.timestamp(at)?, path, record))
}

/// Adds a row's entry, or the chunks of its run from number `from` on.
fn add_entries(entries: &mut Vec<Arc<LogEntry>>, row: &Row, from: u64) -> Result<(), StoreError> {
    let entry = read_entry(row, AT)?;
    match row.optional_text(PIECES)? {
        Some(pieces) => {
            let run = ChunkRun::of_row(row.count(SEQ)?, entry, pieces)?;
            entries.extend(run.entries(from)?);
        }
        None => entries.push(Arc::new(entry)),
    }
    Ok(())
}
