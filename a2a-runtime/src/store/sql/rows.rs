//! Between logs and rows.

use std::collections::HashMap;
use std::sync::Arc;

use serde::de::DeserializeOwned;

use crate::log::entry::last_status;
use crate::protocol::json;
use crate::protocol::timestamp::{Timestamp, id_text};
use crate::store::{Append, LogEntry, Scope, StoreError, TaskId, TaskInfo, TaskLog};

#[derive(Clone, Debug)]
pub(super) enum Cell {
    Null,
    Int(i64),
    Text(String),
}

macro_rules! cells_from {
    ($($from:ty: |$value:ident| $cell:expr;)*) => {$(
        impl From<$from> for Cell {
            fn from($value: $from) -> Self {
                $cell
            }
        }
    )*};
}

cells_from! {
    i64: |number| Self::Int(number);
    u64: |number| Self::Int(i64::try_from(number).unwrap_or(i64::MAX));
    usize: |number| (number as u64).into();
    bool: |flag| Self::Int(flag.into());
    Timestamp: |at| Self::Int(at.0);
    String: |text| Self::Text(text);
    &str: |text| Self::Text(text.to_owned());
    TaskId: |id| Self::Text(id_text(id));
}

impl<T: Into<Cell>> From<Option<T>> for Cell {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

macro_rules! cells {
    ($($value:expr),* $(,)?) => { vec![$(Cell::from($value)),*] };
}
pub(super) use cells;

pub(super) fn owner(scope: &Scope) -> &str {
    scope.owner.as_deref().unwrap_or_default()
}

pub(super) fn to_json(value: &impl serde::Serialize) -> String {
    String::from_utf8(json::to_vec(value)).unwrap_or_default()
}

pub(super) struct Row(pub(super) Vec<Cell>);

fn damaged(what: impl std::fmt::Display) -> StoreError {
    StoreError::Damaged(format!("the store is damaged: {what}"))
}

impl Row {
    pub(super) fn int(&self, column: usize) -> Result<i64, StoreError> {
        match self.0.get(column) {
            Some(Cell::Int(number)) => Ok(*number),
            _ => Err(damaged("a number is missing")),
        }
    }

    pub(super) fn text(&self, column: usize) -> Result<&str, StoreError> {
        match self.0.get(column) {
            Some(Cell::Text(text)) => Ok(text),
            _ => Err(damaged("a text is missing")),
        }
    }

    pub(super) fn id(&self, column: usize) -> Result<TaskId, StoreError> {
        self.text(column)?.parse().map_err(damaged)
    }

    pub(super) fn json<T: DeserializeOwned>(&self, column: usize) -> Result<T, StoreError> {
        json::parse(self.text(column)?).map_err(damaged)
    }

    pub(super) fn retry_key(&self, column: usize) -> Result<u128, StoreError> {
        u128::from_str_radix(self.text(column)?, 16).map_err(damaged)
    }

    pub(super) fn scope(&self, agent: &str, owner_column: usize) -> Result<Scope, StoreError> {
        let owner = Some(self.text(owner_column)?).filter(|owner| !owner.is_empty());
        Ok(Scope {
            agent: agent.into(),
            owner: owner.map(Into::into),
        })
    }
}

/// The columns that [`logs`] reads, from tasks `t` joined to entries `e`.
macro_rules! log_columns {
    () => {
        "t.id, t.owner, t.context_id, t.tape, t.fixed_tape, t.skill, t.created, e.seq, e.at, e.body"
    };
}
pub(super) use log_columns;

/// Gathers rows in any order into logs. Sorting here spares the database a copy of each body.
pub(super) fn logs(agent: &str, mut rows: Vec<Row>) -> Result<Vec<TaskLog>, StoreError> {
    rows.sort_by_key(|row| row.int(7).ok());
    let mut logs = HashMap::new();
    for row in rows {
        let id = row.id(0)?;
        let log = match logs.entry(id) {
            std::collections::hash_map::Entry::Occupied(known) => known.into_mut(),
            std::collections::hash_map::Entry::Vacant(slot) => {
                let info = TaskInfo {
                    id,
                    scope: row.scope(agent, 1)?,
                    context_id: row.text(2)?.into(),
                    tape: row.text(3)?.into(),
                    fixed_tape: row.int(4)? == 1,
                    skill: row.text(5)?.into(),
                    created: Timestamp(row.int(6)?),
                };
                slot.insert(TaskLog {
                    info: Arc::new(info),
                    entries: Vec::new(),
                })
            }
        };
        if let Ok(at) = row.int(8) {
            log.entries.push(Arc::new(LogEntry {
                at: Timestamp(at),
                path: Default::default(),
                record: row.json(9)?,
            }));
        }
    }
    Ok(logs.into_values().collect())
}

/// An append, encoded on the caller's thread so that the one writer has only to write.
pub(super) struct AppendRows {
    pub(super) task: Arc<TaskInfo>,
    pub(super) id: String,
    pub(super) first: Option<i64>,
    pub(super) retry_key: Option<String>,
    pub(super) state: Option<&'static str>,
    pub(super) updated: Option<i64>,
    pub(super) pushed: bool,
    pub(super) entries: Vec<EntryRow>,
}

pub(super) struct EntryRow {
    pub(super) at: i64,
    pub(super) kind: &'static str,
    pub(super) body: String,
}

impl From<Append> for AppendRows {
    fn from(
        Append {
            task,
            first,
            entries,
        }: Append,
    ) -> Self {
        let status = last_status(&entries);
        let opening = entries.first().filter(|_| first == Some(0));
        let row = |entry: &Arc<LogEntry>| EntryRow {
            at: entry.at.0,
            kind: entry.record.kind(),
            body: to_json(&entry.record),
        };
        Self {
            id: id_text(task.id),
            task,
            first: first.map(u64::cast_signed),
            retry_key: opening
                .and_then(|entry| entry.record.retry_key())
                .map(|key| format!("{key:032x}")),
            state: status.map(|(state, _)| state.word()),
            updated: status.map(|(_, at)| at.0),
            pushed: entries.iter().any(|entry| entry.record.is_pushed()),
            entries: entries.iter().map(row).collect(),
        }
    }
}
