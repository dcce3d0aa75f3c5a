//! Choosing a store by its name.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::Store;
use super::memory::MemoryStore;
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

/// Opens a store, creating it if it is new and migrating it if it is of an earlier format.
///
/// # Errors
///
/// If the name is not that of a store, or the store cannot be reached, is in use by a server that
/// cannot share it, or has a newer format.
pub async fn open(
    choice: impl Into<StoreChoice>,
    limits: &Limits,
) -> Result<Arc<dyn Store>, Error> {
    match choice.into().0 {
        Choice::Open(store) => Ok(store),
        Choice::File(path) => sqlite(path).await,
        Choice::Named(name) => open_named(name.trim(), limits).await,
    }
}

async fn open_named(name: &str, limits: &Limits) -> Result<Arc<dyn Store>, Error> {
    if let Some((scheme, rest)) = name.split_once("://") {
        return match &*scheme.to_ascii_lowercase() {
            "postgres" | "postgresql" => postgres(rest).await,
            "sqlite" if !rest.contains('?') => sqlite(rest.into()).await,
            // The rest of an address may hold a password.
            scheme => Err(Error::setting(NAME, &format!("{scheme}://…"), ALLOWED)),
        };
    }
    if name.trim_matches(':').eq_ignore_ascii_case("memory") {
        return Ok(Arc::new(MemoryStore::new(limits)));
    }
    check_is_meant_as_path(name)?;
    sqlite(name.into()).await
}

/// Any other name would become a file, so the usual slips are refused.
fn check_is_meant_as_path(name: &str) -> Result<(), Error> {
    let refuse = |shown| Err(Error::setting(NAME, shown, ALLOWED));
    // These two may hold a password.
    if name.contains("host=") || name.contains("password=") {
        return refuse("a list of key=value pairs");
    }
    if name.starts_with("postgres:") {
        return refuse("postgres:…");
    }
    if name.starts_with('~') {
        let advice = "`~` is not expanded here; write the path in full";
        return Err(Error::setting(NAME, name, advice));
    }
    let lower_case = name.to_ascii_lowercase();
    let is_a_kind = ["", "sqlite", "postgres", "postgresql"].contains(&&*lower_case);
    let prefixes = ["\"", "'", "sqlite:", "file:"];
    if is_a_kind || prefixes.iter().any(|prefix| name.starts_with(prefix)) {
        return refuse(name);
    }
    Ok(())
}

#[cfg(feature = "sqlite")]
use super::sql::sqlite::open as sqlite;

#[cfg(not(feature = "sqlite"))]
async fn sqlite(path: PathBuf) -> Result<Arc<dyn Store>, Error> {
    let message = format!(
        "the store {path:?} needs the `sqlite` feature of a2a-runtime; turn it on, or set \
         A2A_STORE to another store, such as \"memory\""
    );
    Err(Error::new(crate::FailureKind::Setting, message))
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
