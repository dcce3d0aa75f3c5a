//! Finding tasks across callers, a page at a time.

use std::cmp::Reverse;
use std::future::IntoFuture;
use std::time::Duration;

use futures_util::future::BoxFuture;

use super::{Admin, check_caller_id, store_failed};
use crate::error::{Error, FailureKind};
use crate::protocol::error::excerpt;
use crate::protocol::task::TaskState;
use crate::store::{TaskFilter, TaskSummary};

const LARGEST_PAGE: usize = 1000;

/// A search for tasks, from [`Admin::tasks`]. Awaiting it returns one page, and reads no log.
///
/// # Errors
///
/// [`FailureKind::Store`], or [`FailureKind::Data`] for an empty owner, a page size that is not
/// allowed, or an `after` that is no task's id.
#[derive(Clone, Debug)]
#[must_use = "nothing is searched until this is awaited"]
pub struct FindTasks {
    admin: Admin,
    filter: TaskFilter,
    idle_for: Option<Duration>,
    after: Option<String>,
    page_size: usize,
}

/// One page of a search.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct FoundTasks {
    /// The tasks, newest first.
    pub tasks: Vec<TaskSummary>,
    /// What to pass to [`FindTasks::after`] for the next page, if there is one.
    pub next: Option<String>,
}

impl FindTasks {
    pub(super) fn new(admin: Admin) -> Self {
        Self {
            admin,
            filter: TaskFilter::default(),
            idle_for: None,
            after: None,
            page_size: 100,
        }
    }

    /// Only tasks in this state.
    pub fn state(mut self, state: TaskState) -> Self {
        self.filter.state = Some(state);
        self
    }

    /// Only the tasks of this signed-in caller.
    pub fn owner(mut self, caller_id: &str) -> Self {
        self.filter.owner = Some(caller_id.into());
        self
    }

    /// Only the tasks of this context.
    pub fn context(mut self, context_id: &str) -> Self {
        self.filter.context_id = Some(context_id.into());
        self
    }

    /// Only the tasks of this skill.
    pub fn skill(mut self, skill_id: &str) -> Self {
        self.filter.skill = Some(skill_id.into());
        self
    }

    /// Only tasks that have had no status or message for this long.
    pub fn idle_for(mut self, time: Duration) -> Self {
        self.idle_for = Some(time);
        self
    }

    /// The most tasks on a page, from 1 to 1,000. The default is 100.
    pub fn page_size(mut self, size: usize) -> Self {
        self.page_size = size;
        self
    }

    /// Goes on where a page ended, as its [`next`](FoundTasks::next) says.
    pub fn after(mut self, next: &str) -> Self {
        self.after = Some(next.into());
        self
    }

    async fn search(self) -> Result<FoundTasks, Error> {
        let mut filter = self.checked_filter()?;
        let mut tasks = Vec::new();
        for engine in self.admin.chosen_engines()? {
            let store = &engine.tasks.store;
            filter.agent = engine.catalog.id.clone();
            filter.updated_before = self.idle_for.map(|time| store.now().minus(time));
            let found = store.queries().search(&filter).await;
            tasks.extend(found.map_err(store_failed)?);
        }
        tasks.sort_unstable_by_key(|task| Reverse(task.info.id));
        let mut next = None;
        if tasks.len() > self.page_size {
            tasks.truncate(self.page_size);
            next = tasks.last().map(TaskSummary::id);
        }
        Ok(FoundTasks { tasks, next })
    }

    fn checked_filter(&self) -> Result<TaskFilter, Error> {
        let size = self.page_size;
        if !(1..=LARGEST_PAGE).contains(&size) {
            let message = format!("the page size is {size}, but must be from 1 to {LARGEST_PAGE}");
            return Err(Error::new(FailureKind::Data, message));
        }
        let mut filter = self.filter.clone();
        // One task more than the page has tells whether another page follows.
        filter.limit = size + 1;
        if let Some(owner) = &filter.owner {
            check_caller_id(owner)?;
        }
        if let Some(after) = &self.after {
            let Ok(id) = after.trim().parse() else {
                let message = format!("`after` is {:?}, which no page gave", excerpt(after));
                return Err(Error::new(FailureKind::Data, message));
            };
            filter.below = Some(id);
        }
        Ok(filter)
    }
}

impl IntoFuture for FindTasks {
    type Output = Result<FoundTasks, Error>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(self.search())
    }
}
