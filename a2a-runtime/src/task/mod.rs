//! Floor 2: the only writer of a task's log.
//!
//! [`state`] and [`replay`] decide, with no tokio, lock or clock, so that a test can drive them
//! through any interleaving. [`handle`] puts them under a lock, and commits what they push.

pub(crate) mod action;
mod awaited;
mod buffer;
mod commits;
mod driver;
pub(crate) mod ending_watcher;
pub(crate) mod handle;
pub(crate) mod open_tasks;
#[cfg(test)]
mod properties;
mod repeats;
pub(crate) mod replay;
mod rounds;
pub(crate) mod run;
pub(crate) mod state;
mod turn;
pub(crate) mod waits;
mod weak_map;
