//! Bringing a SQLite file to the present format.

use rusqlite::{Connection, TransactionBehavior};

use crate::error::BoxError;
use crate::store::sql::migration::{FORMAT, Progress, known_format, steps};

/// "A2A" and a zero, in the file's header.
const APPLICATION_ID: i64 = 0x4132_4100;
const SCRIPTS: [&str; FORMAT] = [include_str!("format-1.sql"), include_str!("format-2.sql")];

/// The format of a file that this program can use. An empty one has format 0.
pub(super) fn format_version(connection: &Connection, place: &str) -> Result<usize, BoxError> {
    if number(connection, "SELECT count(*) FROM sqlite_schema")? == 0 {
        return Ok(0);
    }
    if number(connection, "PRAGMA application_id")? != APPLICATION_ID {
        return Err("it is the database of some other program".into());
    }
    Ok(known_format(
        place,
        number(connection, "PRAGMA user_version")?,
    )?)
}

/// It is one transaction, so a migration that is cut short has changed nothing.
pub(super) fn migrate(
    connection: &mut Connection,
    place: &str,
    from: usize,
) -> rusqlite::Result<()> {
    if from == FORMAT {
        return Ok(());
    }
    let progress = Progress::new(place, from);
    let migration = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    for step in steps(from, SCRIPTS) {
        progress.note(step.what);
        migration.execute_batch(step.sql)?;
    }
    if from == 1 {
        progress.note("clearing the free pages");
        clear_free_pages(&migration)?;
    }
    migration.pragma_update(None, "application_id", APPLICATION_ID)?;
    migration.pragma_update(None, "user_version", FORMAT as i64)?;
    migration.commit()?;
    // So far the changes are only in the WAL, and the file still has the pages as they were.
    connection.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |_| Ok(()))?;
    progress.note("done");
    Ok(())
}

/// Format 1 left deleted text in the pages that it freed. Filling them with zeros and freeing them
/// again costs only those pages, where `VACUUM` would copy the whole file.
fn clear_free_pages(connection: &Connection) -> rusqlite::Result<()> {
    const PAGES_AT_ONCE: i64 = 1024;

    let page_size = number(connection, "PRAGMA page_size")?;
    connection.execute_batch("CREATE TABLE a2a_zeros (zeros BLOB)")?;
    loop {
        let free = number(connection, "PRAGMA freelist_count")?;
        if free == 0 {
            return connection.execute_batch("DROP TABLE a2a_zeros");
        }
        let bytes = free.min(PAGES_AT_ONCE) * page_size;
        connection.execute("INSERT INTO a2a_zeros VALUES (zeroblob(?))", [bytes])?;
    }
}

fn number(connection: &Connection, sql: &str) -> rusqlite::Result<i64> {
    connection.query_row(sql, [], |row| row.get(0))
}
