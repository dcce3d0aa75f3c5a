//! A replica's own connection, which renews its lease, sets its clock, hears of other
//! replicas' writes, and notices when the database goes silent.

use std::collections::BTreeSet;
use std::future::poll_fn;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};
use std::{io, thread};

use tokio::sync::{broadcast, watch};
use tokio::time::timeout;
use tokio_postgres::types::Type;
use tokio_postgres::{AsyncMessage, Client};

use super::connections::{Connections, within};
use super::statements::{Parameter, is_read_only};
use super::url::Target;
use crate::error::{BoxError, describe};
use crate::protocol::timestamp::{Timestamp, fresh_id, micros};
use crate::store::{Clock, TaskId};
use crate::sync::lock;

const LEASE: Duration = Duration::from_secs(10);
const RENEW_EVERY: Duration = Duration::from_secs(2);
/// A longer gap between renewals means an outage, or that this process was paused.
const LONGEST_GAP: Duration = Duration::from_secs(5);
/// A database that takes longer to answer an empty statement is taken to be out of reach.
const LONGEST_SILENCE: Duration = Duration::from_secs(3);
const PING_EVERY: Duration = Duration::from_millis(500);
const RECONNECT_AFTER: Duration = Duration::from_millis(500);
/// After an outage every lease has lapsed. The others get this long to renew theirs.
const GRACE: Duration = Duration::from_secs(4);

/// Shows the other replicas that this one lives, so that they leave its running tasks alone.
pub(super) struct ReplicaLease {
    pub(super) replica_id: String,
    /// The tasks that other replicas have appended to.
    pub(super) changes: broadcast::Sender<TaskId>,
    pub(super) clock: Arc<Clock>,
    agents: Mutex<BTreeSet<String>>,
    renewals: Mutex<Option<Renewals>>,
}

/// A run of renewals with no long gap.
#[derive(Clone, Copy)]
struct Renewals {
    first: Instant,
    latest: Instant,
}

impl ReplicaLease {
    pub(super) fn new() -> Self {
        Self {
            replica_id: fresh_id(),
            changes: broadcast::Sender::new(4096),
            clock: Arc::new(Clock::remote()),
            agents: Mutex::default(),
            renewals: Mutex::new(None),
        }
    }

