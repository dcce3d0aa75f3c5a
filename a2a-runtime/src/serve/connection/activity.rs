//! Whether the server works for a connection, or only waits for its caller.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicIsize, Ordering};

#[derive(Clone, Default)]
pub(super) struct Activity(Arc<Counts>);

#[derive(Default)]
struct Counts {
    /// The open requests, less the waits for the caller.
    work: AtomicIsize,
    has_traffic: AtomicBool,
}

/// A request or a wait, until this is dropped.
pub(super) struct Counted {
    activity: Activity,
    work: isize,
}

impl Activity {
    pub(super) fn begin_request(&self) -> Counted {
        self.count(1)
    }

    /// The caller has yet to send a body, or to read what we have written.
    pub(super) fn begin_wait(&self) -> Counted {
        self.count(-1)
    }

    fn count(&self, work: isize) -> Counted {
        self.0.work.fetch_add(work, Ordering::Relaxed);
        Counted {
            activity: self.clone(),
            work,
        }
    }

    pub(super) fn is_idle(&self) -> bool {
        self.0.work.load(Ordering::Relaxed) <= 0
    }

    pub(super) fn note_traffic(&self) {
        self.0.has_traffic.store(true, Ordering::Relaxed);
    }

    /// Whether bytes were read or written since the last call.
    pub(super) fn take_traffic(&self) -> bool {
        self.0.has_traffic.swap(false, Ordering::Relaxed)
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        self.activity.0.work.fetch_sub(self.work, Ordering::Relaxed);
    }
}
