//! The calls that stay open at an older server while their task waits for an answer.
//!
//! A task that waits has no handler, and the next one may make an `Mcp` of its own. So they are
//! kept for the whole process, each under a ticket that the task's log has.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::Duration;

use rmcp::model::ElicitResult;
use tokio::sync::oneshot;

use super::exchange::Exchange;
use crate::handler::turn::Turn;
use crate::sync::lock;

/// Each holds a request open, here and at its server.
const MOST_PARKED: usize = 1000;
const LONGEST_WAIT: Duration = Duration::from_secs(3600);

static PARKED: Mutex<BTreeMap<u64, Slot>> = Mutex::new(BTreeMap::new());

pub(super) struct Parked {
    pub(super) exchange: Exchange,
    pub(super) reply: oneshot::Sender<ElicitResult>,
}

struct Slot {
    call: Parked,
    /// Dropped with the slot, which ends its watch.
    _held: oneshot::Receiver<()>,
}

/// Cancels a call that is still parked, also when the runtime shuts down.
struct Eviction(u64);

impl Drop for Eviction {
    fn drop(&mut self) {
        take(self.0);
    }
}

/// Keeps the call until it is taken, its task ends or its time is up. Returns its ticket, unless
/// there is no room.
pub(super) fn park(call: Parked, turn: &Turn) -> Option<u64> {
    let ticket = rand::random();
    let (mut taken, _held) = oneshot::channel();
    {
        let mut parked = lock(&PARKED);
        if parked.len() >= MOST_PARKED {
            return None;
        }
        parked.insert(ticket, Slot { call, _held });
    }
    let eviction = Eviction(ticket);
    let task_ended = turn.task_ended();
    tokio::spawn(async move {
        tokio::select! {
            () = taken.closed() => {}
            () = task_ended => {}
            () = tokio::time::sleep(LONGEST_WAIT) => {}
        }
        drop(eviction);
    });
    Some(ticket)
}

pub(super) fn take(ticket: u64) -> Option<Parked> {
    Some(lock(&PARKED).remove(&ticket)?.call)
}
