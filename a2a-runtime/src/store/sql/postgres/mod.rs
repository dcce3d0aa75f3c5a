//! PostgreSQL, which any number of replicas may share.

mod append;
mod connections;
mod fold;
mod lease;
mod migrate;
mod replicas;
mod statements;
mod tls;
mod url;

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use tokio::time::timeout;

use self::append::AppendQueue;
use self::connections::Connections;
use self::fold::{ClosedAnswer, FoldQueue};
use self::lease::{LeaseThread, ReplicaLease};
use self::url::Target;
use super::rows::{Row, SqlValue, values};
use super::wakeups::DueTasks;
use super::{Database, Sql, SqlStore};
use crate::error::{BoxError, Error, FailureKind, describe};
use crate::store::{Append, Pending, SharedStore, Store};

struct Postgres {
    description: String,
    connections: Connections,
    appends: AppendQueue,
    folds: FoldQueue,
    lease: Arc<ReplicaLease>,
    lease_thread: LeaseThread,
}

/// `address` is what follows `postgres://`.
pub(in crate::store) async fn open(address: &str) -> Result<Arc<dyn Store>, Error> {
    let target = Target::parse(address).map_err(|error| {
        let message = "the postgres:// URL of the store (`store`, A2A_STORE) is not valid";
        Error::caused(FailureKind::Setting, message, error)
    })?;
    let database = Postgres::connect(&target).await;
    let database = database.map_err(|error| explain(error, &target))?;
    let clock = database.lease.clock.clone();
    Ok(Arc::new(SqlStore { database, clock }))
}

fn explain(error: BoxError, target: &Target) -> Error {
    const VERIFIED: &str = ". With no sslmode in its URL, a remote host has to pass \
                            sslmode=verify-full; on a network that you trust, add sslmode=disable";

    let cause = match error.downcast::<Error>() {
        Ok(explained) => return *explained,
        Err(cause) => cause,
    };
    let mut message = format!("cannot open the store {}", target.describe());
    if target.is_verified_by_default && describe(&*cause).contains("TLS") {
        message.push_str(VERIFIED);
    }
    Error::caused(FailureKind::Store, message, cause)
}

impl Postgres {
    async fn connect(target: &Target) -> Result<Self, BoxError> {
        const START_TIMEOUT: Duration = Duration::from_secs(30);

        let place = target.describe();
        let connections = timeout(START_TIMEOUT, Connections::open(target)).await??;
        let mut client = timeout(START_TIMEOUT, connections.get()).await??;
        let found_format = migrate::migrate(&mut client, &place).await?;
        let lease = Arc::new(ReplicaLease::new());
        timeout(START_TIMEOUT, lease.renew(&client)).await??;

        let mut description = format!("PostgreSQL, {place}");
        if found_format == 0 {
            description.push_str(" (new)");
        }
        if connections.is_behind_pooler() {
            description.push_str(", through a pooler");
        }
        Ok(Self {
            description,
            appends: AppendQueue::start(connections.clone(), lease.clone()),
            folds: FoldQueue::start(connections.clone()),
            lease_thread: LeaseThread::start(lease.clone(), target.clone(), connections.clone())?,
            connections,
            lease,
        })
    }
}

impl Database for Postgres {
    const FOR_UPDATE: &str = "FOR UPDATE";

    #[cfg(feature = "push")]
    fn is_taken_by(selection: &str) -> String {
        // For `IN`, a plan made for a small table would run the selection for each of its rows.
        format!("ctid = ANY (ARRAY(SELECT ctid {selection} FOR UPDATE SKIP LOCKED))")
    }

    fn describe(&self) -> String {
        self.description.clone()
    }

    fn read(&self, sql: Sql, values: Vec<SqlValue>) -> Pending<'_, Vec<Row>> {
        Box::pin(async move {
            let rows = self.connections.query(sql, values).await;
            rows.map_err(|failure| failure.error)
        })
    }

    fn write(&self, sql: Sql, values: Vec<SqlValue>) -> Pending<'_, Vec<Row>> {
        self.read(sql, values)
    }

    fn append(&self, append: Append) -> Pending<'_, ()> {
        let closed = ClosedAnswer::of(&append);
        let committed = self.appends.submit(append.into());
        Box::pin(async {
            committed.await?;
            if let Some(answer) = closed {
                self.folds.submit(answer);
            }
            Ok(())
        })
    }

    fn due<'a>(&'a self, tasks: DueTasks<'a>) -> Pending<'a, Vec<Row>> {
        Box::pin(self.claim_due(tasks))
    }

    fn is_abandoned(&self, own: bool) -> String {
        let me = &self.lease.replica_id;
        let may_judge = self.lease.may_judge_others();
        format!(
            "CASE WHEN runner = '{me}' THEN {own} ELSE {may_judge}
             AND runner NOT IN (SELECT id FROM a2a_replicas WHERE expires > a2a_now()) END"
        )
    }

    fn purge(&self) -> Pending<'_, bool> {
        // Dead rows and the WAL are for the database's own vacuum and archiving to remove.
        Box::pin(async { Ok(true) })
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
            self.connections.close();
        })
    }
}
