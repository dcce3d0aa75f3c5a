//! PostgreSQL, which any number of replicas may share.

mod append;
mod lease;
mod migrate;
mod statements;
mod tls;

use std::sync::Arc;

use deadpool_postgres::{Manager, Object, Pool};
use futures_util::future::BoxFuture;
use tokio::sync::broadcast;
use tokio::task::JoinHandle;
use tokio_postgres::Config;
use tokio_postgres::config::Host;

use self::append::AppendQueue;
use self::lease::ReplicaLease;
use self::statements::{CONNECT_TIMEOUT, query, with_connection};
use super::append::AppendRows;
use super::rows::{Row, SqlValue, readable, values};
use super::{Database, Sql, SqlStore};
use crate::error::{Error, FailureKind};
use crate::protocol::timestamp::id_text;
use crate::store::{Pending, SharedStore, Store, TaskId};

const CONNECTIONS: usize = 8;
/// Plans are cached while the tables are small, so they must not depend on the tables' size.
const SESSION_OPTIONS: &str = "-c enable_seqscan=off -c enable_bitmapscan=off \
                               -c enable_mergejoin=off -c enable_sort=off -c jit=off";

struct Postgres {
    description: String,
    pool: Pool,
    appends: AppendQueue,
    lease: Arc<ReplicaLease>,
    renewing: JoinHandle<()>,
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
    let pool = Pool::builder(Manager::new(config.clone(), tls.clone()))
        .max_size(CONNECTIONS)
        .build()
        .map_err(|error| cannot_open(&place, error))?;
    let found_format = migrate::migrate(&pool, &place).await?;
    let remark = if found_format == 0 { " (new)" } else { "" };

    let lease = Arc::new(ReplicaLease::new());
    let database = Postgres {
        description: format!("PostgreSQL, {place}{remark}"),
        appends: AppendQueue::start(pool.clone(), lease.clone()),
        renewing: tokio::spawn(lease.clone().keep_renewed(config, tls)),
        pool,
        lease,
    };
    Ok(Arc::new(SqlStore { database }))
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

fn cannot_open(place: &str, cause: impl Into<crate::BoxError>) -> Error {
    let message = format!("cannot open the store {place}");
    Error::caused(FailureKind::Store, message, cause)
}

impl Database for Postgres {
    #[cfg(feature = "push")]
    const NOW: &str = "a2a_now()";
    #[cfg(feature = "push")]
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
            self.renewing.abort();
            // This lets the others resume our flows at once. If it fails, the lease lapses instead.
            let _ = self
                .write(RELEASE.into(), values![&*self.lease.replica_id])
                .await;
            self.pool.close();
        })
    }
}

impl SharedStore for Postgres {
    fn changes(&self) -> broadcast::Receiver<TaskId> {
        self.lease.changes.subscribe()
    }

    fn lengths<'a>(&'a self, tasks: &'a [TaskId]) -> Pending<'a, Vec<(TaskId, u64)>> {
        const LENGTHS: &str =
            "SELECT id, length FROM a2a_tasks WHERE id = ANY (string_to_array($1, ' '))";
        Box::pin(async move {
            let ids: Vec<_> = tasks.iter().copied().map(id_text).collect();
            let rows = self.read(LENGTHS.into(), values![ids.join(" ")]).await?;
            Ok(readable(rows, |row| Ok((row.id(0)?, row.count(1)?))))
        })
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.renewing.abort();
    }
}
