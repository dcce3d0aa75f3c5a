//! PostgreSQL, which any number of replicas may share.

mod append;
mod lease;
mod migrate;
mod replicas;
mod statements;
mod tls;

use std::sync::Arc;
use std::time::Duration;

use deadpool_postgres::{Manager, Object, Pool};
use futures_util::future::BoxFuture;
use tokio::time::timeout;
use tokio_postgres::Config;
use tokio_postgres::config::Host;
use tokio_postgres_rustls::MakeRustlsConnect;

use self::append::AppendQueue;
use self::lease::{LeaseThread, ReplicaLease};
use self::statements::{CONNECT_TIMEOUT, query, with_connection};
use super::append::AppendRows;
use super::rows::{Row, SqlValue, values};
use super::{Database, Sql, SqlStore};
use crate::error::{BoxError, Error, FailureKind};
use crate::protocol::timestamp::Timestamp;
use crate::store::{Pending, SharedStore, Store};

const CONNECTIONS: usize = 8;
/// Plans are cached while the tables are small, so they must not depend on the tables' size.
const SESSION_OPTIONS: &str = "-c enable_seqscan=off -c enable_bitmapscan=off \
                               -c enable_mergejoin=off -c enable_sort=off -c jit=off";

struct Postgres {
    description: String,
    pool: Pool,
    appends: AppendQueue,
    lease: Arc<ReplicaLease>,
    lease_thread: LeaseThread,
}

/// `address` is what follows `postgres://`.
pub(in crate::store) async fn open(address: &str) -> Result<Arc<dyn Store>, Error> {
    let (mut config, tls) = tls::configure(address).map_err(|error| {
        let message = "the postgres:// URL of the store (`store`, A2A_STORE) is not valid";
        Error::caused(FailureKind::Setting, message, error)
    })?;
    let own_options = config.get_options().unwrap_or_default();
    config.options(format!("{SESSION_OPTIONS} {own_options}"));
    if config.get_connect_timeout().is_none() {
        config.connect_timeout(CONNECT_TIMEOUT);
    }

    let place = describe_place(&config);
    let database = Postgres::connect(config, tls, &place).await;
    let database = database.map_err(|error| match error.downcast::<Error>() {
        Ok(explained) => *explained,
        Err(cause) => {
            let message = format!("cannot open the store {place}");
            Error::caused(FailureKind::Store, message, cause)
        }
    })?;
    let clock = database.lease.clock.clone();
    Ok(Arc::new(SqlStore { database, clock }))
}

impl Postgres {
    async fn connect(
        config: Config,
        tls: MakeRustlsConnect,
        place: &str,
    ) -> Result<Self, BoxError> {
        const START_TIMEOUT: Duration = Duration::from_secs(30);

        let manager = Manager::new(config.clone(), tls.clone());
        let pool = Pool::builder(manager).max_size(CONNECTIONS).build()?;
        let mut client = timeout(START_TIMEOUT, pool.get()).await??;
        let found_format = migrate::migrate(&mut client, place).await?;
        let remark = if found_format == 0 { " (new)" } else { "" };
        let lease = Arc::new(ReplicaLease::new());
        timeout(START_TIMEOUT, lease.renew(&client)).await??;
        Ok(Self {
            description: format!("PostgreSQL, {place}{remark}"),
            appends: AppendQueue::start(pool.clone(), lease.clone()),
            lease_thread: LeaseThread::start(lease.clone(), config, tls)?,
            pool,
            lease,
        })
    }
}

/// Names the database without its password.
fn describe_place(config: &Config) -> String {
    let host = match config.get_hosts().first() {
        Some(Host::Tcp(name)) => name,
        _ => "localhost",
    };
    let port = config.get_ports().first().unwrap_or(&5432);
    let name = config.get_dbname().or(config.get_user());
    format!("{host}:{port}/{}", name.unwrap_or_default())
}

impl Database for Postgres {
    const FOR_UPDATE: &str = "FOR UPDATE";
    #[cfg(feature = "push")]
    const SKIP_LOCKED: &str = "FOR UPDATE SKIP LOCKED";

    fn describe(&self) -> String {
        self.description.clone()
    }

    fn read(&self, sql: Sql, values: Vec<SqlValue>) -> Pending<'_, Vec<Row>> {
        Box::pin(async move {
            let run = async |client: &Object| query(client, &sql, &values).await;
            let rows = with_connection(&self.pool, run).await;
            rows.map_err(|failure| failure.error)
        })
    }

    fn write(&self, sql: Sql, values: Vec<SqlValue>) -> Pending<'_, Vec<Row>> {
        self.read(sql, values)
    }

    fn append(&self, rows: AppendRows) -> Pending<'_, ()> {
        Box::pin(self.appends.submit(rows))
    }

    fn due<'a>(&'a self, agent: &'a str, now: Timestamp, limit: usize) -> Pending<'a, Vec<Row>> {
        Box::pin(self.claim_due(agent, now, limit))
    }

    fn is_abandoned(&self, own: bool) -> String {
        let me = &self.lease.replica_id;
        let may_judge = self.lease.may_judge_others();
        format!(
            "CASE WHEN runner = '{me}' THEN {own} ELSE {may_judge}
             AND runner NOT IN (SELECT id FROM a2a_replicas WHERE expires > a2a_now()) END"
        )
    }

    fn replicas(&self) -> Option<&dyn SharedStore> {
        Some(self)
    }

    fn close(&self) -> BoxFuture<'_, ()> {
        const RELEASE: &str = "DELETE FROM a2a_replicas WHERE id = $1";
        Box::pin(async {
            self.lease_thread.stop().await;
            // This lets the others resume our flows at once. If it fails, the lease lapses instead.
            let _ = self
                .write(RELEASE.into(), values![&*self.lease.replica_id])
                .await;
            self.pool.close();
        })
    }
}
