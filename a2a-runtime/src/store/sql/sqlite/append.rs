//! The statements of an append, within the writer's transaction.
//!
//! `OR FAIL` spares SQLite a journal for each statement. An error rolls the group back anyway.

use rusqlite::{Connection, OptionalExtension, ToSql, params};

use crate::store::sql::append::AppendRows;
use crate::store::sql::rows::owner;
use crate::store::{Scope, TaskInfo};

/// Returns false, having written nothing, if the append conflicts with the log.
pub(super) fn append(connection: &Connection, rows: &AppendRows) -> rusqlite::Result<bool> {
    let first = if rows.first == Some(0) {
        create_task(connection, rows)?.then_some(0)
    } else if lengthen_running_task(connection, rows)? {
        rows.first
    } else {
        grow_task(connection, rows)?
    };
    let Some(first) = first else {
        return Ok(false);
    };
    insert_entries(connection, rows, first)?;
    #[cfg(feature = "push")]
    put_webhook(connection, rows, first)?;
    Ok(true)
}

fn insert_entries(connection: &Connection, rows: &AppendRows, first: i64) -> rusqlite::Result<()> {
    const INSERT_ONE: &str =
        "INSERT OR FAIL INTO a2a_entries VALUES (?, ?, ?, ?, ?, ?, ?, ?, NULL)";
    // A whole send is three entries, and one statement for them shows in its benchmark.
    const INSERT_THREE: &str = "
        INSERT OR FAIL INTO a2a_entries VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, NULL),
        (?1, ?2 + 1, ?3, ?4, ?9, ?10, ?11, ?12, NULL), (?1, ?2 + 2, ?3, ?4, ?13, ?14, ?15, ?16, NULL)";

    let agent = &*rows.task.scope.agent;
    let owner = owner(&rows.task.scope);
    if let [a, b, c] = &rows.entries[..] {
        let values = params![
            rows.id, first, agent, owner, a.at, a.kind, a.body, a.path, b.at, b.kind, b.body,
            b.path, c.at, c.kind, c.body, c.path
        ];
        execute(connection, INSERT_THREE, values)?;
        return Ok(());
    }
    let mut insert = connection.prepare_cached(INSERT_ONE)?;
    for (seq, entry) in (first..).zip(&rows.entries) {
        insert.execute(params![
            rows.id, seq, agent, owner, entry.at, entry.kind, entry.body, entry.path
        ])?;
    }
    Ok(())
}

/// Returns false if the task exists.
fn create_task(connection: &Connection, rows: &AppendRows) -> rusqlite::Result<bool> {
    const CREATE: &str = "
        INSERT OR IGNORE INTO a2a_tasks (id, agent, owner, context_id, tape, fixed_tape, skill,
            created, retry_key, state, updated, length, running, wake_at, due_at)
        VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13, ?14, ?14)";

    let task = &rows.task;
    let agent = &*task.scope.agent;
    let owner = owner(&task.scope);
    let row = params![
        rows.id,
        agent,
        owner,
        &*task.context_id,
        task.tape,
        task.fixed_tape,
        &*task.skill,
        task.created.0,
        rows.resend_key,
        rows.state,
        rows.updated,
        rows.entries.len() as i64,
        rows.running.unwrap_or(true),
        rows.wake_at,
    ];
    if execute(connection, CREATE, row)? == 0 {
        return Ok(false);
    }
    count_task(connection, task)?;
    Ok(true)
}

/// Most contexts only ever have one task, so a context gets its count with the second.
fn count_task(connection: &Connection, task: &TaskInfo) -> rusqlite::Result<()> {
    const FIND_SECOND: &str = "
        SELECT 1 FROM a2a_tasks WHERE context_id = ? AND owner = ? AND agent = ? LIMIT 1 OFFSET 1";
    const COUNT: &str = "
        INSERT OR FAIL INTO a2a_counts VALUES (?, ?, ?, ?)
        ON CONFLICT DO UPDATE SET tasks = tasks + 1";

    let context_id = &*task.context_id;
    let owner = owner(&task.scope);
    let agent = &*task.scope.agent;
    let mut find_second = connection.prepare_cached(FIND_SECOND)?;
    if find_second.exists([context_id, owner, agent])? {
        execute(connection, COUNT, params![context_id, owner, agent, 2])?;
    }
    if !owner.is_empty() {
        execute(connection, COUNT, params!["", owner, agent, 1])?;
    }
    Ok(())
}

