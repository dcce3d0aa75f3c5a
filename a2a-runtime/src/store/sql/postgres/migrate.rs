//! Bringing a PostgreSQL database to the present format.

use std::time::Duration;

use tokio::time::sleep;
use tokio_postgres::{Client, Transaction};

use crate::error::BoxError;
use crate::store::sql::migration::{FORMAT, Progress, announce, known_format, steps};

const SCRIPTS: [&str; FORMAT] = [include_str!("format-1.sql"), include_str!("format-2.sql")];
/// The advisory lock of a migration, which is "A2A" as a number.
const LOCK: i64 = 0x41_3241;
const LEASE_POLL: Duration = Duration::from_millis(250);

/// Returns the format that it found; an empty database has format 0.
///
/// It is one transaction, so a migration that is cut short has changed nothing. It has no time
/// limit, because it takes as long as the store is large.
pub(super) async fn migrate(client: &mut Client, place: &str) -> Result<usize, BoxError> {
    // A replica that is paused in the middle must not hold up the others for ever.
    const LIMITS: &str = "
        SET LOCAL statement_timeout = 0;
        SET LOCAL lock_timeout = 0;
        SET LOCAL idle_in_transaction_session_timeout = '10s'";
    const SET_FORMAT: &str = "UPDATE a2a_format SET version = $1";

    let migration = client.transaction().await?;
    migration.batch_execute(LIMITS).await?;
    take_turn(&migration, place).await?;
    let found = known_format(place, format_version(&migration).await?)?;
    if found == FORMAT {
        migration.commit().await?;
        return Ok(found);
    }
    let progress = Progress::new(place, found);
    if found == 1 {
        wait_for_old_leases(&migration, &progress).await?;
    }
    for step in steps(found, SCRIPTS) {
        progress.note(step.what);
        // Ids have to sort by their bytes, whatever the language of the database.
        let sql = step
            .sql
            .replace("TEXT NOT NULL", "TEXT COLLATE \"C\" NOT NULL");
        migration.batch_execute(&sql).await?;
    }
    migration.execute(SET_FORMAT, &[&(FORMAT as i64)]).await?;
    migration.commit().await?;
    progress.note("done");
    Ok(found)
}

/// Replicas may start together, and then all wait for the one that migrates.
async fn take_turn(migration: &Transaction<'_>, place: &str) -> Result<(), tokio_postgres::Error> {
    let mut lock = std::pin::pin!(migration.execute("SELECT pg_advisory_xact_lock($1)", &[&LOCK]));
    if let Ok(taken) = tokio::time::timeout(Duration::from_secs(2), &mut lock).await {
        return taken.map(drop);
    }
    announce(format_args!(
        "waiting for another replica to migrate {place}"
    ));
    lock.await.map(drop)
}

async fn format_version(migration: &Transaction<'_>) -> Result<i64, BoxError> {
    const EXISTS: &str =
        "SELECT 1 FROM pg_tables WHERE tablename = 'a2a_format' AND schemaname = current_schema()";
    const CREATE: &str = "CREATE TABLE a2a_format AS SELECT 0::BIGINT AS version";
    const HIDDEN: &str = "row-level security hides its tables from this role; connect as their \
                          owner, or as a member of that role";

    if migration.query_opt(EXISTS, &[]).await?.is_none() {
        migration.batch_execute(CREATE).await?;
    }
    let row = migration
        .query_opt("SELECT version FROM a2a_format", &[])
        .await?;
    Ok(row.ok_or(HIDDEN)?.try_get(0)?)
}

/// A replica of format 1 checks the format only at start-up, so it would go on unaware. The lease
/// of one that was killed lapses within seconds, and that of a live one is renewed.
async fn wait_for_old_leases(
    migration: &Transaction<'_>,
    progress: &Progress<'_>,
) -> Result<(), BoxError> {
    const LATEST: &str = "SELECT max(expires) FROM a2a_replicas WHERE expires > a2a_now()";
    const IN_USE: &str = "a replica of a2a-runtime 0.1 is still using it; stop all of those, and \
                          then start this version, which migrates the store. Nothing was changed";

    let latest_expiry = async || {
        let row = migration.query_one(LATEST, &[]).await?;
        row.try_get::<_, Option<i64>>(0)
    };
    let Some(first_seen) = latest_expiry().await? else {
        return Ok(());
    };
    progress.note("waiting for the lease of an earlier replica to lapse");
    // That is a little longer than a lease.
    for _ in 0..48 {
        sleep(LEASE_POLL).await;
        match latest_expiry().await? {
            None => return Ok(()),
            Some(expiry) if expiry > first_seen => break,
            Some(_) => {}
        }
    }
    Err(IN_USE.into())
}
