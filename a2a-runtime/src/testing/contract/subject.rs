//! The store under test, with short ways to write to it.

use std::fmt::Debug;
use std::sync::Arc;
use std::time::Duration;

use serde_json::json;

use crate::error::BoxError;
use crate::protocol::timestamp::{Timestamp, fresh_id, new_id};
use crate::store::{
    Append, ListQuery, LogEntry, Path, Record, Scope, Signal, Store, StoreError, TaskId, TaskInfo,
    TaskLog,
};

pub(super) type Checked<T = ()> = Result<T, BoxError>;
pub(super) type Task = Arc<TaskInfo>;

pub(super) const HOUR: Duration = Duration::from_secs(3600);

/// Fails with the rule, unless the store gave what the rule calls for.
pub(super) fn expect<T: Debug + PartialEq>(rule: &str, got: T, wanted: T) -> Checked {
    if got == wanted {
        return Ok(());
    }
    Err(format!("{rule}: expected {wanted:?}, got {got:?}").into())
}

pub(super) fn ids<'a>(tasks: impl IntoIterator<Item = &'a Task>) -> Vec<TaskId> {
    tasks.into_iter().map(|task| task.id).collect()
}

pub(super) fn ids_of_logs(logs: &[TaskLog]) -> Vec<TaskId> {
    ids(logs.iter().map(|log| &log.info))
}

/// A store, seen through an agent that has no tasks yet.
pub(super) struct Subject<'a> {
    pub(super) store: &'a dyn Store,
    pub(super) scope: Scope,
}

impl<'a> Subject<'a> {
    pub(super) fn new(store: &'a dyn Store) -> Self {
        let scope = Scope {
            agent: format!("check-{}", fresh_id()).into(),
            owner: Some("ann".into()),
        };
        Self { store, scope }
    }

    pub(super) fn agent(&self) -> &str {
        &self.scope.agent
    }

    pub(super) fn other_agent(&self) -> String {
        format!("{}-other", self.agent())
    }

    /// The scopes that must not see this one's tasks.
    pub(super) fn strangers(&self) -> [Scope; 3] {
        let mut strangers = [(); 3].map(|()| self.scope.clone());
        strangers[0].owner = Some("bob".into());
        strangers[1].owner = None;
        strangers[2].agent = self.other_agent().into();
        strangers
    }

    /// Describes a task that is not stored yet.
    pub(super) fn describe(&self, context: &str) -> TaskInfo {
        let created = self.store.now();
        TaskInfo {
            id: new_id(created),
            scope: self.scope.clone(),
            context_id: context.into(),
            tape: "tape".into(),
            fixed_tape: false,
            skill: "skill".into(),
            created,
        }
    }

    /// An append of records in their JSON form, stamped now.
    pub(super) fn append_of(
        &self,
        task: &Task,
        first: Option<u64>,
        records: &[String],
    ) -> Checked<Append> {
        let mut entries = Vec::new();
        for record in records {
            let entry = LogEntry::new(
                self.store.now(),
                Path::default(),
                Record::from_json(record)?,
            );
            entries.push(Arc::new(entry));
        }
        Ok(Append::new(task.clone(), first, entries))
    }

    pub(super) async fn try_append(
        &self,
        task: &Task,
        first: Option<u64>,
        records: &[String],
    ) -> Checked<Result<(), StoreError>> {
        Ok(self
            .store
            .append(self.append_of(task, first, records)?)
            .await)
    }

    pub(super) async fn append(&self, task: &Task, records: &[String]) -> Checked {
        Ok(self.try_append(task, None, records).await??)
    }

    /// Stores a task whose log is a message and then these records.
    pub(super) async fn create(&self, context: &str, records: &[String]) -> Checked<Task> {
        self.create_as(self.describe(context), records).await
    }

    pub(super) async fn create_as(&self, task: TaskInfo, records: &[String]) -> Checked<Task> {
        let task = Arc::new(task);
        let records = [&[message()], records].concat();
        self.try_append(&task, Some(0), &records).await??;
        Ok(task)
    }

    /// `None` if the task is missing.
    pub(super) async fn length(&self, task: &Task) -> Checked<Option<usize>> {
        let log = self.store.read(&task.scope, task.id, 0).await?;
        Ok(log.map(|log| log.entries.len()))
    }

    pub(super) async fn signal(&self, task: &Task) -> Checked<bool> {
        let signal = Signal::new("paid".into(), None, "1".into());
        Ok(self
            .store
            .wakeups()
            .put_signal(&task.scope, task.id, &signal, usize::MAX)
            .await?)
    }

    pub(super) async fn due(&self) -> Checked<Vec<TaskId>> {
        let wakeups = self.store.wakeups();
        let due = wakeups
            .due(self.agent(), self.store.now(), 1000, &[])
            .await?;
        Ok(due.tasks.into_iter().map(|(_, id)| id).collect())
    }

    /// For the first ten tasks of its scope, with nothing left out.
    pub(super) fn list_query(&self) -> ListQuery {
        ListQuery {
            scope: self.scope.clone(),
            context_id: None,
            state: None,
            since: None,
            before: None,
            limit: 10,
            history: usize::MAX,
            with_output: true,
            max_bytes: usize::MAX,
        }
    }
}

pub(super) fn message() -> String {
    message_with_key(None)
}

pub(super) fn message_with_key(resend_key: Option<u128>) -> String {
    let message = json!({ "messageId": "m", "role": "ROLE_USER", "parts": [{ "text": "hi" }] });
    let mut record = json!({ "message": { "message": message } });
    if let Some(key) = resend_key {
        record["message"]["retry_key"] = format!("{key:032x}").into();
    }
    record.to_string()
}

pub(super) fn completed() -> String {
    json!({ "status": { "state": "TASK_STATE_COMPLETED" } }).to_string()
}

pub(super) fn asking() -> String {
    json!({ "status": { "state": "TASK_STATE_INPUT_REQUIRED" } }).to_string()
}

pub(super) fn note(text: &str) -> String {
    json!({ "note": text }).to_string()
}

pub(super) fn resumed() -> String {
    json!({ "resumed": {} }).to_string()
}

pub(super) fn released() -> String {
    json!({ "released":{"reason":"stopped"} }).to_string()
}

pub(super) fn suspended(until: Option<Timestamp>) -> String {
    json!({ "suspended": { "until": until.map(|until| until.0) } }).to_string()
}

pub(super) fn taking_signal(number: u64) -> String {
    json!({ "signal": { "number": number, "name": "paid", "value": 1, "sent": 0 } }).to_string()
}
