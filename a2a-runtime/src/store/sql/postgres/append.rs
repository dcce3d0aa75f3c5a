//! Committing appends in groups, each as one call of the function `a2a_append`.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::{mpsc, oneshot};
use tokio_postgres::types::Type;

use super::connections::Connections;
use super::lease::ReplicaLease;
use super::statements::{Failure, Parameter, Session, escape};
use crate::store::StoreError;
use crate::store::sql::append::AppendRows;
use crate::store::sql::rows::owner;

const LARGEST_GROUP: usize = 512;
/// Keeps a group's one message far below the protocol's limit of 1 GB.
const GROUP_BYTES: usize = 32 << 20;
/// Every send waits for the group before it, so one silent connection stops them all for this long.
const GROUP_TIMEOUT: Duration = Duration::from_secs(10);

type Outcome = Result<(), StoreError>;
type Job = (AppendRows, oneshot::Sender<Outcome>);

/// The writer ends once its queue is dropped and empty.
pub(super) struct AppendQueue(mpsc::UnboundedSender<Job>);

impl AppendQueue {
    pub(super) fn start(connections: Connections, lease: Arc<ReplicaLease>) -> Self {
        let (sender, queue) = mpsc::unbounded_channel();
        tokio::spawn(Writer { connections, lease }.serve(queue));
        Self(sender)
    }

    /// Queues the append at once, so that it is made even if no one waits for it.
    pub(super) fn submit(&self, rows: AppendRows) -> impl Future<Output = Outcome> + use<> {
        let (reply, outcome) = oneshot::channel();
        let _ = self.0.send((rows, reply));
        async { outcome.await.unwrap_or(Err(StoreError::Closed)) }
    }
}

struct Writer {
    connections: Connections,
    lease: Arc<ReplicaLease>,
}

impl Writer {
    async fn serve(self, mut queue: mpsc::UnboundedReceiver<Job>) {
        while let Some(first) = queue.recv().await {
            let_others_join(&queue).await;
            let mut bytes = size(&first);
            let mut group = vec![first];
            while group.len() < LARGEST_GROUP
                && bytes < GROUP_BYTES
                && let Ok(next) = queue.try_recv()
            {
                bytes += size(&next);
                group.push(next);
            }
            self.write_group(group).await;
        }
    }

    /// If the group is rolled back, it tries each half, so that an append which cannot be stored
    /// fails alone.
    async fn write_group(&self, mut group: Vec<Job>) {
        let outcomes = match self.commit(&group).await {
            Ok(outcomes) => outcomes,
            Err(failure) if failure.may_split && group.len() > 1 => {
                let second_half = group.split_off(group.len() / 2);
                Box::pin(self.write_group(group)).await;
                Box::pin(self.write_group(second_half)).await;
                return;
            }
            Err(failure) => vec![Err(failure.error); group.len()],
        };
        for ((_, reply), outcome) in group.into_iter().zip(outcomes) {
            let _ = reply.send(outcome);
        }
    }

    async fn commit(&self, group: &[Job]) -> Result<Vec<Outcome>, Failure> {
        const APPEND: &str = "SELECT * FROM a2a_append(
            $1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15,
            $16, $17, $18, $19, $20, $21, $22, $23, $24, $25, $26, $27, $28, $29, $30, $31)";

        let mut columns = Columns::default();
        for (number, (rows, _)) in (1..).zip(group) {
            columns.push(number, rows);
        }
        let parameters = columns.parameters(&self.lease.replica_id);
        let append = async |session: Session<'_>| {
            // Without a lease, the others would take a task that starts now for an abandoned one.
            if !self.lease.is_held() {
                self.lease.renew(session.client()).await?;
            }
            let mut outcomes = vec![Ok(()); group.len()];
            for refused in session.query(APPEND, &parameters).await? {
                let number: i64 = refused.try_get("refused")?;
                let original: Option<&str> = refused.try_get("original")?;
                let error = match original.and_then(|id| id.parse().ok()) {
                    Some(id) => StoreError::Duplicate(id),
                    None => StoreError::Conflict,
                };
                if let Some(outcome) = outcomes.get_mut((number - 1) as usize) {
                    *outcome = Err(error);
                }
            }
            Ok(outcomes)
        };
        let started = Instant::now();
        let outcomes = self.connections.run(GROUP_TIMEOUT, append).await?;
        // The answer may have waited for a paused process, whose handlers would now go on with
        // steps that another replica has long done.
        if self.lease.may_have_lapsed_since(started) {
            return Err(Failure::new("the lease lapsed during a commit"));
        }
        Ok(outcomes)
    }
}

/// The tasks that the last group has answered are ready to run, and many will append again at once.
/// One that just misses a group waits for all of it. Yielding until no more come, in place of once,
/// gains about a tenth in the benchmark of steps.
async fn let_others_join(queue: &mpsc::UnboundedReceiver<Job>) {
    const MOST_YIELDS: usize = 8;

    for _ in 0..MOST_YIELDS {
        let waiting = queue.len();
        tokio::task::yield_now().await;
        if queue.len() == waiting {
            return;
        }
    }
}

fn size((rows, _): &Job) -> usize {
    rows.entries.iter().map(|entry| entry.body.len()).sum()
}

