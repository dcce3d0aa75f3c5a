//! Making a SQLite file ready: its folder, its lock and its connections.

use std::fs::{self, DirBuilder, File, OpenOptions, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rusqlite::config::DbConfig;
use rusqlite::{Connection, OpenFlags};

use super::journal::fold_all;
use super::migrate::{format_version, migrate};
use crate::error::{BoxError, Error, FailureKind};

/// How long a write waits for another program that has locked the file.
pub(super) const BUSY_TIMEOUT: Duration = Duration::from_secs(2);
/// A WAL that has grown past this is cut back once it is empty.
const WAL_BYTES: i64 = 64 << 20;

pub(super) struct OpenFile {
    pub(super) writer: Connection,
    pub(super) readers: Vec<Connection>,
    /// Keeps other servers out for as long as it is open.
    pub(super) lock: File,
    pub(super) wal: PathBuf,
    pub(super) is_new: bool,
}

pub(super) fn open(path: &Path, readers: usize) -> Result<OpenFile, Error> {
    try_open(path, readers).map_err(|error| match error.downcast::<Error>() {
        Ok(explained) => *explained,
        Err(cause) => {
            let message = format!("cannot open the store {path:?} (`store`, A2A_STORE)");
            Error::caused(FailureKind::Store, message, cause)
        }
    })
}

fn try_open(given: &Path, readers: usize) -> Result<OpenFile, BoxError> {
    if let Some(folder) = given.parent()
        && !folder.as_os_str().is_empty()
        && !folder.exists()
    {
        create_folder(folder)?;
    }
    // Closing a file drops all of the process's SQLite locks on it, so one that exists is left shut.
    if !given.exists() {
        open_private(given)?;
    }
    let path = fs::canonicalize(given)?;
    if !path.is_file() {
        return Err("it is not a file".into());
    }
    let lock = lock(&path)?;
    let connect_reader = || connect(&path, OpenFlags::SQLITE_OPEN_READ_ONLY);
    // A file that is not ours has to stay as it is, so it is first only read.
    let place = format!("{given:?}");
    let version = format_version(&connect_reader()?, &place)?;

    let mut writer = connect_writer(&path)?;
    migrate(&mut writer, &place, version)?;
    fold_all(&writer)?;
    // The senders that had claimed these webhooks ended with the last server.
    #[cfg(feature = "push")]
    writer.execute(
        "UPDATE a2a_webhooks SET not_before = 0 WHERE cursor < target",
        [],
    )?;

    let readers = (0..readers).map(|_| connect_reader());
    Ok(OpenFile {
        writer,
        readers: readers.collect::<Result<_, _>>()?,
        lock,
        wal: beside(&path, "-wal"),
        is_new: version == 0,
    })
}

fn connect(path: &Path, mode: OpenFlags) -> rusqlite::Result<Connection> {
    let connection = Connection::open_with_flags(path, mode | OpenFlags::SQLITE_OPEN_NO_MUTEX)?;
    connection.busy_timeout(BUSY_TIMEOUT)?;
    connection.set_prepared_statement_cache_capacity(64);
    // Otherwise a bound LIMIT makes SQLite plan its statement again at each run.
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
    Ok(connection)
}

fn connect_writer(path: &Path) -> Result<Connection, BoxError> {
    let writer = connect(path, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
    let journal: String = writer.query_row("PRAGMA journal_mode = WAL", [], |row| row.get(0))?;
    if journal != "wal" {
        return Err("its file system does not support SQLite's WAL mode".into());
    }
    writer.pragma_update(None, "synchronous", "FULL")?;
    // On macOS a plain sync does not reach the disk.
    writer.pragma_update(None, "fullfsync", "ON")?;
    // What is deleted must be gone from the file, free pages included.
    writer.pragma_update(None, "secure_delete", "ON")?;
    writer.pragma_update(None, "journal_size_limit", WAL_BYTES)?;
    Ok(writer)
}

fn beside(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

fn lock(path: &Path) -> Result<File, BoxError> {
    const IN_USE: &str =
        "another server is using it; give each its own file, or use PostgreSQL for replicas";
    let file = open_private(&beside(path, "-lock"))?;
    match file.try_lock() {
        Ok(()) => Ok(file),
        Err(TryLockError::WouldBlock) => Err(IN_USE.into()),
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

/// Creates a file that only its user can read. SQLite gives its side files the same permissions.
fn open_private(path: &Path) -> io::Result<File> {
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.create(true).append(true).open(path)
}
