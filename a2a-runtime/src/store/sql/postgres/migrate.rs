//! Bringing a PostgreSQL database to the present format.

use deadpool_postgres::Pool;
use tokio::time::timeout;
use tokio_postgres::{Client, Transaction};

use super::cannot_open;
use super::statements::STATEMENT_TIMEOUT;
use crate::error::{BoxError, Error};
use crate::store::sql::{FORMAT_1, format_too_new};

/// The scripts of each item take the format one version up.
const MIGRATIONS: &[&[&str]] = &[
    &[FORMAT_1, include_str!("format-1.sql")],
    &[include_str!("format-2.sql")],
];

/// Returns the format that it found. An empty database has format 0.
pub(super) async fn migrate(pool: &Pool, place: &str) -> Result<i64, Error> {
    let migration = timeout(STATEMENT_TIMEOUT, async {
        let mut client = pool.get().await?;
        migrate_with(&mut client).await
    });
    let found = match migration.await {
        Ok(outcome) => outcome.map_err(|error| cannot_open(place, error))?,
        Err(late) => return Err(cannot_open(place, late)),
    };
    if found > MIGRATIONS.len() as i64 {
        return Err(format_too_new(place, found, MIGRATIONS.len()));
    }
    Ok(found)
}

/// It is one transaction, so a migration that is cut short has changed nothing.
async fn migrate_with(client: &mut Client) -> Result<i64, BoxError> {
    // Replicas may start together, so they take turns. One that is paused loses its turn.
    const TAKE_TURN: &str = "
        SET LOCAL idle_in_transaction_session_timeout = '10s';
        SELECT pg_advisory_xact_lock(4272705)";
    const NEXT_FORMAT: &str = "UPDATE a2a_format SET version = version + 1";

    let migration = client.transaction().await?;
    migration.batch_execute(TAKE_TURN).await?;
    let found = format_version(&migration).await?;
    if found == 1 {
        check_no_replica_runs(&migration).await?;
    }
    for scripts in MIGRATIONS.iter().skip(found.unsigned_abs() as usize) {
        // Ids have to sort by their bytes, whatever the language of the database.
        let script = scripts
            .concat()
            .replace("TEXT NOT NULL", "TEXT COLLATE \"C\" NOT NULL");
        migration.batch_execute(&script).await?;
        migration.batch_execute(NEXT_FORMAT).await?;
    }
    migration.commit().await?;
    Ok(found)
}

async fn format_version(migration: &Transaction<'_>) -> Result<i64, tokio_postgres::Error> {
    const EXISTS: &str =
        "SELECT 1 FROM pg_tables WHERE tablename = 'a2a_format' AND schemaname = current_schema()";
    const CREATE: &str = "CREATE TABLE a2a_format AS SELECT 0::BIGINT AS version";

    if migration.query_opt(EXISTS, &[]).await?.is_none() {
        migration.batch_execute(CREATE).await?;
    }
    let row = migration
        .query_one("SELECT version FROM a2a_format", &[])
        .await?;
    row.try_get(0)
}

/// A replica of format 1 checks the format only at start-up, so it would go on unaware.
async fn check_no_replica_runs(migration: &Transaction<'_>) -> Result<(), BoxError> {
    const LEASES: &str = "SELECT 1 FROM a2a_replicas WHERE expires > a2a_now() LIMIT 1";
    const IN_USE: &str = "a replica of a2a-runtime 0.1 is using it, and has to stop before the \
                          store can be migrated; one that was killed counts for 10 more seconds. \
                          Nothing was changed";

    match migration.query_opt(LEASES, &[]).await? {
        Some(_) => Err(IN_USE.into()),
        None => Ok(()),
    }
}
