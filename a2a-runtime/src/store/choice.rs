//! Choosing a store by its name.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::Store;
use super::memory::Memory;
use crate::error::Error;
use crate::limits::Limits;

/// A store: `"memory"`, the path of a SQLite file, a `postgres://` URL, or an `Arc` of your own.
#[derive(Clone)]
pub struct StoreChoice(Choice);

#[derive(Clone)]
enum Choice {
    Named(String),
    File(PathBuf),
    Open(Arc<dyn Store>),
}

macro_rules! choices {
    ($($from:ty => $variant:ident),*) => {$(
        impl From<$from> for StoreChoice {
            fn from(value: $from) -> Self {
                Self(Choice::$variant(value.into()))
            }
        }
    )*};
}

choices!(&str => Named, String => Named, &String => Named, &Path => File, PathBuf => File, &PathBuf => File);

impl From<Arc<dyn Store>> for StoreChoice {
    fn from(store: Arc<dyn Store>) -> Self {
        Self(Choice::Open(store))
    }
}

impl<S: Store> From<Arc<S>> for StoreChoice {
    fn from(store: Arc<S>) -> Self {
        Self(Choice::Open(store))
    }
}

const NAME: &str = "the store (`store`, A2A_STORE)";
const ALLOWED: &str =
    "a store is \"memory\", the plain path of a SQLite file, or a postgres:// URL";

/// Opens a store, creating it if it is new.
pub async fn open(
    choice: impl Into<StoreChoice>,
    limits: &Limits,
) -> Result<Arc<dyn Store>, Error> {
    let name = match choice.into().0 {
        Choice::Open(store) => return Ok(store),
        Choice::File(path) => return sqlite(path).await,
        Choice::Named(name) => name,
    };
    let name = name.trim();
    let scheme = name
        .split_once("://")
        .map(|(scheme, rest)| (scheme.to_ascii_lowercase(), rest));
    let refuse = |shown: &str| Err(Error::setting(NAME, shown, ALLOWED));
    match scheme {
        Some((scheme, rest)) if scheme == "postgres" || scheme == "postgresql" => {
            postgres(rest).await
        }
        Some((scheme, path)) if scheme == "sqlite" && !path.contains('?') => {
            sqlite(path.into()).await
        }
        // The rest of an address may hold a password.
        Some((scheme, _)) => refuse(&format!("{scheme}://…")),
        None if name.trim_matches(':').eq_ignore_ascii_case("memory") => {
            Ok(Arc::new(Memory::new(limits.memory_bytes)))
        }
        // These would otherwise become files with surprising names.
        None if name.contains("host=") || name.contains("password=") => {
            refuse("a list of key=value pairs")
        }
        None if name.starts_with("postgres:") => refuse("postgres:…"),
        None if name.starts_with('~') => Err(Error::setting(
            NAME,
            name,
            "`~` is not expanded here; write the path in full",
        )),
        None if name.is_empty()
            || ["\"", "'", "sqlite:", "file:"]
                .iter()
                .any(|start| name.starts_with(start))
            || ["sqlite", "postgres", "postgresql"]
                .iter()
                .any(|word| name.eq_ignore_ascii_case(word)) =>
        {
            refuse(name)
        }
        None => sqlite(name.into()).await,
    }
}

#[cfg(feature = "sqlite")]
use super::sql::sqlite::open as sqlite;

#[cfg(not(feature = "sqlite"))]
async fn sqlite(path: PathBuf) -> Result<Arc<dyn Store>, Error> {
    Err(Error::new(
        crate::FailureKind::Setting,
        format!(
            "the store {path:?} needs the `sqlite` feature of a2a-runtime; turn it on, or set A2A_STORE to another store, such as \"memory\""
        ),
    ))
}

#[cfg(feature = "postgres")]
use super::sql::postgres::open as postgres;

#[cfg(not(feature = "postgres"))]
async fn postgres(_address: &str) -> Result<Arc<dyn Store>, Error> {
    Err(Error::new(
        crate::FailureKind::Setting,
        "a postgres:// store needs the `postgres` feature of a2a-runtime",
    ))
}
