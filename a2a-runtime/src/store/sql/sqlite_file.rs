//! Making a SQLite file ready: its folder, its lock and its format.

use std::fs::{self, DirBuilder, File, OpenOptions, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rusqlite::{Connection, OpenFlags};

use super::{TABLES, too_new};
use crate::error::{BoxError, Error, FailureKind};

/// "A2A" and a zero, in the file's header.
const APPLICATION_ID: i64 = 0x4132_4100;
/// Each item takes the format one version up.
const MIGRATIONS: &[&[&str]] = &[&[TABLES, include_str!("sqlite.sql")]];
/// How long a write waits for another program that has locked the file.
const BUSY_TIMEOUT: Duration = Duration::from_secs(2);

pub(super) struct Opened {
    pub(super) writer: Connection,
    pub(super) readers: Vec<Connection>,
    /// Keeps other servers out for as long as it is open.
    pub(super) lock: File,
    pub(super) is_new: bool,
}

pub(super) fn open(path: &Path, readers: usize) -> Result<Opened, Error> {
    try_open(path, readers).map_err(|error| match error.downcast::<Error>() {
        Ok(ours) => *ours,
        Err(other) => Error::caused(
            FailureKind::Store,
            format!("cannot open the store {path:?} (`store`, A2A_STORE)"),
            other,
        ),
    })
}

fn try_open(given: &Path, readers: usize) -> Result<Opened, BoxError> {
    if let Some(folder) = given
        .parent()
        .filter(|folder| !folder.as_os_str().is_empty() && !folder.exists())
    {
        create_folder(folder)?;
    }
    // Not opened if it exists: closing a file drops the process's SQLite locks on it.
    if !given.exists() {
        private_file(given)?;
    }
    let path = fs::canonicalize(given)?;
    if !path.is_file() {
        return Err("it is not a file".into());
    }
    let lock = lock(&path)?;
    let version = format_version(&connect(&path, OpenFlags::SQLITE_OPEN_READ_ONLY)?, given)?;

    let mut writer = connect(&path, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
    let journal: String = writer.query_row("PRAGMA journal_mode = WAL", [], |row| row.get(0))?;
    if journal != "wal" {
        return Err("its file system does not support SQLite's WAL mode".into());
    }
    // `fullfsync` is what makes a sync reach the disk on macOS.
    for (name, value) in [
        ("synchronous", "FULL"),
        ("fullfsync", "ON"),
        ("secure_delete", "FAST"),
    ] {
        writer.pragma_update(None, name, value)?;
    }
    writer.pragma_update(None, "journal_size_limit", 64 << 20)?;
    let migration = writer.transaction_with_behavior(rusqlite::TransactionBehavior::Immediate)?;
    for (done, scripts) in MIGRATIONS.iter().enumerate().skip(version) {
        scripts
            .iter()
            .try_for_each(|script| migration.execute_batch(script))?;
        migration.pragma_update(None, "application_id", APPLICATION_ID)?;
        migration.pragma_update(None, "user_version", done as i64 + 1)?;
    }
    // The senders that held these are gone.
    migration.execute(
        "UPDATE a2a_webhooks SET not_before = 0 WHERE cursor < target",
        [],
    )?;
    migration.commit()?;

    let readers = (0..readers)
        .map(|_| connect(&path, OpenFlags::SQLITE_OPEN_READ_ONLY))
        .collect::<Result<_, _>>()?;
    Ok(Opened {
        writer,
        readers,
        lock,
        is_new: version == 0,
    })
}

fn connect(path: &Path, mode: OpenFlags) -> rusqlite::Result<Connection> {
    let connection = Connection::open_with_flags(path, mode | OpenFlags::SQLITE_OPEN_NO_MUTEX)?;
    connection.busy_timeout(BUSY_TIMEOUT)?;
    connection.set_prepared_statement_cache_capacity(32);
    // Otherwise a bound LIMIT makes SQLite plan its statement again at each run.
    connection.set_db_config(
        rusqlite::config::DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG,
        true,
    )?;
    Ok(connection)
}

fn format_version(connection: &Connection, shown: &Path) -> Result<usize, BoxError> {
    let number = |sql| connection.query_row(sql, [], |row| row.get::<_, i64>(0));
    if number("SELECT count(*) FROM sqlite_schema")? == 0 {
        return Ok(0);
    }
    if number("PRAGMA application_id")? != APPLICATION_ID {
        return Err("it is the database of some other program".into());
    }
    let version = number("PRAGMA user_version")?;
    let known = usize::try_from(version)
        .ok()
        .filter(|version| *version <= MIGRATIONS.len());
    Ok(known.ok_or_else(|| too_new(&format!("{shown:?}"), version, MIGRATIONS.len()))?)
}

fn lock(path: &Path) -> Result<File, BoxError> {
    let mut name = path.as_os_str().to_owned();
    name.push("-lock");
    let file = private_file(&PathBuf::from(name))?;
    match file.try_lock() {
        Ok(()) => Ok(file),
        Err(TryLockError::WouldBlock) => Err(
            "another server is using it; give each its own file, or use PostgreSQL for replicas"
                .into(),
        ),
        Err(TryLockError::Error(error)) => Err(error.into()),
    }
}

fn create_folder(folder: &Path) -> io::Result<()> {
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(folder)?;
    fs::write(folder.join(".gitignore"), "*\n")
}

/// SQLite gives its side files the permissions of the main one.
fn private_file(path: &Path) -> io::Result<File> {
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.create(true).append(true).open(path)
}