    /// The agents that this replica serves, in case its row has to be made anew.
    pub(super) fn agents(&self) -> MutexGuard<'_, BTreeSet<String>> {
        lock(&self.agents)
    }

    /// Since when the lease has been held without a break.
    fn held_since(&self) -> Option<Instant> {
        let renewals = (*lock(&self.renewals))?;
        (renewals.latest.elapsed() < LONGEST_GAP).then_some(renewals.first)
    }

    pub(super) fn is_held(&self) -> bool {
        self.held_since().is_some()
    }

    /// Whether the others may have taken over our tasks since a moment at which the lease was held.
    pub(super) fn may_have_lapsed_since(&self, moment: Instant) -> bool {
        let had_a_break = self.held_since().is_none_or(|since| since > moment);
        had_a_break && moment.elapsed() >= LEASE - LONGEST_GAP
    }

    /// Whether a lapsed lease can be taken to mean that its replica is dead.
    pub(super) fn may_judge_others(&self) -> bool {
        self.held_since()
            .is_some_and(|since| since.elapsed() >= GRACE)
    }

    pub(super) async fn renew(&self, client: &Client) -> Result<(), tokio_postgres::Error> {
        // It also forgets the replicas that have been dead for an hour.
        const RENEW: &str = "
            WITH forgotten AS (
                DELETE FROM a2a_replicas WHERE id <> $1 AND expires < a2a_now() - 3600000000)
            INSERT INTO a2a_replicas (id, expires, agents, clock) VALUES ($1, a2a_now() + $2, $3, $4)
            ON CONFLICT (id) DO UPDATE SET expires = excluded.expires, clock = excluded.clock";

        // The database counts from some moment after this one, so this errs on the safe side.
        let latest = Instant::now();
        self.set_clock(client).await?;
        let agents: Vec<_> = self.agents().iter().cloned().collect();
        let now = self.clock.now().0;
        let parameters: [Parameter<'_>; 4] = [
            (&self.replica_id, Type::TEXT),
            (&micros(LEASE), Type::INT8),
            (&agents, Type::TEXT_ARRAY),
            (&now, Type::INT8),
        ];
        client.query_typed(RENEW, &parameters).await?;
        let first = self.held_since().unwrap_or_else(Instant::now);
        *lock(&self.renewals) = Some(Renewals { first, latest });
        Ok(())
    }

    /// The answer is a time that has already come, so no timer ends early by it.
    async fn set_clock(&self, client: &Client) -> Result<(), tokio_postgres::Error> {
        // If the database's own clock has stepped back, the replicas and the tasks still know.
        const NOW: &str = "SELECT greatest(
            (extract(epoch FROM clock_timestamp()) * 1e6)::BIGINT,
            (SELECT max(clock) FROM a2a_replicas),
            (SELECT updated FROM a2a_tasks ORDER BY id DESC LIMIT 1))";
        let row = client.query_typed_one(NOW, &[]).await?;
        self.clock.observe(Timestamp(row.try_get(0)?));
        Ok(())
    }

    async fn keep_renewed(&self, target: Target, pool: Connections, mut stop: StopSignal) {
        loop {
            if let Err(error) = self.renew_and_listen(&target, &pool, &mut stop).await {
                if error.downcast_ref().is_some_and(is_read_only) {
                    pool.replace_all();
                }
                // An outage fails many attempts, and is logged at the first.
                let was_held = lock(&self.renewals).take().is_some();
                if was_held {
                    tracing::warn!(
                        cause = describe(&*error),
                        "lost the connection to PostgreSQL"
                    );
                }
            }
            if stop.comes_within(RECONNECT_AFTER).await {
                return;
            }
        }
    }

    /// Ends when its connection fails, or between two renewals when it is told to stop.
    async fn renew_and_listen(
        &self,
        target: &Target,
        pool: &Connections,
        stop: &mut StopSignal,
    ) -> Result<(), BoxError> {
        let connect = target.config.connect(target.tls.clone());
        let Ok(connected) = timeout(target.connect_limit(), connect).await else {
            // Connections that are open may still work, but a caller that needs a new one would
            // only wait as long as we have.
            if pool.is_empty() {
                pool.begin_silence();
            }
            return Err("it does not answer a new connection".into());
        };
        // Even a refusal is an answer, for which no caller has to wait.
        pool.end_silence();
        let (client, mut connection) = connected?;
        let listen = async {
            while let Some(message) = poll_fn(|context| connection.poll_message(context)).await {
                if let AsyncMessage::Notification(notification) = message? {
                    self.pass_on(notification.payload());
                }
            }
            Err("the server closed it".into())
        };
        let renew = async {
            timeout(LONGEST_GAP, client.batch_execute("LISTEN a2a")).await??;
            loop {
                let Ok(renewed) = timeout(LONGEST_GAP, self.renew(&client)).await else {
                    // It is silent or slow, so statements that still get answers may go on.
                    pool.replace_all();
                    return Err("it does not renew the lease in time".into());
                };
                renewed?;
                let next_renewal = Instant::now() + RENEW_EVERY;
                while Instant::now() < next_renewal {
                    if stop.comes_within(PING_EVERY).await {
                        return Ok(());
                    }
                    // A renewal may wait for a lock or a disk, and this for neither.
                    let ping = client.batch_execute("");
                    let Some(answer) = within(LONGEST_SILENCE, ping).await else {
                        pool.begin_silence();
                        return Err("it does not answer".into());
                    };
                    answer?;
                }
            }
        };
        tokio::select! {
            ended = listen => ended,
            ended = renew => ended,
        }
    }

    /// A notification names the replica that wrote, and then the tasks.
    fn pass_on(&self, notification: &str) {
        let mut words = notification.split(' ');
        if words.next() == Some(&self.replica_id) {
            return;
        }
        for id in words.filter_map(|word| word.parse().ok()) {
            let _ = self.changes.send(id);
        }
    }
}

/// Handlers can block the program's executor for longer than a lease, so the lease has a thread and
/// an executor of its own. The thread ends when this is dropped.
pub(super) struct LeaseThread {
    stop: watch::Sender<bool>,
}

impl LeaseThread {
    pub(super) fn start(
        lease: Arc<ReplicaLease>,
        target: Target,
        pool: Connections,
    ) -> io::Result<Self> {
        let (stop, signal) = watch::channel(false);
        let (started, outcome) = std::sync::mpsc::channel();
        thread::Builder::new()
            .name("a2a-lease".into())
            .spawn(move || {
                // An executor must not be dropped within another, so it is made on its own thread.
                match tokio::runtime::Builder::new_current_thread()
                    .enable_all()
                    .build()
                {
                    Ok(runtime) => {
                        let _ = started.send(Ok(()));
                        runtime.block_on(lease.keep_renewed(target, pool, StopSignal(signal)));
                    }
                    Err(error) => drop(started.send(Err(error))),
                }
            })?;
        outcome.recv().map_err(io::Error::other)??;
        Ok(Self { stop })
    }

    /// Returns once no renewal is under way, which could else bring back a released lease.
    pub(super) async fn stop(&self) {
        self.stop.send_replace(true);
        let _ = timeout(LONGEST_GAP, self.stop.closed()).await;
    }
}

struct StopSignal(watch::Receiver<bool>);

impl StopSignal {
    async fn comes_within(&mut self, span: Duration) -> bool {
        timeout(span, self.0.wait_for(|stop| *stop)).await.is_ok()
    }
}
