//! Locking.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// No user code runs under our locks, so a poisoned one still guards sound data.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
