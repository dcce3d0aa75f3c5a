//! Keeping a sync handler from holding up the end of the process.
//!
//! A thread cannot be stopped from outside, and dropping tokio's runtime, as the end of
//! `#[tokio::main]` does, waits for every thread of its blocking pool.

use std::future::pending;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;
use std::{process, thread};

/// For the runtime to drop its other tasks, and for a handler that has seen its cancel to return.
const LAST_CHANCE: Duration = Duration::from_millis(500);

/// The sync handlers that are on a thread now, in the whole process.
static RUNNING: AtomicUsize = AtomicUsize::new(0);

/// Counts a sync handler as running, until this is dropped.
pub(crate) struct RunningHandler(());

impl RunningHandler {
    pub(crate) fn new() -> Self {
        RUNNING.fetch_add(1, Ordering::SeqCst);
        Self(())
    }
}

impl Drop for RunningHandler {
    fn drop(&mut self) {
        RUNNING.fetch_sub(1, Ordering::SeqCst);
    }
}

/// Ends the process if a sync handler still runs after the runtime has been dropped. Waiting for
/// that drop lets the rest of `main` run first.
pub(crate) fn exit_if_handlers_outlive_runtime() {
    let guard = ExitGuard;
    // The task never ends, so the guard is dropped only with the runtime.
    tokio::spawn(async move {
        let _guard = guard;
        pending::<()>().await;
    });
}

struct ExitGuard;

impl Drop for ExitGuard {
    fn drop(&mut self) {
        if RUNNING.load(Ordering::SeqCst) == 0 {
            return;
        }
        // Without a thread for this, the process still ends when its handlers do.
        let _ = thread::Builder::new().spawn(|| {
            thread::sleep(LAST_CHANCE);
            let handlers = RUNNING.load(Ordering::SeqCst);
            if handlers > 0 {
                tracing::warn!(handlers, "exiting although sync handlers are still running");
                process::exit(0);
            }
        });
    }
}
