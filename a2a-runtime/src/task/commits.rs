//! Noticing a store that neither commits nor fails.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

/// The appends that are with the store.
#[derive(Default)]
pub(crate) struct Commits {
    pending: AtomicUsize,
    /// Whether one has ended since the last look.
    has_progressed: AtomicBool,
    is_stalled: AtomicBool,
}

/// One append, until this is dropped.
pub(super) struct PendingCommit<'a>(&'a Commits);

impl Commits {
    pub(super) fn begin(&self) -> PendingCommit<'_> {
        self.pending.fetch_add(1, Ordering::Relaxed);
        PendingCommit(self)
    }

    /// Whether the store has nothing to do, or has done something since the last call.
    pub(crate) fn has_kept_up(&self) -> bool {
        self.has_progressed.swap(false, Ordering::Relaxed)
            || self.pending.load(Ordering::Relaxed) == 0
    }

    pub(crate) fn set_stalled(&self, is_stalled: bool) {
        self.is_stalled.store(is_stalled, Ordering::Relaxed);
    }

    pub(crate) fn is_stalled(&self) -> bool {
        self.is_stalled.load(Ordering::Relaxed) && !self.has_progressed.load(Ordering::Relaxed)
    }
}

impl Drop for PendingCommit<'_> {
    fn drop(&mut self) {
        self.0.pending.fetch_sub(1, Ordering::Relaxed);
        self.0.has_progressed.store(true, Ordering::Relaxed);
    }
}
