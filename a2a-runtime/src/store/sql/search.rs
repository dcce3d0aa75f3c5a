//! Searching the tasks of all callers, highest id first.

use super::logs::summary;
use super::rows::{Row, SqlValue, readable, values};
use super::{Database, SqlStore};
use crate::store::{StoreError, TaskFilter, TaskId, TaskSummary};

/// About how many tasks can be passed over in the order of ids, for the cost of sorting one that
/// another index finds.
const PASSED_FOR_EACH_SORTED: usize = 4;

/// The first look goes through this many tasks for each that is wanted, and each further look
/// through this many times more. SQLite 3.46 reads them all, even once the page is full.
const WIDENING: usize = 16;

impl<D: Database> SqlStore<D> {
    pub(super) async fn select_summaries(
        &self,
        filter: &TaskFilter,
    ) -> Result<Vec<TaskSummary>, StoreError> {
        // Too few tasks mean that there are no more, so each damaged row is made up for.
        let mut limit = filter.limit;
        loop {
            let rows = self.matching_rows(filter, limit).await?;
            let is_all = rows.len() < limit;
            let mut found = readable(rows, |row| summary(&filter.agent, &row));
            if is_all || found.len() >= filter.limit {
                found.truncate(filter.limit);
                return Ok(found);
            }
            limit = limit.saturating_mul(2);
        }
    }

    async fn matching_rows(
        &self,
        filter: &TaskFilter,
        limit: usize,
    ) -> Result<Vec<Row>, StoreError> {
        let below = filter.below.unwrap_or(TaskId::max());
        let mut values = values![&*filter.agent, below, limit];
        let mut conditions = String::new();
        let tests = [
            ("owner <> '' AND owner =", filter.owner.as_deref().into()),
            ("context_id =", filter.context_id.as_deref().into()),
            ("skill =", filter.skill.as_deref().into()),
            ("state =", filter.state.map(|state| state.word()).into()),
            ("updated <", filter.updated_before.into()),
        ];
        for (test, value) in tests {
            if !matches!(value, SqlValue::Null) {
                values.push(value);
                conditions.push_str(&format!(" AND {test} ${}", values.len()));
            }
        }
        let read = |tasks: &str, id: &str, values: Vec<SqlValue>| {
            let sql = format!(
                "SELECT id, owner, context_id, tape, fixed_tape, skill, created, state, updated
                 FROM {tasks} WHERE agent = $1 AND {id} < $2{conditions}
                 ORDER BY {id} DESC LIMIT $3"
            );
            self.database.read(sql.into(), values)
        };
        let Some(indexed) = self.count_indexed(filter).await? else {
            return read("a2a_tasks", "id", values).await;
        };
        // The index of an owner or a context is not in the order of ids, so each page would sort
        // all of its tasks. First look through the next ids, for as long as that sort would take.
        let most = indexed.saturating_mul(PASSED_FOR_EACH_SORTED);
        let mut count = limit;
        while indexed > limit && count < most {
            count = count.saturating_mul(WIDENING).min(most);
            let with_count = [values.clone(), values![count]].concat();
            let nearby = format!(
                "(SELECT * FROM a2a_tasks WHERE id < $2 ORDER BY id DESC LIMIT ${}) t",
                with_count.len()
            );
            let rows = read(&nearby, "id", with_count).await?;
            if rows.len() == limit {
                return Ok(rows);
            }
        }
        // `|| ''` keeps the database off the index of all ids.
        read("a2a_tasks", "id || ''", values).await
    }

    /// About how many tasks the filter's context or owner has, if it names one.
    async fn count_indexed(&self, filter: &TaskFilter) -> Result<Option<usize>, StoreError> {
        const OF_CONTEXT: &str =
            "SELECT tasks FROM a2a_counts WHERE agent = $1 AND context_id = $2";
        const OF_OWNER: &str =
            "SELECT tasks FROM a2a_counts WHERE agent = $1 AND context_id = '' AND owner = $2";

        let (sql, name) = match (&filter.context_id, &filter.owner) {
            (Some(context_id), _) => (OF_CONTEXT, context_id),
            (None, Some(owner)) => (OF_OWNER, owner),
            (None, None) => return Ok(None),
        };
        let counts = self.select(sql, values![&*filter.agent, &**name], |row| row.count(0));
        Ok(Some(counts.await?.iter().sum::<u64>() as usize))
    }
}
