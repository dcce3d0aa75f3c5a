//! A task is a log: a description that never changes, and numbered entries.

use std::sync::Arc;

use uuid::Uuid;

use super::path::{ActionKind, Path};
use super::record::{Received, Record, Release};
use crate::protocol::message::Artifact;
use crate::protocol::part::Part;
use crate::protocol::task::TaskState;
use crate::protocol::timestamp::Timestamp;

/// Whose a row is. Every read is limited to one scope.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Scope {
    /// The agent's id.
    pub agent: Arc<str>,
    /// The caller's id; `None` for anonymous callers.
    pub owner: Option<Arc<str>>,
}

/// What is fixed about a task from its start.
#[derive(Clone, Debug, PartialEq)]
pub struct TaskInfo {
    /// The task's id.
    pub id: Uuid,
    /// Whose it is.
    pub scope: Scope,
    /// Its conversation.
    pub context_id: Arc<str>,
    /// The name of its tape.
    pub tape: String,
    /// Whether that tape is shared by all of the owner's tasks.
    pub fixed_tape: bool,
    /// The id of the skill that handles it.
    pub skill: Arc<str>,
    /// When it started.
    pub created: Timestamp,
}

/// One entry of a task's log. Its number is its place in the log, from 0.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct LogEntry {
    /// When it was written, on the store's clock.
    pub at: Timestamp,
    /// Where in the handler it was written.
    pub path: Path,
    /// What happened.
    pub record: Record,
}

/// Whether a process is running a task.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(clippy::exhaustive_enums, reason = "a store has to handle each case")]
pub enum Activity {
    /// One is. If it dies, the task has to be recovered.
    Running,
    /// None is, and none needs to before a signal or an answer comes.
    Idle {
        /// When to wake the task in any case.
        until: Option<Timestamp>,
    },
}

impl LogEntry {
    /// An entry as a store reads it back.
    pub fn new(at: Timestamp, path: Path, record: Record) -> Self {
        Self { at, path, record }
    }

    /// Whether a newer runtime wrote it, so that this one must not run its task.
    pub(crate) fn is_unknown(&self) -> bool {
        let mut segments = self.path.segments().iter();
        self.record == Record::Unknown {} || segments.any(|it| it.kind == ActionKind::Unknown)
    }

    /// Whether a process runs the task after this entry, if the entry changes that.
    pub fn activity(&self) -> Option<Activity> {
        match &self.record {
            Record::Message(_) | Record::Resumed {} => Some(Activity::Running),
            Record::Suspended { until } => Some(Activity::Idle { until: *until }),
            Record::Released { .. } => Some(Activity::Idle {
                until: Some(self.at),
            }),
            record if record.settles() => Some(Activity::Idle { until: None }),
            _ => None,
        }
    }
}

pub(crate) fn text_artifact(id: &str, text: impl Into<String>) -> Artifact {
    Artifact::new(id.to_owned(), vec![Part::text(text)])
}

/// A task with a run of its entries.
#[derive(Clone, Debug)]
pub struct TaskLog {
    /// The task.
    pub info: Arc<TaskInfo>,
    /// The entries that were asked for, in order.
    pub entries: Vec<Arc<LogEntry>>,
}

/// The state that these entries leave a task in, and since when.
pub(crate) fn last_status(entries: &[Arc<LogEntry>]) -> Option<(TaskState, Timestamp)> {
    entries
        .iter()
        .rev()
        .find_map(|entry| Some((entry.record.state()?, entry.at)))
}

pub(crate) fn state_of(entries: &[Arc<LogEntry>]) -> TaskState {
    last_status(entries)
        .map(|(state, _)| state)
        .unwrap_or_default()
}

/// Whether a process is running the task after these entries.
pub(crate) fn activity_of(entries: &[Arc<LogEntry>]) -> Activity {
    let latest = entries.iter().rev().find_map(|entry| entry.activity());
    latest.unwrap_or(Activity::Idle { until: None })
}

/// Why the task was released, if it has not been taken up since.
pub(crate) fn last_release(entries: &[Arc<LogEntry>]) -> Option<Release> {
    let latest = entries.iter().rfind(|entry| entry.activity().is_some())?;
    match latest.record {
        Record::Released { reason } => Some(reason),
        _ => None,
    }
}

/// Whether the entry with this number is a message that was stored and then not permitted.
pub(crate) fn is_refused(entries: &[Arc<LogEntry>], number: usize) -> bool {
    let mut later = entries.iter().skip(number + 1);
    let next_change = later.find(|entry| entry.record.state().is_some());
    next_change.is_some_and(|entry| entry.record.status().is_some_and(|status| status.refuses))
}

/// The caller's messages that handlers may see, each with its number.
pub(crate) fn permitted_messages(
    entries: &[Arc<LogEntry>],
) -> impl DoubleEndedIterator<Item = (usize, &Received)> {
    entries.iter().enumerate().filter_map(|(number, entry)| {
        let received = entry.record.received()?;
        (!is_refused(entries, number)).then_some((number, received))
    })
}

/// The place of the message that began the latest turn.
pub(crate) fn turn_start(entries: &[Arc<LogEntry>]) -> usize {
    entries
        .iter()
        .rposition(|entry| entry.record.received().is_some())
        .unwrap_or(0)
}
