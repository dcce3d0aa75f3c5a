//! An append as rows.

use std::sync::Arc;

use super::rows::to_json;
#[cfg(feature = "push")]
use super::webhooks::WebhookRow;
use crate::log::entry::last_status;
use crate::protocol::timestamp::id_text;
use crate::store::{Activity, Append, LogEntry, TaskInfo};

/// All appends go through one writer, so they are encoded beforehand, on the caller's thread.
pub(super) struct AppendRows {
    pub(super) task: Arc<TaskInfo>,
    pub(super) id: String,
    pub(super) first: Option<i64>,
    /// Only of a task's first message.
    pub(super) resend_key: Option<String>,
    /// The task's new state and its time, if the entries set one.
    pub(super) state: Option<&'static str>,
    pub(super) updated: Option<i64>,
    pub(super) has_ended: bool,
    /// Whether a process now runs the task, if the entries change that, and if none does, the end
    /// of its timer.
    pub(super) running: Option<bool>,
    pub(super) wake_at: Option<i64>,
    /// The numbers of the signals that the entries take out of the inbox.
    pub(super) taken_signals: Vec<i64>,
    /// Whether the task's webhooks become due. That is noted without the feature `push` too, so
    /// that a later server which has it still delivers everything.
    pub(super) is_pushed: bool,
    pub(super) entries: Vec<EntryRow>,
    #[cfg(feature = "push")]
    pub(super) webhook: Option<Box<WebhookRow>>,
}

pub(super) struct EntryRow {
    pub(super) at: i64,
    pub(super) kind: &'static str,
    pub(super) body: String,
    pub(super) path: Option<String>,
}

impl EntryRow {
    fn new(entry: &LogEntry) -> Self {
        Self {
            at: entry.at.0,
            kind: entry.record.kind(),
            body: to_json(&entry.record),
            path: (!entry.path.is_root()).then(|| to_json(&entry.path)),
        }
    }
}

impl From<Append> for AppendRows {
    fn from(append: Append) -> Self {
        let entries = &append.entries;
        let status = last_status(entries);
        let resend_key = match (append.first, entries.first()) {
            (Some(0), Some(opening)) => opening.record.resend_key(),
            _ => None,
        };
        let activity = append.activity();
        let wake_at = match activity {
            Some(Activity::Idle { until: Some(until) }) => Some(until.0),
            _ => None,
        };
        let taken_signals = entries
            .iter()
            .filter_map(|entry| entry.record.signal_number());
        Self {
            id: id_text(append.task.id),
            task: append.task,
            first: append.first.map(u64::cast_signed),
            resend_key: resend_key.map(|key| format!("{key:032x}")),
            state: status.map(|(state, _)| state.word()),
            updated: status.map(|(_, at)| at.0),
            has_ended: status.is_some_and(|(state, _)| state.is_finished()),
            running: activity.map(|activity| activity == Activity::Running),
            wake_at,
            taken_signals: taken_signals.map(u64::cast_signed).collect(),
            is_pushed: entries.iter().any(|entry| entry.record.is_pushed()),
            entries: entries.iter().map(|entry| EntryRow::new(entry)).collect(),
            #[cfg(feature = "push")]
            webhook: append
                .webhook
                .map(|webhook| Box::new(WebhookRow::new(&webhook))),
        }
    }
}
