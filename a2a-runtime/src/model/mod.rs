//! Floor 0: protocol types, log entries and their views. No I/O.

#[cfg(any(feature = "client", feature = "testing"))]
pub(crate) mod answer;
pub(crate) mod card;
mod encode;
pub(crate) mod error;
pub(crate) mod events;
pub(crate) mod fold;
pub(crate) mod json;
pub(crate) mod legacy;
pub(crate) mod limits;
pub(crate) mod log;
pub(crate) mod media;
pub(crate) mod message;
pub(crate) mod part;
pub(crate) mod request;
pub(crate) mod stamp;
pub(crate) mod syntax;
pub(crate) mod task;
pub(crate) mod transcript;

use std::sync::{Mutex, MutexGuard, PoisonError};

/// No user code runs under our locks, so a poisoned one still guards sound data.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
