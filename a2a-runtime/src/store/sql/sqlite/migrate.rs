//! Bringing a SQLite file to the present format.

use std::path::Path;

use rusqlite::{Connection, TransactionBehavior};

use crate::error::BoxError;
use crate::store::sql::{FORMAT_1, format_too_new};

/// "A2A" and a zero, in the file's header.
const APPLICATION_ID: i64 = 0x4132_4100;
/// The scripts of each item take the format one version up.
const MIGRATIONS: &[&[&str]] = &[&[FORMAT_1, include_str!("format-1.sql")]];

/// The format of a file that this program can use. An empty one has format 0.
pub(super) fn format_version(connection: &Connection, path: &Path) -> Result<usize, BoxError> {
    let number = |sql| connection.query_row(sql, [], |row| row.get::<_, i64>(0));
    if number("SELECT count(*) FROM sqlite_schema")? == 0 {
        return Ok(0);
    }
    if number("PRAGMA application_id")? != APPLICATION_ID {
        return Err("it is the database of some other program".into());
    }
    let found = number("PRAGMA user_version")?;
    match usize::try_from(found) {
        Ok(version) if version <= MIGRATIONS.len() => Ok(version),
        _ => Err(format_too_new(&format!("{path:?}"), found, MIGRATIONS.len()).into()),
    }
}

/// It is one transaction, so a migration that is cut short has changed nothing.
pub(super) fn migrate(connection: &mut Connection, from: usize) -> rusqlite::Result<()> {
    if from == MIGRATIONS.len() {
        return Ok(());
    }
    let migration = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    for script in MIGRATIONS[from..].concat() {
        migration.execute_batch(script)?;
    }
    migration.pragma_update(None, "application_id", APPLICATION_ID)?;
    migration.pragma_update(None, "user_version", MIGRATIONS.len() as i64)?;
    migration.commit()
}
