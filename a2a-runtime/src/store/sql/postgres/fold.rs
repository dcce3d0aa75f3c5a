//! Folding a closed answer's chunks into [runs](crate::store::sql::runs), in the background.
//!
//! Other replicas read each chunk as soon as it is committed, so it first gets a row of its own.
//! A log reads the same either way, so an answer that is left unfolded only takes more room.

use tokio::sync::mpsc;

use super::connections::Connections;
use crate::store::sql::logs::read_entry;
use crate::store::sql::rows::{Row, SqlValue, values};
use crate::store::sql::runs::{ChunkRun, RUN_BYTES, SmallChunk};
use crate::store::{Append, Record, StoreError, TaskId};

/// A shorter log has too few chunks to be worth a query.
const SHORTEST_LOG: u64 = 8;
const MOST_WAITING: usize = 10_000;
const ROWS_AT_ONCE: usize = 1024;

/// An answer, by the entry that closes it.
pub(super) struct ClosedAnswer {
    task: TaskId,
    close: u64,
}

impl ClosedAnswer {
    /// The answer that this append closes.
    pub(super) fn of(append: &Append) -> Option<Self> {
        let mut numbered = (append.first?..).zip(&append.entries);
        let (close, _) = numbered.find(|(_, it)| matches!(it.record, Record::Close { .. }))?;
        let task = append.task.id;
        (close >= SHORTEST_LOG).then_some(Self { task, close })
    }
}

/// The work ends once its queue is dropped and empty.
pub(super) struct FoldQueue(mpsc::Sender<ClosedAnswer>);

impl FoldQueue {
    pub(super) fn start(connections: Connections) -> Self {
        let (sender, mut queue) = mpsc::channel(MOST_WAITING);
        tokio::spawn(async move {
            while let Some(answer) = queue.recv().await {
                if let Err(error) = fold(&connections, &answer).await {
                    let task = answer.task;
                    tracing::debug!(%task, cause = %error, "an answer stays unfolded");
                }
            }
        });
        Self(sender)
    }

    /// Only the replica that has committed the close may submit it, so no two fold the same rows.
    pub(super) fn submit(&self, answer: ClosedAnswer) {
        let _ = self.0.try_send(answer);
    }
}

async fn fold(connections: &Connections, answer: &ClosedAnswer) -> Result<(), StoreError> {
    const START: &str = "
        SELECT coalesce((SELECT seq FROM a2a_entries WHERE task_id = $1 AND seq < $2
                         AND kind = 'close' ORDER BY seq DESC LIMIT 1), 0)";
    const CHUNKS: &str = "
        SELECT seq, at, body, path FROM a2a_entries
        WHERE task_id = $1 AND seq > $2 AND seq < $3 AND kind = 'chunk' AND pieces IS NULL
        AND octet_length(body) <= $4 ORDER BY seq LIMIT $5";
    // It is one statement, so a reader sees all of the chunks or their run. Like a deletion, it
    // locks the task before any entry, so that the two cannot deadlock.
    const JOIN: &str = "
        WITH task AS (SELECT id FROM a2a_tasks WHERE id = $1 FOR KEY SHARE),
        earlier AS (DELETE FROM a2a_entries
                    WHERE task_id = (SELECT id FROM task) AND seq >= $2 AND seq < $3)
        UPDATE a2a_entries SET body = $4, pieces = $5
        WHERE task_id = (SELECT id FROM task) AND seq = $3";

    let query = async |sql: &'static str, values: Vec<SqlValue>| {
        let rows = connections.query(sql.into(), values).await;
        rows.map_err(|failure| failure.error)
    };
    let ClosedAnswer { task, close } = *answer;
    let mut last_row = query(START, values![task, close]).await?.pop();
    while let Some(after) = last_row {
        let values = values![task, after.count(0)?, close, RUN_BYTES, ROWS_AT_ONCE];
        let mut rows = query(CHUNKS, values).await?;
        for run in runs_in(&rows)? {
            if let (body, Some(pieces)) = run.body_and_pieces() {
                query(JOIN, values![task, run.first, run.end() - 1, body, pieces]).await?;
            }
        }
        let may_have_more = rows.len() == ROWS_AT_ONCE;
        last_row = rows.pop().filter(|_| may_have_more);
    }
    Ok(())
}

fn runs_in(rows: &[Row]) -> Result<Vec<ChunkRun>, StoreError> {
    let mut runs: Vec<ChunkRun> = Vec::new();
    for row in rows {
        let entry = read_entry(row, 1)?;
        let Some(chunk) = SmallChunk::of(row.count(0)?, &entry) else {
            continue;
        };
        match runs.last_mut() {
            Some(run) if chunk.continues(run) => run.extend(chunk.text, chunk.at),
            _ => runs.push(chunk.into_run()),
        }
    }
    Ok(runs)
}
