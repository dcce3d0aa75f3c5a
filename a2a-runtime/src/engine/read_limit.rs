//! Letting each caller run only a few reads at once, so that others' do not queue behind them.

use std::hash::BuildHasher;

use foldhash::quality::RandomState;
use tokio::sync::Semaphore;

use crate::handler::caller::Caller;

/// Callers that happen to have the same lane only wait for each other.
const LANES: usize = 1024;
const PLACES: usize = 4;

/// How many of its caller's places a read takes.
#[derive(Clone, Copy)]
pub(super) enum Read {
    Task = 1,
    List = 3,
}

pub(super) struct ReadLimit {
    lanes: Vec<Semaphore>,
    hasher: RandomState,
}

impl ReadLimit {
    pub(super) fn new() -> Self {
        Self {
            lanes: (0..LANES).map(|_| Semaphore::new(PLACES)).collect(),
            hasher: RandomState::default(),
        }
    }

    /// Waits for the caller's turn, which lasts until the result is dropped. An anonymous caller
    /// is known only by the `subject` that it asks about.
    pub(super) async fn enter(
        &self,
        caller: &Caller,
        subject: &str,
        read: Read,
    ) -> impl Sized + use<'_> {
        let hash = self.hasher.hash_one(caller.id().unwrap_or(subject));
        let lane = &self.lanes[hash as usize % LANES];
        lane.acquire_many(read as u32).await
    }
}
