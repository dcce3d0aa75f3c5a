//! An empty store for each case, so that none inherits another's tasks.

use std::cell::Cell;
use std::io::Write;
use std::process::Command;

use a2a_runtime::Result;
use tempfile::TempDir;

#[derive(Clone, Copy, PartialEq)]
pub enum Database {
    Sqlite,
    Postgres,
}

impl Database {
    pub const BOTH: [Self; 2] = [Self::Sqlite, Self::Postgres];

    pub fn title(self, case: &str) -> String {
        match self {
            Self::Sqlite => case.into(),
            Self::Postgres => format!("{case}, PostgreSQL"),
        }
    }
}

pub struct Stores {
    folder: TempDir,
    postgres: String,
    count: Cell<usize>,
}

impl Stores {
    pub fn new(folder: &str, postgres: &str) -> Result<Self> {
        Ok(Self {
            folder: tempfile::tempdir_in(folder)?,
            postgres: postgres.into(),
            count: Cell::new(0),
        })
    }

    /// The path or the URL of a new database.
    pub fn create(&self, database: Database) -> Result<String> {
        self.count.update(|count| count + 1);
        let name = format!("width_{}", self.count.get());
        if database == Database::Sqlite {
            return Ok(self.folder.path().join(name).display().to_string());
        }
        execute(&self.postgres, &format!("CREATE DATABASE {name}"))?;
        let (server, _) = self.postgres.rsplit_once('/').ok_or("no database named")?;
        Ok(format!("{server}/{name}"))
    }
}

pub fn execute(store: &str, statements: &str) -> Result<()> {
    if !store.starts_with("postgres://") {
        return Ok(rusqlite::Connection::open(store)?.execute_batch(statements)?);
    }
    // Only psql reads the COPY blocks of a dump.
    let mut script = tempfile::NamedTempFile::new()?;
    script.write_all(statements.as_bytes())?;
    let mut psql = Command::new("psql");
    psql.args(["-X", "-v", "ON_ERROR_STOP=1", store, "-f"]);
    let output = psql.arg(script.path()).output()?;
    if !output.status.success() {
        return Err(String::from_utf8_lossy(&output.stderr).into());
    }
    Ok(())
}