/// Most appends, such as a step's, change nothing of their task but its length, and so need only
/// one statement. Returns false, having written nothing, for any other.
fn lengthen_running_task(connection: &Connection, rows: &AppendRows) -> rusqlite::Result<bool> {
    const LENGTHEN: &str = "
        UPDATE OR FAIL a2a_tasks SET length = length + ?5
        WHERE id = ?1 AND agent = ?2 AND owner = ?3 AND length = ?4
        AND running = 1 AND state = 'working'";

    let changes_task = rows.state.is_some() || rows.running.is_some();
    if changes_task || rows.is_pushed || !rows.taken_signals.is_empty() {
        return Ok(false);
    }
    let scope = &rows.task.scope;
    let added = rows.entries.len() as i64;
    let row = params![rows.id, &*scope.agent, owner(scope), rows.first, added];
    Ok(execute(connection, LENGTHEN, row)? == 1)
}

/// The length of a task that has not ended, and whether it is running.
pub(super) fn find_unfinished(
    connection: &Connection,
    id: &str,
    scope: &Scope,
) -> rusqlite::Result<Option<(i64, bool)>> {
    // For `IN` with three values, SQLite would build a temporary table at each run.
    const FIND: &str = "
        SELECT length, running FROM a2a_tasks WHERE id = ? AND agent = ? AND owner = ?
        AND (state = 'working' OR state = 'input-required' OR state = 'auth-required') IS TRUE";

    let mut find = connection.prepare_cached(FIND)?;
    let found = find.query_row(params![id, &*scope.agent, owner(scope)], |row| {
        row.try_into()
    });
    found.optional()
}

/// Returns the number of the first new entry, or `None` if the log does not take the append.
fn grow_task(connection: &Connection, rows: &AppendRows) -> rusqlite::Result<Option<i64>> {
    // Setting the other columns costs an update of their indexes, even if they stay the same.
    const SET_LENGTH: &str = "UPDATE OR FAIL a2a_tasks SET length = ?2 WHERE id = ?1";
    const SET_ALL: &str = "
        UPDATE OR FAIL a2a_tasks
        SET length = ?2, state = coalesce(?3, state), updated = coalesce(?4, updated),
            running = coalesce(?5, running), wake_at = iif(?5 IS NULL, wake_at, ?6), due_at = NULL
        WHERE id = ?1";
    const WAKE_WEBHOOKS: &str = "UPDATE a2a_webhooks SET target = ?2 WHERE task_id = ?1";

    let id = &rows.id;
    let found = find_unfinished(connection, id, &rows.task.scope)?;
    let Some((first, was_running)) = found else {
        return Ok(None);
    };
    if rows.first.is_some_and(|expected| expected != first) {
        return Ok(None);
    }
    let length = first + rows.entries.len() as i64;
    if rows.state.is_some() || rows.running.is_some() {
        let row = params![
            id,
            length,
            rows.state,
            rows.updated,
            rows.running,
            rows.wake_at
        ];
        execute(connection, SET_ALL, row)?;
    } else {
        execute(connection, SET_LENGTH, params![id, length])?;
    }
    update_wakeups(connection, rows, rows.running.unwrap_or(was_running))?;
    if rows.is_pushed {
        execute(connection, WAKE_WEBHOOKS, params![id, length])?;
    }
    Ok(Some(first))
}

fn update_wakeups(
    connection: &Connection,
    rows: &AppendRows,
    is_running: bool,
) -> rusqlite::Result<()> {
    const EMPTY_INBOX: &str = "DELETE FROM a2a_signals WHERE task_id = ?";
    const TAKE_SIGNAL: &str = "DELETE FROM a2a_signals WHERE task_id = ? AND number = ?";
    const RESCHEDULE: &str = "
        UPDATE OR FAIL a2a_tasks
        SET due_at = iif(EXISTS (SELECT 1 FROM a2a_signals WHERE task_id = ?1), 0, wake_at)
        WHERE id = ?1";

    if rows.has_ended {
        execute(connection, EMPTY_INBOX, params![rows.id])?;
        return Ok(());
    }
    for number in &rows.taken_signals {
        execute(connection, TAKE_SIGNAL, params![rows.id, number])?;
    }
    if !is_running {
        execute(connection, RESCHEDULE, params![rows.id])?;
    }
    Ok(())
}

#[cfg(feature = "push")]
fn put_webhook(connection: &Connection, rows: &AppendRows, first: i64) -> rusqlite::Result<()> {
    const PUT: &str = "
        INSERT INTO a2a_webhooks (task_id, id, agent, owner, config, secret, legacy, cursor, target)
        SELECT id, ?2, agent, owner, ?3, ?4, ?5, ?6, length FROM a2a_tasks WHERE id = ?1
        ON CONFLICT DO UPDATE SET config = ?3, secret = ?4, legacy = ?5";

    if let Some(webhook) = &rows.webhook {
        let row = params![
            rows.id,
            webhook.id,
            webhook.config,
            webhook.secret,
            webhook.legacy,
            first
        ];
        execute(connection, PUT, row)?;
    }
    Ok(())
}

pub(super) fn execute(
    connection: &Connection,
    sql: &str,
    values: &[&dyn ToSql],
) -> rusqlite::Result<usize> {
    connection.prepare_cached(sql)?.execute(values)
}