/// A group as the arrays that `a2a_append` takes, under the names that it gives them.
#[derive(Default)]
struct Columns<'a> {
    ids: Vec<&'a str>,
    agents: Vec<Cow<'a, str>>,
    owners: Vec<Cow<'a, str>>,
    contexts: Vec<Cow<'a, str>>,
    tapes: Vec<Cow<'a, str>>,
    fixed_tapes: Vec<i64>,
    skills: Vec<Cow<'a, str>>,
    created_ats: Vec<i64>,
    resend_keys: Vec<Option<&'a str>>,
    states: Vec<Option<&'a str>>,
    updated_ats: Vec<Option<i64>>,
    counts: Vec<i64>,
    firsts: Vec<Option<i64>>,
    pushes: Vec<bool>,
    ends: Vec<bool>,
    runnings: Vec<Option<i64>>,
    wake_ats: Vec<Option<i64>>,
    entry_appends: Vec<i64>,
    entry_offsets: Vec<i64>,
    entry_ats: Vec<i64>,
    entry_kinds: Vec<&'a str>,
    entry_bodies: Vec<Cow<'a, str>>,
    entry_paths: Vec<Option<Cow<'a, str>>>,
    signal_appends: Vec<i64>,
    signal_numbers: Vec<i64>,
    webhook_appends: Vec<i64>,
    webhook_ids: Vec<Cow<'a, str>>,
    webhook_configs: Vec<Cow<'a, str>>,
    webhook_secrets: Vec<Cow<'a, str>>,
    webhook_legacies: Vec<i64>,
}

impl<'a> Columns<'a> {
    /// Appends are numbered from 1, as PostgreSQL's arrays are.
    fn push(&mut self, number: i64, rows: &'a AppendRows) {
        let task = &rows.task;
        self.ids.push(&rows.id);
        self.agents.push(escape(&task.scope.agent));
        self.owners.push(escape(owner(&task.scope)));
        self.contexts.push(escape(&task.context_id));
        self.tapes.push(escape(&task.tape));
        self.fixed_tapes.push(task.fixed_tape.into());
        self.skills.push(escape(&task.skill));
        self.created_ats.push(task.created.0);
        self.resend_keys.push(rows.resend_key.as_deref());
        self.states.push(rows.state);
        self.updated_ats.push(rows.updated);
        self.counts.push(rows.entries.len() as i64);
        self.firsts.push(rows.first);
        self.pushes.push(rows.is_pushed);
        self.ends.push(rows.has_ended);
        self.runnings.push(rows.running.map(i64::from));
        self.wake_ats.push(rows.wake_at);
        for (offset, entry) in (0..).zip(&rows.entries) {
            self.entry_appends.push(number);
            self.entry_offsets.push(offset);
            self.entry_ats.push(entry.at);
            self.entry_kinds.push(entry.kind);
            self.entry_bodies.push(escape(&entry.body));
            self.entry_paths.push(entry.path.as_deref().map(escape));
        }
        for signal in &rows.taken_signals {
            self.signal_appends.push(number);
            self.signal_numbers.push(*signal);
        }
        #[cfg(feature = "push")]
        if let Some(webhook) = &rows.webhook {
            self.webhook_appends.push(number);
            self.webhook_ids.push(escape(&webhook.id));
            self.webhook_configs.push(escape(&webhook.config));
            self.webhook_secrets.push(escape(&webhook.secret));
            self.webhook_legacies.push(webhook.legacy.into());
        }
    }

    fn parameters(&'a self, replica_id: &'a String) -> Vec<Parameter<'a>> {
        vec![
            (replica_id, Type::TEXT),
            (&self.ids, Type::TEXT_ARRAY),
            (&self.agents, Type::TEXT_ARRAY),
            (&self.owners, Type::TEXT_ARRAY),
            (&self.contexts, Type::TEXT_ARRAY),
            (&self.tapes, Type::TEXT_ARRAY),
            (&self.fixed_tapes, Type::INT8_ARRAY),
            (&self.skills, Type::TEXT_ARRAY),
            (&self.created_ats, Type::INT8_ARRAY),
            (&self.resend_keys, Type::TEXT_ARRAY),
            (&self.states, Type::TEXT_ARRAY),
            (&self.updated_ats, Type::INT8_ARRAY),
            (&self.counts, Type::INT8_ARRAY),
            (&self.firsts, Type::INT8_ARRAY),
            (&self.pushes, Type::BOOL_ARRAY),
            (&self.ends, Type::BOOL_ARRAY),
            (&self.runnings, Type::INT8_ARRAY),
            (&self.wake_ats, Type::INT8_ARRAY),
            (&self.entry_appends, Type::INT8_ARRAY),
            (&self.entry_offsets, Type::INT8_ARRAY),
            (&self.entry_ats, Type::INT8_ARRAY),
            (&self.entry_kinds, Type::TEXT_ARRAY),
            (&self.entry_bodies, Type::TEXT_ARRAY),
            (&self.entry_paths, Type::TEXT_ARRAY),
            (&self.signal_appends, Type::INT8_ARRAY),
            (&self.signal_numbers, Type::INT8_ARRAY),
            (&self.webhook_appends, Type::INT8_ARRAY),
            (&self.webhook_ids, Type::TEXT_ARRAY),
            (&self.webhook_configs, Type::TEXT_ARRAY),
            (&self.webhook_secrets, Type::TEXT_ARRAY),
            (&self.webhook_legacies, Type::INT8_ARRAY),
        ]
    }
}
