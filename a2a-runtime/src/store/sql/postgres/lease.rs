//! A replica's own connection, which renews its lease and hears of other replicas' writes.

use std::future::poll_fn;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use tokio::sync::broadcast;
use tokio::time::{sleep, timeout};
use tokio_postgres::{AsyncMessage, Client, Config};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::error::{BoxError, describe};
use crate::protocol::timestamp::{fresh_id, micros};
use crate::store::TaskId;
use crate::sync::lock;

const LEASE: Duration = Duration::from_secs(10);
const RENEW_EVERY: Duration = Duration::from_secs(2);
/// A longer gap between renewals means an outage, or that this process was paused.
const LONGEST_GAP: Duration = Duration::from_secs(5);
const RECONNECT_AFTER: Duration = Duration::from_millis(500);
/// After an outage every lease has lapsed. The others get this long to renew theirs.
const GRACE: Duration = Duration::from_secs(4);

/// Shows the other replicas that this one lives, so that they leave its running tasks alone.
pub(super) struct ReplicaLease {
    pub(super) replica_id: String,
    /// The tasks that other replicas have appended to.
    pub(super) changes: broadcast::Sender<TaskId>,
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
            renewals: Mutex::new(None),
        }
    }

    /// Since when the lease has been held without a break.
    fn held_since(&self) -> Option<Instant> {
        let renewals = (*lock(&self.renewals))?;
        (renewals.latest.elapsed() < LONGEST_GAP).then_some(renewals.first)
    }

    pub(super) fn is_held(&self) -> bool {
        self.held_since().is_some()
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
            INSERT INTO a2a_replicas VALUES ($1, a2a_now() + $2)
            ON CONFLICT (id) DO UPDATE SET expires = excluded.expires";

        // The database counts from some moment after this one, so this errs on the safe side.
        let latest = Instant::now();
        client
            .execute(RENEW, &[&self.replica_id, &micros(LEASE)])
            .await?;
        let first = self.held_since().unwrap_or_else(Instant::now);
        *lock(&self.renewals) = Some(Renewals { first, latest });
        Ok(())
    }

    /// Runs until it is aborted.
    pub(super) async fn keep_renewed(self: Arc<Self>, config: Config, tls: MakeRustlsConnect) {
        loop {
            if let Err(error) = self.renew_and_listen(&config, tls.clone()).await {
                // An outage fails many attempts, and is logged at the first.
                let was_held = lock(&self.renewals).take().is_some();
                if was_held {
                    tracing::warn!(
                        cause = describe(&*error),
                        "lost the connection to PostgreSQL"
                    );
                }
            }
            sleep(RECONNECT_AFTER).await;
        }
    }

    /// Ends when its connection fails.
    async fn renew_and_listen(
        &self,
        config: &Config,
        tls: MakeRustlsConnect,
    ) -> Result<(), BoxError> {
        let (client, mut connection) = timeout(LONGEST_GAP, config.connect(tls)).await??;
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
                timeout(LONGEST_GAP, self.renew(&client)).await??;
                sleep(RENEW_EVERY).await;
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
