//! Showing tasks at the cost of what is shown, however much else they store.

use std::cmp::Reverse;

use super::logs::{Purpose, log_columns, part_of_log, readable_logs};
use super::queries::END;
use super::rows::{SqlValue, owner, readable, values};
use super::{Database, SqlStore};
use crate::log::entry::last_status;
use crate::protocol::timestamp::Timestamp;
use crate::store::queries::fitting;
use crate::store::{ListPage, ListQuery, Scope, StoreError, TaskId, TaskLog};

/// Some tasks, and which of their entries are needed.
struct PartialLogs<'a> {
    /// What follows `WHERE`.
    selection: &'a str,
    values: Vec<SqlValue>,
    history: usize,
    with_output: bool,
}

impl PartialLogs<'_> {
    /// The table `t` of the tasks, where `first_needed` is the number of the earliest message or
    /// status to read, and `stored` is how many rows the entries have.
    fn tasks(&mut self) -> String {
        let later_messages = self.history.saturating_sub(1).min(i32::MAX as usize);
        self.values.push(later_messages.into());
        let offset = self.values.len();
        let kinds = if self.history == 0 {
            "'message', 'status'"
        } else {
            "'message'"
        };
        let first_needed = if self.history == usize::MAX {
            // A database refuses a parameter that goes unused.
            format!("0 * ${offset}")
        } else {
            format!(
                "coalesce((SELECT seq FROM a2a_entries WHERE task_id = s.id AND kind IN ({kinds})
                           ORDER BY seq DESC LIMIT 1 OFFSET ${offset}), 0)"
            )
        };
        // Output with an entry missing could pass for all of it. Anything else is not worth a count.
        let stored = if self.with_output {
            "(SELECT count(*) FROM a2a_entries WHERE task_id = s.id)"
        } else {
            "length"
        };
        let selection = self.selection;
        format!(
            "(SELECT *, {first_needed} AS first_needed, {stored} AS stored
              FROM a2a_tasks s WHERE {selection}) t"
        )
    }

    /// The condition for the needed entries `e` of the task `t`.
    fn is_needed(&self) -> String {
        let kinds = if self.history == 0 {
            "'status'"
        } else {
            "'message', 'status'"
        };
        let mut needed = format!("e.seq >= t.first_needed AND e.kind IN ({kinds})");
        if self.with_output {
            needed.push_str(" OR e.kind IN ('chunk', 'close', 'artifact')");
        }
        format!("e.task_id = t.id AND ({needed})")
    }

    /// Selects each task's time, id and needed bytes. `octet_length` does not read its text.
    fn sizes(mut self) -> (String, Vec<SqlValue>) {
        let tasks = self.tasks();
        let is_needed = self.is_needed();
        let sql = format!(
            "SELECT updated, id, (SELECT CAST(coalesce(sum(octet_length(body)), 0) AS BIGINT)
                                  FROM a2a_entries e WHERE {is_needed})
             FROM {tasks}"
        );
        (sql, self.values)
    }

    fn entries(mut self) -> (String, Vec<SqlValue>) {
        let columns = log_columns!();
        let tasks = self.tasks();
        let is_needed = self.is_needed();
        let sql = format!(
            "SELECT {columns}, t.stored FROM {tasks} LEFT JOIN a2a_entries e ON {is_needed}"
        );
        (sql, self.values)
    }
}

impl<D: Database> SqlStore<D> {
    pub(super) async fn select_part(
        &self,
        scope: &Scope,
        task: TaskId,
        history: usize,
    ) -> Result<Option<TaskLog>, StoreError> {
        // The limit keeps the database from working out the added columns anew for each entry.
        let part = PartialLogs {
            selection: "id = $1 AND (agent = $2 AND owner = $3) IS TRUE LIMIT 1",
            values: values![task, &*scope.agent, owner(scope)],
            history,
            with_output: true,
        };
        let (sql, values) = part.entries();
        let open_run = self.database.open_run(task);
        let rows = self.database.read(sql.into(), values).await?;
        part_of_log(&scope.agent, rows, open_run.as_ref())
    }

