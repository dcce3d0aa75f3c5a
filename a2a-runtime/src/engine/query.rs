//! Get, list, cancel and subscribe.

use std::sync::Arc;

use super::admission::no_memory;
use super::follow::Follower;
use super::read_limit::Read;
use super::{Engine, Outcome, history_length, page_size, task_id};
use crate::handler::caller::Caller;
use crate::log::entry::{TaskLog, last_status, state_of};
use crate::log::fold::{View, fold};
use crate::protocol::error::{ErrorKind, ProtocolError};
use crate::protocol::request::{ListTasks, TaskPage};
use crate::protocol::task::{Task, TaskState};
use crate::protocol::timestamp::Timestamp;
use crate::store::{ListQuery, Position, StoreError};
use crate::task::handle::TaskHandle;

/// A page of large tasks ends early, at about this size.
pub(super) const PAGE_BYTES: usize = 8 << 20;

impl Engine {
    pub(crate) async fn get(
        &self,
        caller: &Caller,
        id: &str,
        history: Option<i32>,
    ) -> Outcome<Task> {
        let view = View {
            history: history_length(history)?,
            artifacts: true,
        };
        let _turn = self.read_limit.enter(caller, id, Read::Task).await;
        let log = self.read_part(caller, id, view.history).await?;
        Ok(fold(&log.info, &log.entries, view))
    }

    async fn read_part(&self, caller: &Caller, id: &str, history: usize) -> Outcome<TaskLog> {
        let queries = self.tasks.store.queries();
        let log = queries
            .read_part(&self.scope(caller), task_id(id)?, history)
            .await;
        log.map_err(|error| self.unavailable(&error))?
            .ok_or_else(|| ProtocolError::no_task(id))
    }

    pub(crate) async fn list(&self, caller: &Caller, request: ListTasks) -> Outcome<TaskPage> {
        let view = View {
            history: history_length(request.history_length)?,
            artifacts: request.include_artifacts,
        };
        let size = page_size(request.page_size)?;
        let before = request.page_token.as_deref().map(read_token).transpose()?;
        let mut page = TaskPage {
            page_size: size as u64,
            ..TaskPage::default()
        };
        match &request.context_id {
            // For an anonymous caller, knowing an id is the only proof that a task is its own.
            None if caller.id().is_none() => return Ok(page),
            Some(id) if self.check_context(caller, "contextId", id).is_err() => return Ok(page),
            _ => {}
        }
        let context_id = request.context_id.as_deref().unwrap_or_default();
        let _turn = self.read_limit.enter(caller, context_id, Read::List).await;
        let query = ListQuery {
            scope: self.scope(caller),
            context_id: request.context_id.map(Into::into),
            state: request
                .status
                .filter(|state| *state != TaskState::Unspecified),
            since: request.status_timestamp_after,
            before,
            limit: size,
            history: view.history,
            with_output: view.artifacts,
            max_bytes: PAGE_BYTES,
        };
        let found = self
            .tasks
            .store
            .queries()
            .list(&query)
            .await
            .map_err(|error| self.unavailable(&error))?;
        if found.has_more
            && let Some(last) = found.logs.last()
        {
            let (_, at) = last_status(&last.entries).unwrap_or_default();
            page.next_page_token = format!("{}.{}", at.0, last.info.id.simple());
        }
        page.tasks = found
            .logs
            .iter()
            .map(|log| fold(&log.info, &log.entries, view))
            .collect();
        page.total_size = found.total;
        Ok(page)
    }

    /// Opening a task can read its whole log, so it counts as one of the caller's reads.
    pub(super) async fn open_in_turn(&self, caller: &Caller, id: &str) -> Outcome<Arc<TaskHandle>> {
        let _turn = self.read_limit.enter(caller, id, Read::Task).await;
        self.open(caller, id).await
    }

    pub(crate) async fn cancel(&self, caller: &Caller, id: &str) -> Outcome<Task> {
        let handle = self.open_in_turn(caller, id).await?;
        match handle.cancel().await {
            Ok(Some(entries)) => Ok(fold(&handle.info, &entries, View::WHOLE)),
            Ok(None) => {
                let message = format!("task {id} has already ended");
                Err(ErrorKind::TaskNotCancelable.with_message(message))
            }
            Err(StoreError::Conflict) => Err(ProtocolError::no_task(id)),
            Err(error) => Err(self.unavailable(&error)),
        }
    }

    pub(crate) async fn subscribe(&self, caller: &Caller, id: &str) -> Outcome<Follower> {
        let place = self.admit_waiting(caller)?;
        let _turn = self.read_limit.enter(caller, id, Read::Task).await;
        let handle = loop {
            let handle = self.open(caller, id).await?;
            // What was pushed before now may already have been shown, by a read of the store.
            match handle.flush().await {
                Ok(()) => break handle,
                Err(StoreError::Conflict) => {}
                Err(error) => return Err(self.unavailable(&error)),
            }
        };
        let entries = handle.committed_entries();
        let state = state_of(&entries);
        if state.is_finished() {
            let message = format!("task {id} is {state}; get it instead of subscribing");
            return Err(ErrorKind::UnsupportedOperation.with_message(message));
        }
        handle.reserve_memory(0).map_err(no_memory)?;
        Ok(Follower::new(handle, &entries, usize::MAX, Some(place)))
    }
}

fn read_token(token: &str) -> Outcome<Position> {
    let position = token
        .split_once('.')
        .and_then(|(at, id)| Some((Timestamp(at.parse().ok()?), id.parse().ok()?)));
    position
        .ok_or_else(|| ProtocolError::field("pageToken", "is not one that this server gave out"))
}
