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
const RENEWAL: Duration = Duration::from_secs(2);
/// A longer gap between renewals means an outage, or that this process was paused.
const GAP: Duration = Duration::from_secs(5);
const RECONNECT: Duration = Duration::from_millis(500);
/// After an outage every lease has lapsed. The others get this long to renew theirs.
const GRACE: Duration = Duration::from_secs(4);

pub(super) struct Link {
    pub(super) replica: String,
    pub(super) changes: broadcast::Sender<TaskId>,
    /// The first and the latest of an unbroken run of renewals.
    renewals: Mutex<Option<(Instant, Instant)>>,
}

impl Link {
    pub(super) fn new() -> Self {
        Self {
            replica: fresh_id(),
            changes: broadcast::Sender::new(4096),
            renewals: Mutex::new(None),
        }
    }

    fn unbroken(&self) -> Option<(Instant, Instant)> {
        lock(&self.renewals).filter(|(_, latest)| latest.elapsed() < GAP)
    }

    pub(super) fn holds_lease(&self) -> bool {
        self.unbroken().is_some()
    }

    /// Whether a lapsed lease can be taken to mean that its replica is dead.
    pub(super) fn may_judge_others(&self) -> bool {
        self.unbroken()
            .is_some_and(|(first, _)| first.elapsed() >= GRACE)
    }

    pub(super) async fn renew(&self, client: &Client) -> Result<(), tokio_postgres::Error> {
        const RENEW: &str = "
            WITH tidied AS (DELETE FROM a2a_replicas WHERE id <> $1 AND expires < a2a_now() - 3600000000)
            INSERT INTO a2a_replicas VALUES ($1, a2a_now() + $2) ON CONFLICT (id) DO UPDATE SET expires = excluded.expires";
        let asked = Instant::now();
        client
            .execute(RENEW, &[&self.replica, &micros(LEASE)])
            .await?;
        let first = self
            .unbroken()
            .map_or_else(Instant::now, |(first, _)| first);
        *lock(&self.renewals) = Some((first, asked));
        Ok(())
    }

    pub(super) async fn keep(self: Arc<Self>, config: Config, tls: MakeRustlsConnect) {
        loop {
            if let Err(error) = self.session(&config, tls.clone()).await
                && lock(&self.renewals).take().is_some()
            {
                tracing::warn!(
                    cause = describe(&*error),
                    "lost the connection to PostgreSQL"
                );
            }
            sleep(RECONNECT).await;
        }
    }

    async fn session(&self, config: &Config, tls: MakeRustlsConnect) -> Result<(), BoxError> {
        let (client, mut connection) = timeout(GAP, config.connect(tls)).await??;
        let listen = async {
            while let Some(message) = poll_fn(|context| connection.poll_message(context)).await {
                let AsyncMessage::Notification(note) = message? else {
                    continue;
                };
                let mut words = note.payload().split(' ');
                if words.next() != Some(&self.replica) {
                    words
                        .filter_map(|id| id.parse().ok())
                        .for_each(|id| drop(self.changes.send(id)));
                }
            }
            Err("the server closed it".into())
        };
        let renew = async {
            timeout(GAP, client.batch_execute("LISTEN a2a")).await??;
            loop {
                timeout(GAP, self.renew(&client)).await??;
                sleep(RENEWAL).await;
            }
        };
        tokio::select! {
            ended = listen => ended,
            ended = renew => ended,
        }
    }
}
