//! Ending the stalled streams whose logs have grown too large to keep.
//!
//! A follower counts its log as it reads. One whose caller has stopped reading is never polled
//! again, while its task may go on to write much more.

use std::sync::{Arc, Weak};
use std::time::Duration;

use tokio::sync::Mutex;
use tokio::time::sleep;

use super::follow::Follower;
use super::launch::while_serving;
use super::{Engine, Outcome};
use crate::sync::lock;

const CHECK_EVERY: Duration = Duration::from_millis(500);

/// A follower, or the error that has taken its place. A binding holds the lock while it waits for
/// events, and not while it waits for its caller.
pub(crate) type WatchedFollower = Arc<Mutex<Outcome<Follower>>>;

#[derive(Default)]
pub(super) struct OpenStreams(std::sync::Mutex<Vec<Weak<Mutex<Outcome<Follower>>>>>);

pub(super) async fn keep_checking(engine: Weak<Engine>) {
    loop {
        sleep(CHECK_EVERY).await;
        let Some(engine) = while_serving(&engine) else {
            return;
        };
        let count = engine.streams.end_those_without_room();
        if count > 0 {
            tracing::warn!(count, "ended stalled streams (`open_task_bytes`)");
        }
    }
}

impl OpenStreams {
    fn end_those_without_room(&self) -> usize {
        // They are taken out, so that no new stream waits for the lock meanwhile.
        let mut streams = std::mem::take(&mut *lock(&self.0));
        streams.retain(|stream| stream.strong_count() > 0);
        let mut count = 0;
        for stream in streams.iter().filter_map(Weak::upgrade) {
            if let Ok(mut slot) = stream.try_lock()
                && let Ok(follower) = &*slot
                && let Err(error) = follower.check_memory()
            {
                *slot = Err(error);
                count += 1;
            }
        }
        lock(&self.0).append(&mut streams);
        count
    }
}

impl Engine {
    /// For a follower whose events go to a caller that may stop reading.
    pub(crate) fn watch(&self, follower: Follower) -> WatchedFollower {
        let watched = Arc::new(Mutex::new(Ok(follower)));
        lock(&self.streams.0).push(Arc::downgrade(&watched));
        watched
    }
}