    pub(super) async fn select_page(&self, query: &ListQuery) -> Result<ListPage, StoreError> {
        let ((logs, has_more), total) =
            tokio::try_join!(self.list_logs(query), self.list_total(query))?;
        Ok(ListPage::new(logs, total, has_more))
    }

    /// The tasks of a page, and whether another follows.
    async fn list_logs(&self, query: &ListQuery) -> Result<(Vec<TaskLog>, bool), StoreError> {
        let (matching, values) = list_condition(query);
        let selection = format!(
            "{matching} AND updated <= $6 AND (updated < $6 OR id < $7)
             ORDER BY updated DESC, id DESC LIMIT $8"
        );
        let (at, id) = query.before.unwrap_or(END);
        let first_tasks = |count: usize| PartialLogs {
            selection: &selection,
            values: [values.clone(), values![at, id, count]].concat(),
            history: query.history,
            with_output: query.with_output,
        };

        // One task more than the page has tells whether another page follows.
        let wanted = query.limit.saturating_add(1);
        let (sql, values) = first_tasks(wanted).sizes();
        let rows = self.database.read(sql.into(), values).await?;
        let mut sizes = readable(rows, |row| Ok((row.int(0)?, row.id(1)?, row.count(2)?)));
        sizes.sort_unstable_by_key(|&task| Reverse(task));
        let bytes = sizes.iter().map(|(_, _, bytes)| *bytes as usize);
        let fit = fitting(bytes, query.max_bytes);
        let is_cut = fit < sizes.len();

        let (sql, values) = first_tasks(if is_cut { fit } else { wanted }).entries();
        let open_runs = self.database.open_runs(&|task| {
            let context_id = query.context_id.as_ref();
            let is_in_context = context_id.is_none_or(|id| *id == task.context_id);
            query.with_output && is_in_context && task.scope == query.scope
        });
        let rows = self.database.read(sql.into(), values).await?;
        let mut logs = readable_logs(&query.scope.agent, rows, &open_runs, Purpose::List);
        logs.sort_by_cached_key(|log| {
            let updated = last_status(&log.entries).map(|(_, at)| at);
            Reverse((updated, log.info.id))
        });
        // A task whose own row is damaged has a size, but no log.
        let has_more = is_cut || logs.len().max(sizes.len()) > query.limit;
        logs.truncate(query.limit);
        Ok((logs, has_more))
    }

    async fn list_total(&self, query: &ListQuery) -> Result<u64, StoreError> {
        // A context with one task need not have a count.
        const COUNTED: &str = "SELECT coalesce(
            (SELECT tasks FROM a2a_counts WHERE agent = $1 AND owner = $2 AND context_id = $3),
            (SELECT count(*) FROM a2a_tasks WHERE agent = $1 AND owner = $2 AND context_id = $3))";
        let (matching, mut values) = list_condition(query);
        let sql = if query.state.is_some() || query.since.is_some() {
            format!("SELECT count(*) FROM a2a_tasks WHERE {matching}")
        } else {
            values.truncate(3);
            COUNTED.to_owned()
        };
        let total = self.select(sql, values, |row| row.count(0)).await?;
        Ok(total.first().copied().unwrap_or(0))
    }
}

/// The condition for a list's tasks on all pages, with its five parameters. A database refuses a
/// parameter that goes unused, so one that does not apply is compared with its own empty value.
fn list_condition(query: &ListQuery) -> (String, Vec<SqlValue>) {
    let context_id = query.context_id.as_deref().unwrap_or_default();
    let in_context = if context_id.is_empty() {
        "owner <> '' AND $3 = ''"
    } else {
        "context_id = $3"
    };
    let in_state = if query.state.is_some() {
        "state = $5"
    } else {
        "$5 = ''"
    };
    let condition =
        format!("agent = $1 AND owner = $2 AND {in_context} AND updated >= $4 AND {in_state}");
    let since = query.since.unwrap_or(Timestamp(i64::MIN));
    let state = query.state.map_or("", |state| state.word());
    let scope = &query.scope;
    let values = values![&*scope.agent, owner(scope), context_id, since, state];
    (condition, values)
}
